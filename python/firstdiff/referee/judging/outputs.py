"""Sends the program what one call's outputs should be, a section and a piece at a time."""

from __future__ import annotations

import functools
import json
from typing import Iterator, NamedTuple

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import operands_of
from firstdiff.calls.operator_table import row_of
from firstdiff.referee import rules  # noqa: F401  (Importing registers them.)
from firstdiff.referee.core.case import RULES, Case, UndecidedError, as_real
from firstdiff.referee.core.expected import Expected, right_elements
from firstdiff.referee.core.explanations import explain, least_allowance
from firstdiff.referee.core.runs import ResultPart, typical_size
from firstdiff.referee.core.sections import WHOLE_CALL, Section, Splitter
from firstdiff.referee.core.variations import Variation
from firstdiff.referee.core.widened import WidenedCall, fetch, precision_of
from firstdiff.referee.judging import screening
from firstdiff.referee.judging.own_threads import passed_on_threads
from firstdiff.referee.judging.slices import pieces_around
from firstdiff.tensors.dtypes import DTYPES
from firstdiff.tensors.memory import send_values, type_of
from firstdiff.tensors.pieces import CPU, Box, count_of, have_same_bits, pieces_of, whole
from firstdiff.tensors.stored_form import FLAGS, with_signs_flipped

SMALL_ELEMENTS = 1 << 23  # Outputs up to this size are neither cut nor screened.
# The most result elements that are held for the runs with varied operands.
BATCH_ELEMENTS = 1 << 24
_SECTIONS_FOR_A_THREAD = 8
_INTEGERS = -1  # A kind of piece, which says nothing of the noise.


class Output(NamedTuple):
    number: int
    result: int
    dtype: torch.dtype
    shape: list[int]
    is_scratch: bool


class _Piece(NamedTuple):
    output: Output
    box: Box  # Within its section.


class StopRequestedError(Exception):
    """The program has seen enough failures."""


def outputs_of(request: Message) -> list[Output]:
    def output(it: Message) -> Output:
        dtype, shape = DTYPES[it["view"]["type"]["dtype"]], it["view"]["type"]["shape"]
        return Output(it["number"], it["result"], dtype, shape, it["role"] == "undefined")

    return [output(it) for it in request["outputs"]]


def _shape_in(section: Section, output: Output) -> list[int]:
    return output.shape if section.box is None else list(section.box.sizes)


def _pieces(section: Section, output: Output) -> Iterator[_Piece]:
    shape = _shape_in(section, output)
    for box in pieces_of(shape) if count_of(shape) > SMALL_ELEMENTS else [whole(shape)]:
        yield _Piece(output, box)


def _place(section: Section, piece: _Piece) -> Box:
    return piece.box if section.box is None else piece.box.within(section.box)


def _kind_of(piece: _Piece, exact: torch.Tensor) -> int | None:
    """The first piece of each kind is always sent. The report needs a finite piece to measure the
    noise, and a non-finite one of each output to locate its first NaN."""
    return None if screening.is_finite(exact) else piece.output.number


