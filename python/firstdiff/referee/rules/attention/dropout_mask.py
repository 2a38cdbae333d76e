"""Recovers which weights the dropout of a fused attention kept.

The backward kernel draws them again from the forward's seed, and touches no generator. With zero
queries and keys every weight is 1, so a one-hot gradient of the output copies the mask into dv.
"""

from __future__ import annotations

from typing import Any, Callable

import torch

from firstdiff.referee.core.case import UndecidedError
from firstdiff.referee.rules.attention.calls import AttentionCall, length
from firstdiff.referee.rules.common.dropout_masks import current_gpu
from firstdiff.tensors.pieces import CPU

_MOST_WEIGHTS = 1 << 31


def kept_weights(call: AttentionCall, draw: dict[str, Any]) -> list[torch.Tensor]:
    """For each sequence, [H, Lq, Lk] of bool. `draw` has the seed, offset and logsumexp."""
    heads, width = call.q.shape[1], call.v.shape[3]
    shapes = [(heads, length(it.queries), length(it.keys)) for it in call.sequences]
    if sum(h * queries * keys for h, queries, keys in shapes) > _MOST_WEIGHTS:
        raise UndecidedError("the draw of its dropout is too large to hold")
    value_gradient = backward_kernel(call, draw)
    kept = [torch.zeros(shape, dtype=torch.bool, device=CPU) for shape in shapes]
    query = call.given["query"]
    ones = torch.eye(width, dtype=torch.float32, device=CPU).to(query.dtype)
    for member in range(call.group):  # Heads that share their values add into the same dv.
        for start in range(0, max((shape[1] for shape in shapes), default=0), width):
            dy = query.new_zeros([*query.shape[:-1], width])
            rows = [max(0, min(width, shape[1] - start)) for shape in shapes]
            for it, count in zip(call.sequences, rows):
                block = call.by_head(dy)[it.batch, member :: call.group, it.queries]
                block[:, start : start + count] = ones[:count]
            dv = call.by_head(value_gradient(dy))
            for it, count, mask in zip(call.sequences, rows, kept):
                shown = dv[it.batch, :, it.keys, :count].transpose(1, 2).float()
                if not bool(torch.isfinite(shown).all()):
                    raise UndecidedError("the backward kernel does not show what its dropout drew")
                mask[member :: call.group, start : start + count] = shown > 0.5
    return kept


def backward_kernel(
    call: AttentionCall, draw: dict[str, Any]
) -> Callable[[torch.Tensor], torch.Tensor]:
    """Returns a function from the gradient of the output to dv, both on the CPU."""
    gpu = current_gpu()
    given = call.given

    def zeros(like: Any) -> Any:
        return None if like is None else torch.zeros(like.shape, dtype=like.dtype, device=gpu)

    q, k, v = (zeros(given[name]) for name in ("query", "key", "value"))
    out = q.new_zeros([*q.shape[:-1], v.shape[-1]])
    logsumexp = _zero_logsumexp(call, draw["logsumexp"], gpu)
    starts = [it.to(gpu) if call.is_packed else None for it in call.starts]
    longest = _longest(call)
    # The host reads a seed that is a scalar, except in cuDNN. Pinned memory serves both sides.
    on_host = call.kernel != "cudnn" and draw["seed"].dim() == 0
    seed = [it.pin_memory() if on_host else it.to(gpu) for it in (draw["seed"], draw["offset"])]
    names = ("scale", "window_size", "window_size_left", "window_size_right")
    options = {name: given[name] for name in names if given.get(name) is not None}
    aten, causal = torch.ops.aten, given.get("is_causal", False)

    def flash(dy: torch.Tensor) -> Any:
        dy_, *operands = (_by_position(call, it) for it in (dy, q, k, v, out))
        rest = (logsumexp, *starts, *longest, call.dropout, causal, *seed)
        dv = aten._flash_attention_backward(dy_, *operands, *rest, **options)[2]
        return _by_position(call, dv)

    def efficient(dy: torch.Tensor) -> Any:
        *operands, y = (_by_position(call, it) for it in (dy, q, k, v, out))
        kind = given.get("custom_mask_type", int(causal))
        rest = (None, y, *starts, *longest, logsumexp, call.dropout, *seed, kind, False)
        return _by_position(
            call, aten._efficient_attention_backward(*operands, *rest, **options)[2]
        )

    def cudnn(dy: torch.Tensor) -> Any:
        operands = (dy, q, k, v, out, logsumexp, *seed, zeros(call.bias), *starts, *longest)
        name = "_cudnn" if call.is_packed else "_scaled_dot_product_cudnn"
        backward = getattr(aten, f"{name}_attention_backward")
        return backward(*operands, call.dropout, causal, **options)[2]

    kernel = {"flash": flash, "efficient": efficient, "cudnn": cudnn}[call.kernel]
    return lambda dy: kernel(dy.to(gpu)).to(CPU)


def _by_position(call: AttentionCall, tensor: torch.Tensor) -> torch.Tensor:
    """Converts between the call's layout and [B, L, H, D], in either direction."""
    return tensor if tensor.dim() == 3 else call.by_head(tensor).transpose(1, 2)


def _longest(call: AttentionCall) -> list[int]:
    """The longest query and key lengths. The kernels size their grids and number draws by them."""
    if not call.is_packed:
        return [call.q.shape[2], call.k.shape[2]]
    queries = max(length(it.queries) for it in call.sequences)
    keys = max(length(it.keys) for it in call.sequences)
    stated = [call.given.get(f"max_{x}") or call.given.get(f"max_seqlen_{x}") or 0 for x in "qk"]
    return [max(queries, stated[0]), max(keys, stated[1])]


def _zero_logsumexp(call: AttentionCall, like: torch.Tensor, gpu: torch.device) -> torch.Tensor:
    """It must have exactly the shape that the kernel expects, which the kernel does not check."""
    heads, total, longest = call.q.shape[1], call.q.shape[2], _longest(call)[0]
    if call.is_packed and like.dim() == 2:
        shape = [heads, total]
    elif call.is_packed and call.kernel == "cudnn":
        shape = [total, heads, 1]
    else:
        padded = -(-longest // 32) * 32 if call.kernel == "efficient" else longest
        shape = [len(call.sequences), heads, padded] + [1] * (like.dim() == 4)
    return torch.zeros(shape, dtype=torch.float32, device=gpu)
