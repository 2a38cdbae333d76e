"""Recurrent networks and their gradients in float64.

The steps are packed one after another. Each has a row for every sequence that is still running.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import torch

from firstdiff.referee.rules.rnn.rounded_runs import Rounding

RELU, TANH, LSTM, GRU = range(4)  # As cuDNN numbers them.

_KINK_STEPS = 8  # Within so many roundoffs of zero, a ReLU's slope may be either.
_KINK_SHARE = 0.3  # The share of an uncertain slope to add. The slack is a multiple of its effect.


class Weights(NamedTuple):
    """The weights of one direction of one layer."""

    input: Any
    hidden: Any
    input_bias: Any = None
    hidden_bias: Any = None
    projection: Any = None


class Step(NamedTuple):
    """What the gradients need of a cell."""

    gates: list[torch.Tensor]
    state: torch.Tensor  # Before the step: c for an LSTM, else h.
    h: torch.Tensor  # Before any projection.
    c: Any


def cell(
    mode: int, from_input: torch.Tensor, from_hidden: torch.Tensor, state: torch.Tensor, r: Rounding
) -> Step:
    if mode == GRU:
        (xr, xz, xn), (hr, hz, hn) = from_input.chunk(3, 1), from_hidden.chunk(3, 1)
        reset, update = r.activated((xr + hr).sigmoid()), r.activated((xz + hz).sigmoid())
        new = r.activated((xn + reset * hn).tanh())
        return Step([reset, update, new, hn], state, r.stored(new + update * (state - new)), None)
    total = from_input + from_hidden
    if mode == LSTM:
        i, f, g, o = total.chunk(4, 1)
        i, f, g, o = (r.activated(it) for it in (i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()))
        c = r.stored(f * state + i * g)
        return Step([i, f, g, o], state, r.stored(o * r.activated(c.tanh())), c)
    h = r.activated(total.tanh()) if mode == TANH else r.stored(total.clamp(min=0))
    return Step([total], state, h, None)


def lstm_gradients(step: Step, dh: Any, dc: Any, r: Rounding) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the gradients of the gates' sums, and of the c before the step."""
    i, f, g, o = step.gates
    squashed = r.activated(step.c.tanh())
    dc = dc + dh * o * (1 - squashed * squashed)
    gates = [dc * g * i * (1 - i), dc * step.state * f * (1 - f), dc * i * (1 - g * g)]
    return r.stored(torch.cat([*gates, dh * squashed * o * (1 - o)], 1)), r.stored(dc * f)


def gru_gradients(step: Step, dh: torch.Tensor, r: Rounding) -> list[torch.Tensor]:
    """Returns the gradients of the input's sums, the hidden sums, and the h that bypasses gates."""
    reset, update, new, hn = step.gates
    dn = dh * (1 - update) * (1 - new * new)
    shared = [dn * hn * reset * (1 - reset), dh * (step.state - new) * update * (1 - update)]
    sums = [torch.cat([*shared, last], 1) for last in (dn, dn * reset)]
    return [r.stored(it) for it in (*sums, dh * update)]


def _relu_slope(total: torch.Tensor, y: torch.Tensor | None, r: Rounding) -> torch.Tensor:
    """Where the kernel's output `y` is known, only a sum of exactly zero leaves the slope open."""
    size = (total * total).mean(1, keepdim=True).sqrt()
    is_open = total.abs() < _KINK_STEPS * r.factors * size
    if y is not None:
        total, is_open = y, is_open & (y == 0)
    return (total > 0).double() + _KINK_SHARE * r.signs(total) * is_open


