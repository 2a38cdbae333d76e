"""PyTorch's float64, for an operator that firstdiff has no referee for.

This side leads: it asks the program for pieces of the operands, and sends it pieces of the results
(capture/pytorch/reference.cpp). The program derives the allowed error from those
(kernels/referee/by_framework.cpp).
"""

from __future__ import annotations

import json
import warnings
from typing import Callable, Iterator, NamedTuple

import torch

from firstdiff import screening
from firstdiff.calls import decode
from firstdiff.channel import Channel, Message
from firstdiff.errors import UnsupportedError, error_text
from firstdiff.own_threads import passing
from firstdiff.pieces import CPU, Box, count_of, pieces_of, whole
from firstdiff.reference_process import in_own_process
from firstdiff.sections import WHOLE_CALL, Cut, Section, cut_for
from firstdiff.tensors import DTYPES, send_values, type_of
from firstdiff.widened import WidenedCall, fetch, wider

HOST_BYTES = 2 << 30  # For the operands of one call in float64.
SMALL_ELEMENTS = 1 << 23  # An output up to this size is not cut, and results are not screened.
BATCH_ELEMENTS = 1 << 25  # Of results that wait for the runs with moved inputs.
_SAMPLED_SECTIONS = 16
_MOST_THREADS = 16
_SECTIONS_FOR_A_THREAD = 8


class _Output(NamedTuple):
    number: int
    result: int
    dtype: torch.dtype
    shape: list[int]


class _Piece(NamedTuple):
    output: _Output
    box: Box  # Within its section.


class _EnoughError(Exception):
    """The program has seen enough failures."""


def _outputs_of(request: Message) -> list[_Output]:
    return [
        _Output(i, it["result"], DTYPES[it["view"]["type"]["dtype"]], it["view"]["type"]["shape"])
        for i, it in enumerate(request["outputs"])
        if it["role"] != "undefined"
    ]


def _shape_in(section: Section, output: _Output) -> list[int]:
    return output.shape if section.box is None else list(section.box.sizes)


def _kind_of(piece: _Piece, exact: torch.Tensor) -> int | None:
    """The program sees the first piece of each kind: a finite one for the report's noise, and one
    of each output for the place of its first NaN."""
    return None if screening.is_finite(exact) else piece.output.number


def _threads_for(request: Message, section_elements: int) -> int:
    sections = count_of(_outputs_of(request)[0].shape) / section_elements
    fitting = int(HOST_BYTES * sections / _host_bytes(request))
    return max(1, min(fitting, torch.get_num_threads(), _MOST_THREADS))


