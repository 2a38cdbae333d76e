"""One operand of a product as codes and scales, and the ways in which its scales may be given."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import torch

from firstdiff.referee.core.case import UndecidedError
from firstdiff.referee.low_bit.packing import float4_values, swizzled_count, unswizzled
from firstdiff.tensors.dtypes import FLOAT4_PAIRS
from firstdiff.tensors.memory import movable

# The numbers of torch.nn.functional.ScalingType and SwizzleType.
TENSOR, ROW, BLOCK_16, BLOCK_32, BLOCK_128, SQUARE_128 = range(6)
_UNSWIZZLED, _SWIZZLED = 0, 1
_BLOCK_LENGTHS = {BLOCK_16: 16, BLOCK_32: 32, BLOCK_128: 128, SQUARE_128: 128}


class Factor(NamedTuple):
    """Each row is multiplied with each row of the other factor. An element stands for its code
    times the scale of its block, plus the offset of its block."""

    codes: torch.Tensor
    scales: torch.Tensor  # In float64, with a row for each row and a column for each block.
    block: int  # The length of a block.
    offsets: torch.Tensor | None = None

    def rows(self, chosen: slice | torch.Tensor) -> Factor:
        offsets = None if self.offsets is None else self.offsets[chosen]
        codes = movable(self.codes)[chosen].view(self.codes.dtype)
        return Factor(codes, self.scales[chosen], self.block, offsets)

    def spread(self, of_blocks: torch.Tensor) -> torch.Tensor:
        """Repeats each block's number for its elements, or leaves that to broadcasting."""
        if of_blocks.shape[1] == 1:
            return of_blocks
        return of_blocks.repeat_interleave(self.block, 1)[:, : self.codes.shape[1]]

    def values(self) -> torch.Tensor:
        values = self.codes.double() * self.spread(self.scales)
        return values if self.offsets is None else values + self.spread(self.offsets)


def plain_factor(matrix: torch.Tensor) -> Factor:
    codes = float4_values(matrix) if matrix.dtype in FLOAT4_PAIRS else matrix
    ones = torch.ones(len(codes), 1, dtype=torch.float64, device=codes.device)
    return Factor(codes, ones, codes.shape[1])


def _blocks(length: int, block: int) -> int:
    return -(-length // block)


def _scale_table(factor: Factor, scale: torch.Tensor, recipe: int, swizzle: int) -> torch.Tensor:
    """Reads a scale as _scaled_mm_v2 takes it."""
    rows, length = factor.codes.shape
    if recipe in (TENSOR, ROW) and scale.numel() == (1 if recipe == TENSOR else rows):
        return scale.reshape(-1, 1)
    columns = _blocks(length, _BLOCK_LENGTHS.get(recipe, 1))
    if recipe in (BLOCK_16, BLOCK_32) and swizzle == _SWIZZLED:
        if scale.numel() == swizzled_count(rows, columns):
            return unswizzled(scale, rows, columns)
    elif recipe == SQUARE_128:  # It is transposed, and may be padded.
        if scale.dim() == 2 and len(scale) >= columns and scale.shape[1] == _blocks(rows, 128):
            return scale[:columns].t().repeat_interleave(128, 0)[:rows]
    elif recipe in _BLOCK_LENGTHS and swizzle == _UNSWIZZLED and scale.shape == (rows, columns):
        return scale
    raise UndecidedError("its scales are in a layout that firstdiff does not know")


def scaled_factor(
    factor: Factor, scales: Sequence[torch.Tensor], recipes: Sequence[int], swizzles: Sequence[int]
) -> Factor:
    """NVFP4 has two scales, one for each block and one for the tensor."""
    for scale, recipe, swizzle in zip(scales, recipes, [*swizzles, *[_UNSWIZZLED] * len(scales)]):
        table = _scale_table(factor, scale.double(), recipe, swizzle)
        factor = Factor(
            factor.codes, factor.scales * table, _BLOCK_LENGTHS.get(recipe, factor.block)
        )
    return factor


def scaled_by_shapes(
    left: Factor, right: Factor, scale_a: torch.Tensor, scale_b: torch.Tensor
) -> tuple[Factor, Factor]:
    """_scaled_mm has no recipes. It tells from the scales what they mean, in this order."""
    (rows, length), columns = left.codes.shape, len(right.codes)
    if scale_a.numel() == scale_b.numel() == 1:
        return scaled_factor(left, [scale_a], [TENSOR], []), scaled_factor(
            right, [scale_b], [TENSOR], []
        )
    if scale_a.shape == (rows, 1) and scale_b.shape == (1, columns):
        return scaled_factor(left, [scale_a], [ROW], []), scaled_factor(right, [scale_b], [ROW], [])
    if scale_a.shape[1:] == scale_b.shape[:-1] == (_blocks(length, 128),):
        return _in_blocks_of_128(left, scale_a), _in_blocks_of_128(right, scale_b.t())
    is_32 = scale_a.numel() == swizzled_count(rows, _blocks(length, 32))
    recipe = BLOCK_32 if is_32 and "e4m3" not in str(scale_a.dtype) else BLOCK_16
    return (
        scaled_factor(left, [scale_a], [recipe], [_SWIZZLED]),
        scaled_factor(right, [scale_b], [recipe], [_SWIZZLED]),
    )


def _in_blocks_of_128(factor: Factor, scale: torch.Tensor) -> Factor:
    if len(scale) == len(factor.codes):
        return scaled_factor(factor, [scale], [BLOCK_128], [])
    return scaled_factor(factor, [scale.t()], [SQUARE_128], [])
