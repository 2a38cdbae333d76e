"""The fused cells of an LSTM and a GRU, which a GPU runs for a single step or without cuDNN."""

from __future__ import annotations

import math
from typing import Any

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, judges
from firstdiff.referee.core.runs import finite
from firstdiff.referee.rules.rnn.formula import GRU, LSTM, Step, cell, gru_gradients, lstm_gradients
from firstdiff.referee.rules.rnn.rounded_runs import Arithmetic, Formula, Rounding, by_rounded_runs
from firstdiff.tensors.dtypes import roundoff_of, working_dtype


def _ruling(case: Case, formula: Formula, operand: str) -> Ruling:
    """The kernels compute in float32 or float64, and round once."""
    dtype = working_dtype(case.given[operand].dtype)
    return by_rounded_runs(case, formula, Arithmetic(dtype))


def _step(mode: int, given: dict[str, Any], state: str, r: Rounding) -> Step:
    sums = []
    for side in ("input", "hidden"):
        gates, bias = given[f"{side}_gates"], given[f"{side}_bias"]
        sums.append(r.stored(gates if bias is None else gates + bias))
    return cell(mode, sums[0], sums[1], r.stored(given[state]), r)


def _bias_gradients(case: Case, sources: dict[int, int]) -> Ruling:
    """Each bias's gradient is the sum of the gates' gradients, as the kernel stored them."""
    ruling = {}
    for position, source in sources.items():
        gates = case.results[source]
        if case.given["has_bias"] and gates is not None:
            roundoff = roundoff_of(working_dtype(gates.dtype))
            size = gates.double().abs().sum(0)
            slack = 4 * roundoff * math.sqrt(len(gates)) * finite(size)
            ruling[position] = Expected(gates.double().sum(0), slack)
    return ruling


@judges("_thnn_fused_lstm_cell")
def _lstm(case: Case) -> Ruling:
    def formula(r: Rounding) -> list[Any]:
        step = _step(LSTM, case.wide, "cx", r)
        return [step.h, step.c, torch.cat(step.gates, 1)]

    return _ruling(case, formula, "cx")


@judges("_thnn_fused_gru_cell")
def _gru(case: Case) -> Ruling:
    def formula(r: Rounding) -> list[Any]:
        step = _step(GRU, case.wide, "hx", r)
        return [step.h, torch.cat([*step.gates[:3], step.state, step.gates[3]], 1)]

    return _ruling(case, formula, "hx")


@judges("_thnn_fused_lstm_cell_backward_impl")
def _lstm_backward(case: Case) -> Ruling:
    given = case.wide
    dh, dc = (
        torch.zeros_like(given["cx"]) if given[name] is None else given[name]
        for name in ("grad_hy", "grad_cy")
    )

    def formula(r: Rounding) -> list[Any]:
        gates = list(r.stored(given["workspace"]).chunk(4, 1))
        step = Step(gates, given["cx"], given["cy"], given["cy"])
        return list(lstm_gradients(step, r.stored(dh), r.stored(dc), r))

    return {**_ruling(case, formula, "cx"), **_bias_gradients(case, {2: 0})}


@judges("_thnn_fused_gru_cell_backward")
def _gru_backward(case: Case) -> Ruling:
    def formula(r: Rounding) -> list[Any]:
        reset, update, new, state, hn = r.stored(case.wide["workspace"]).chunk(5, 1)
        step = Step([reset, update, new, hn], state, state, None)
        return list(gru_gradients(step, case.wide["grad_hy"], r))

    return {**_ruling(case, formula, "workspace"), **_bias_gradients(case, {3: 0, 4: 1})}