class _Reference:
    def __init__(self, channel: Channel, request: Message, device: torch.device) -> None:
        self._channel, self._request, self._device = channel, request, device
        self._outputs = _outputs_of(request)
        self._screens = sum(count_of(it.shape) for it in self._outputs) > SMALL_ELEMENTS
        self._screen = screening.Screen(request["allowance"])
        self._least_rms: dict[int, float] = {}
        self._shown: set[int | None] = set()
        self.right = [0] * len(request["outputs"])

    def send_in_sections(self, cut: Cut) -> None:
        boxes = list(pieces_of(self._outputs[0].shape, cut.kept))
        floats = [output for output in self._outputs if output.dtype.is_floating_point]
        # The allowance grows with the size of the whole result, which a sample must stand for.
        sample = boxes[:: -(-len(boxes) // _SAMPLED_SECTIONS)] if floats else []
        squares = {output.number: 0.0 for output in floats}
        for box in sample:
            results = self._call(cut.section(box)).run(widen=True)
            for output in floats:
                rms = screening.root_mean_square([self._result(results, output)])
                squares[output.number] += rms * rms / len(sample)
        self._least_rms = {number: square**0.5 for number, square in squares.items()}
        threads = _threads_for(self._request, count_of(boxes[0].sizes))
        done = 0
        while done < len(boxes):
            # The first goes alone, since the program wants to see a piece in any case.
            count = threads * _SECTIONS_FOR_A_THREAD if done > 0 and threads > 1 else 1
            self._send_doubtful([cut.section(box) for box in boxes[done : done + count]], threads)
            done += count

    def _send_doubtful(self, sections: list[Section], threads: int) -> None:
        """Screens all at once, and sends the rest in order."""
        passed = passing(self._is_right, sections, threads) if len(sections) > 1 else [False]
        for section, is_right in zip(sections, passed):
            if is_right:
                for output in self._outputs:
                    self.right[output.number] += count_of(_shape_in(section, output))
            else:
                self.send(section)

    def _is_right(self, section: Section) -> bool:
        call = self._call(section)
        for widen in {output.dtype.is_floating_point for output in self._outputs}:
            results = call.run(widen)
            for output in self._outputs_from(widen):
                rms = self._rms(results, section, output) if widen else 0
                for piece in self._pieces(section, output):
                    if not self._passes(self._values(results, section, piece), section, piece, rms):
                        return False
        return True

    def _outputs_from(self, widen: bool) -> list[_Output]:
        """Widening changes what a comparison means, so only floats come from a widened call."""
        return [it for it in self._outputs if it.dtype.is_floating_point == widen]

    def send(self, section: Section) -> None:
        call = self._call(section)
        for widen in (False, True):
            outputs = self._outputs_from(widen)
            waiting = [piece for output in outputs for piece in self._pieces(section, output)]
            while waiting:
                waiting = self._send_batch(call, section, widen, waiting)

    def _call(self, section: Section) -> WidenedCall:
        return WidenedCall(self._channel, self._request, section, self._device)

    @staticmethod
    def _pieces(section: Section, output: _Output) -> Iterator[_Piece]:
        shape = _shape_in(section, output)
        for box in pieces_of(shape) if count_of(shape) > SMALL_ELEMENTS else [whole(shape)]:
            yield _Piece(output, box)

    def _send_batch(
        self, call: WidenedCall, section: Section, widen: bool, waiting: list[_Piece]
    ) -> list[_Piece]:
        """Holds one run's results at a time, and returns the pieces that it did not come to."""
        results = call.run(widen)
        batch: list[tuple[_Piece, list[torch.Tensor]]] = []
        scales: dict[int, float] = {}
        done = held = 0
        for piece in waiting:
            if held >= BATCH_ELEMENTS:
                break
            done += 1
            if self._screens:
                number = piece.output.number
                if number not in scales:
                    scales[number] = self._rms(results, section, piece.output) if widen else 0
                exact = self._values(results, section, piece)
                if self._passes(exact, section, piece, scales[number]):
                    self.right[number] += exact.numel()
                    continue
                self._shown.add(_kind_of(piece, exact))
                del exact
            batch.append((piece, [self._copy(results, section, piece)]))
            held += count_of(piece.box.sizes)
        del results
        for seed in (1, 2) if widen and batch else ():
            results = call.run(widen, seed)
            for piece, values in batch:
                values.append(self._copy(results, section, piece))
            del results
        for piece, values in batch:
            self._send_piece(section, piece, values, scales.get(piece.output.number))
        return waiting[done:]

    def _result(self, results: list[torch.Tensor | None], output: _Output) -> torch.Tensor:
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

    def _copy(
        self, results: list[torch.Tensor | None], section: Section, piece: _Piece
    ) -> torch.Tensor:
        """On the host, and without the rest of its result."""
        return self._values(results, section, piece).to(CPU, copy=self._screens)

    def _rms(self, results: list[torch.Tensor | None], section: Section, output: _Output) -> float:
        values = (self._values(results, section, it) for it in self._pieces(section, output))
        return max(screening.root_mean_square(values), self._least_rms.get(output.number, 0))

    def _passes(self, exact: torch.Tensor, section: Section, piece: _Piece, rms: float) -> bool:
        output, box = piece.output, self._place(section, piece)
        kind = _kind_of(piece, exact)
        if kind not in self._shown or exact.numel() == 0:
            return False
        operand = {"is_output": True, "number": output.number}
        actual = fetch(self._channel, operand, output.dtype, box, exact.device)
        return self._screen.passes(actual, exact, rms, finite=kind is None)

    @staticmethod
    def _place(section: Section, piece: _Piece) -> Box:
        return piece.box if section.box is None else piece.box.within(section.box)

    def _send_piece(
        self, section: Section, piece: _Piece, values: list[torch.Tensor], rms: float | None
    ) -> None:
        place = {"number": piece.output.number, **self._place(section, piece)._asdict()}
        values = [it.contiguous() for it in values]  # Nothing may fail once the message is out.
        self._channel.send({"piece": place, "results": list(map(type_of, values)), "rms": rms})
        for tensor in values:
            send_values(self._channel, tensor)
        if rms is not None and self._channel.receive()["stop"]:
            raise _EnoughError


def _refusal(error: Exception) -> Message:
    return {"refusal": str(error) if isinstance(error, UnsupportedError) else error_text(error)}


def _send_results(
    channel: Channel, request: Message, device: torch.device, cut: Cut | None = None
) -> Message:
    """Returns the last message, which is yet to be sent."""
    reference = _Reference(channel, request, device)
    last: Message = {"right": reference.right, "on_gpu": device != CPU}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if cut is None:
                reference.send(WHOLE_CALL)
            else:
                reference.send_in_sections(cut)
    except _EnoughError:
        pass
    except Exception as error:
        last.update(_refusal(error))
    return last


def send_results_from_gpu(channel: Channel, request: Message) -> Message:
    """From the current GPU. Returns the last message, which is yet to be sent."""
    last = _send_results(channel, request, torch.device("cuda", torch.cuda.current_device()))
    torch.cuda.empty_cache()
    return last


def _host_bytes(request: Message) -> int:
    """An input is held both as it came and widened."""
    inputs = [view["type"]["shape"] for view in request["inputs"]]
    outputs = [output["view"]["type"]["shape"] for output in request["outputs"]]
    return 12 * sum(map(count_of, inputs)) + 8 * sum(map(count_of, outputs))


GpuReference = Callable[[Channel, Message], Message]


def _send_from_best_place(channel: Channel, request: Message, gpu: GpuReference | None) -> Message:
    needed = _host_bytes(request)
    if needed <= HOST_BYTES:
        return _send_results(channel, request, CPU)
    encoded, outputs = json.loads(request["arguments"]), _outputs_of(request)
    nothing = torch.empty(0, device=CPU)
    call = decode(request["call"], encoded, lambda _: nothing, lambda _: CPU)
    floats = all(output.dtype.is_floating_point for output in outputs)
    cut = cut_for(call, [output.shape for output in outputs], floats)
    if cut is not None:
        shape = outputs[0].shape
        largest = count_of(next(pieces_of(shape, cut.kept)).sizes)
        if needed * largest <= HOST_BYTES * count_of(shape):
            return _send_results(channel, request, CPU, cut)
    too_large = f"that would take {needed / 2**30:.1f} GiB of host memory"
    widens = floats and all(wider(call.operator, it.dtype, True) != it.dtype for it in outputs)
    if gpu is None or not widens or not encoded.get("gpu"):
        return {"refusal": too_large}
    last = gpu(channel, request)
    if "refusal" in last:
        last["refusal"] = f"{too_large}; on the GPU: {last['refusal']}"
    return last


def answer_with_reference(
    channel: Channel, request: Message, gpu: GpuReference | None = in_own_process
) -> None:
    """`gpu` serves for a call that is too large for the host, and cannot be cut."""
    try:
        last = _send_from_best_place(channel, request, gpu)
    except Exception as error:
        last = _refusal(error)
    channel.send(last)
