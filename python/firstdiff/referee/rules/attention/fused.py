"""Fused attention that is not translated: with dropout, windows or packed sequences."""

from __future__ import annotations

import math
from typing import Any

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError, judges
from firstdiff.referee.rules.attention import dropout_mask
from firstdiff.referee.rules.attention.calls import AttentionCall
from firstdiff.referee.rules.attention.formula import (
    Bounded,
    Piece,
    Scores,
    backward,
    forward,
    holds,
    pieces_of_call,
)
from firstdiff.referee.rules.common import dropout_masks

_MOST_EXCESS, _NEAR, _LEAST_NEAR = 0.125, 0.05, 0.9

# The position of the seed among the results. The offset follows it.
_SEED_POSITIONS = {
    "_scaled_dot_product_flash_attention": 6,
    "_scaled_dot_product_efficient_attention": 2,
    "_scaled_dot_product_cudnn_attention": 6,
    "_flash_attention_forward": 2,
    "_efficient_attention_forward": 2,
    "_cudnn_attention_forward": 6,
}


class _Expectation:
    """What is expected of one result, filled in piece by piece."""

    def __init__(self, result: torch.Tensor, slack: float) -> None:
        self.result = result
        self.value = torch.zeros_like(result, dtype=torch.float64)
        self.slack = torch.full_like(self.value, slack)
        self.irregular = torch.zeros_like(result, dtype=torch.bool)

    def expected(self, note: str) -> Expected:
        """Kernels differ on how far a NaN or an infinity spreads, so any spread of them passes."""
        spread = self.irregular & ~torch.isfinite(self.result.double())
        slack = self.slack.masked_fill_(spread, math.inf)
        wrong = ~holds(self.result, Bounded(self.value, slack))
        if bool((wrong & ~self.irregular).any()):
            return Expected(self.value, slack.masked_fill_(self.irregular, math.inf), note)
        doubt = "its operands have NaN, infinities or rows that are all masked"
        return Expected(self.value, slack, note, doubt if bool(wrong.any()) else "")


def _kept(call: AttentionCall, draw: dict[str, Any]) -> tuple[list[Any], str]:
    """Returns each sequence's dropout mask. Implausible masks are replaced, with a note."""
    if not call.dropout:
        return [None] * len(call.sequences), ""
    masks = dropout_mask.kept_weights(call, draw)
    kept = count = 0
    for sequence, heads, rows in pieces_of_call(call):
        mask = masks[sequence.number][heads, rows]
        seen = (call.scores_bias(sequence, heads, rows) != -math.inf).expand_as(mask)
        kept, count = kept + int((mask & seen).sum()), count + int(seen.sum())
    return dropout_masks.plausible_masks(masks, kept, count, call.dropout)


def _output(scores: Scores, actual: torch.Tensor) -> tuple[Bounded, Bounded]:
    """A query that sees no key may give zeros, NaN or a mean of the values."""
    y, logsumexp = forward(scores)
    if not bool(scores.sees_no_key.any()):
        return y, logsumexp
    value, slack = y
    for keys in (torch.ones_like(scores.seen), scores.seen):
        share = keys.double() / keys.sum(2, keepdim=True).clamp(min=1)
        weights = share * scores.factor
        mean = weights @ scores.v
        error = (2 * scores.roundoff + 2.0**-16) * (weights @ scores.v.abs())
        fits = scores.sees_no_key & holds(actual, Bounded(mean, error)).all(2, keepdim=True)
        value, slack = torch.where(fits, mean, value), torch.where(fits, error, slack)
    slack = slack.masked_fill(scores.sees_no_key & torch.isnan(actual.double()), math.inf)
    if bool((scores.is_absorbed & ~holds(actual, Bounded(value, slack))).any()):
        scores.irregular = True
    open_total = logsumexp.slack.masked_fill(scores.sees_no_key, math.inf)
    return Bounded(value, slack), Bounded(logsumexp.value, open_total)


