"""The exact value of a product of codes and scales, and how far a result may be from it."""

from __future__ import annotations

import itertools
import math
from typing import Any, Callable

import torch

from firstdiff.referee.core.runs import finite
from firstdiff.referee.low_bit.accumulators import float32_error, fp8_loss, fp8_noise
from firstdiff.referee.low_bit.operators import READERS, Part, Product
from firstdiff.tensors.dtypes import roundoff_of

_TILE_ROWS = 2048  # Only this many rows of a factor are held in float64 at once.


def is_low_bit_product(name: str) -> bool:
    """Takes a name such as "aten::_scaled_mm", with or without its overload."""
    return name.partition(".")[0] in READERS


def read_product(name: str, arguments: dict[str, Any], on_gpu: bool | None = None) -> Product:
    """`arguments` has the operator's arguments by their names in its schema.

    Float tensors may have been widened to float64, but `out_dtype` must be as it was given.
    `on_gpu` says where the kernel ran, if that is not where the operands are now. An unknown layout
    raises UndecidedError.
    """
    on_gpu = arguments["self"].is_cuda if on_gpu is None else on_gpu
    return READERS[name.partition(".")[0]](arguments, on_gpu)


def exact_product(name: str, arguments: dict[str, Any], on_gpu: bool | None = None) -> torch.Tensor:
    """The result in float64, on the operands' device, with 0 for what is never written."""
    return value_of(read_product(name, arguments, on_gpu))


def product_error(name: str, arguments: dict[str, Any], on_gpu: bool | None = None) -> torch.Tensor:
    """How far each element may be from exact_product() before it is rounded to its dtype. It is
    infinite for what is never written."""
    product = read_product(name, arguments, on_gpu)
    value = value_of(product)
    if name.startswith("aten::_int_mm"):
        return torch.zeros_like(value)
    error = float32_sums(product, value)
    if product.has_fp8_sums():
        error += fp8_sums(product, value)
    return error if product.weight_dtype is None else error + rounded_weights(product)


def _by_tiles(product: Product, of_tile: Callable[..., torch.Tensor], rest: float) -> torch.Tensor:
    """of_tile() is given a part, the tile's place in it, and the rows of each factor in float64."""
    whole = torch.full(product.shape, rest, dtype=torch.float64, device=product.device)
    for part in product.parts:
        starts = (range(0, len(it.codes), _TILE_ROWS) for it in (part.left, part.right))
        for corner in itertools.product(*starts):
            rows, columns = (slice(start, start + _TILE_ROWS) for start in corner)
            a, b = part.left.rows(rows).values(), part.right.rows(columns).values()
            whole[part.place][rows, columns] = of_tile(part, (rows, columns), a, b)
    return whole


def value_of(product: Product) -> torch.Tensor:
    sums = _by_tiles(product, lambda _part, _tile, a, b: a @ b.t(), 0)
    return (sums if product.bias is None else sums + product.bias) * product.scale


def _error_of_sums(
    product: Product, value: torch.Tensor, error: Callable[..., torch.Tensor], rest: float
) -> torch.Tensor:
    """error() is given a part, a tile's exact sums, and the rows of each factor."""
    sums = value / product.scale - (0 if product.bias is None else product.bias)

    def of_tile(part: Part, tile: Any, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return finite(error(part, sums[part.place][tile], a, b) * product.scale)

    return _by_tiles(product, of_tile, rest)


def _root_of_squares(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a.square() @ b.square().t()).sqrt()


def float32_sums(product: Product, value: torch.Tensor) -> torch.Tensor:
    """The error of a kernel that adds and scales in float32."""

    def error(_: Part, sums: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return float32_error(sums, _root_of_squares(a, b), a.shape[1])

    size = value.abs() + (0 if product.bias is None else (product.bias * product.scale).abs())
    last_steps = 4 * roundoff_of(torch.float32) * finite(size)
    return _error_of_sums(product, value, error, math.inf).abs() + last_steps


def fp8_sums(
    product: Product, value: torch.Tensor, actual: torch.Tensor | None = None
) -> torch.Tensor:
    """What the FP8 accumulator adds to that. It only ever shrinks a sum of one sign, so that loss
    is left out where `actual` errs the other way."""

    def noise(part: Part, sums: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return fp8_noise(sums, _root_of_squares(a, b), a.shape[1], part.window)

    def loss(part: Part, sums: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return fp8_loss(sums, a.abs() @ b.abs().t(), part.window)

    lost = _error_of_sums(product, value, loss, 0)
    if actual is not None:
        lost *= (value - actual.double()) * lost > 0
    return _error_of_sums(product, value, noise, 0).abs() + lost.abs()


def rounded_weights(product: Product) -> torch.Tensor:
    """What a kernel adds to that if it rounds each weight to 16 bits."""

    def change(_part: Part, _tile: Any, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return finite(a @ (b.to(product.weight_dtype).double() - b).t()).abs()

    return _by_tiles(product, change, 0)
