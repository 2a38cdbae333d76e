"""The ways in which a kernel may differ from float64, in the order that they are tried.

Each row that is permitted adds the error that it predicts to those before it, and the first with
which every element is right decides. docs/reference/pytorch-ops.md derives the figures.
"""

from __future__ import annotations

import math
from typing import Callable, NamedTuple

import torch

from firstdiff.calls.operator_table import Row
from firstdiff.referee.core import variations
from firstdiff.referee.core.expected import Expected, fits
from firstdiff.referee.core.runs import Precision, ResultPart, finite_size, typical_size
from firstdiff.tensors.dtypes import FLOAT8S, NARROW_FLOATS, least_subnormal
from firstdiff.tensors.pieces import count_of

_ROUNDINGS = 256  # What a kernel's formula may cost, in roundoffs of float32 or float64.
_FEWEST_DRAWS, _MOST_DRAWS = 4, 32
_ELEMENTS_DRAWN = 1 << 27
_BICUBIC = 2  # As grid_sample numbers its modes.


class Explanation(NamedTuple):
    note: str
    permitted: Callable[[ResultPart], bool]
    # Its second argument is the number of runs that it may use.
    error: Callable[[ResultPart, int], torch.Tensor | float]


def least_allowance(row: Row, precision: Precision) -> float:
    """An error within this share of an element's size plus the typical one is plainly right."""
    return 0.0 if row.kind == "exact" else _ROUNDINGS * precision.required


def _has(*traits: str) -> Callable[[ResultPart], bool]:
    return lambda it: any(trait in it.runs.row.traits for trait in traits)


def _computes(it: ResultPart) -> bool:
    return it.runs.row.kind != "exact"


def _through_float32(it: ResultPart, _: int) -> torch.Tensor:
    return it.size * 2.0**-23


def _arithmetic(it: ResultPart, _: int) -> torch.Tensor:
    precision = it.runs.precision
    share = least_allowance(it.runs.row, precision)
    return it.size * share + (it.typical * share + precision.smallest_normal)


def _conditioning(it: ResultPart, draws: int) -> torch.Tensor:
    step = _ROUNDINGS / 2 * it.runs.precision.required
    return 2 * (it.change(step, draws) + it.typical_change(step, draws))


def _may_narrow(it: ResultPart) -> bool:
    precision = it.runs.precision
    return (
        precision.narrowest > precision.required
        and _computes(it)
        and not _has("stepped", "rounds_once")(it)
    )


def _narrow_numbers(it: ResultPart, _: int) -> torch.Tensor:
    """Kernels differ in whether they round a number, or a 0-D tensor, to the operands' dtype."""
    return finite_size(it.runs.run(variations.narrowed(it.actual.dtype))[it.number] - it.exact)


def _narrow_steps(it: ResultPart, draws: int) -> torch.Tensor:
    precision = it.runs.precision
    step = 2 * precision.narrowest
    change = it.change(step, draws)
    shared = it.typical_change(step, draws) if precision.narrows_products else 0
    underflow = 2 * least_subnormal(it.actual.dtype)
    return step * it.size + 1.5 * (change + shared) + underflow


def _narrow_weights(it: ResultPart, _: int) -> float:
    """A weight such as 1 - t is accurate only relative to 1. Bicubic grid sampling also computes
    its polynomial in 16 bits, where the terms reach 12 and cancel."""
    given = it.runs.call.arguments
    is_cubic = given.get("interpolation_mode") == _BICUBIC
    roundings, size = 32.0 if is_cubic else 2.0, _interpolated_size(it)
    if "grad_output" in given and "grid" in given and it.shape == list(given["grid"].shape):
        # It adds a value times a gradient for each channel, and the grid's unit is half the image.
        image, gradient = given["input"], given["grad_output"]
        size = _largest(gradient.double().norm(dim=1)) * _largest(image) * max(image.shape[2:]) / 2
        roundings += math.sqrt(image.shape[1] * 2 ** (image.dim() - 2)) / 2  # Of the running sum.
    return roundings * it.runs.precision.narrowest * size


def _interpolated_size(it: ResultPart) -> float:
    """The largest operand value, scaled up for a gradient, which adds several such terms."""
    for x in it.float_operands()[:1]:
        terms = max(count_of(x.shape[2:]) / max(count_of(it.shape[2:]), 1), 1)
        return _largest(x) * math.sqrt(terms)
    return 0.0


def _interpolation(it: ResultPart, _: int) -> float:
    """Each axis has a coordinate that is off by a few roundoffs of its length, and the slope is at
    most twice the largest value."""
    lengths = sum(sum(map(max, x.shape[2:], it.shape[2:])) for x in it.float_operands()[:1])
    return 8 * it.runs.precision.required * lengths * _interpolated_size(it)


def _largest(operand: torch.Tensor) -> float:
    return float(finite_size(operand.detach().double()).max())


def _typical_operand(it: ResultPart) -> float:
    return max(map(typical_size, it.float_operands()), default=0.0)


def _distance(it: ResultPart, _: int) -> torch.Tensor:
    """The root of |a|^2 + |b|^2 - 2ab, which cancels for near points."""
    depth = max((x.shape[-1] for x in it.float_operands()), default=0)
    typical = _typical_operand(it)
    error = 64 * it.runs.precision.required * depth * typical * typical
    return finite_size(error / it.size.clamp(min=math.sqrt(error)))


