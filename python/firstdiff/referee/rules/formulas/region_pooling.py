"""torchvision's RoIAlign and its gradient.

Bilinear samples on a grid are separable: a region's result is `rows @ image @ columns.T`.
"""

from __future__ import annotations

import math
from typing import Iterator, NamedTuple

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError, judges
from firstdiff.referee.rules.common.running_error import wide
from firstdiff.tensors.dtypes import least_subnormal, roundoff_of

_MOST_WEIGHTS = 1 << 24  # Of samples times pixels, along one axis of one region.
_COORDINATE_ROUNDINGS = 10


class _Axis(NamedTuple):
    """The weights of a region's bins over a window of pixels, along one axis."""

    window: slice
    weights: torch.Tensor
    most: torch.Tensor  # The weights plus the error that the rounding of coordinates may cause.
    terms: torch.Tensor  # How many samples may touch each pixel.
    samples: int  # In one bin.


def _sampled(
    start: float,
    size: float,
    bins: int,
    samples: int,
    pixels: torch.Tensor,
    length: int,
    error: float,
) -> tuple[torch.Tensor, ...]:
    """Returns the weights, their errors, and the numbers of terms. A sample more than a pixel
    outside the image is zero, and a nearer one takes the value at the edge."""
    steps = torch.arange(bins * samples, dtype=torch.float64, device="cpu").unsqueeze(1)
    places = start + (steps + 0.5) * (size / bins / max(samples, 1))
    outside = torch.max(-1 - places, places - length)
    nearness = 1 - (places.clamp(0, length - 1) - pixels).abs()
    touches = ((nearness > -error) & (outside <= error)).double()
    errors = touches * (min(error, 1) + (outside.abs() <= error).double())
    weights = nearness.clamp(min=0) * (outside <= 0)
    means = (
        it.reshape(bins, samples, len(pixels)).sum(1) / max(samples, 1) for it in (weights, errors)
    )
    return (*means, touches.sum(0))


def _axis(case: Case, ends: list[float], bins: int, length: int) -> _Axis:
    given, dtype = case.given, case.given["rois"].dtype
    scaled = [end * given["spatial_scale"] for end in ends]
    start, end = (it - (0.5 if given["aligned"] else 0) for it in scaled)
    size = end - start if given["aligned"] else max(end - start, 1)
    if not math.isfinite(size):
        raise UndecidedError("a box is not finite")
    error = _COORDINATE_ROUNDINGS * roundoff_of(dtype) * (max(abs(start), abs(end)) + 1)
    counts = [given["sampling_ratio"]]
    if counts[0] <= 0:
        steps = wide([given["spatial_scale"], *scaled, start, end, size])
        doubt = (
            0 if torch.equal(wide(steps.to(dtype)), steps) or size > end - start + error else error
        )
        counts = [max(math.ceil((size + it) / bins), 0) for it in (0, -doubt, doubt)]
    first = min(max(math.floor(min(start, start + size) - error), 0), length - 1)
    last = max(min(math.floor(max(start, start + size) + error) + 2, length), first + 1)
    if bins * max(counts) * (last - first) > _MOST_WEIGHTS:
        raise UndecidedError("a box has too many samples")
    pixels = torch.arange(first, last, dtype=torch.float64, device="cpu")
    weights, errors, terms = _sampled(start, size, bins, counts[0], pixels, length, error)
    for count in set(counts) - {counts[0]}:  # The size is nearly a whole number of bins.
        other, other_errors, other_terms = _sampled(start, size, bins, count, pixels, length, error)
        errors = torch.max(errors, (other - weights).abs() + other_errors)
        terms = torch.max(terms, other_terms)
    return _Axis(slice(first, last), weights, weights + errors, terms, max(counts))


def _regions(case: Case, shape: list[int]) -> Iterator[tuple[int, _Axis, _Axis]]:
    for image, left, top, right, bottom in case.given["rois"].tolist():
        if not 0 <= image < shape[0]:
            raise UndecidedError("a box belongs to no image")
        rows = _axis(case, [top, bottom], case.given["pooled_height"], shape[2])
        yield int(image), rows, _axis(case, [left, right], case.given["pooled_width"], shape[3])


def _mapped(rows: torch.Tensor, x: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    return (x @ columns.t()).transpose(1, 2).matmul(rows.t()).transpose(1, 2)


def _with_bounds(
    x: torch.Tensor, rows: list[torch.Tensor], columns: list[torch.Tensor]
) -> tuple[torch.Tensor, ...]:
    """Returns the result, the sum of its terms' sizes, and the error from the coordinates.

    Each axis has weights and their upper bounds. Any value passes where a NaN or infinity reaches.
    """
    is_odd = None if math.isfinite(float(x.sum())) else ~torch.isfinite(x)
    x = x.contiguous() if is_odd is None else x.masked_fill(is_odd, 0)
    least, most = (_mapped(rows[i], x.abs(), columns[i]) for i in (0, 1))
    error = (most - least).clamp(min=0)
    if is_odd is not None:
        error = error.masked_fill(_mapped(rows[1], is_odd.double(), columns[1]) > 0, math.inf)
    return _mapped(rows[0], x, columns[0]), most, error


@judges("torchvision::roi_align")
def _align(case: Case) -> Ruling:
    images, result = case.given["input"], case.results[0]
    value = torch.zeros_like(result, dtype=torch.float64)
    slack, unit = torch.zeros_like(value), roundoff_of(result.dtype)
    for number, (image, rows, columns) in enumerate(_regions(case, list(images.shape))):
        x = wide(images[image, :, rows.window, columns.window])
        value[number], size, error = _with_bounds(
            x, [rows.weights, rows.most], [columns.weights, columns.most]
        )
        slack[number] = error + (10 + rows.samples * columns.samples) * unit * size
    return {0: Expected(value, slack + 4 * least_subnormal(result.dtype))}


@judges("torchvision::_roi_align_backward")
def _align_gradient(case: Case) -> Ruling:
    """The terms are added one by one in the dtype of the result, in any order."""
    result = case.results[0]
    value = torch.zeros_like(result, dtype=torch.float64)
    sizes, slack, terms = map(torch.zeros_like, (value, value, value[:, :1]))
    for gradient, (image, rows, columns) in zip(
        case.given["grad"], _regions(case, list(result.shape))
    ):
        place = (image, slice(None), rows.window, columns.window)
        transposed = ([it.weights.t(), it.most.t()] for it in (rows, columns))
        for total, part in zip((value, sizes, slack), _with_bounds(wide(gradient), *transposed)):
            total[place].add_(part)
        terms[place].add_(rows.terms.unsqueeze(1) * columns.terms)
    slack += (10 + terms) * roundoff_of(result.dtype) * sizes + terms * least_subnormal(
        result.dtype
    )
    return {0: Expected(value, slack)}
