"""Formulas for the operators that PyTorch lacks in float64."""

from __future__ import annotations

import math
from typing import Any, Callable, Dict, Iterator, List, NamedTuple

import torch

from firstdiff.calls.call import operator_of
from firstdiff.referee.rules.attention.calls import AttentionCall, Sequence, length
from firstdiff.regions.tape import Step
from firstdiff.tensors.dtypes import DTYPES, working_dtype

StandIn = Callable[[Step, Dict[str, Any]], List[Any]]

_MOST_SCORES = 1 << 25


def _zeros(step: Step, position: int, like: torch.Tensor) -> Any:
    slot = step.results[position] if position < len(step.results) else None
    return None if slot is None else like.new_zeros(slot.shape)


class _Heads(NamedTuple):
    """Some heads of one sequence."""

    sequence: Sequence
    heads: slice
    key_heads: torch.Tensor
    weights: torch.Tensor
    logsumexp: torch.Tensor

    def of_queries(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor[self.sequence.batch, self.heads, self.sequence.queries]

    def all_keys(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor[self.sequence.batch, :, self.sequence.keys]

    def of_keys(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.all_keys(tensor)[self.key_heads]


def _heads_of(call: AttentionCall) -> Iterator[_Heads]:
    """A query that sees no key gets weights of 0."""
    numbers = torch.arange(call.q.shape[1], device=call.q.device)
    for sequence in call.sequences:
        queries = length(sequence.queries)
        together = max(_MOST_SCORES // max(queries * length(sequence.keys), 1), 1)
        for first in range(0, len(numbers), together):
            heads = slice(first, first + together)
            part = _Heads(sequence, heads, numbers[heads] // call.group, numbers, numbers)
            scores = part.of_queries(call.q) @ part.of_keys(call.k).mT * call.scale
            scores += call.scores_bias(sequence, heads, slice(0, queries))
            total = scores.logsumexp(2, keepdim=True)
            weights = (scores - total.masked_fill(total == -math.inf, 0)).exp()
            yield part._replace(weights=weights, logsumexp=total.squeeze(2))


def _attention(step: Step, given: dict[str, Any]) -> list[Any]:
    call = AttentionCall(operator_of(step.name), given)
    y, totals = (_zeros(step, position, call.q) for position in (0, 1))
    for part in _heads_of(call):
        part.of_queries(call.by_head(y))[...] = part.weights @ part.of_keys(call.v)
        if totals is not None and totals.numel() > 0:
            call.per_query(totals, part.sequence)[part.heads] = part.logsumexp
    return [y, totals]


def _attention_backward(step: Step, given: dict[str, Any]) -> list[Any]:
    call = AttentionCall(operator_of(step.name), given)
    dy = call.by_head(given["grad_out"] if "grad_out" in given else given["grad_out_"])
    dq, dk, dv, dbias = (_zeros(step, position, call.q) for position in range(4))
    for part in _heads_of(call):
        own = part.of_queries(dy)
        mean = (own * part.of_queries(call.by_head(given["out"]))).sum(2, keepdim=True)
        ds = part.weights * (own @ part.of_keys(call.v).mT - mean)
        if dq is not None:
            part.of_queries(call.by_head(dq))[...] = ds @ part.of_keys(call.k) * call.scale
        shares = ds.mT @ part.of_queries(call.q) * call.scale, part.weights.mT @ own
        for total, share in zip((dk, dv), shares):
            if total is not None:
                part.all_keys(call.by_head(total)).index_add_(0, part.key_heads, share)
        if dbias is not None:
            part.of_queries(dbias)[...] = ds
    return [dq, dk, dv, dbias]


def _batch_norm(_: Step, given: dict[str, Any]) -> list[Any]:
    """In cuDNN's place, which has no business in the reference of its own kernels."""
    y, *saved = torch.native_batch_norm(*list(given.values())[:8])
    # In evaluation, cuDNN saves no statistics.
    statistics = saved if given["training"] else [None, None]
    return [y, *statistics, None, given["running_mean"], given["running_var"]]


def _batch_norm_backward(_: Step, given: dict[str, Any]) -> list[Any]:
    names = "grad_output", "input", "weight", "running_mean", "running_var", "save_mean", "save_var"
    return list(
        torch.ops.aten.native_batch_norm_backward(
            *map(given.get, names), True, given["epsilon"], [True] * 3
        )
    )


def _rms_norm(step: Step, given: dict[str, Any]) -> list[Any]:
    """Its usual epsilon depends on the dtype."""
    x, epsilon = given["input"], given["eps"]
    if epsilon is None:
        epsilon = torch.finfo(working_dtype(DTYPES[step.inputs[0].dtype])).eps
    axes = list(range(-len(given["normalized_shape"]), 0))
    factor = (x.square().mean(axes, keepdim=True) + epsilon).rsqrt()
    return [x * factor * (1 if given["weight"] is None else given["weight"]), factor]


STAND_INS: dict[str, StandIn] = {
    "cudnn_batch_norm": _batch_norm,
    "cudnn_batch_norm_backward": _batch_norm_backward,
    "_fused_rms_norm": _rms_norm,
}
for _kernel in ("flash", "efficient", "cudnn"):
    STAND_INS[f"_scaled_dot_product_{_kernel}_attention"] = _attention
    STAND_INS[f"_{_kernel}_attention_forward"] = _attention
    STAND_INS[f"_scaled_dot_product_{_kernel}_attention_backward"] = _attention_backward
    STAND_INS[f"_{_kernel}_attention_backward"] = _attention_backward
