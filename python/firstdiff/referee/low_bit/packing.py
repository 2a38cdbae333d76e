"""The layouts in which PyTorch's kernels expect 4-bit codes and the scales of blocks."""

from __future__ import annotations

import torch

# How many rows the CPU's int4 kernel takes at once, and whether it keeps row i of such a block in
# the same byte as row i + half. The keys are those of torch.backends.cpu.get_cpu_capability().
CPU_LAYOUTS = {"AVX512": (64, True), "AVX2": (32, True), "DEFAULT": (32, False), "": (16, False)}
_FLOAT4_SIZES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def own_cpu_layout() -> str:
    capability = torch.backends.cpu.get_cpu_capability()
    return capability if capability in CPU_LAYOUTS else ""


def nibbles_of(packed: torch.Tensor) -> torch.Tensor:
    """The 4-bit codes along the last axis, with the lower half of each byte first."""
    octets = packed.view(torch.uint8) if packed.element_size() == 1 else packed
    octets = octets.contiguous().view(torch.uint8)
    return torch.stack([octets & 15, octets >> 4], -1).flatten(-2)


def packed_like(nibbles: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """The inverse of nibbles_of()."""
    pairs = nibbles.reshape(-1, 2)
    return (pairs[:, 0] | pairs[:, 1] << 4).view(like.dtype).reshape(like.shape)


def float4_values(packed: torch.Tensor) -> torch.Tensor:
    """The last axis becomes twice as long."""
    values = [*_FLOAT4_SIZES, *(-size for size in _FLOAT4_SIZES)]
    table = torch.tensor(values, dtype=torch.float16, device=packed.device)
    return table[nibbles_of(packed).long()]


def from_gpu_order(nibbles: torch.Tensor) -> torch.Tensor:
    """Takes the nibbles of what _convert_weight_to_int4pack gives to a matrix of outputs by inputs.

    A warp holds 8 rows. Each of a row's four threads has a word for every 32 columns, which holds
    every fourth pair of them: first the even columns, then the odd ones.
    """
    tiles, stretches = nibbles.shape[:2]
    split = nibbles.reshape(tiles, stretches, 8, 4, -1, 2, 4)
    return split.permute(0, 2, 1, 4, 6, 3, 5).reshape(tiles * 8, -1)


def from_cpu_order(nibbles: torch.Tensor, layout: str) -> torch.Tensor:
    """Does the same for _convert_weight_to_int4pack_for_cpu, which stores each block of rows one
    column after another."""
    rows, pairs_halves = CPU_LAYOUTS[layout]
    blocks = []
    for block in nibbles.split(rows):
        columns = block.reshape(-1, len(block))
        if pairs_halves and len(block) == rows:
            columns = torch.cat([columns[:, 0::2], columns[:, 1::2]], 1)
        blocks.append(columns.t())
    return torch.cat(blocks)


def swizzled_count(rows: int, columns: int) -> int:
    return -(-rows // 128) * 128 * -(-columns // 4) * 4


def unswizzled(scales: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    """cuBLAS keeps block scales in tiles of 128 by 4, each with its rows 32 apart side by side."""
    tiles = scales.reshape(-(-rows // 128), -(-columns // 4), 32, 4, 4)
    return tiles.permute(0, 3, 2, 1, 4).flatten(0, 2).flatten(1)[:rows, :columns]