class Direction:
    """One pass of one layer over the steps. It keeps what its gradients need."""

    def __init__(
        self, mode: int, weights: Weights, batch_sizes: list[int], reverse: bool, r: Rounding
    ) -> None:
        self._mode, self._r = mode, r
        self._weights = Weights(*(None if it is None else r.factor(it) for it in weights))
        ends = itertools.accumulate(batch_sizes)
        spans = [slice(end - size, end) for size, end in zip(batch_sizes, ends)]
        self._spans = spans[::-1] if reverse else spans
        self._steps: list[Step] = []

    def forward(self, x: torch.Tensor, h: torch.Tensor, c: Any, remember: bool) -> list[Any]:
        """The output, and the last h and c."""
        r, weights = self._r, self._weights
        self._x = r.factor(x)
        from_input = _biased(r.stored(self._x @ weights.input.t()), weights.input_bias, r)
        h, c = h.clone(), None if c is None else c.clone()
        y = x.new_empty([len(x), h.shape[1]])
        self._before = torch.empty_like(y)
        for span in self._spans:
            n = span.stop - span.start
            self._before[span] = r.factor(h[:n])
            product = r.stored(self._before[span] @ weights.hidden.t())
            state = (c if self._mode == LSTM else h)[:n].clone()
            from_hidden = _biased(product, weights.hidden_bias, r)
            step = cell(self._mode, from_input[span], from_hidden, state, r)
            if weights.projection is None:
                y[span] = step.h
            else:
                y[span] = r.stored(r.factor(step.h) @ weights.projection.t())
            h[:n] = y[span]
            if c is not None:
                c[:n] = step.c
            if remember:
                self._steps.append(step)
        return [y, h, c]

    def backward(
        self, dy: torch.Tensor, dh: torch.Tensor, dc: Any, y: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor, Any, Weights]:
        """The gradients of x, h, c and the weights. `y` is the kernel's output, where known."""
        r, weights = self._r, self._weights
        dh, dc = dh.clone(), None if dc is None else dc.clone()
        of_input = dy.new_empty([len(dy), len(weights.input)])
        of_hidden = torch.empty_like(of_input) if self._mode == GRU else of_input
        projection = None if weights.projection is None else torch.zeros_like(weights.projection)
        for span, step in zip(self._spans[::-1], self._steps[::-1]):
            n = span.stop - span.start
            total, passing = r.stored(dy[span] + dh[:n]), None
            if projection is not None:
                total = r.factor(total)
                projection += total.t() @ r.factor(step.h)
                total = r.stored(total @ weights.projection)
            if self._mode == LSTM:
                of_input[span], dc[:n] = lstm_gradients(step, total, dc[:n], r)
            elif self._mode == GRU:
                of_input[span], of_hidden[span], passing = gru_gradients(step, total, r)
            elif self._mode == TANH:
                of_input[span] = r.stored(total * (1 - step.h * step.h))
            else:
                of_input[span] = total * _relu_slope(step.gates[0], y if y is None else y[span], r)
            dh[:n] = r.stored(_biased(r.factor(of_hidden[span]) @ weights.hidden, passing, r))
        of_input, of_hidden = r.factor(of_input), r.factor(of_hidden)
        matrices = (of_input.t() @ self._x, of_hidden.t() @ self._before)
        sums = (*matrices, of_input.sum(0), of_hidden.sum(0), projection)
        gradients = Weights(*(None if it is None else r.summed(it, len(dy)) for it in sums))
        return r.stored(of_input @ weights.input), dh, dc, gradients


def _biased(x: torch.Tensor, bias: torch.Tensor | None, r: Rounding) -> torch.Tensor:
    return x if bias is None else r.stored(x + bias)


class Network:
    """Layers of one or two directions. `factors` has the dropout's factors for each direction."""

    def __init__(
        self, layers: list[list[Direction]], factors: dict[int, torch.Tensor], r: Rounding
    ) -> None:
        self._layers, self._factors, self._r = layers, factors, r

    def forward(self, x: torch.Tensor, hx: torch.Tensor, cx: Any, remember: bool) -> list[Any]:
        ends: list[list[Any]] = []
        for layer in self._layers:
            for direction in layer:
                i = len(ends)
                states = (hx[i], None if cx is None else cx[i])
                ends.append(direction.forward(self._dropped(x, i), *states, remember))
            x = torch.cat([end[0] for end in ends[-len(layer) :]], 1)
        return [x, _stacked(ends, 1), _stacked(ends, 2)]

    def backward(
        self, dy: torch.Tensor, dhy: torch.Tensor, dcy: Any, y: torch.Tensor
    ) -> tuple[list[Any], list[Weights]]:
        found: list[Any] = []
        for depth, layer in reversed(list(enumerate(self._layers))):
            count, first = len(layer), depth * len(layer)
            outputs = [None] * count if found else y.chunk(count, 1)
            passes = [
                direction.backward(part, dhy[i], None if dcy is None else dcy[i], output)
                for i, (direction, part, output) in enumerate(
                    zip(layer, dy.chunk(count, 1), outputs), first
                )
            ]
            found = passes + found
            shares = [self._dropped(it[0], i) for i, it in enumerate(passes, first)]
            dy = self._r.stored(torch.stack(shares).sum(0))
        return [dy, _stacked(found, 1), _stacked(found, 2)], [it[3] for it in found]

    def _dropped(self, x: torch.Tensor, direction: int) -> torch.Tensor:
        factors = self._factors.get(direction)
        return x if factors is None else self._r.stored(x * factors)


def _stacked(rows: list[Any], column: int) -> Any:
    return None if rows[0][column] is None else torch.stack([row[column] for row in rows])
