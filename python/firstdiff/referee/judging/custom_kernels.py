"""Judges a custom kernel: against its reference, or else by what was seen while it ran."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from typing import Any, Iterator

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.base.errors import UnsupportedError, error_text
from firstdiff.calls.call import Call, decode, json_float, operands_of
from firstdiff.calls.custom_operators import has_own_referee
from firstdiff.calls.imported import is_imported_operator
from firstdiff.custom.observation import Observation, current
from firstdiff.referee.core import variations
from firstdiff.referee.core.case import Case, Ruling, UndecidedError
from firstdiff.referee.core.expected import Expected, fits
from firstdiff.referee.core.sections import Section
from firstdiff.referee.core.widened import WidenedCall
from firstdiff.referee.judging.outputs import Output, OutputSender, outputs_of
from firstdiff.referee.references import Reference
from firstdiff.referee.references.own_defaults import WithOwnDefaults
from firstdiff.tensors.memory import copy_with_strides, tensors_in
from firstdiff.tensors.pieces import CPU, have_same_bits

_TIE_DRAWS = 16
_NO_REFERENCE = "it has no reference, which firstdiff.reference() can give it"


def is_custom(request: Message) -> bool:
    """A bundle of an earlier release does not say which of its operators are custom ones."""
    name = request["call"]
    return not has_own_referee(name) and (
        is_imported_operator(name) or "custom" in json.loads(request["arguments"])
    )


def outline_of(request: Message) -> Call:
    """The request's call, without its operands' values."""
    nothing = torch.empty([0, 2], device=CPU)
    return decode(
        request["call"], json.loads(request["arguments"]), lambda _: nothing, lambda _: CPU
    )


def writes_to_twin(request: Message) -> bool:
    """Whether an operator, which may read that tensor again, gets a written one a second time."""
    encoded = json.loads(request["arguments"])
    places = {
        name: [request["inputs"][plain["input"]][key] for key in ("storage", "offset", "strides")]
        for name, plain, _ in encoded["arguments"]
        if isinstance(plain, dict) and "input" in plain and "body" not in encoded
    }
    return any(
        [*places.values()].count(places[it]) > 1 for it in encoded["written"] if it in places
    )


def observed(request: Message, call: Call, seen: Observation | None) -> Message:
    """The last message for a call that has no reference."""
    oddity = None if seen is None else seen.oddity
    numbers = {output.result: output.number for output in outputs_of(request)}
    if seen is None or oddity is None or oddity.result not in numbers:
        return {"refusal": _NO_REFERENCE}
    seen.was_sent = True
    if oddity.kind == "unstable":
        verdict, sentence = "unstable", oddity.sentence
    elif seen.use or (call.custom or {}).get("used") == oddity.key():
        verdict, sentence = "wrong", seen.use or f"{oddity.sentence} The program used them."
    else:
        verdict, sentence = "incomplete", f"{oddity.sentence} That is no fault unless they are used"
    place = {"output": numbers[oddity.result], "position": oddity.position}
    found = {"count": oddity.elements, "value": json_float(oddity.value), **place}
    return {"observed": {"verdict": verdict, "sentence": sentence, **found}}


def with_own_permissions(request: Message, call: Call) -> Message:
    """Adds what the products within the call were allowed. On a GPU, Triton multiplies float32 in
    TF32 unless it is told not to, whatever PyTorch's switches say."""
    permissions, facts = dict(request["permissions"]), call.custom or {}
    by_triton = call.body is not None and call.body.data.get("tf32")
    on_gpu = json.loads(request["arguments"]).get("gpu")
    permissions["tf32"] |= bool(facts.get("tf32") or (by_triton and on_gpu))
    permissions["bf16"] |= bool(facts.get("bf16"))
    return {**request, "permissions": permissions}


@contextlib.contextmanager
def _apart_from_the_program() -> Iterator[None]:
    """A reference may use autograd. It must leave the program's checkpoints and generator alone."""
    state = torch.get_rng_state()
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda it: it.detach(), lambda it: it)
    current.runs_reference = True
    try:
        with torch.inference_mode(False), torch._C.DisableTorchFunction(), hooks, torch.autocast(
            "cpu", enabled=False
        ):
            yield
    finally:
        current.runs_reference = False
        has_drawn = not torch.equal(state, torch.get_rng_state())
        torch.set_rng_state(state)
    if has_drawn:
        raise UndecidedError("its reference draws random numbers")


def _with_strides(values: torch.Tensor, strides: list[int]) -> torch.Tensor:
    if values.is_complex() or values.numel() == 0:
        return values.detach().clone()
    return copy_with_strides(values, strides, values.dtype, CPU)


