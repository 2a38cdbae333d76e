"""The errors of the ways in which kernels add a product's terms.

docs/reference/low-bit.md derives the figures.
"""

from __future__ import annotations

import math

import torch

from firstdiff.referee.low_bit.factors import Factor
from firstdiff.tensors.dtypes import roundoff_of

_DEVIATIONS = 8
_FRACTION_BITS = 13  # What the FP8 tensor cores of Ada and Hopper keep.
_TERMS_AT_ONCE = 32
_LARGEST_LOSS = 0.25  # A larger one passes only if the emulation shows it too.


def float32_error(value: torch.Tensor, root: torch.Tensor, length: int) -> torch.Tensor:
    """`root` is the root of the sum of the terms' squares. Terms of one sign may drift one way."""
    unit = roundoff_of(torch.float32) * (_DEVIATIONS * math.sqrt(length) + length)
    return unit * (root + value.abs()) + length * torch.finfo(torch.float32).tiny


def fp8_noise(value: torch.Tensor, root: torch.Tensor, length: int, window: int) -> torch.Tensor:
    """Each term loses up to one step of the running sum, towards zero. With mixed signs, those
    losses add up as noise does."""
    running = root + value.abs() * math.sqrt(window / max(length, 1))
    return 2.0**-_FRACTION_BITS * _DEVIATIONS / 4 * math.sqrt(window) * running


def fp8_loss(value: torch.Tensor, total: torch.Tensor, window: int) -> torch.Tensor:
    """The part of a sum that may be lost because its terms share a sign. `total` is the sum of
    their magnitudes. On average, the steps of a growing sum are at most 3/8 of 2^-13 of its end."""
    alike = value.abs() / total.clamp(min=torch.finfo(torch.float64).tiny)
    return value * (2.0**-_FRACTION_BITS * 3 / 8 * window * alike).clamp(max=_LARGEST_LOSS)


def _power_of_two_below(values: torch.Tensor) -> torch.Tensor:
    return (values.view(torch.int64) & 0x7FF << 52).view(torch.float64)


def _truncated(values: torch.Tensor, leading: torch.Tensor) -> torch.Tensor:
    step = leading.clamp(min=2.0**-200) * 2.0**-_FRACTION_BITS
    return (values / step).trunc() * step


def emulated_fp8_sums(left: Factor, right: Factor, window: int) -> tuple[torch.Tensor, ...]:
    """Multiplies each row with the same row of the other factor, as Hopper's tensor cores do.

    Returns the sums, and for each the magnitudes of the errors of its steps, added up.
    """
    length = left.codes.shape[1]
    window = -(-window // _TERMS_AT_ONCE) * _TERMS_AT_ONCE

    def in_windows(values: torch.Tensor) -> torch.Tensor:
        padded = torch.nn.functional.pad(values, [0, -length % window])
        return padded.reshape(len(values), -1, window)

    def leading_bits(codes: torch.Tensor) -> torch.Tensor:
        """A subnormal code counts with the least exponent of its format."""
        least = torch.finfo(codes.dtype).tiny
        wide = codes.double()
        return _power_of_two_below(wide).clamp(min=least) * (wide != 0)

    terms = in_windows(left.codes.double() * right.codes.double())
    leading = in_windows(leading_bits(left.codes) * leading_bits(right.codes))
    scales = (left.spread(left.scales) * right.spread(right.scales)).expand(-1, length)
    scales = in_windows(scales)[..., 0]
    sums, errors = torch.zeros_like(scales), torch.zeros_like(scales)
    for step, bits in zip(terms.split(_TERMS_AT_ONCE, 2), leading.split(_TERMS_AT_ONCE, 2)):
        largest = torch.max(bits.amax(2), _power_of_two_below(sums))
        added = _truncated(sums, largest) + _truncated(step, largest[..., None]).sum(2)
        added = _truncated(added, _power_of_two_below(added))
        errors += (added - sums - step.sum(2)).abs()
        sums = added
    return (sums * scales).sum(1), (errors * scales.abs()).sum(1)
