"""Batch, layer, group and RMS norm, and their gradients."""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.tensors.dtypes import working_dtype
from firstdiff.translate.arguments import leading, optional, require
from firstdiff.translate.registry import Operand, Results, Translation, gradients, translates

_WITH_STATISTICS = ("y", "mean", "rstd", "running_mean", "running_var")


def _optionals(call: Call, *names: str) -> list[Any]:
    return [optional(call.arguments.get(name)) for name in names]


def _epsilon(call: Call) -> dict[str, Any]:
    return {"epsilon": float(call.arguments["eps" if "eps" in call.arguments else "epsilon"])}


def _forward(
    op: str, call: Call, outputs: Results, attributes: dict[str, Any], running: Results
) -> Translation:
    inputs = [call.arguments["input"], *_optionals(call, "weight", "bias"), *running]
    statistics = {"statistics": 1, "statistics_dtype": outputs[1].dtype}
    attributes = {**attributes, **_epsilon(call), **statistics}
    return Translation(op, inputs, outputs, attributes, _WITH_STATISTICS)


def _backward(
    op: str, call: Call, statistics: list[Operand], results: Results, attributes: dict[str, Any]
) -> Translation:
    given = call.arguments
    dy = given["grad_out" if "grad_out" in given else "grad_output"]
    inputs = [dy, given["input"], *statistics, optional(given["weight"])]
    wanted = dict(zip(("dx", "dscale", "dbias"), given.get("output_mask", [True] * 3)))
    translation = gradients(op, inputs, results, wanted, attributes)
    if translation.names[-1] != "dx":
        translation.attributes["parameter_dtype"] = translation.outputs[-1].dtype
    return translation


@translates(
    "native_batch_norm",
    "cudnn_batch_norm",
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_no_training",
    "_native_batch_norm_legit_functional",
    "_batch_norm_with_update",
    "_batch_norm_with_update_functional",
    "_batch_norm_no_update",
)
def _batch_norm(call: Call, results: Results) -> Translation:
    given = call.arguments
    running = _optionals(call, "running_mean", "running_var")
    if not given.get("training", "with_update" in call.operator):
        inputs = [given["input"], *_optionals(call, "weight", "bias"), *running]
        return Translation("batch_norm", inputs, results[:1], _epsilon(call))
    require((running[0] is None) == (running[1] is None))
    updated = results[-2:] if call.operator.endswith("functional") else running
    outputs = results[:3] + ([] if running[0] is None else updated)
    momentum = given["momentum" if "momentum" in given else "exponential_average_factor"]
    return _forward("batch_norm_training", call, outputs, {"momentum": float(momentum)}, running)


@translates("native_batch_norm_backward", "cudnn_batch_norm_backward", "batch_norm_backward")
def _batch_norm_backward(call: Call, results: Results) -> Translation:
    given = call.arguments
    training = given.get("train", given.get("update", True))
    # In spite of its name, save_var holds rstd.
    saved = ("save_mean", "save_invstd" if "save_invstd" in given else "save_var")
    statistics = _optionals(call, *(saved if training else ("running_mean", "running_var")))
    attributes = {"training": training, **_epsilon(call)}
    return _backward("batch_norm_backward", call, statistics, results, attributes)


def _axis(call: Call) -> dict[str, Any]:
    return {"axis": -len(call.arguments["normalized_shape"])}


@translates("native_layer_norm")
def _layer_norm(call: Call, results: Results) -> Translation:
    return _forward("layer_norm", call, results, _axis(call), [])


@translates("native_layer_norm_backward")
def _layer_norm_backward(call: Call, results: Results) -> Translation:
    statistics = [call.arguments["mean"], call.arguments["rstd"]]
    return _backward("layer_norm_backward", call, statistics, results, _axis(call))


@translates("_fused_rms_norm")
def _rms_norm(call: Call, results: Results) -> Translation:
    x, shape, scale, epsilon = leading(call, 4)
    y, rstd = results
    if epsilon is None:
        epsilon = torch.finfo(working_dtype(x.dtype)).eps
    rstd = rstd.view(*x.shape[: -len(shape)], *[1] * len(shape))
    statistics = {"statistics": 1, "statistics_dtype": rstd.dtype}
    attributes = {**_axis(call), "epsilon": float(epsilon), **statistics}
    return Translation("rms_norm", [x, optional(scale)], [y, rstd], attributes, ["y", "rstd"])


@translates("_fused_rms_norm_backward")
def _rms_norm_backward(call: Call, results: Results) -> Translation:
    return _backward("rms_norm_backward", call, [call.arguments["rstd"]], results, _axis(call))


def _groups(call: Call) -> dict[str, Any]:
    given = call.arguments
    require(list(given["input"].shape[:2]) == [given["N"], given["C"]])
    return {"groups": given["group"]}


@translates("native_group_norm")
def _group_norm(call: Call, results: Results) -> Translation:
    return _forward("group_norm", call, results, _groups(call), [])


@translates("native_group_norm_backward")
def _group_norm_backward(call: Call, results: Results) -> Translation:
    statistics = [call.arguments["mean"], call.arguments["rstd"]]
    return _backward("group_norm_backward", call, statistics, results, _groups(call))
