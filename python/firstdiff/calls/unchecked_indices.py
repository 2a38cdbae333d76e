"""Bounds checks for the indices and offsets that PyTorch uses without checking them.

A bundle may hold any values there, so a replay checks them first. Operators that check their own
indices, such as `gather` and `index_put`, are not listed here.
"""

from __future__ import annotations

import functools
import operator
from typing import Any, Callable, Dict

import torch

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call

Arguments = Dict[str, Any]

_FARTHEST_CORNER = 1 << 14  # In pixels. The samples of a larger box may overflow a 32-bit count.


def _within(values: Any, low: int, end: int) -> bool:
    if values is None or values.numel() == 0:
        return True
    return bool(values.min().item() >= low and values.max().item() < end)


def _are_offsets(offsets: Any, length: int) -> bool:
    """Whether they lie between 0 and `length`, and never fall along the last axis."""
    if offsets is None:
        return True
    return _within(offsets, 0, length + 1) and bool((offsets[..., 1:] >= offsets[..., :-1]).all())


def _segments(given: Arguments) -> bool:
    data, lengths, offsets = given["data"], given.get("lengths"), given.get("offsets")
    axis = given.get("axis", 0) % data.dim()
    length = data.shape[axis]
    if any(it is not None and it.shape[:-1] != data.shape[:axis] for it in (lengths, offsets)):
        return False
    if lengths is not None and not (
        _within(lengths, 0, length + 1) and _within(lengths.sum(-1), 0, length + 1)
    ):
        return False
    return _are_offsets(offsets, length)


def _segment_gradient(given: Arguments) -> bool:
    shape, axis = list(given["data"].shape), given.get("axis", 0)
    offsets = given.get("offsets")
    shape[axis] = given["lengths"].shape[-1] if offsets is None else offsets.shape[-1] - 1
    return _segments(given) and list(given["grad"].shape) == list(given["output"].shape) == shape


def _pooled(axes: int, lowest: int) -> Callable[[Arguments], bool]:
    def check(given: Arguments) -> bool:
        plane = functools.reduce(operator.mul, given["self"].shape[-axes:])
        indices = given["indices"]
        return indices.shape == given["grad_output"].shape and _within(indices, lowest, plane)

    return check


def _unpooled(given: Arguments) -> bool:
    return _within(given["indices"], 0, functools.reduce(operator.mul, given["output_size"]))


def _samples(given: Arguments) -> bool:
    return _within(given["random_samples"], 0, 1)


def _bags(given: Arguments) -> bool:
    indices = given["indices"]
    return _within(indices, 0, len(given["weight"])) and _are_offsets(
        given["offsets"], indices.numel()
    )


def _bag_gradient(given: Arguments) -> bool:
    indices, bags = given["indices"], len(given["grad"])
    rows = given["num_weights"] if "num_weights" in given else len(given["weight"])
    is_maximum = given["mode"] == 2  # Otherwise the positions of the maxima are scratch memory.
    return (
        _within(indices, 0, rows)
        and _are_offsets(given.get("offsets"), indices.numel())
        and len(given["offset2bag"]) in (0, indices.numel())
        and _within(given["offset2bag"], 0, bags)
        and (not is_maximum or _within(given.get("maximum_indices"), -1, rows))
    )


def _labels(given: Arguments) -> bool:
    """Labels beyond a target's length are padding, and are not checked."""
    targets = given["targets"]
    lengths = torch.as_tensor(given["target_lengths"]).reshape(-1).tolist()
    used = [row[:n] for row, n in zip(targets, lengths)] if targets.dim() == 2 else [targets]
    return all(_within(labels, 0, given["log_probs"].shape[-1]) for labels in used)


def _pivots(matrix: str, name: str) -> Callable[[Arguments], bool]:
    return lambda given: _within(given[name], 1, given[matrix].shape[-2] + 1)