class _Judgement:
    """Runs a reference on operands with the kernel's strides, since its arguments may hold them."""

    def __init__(self, reference: Reference, call: WidenedCall, request: Message) -> None:
        self._reference, self._call = reference, call
        plains = operands_of(json.loads(request["arguments"]))
        self._strides = [
            (it.get("blank") or request["inputs"][it["input"]])["strides"] for it in plains
        ]
        self._run_reference = WithOwnDefaults(reference, self._in_own_dtypes)
        self._first: tuple[Call, list[torch.Tensor | None]] | None = None

    def _in_own_dtypes(self) -> Call:
        given, strides = self._call.as_given, iter(self._strides)
        arguments = {
            name: it if isinstance(it, torch.dtype) else self._laid_out(it, strides)
            for name, it in given.arguments.items()
        }
        return dataclasses.replace(given, arguments=arguments)

    def _laid_out(self, value: Any, strides: Iterator[list[int]]) -> Any:
        if isinstance(value, list):
            return [self._laid_out(item, strides) for item in value]
        if isinstance(value, torch.Tensor):
            return _with_strides(value, next(strides))
        return (
            torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value
        )

    def run(self, arguments: dict[str, Any]) -> list[torch.Tensor | None]:
        given, strides = self._call.as_given, iter(self._strides)
        with _apart_from_the_program():
            laid_out = {name: self._laid_out(arguments[name], strides) for name in given.arguments}
            call = dataclasses.replace(given, arguments=laid_out)
            try:
                results = self._run_reference(call)
            except UnsupportedError:
                raise
            except Exception as error:
                raise UnsupportedError(f"its reference raised {error_text(error)}") from None
        self._first = self._first or (call, results)
        return results

    def _integers(self, result: int, exact: torch.Tensor, actual: torch.Tensor) -> Expected:
        """Rounding may tip a tie or a step, so any value that nearby operands give is right."""
        expected = exact.detach().reshape(actual.shape).to(actual.dtype, copy=True)
        precision = self._call.precision
        step = max(128 * precision.required, 2 * precision.narrowest)
        for seed in range(_TIE_DRAWS):
            if torch.equal(expected, actual):
                break
            varied = self._call.in_float64(variations.perturbed(step, seed))
            other: Any = self.run(varied.arguments)[result]
            expected = torch.where(other.reshape(actual.shape) == actual, actual, expected)
        return Expected(expected)

    def rule(self, case: Case, judged: list[int]) -> tuple[Ruling, str]:
        """Also returns why the results that it has ruled on are not all that there is to judge."""
        ruling = case.by_formula(self.run)
        assert self._first is not None
        call, exact = self._first
        given = {i: it for i, it in enumerate(exact) if it is not None and i in judged}
        for i in set(given) - set(ruling):
            ruling[i] = self._integers(i, given[i], case.results[i])
        gap = ""
        for name, after in call.tensors():
            position = next((i for i, it in given.items() if it is after), None)
            is_same = any(_is_same(after, it) for it in tensors_in(case.wide[name]))
            if (
                is_same
                and position is not None
                and not fits(case.results[position], ruling[position])
            ):
                doubt = f"it changed {name}, which its reference leaves alone"
                ruling[position] = ruling[position]._replace(doubt=doubt)
            elif (
                not is_same
                and position is None
                and call.body is not None
                and name not in call.written
            ):
                gap = f"its reference writes {name}, which it left as it was"
        for i in set(judged) - set(ruling):
            if self._reference.is_shipped:
                actual = case.results[i]
                ruling[i] = Expected(actual.double() if actual.is_floating_point() else actual)
            else:
                gap = f"its reference gives no result {i}"
        return ruling, gap


def _is_same(after: torch.Tensor, before: torch.Tensor | None) -> bool:
    is_alike = before is not None and (before.shape, before.dtype) == (after.shape, after.dtype)
    return is_alike and have_same_bits(after.detach().contiguous(), before.detach())  # type: ignore[union-attr]


class ReferenceSender(OutputSender):
    """The kernel itself, run in float64, would share its own faults, so nothing is left to it."""

    def __init__(self, channel: Channel, request: Message, reference: Reference) -> None:
        super().__init__(channel, request, CPU)
        self._reference, self._gap = reference, ""

    def _send_by_rule(self, call: WidenedCall, section: Section) -> list[Output]:
        judgement = _Judgement(self._reference, call, self._request)

        def rule(case: Case) -> Ruling:
            ruling, self._gap = judgement.rule(case, [it.result for it in self._outputs])
            return ruling

        self._rule = rule
        super()._send_by_rule(call, section)
        if self._gap:
            raise UndecidedError(self._gap)
        return []
