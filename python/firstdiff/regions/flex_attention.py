"""Calls flex_attention's operator with the arguments that Dynamo left in a graph.

tools/pack/region_source.cpp writes the same for repro.py.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.attention.flex_attention import BlockMask

TARGET = "torch.ops.higher_order.flex_attention"


def flex_attention(*args: Any) -> Any:
    """Releases list a mask's parts in different ways. Dynamo finds the functions' tensors by
    itself, and refuses to be given them."""
    q, k, v, score, mask, scale, options, score_tensors, mask_tensors = args
    operator: Any = torch.ops.higher_order.flex_attention
    parts = BlockMask(mask[:2], *mask[2:10], BLOCK_SIZE=mask[-3:-1], mask_mod=mask[-1]).as_tuple()  # type: ignore[misc]
    if not torch.compiler.is_dynamo_compiling():
        return operator(q, k, v, score, parts, scale, options, score_tensors, mask_tensors)
    parts = (*parts[:-1], lambda b, h, i, j: mask[-1](b, h, i, j, *mask_tensors))
    return operator(
        q, k, v, lambda s, b, h, i, j: score(s, b, h, i, j, *score_tensors), parts, scale, options
    )