def _cancellation(it: ResultPart, _: int) -> float:
    sizes = map(float, it.runs.row.traits["cancels"] or ["1"])
    return 4 * it.runs.precision.narrowest * max(_typical_operand(it), it.typical, *sizes)


def _sum_error(it: ResultPart) -> tuple[torch.Tensor, torch.Tensor]:
    """The random error of a running sum, and its drift if all roundings go the same way."""
    traits, precision = it.runs.row.traits, it.runs.precision
    roundoff = precision.narrowest if "sums16" in traits else precision.required
    total, root = it.runs.terms(traits.get("sums16") or traits["sums"])[it.number]
    count, coherence = (finite_size((part / root) ** 2) for part in (total, it.size))
    return roundoff * total * count.clamp(max=4), roundoff * total * coherence / 2


def _running_sum(it: ResultPart, _: int) -> torch.Tensor:
    """A sum that has lost a quarter of itself has stalled, which is no rounding."""
    noise, drift = _sum_error(it)
    return noise + torch.min(drift, it.size / 4)


def _stored_sums(it: ResultPart, _: int) -> torch.Tensor:
    (name,) = it.runs.row.traits["stored_after"]
    roundings = math.sqrt(len(it.runs.call.arguments[name]))
    return roundings * it.runs.precision.narrowest * (it.size + it.typical)


def _stalling(it: ResultPart) -> torch.Tensor:
    drift = _sum_error(it)[1]
    return drift * (drift > it.size / 4)


def _overflow(it: ResultPart, _: int) -> torch.Tensor | float:
    largest = max(map(_largest, it.float_operands()), default=0.0)
    count = sum(x.numel() for x in it.float_operands())
    if largest * math.sqrt(count) < 2 / math.sqrt(it.runs.precision.smallest_normal):
        return 0.0
    return torch.zeros_like(it.exact).masked_fill_(it.actual.float().isinf(), math.inf)


def _flushing(it: ResultPart, _: int) -> torch.Tensor:
    smallest = it.runs.precision.smallest_normal
    other = it.runs.run(variations.flushed(smallest))[it.number]
    error = (other - it.exact).abs() * (1 + 2**-5) + smallest
    return error.masked_fill_(error.isnan(), math.inf)


EXPLANATIONS = (
    Explanation(
        "",
        lambda it: not _computes(it) and it.actual.dtype in {*NARROW_FLOATS, *FLOAT8S},
        _through_float32,
    ),
    Explanation("", _computes, _arithmetic),
    Explanation("", _has("interpolates"), _interpolation),
    Explanation("", _has("distances"), _distance),
    Explanation("", lambda it: _computes(it) and not _may_narrow(it), _conditioning),
    Explanation(
        "it rounded a number to 16 bits",
        lambda it: it.actual.dtype in NARROW_FLOATS and any(variations.numbers(it.runs.call)),
        _narrow_numbers,
    ),
    Explanation("its errors show intermediate results in fewer bits", _may_narrow, _narrow_steps),
    Explanation("its errors are those of a formula that cancels", _has("cancels"), _cancellation),
    Explanation(
        "its errors are those of weights in 16 bits",
        lambda it: _may_narrow(it) and _has("interpolates", "coordinates")(it),
        _narrow_weights,
    ),
    Explanation("its errors are those of a running sum", _has("sums", "sums16"), _running_sum),
    Explanation("it kept partial sums in its result", _has("stored_after"), _stored_sums),
    Explanation("its squares overflow", _has("squares"), _overflow),
    Explanation(
        "it took subnormal numbers for zero",
        lambda it: bool(it.runs.permissions.get("flush_denormal")),
        _flushing,
    ),
)


def _first_that_fits(it: ResultPart, draws: int) -> tuple[Expected, bool]:
    expected = Expected(it.exact)
    for explanation in EXPLANATIONS:
        if explanation.permitted(it):
            slack = expected.slack + explanation.error(it, draws)
            expected = Expected(it.exact, slack, explanation.note)
            if fits(it.actual, expected):
                return expected, True
    return expected._replace(note=""), False


def explain(it: ResultPart) -> Expected:
    """Returns the tightest bounds that the part fits, or else the widest that are permitted."""
    most = min(
        _ELEMENTS_DRAWN // max(sum(exact.numel() for exact in it.runs.exact), 1), _MOST_DRAWS
    )
    # A few draws may all miss what an element is sensitive to.
    for draws in (_FEWEST_DRAWS, most):
        expected, is_right = _first_that_fits(it, draws)
        if is_right:
            return expected
    return _with_precision_or_doubt(it, expected) if _computes(it) else expected


def _with_precision_or_doubt(it: ResultPart, failed: Expected) -> Expected:
    def fits_with(error: torch.Tensor | float) -> bool:
        return fits(it.actual, failed._replace(slack=failed.slack + error))

    if _has("sums16")(it) and it.actual.dtype in NARROW_FLOATS and fits_with(_stalling(it)):
        return failed._replace(precision=f"{NARROW_FLOATS[it.actual.dtype]} accumulation")
    # A formula such as 1 + erf(x) is accurate relative to its operands, not to a tiny result.
    if fits_with(32 * it.runs.precision.required * min(_typical_operand(it), 16)):
        doubt = "it is off by more than its results allow, but cancellation could explain that"
        return failed._replace(doubt=doubt)
    return failed