class OutputSender:
    def __init__(self, channel: Channel, request: Message, device: torch.device) -> None:
        self._channel, self._request, self._device = channel, request, device
        self._outputs = [output for output in outputs_of(request) if not output.is_scratch]
        self._screens = sum(count_of(it.shape) for it in self._outputs) > SMALL_ELEMENTS
        self._row = row_of(request["call"])
        self._rule = RULES.get(request["call"]) or RULES.get(request["call"].partition(".")[0])
        allowance = least_allowance(self._row, precision_of(request))
        self._allowance = 0 if request["has_tolerance"] else allowance
        self._lazy_results = dict(json.loads(request["arguments"]).get("lazy_results", []))
        self._shown: set[int | None] = set()
        self.right = [0] * (max(it["number"] for it in request["outputs"]) + 1)
        self.is_ruled = False  # Whether a rule has judged any of them.

    def send_in_sections(self, cut: Splitter, threads: int) -> None:
        boxes = list(pieces_of(self._outputs[0].shape, cut.kept))
        done = 0
        while done < len(boxes):
            # The first section goes alone, since the program needs to see one piece in any case.
            count = threads * _SECTIONS_FOR_A_THREAD if done > 0 and threads > 1 else 1
            self._send_doubtful([cut.section(box) for box in boxes[done : done + count]], threads)
            done += count

    def send(self, section: Section) -> None:
        call = self._call(section)
        left = self._send_by_rule(call, section)
        if left and self._request["random"]:
            raise UndecidedError("it is random, and nothing says what it may draw")
        for widen in (False, True):
            outputs = [it for it in left if it.dtype.is_floating_point == widen]
            waiting = [piece for output in outputs for piece in _pieces(section, output)]
            while waiting:
                waiting = self._send_batch(call, section, widen, waiting)

    def send_slice(self, section: Section) -> None:
        """For a call that must leave its first input as it is outside the section."""
        self.send(section)
        (output,) = self._outputs
        given = next(operands_of(json.loads(self._request["arguments"])))
        flags = [flag for flag in FLAGS if given.get(flag)]
        for box in pieces_around(section.part(output.shape), output.shape):
            piece = _Piece(output, box)
            memory = fetch(self._channel, {"number": 0}, output.dtype, box, CPU)
            before = with_signs_flipped(memory, flags)
            if have_same_bits(before, self._actual(WHOLE_CALL, piece, CPU)):
                self.right[output.number] += before.numel()
            else:
                value = before.double() if before.is_floating_point() else before
                self._send_piece(WHOLE_CALL, piece, Expected(value))

    def whole_actual(self, output: Output) -> torch.Tensor:
        return self._actual(WHOLE_CALL, _Piece(output, whole(output.shape)), self._device)

    def send_expected(self, output: Output, expected: Expected, actual: torch.Tensor) -> None:
        """For an output whose bounds are known. Most pieces that fit them are only counted."""
        slack = torch.as_tensor(expected.slack, device=actual.device).expand(actual.shape)
        is_right = right_elements(actual, expected)
        for piece in _pieces(WHOLE_CALL, output):
            value = piece.box.of(expected.value)
            kind = _kind_of(piece, value) if value.is_floating_point() else _INTEGERS
            is_known = kind in self._shown and not self._request["has_tolerance"]
            if is_known and value.numel() > 0 and bool(piece.box.of(is_right).all()):
                self.right[output.number] += value.numel()
                continue
            if value.numel() > 0:
                self._shown.add(kind)
            part = expected._replace(value=value.cpu(), slack=piece.box.of(slack).cpu())
            self._send_piece(WHOLE_CALL, piece, part)

    def _send_doubtful(self, sections: list[Section], threads: int) -> None:
        """Screens the sections in parallel, and sends those that did not pass, in order."""
        passed = (
            passed_on_threads(self._is_right, sections, threads) if len(sections) > 1 else [False]
        )
        for section, is_right in zip(sections, passed):
            if is_right:
                for output in self._outputs:
                    self.right[output.number] += count_of(_shape_in(section, output))
            else:
                self.send(section)

    def _is_right(self, section: Section) -> bool:
        # Widening changes what a comparison means, so only floats come from a widened call.
        call = self._call(section)
        results = functools.lru_cache(maxsize=None)(call.run)
        for output in self._outputs:
            values = results(output.dtype.is_floating_point)
            typical = typical_size(self._result(values, output))
            for piece in _pieces(section, output):
                if not self._passes(self._values(values, section, piece), section, piece, typical):
                    return False
        return True

    def _call(self, section: Section) -> WidenedCall:
        return WidenedCall(self._channel, self._request, section, self._device)

    def _send_by_rule(self, call: WidenedCall, section: Section) -> list[Output]:
        """Returns the outputs that are left to PyTorch's float64."""
        if self._rule is None or (self._device != CPU and "any_device" not in self._row.traits):
            return self._outputs
        all_outputs = outputs_of(self._request)
        results: list[torch.Tensor | None] = [None] * (max(it.result for it in all_outputs) + 1)
        for output in all_outputs:
            piece = _Piece(output, whole(_shape_in(section, output)))
            results[output.result] = self._actual(section, piece, CPU)
        ruling = self._rule(Case(call, results, [output.result for output in self._outputs]))
        for output in self._outputs:
            if output.result in ruling:
                self.is_ruled = True
                self._send_whole(section, output, ruling[output.result])
        return [output for output in self._outputs if output.result not in ruling]

    def _send_whole(self, section: Section, output: Output, expected: Expected) -> None:
        shape, slack = _shape_in(section, output), expected.slack
        value = as_real(expected.value)
        if isinstance(slack, torch.Tensor):
            # A complex value has one slack for both of its parts.
            slack = slack.unsqueeze(-1) if expected.value.is_complex() else slack
            slack = slack.expand(value.shape).reshape(shape)
        value = value.reshape(shape)
        for piece in _pieces(section, output):
            part = piece.box.of(slack) if isinstance(slack, torch.Tensor) else slack
            self._send_piece(
                section, piece, expected._replace(value=piece.box.of(value), slack=part)
            )

    def _send_batch(
        self, call: WidenedCall, section: Section, widen: bool, waiting: list[_Piece]
    ) -> list[_Piece]:
        """Sends up to BATCH_ELEMENTS from one run, and returns the remaining pieces."""
        results = call.run(widen)
        typical = {
            output.number: typical_size(self._result(results, output))
            for output in self._outputs
            if widen and any(piece.output is output for piece in waiting)
        }
        batch: list[_Piece] = []
        done = held = 0
        for piece in waiting:
            if held >= BATCH_ELEMENTS:
                break
            done += 1
            if not self._screens or not self._screen_out(results, section, piece, typical):
                batch.append(piece)
                held += count_of(piece.box.sizes)

        def parts(values: list[torch.Tensor | None]) -> list[torch.Tensor]:
            """Copies the batch's pieces to the host, so that the whole results can be freed."""
            return [self._values(values, section, it).to(CPU, copy=self._screens) for it in batch]

        def run(variation: Variation | None) -> list[torch.Tensor]:
            return parts(call.run(widen, variation))

        runs = call.runs(run, parts(results))
        del results
        for number, piece in enumerate(batch):
            expected = Expected(runs.exact[number])
            if widen:
                actual, output = self._actual(section, piece, CPU), piece.output
                expected = explain(
                    ResultPart(runs, number, actual, output.shape, typical[output.number])
                )
            self._send_piece(section, piece, self._with_gpu_doubt(expected))
        return waiting[done:]

    def _with_gpu_doubt(self, expected: Expected) -> Expected:
        if self._rule is None or self._device == CPU or self._row.kind in ("formula", "adjoint"):
            return expected
        return expected._replace(doubt="it differs from float64, as an open choice may make it")

    def _screen_out(
        self,
        results: list[torch.Tensor | None],
        section: Section,
        piece: _Piece,
        typical: dict[int, float],
    ) -> bool:
        """Returns whether the piece is plainly right, and counts it if so."""
        exact, number = self._values(results, section, piece), piece.output.number
        if self._passes(exact, section, piece, typical.get(number, 0)):
            self.right[number] += exact.numel()
            return True
        self._shown.add(_kind_of(piece, exact))
        return False

    def _result(self, results: list[torch.Tensor | None], output: Output) -> torch.Tensor:
        result = results[output.result]
        if result is None:
            raise ValueError(f"the CPU gives no result {output.result}")
        if self._device != CPU and result.dtype != torch.float64:
            raise UnsupportedError("the GPU would only repeat the kernel that is to be judged")
        return result

    def _values(
        self, results: list[torch.Tensor | None], section: Section, piece: _Piece
    ) -> torch.Tensor:
        shape = _shape_in(section, piece.output)
        values = piece.box.of(self._result(results, piece.output).reshape(shape))
        return values.double() if piece.output.dtype.is_floating_point else values

    def _actual(self, section: Section, piece: _Piece, device: torch.device) -> torch.Tensor:
        operand = {"is_output": True, "number": piece.output.number}
        memory = fetch(self._channel, operand, piece.output.dtype, _place(section, piece), device)
        return self._with_lazy_signs(memory, piece.output)

    def _with_lazy_signs(self, values: torch.Tensor, output: Output) -> torch.Tensor:
        """The program holds a lazy view's memory, while the referee works with its values."""
        return with_signs_flipped(values, self._lazy_results.get(output.result, ()))

    def _passes(self, exact: torch.Tensor, section: Section, piece: _Piece, typical: float) -> bool:
        kind = _kind_of(piece, exact)
        if kind not in self._shown or exact.numel() == 0:
            return False
        actual = self._actual(section, piece, exact.device)
        return screening.passes(actual, exact, self._allowance, typical)

    def _send_piece(self, section: Section, piece: _Piece, expected: Expected) -> None:
        place = {"number": piece.output.number, **_place(section, piece)._asdict()}
        slack = torch.as_tensor(expected.slack, dtype=torch.float64, device=CPU)
        values = [
            it.contiguous() for it in (self._with_lazy_signs(expected.value, piece.output), slack)
        ]
        words = {"note": expected.note, "doubt": expected.doubt, "precision": expected.precision}
        # Nothing may fail once the message is out.
        types = list(map(type_of, values))
        self._channel.send({"piece": place, "results": types, "asks": self._screens, **words})
        for tensor in values:
            send_values(self._channel, tensor)
        if self._screens and self._channel.receive()["stop"]:
            raise StopRequestedError
