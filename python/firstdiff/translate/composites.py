"""Operators that only module hooks record whole. A dispatch mode sees their parts instead."""

from __future__ import annotations

from firstdiff.calls.call import Call
from firstdiff.translate.arguments import leading, require
from firstdiff.translate.pooling import window
from firstdiff.translate.registry import Results, Translation, translates


@translates("linear")
def _linear(call: Call, results: Results) -> Translation:
    x, weight, bias = leading(call, 3)
    # Otherwise the product is rounded to 16 bits before the bias is added.
    require(x.dim() == 2 or bias is None or x.element_size() >= 4)
    return Translation("matmul", [x, weight.t(), bias], results)


@translates("batch_norm")
def _batch_norm(call: Call, results: Results) -> Translation:
    given = call.arguments
    attributes = {"epsilon": float(given["eps"])}
    if not given["training"]:
        return Translation("batch_norm", leading(call, 5), results, attributes)
    attributes.update(momentum=given["momentum"], statistics=0)
    names = ["y", "running_mean", "running_var"]
    return Translation("batch_norm_training", leading(call, 5), results, attributes, names)


@translates("layer_norm", "group_norm")
def _norm(call: Call, results: Results) -> Translation:
    x, extent, scale, bias, epsilon = leading(call, 5)
    attributes = {"axis": -len(extent)} if call.operator == "layer_norm" else {"groups": extent}
    return Translation(
        call.operator, [x, scale, bias], results, {**attributes, "epsilon": float(epsilon)}
    )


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