def _block_pivots(given: Arguments) -> bool:
    """Negative pivots must come in pairs."""
    pivots = given["pivots"]
    for row in pivots.reshape(-1, pivots.shape[-1]).tolist() if pivots.numel() else []:
        is_open = False
        for pivot in row:
            if is_open and pivot > 0:
                return False
            is_open = pivot < 0 and not is_open
        if is_open:
            return False
    return _within(pivots.abs(), 1, given["LD"].shape[-1] + 1)


def _groups(given: Arguments) -> bool:
    """The offsets divide the one axis that is not shared with a stack of matrices."""
    left, right = given["self"], given["mat2"]
    length = right.shape[-1] if left.dim() == 3 else left.shape[0 if right.dim() == 3 else 1]
    return _are_offsets(given.get("offs"), length)


def _weight_groups(given: Arguments) -> bool:
    """There must be a scale for each group of the inner axis."""
    return bool(len(given["qScaleAndZeros"]) * given["qGroupSize"] >= given["self"].shape[-1])


def _unpacked(given: Arguments) -> bool:
    """For whole sequences, the tables of their starts are absent or evenly spaced."""
    for name, operand in (("cum_seq_q", "query"), ("cum_seq_k", "key")):
        table, (batch, _, length) = given[name], given[operand].shape[:3]
        if table is not None and table.numel() > 0 and not _are_offsets(table, batch * length):
            return False
    return True


def _first(given: Arguments, *names: str) -> Any:
    return next((given[name] for name in names if given.get(name) is not None), None)


def _lengths(starts: Any, operand: torch.Tensor, longest: int | None) -> Any:
    """The lengths of packed sequences, or None if one overruns the operand or exceeds `longest`."""
    is_packed = operand.dim() == 3 or (operand.dim() == 4 and len(operand) == 1)
    if not is_packed or starts is None or starts.dim() != 1 or len(starts) < 2:
        return None
    lengths, total = starts[1:] - starts[:-1], operand.shape[-3]
    fits = _are_offsets(starts, total) and _within(lengths, 0, (longest or 0) + 1)
    return lengths if fits else None


def _sequences(given: Arguments) -> bool:
    """The kernels check neither the tables of starts nor the stated maximum lengths."""
    starts = [_first(given, f"cum_seq_{x}", f"cu_seqlens_{x}") for x in "qk"]
    used, key = _first(given, "seqused_k", "seqlen_k"), given["key"]
    if given.get("block_table") is not None:
        return False
    if starts[0] is None and starts[1] is None:
        return used is None or (len(used) == len(key) and _within(used, 0, key.shape[1] + 1))
    longest = [_first(given, f"max_{x}", f"max_seqlen_{x}") for x in "qk"]
    queries = _lengths(starts[0], given["query"], longest[0])
    keys = _lengths(starts[1], key, longest[1] if longest[1] and used is None else key.shape[-3])
    if queries is None or keys is None or queries.shape != keys.shape:
        return False
    if used is not None and not (
        used.shape == keys.shape and bool(((used >= 0) & (used <= keys)).all())
    ):
        return False
    totals = given.get("logsumexp")
    if totals is None:
        return bool(given["value"].shape[:-1] == key.shape[:-1])
    total, heads = given["query"].shape[-3:-1]
    if totals.dim() == 3 and totals.shape[:2] == (len(queries), heads) and totals.shape[2] > 1:
        return bool(totals.shape[2] >= longest[0])
    return tuple(totals.shape) in ((heads, total), (total, heads, 1))


def _steps(given: Arguments) -> bool:
    """The packed steps must fill the input, and their batch sizes must never rise."""
    sizes, states = list(given["batch_sizes"]), given["hx"].shape[-2]
    is_ordered = sizes == sorted(sizes, reverse=True) and all(0 < n <= states for n in sizes)
    return not sizes or (is_ordered and sum(sizes) == len(given["input"]))


