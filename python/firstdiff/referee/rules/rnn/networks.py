"""The recurrent networks of cuDNN and oneDNN."""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.referee.core.case import Case, Ruling, judges
from firstdiff.referee.rules.rnn import dropout_mask
from firstdiff.referee.rules.rnn.formula import LSTM, Direction, Network, Weights
from firstdiff.referee.rules.rnn.rounded_runs import Arithmetic, Formula, Rounding, by_rounded_runs

_HARDWARE_TANH = 2.0**-17  # cuDNN uses the GPU's approximation in float32 too.


def _ruling(case: Case, formula: Formula, note: str = "") -> Ruling:
    dtype = case.given["input"].dtype
    functions = (
        _HARDWARE_TANH if case.operator.startswith("_cudnn") and dtype != torch.float64 else 0
    )
    return by_rounded_runs(case, formula, Arithmetic(dtype, case.roundoff, functions), note)


def _or_zeros(gradient: torch.Tensor | None, like: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(like) if gradient is None else gradient.reshape(like.shape)


class _Steps:
    """Converts between a call's layout and packed rows."""

    def __init__(self, x: torch.Tensor, batch_sizes: list[int], batch_first: bool) -> None:
        self._is_turned = batch_first and not batch_sizes
        self._shape = x.shape[1::-1] if self._is_turned else x.shape[:-1]
        self.sizes = list(batch_sizes) or [self._shape[1]] * self._shape[0]

    def packed(self, tensor: torch.Tensor) -> torch.Tensor:
        return (tensor.transpose(0, 1) if self._is_turned else tensor).flatten(0, -2)

    def unpacked(self, rows: torch.Tensor) -> torch.Tensor:
        tensor = rows.reshape(*self._shape, rows.shape[1])
        return tensor.transpose(0, 1) if self._is_turned else tensor


def _onednn_pass(given: dict[str, Any], first: int, steps: _Steps, r: Rounding) -> Direction:
    listed = [given[f"weight{first + i}"] for i in range(4 if given["has_biases"] else 2)]
    weights = Weights(*listed)
    return Direction(LSTM, weights, steps.sizes, given["reverse"], r)


def _onednn_states(given: dict[str, Any], *names: str) -> list[torch.Tensor]:
    return [given[name].reshape(-1, given["hidden_size"]) for name in names]


@judges("mkldnn_rnn_layer")
def _onednn(case: Case) -> Ruling:
    """Its input has the steps first, whatever `batch_first` says."""
    given = case.wide
    steps = _Steps(given["input"], given["batch_sizes"], False)
    h, c = _onednn_states(given, "hx_", "cx_")

    def formula(r: Rounding) -> list[Any]:
        return _onednn_pass(given, 0, steps, r).forward(steps.packed(given["input"]), h, c, False)

    return _ruling(case, formula)


@judges("mkldnn_rnn_layer_backward")
def _onednn_backward(case: Case) -> Ruling:
    given = case.wide
    steps = _Steps(given["input"], given["batch_sizes"], False)
    h, c = _onednn_states(given, "hx_", "cx_tmp")

    def formula(r: Rounding) -> list[Any]:
        direction = _onednn_pass(given, 1, steps, r)
        ends = direction.forward(steps.packed(given["input"]), h, c, True)
        dy, dh, dc = map(_or_zeros, (given[f"grad_{it}"] for it in ("output", "hy", "cy")), ends)
        dx, dh, dc, weights = direction.backward(dy, dh, dc, None)
        return [dx, *weights[:4], dh, dc]

    return _ruling(case, formula)


def _weight_fields(given: dict[str, Any]) -> list[str]:
    """The fields of Weights that the call lists for each direction."""
    biases = ["input_bias", "hidden_bias"] * (given["weight_stride0"] >= 4)
    return ["input", "hidden", *biases, *["projection"] * (given["proj_size"] > 0)]


def _network(given: dict[str, Any], steps: _Steps, masks: list[Any], r: Rounding) -> Network:
    fields, count = _weight_fields(given), 2 if given["bidirectional"] else 1
    directions = []
    for number in range(given["num_layers"] * count):
        listed = dict(zip(fields, given["weight"][number * len(fields) :]))
        weights = Weights(**listed)
        directions.append(Direction(given["mode"], weights, steps.sizes, number % count == 1, r))
    layers = [directions[first : first + count] for first in range(0, len(directions), count)]
    gain = 1 / (1 - given["dropout"]) if given["dropout"] < 1 else 0
    factors = [r.constant(steps.packed(mask).double() * gain) for mask in masks]
    return Network(layers, dict(enumerate(factors, count)), r)


def _cell_state(given: dict[str, Any]) -> torch.Tensor | None:
    return given["cx"] if given["mode"] == LSTM else None


@judges("_cudnn_rnn")
def _cudnn(case: Case) -> Ruling:
    given = case.wide
    steps = _Steps(given["input"], given["batch_sizes"], given["batch_first"])
    masks, note = dropout_mask.masks_of_forward(case.given, case.results[0])

    def formula(r: Rounding) -> list[Any]:
        x, network = steps.packed(given["input"]), _network(given, steps, masks, r)
        y, hy, cy = network.forward(x, given["hx"], _cell_state(given), False)
        return [steps.unpacked(y), hy, given["hx"].new_zeros(0) if cy is None else cy]

    return _ruling(case, formula, note)


@judges("_cudnn_rnn_backward")
def _cudnn_backward(case: Case) -> Ruling:
    given = case.wide
    steps = _Steps(given["input"], given["batch_sizes"], given["batch_first"])
    masks = dropout_mask.masks_of_backward(case.given)
    cx, y = _cell_state(given), steps.packed(given["output"])
    dy = steps.packed(_or_zeros(given["grad_output"], given["output"]))
    dhy = _or_zeros(given["grad_hy"], given["hx"])
    dcy = None if cx is None else _or_zeros(given["grad_cy"], cx)

    def formula(r: Rounding) -> list[Any]:
        network = _network(given, steps, masks, r)
        network.forward(steps.packed(given["input"]), given["hx"], cx, True)
        (dx, dhx, dcx), weights = network.backward(dy, dhy, dcy, y)
        listed = [getattr(it, field) for it in weights for field in _weight_fields(given)]
        return [steps.unpacked(dx), dhx, dcx, *listed]

    return _ruling(case, formula)
