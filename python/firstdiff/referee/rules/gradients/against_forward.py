"""Judges a gradient against its forward pass, which finds faults that float64 shares.

PyTorch's float64 gives the value and bounds of each element. They are used if <g, J v> = <J'g, v>
for a random v. If not, the forward pass's own derivative replaces the first wrong element.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, Iterable

import torch

from firstdiff.calls.operator_table import row_of
from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.core.expected import right_elements
from firstdiff.referee.core.runs import finite, finite_size
from firstdiff.referee.rules.gradients import resizing
from firstdiff.referee.rules.gradients.derivatives import Derivatives, Function, Slope
from firstdiff.referee.rules.gradients.forwards import Forward, call_by_name, forward_of, gradients
from firstdiff.referee.rules.gradients.max_norm_distances import by_largest_differences

_MOST_EXAMINED = 16
_WRITTEN = ("out", "grad_input")
_NOT_THE_DERIVATIVE = "PyTorch's float64 is not the derivative of its forward pass here either"
_NOT_CONFIRMED = "it differs from PyTorch's float64, which does not match the forward pass itself"


class _Gradient:
    """One result with what PyTorch's float64 expects of it, all flat."""

    def __init__(self, result: torch.Tensor, expected: Expected, claimed: torch.Tensor) -> None:
        self.result, self.expected = result.reshape(-1), expected
        self.value = expected.value.reshape(-1)
        slack = torch.as_tensor(expected.slack, dtype=torch.float64, device="cpu")
        self.slack = slack.expand(result.shape).reshape(-1)
        self.claimed = claimed.reshape(-1)  # The same as the value, unless saved results differ.

    def corrected(self, slope: Slope, at: Any = slice(None)) -> Expected:
        """Shifts the derivative by as much as the rounding of saved results shifted the value."""
        shift = self.value[at] - self.claimed[at]
        value = slope.value + finite(shift)
        return Expected(value, self.slack[at] + slope.spread)

    def with_elements(self, value: torch.Tensor, slack: torch.Tensor, note: str) -> Expected:
        shape = self.expected.value.shape
        return Expected(value.reshape(shape), slack.reshape(shape), note)


def _by_each(gradient: _Gradient, derivatives: Derivatives) -> Expected:
    slope = derivatives.of_each(gradient.claimed)
    wrong = slope.rules_out(gradient.claimed, gradient.slack)
    if not wrong.any():
        return gradient.expected
    corrected = gradient.corrected(slope)
    value = torch.where(wrong, corrected.value, gradient.value)
    slack = torch.where(wrong, torch.as_tensor(corrected.slack), gradient.slack)
    return gradient.with_elements(value, slack, _NOT_THE_DERIVATIVE)


def _first_of(flags: torch.Tensor) -> list[int]:
    return flags.nonzero().reshape(-1)[:_MOST_EXAMINED].tolist()


def _first_wrong(
    gradient: _Gradient, derivatives: Derivatives, positions: Iterable[int], shared: bool
) -> tuple[int, Expected] | None:
    """With `shared`, float64 must be ruled out at that element as well as the result."""
    for at in positions:
        slope = derivatives.of_element(at)
        is_known = bool(slope.value.isfinite() & slope.spread.isfinite())
        if not is_known or (
            shared and not slope.rules_out(gradient.claimed[at], gradient.slack[at])
        ):
            continue
        corrected = gradient.corrected(slope, at)
        if not right_elements(gradient.result[at], corrected):
            return at, corrected
    return None


def _by_halving(gradient: _Gradient, derivatives: Derivatives) -> Expected:
    claimed = gradient.claimed
    direction = derivatives.direction_for(claimed)
    holds = not derivatives.refute(claimed, direction)
    if holds and claimed.isfinite().all():
        return gradient.expected
    agrees = right_elements(gradient.result, Expected(gradient.value, gradient.slack))
    unbounded = _first_of(agrees & ~claimed.isfinite())[:2]
    suspects = () if holds else derivatives.suspects(claimed, direction * agrees)
    shared = _first_wrong(gradient, derivatives, itertools.chain(suspects, unbounded), True)
    if holds and shared is None:
        return gradient.expected
    own = _first_wrong(gradient, derivatives, _first_of(~agrees), False)
    found = [it for it in (shared, own) if it is not None]
    if not found:
        return (
            gradient.expected if agrees.all() else gradient.expected._replace(doubt=_NOT_CONFIRMED)
        )
    at, corrected = min(found, key=lambda it: it[0])
    # The float64 result is unreliable here, so no other element is blamed by it.
    value, slack = gradient.value.clone(), gradient.slack.masked_fill(~agrees, math.inf)
    value[at], slack[at] = corrected.value, corrected.slack
    note = _NOT_THE_DERIVATIVE if agrees[at] else "the value is the forward pass's own derivative"
    return gradient.with_elements(
        value, slack, f"{note}; the search ends at the first such element"
    )


def _judged(gradient: _Gradient, function: Function, weights: torch.Tensor) -> Expected:
    derivatives = Derivatives(function, weights, gradient.expected.value.shape)
    if not derivatives.fits_weights():  # Second derivatives use these operators differently.
        return gradient.expected
    return (_by_each if function.is_elementwise else _by_halving)(gradient, derivatives)


def _with_rounded_gate(case: Case, expected: Expected) -> Expected:
    """The CPU rounds the sigmoid first, so 1 - sigmoid is accurate only relative to 1."""
    axis = case.given["dim"]
    values, gates = case.wide["self"].chunk(2, axis)
    error = 2 * case.roundoff * finite_size(case.wide["grad_output"] * values * gates.sigmoid())
    return expected._replace(slack=expected.slack + torch.cat([error * 0, error], axis))


def _in_float64(case: Case, fixed: dict[str, Any]) -> Ruling:
    if case.operator == "glu_backward" and not case.on_gpu:
        return {0: _with_rounded_gate(case, case.by_framework()[0])}
    if not fixed:
        return case.by_framework()
    return case.by_formula(lambda wide: call_by_name(case.operator, {**wide, **fixed}))


def _claims(case: Case, given: dict[str, Any], forward: Forward, ruling: Ruling) -> list[Any]:
    """The float64 gradients, from saved results that are not rounded."""
    if forward.saved is None:
        return [ruling[at].value if at in ruling else None for at in range(len(case.results))]
    return call_by_name(case.operator, {**given, **forward.saved()})


@judges(*gradients(depend_on_dtype=False))
def _gradient(case: Case) -> Ruling:
    tensors = [it for it in case.given.values() if isinstance(it, torch.Tensor)]
    weights = tensors[0]
    is_real = weights.is_floating_point() and not any(it.is_complex() for it in tensors)
    if not is_real or weights.numel() == 0 or "scale_factors" in case.given:
        return {}
    if case.given.get("p") == math.inf and case.results[0].numel() > 0:
        return by_largest_differences(case)
    if resizing.depends_on_device(case):
        return resizing.with_doubt(case)
    given = {
        name: it.double() if isinstance(it, torch.Tensor) and it.is_floating_point() else it
        for name, it in case.given.items()
        if name not in _WRITTEN
    }
    forward = forward_of(row_of(case.name).traits["forward"][0], given)
    ruling = _in_float64(case, {name: given[name] for name in forward.compared})
    claims, wanted = _claims(case, given, forward, ruling), given.get("output_mask")
    for at, function in enumerate(forward.functions):
        if at in ruling and case.results[at].numel() > 0 and (wanted is None or wanted[at]):
            gradient = _Gradient(case.results[at], ruling[at], claims[at])
            ruling[at] = _judged(gradient, function, weights.double())
    return ruling
