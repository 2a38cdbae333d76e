"""Sums, extremes, orders and losses."""

from __future__ import annotations

import math
from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.translate.arguments import leading, optional, require
from firstdiff.translate.registry import Results, Translation, translates, with_in_place

_OPS = {
    "sum": "reduce_sum",
    "mean": "reduce_mean",
    "amax": "reduce_max",
    "amin": "reduce_min",
    "max": "reduce_max",
    "min": "reduce_min",
    "any": "reduce_max",
    "all": "reduce_min",
}
_LONGEST_SORT = 4096  # The referee compares each element of a line with each other.


def _reduction(op: str, call: Call, results: Results) -> Translation:
    x, axes = call.arguments["self"], call.arguments.get("dim")
    attributes: dict[str, Any] = {"keepdims": call.arguments.get("keepdim", False)}
    if x.dim() > 0 and axes not in (None, [], ()):
        attributes["axes"] = axes
    if results[0].dtype != x.dtype:
        attributes["out_dtype"] = results[0].dtype
    return Translation(op, [x], results, attributes)


@translates("sum", "mean", "amax", "amin")
def _reduce(call: Call, results: Results) -> Translation:
    return _reduction(_OPS[call.operator], call, results)


@translates("any", "all")
def _any_or_all(call: Call, results: Results) -> Translation:
    require(call.arguments["self"].dtype == torch.bool and call.arguments.get("dim") != [])
    return _reduction(_OPS[call.operator], call, results)


@translates("linalg_vector_norm")
def _norm(call: Call, results: Results) -> Translation:
    order = call.arguments["ord"]
    require(0 < order < math.inf)
    translation = _reduction(f"reduce_l{int(order) if order in (1, 2) else 'p'}", call, results)
    if order not in (1, 2):
        translation.attributes["p"] = float(order)
    return translation


def _top(call: Call, results: Results, largest: bool, is_sorted: bool = True) -> Translation:
    axis = call.arguments["dim"]
    attributes = {
        "k": results[0].shape[axis],
        "axis": axis,
        "largest": largest,
        "sorted": is_sorted,
    }
    require(attributes["k"] <= _LONGEST_SORT)
    return Translation("top_k", leading(call, 1), results, attributes, ["values", "indices"])


@translates("max", "min")
def _extreme(call: Call, results: Results) -> Translation:
    given = call.arguments
    require("other" not in given)
    if "dim" not in given:
        return _reduction(_OPS[call.operator], call, results)
    if not given["keepdim"]:
        results = [result.unsqueeze(given["dim"]) for result in results]
    return _top(call, results, call.operator == "max")


@translates("topk")
def _top_k(call: Call, results: Results) -> Translation:
    return _top(call, results, call.arguments["largest"], call.arguments["sorted"])


@translates("sort")
def _sort(call: Call, results: Results) -> Translation:
    require(not call.arguments.get("stable"))  # To top_k, any order of ties is right.
    return _top(call, results, call.arguments["descending"])


@translates("argmax", "argmin")
def _place_of_extreme(call: Call, results: Results) -> Translation:
    x, axis, keep = leading(call, 3)
    if axis is None:
        require(not keep)
        x, axis = x.view(-1), 0
    op = "arg_max" if call.operator == "argmax" else "arg_min"
    return Translation(op, [x], results, {"axis": axis, "keepdims": keep})


@translates(*with_in_place("cumsum"))
def _cumsum(call: Call, results: Results) -> Translation:
    x, axis = leading(call, 2)
    return Translation("cumsum", [x], results, {"axis": axis, "out_dtype": results[0].dtype})


@translates("nll_loss_forward", "nll_loss2d_forward", "nll_loss_backward", "nll_loss2d_backward")
def _nll_loss(call: Call, results: Results) -> Translation:
    given = call.arguments
    reduction = ("none", "mean", "sum")[given["reduction"]]
    attributes = {"reduction": reduction, "ignore_index": given["ignore_index"]}
    inputs = [given["self"], given["target"], optional(given["weight"])]
    if "grad_output" in given:
        total = given["total_weight"] if reduction == "mean" else None
        inputs = [given["grad_output"], *inputs, total]
        return Translation("nll_loss_backward", inputs, results, attributes)
    outputs = results[:1] if reduction == "none" else results
    return Translation("nll_loss", inputs, outputs, attributes, ["loss", "total_weight"])
