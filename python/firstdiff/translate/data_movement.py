"""Copying, converting, filling, joining and indexing."""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.tensors.dtypes import NARROW_FLOATS
from firstdiff.translate.arguments import base_name, constant, leading, require
from firstdiff.translate.registry import Constant, Results, Translation, translates, with_in_place

_LARGE_TENSOR = 1 << 18
_SMALL_SHARE = 64
# These are also translated for float8 and float4.
TAKING_LOW_BITS = frozenset(
    (
        *("clone", "_to_copy", "copy", "copy_", "cat", "stack", "repeat"),
        *("embedding", "index_select", "gather", "index"),
        *("zero_", "zeros", "zeros_like", "new_zeros"),
    )
)


def _copy_of(source: Any, result: torch.Tensor) -> Translation:
    """Copies a number or a tensor, with conversion and broadcasting."""
    shape = list(result.shape)
    if not isinstance(source, torch.Tensor):
        return Translation("expand", [constant(source, result.dtype)], [result], {"shape": shape})
    if source.shape != result.shape:
        source = source.expand(shape)
    if source.dtype == result.dtype:
        return Translation("copy", [source], [result])
    return Translation("cast", [source], [result], {"to": result.dtype})


def _between_gpus(call: Call, copy: Translation) -> Translation:
    ends = call.gpus_of_copy()
    if ends is None:
        return copy
    attributes: dict[str, Any] = {"from": f"cuda:{ends[0]}", "to": f"cuda:{ends[1]}"}
    if copy.op == "cast":
        attributes["out_dtype"] = copy.attributes["to"]
    return Translation("device_copy", copy.inputs, copy.outputs, attributes)


@translates("clone", "_to_copy")
def _clone(call: Call, results: Results) -> Translation:
    # A copy to the host that does not block may still be under way.
    require(not call.arguments.get("non_blocking") or results[0].is_cuda)
    return _between_gpus(call, _copy_of(call.arguments["self"], results[0]))


@translates(*with_in_place("copy", "fill"), "full", "full_like")
def _overwrite(call: Call, results: Results) -> Translation:
    return _between_gpus(call, _copy_of(leading(call, 2)[1], results[0]))


@translates("new_full", "scalar_tensor")
def _full(call: Call, results: Results) -> Translation:
    return _copy_of(call.arguments["fill_value" if "full" in call.operator else "s"], results[0])


@translates("zero_", "zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones")
def _zeros_or_ones(call: Call, results: Results) -> Translation:
    return _copy_of(int("ones" in call.operator), results[0])


@translates("arange")
def _range(call: Call, results: Results) -> Translation:
    dtype = results[0].dtype
    # The CPU rounds the first 16-bit element of each vector, and counts on from there.
    require(dtype not in NARROW_FLOATS)
    wide = torch.float64 if dtype.is_floating_point else torch.int64
    numbers = [call.arguments.get("step", 1), call.arguments.get("start", 0)]
    attributes = {"count": results[0].numel(), "out_dtype": dtype}
    return Translation("range", [constant(number, wide) for number in numbers], results, attributes)


@translates("cat", "stack")
def _join(call: Call, results: Results) -> Translation:
    tensors, axis = leading(call, 2)
    if call.operator == "stack":
        tensors = [tensor.unsqueeze(axis) for tensor in tensors]
    tensors = [tensor for tensor in tensors if tensor.numel() > 0] or tensors[:1]
    if len(tensors) == 1:
        return _copy_of(tensors[0], results[0])
    return Translation("concat", tensors, results, {"axis": axis})


@translates("repeat")
def _repeat(call: Call, results: Results) -> Translation:
    x, repeats = leading(call, 2)
    x = x.expand([1] * (len(repeats) - x.dim()) + list(x.shape))
    return Translation("tile", [x], results, {"repeats": repeats})


@translates(*with_in_place("tril", "triu"))
def _triangle(call: Call, results: Results) -> Translation:
    x, diagonal = leading(call, 2)
    return Translation("trilu", [x], results, {"upper": base_name(call) == "triu", "k": diagonal})


@translates("constant_pad_nd")
def _pad(call: Call, results: Results) -> Translation:
    x, pairs, value = leading(call, 3)  # From the last axis backwards.
    pairs = [*pairs, *[0] * (2 * x.dim() - len(pairs))]
    pads = pairs[-2::-2] + pairs[::-2]
    return Translation("pad", [x, constant(value, x.dtype)], results, {"pads": pads})


@translates("slice_backward", "select_backward")
def _slice_backward(call: Call, results: Results) -> Translation:
    given = call.arguments
    dy, sizes, axis = leading(call, 3)
    if "index" in given:
        dy, start = dy.unsqueeze(axis), given["index"] % sizes[axis]
    else:
        require(given["step"] == 1)
        start = slice(given["start"], given["end"]).indices(sizes[axis])[0]
    before, after = [0] * len(sizes), [0] * len(sizes)
    before[axis], after[axis] = start, sizes[axis] - start - dy.shape[axis]
    return Translation("pad", [dy], results, {"pads": before + after})


@translates("embedding")
def _embedding(call: Call, results: Results) -> Translation:
    return Translation("gather", leading(call, 2), results)


@translates("embedding_dense_backward")
def _embedding_backward(call: Call, results: Results) -> Translation:
    dy, indices, _, padding, by_frequency = leading(call, 5)
    require(not by_frequency)
    inputs = [Constant(0, dy.dtype), indices.unsqueeze(-1), dy]
    attributes = {"reduction": "add", "shape": list(results[0].shape), "ignore_index": padding}
    return Translation("scatter_nd", inputs, results, attributes)


@translates("index_select", "gather")
def _gather(call: Call, results: Results) -> Translation:
    x, axis, indices = leading(call, 3)
    if call.operator == "gather":
        return Translation("gather_elements", [x, indices], results, {"axis": axis})
    return Translation("gather", [x, indices.view(-1)], results, {"axis": axis})


@translates("index")
def _index(call: Call, results: Results) -> Translation:
    x, indices = leading(call, 2)
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    require(axes[-1] - axes[0] == len(axes) - 1)  # Otherwise the indexed axes move to the front.
    indices = [indices[axis] for axis in axes]
    require(all(index.dtype in (torch.int64, torch.int32) for index in indices))
    return Translation("index", [x, *indices], results, {"axis": axes[0]})


@translates(*with_in_place("scatter", "scatter_add"))
def _scatter(call: Call, results: Results) -> Translation:
    x, axis, indices, updates = leading(call, 4)
    require("reduce" not in call.arguments and isinstance(updates, torch.Tensor))
    # referee/judging/slices.py judges a few writes into a large tensor much faster.
    require(
        x.numel() < _LARGE_TENSOR
        or indices.numel() * _SMALL_SHARE > x.numel()
        or results[0] is not x
    )
    updates = updates.as_strided(indices.shape, updates.stride())
    attributes = {"axis": axis, "reduction": "add" if "add" in call.operator else "none"}
    return Translation("scatter_elements", [x, indices, updates], results, attributes)
