"""The calls of PyTorch's fused attention kernels, read into one form."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from firstdiff.referee.core.case import UndecidedError

_TOP_LEFT, _BOTTOM_RIGHT = 1, 2  # The values of `custom_mask_type`.


class Sequence(NamedTuple):
    """Queries that attend to the same keys."""

    number: int
    batch: int
    queries: slice
    keys: slice


def length(span: slice) -> int:
    return int(span.stop - span.start)


class AttentionCall:
    """Operands are viewed as [B, H, L, D]. Packed sequences share one entry of the batch."""

    def __init__(self, operator: str, given: dict[str, Any]) -> None:
        self.given = given
        self.kernel = next(name for name in ("flash", "efficient", "cudnn") if name in operator)
        if "q_descale" in given or self.first_of("block_table", "alibi_slopes") is not None:
            raise UndecidedError("it has quantised operands, a paged cache or ALiBi")
        self._is_public = operator.startswith("_scaled_dot_product")
        self.starts = [self.first_of(f"cum_seq_{x}", f"cu_seqlens_{x}") for x in "qk"]
        self.is_packed = not self._is_public and self.starts[0] is not None
        self.q, self.k, self.v = (self.by_head(given[name]) for name in ("query", "key", "value"))
        self.bias = self.first_of("attn_bias", "bias")
        if self.bias is not None and (self.is_packed or self.bias.dim() == 3):
            raise UndecidedError("the kernels differ on how such a mask is laid over the scores")
        self.dropout = float(given["dropout_p"])
        self.gain = 1 / (1 - self.dropout) if self.dropout < 1 else 0.0
        scale = given.get("scale")
        self.scale = 1 / math.sqrt(max(self.q.shape[3], 1)) if scale is None else float(scale)
        self.group = self.q.shape[1] // max(self.k.shape[1], 1)
        self.sequences = self._sequences()

    def first_of(self, *names: str) -> Any:
        """The kernels have different names for one operand. An empty tensor counts as absent."""
        found = (self.given.get(name) for name in names)
        return next((it for it in found if it is not None and it.numel() > 0), None)

    def by_head(self, tensor: torch.Tensor) -> torch.Tensor:
        """Views a tensor that has the query's layout as [B, H, L, D]."""
        if tensor.dim() == 3 and self.is_packed:
            return tensor.unsqueeze(0).transpose(1, 2)
        if tensor.dim() != 4:
            raise UndecidedError("its operands do not have four axes")
        return tensor if self._is_public or self.kernel == "cudnn" else tensor.transpose(1, 2)

    def per_query(self, logsumexp: torch.Tensor, sequence: Sequence) -> torch.Tensor:
        """Returns a sequence's part of the logsumexp, as [H, Lq]."""
        if not self.is_packed:
            part = logsumexp[sequence.batch]
            return (part.squeeze(2) if part.dim() == 3 else part)[:, sequence.queries]
        if logsumexp.dim() == 2:
            return logsumexp[:, sequence.queries]
        if self.kernel == "cudnn":
            return logsumexp.squeeze(2)[sequence.queries].t()
        return logsumexp[sequence.number, :, : length(sequence.queries)]

    def scores_bias(self, sequence: Sequence, heads: slice, rows: slice) -> torch.Tensor:
        """What is added to these scores, in float64. It is minus infinity for a hidden key."""
        queries, keys = length(sequence.queries), length(sequence.keys)
        i = torch.arange(
            rows.start, rows.stop, dtype=torch.float64, device=self.q.device
        ).unsqueeze(1)
        ahead = torch.arange(keys, dtype=torch.float64, device=self.q.device) - i
        bias = torch.zeros_like(ahead).unsqueeze(0)
        if self.bias is not None:
            whole = self.bias.expand(*self.q.shape[:3], self.k.shape[2])
            bias = bias + whole[sequence.batch, heads, rows, :keys].double()
        first, last = self._band(queries, keys)
        return bias.masked_fill((ahead < first) | (ahead > last), -math.inf)

    def _band(self, queries: int, keys: int) -> tuple[float, float]:
        """Query i sees the keys from i + first to i + last."""
        given = self.given
        if self.kernel == "flash":
            left, right = (
                math.inf if size is None or size < 0 else size
                for size in (given.get("window_size_left"), given.get("window_size_right"))
            )
            return keys - queries - left, keys - queries + (0 if given["is_causal"] else right)
        kind = given.get("custom_mask_type", _TOP_LEFT if given.get("is_causal") else 0)
        diagonal = keys - queries if kind == _BOTTOM_RIGHT else 0
        window = given.get("window_size") or math.inf
        return diagonal - window + 1, diagonal if kind else math.inf

    def _sequences(self) -> list[Sequence]:
        queries, keys = self.q.shape[2], self.k.shape[2]
        if self.is_packed:
            spans = zip(_spans(self.starts[0], queries), _spans(self.starts[1], keys))
            found = [Sequence(number, 0, *span) for number, span in enumerate(spans)]
        else:
            found = [Sequence(b, b, slice(0, queries), slice(0, keys)) for b in range(len(self.q))]
        used = self.first_of("seqused_k", "seqlen_k")
        if used is None or (self.kernel == "efficient" and not self.is_packed):
            return found
        ends = [it.keys.start + count for it, count in zip(found, used.tolist())]
        if len(ends) != len(found) or max(ends) > keys or used.min() < 0:
            raise UndecidedError("its sequences lie outside its operands")
        return [it._replace(keys=slice(it.keys.start, end)) for it, end in zip(found, ends)]


def _spans(starts: torch.Tensor, total: int) -> list[slice]:
    edges = starts.tolist()
    if edges != sorted(edges) or edges[0] < 0 or edges[-1] > total:
        raise UndecidedError("its sequences lie outside its operands")
    return [slice(start, stop) for start, stop in zip(edges, edges[1:])]