@judges(*_SEED_POSITIONS)
def _attention(case: Case) -> Ruling:
    call = AttentionCall(case.operator, case.given)
    results: list[Any] = [*case.results, *[None] * 8]
    seed = _SEED_POSITIONS[case.operator]
    has_totals = case.given.get("compute_log_sumexp", True) and results[1] is not None
    like = (
        results[1] if has_totals else call.q.new_empty([0] * (4 if call.kernel == "cudnn" else 3))
    )
    masks, note = _kept(
        call, {"seed": results[seed], "offset": results[seed + 1], "logsumexp": like}
    )
    y, totals = _Expectation(results[0], math.inf), _Expectation(like, math.inf)
    for piece in pieces_of_call(call):
        scores = Scores(call, piece, masks[piece.sequence.number])
        output, logsumexp = _output(scores, piece.of_queries(call.by_head(y.result)))
        parts: list[Any] = [*output, scores.irregular]
        for whole, part in zip((y.value, y.slack, y.irregular), parts):
            piece.of_queries(call.by_head(whole))[...] = part
        if has_totals:
            parts = [logsumexp.value.squeeze(2), logsumexp.slack.squeeze(2), scores.irregular]
            for whole, part in zip((totals.value, totals.slack, totals.irregular), parts):
                call.per_query(whole, piece.sequence)[piece.heads, piece.rows] = part
    ruling = {0: y.expected(note)}
    for position in (seed, seed + 1) if call.dropout else ():  # The output's check covers them.
        ruling[position] = Expected(results[position])
    if results[1] is not None:
        ruling[1] = (totals if has_totals else _Expectation(results[1], math.inf)).expected("")
    return ruling


@judges(
    "_scaled_dot_product_flash_attention_backward",
    "_scaled_dot_product_efficient_attention_backward",
    "_scaled_dot_product_cudnn_attention_backward",
    "_flash_attention_backward",
    "_efficient_attention_backward",
    "_cudnn_attention_backward",
)
def _attention_backward(case: Case) -> Ruling:
    given = case.given
    call = AttentionCall(case.operator, given)
    draw = {
        "seed": given.get("philox_seed", given.get("rng_state")),
        "offset": given.get("philox_offset", given.get("unused")),
        "logsumexp": given["logsumexp"],
    }
    masks, note = _kept(call, draw)
    dy = call.by_head(given["grad_out"] if "grad_out" in given else given["grad_out_"])
    totals = given["logsumexp"].double()
    dtotals = given.get("grad_logsumexp")
    per_query = (totals, torch.zeros_like(totals) if dtotals is None else dtotals.double())
    answers = {i: _Expectation(it, 0) for i, it in enumerate(case.results) if it is not None}
    for piece in pieces_of_call(call):
        scores = Scores(call, piece, masks[piece.sequence.number])
        y = piece.of_queries(call.by_head(given["out"]))
        rows = [
            call.per_query(it, piece.sequence)[piece.heads, piece.rows, None] for it in per_query
        ]
        if not note:
            _require_same_forward(scores, y, rows[0])
        gradients = backward(scores, piece.of_queries(dy), y, *rows)
        for position, answer in answers.items():
            _add_gradient(scores, piece, position, gradients[position], answer)
    for position in {0, 1, 2} & set(answers) if call.is_packed else ():
        _open_unused_rows(call, position, answers[position])
    return {position: answer.expected(note) for position, answer in answers.items()}


def _require_same_forward(scores: Scores, y: torch.Tensor, logsumexp: torch.Tensor) -> None:
    """Refuses to judge gradients whose forward pass computed a different attention.

    The margins allow for a replay, whose queries and keys are not quite those of the forward pass.
    A larger logsumexp is accepted, since it may cover more keys than this call has.
    """
    excess = (torch.logsumexp(scores.scores, 2, keepdim=True) - logsumexp)[~scores.sees_no_key]
    if scores.irregular or excess.numel() == 0:
        return
    if float(excess.mean()) > _MOST_EXCESS:
        raise UndecidedError("its forward pass saw fewer keys than it does, as with a lost window")
    if scores.call.dropout:
        value, slack = _output(scores, y)[0]
        near = holds(y, Bounded(value, slack + _NEAR * value.abs().mean(2, keepdim=True)))
        if float(near.double().mean()) < _LEAST_NEAR:
            raise UndecidedError("its forward pass did not drop the weights that it drops")


def _add_gradient(
    scores: Scores, piece: Piece, position: int, gradient: Bounded, answer: _Expectation
) -> None:
    call, sequence = scores.call, piece.sequence
    irregular = torch.full_like(gradient.value, scores.irregular, dtype=torch.bool)
    for whole, part in zip((answer.value, answer.slack, answer.irregular), (*gradient, irregular)):
        if position == 0:
            piece.of_queries(call.by_head(whole))[...] = part
        elif position == 3:
            piece.of_queries(whole)[...] = part
        else:
            keys = call.by_head(whole)[sequence.batch, :, sequence.keys]
            for head, share in zip(scores.key_heads.tolist(), part):
                keys[head] += share


def _open_unused_rows(call: AttentionCall, position: int, answer: _Expectation) -> None:
    """The kernels write nothing after the last sequence, so any value passes there."""
    last = call.sequences[-1]
    call.by_head(answer.slack)[:, :, (last.keys if position else last.queries).stop :] = math.inf
