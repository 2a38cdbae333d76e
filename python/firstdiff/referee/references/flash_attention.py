"""FlashAttention 2. From 2.7 on, its functions call four operators. Before, they are layers."""

from __future__ import annotations

import math
import types
from typing import Any, Iterator, NamedTuple, Sequence

import torch
from torch import Tensor

from firstdiff.custom.registry import add_function
from firstdiff.referee.references.shipped import SHIPPED, require, ships

MODULE = "flash_attn.flash_attn_interface"


def add_functions(module: Any) -> None:
    """Makes layers of the module's functions, unless this release has operators below them."""
    if not torch._C._jit_get_schemas_for_operator("flash_attn::_flash_attn_forward"):
        for name, value in list(vars(module).items()):
            if f"{MODULE}.{name}" in SHIPPED and isinstance(value, types.FunctionType):
                add_function(value)


class _Attention(NamedTuple):
    """Its methods take one sequence, as tensors of positions, heads and channels."""

    scale: float | None
    causal: bool
    left: int  # How far back a query sees. A negative number means no limit.
    right: int
    softcap: float

    def _scores(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor | float]:
        """Also returns their slope in the products of queries and keys."""
        scale = q.shape[-1] ** -0.5 if self.scale is None else self.scale
        scores = torch.einsum("qhc,khc->hqk", q, _for_each_head(k, q)) * scale
        slope: Tensor | float = scale
        if self.softcap > 0:
            scores = self.softcap * (scores / self.softcap).tanh()
            slope = scale * (1 - (scores / self.softcap).square())
        # The last query is level with the last key.
        ahead = torch.arange(len(k)) - torch.arange(len(k) - len(q), len(k)).unsqueeze(1)
        right = 0 if self.causal else self.right
        hidden = ((ahead > right) & (right >= 0)) | ((-ahead > self.left) & (self.left >= 0))
        require(not hidden.all(-1).any(), "a query that sees no key")
        return scores.masked_fill(hidden.to(q.device), -math.inf), slope

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        scores, _ = self._scores(q, k)
        out = torch.einsum("hqk,khc->qhc", scores.softmax(-1), _for_each_head(v, q))
        return out, scores.logsumexp(-1)

    def backward(self, operands: Sequence[Tensor], log_sums: Tensor) -> list[Tensor]:
        """It takes the result and the sums as given, since they may span more keys than these."""
        gradient, q, k, v, out = operands
        scores, slope = self._scores(q, k)
        weights = (scores - log_sums.unsqueeze(-1)).exp()
        of_weights = torch.einsum("qhc,khc->hqk", gradient, _for_each_head(v, q))
        of_products = weights * (of_weights - (gradient * out).sum(-1).t().unsqueeze(-1)) * slope
        of_keys = torch.einsum("hqk,qhc->khc", of_products, q)
        of_values = torch.einsum("hqk,qhc->khc", weights, gradient)
        return [
            torch.einsum("hqk,khc->qhc", of_products, _for_each_head(k, q)),
            *(
                it.reshape(len(k), k.shape[1], -1, it.shape[-1]).sum(2)
                for it in (of_keys, of_values)
            ),
        ]


def _for_each_head(shared: Tensor, q: Tensor) -> Tensor:
    return shared.repeat_interleave(q.shape[1] // shared.shape[1], 1)


def _require_plain(dropout_p: float, *unusual: Any) -> None:
    require(dropout_p == 0, "dropout")
    require(all(it is None for it in unusual), "ALiBi, paged keys or padded ones")


def _sequences(q: Tensor, k: Tensor, *starts: Tensor | None) -> Iterator[tuple[Any, Any]]:
    """The indices of each sequence's queries and keys, in a batch or among packed ones."""
    if starts[0] is None or starts[1] is None:
        return ((i, i) for i in range(len(q)))
    queries, keys = starts[0].tolist(), starts[1].tolist()
    require((queries[0], queries[-1], keys[-1]) == (0, len(q), len(k)), "tokens in no sequence")
    return zip(map(slice, queries, queries[1:]), map(slice, keys, keys[1:]))


@ships(
    "flash_attn::_flash_attn_forward",
    "flash_attn::_flash_attn_varlen_forward",
    ignoring="return_softmax max_seqlen_q max_seqlen_k zero_tensors",
)
def _forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float,
    softmax_scale: float | None,
    causal: bool,
    window_size_left: int = -1,
    window_size_right: int = -1,
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k: Tensor | None = None,
    block_table: Tensor | None = None,
    leftpad_k: Tensor | None = None,
    seqused_k: Tensor | None = None,
) -> list[Tensor | None]:
    _require_plain(dropout_p, alibi_slopes, block_table, leftpad_k, seqused_k)
    attention = _Attention(softmax_scale, causal, window_size_left, window_size_right, softcap)
    places = _sequences(q, k, cu_seqlens_q, cu_seqlens_k)
    outs, log_sums = zip(*(attention.forward(q[i], k[j], v[j]) for i, j in places))
    if cu_seqlens_q is None:
        return [torch.stack(outs), torch.stack(log_sums), None, None]
    return [torch.cat(outs), torch.cat(log_sums, 1), None, None]


@ships(
    "flash_attn::_flash_attn_backward",
    "flash_attn::_flash_attn_varlen_backward",
    ignoring="deterministic rng_state max_seqlen_q max_seqlen_k zero_tensors",
)
def _backward(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    softmax_lse: Tensor,
    dq: Tensor | None,
    dk: Tensor | None,
    dv: Tensor | None,
    dropout_p: float,
    softmax_scale: float,
    causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    alibi_slopes: Tensor | None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k: Tensor | None = None,
) -> list[None]:
    _require_plain(dropout_p, alibi_slopes)
    attention = _Attention(softmax_scale, causal, window_size_left, window_size_right, softcap)
    for i, j in _sequences(q, k, cu_seqlens_q, cu_seqlens_k):
        log_sums = softmax_lse[i] if cu_seqlens_q is None else softmax_lse[:, i]
        gradients = attention.backward((dout[i], q[i], k[j], v[j], out[i]), log_sums)
        for target, place, gradient in zip((dq, dk, dv), (i, j, j), gradients):
            if target is not None:
                target[place] = gradient
    return [None]


@ships(
    *(
        f"{MODULE}.flash_attn_{lengths}{packing}func"
        for lengths in ("", "varlen_")
        for packing in ("", "kvpacked_", "qkvpacked_")
    ),
    ignoring="deterministic max_seqlen max_seqlen_q max_seqlen_k",
)
def _function(
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    return_attn_probs: bool = False,
    **tensors: Any,
) -> Tensor | None:
    require(not return_attn_probs, "return_attn_probs")
    for packed in ("qkv", "kv"):
        if packed in tensors:
            tensors.update(zip(packed, tensors.pop(packed).unbind(-3)))
    if "cu_seqlens" in tensors:
        tensors["cu_seqlens_q"] = tensors["cu_seqlens_k"] = tensors.pop("cu_seqlens")
    left, right = window_size
    return _forward(
        dropout_p=dropout_p,
        softmax_scale=softmax_scale,
        causal=causal,
        window_size_left=left,
        window_size_right=right,
        softcap=softcap,
        **tensors,
    )[0]