def _boxes(given: Arguments) -> bool:
    """Each box must name an image. Its size is limited, since it sets the number of samples."""
    boxes = given["rois"]
    images = given["batch_size"] if "grad" in given else len(given["input"])
    plane = (given["height"], given["width"]) if "grad" in given else given["input"].shape[-2:]
    if boxes.dim() != 2 or boxes.shape[1] != 5 or min(plane) < 1:
        return False
    ratio = given["sampling_ratio"]
    rows, columns = (
        bins * ratio if ratio > 0 else bins + 2 * _FARTHEST_CORNER
        for bins in (given["pooled_height"], given["pooled_width"])
    )
    if min(rows, columns) < 0 or max(rows * columns, abs(ratio)) >= 1 << 31:
        return False
    corners = boxes[:, 1:].double() * given["spatial_scale"]
    return _within(boxes[:, 0], 0, images) and _within(corners, -_FARTHEST_CORNER, _FARTHEST_CORNER)


def _box_gradient(given: Arguments) -> bool:
    sizes = [given[name] for name in ("channels", "pooled_height", "pooled_width")]
    return _boxes(given) and list(given["grad"].shape) == [len(given["rois"]), *sizes]


_CHECKS: dict[str, Callable[[Arguments], bool]] = {
    "segment_reduce": _segments,
    "_segment_reduce_backward": _segment_gradient,
    "max_pool2d_with_indices_backward": _pooled(2, -1),  # -1 stands for an empty window.
    "max_pool3d_with_indices_backward": _pooled(3, -1),
    "adaptive_max_pool2d_backward": _pooled(2, 0),
    "adaptive_max_pool3d_backward": _pooled(3, 0),
    "fractional_max_pool2d_backward": _pooled(2, 0),
    "fractional_max_pool3d_backward": _pooled(3, 0),
    "fractional_max_pool2d": _samples,
    "fractional_max_pool3d": _samples,
    "max_unpool2d": _unpooled,
    "max_unpool3d": _unpooled,
    "embedding_dense_backward": lambda given: _within(given["indices"], 0, given["num_weights"]),
    "embedding_renorm": lambda given: _within(
        given["indices"], -len(given["self"]), len(given["self"])
    ),
    "_embedding_bag": _bags,
    "_embedding_bag_forward_only": _bags,
    "_embedding_bag_backward": _bag_gradient,
    "_embedding_bag_dense_backward": _bag_gradient,
    "_embedding_bag_per_sample_weights_backward": _bag_gradient,
    "ctc_loss": _labels,
    "_ctc_loss": _labels,
    "_ctc_loss_backward": _labels,
    "_cudnn_ctc_loss": _labels,
    "searchsorted": lambda given: _within(
        given.get("sorter"), 0, given["sorted_sequence"].shape[-1]
    ),
    "linalg_lu_solve": _pivots("LU", "pivots"),
    "linalg_ldl_solve": _block_pivots,
    "lu_unpack": lambda given: (
        not given.get("unpack_pivots", True) or _pivots("LU_data", "LU_pivots")(given)
    ),
    "roi_align": _boxes,
    "_roi_align_backward": _box_gradient,
    "_grouped_mm": _groups,
    "_scaled_grouped_mm": _groups,
    "_scaled_grouped_mm_v2": _groups,
    "_weight_int4pack_mm": _weight_groups,
    "_weight_int4pack_mm_for_cpu": _weight_groups,
    "_scaled_dot_product_flash_attention_backward": _unpacked,
    "_scaled_dot_product_cudnn_attention_backward": _unpacked,
    **{
        f"_{kernel}_attention_{direction}": _sequences
        for kernel in ("flash", "efficient", "cudnn")
        for direction in ("forward", "backward")
    },
    "_cudnn_rnn": _steps,
    "_cudnn_rnn_backward": _steps,
}


def require_indices_in_bounds(call: Call) -> None:
    check = _CHECKS.get(call.operator.rstrip("_"))
    if check is None:
        return
    # Arguments are passed by position, so the schema and not the bundle says which is which.
    schema = torch._C._jit_get_schemas_for_operator(call.name.partition(".")[0])[0]
    positional = [value for name, value in call.arguments.items() if name not in call.keywords]
    given = dict(zip((argument.name for argument in schema.arguments), positional))
    given.update({name: value for name, value in call.arguments.items() if name in call.keywords})
    if not check(given):
        raise UnsupportedError("its indices or offsets point outside its operands")
