"""Maximum and average pooling, plain and adaptive, and their gradients."""

from __future__ import annotations

from typing import Any

from firstdiff.calls.call import Call
from firstdiff.translate.registry import Results, Translation, translates

_OPS = {
    "max_pool{}d_with_indices": "max_pool",
    "avg_pool{}d": "avg_pool",
    "adaptive_max_pool{}d": "adaptive_max_pool",
    "_adaptive_avg_pool{}d": "adaptive_avg_pool",
}
_OPS_AND_AXES = {
    operator.format(axes) + suffix: (op + suffix, axes)
    for operator, op in _OPS.items()
    for axes in (2, 3)
    for suffix in ("", "_backward")
}


def window(given: dict[str, Any]) -> dict[str, Any]:
    attributes = {
        "kernel": given["kernel_size"],
        "strides": given["stride"] or given["kernel_size"],
        "pads": given["padding"] or 0,
        "dilations": given.get("dilation") or 1,
        "ceil_mode": given["ceil_mode"],
    }
    if "count_include_pad" in given:
        attributes["count_include_pad"] = given["count_include_pad"]
        attributes["divisor_override"] = given["divisor_override"] or 0
    return attributes


@translates(*_OPS_AND_AXES)
def _pool(call: Call, results: Results) -> Translation:
    given = call.arguments
    op, axes = _OPS_AND_AXES[call.operator]
    backward = op.endswith("backward")
    inputs = [given["grad_output"], given["self"]] if backward else [given["self"]]
    pooled = inputs[0] if backward else results[0]
    attributes: dict[str, Any]
    attributes = {"sizes": list(pooled.shape[-axes:])} if "adaptive" in op else window(given)
    if "max" in op:
        attributes["plane_indices"] = 1
        if backward:
            inputs.append(given["indices"])
        else:
            attributes["indices"] = 1
    if given["self"].dim() == axes + 1:
        inputs, results = ([tensor.unsqueeze(0) for tensor in side] for side in (inputs, results))
    return Translation(op, inputs, results, attributes)
