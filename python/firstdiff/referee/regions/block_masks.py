"""Compiled flex_attention obeys the blocks of its mask. The eager form reads only the mask's
function, which a BlockMask need not even have."""

from __future__ import annotations

from typing import Any

import torch


def _dense(counts: torch.Tensor, columns: torch.Tensor, width: int) -> torch.Tensor:
    """For each batch, head and row of blocks, whether each column is listed."""
    listed = torch.arange(columns.shape[-1], device=columns.device) < counts.unsqueeze(-1)
    wanted = torch.arange(width, device=columns.device)
    dense = ((columns.unsqueeze(-1) == wanted) & listed.unsqueeze(-1)).any(-2)
    return dense.reshape((1,) * (4 - dense.dim()) + tuple(dense.shape))


def with_blocks_in_mask(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Takes the arguments of flex_attention or of its backward pass."""
    position = next(i for i, it in enumerate(args) if isinstance(it, tuple) and len(it) > 8)
    *lists, rows, columns, function = args[position]
    width = -(-args[1].shape[2] // columns)
    partial = _dense(lists[2], lists[3], width)
    full = torch.zeros_like(partial) if lists[4] is None else _dense(lists[4], lists[5], width)

    def mask(batch: Any, head: Any, query: Any, key: Any, *buffers: Any) -> Any:
        block = batch % len(partial), head % partial.shape[1], query // rows, key // columns
        return full[block] | (partial[block] & function(batch, head, query, key, *buffers))

    return (*args[:position], (*lists, rows, columns, mask), *args[position + 1 :])
