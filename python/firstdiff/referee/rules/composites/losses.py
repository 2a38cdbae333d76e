"""Losses, by their definitions. Each step may round its result to the operands' dtype."""

from __future__ import annotations

import functools
import math
from typing import Any, Callable, Iterable, Iterator

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError, judges
from firstdiff.referee.rules.common.running_error import Bounded, wide
from firstdiff.tensors.dtypes import least_subnormal, roundoff_of, working_dtype

_NONE, _MEAN = 0, 1  # Reductions. The third is a sum.
_PIECE_ELEMENTS = 1 << 18
_FUNCTION_ROUNDINGS = 8  # CUDA's `exp`, `log` and `pow` are within four units in the last place.


class _Steps:
    """The arithmetic of one call. step() stands for storing a result in a tensor."""

    def __init__(self, case: Case) -> None:
        self.given = case.given
        tensors = [it for it in case.given.values() if torch.is_tensor(it)]
        dtypes = [it.dtype for it in (*tensors, case.results[0]) if it.is_floating_point()]
        self._dtype = max(dtypes, key=roundoff_of)
        self._unit = roundoff_of(working_dtype(self._dtype))
        self._shape = max((it.shape for it in tensors), key=lambda it: (len(it), it.numel()))
        self._rows = slice(None)

    def in_pieces(self, losses: Callable[[_Steps], Bounded]) -> Iterator[Bounded]:
        """A few rows at a time, since each step takes several tensors of float64."""
        rows = self._shape[0] if len(self._shape) > 1 else 1
        count = max(_PIECE_ELEMENTS * rows // max(self._shape.numel(), 1), 1)
        for first in range(0, rows, count):
            self._rows = slice(first, first + count) if count < rows else slice(None)
            yield losses(self)

    def operands(self, *names: str) -> list[Bounded]:
        return [self.operand(name, len(self._shape)) for name in names]

    def operand(self, name: str, rank: int) -> Bounded:
        """With a lower rank than this, or with one row, it is broadcast to all rows."""
        values = self.given[name].detach()
        has_rows = values.dim() == rank > 0 and len(values) > 1
        return self.exact(values[self._rows] if has_rows else values)

    def exact(self, value: Any) -> Bounded:
        return self._bounded(wide(value), wide(0))

    def number(self, value: float) -> Bounded:
        return Bounded.constant(value, self._dtype)

    def _bounded(self, value: torch.Tensor, error: torch.Tensor) -> Bounded:
        return Bounded(value, error.expand_as(value), working_dtype(self._dtype))

    def step(self, x: Bounded) -> Bounded:
        size = x.value.abs() + x.error
        error = size * roundoff_of(self._dtype) + least_subnormal(self._dtype)
        return x.widened(error.masked_fill(size > torch.finfo(self._dtype).max, math.inf))

    def applied(self, function: Callable[[torch.Tensor], torch.Tensor], x: Bounded) -> Bounded:
        """For a function that rises or falls throughout."""
        value = function(x.value)
        low, high = ((function(x.value + sign * x.error) - value).abs() for sign in (-1, 1))
        error = torch.max(low, high) + _FUNCTION_ROUNDINGS * self._unit * value.abs()
        return self.step(self._bounded(value, error))

    def where(self, condition: torch.Tensor, x: Bounded) -> Bounded:
        """Zero elsewhere."""
        return self._bounded(*(torch.where(condition, it, wide(0)) for it in (x.value, x.error)))

    def at_least_zero(self, x: Bounded) -> Bounded:
        return self._bounded(x.value.clamp(min=0), x.error)

    def sum(self, x: Bounded, axis: int) -> Bounded:
        error = x.error + self._share_of_sum(x.value.shape[axis]) * x.value.abs()
        return self.step(self._bounded(x.value.sum(axis), error.sum(axis)))

    def total(self, pieces: Iterable[Bounded]) -> tuple[Bounded, int]:
        """The sum of all elements before it is stored, and their number."""
        sums, count = wide([0.0] * 3), 0
        for it in pieces:
            parts = it.value, it.value.abs(), it.error.expand_as(it.value)
            sums, count = (
                sums + torch.stack([part.sum() for part in parts]),
                count + it.value.numel(),
            )
        value, size, error = sums
        return self._bounded(value, error + self._share_of_sum(count) * size), count

    def _share_of_sum(self, count: int) -> float:
        """PyTorch adds in a tree, in at least float32."""
        return self._unit * min(count, 32 + math.sqrt(count))

    def distance(self, x: Bounded, p: float) -> Bounded:
        """The p-norm along the last axis, which rises with the size of each element."""
        size = x.value.abs()
        value, low, high = (
            torch.norm(it, p, -1) for it in (size, (size - x.error).clamp(min=0), size + x.error)
        )
        roundings = (size.shape[-1:].numel() + 2 * _FUNCTION_ROUNDINGS) / min(abs(p) or 1, 1)
        error = torch.max(high - value, value - low) + roundings * self._unit * value
        return self.step(self._bounded(value, error))


def _loss(name: str) -> Callable[[Callable[[_Steps], Bounded]], Callable[[_Steps], Bounded]]:
    """Registers a function that gives the losses before their reduction."""

    def register(losses: Callable[[_Steps], Bounded]) -> Callable[[_Steps], Bounded]:
        judges(name)(functools.partial(_reduced, losses))
        return losses

    return register


def _reduced(losses: Callable[[_Steps], Bounded], case: Case) -> Ruling:
    is_complex = any(torch.is_tensor(it) and it.is_complex() for it in case.given.values())
    if is_complex or not case.results[0].is_floating_point():
        return {}
    steps = _Steps(case)
    pieces, reduction = steps.in_pieces(losses), case.given["reduction"]
    if reduction == _NONE:
        parts = [(it.value.reshape(-1), it.slack().reshape(-1)) for it in pieces]
        value, slack = (torch.cat(it).view(case.results[0].shape) for it in zip(*parts))
        return {0: Expected(value, slack)}
    loss, count = steps.total(pieces)
    if reduction == _MEAN and case.operator == "cross_entropy_loss":
        # It stores the sum, which may overflow, and divides it by the number of items.
        scores = case.given["self"]
        loss = steps.step(loss) / steps.exact(count // scores.shape[min(scores.dim() - 1, 1)])
    elif reduction == _MEAN:  # A mean may store its sum too, but does not let that overflow.
        loss = steps.step(loss / steps.exact(count))
    loss = steps.step(loss)
    return {0: Expected(loss.value, loss.slack())}


@_loss("l1_loss")
def _l1(steps: _Steps) -> Bounded:
    x, target = steps.operands("self", "target")
    difference = steps.step(x - target)
    return Bounded(difference.value.abs(), difference.error, difference.dtype)


@_loss("kl_div")
def _kl_div(steps: _Steps) -> Bounded:
    (x, target), step = steps.operands("self", "target"), steps.step
    if steps.given["log_target"]:
        return step(steps.applied(torch.exp, target) * step(target - x))
    entropy = steps.where(target.value != 0, target * steps.applied(torch.log, target))
    return step(step(entropy) - step(target * x))


@_loss("poisson_nll_loss")
def _poisson(steps: _Steps) -> Bounded:
    (x, target), step = steps.operands("input", "target"), steps.step
    log = functools.partial(steps.applied, torch.log)
    if steps.given["log_input"]:
        loss = step(steps.applied(torch.exp, x) - step(target * x))
    else:
        loss = step(x - step(target * log(step(x + steps.number(steps.given["eps"])))))
    if not steps.given["full"]:
        return loss
    root = step(steps.exact(0.5) * log(step(steps.number(2 * math.pi) * target)))
    stirling = step(step(step(target * log(target)) - target) + root)
    return step(loss + steps.where(~(target.value <= 1), stirling))


@_loss("hinge_embedding_loss")
def _hinge(steps: _Steps) -> Bounded:
    x, target = steps.operands("self", "target")
    short = steps.at_least_zero(steps.step(steps.number(steps.given["margin"]) - x))
    return steps.step(steps.where(target.value != 1, short) + steps.where(target.value != -1, x))


@_loss("margin_ranking_loss")
def _ranking(steps: _Steps) -> Bounded:
    (first, second, target), step = steps.operands("input1", "input2", "target"), steps.step
    lead = step(target * step(first - second))
    return steps.at_least_zero(step(steps.number(steps.given["margin"]) - lead))


@_loss("cosine_embedding_loss")
def _cosine(steps: _Steps) -> Bounded:
    (first, second), step = steps.operands("input1", "input2"), steps.step
    target = steps.operand("target", 1)

    def product(a: Bounded, b: Bounded) -> Bounded:
        return steps.sum(step(a * b), -1)

    squares = [step(product(it, it) + steps.number(1e-12)) for it in (first, second)]
    cosine = step(product(first, second) / step(step(squares[0] * squares[1]).sqrt()))
    excess = steps.at_least_zero(step(cosine - steps.number(steps.given["margin"])))
    lack = step(steps.exact(1) - cosine)
    return steps.where(target.value == 1, lack) + steps.where(target.value == -1, excess)


@_loss("triplet_margin_loss")
def _triplet(steps: _Steps) -> Bounded:
    anchor, positive, negative = steps.operands("anchor", "positive", "negative")
    given, step = steps.given, steps.step

    def distance(a: Bounded, b: Bounded) -> Bounded:
        return steps.distance(step(step(a - b) + steps.number(given["eps"])), given["p"])

    far = distance(anchor, negative)
    if given["swap"]:
        far = -(-far).maximum(-distance(positive, negative))
    near = step(steps.number(given["margin"]) + distance(anchor, positive))
    return steps.at_least_zero(step(near - far))


@_loss("cross_entropy_loss")
def _cross_entropy(steps: _Steps) -> Bounded:
    """With probabilities for targets. Class indices have a translation."""
    (x, target), given, step = steps.operands("self", "target"), steps.given, steps.step
    if not given["target"].is_floating_point():
        raise UndecidedError("its result does not have the shape or dtype that its operands give")
    axis = min(x.value.dim() - 1, 1)
    classes, smoothing = x.value.shape[axis], given["label_smoothing"]
    shifted = x - steps.exact(x.value.max(axis, keepdim=True)[0])
    total = shifted.value.exp().sum(axis, keepdim=True)
    # One thread may add up a whole line.
    running = total * (classes + 2 * _FUNCTION_ROUNDINGS) * roundoff_of(x.dtype)
    terms = step(steps.applied(torch.log, step(steps.exact(total).widened(running))) - shifted)
    if smoothing > 0:
        kept = step(target * steps.number(1 - smoothing))
        target = step(kept + steps.number(smoothing / classes))
    terms = step(terms * target)
    if given["weight"] is not None:
        weight = wide(given["weight"].detach()).reshape(-1, *[1] * (x.value.dim() - axis - 1))
        terms = step(terms * steps.exact(weight))
    return steps.sum(terms, axis) if given["reduction"] == _NONE else terms


@judges("multilabel_margin_loss")
def _multilabel(case: Case) -> Ruling:
    forward = torch.ops.aten.multilabel_margin_loss_forward
    return case.by_formula(lambda given: forward(*list(given.values())[:3])[:1])
