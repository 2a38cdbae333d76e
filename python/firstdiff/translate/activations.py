"""Functions of one element, softmax, and their gradients."""

from __future__ import annotations

import math

import torch

from firstdiff.calls.call import Call
from firstdiff.translate.arguments import as_dtype, base_name, leading, require
from firstdiff.translate.registry import Results, Translation, translates, with_in_place

_SAME_NAME = (
    "relu sigmoid tanh silu mish neg abs sign floor ceil round reciprocal sqrt rsqrt exp expm1"
    " log log1p erf sin cos"
)
_FUNCTIONS = {**{name: name for name in _SAME_NAME.split()}, "hardswish": "hard_swish"}
_WITH_PLAIN_GRADIENT = ("gelu", "silu", "mish", "sigmoid", "tanh", "hardswish", "hardsigmoid")


@translates(*with_in_place(*_FUNCTIONS))
def _function(call: Call, results: Results) -> Translation:
    require(not call.arguments.get("decimals"))
    x = as_dtype(call.arguments["self"], results[0].dtype)
    return Translation(_FUNCTIONS[base_name(call)], [x], results)


@translates(*with_in_place("gelu"))
def _gelu(call: Call, results: Results) -> Translation:
    approximate = call.arguments.get("approximate", "none")
    return Translation("gelu", leading(call, 1), results, {"approximate": approximate})


@translates(*with_in_place("leaky_relu", "celu"))
def _with_alpha(call: Call, results: Results) -> Translation:
    x, alpha = leading(call, 2)
    return Translation(base_name(call), [x], results, {"alpha": float(alpha)})


@translates(*with_in_place("elu"))
def _elu(call: Call, results: Results) -> Translation:
    x, alpha, scale, input_scale = leading(call, 4)
    require(input_scale == 1)
    if scale == 1:
        return Translation("elu", [x], results, {"alpha": float(alpha)})
    return Translation("selu", [x], results, {"alpha": float(alpha), "gamma": float(scale)})


@translates(*with_in_place("hardsigmoid"))
def _hard_sigmoid(call: Call, results: Results) -> Translation:
    return Translation("hard_sigmoid", leading(call, 1), results, {"alpha": 1 / 6})


@translates("softplus", "softplus_backward")
def _softplus(call: Call, results: Results) -> Translation:
    *inputs, beta, threshold = leading(call, 3 if call.operator == "softplus" else 4)
    # Above the threshold PyTorch gives x, which is off by exp(-x).
    require(beta == 1 and threshold >= -math.log(torch.finfo(inputs[0].dtype).eps))
    return Translation(call.operator, inputs, results)


@translates("threshold_backward")
def _relu_backward(call: Call, results: Results) -> Translation:
    dy, x, threshold = leading(call, 3)
    return Translation("relu_backward", [dy, x], results, {"threshold": float(threshold)})


@translates("hardtanh_backward")
def _clip_backward(call: Call, results: Results) -> Translation:
    dy, x, low, high = leading(call, 4)
    return Translation("clip_backward", [dy, x], results, {"min": float(low), "max": float(high)})


@translates("leaky_relu_backward")
def _leaky_relu_backward(call: Call, results: Results) -> Translation:
    dy, x, slope = leading(call, 3)
    return Translation(call.operator, [dy, x], results, {"alpha": float(slope)})


@translates("elu_backward")
def _elu_backward(call: Call, results: Results) -> Translation:
    dy, alpha, scale, input_scale, from_result, x = leading(call, 6)
    require(input_scale == 1)
    attributes = {"alpha": float(alpha), "gamma": float(scale), "from_result": from_result}
    return Translation(call.operator, [dy, x], results, attributes)


@translates(*[f"{name}_backward" for name in _WITH_PLAIN_GRADIENT])
def _function_backward(call: Call, results: Results) -> Translation:
    attributes = {name: value for name, value in call.arguments.items() if name == "approximate"}
    return Translation(
        call.operator.replace("hard", "hard_"), leading(call, 2), results, attributes
    )


@translates(
    "_softmax",
    "_safe_softmax",
    "_log_softmax",
    "_softmax_backward_data",
    "_log_softmax_backward_data",
)
def _softmax(call: Call, results: Results) -> Translation:
    backward = "backward" in call.operator
    op = "log_" * ("log" in call.operator) + "softmax" + "_backward" * backward
    inputs = leading(call, 2 if backward else 1)
    dtype = results[0].dtype
    # With `dtype`, the operand is converted first, which must not round it.
    require(backward or torch.promote_types(inputs[0].dtype, dtype) == dtype)
    return Translation(op, inputs, results, {"axis": call.arguments["dim"], "out_dtype": dtype})
