"""Fourier transforms, by their definition.

Each stage of a fast transform holds averages of results, and rounds them once. So the error of any
element is proportional to the largest result of its transform, and grows with the number of stages.
"""

from __future__ import annotations

import math
from typing import Sequence

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.rules.formulas.dft import dft, own_error
from firstdiff.tensors.dtypes import NARROW_FLOATS, roundoff_of
from firstdiff.tensors.pieces import count_of

# The roundings of a stage, which include that of its roots of unity.
_ROUNDINGS_IN_A_STAGE = 2
# A large prime factor takes a long sum, or three transforms of up to four times the length.
_FOR_LARGE_PRIMES = 8
# The ratio of the largest of many independent errors to their root mean square.
_TAIL = 3
# A real transform's intermediate values are sums of a few results, and may overflow first.
_HEADROOM = 4


@judges("_fft_c2c")
def _complex_to_complex(case: Case) -> Ruling:
    values, axes = case.wide["self"], case.given["dim"]
    if not axes or values.numel() == 0:
        return {}
    sums = _along(values, axes, -1 if case.given["forward"] else 1)
    return _ruling(case, values, sums, torch.view_as_real(sums))


@judges("_fft_r2c")
def _real_to_complex(case: Case) -> Ruling:
    values, axes = case.wide["self"], case.given["dim"]
    if not axes or values.numel() == 0:
        return {}
    sums = kept = _along(values.to(torch.complex128), axes, -1)
    if case.given["onesided"]:
        kept = sums.narrow(axes[-1], 0, sums.shape[axes[-1]] // 2 + 1)
    return _ruling(case, values, sums, torch.view_as_real(kept))


@judges("_fft_c2r")
def _complex_to_real(case: Case) -> Ruling:
    """The last axis holds half of a symmetric spectrum, whose first and middle bins are real."""
    values, axes, length = case.wide["self"], case.given["dim"], case.given["last_dim_size"]
    if not axes or values.numel() == 0:
        return {}
    half = values.transpose(axes[-1], -1)[..., : length // 2 + 1]
    spectrum = half.new_zeros([*half.shape[:-1], length])
    spectrum[..., : half.shape[-1]] = half
    parts = torch.view_as_real(spectrum)
    parts[..., 1 : (length + 1) // 2, :] *= 2
    # With several axes, those bins become real only after the other axes are transformed. The
    # imaginary parts that are dropped then still add to the rounding error.
    if len(axes) == 1:
        parts[..., [0, length // 2 * (1 - length % 2)], 1] = 0
    sums = _along(spectrum.transpose(axes[-1], -1), axes, 1)
    return _ruling(case, half.transpose(axes[-1], -1), sums, sums.real)


def _along(values: torch.Tensor, axes: Sequence[int], sign: int) -> torch.Tensor:
    for axis in axes:
        values = dft(values, axis, sign)
    return values


def _has_large_prime(length: int) -> bool:
    for prime in (2, 3, 5, 7):
        while length % prime == 0:
            length //= prime
    return length > 1


def _error_share(dtype: torch.dtype, length: int) -> float:
    """In 16 bits the stages count as independent, since the worst case would hide faults."""
    stages = 1 + math.log2(length)
    roundings = _ROUNDINGS_IN_A_STAGE * (math.sqrt(stages) if dtype in NARROW_FLOATS else stages)
    return roundings * (_FOR_LARGE_PRIMES if _has_large_prime(length) else 1) * roundoff_of(dtype)


def _ruling(case: Case, values: torch.Tensor, sums: torch.Tensor, kept: torch.Tensor) -> Ruling:
    """`sums` are the unscaled transforms of `values`. `kept` is the part that the call returns."""
    actual, axes = case.results[0], [axis % sums.dim() for axis in case.given["dim"]]
    limits, length = torch.finfo(actual.dtype), count_of([sums.shape[axis] for axis in axes])
    scale = length ** (-case.given["normalization"] / 2)

    def spread(each: torch.Tensor) -> torch.Tensor:
        return each.unsqueeze(-1) if kept.dim() > sums.dim() else each

    sizes = sums.abs()
    peak = sizes.amax(axes, keepdim=True).clamp(min=limits.tiny)
    typical = (sizes / peak).square().mean(axes, keepdim=True).sqrt() * peak
    may_overflow = ~(peak <= limits.max / _HEADROOM)
    # cuFFT may take two real transforms for the parts of a complex one, as it does at long odd
    # lengths. They then share their errors, and the strides decide which two they are.
    if case.on_gpu and case.operator != "_fft_c2c" and actual.dtype not in NARROW_FLOATS:
        peak, typical = _raised_to_largest(peak), _raised_to_largest(typical)
        may_overflow = may_overflow.any().expand(peak.shape)
    underflow = limits.tiny * math.sqrt(length)
    step = (_error_share(actual.dtype, length) + own_error(length)) * scale
    slack = spread(step * peak + step * _TAIL * typical + step * underflow)

    # Which elements an infinity or an overflow reaches depends on the order of the stages.
    is_nonfinite = ~actual.isfinite()
    is_open = (spread(may_overflow) & is_nonfinite) | ~slack.isfinite()
    value = (kept * scale).masked_fill(is_open, 0)
    # But an operand that is not finite must show somewhere in its transform.
    real_parts = values.real if values.is_complex() else values
    shown = is_nonfinite.any(-1) if kept.dim() > sums.dim() else is_nonfinite
    is_lost = spread(_any(~real_parts.isfinite(), axes) & ~_any(shown, axes))
    slack = slack.expand(value.shape).masked_fill(is_open, math.inf)
    return {0: Expected(value.masked_fill(is_lost, math.nan), slack.masked_fill(is_lost, 0))}


def _raised_to_largest(sizes: torch.Tensor) -> torch.Tensor:
    """Raises each finite size to the largest finite one, and leaves the others as they are."""
    is_finite = sizes.isfinite()
    return torch.where(is_finite, sizes.masked_fill(~is_finite, 0).max(), sizes)


def _any(flags: torch.Tensor, axes: Sequence[int]) -> torch.Tensor:
    return flags.sum(list(axes), keepdim=True) > 0
