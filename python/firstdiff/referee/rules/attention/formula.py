"""Attention and its gradients in float64. docs/internals/attention.md derives their errors."""

from __future__ import annotations

import math
from typing import Iterator, NamedTuple

import torch

from firstdiff.referee.core.expected import Expected, right_elements
from firstdiff.referee.rules.attention.calls import AttentionCall, Sequence, length
from firstdiff.tensors.dtypes import NARROW_FLOATS, roundoff_of

_PIECE_WEIGHTS = 1 << 18
_LEAST_ROWS = 256
_SINGLE = 2.0**-24
_SUM = 16 * _SINGLE  # For each term of a short sum on tensor cores, which split float32 in parts.
_ABSORBING_MASK = 2.0**23  # A float32 score is lost when a mask of this size is added.
_SPREAD = 4  # In a root sum of squares, each rounding counts as this multiple of its bound.


class Bounded(NamedTuple):
    value: torch.Tensor
    slack: torch.Tensor


def holds(actual: torch.Tensor, bounded: Bounded) -> torch.Tensor:
    return right_elements(actual, Expected(*bounded))


class Piece(NamedTuple):
    """Some heads, and some queries of a sequence, counted from its start."""

    sequence: Sequence
    heads: slice
    rows: slice

    def of_queries(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor[self.sequence.batch, self.heads, self.sequence.queries][:, self.rows]


def pieces_of_call(call: AttentionCall) -> Iterator[Piece]:
    heads = call.q.shape[1]
    for sequence in call.sequences:
        queries, keys = length(sequence.queries), max(length(sequence.keys), 1)
        rows = max(1, min(queries, max(_LEAST_ROWS, _PIECE_WEIGHTS // keys)))
        together = max(1, _PIECE_WEIGHTS // (rows * keys))
        for head in range(0, heads, together):
            for row in range(0, queries, rows):
                some_heads = slice(head, min(head + together, heads))
                yield Piece(sequence, some_heads, slice(row, min(row + rows, queries)))


class Scores:
    """The scores of one piece. Non-finite operands count as zero, and set `irregular`."""

    def __init__(self, call: AttentionCall, piece: Piece, kept: torch.Tensor | None) -> None:
        self.call, self.irregular = call, False
        sequence = piece.sequence
        heads = torch.arange(piece.heads.start, piece.heads.stop, device=call.q.device)
        self.key_heads = heads // call.group
        self.q = self.finite(piece.of_queries(call.q))
        self.k, self.v = (
            self.finite(it[sequence.batch, :, sequence.keys][self.key_heads])
            for it in (call.k, call.v)
        )
        bias = call.scores_bias(sequence, piece.heads, piece.rows)
        self.seen = (bias != -math.inf).expand(len(heads), -1, -1)
        bias = self.finite(bias.masked_fill(~self.seen, 0))
        self.scores = self.q @ self.k.transpose(1, 2) * call.scale + bias
        sizes = self.q.abs() @ self.k.abs().transpose(1, 2) * abs(call.scale)
        self.error = _SUM * (sizes + 1) + 4 * _SINGLE * bias.abs()
        self.scores.masked_fill_(~self.seen, -math.inf)
        self.sees_no_key = ~(self.seen & (bias > -_ABSORBING_MASK)).any(2, keepdim=True)
        self.is_absorbed = self.sees_no_key & self.seen.any(2, keepdim=True)
        self.factor = 1.0 if kept is None else kept[piece.heads, piece.rows].double() * call.gain
        self.roundoff = roundoff_of(call.q.dtype) if call.q.dtype in NARROW_FLOATS else 0.0
        self.underflow = 2.0**-25 if call.q.dtype == torch.float16 else 2.0**-126
        # The gain may be rounded too, and its product with a rounded weight.
        self.roundings = 1 if kept is None else 2

    def finite(self, operand: torch.Tensor) -> torch.Tensor:
        wide = operand.double()
        is_finite = torch.isfinite(wide)
        if bool(is_finite.all()):
            return wide
        self.irregular = True
        return wide.masked_fill(~is_finite, 0)

    def probabilities(self, logsumexp: torch.Tensor) -> Bounded:
        exponent = (self.scores - logsumexp).masked_fill(~self.seen, -math.inf).clamp(max=700)
        error = self.error + 4 * _SINGLE * logsumexp.abs()
        value = exponent.exp()
        slack = (exponent + error).clamp(max=1).exp() - value
        return Bounded(value, torch.max(slack, value * error.clamp(max=1)))

    def multiplicity(self, probabilities: torch.Tensor) -> torch.Tensor:
        """For each weight, how many along the last axis are close enough to round the same way."""
        count = probabilities.shape[2]
        if self.roundoff == 0 or count == 0:
            return torch.ones_like(probabilities)
        bins = (probabilities.clamp(min=1e-300).log() * (-2 / self.roundoff)).long() % (4 * count)
        members = probabilities.new_zeros([*bins.shape[:2], 4 * count])
        return members.scatter_add_(2, bins, (probabilities > 0).double()).gather(2, bins)

    def product(
        self, weights: Bounded, operand: torch.Tensor, alike: torch.Tensor, roundings: int
    ) -> Bounded:
        """`roundings` is how often a kernel may round the weights to the operands' dtype."""
        count, size, magnitudes = operand.shape[1], weights.value.abs(), operand.abs()
        value, worst = weights.value @ operand, size @ magnitudes
        lost = size.clamp(max=self.underflow * max(1, self.call.gain) * roundings)
        slack = (weights.slack + lost) @ magnitudes
        slack += _SUM * (1 + math.sqrt(count) / 4) * worst + count * _SINGLE * value.abs()
        if self.roundoff:
            spread = _SPREAD * (roundings * (alike * size * size) @ (operand * operand)).sqrt()
            slack += self.roundoff * torch.min(roundings * worst, spread + value.abs())
        return Bounded(value, slack)


def forward(scores: Scores) -> tuple[Bounded, Bounded]:
    """The output, and the logsumexp with an axis of 1. A query that sees no key gives zeros."""
    logsumexp = torch.logsumexp(scores.scores, 2, keepdim=True).masked_fill(scores.sees_no_key, 0)
    p, error = (it.masked_fill(scores.sees_no_key, 0) for it in scores.probabilities(logsumexp))
    weights = Bounded(p * scores.factor, error * scores.factor)
    y = scores.product(weights, scores.v, scores.multiplicity(p), scores.roundings)
    total = error.sum(2, keepdim=True) + _SUM * (1 + math.sqrt(p.shape[2]))
    of_gain = scores.roundoff * (scores.roundings - 1)
    return (
        Bounded(y.value, y.slack + (total + of_gain) * y.value.abs()),
        Bounded(logsumexp, total + 4 * _SINGLE * logsumexp.abs()),
    )


def backward(
    scores: Scores,
    dy: torch.Tensor,
    y: torch.Tensor,
    logsumexp: torch.Tensor,
    dlogsumexp: torch.Tensor,
) -> list[Bounded]:
    """dq, each head's share of dk and dv, and the gradient of the scores."""
    call, dy, y = scores.call, scores.finite(dy), scores.finite(y)
    scores.irregular |= bool(scores.is_absorbed.any())
    is_empty = scores.sees_no_key & ~scores.is_absorbed
    p = scores.probabilities(scores.finite(logsumexp.masked_fill(is_empty, 0)))
    dp = dy @ scores.v.transpose(1, 2) * scores.factor
    difference = dp - (dy * y).sum(2, keepdim=True) + dlogsumexp
    cancelled = dy.abs() @ scores.v.abs().transpose(1, 2) * scores.factor
    cancelled += (dy * y).abs().sum(2, keepdim=True) + dlogsumexp.abs()
    of_p = (p.slack + p.value.clamp(max=scores.underflow)) * difference.abs()
    ds = Bounded(p.value * difference, of_p + _SUM * p.value * cancelled)
    largest = float(torch.finfo(call.q.dtype).max) / max(1, abs(call.scale))
    scores.irregular |= bool((ds.value.abs() > largest / 2).any())

    def turned(weights: Bounded) -> Bounded:
        return Bounded(weights.value.transpose(1, 2), weights.slack.transpose(1, 2))

    by_key = scores.multiplicity(p.value.transpose(1, 2))
    weights = Bounded(p.value * scores.factor, p.slack * scores.factor)
    dv = scores.product(turned(weights), dy, by_key, scores.roundings)
    # A weight that is scaled first underflows sooner.
    early = ds.value.abs().clamp(max=scores.underflow / max(abs(call.scale), 1e-30))
    ds = Bounded(ds.value, ds.slack + early)
    k, q = scores.k * call.scale, scores.q * call.scale
    dq = scores.product(ds, k, scores.multiplicity(p.value), 2)
    dk = scores.product(turned(ds), q, by_key, 2)
    ds_slack = ds.slack + scores.roundoff * ds.value.abs()
    if call.dropout and call.kernel == "efficient":  # It rounds the gain, which only dp contains.
        gain_error = p.value * dp * abs(float(call.q.new_tensor(call.gain)) / (call.gain or 1) - 1)
        dq.slack.add_((gain_error @ k).abs())
        dk.slack.add_((gain_error.transpose(1, 2) @ q).abs())
        dv.slack.add_(scores.roundoff * dv.value.abs())
        ds_slack += gain_error.abs()
    if call.group > 1:
        for share in (dk, dv):
            share.slack.add_(scores.roundoff * share.value.abs() + scores.underflow)
    return [dq, dk, dv, Bounded(ds.value, ds_slack)]
