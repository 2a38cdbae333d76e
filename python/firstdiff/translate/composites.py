"""PyTorch's composite functions. Those without the trait `composite` in operators.tsv are recorded
whole only by module hooks."""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.calls.composites import convolution_geometry
from firstdiff.tensors.dtypes import working_dtype
from firstdiff.translate.arguments import leading, require
from firstdiff.translate.pooling import window
from firstdiff.translate.registry import Results, Translation, translates


@translates("linear")
def _linear(call: Call, results: Results) -> Translation:
    x, weight, bias = leading(call, 3)
    # Otherwise the product is rounded to 16 bits before the bias is added.
    require(x.dim() == 2 or bias is None or x.element_size() >= 4)
    return Translation("matmul", [x, weight.t(), bias], results)


def _normalizing(call: Call) -> dict[str, Any]:
    """A kernel may keep the statistics in its operands' dtype, unless the parameters are wider."""
    dtypes = {tensor.dtype for _, tensor in call.tensors()}
    kept = dtypes.pop() if len(dtypes) == 1 else torch.float32
    return {"epsilon": float(call.arguments["eps"]), "statistics_dtype": kept}


@translates("batch_norm", "instance_norm")
def _batch_norm(call: Call, results: Results) -> Translation:
    x, scale, bias, mean, variance, trains = leading(call, 6)
    if not trains:
        epsilon = {"epsilon": float(call.arguments["eps"])}
        return Translation("batch_norm", [x, scale, bias, mean, variance], results, epsilon)
    if call.operator == "instance_norm":
        require(mean is None and variance is None)
        return Translation("instance_norm", [x, scale, bias], results, _normalizing(call))
    attributes = {**_normalizing(call), "momentum": call.arguments["momentum"], "statistics": 0}
    names = ["y", *call.written]
    return Translation("batch_norm_training", leading(call, 5), results, attributes, names)


@translates("layer_norm", "group_norm")
def _norm(call: Call, results: Results) -> Translation:
    x, extent, scale, bias = leading(call, 4)
    attributes = {"axis": -len(extent)} if call.operator == "layer_norm" else {"groups": extent}
    return Translation(
        call.operator, [x, scale, bias], results, {**attributes, **_normalizing(call)}
    )


@translates("rms_norm")
def _rms_norm(call: Call, results: Results) -> Translation:
    x, extent, scale, epsilon = leading(call, 4)
    epsilon = torch.finfo(working_dtype(x.dtype)).eps if epsilon is None else epsilon
    return Translation("rms_norm", [x, scale], results, {"axis": -len(extent), "epsilon": epsilon})


@translates(*[f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)])
def _convolution(call: Call, results: Results) -> Translation:
    given, (x, weight, bias), (y,) = call.arguments, leading(call, 3), results
    geometry = convolution_geometry(given)
    if x.dim() < weight.dim():
        x, y = x.unsqueeze(0), y.unsqueeze(0)
    op = "conv_transpose" if "output_padding" in given else "conv"
    return Translation(op, [x, weight, bias], [y], geometry)


def _with_four_axes(tensor: torch.Tensor) -> torch.Tensor:
    require(tensor.dim() <= 4)
    return tensor[(None,) * (4 - tensor.dim())]


@translates("scaled_dot_product_attention")
def _attention(call: Call, results: Results) -> Translation:
    given = call.arguments
    q, k, v, y = map(_with_four_axes, [*leading(call, 3), results[0]])
    require(given["dropout_p"] == 0 and k.shape[:2] == v.shape[:2])
    require(q.shape[:2] == y.shape[:2] and k.shape[0] == y.shape[0])
    attributes = {"causal": given["is_causal"]}
    if given["attn_mask"] is not None and given["attn_mask"].dtype == torch.bool:
        attributes["finite_mask"] = True  # For cuDNN, PyTorch 2.11 hides a key by adding -65504.
    if given["scale"] is not None:
        attributes["scale"] = float(given["scale"])
    return Translation("attention", [q, k, v, given["attn_mask"]], [y], attributes)


@translates("cross_entropy_loss", "nll_loss_nd")
def _cross_entropy(call: Call, results: Results) -> Translation:
    given, (x, targets, weights) = call.arguments, leading(call, 3)
    require(not targets.is_floating_point())
    attributes = {
        "reduction": ("none", "mean", "sum")[given["reduction"]],
        "ignore_index": given["ignore_index"],
        "label_smoothing": float(given.get("label_smoothing", 0)),
        "normalized": call.operator == "nll_loss_nd",
        "out_dtype": results[0].dtype,
    }
    targets = targets.view(()) if x.dim() == 1 else targets
    return Translation("cross_entropy", [x, targets, weights], results, attributes)


@translates("softmax", "log_softmax")
def _softmax(call: Call, results: Results) -> Translation:
    return Translation(call.operator, leading(call, 1), results, {"axis": call.arguments["dim"]})


@translates("avg_pool1d", "max_pool1d", "max_pool2d", "max_pool3d")
def _pool(call: Call, results: Results) -> Translation:
    given = {"divisor_override": None, **call.arguments}
    require(call.arguments["self"].dim() == int(call.operator[-2]) + 2)
    return Translation(call.operator[:-2], leading(call, 1), results, window(given))


@translates("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d")
def _adaptive_pool(call: Call, results: Results) -> Translation:
    x, sizes = leading(call, 2)
    require(x.dim() == len(sizes) + 2)
    return Translation("adaptive_avg_pool", [x], results, {"sizes": sizes})
