"""Connectionist temporal classification, by the forward and backward recursion (Graves, 2006)."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError, judges
from firstdiff.referee.core.expected import fits
from firstdiff.referee.core.runs import finite_size
from firstdiff.referee.rules.common.running_error import wide
from firstdiff.tensors.dtypes import roundoff_of

_DEVIATIONS = 4
_UNLIKELY = "it is off by more than is likely, but roundings that all lean one way could explain it"


class _Sequence(NamedTuple):
    loss: float
    error: float  # That of a logarithm after all steps of the recursion.
    occupancy: torch.Tensor | None  # The share of the paths that has each class at each step.
    likely_error: float = 0.0  # `error` is the worst case, which says little after many steps.


def _whole_numbers(values: Any) -> list[int]:
    return [int(it) for it in (values.reshape(-1).tolist() if torch.is_tensor(values) else values)]


def _states(case: Case) -> list[torch.Tensor]:
    """Each target, with a blank before, between and after its labels."""
    targets, blank = case.given["targets"].long(), case.given["blank"]
    lengths = _whole_numbers(case.given["target_lengths"])
    rows = targets if targets.dim() == 2 else targets[: sum(lengths)].split(lengths)
    found = []
    for row, length in zip(rows, lengths):
        labels = row[:length]
        if bool(((labels < 0) | (labels >= case.given["log_probs"].shape[-1])).any()):
            raise UndecidedError("a target has a label that is not a class")
        states = labels.new_full((2 * length + 1,), blank)
        states[1::2] = labels
        found.append(states)
    return found


def _forward_logs(emitted: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
    """The logarithm of the weight of the paths that reach each state, before it emits."""
    steps, count = emitted.shape
    barred = emitted.new_zeros(count)
    barred[2:].masked_fill_(states[2:] == states[:-2], -math.inf)
    arrivals = emitted.new_full((steps, count), -math.inf)
    arrivals[0, :2] = 0
    last = emitted.new_full((count + 2,), -math.inf)
    same, previous, skipped = last[2:], last[1:-1], last[:-2]
    for step in range(1, steps):
        torch.add(arrivals[step - 1], emitted[step - 1], out=same)
        torch.logaddexp(torch.logaddexp(same, previous), skipped + barred, out=arrivals[step])
    return arrivals


def _backward_logs(emitted: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
    return _forward_logs(emitted.flip(0, 1), states.flip(0)).flip(0, 1)


def _drift(rounded: torch.Tensor, exact: torch.Tensor, shares: torch.Tensor) -> float:
    """The largest error of a recursion, among the states that its paths take."""
    return float(finite_size((rounded.double() - exact) * shares).sum(1).max())


def _align(
    scores: torch.Tensor, states: torch.Tensor, dtype: torch.dtype, occupies: bool
) -> _Sequence:
    if len(scores) == 0:
        return _Sequence(0.0 if len(states) == 1 else math.inf, 0.0, scores)
    emitted, unit = scores[:, states], roundoff_of(dtype)
    forward = _forward_logs(emitted, states) + emitted
    loss = -float(forward[-1, -2:].logsumexp(0))
    # Each step rounds twice, at the size of the running logarithm. Scores that are not normalised
    # can take that beyond the loss.
    size = abs(loss) + 2 * float(emitted.max(1)[0].clamp(min=0).sum()) + math.log(len(states))
    size += 4 + math.sqrt(scores.shape[1])
    error = 2 * unit * (len(scores) + 2) * size if math.isfinite(loss) else 0.0
    if not occupies:
        return _Sequence(loss, error, None)
    backward = _backward_logs(emitted, states)
    shares = (forward + backward + loss).exp()
    likely = error
    if dtype != torch.float64:
        # Rounding errors are mostly random, but equal scores drift. A run in the dtype measures
        # that.
        narrow = emitted.to(dtype)
        drift = _drift(_forward_logs(narrow, states) + narrow, forward, shares)
        drift += _drift(_backward_logs(narrow, states), backward, shares)
        likely = min(error, _DEVIATIONS * (unit * math.sqrt(len(scores) + 2) * size + drift))
    return _Sequence(loss, error, torch.zeros_like(scores).index_add_(1, states, shares), likely)


def _sequences(case: Case, scores: torch.Tensor, occupies: bool) -> list[_Sequence]:
    dtype = case.given["log_probs"].dtype
    lengths, targets = _whole_numbers(case.given["input_lengths"]), _states(case)
    if any(bool((states[1::2] == case.given["blank"]).any()) for states in targets) and occupies:
        raise UndecidedError(
            "a target has the blank for a label, which leaves the gradient undefined"
        )
    return [
        _align(scores[:length, number], states, dtype, occupies)
        for number, (length, states) in enumerate(zip(lengths, targets))
    ]


def _losses(sequences: list[_Sequence]) -> Expected:
    return Expected(wide([it.loss for it in sequences]), wide([it.error for it in sequences]))


def _gradient(
    case: Case, scores: torch.Tensor, sequences: list[_Sequence], weights: torch.Tensor
) -> Expected:
    """PyTorch gives the gradient for the scores before their softmax."""
    limits = torch.finfo(case.given["log_probs"].dtype)
    value, slack = torch.zeros_like(scores), torch.zeros_like(scores)
    is_cudnn = case.operator == "_cudnn_ctc_loss"
    is_zeroed = case.given["zero_infinity"] and not is_cudnn
    for number, (loss, error, occupancy, _) in enumerate(sequences):
        assert occupancy is not None
        steps, weight = len(occupancy), weights[number]
        if not loss <= limits.max:  # No path fits, so there is no gradient.
            if math.isnan(loss) or not is_zeroed:
                slack[:steps, number] = math.inf
            continue
        own = scores[:steps, number]
        value[:steps, number] = (own.exp() - occupancy) * weight
        depth = -occupancy.clamp(min=limits.tiny).log().clamp(max=0)
        # The two recursions together take each step once, and the loss takes it again.
        drift = (2 * error + limits.eps * (steps + 2) * depth).clamp(max=50)
        # The last two terms are for a kernel that takes a softmax of its own.
        roundings = 4 + own.abs().clamp(max=-math.log(limits.tiny)) * 2 + math.sqrt(own.shape[1])
        bound = occupancy * torch.expm1(drift) + roundings * limits.eps * own.exp() + limits.tiny
        if is_cudnn:  # Its share times its probability may underflow, before it is divided again.
            bound += torch.min(occupancy, limits.tiny / own.exp())
        bound = bound * weight.abs() + limits.tiny
        bound = bound.masked_fill(~torch.isfinite(bound), math.inf)
        # A class that is masked with an infinity is subtracted from itself, which gives NaN.
        slack[:steps, number] = bound.masked_fill(own == -math.inf, math.inf)
    return Expected(value, slack)


def _judged_gradient(
    case: Case, scores: torch.Tensor, sequences: list[_Sequence], weights: torch.Tensor
) -> Expected:
    likely = [it._replace(error=it.likely_error) for it in sequences]
    close, result = _gradient(case, scores, likely, weights), case.results[-1]
    if result is None or fits(result.reshape(scores.shape), close):
        return close
    worst = _gradient(case, scores, sequences, weights)
    return close._replace(doubt=_UNLIKELY) if fits(result.reshape(scores.shape), worst) else worst


def _with_batch(case: Case) -> torch.Tensor:
    scores: torch.Tensor = case.wide["log_probs"]
    return scores if scores.dim() == 3 else scores.unsqueeze(1)


@judges("_ctc_loss")
def _loss(case: Case) -> Ruling:
    return {0: _losses(_sequences(case, _with_batch(case), occupies=False))}


@judges("ctc_loss")
def _whole_loss(case: Case) -> Ruling:
    """PyTorch's composite function, which reduces the losses of either kernel."""
    given, scores, result = case.given, _with_batch(case), case.results[0]

    def reduced(scores: torch.Tensor, zeroes_infinity: bool) -> Expected:
        each = _losses(_sequences(case, scores, occupies=False))
        value, slack = each.value, wide(each.slack)
        if zeroes_infinity:
            value = value.masked_fill(value == math.inf, 0)
        if given["reduction"] == 1:  # A mean, of losses that are divided by their targets' lengths.
            lengths = _whole_numbers(given["target_lengths"])
            count = wide([float(max(it, 1) * len(value)) for it in lengths])
            value, slack = value / count, slack / count
        if given["reduction"] != 0:
            steps = (len(value) + 2) * roundoff_of(result.dtype)
            value, slack = value.sum(), slack.sum() + steps * finite_size(value).sum()
        return Expected(value.reshape(result.shape), slack.reshape(result.shape))

    expected = reduced(scores, given["zero_infinity"])
    if case.on_gpu and given["targets"].dtype == torch.int32 and not fits(result, expected):
        for zeroes_infinity in {given["zero_infinity"], True}:  # As cuDNN may compute it.
            by_cudnn = reduced(scores.log_softmax(-1), zeroes_infinity)
            if fits(result, by_cudnn):
                return {0: by_cudnn}
    return {0: expected}


@judges("_ctc_loss_backward")
def _loss_gradient(case: Case) -> Ruling:
    scores = _with_batch(case)
    sequences = _sequences(case, scores, occupies=True)
    return {0: _judged_gradient(case, scores, sequences, case.wide["grad"].reshape(-1))}


@judges("_cudnn_ctc_loss")
def _cudnn_loss(case: Case) -> Ruling:
    """cuDNN applies its own softmax, may return a loss of zero where no path fits, and is not given
    `zero_infinity`."""
    scores = _with_batch(case).log_softmax(-1)
    sequences = _sequences(case, scores, occupies=True)
    losses, result = _losses(sequences), case.results[0]
    if result is not None:
        losses.value.masked_fill_((losses.value == math.inf) & (wide(result) == 0), 0)
    return {
        0: losses,
        1: _judged_gradient(case, scores, sequences, scores.new_ones(len(sequences))),
    }
