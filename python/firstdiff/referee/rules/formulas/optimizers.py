"""Fused optimisers. The slack is relative to the step, so a skipped update is found."""

from __future__ import annotations

import math
from typing import Callable, Dict

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError, judges
from firstdiff.referee.rules.common.running_error import Bounded, wide
from firstdiff.tensors.dtypes import roundoff_of, working_dtype

_PIECE = 1 << 16  # Elements that are worked on at once, so that they stay in the cache.

State = Dict[str, Bounded]  # One parameter's tensors, by the names of the arguments.
Step = Callable[[State], State]  # Returns the tensors that change.


def _unscaled(case: Case, state: State) -> State:
    scale = case.given.get("grad_scale")
    if scale is None:
        return {}
    return {"grads": state["grads"] / Bounded.exact(float(scale), state["self"].dtype)}


def _descent(case: Case, state: State, decay: Bounded | None) -> Bounded:
    gradient = -state["grads"] if case.given["maximize"] else state["grads"]
    if decay is None or case.given["weight_decay"] == 0:
        return gradient
    return gradient + state["self"] * decay


def _constant_dtype(case: Case, number: int) -> torch.dtype:
    """On the CPU, SGD and Adagrad round their settings to the dtype of the weights."""
    dtype: torch.dtype = case.given["self"][number].dtype
    return working_dtype(dtype) if case.on_gpu else dtype


def _adam(case: Case, number: int) -> Step:
    given = case.given
    one = Bounded.exact(1, given["self"][number].dtype)
    lr, beta1, beta2, decay, eps = (
        Bounded.constant(float(given[name]), one.dtype)
        for name in ("lr", "beta1", "beta2", "weight_decay", "eps")
    )
    count = float(given["state_steps"][number])
    rate, correction = lr / (one - beta1**count), (one - beta2**count).sqrt()
    share1, share2, kept = one - beta1, one - beta2, one - lr * decay
    is_decoupled = case.operator.startswith("_fused_adamw")

    def step(state: State) -> State:
        gradient = _descent(case, state, None if is_decoupled else decay)
        weight, old = state["self"], state["exp_avgs"]
        if is_decoupled and given["weight_decay"] != 0:
            weight = weight * kept
        # Some kernels interpolate, which rounds the old mean however small its share is.
        mean = (old * beta1 + gradient * share1).widened(roundoff_of(one.dtype) * old.value.abs())
        square = state["exp_avg_sqs"] * beta2 + gradient * gradient * share2
        new = {"exp_avgs": mean, "exp_avg_sqs": square}
        if given["amsgrad"]:
            square = new["max_exp_avg_sqs"] = square.maximum(state["max_exp_avg_sqs"])
        return {**new, "self": weight - mean * rate / (square.sqrt() / correction + eps)}

    return step


def _sgd(case: Case, number: int) -> Step:
    given = case.given
    lr, momentum, decay, share = (
        Bounded.constant(float(value), _constant_dtype(case, number))
        for value in (given["lr"], given["momentum"], given["weight_decay"], 1 - given["dampening"])
    )

    def step(state: State) -> State:
        gradient, new = _descent(case, state, decay), {}
        if given["momentum"] != 0:
            old = state["momentum_buffer_list"]
            velocity = gradient if given["is_first_step"] else old * momentum + gradient * share
            new["momentum_buffer_list"] = velocity
            gradient = gradient + velocity * momentum if given["nesterov"] else velocity
        return {**new, "self": state["self"] - gradient * lr}

    return step


def _adagrad(case: Case, number: int) -> Step:
    given = case.given
    slowing = 1 + (wide(given["state_steps"][number]) - 1) * given["lr_decay"]
    rate, decay, eps = (
        Bounded.constant(float(value), _constant_dtype(case, number))
        for value in (float(given["lr"]) / slowing, given["weight_decay"], given["eps"])
    )

    def step(state: State) -> State:
        gradient = _descent(case, state, decay)
        total = state["state_sums"] + gradient * gradient
        return {"state_sums": total, "self": state["self"] - gradient * rate / (total.sqrt() + eps)}

    return step


def _positions(case: Case, names: list[str]) -> dict[str, int]:
    """Where each list starts among the results. Some forms give the counts of steps too."""
    if len(case.results) > sum(len(case.given[name]) for name in names):
        names = [*names, "state_steps"]
    return {name: sum(len(case.given[it]) for it in names[:i]) for i, name in enumerate(names)}


def _stepped(case: Case, before: dict[str, torch.Tensor], step: Step) -> dict[str, Expected]:
    weight = before["self"]
    values: dict[str, torch.Tensor] = {}
    slacks: dict[str, torch.Tensor] = {}
    for start in range(0, weight.numel(), _PIECE):
        piece = slice(start, start + _PIECE)
        state = {k: Bounded.exact(it.reshape(-1)[piece], weight.dtype) for k, it in before.items()}
        unscaled = _unscaled(case, state)
        for name, new in {**unscaled, **step({**state, **unscaled})}.items():
            if name not in values:
                values[name], slacks[name] = (
                    weight.new_empty(weight.shape, dtype=torch.float64) for _ in range(2)
                )
            values[name].view(-1)[piece] = new.value
            slacks[name].view(-1)[piece] = new.slack()
    return {name: Expected(values[name], slacks[name]) for name in values}


def _with_kernels_nans(expected: Expected, result: torch.Tensor | None) -> Expected:
    """Whether an infinite gradient leaves an infinity or a NaN depends on the order of work."""
    if result is None or math.isfinite(float(expected.value.sum())):
        return expected
    is_open = ~torch.isfinite(expected.value) & ~torch.isfinite(result)
    return Expected(torch.where(is_open, wide(result), expected.value), expected.slack)


def _judge(case: Case, states: list[str], step_of: Callable[[Case, int], Step]) -> Ruling:
    given = case.given
    if "out" in given:
        raise UndecidedError("its form with `out` does not write the state that it declares")
    positions = _positions(case, ["self", "grads", *states])
    is_skipped = given.get("found_inf") is not None and float(given["found_inf"]) == 1
    ruling = {}
    for number in range(len(given["self"])):
        before = {name: given[name][number] for name in positions if number < len(given[name])}
        tensors = {name: it for name, it in before.items() if name != "state_steps"}
        changed = {} if is_skipped else _stepped(case, tensors, step_of(case, number))
        for name, old in before.items():
            position = positions[name] + number
            if name in changed:
                ruling[position] = _with_kernels_nans(changed[name], case.results[position])
            else:
                ruling[position] = Expected(wide(old), 0.0)
    return ruling


@judges("_fused_adam", "_fused_adam_", "_fused_adamw", "_fused_adamw_")
def _fused_adam(case: Case) -> Ruling:
    return _judge(case, ["exp_avgs", "exp_avg_sqs", "max_exp_avg_sqs"], _adam)


@judges("_fused_sgd", "_fused_sgd_")
def _fused_sgd(case: Case) -> Ruling:
    return _judge(case, ["momentum_buffer_list"], _sgd)


@judges("_fused_adagrad", "_fused_adagrad_")
def _fused_adagrad(case: Case) -> Ruling:
    return _judge(case, ["state_sums"], _adagrad)
