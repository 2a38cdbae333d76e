"""Matrix products and convolutions."""

from __future__ import annotations

from firstdiff.calls import Call
from firstdiff.translate.registry import Results, Translation, translates


@translates("mm", "bmm", "mv", "dot")
def _product(call: Call, results: Results) -> Translation:
    a, b = list(call.arguments.values())[:2]
    return Translation("matmul", [a, b], results, {"out_dtype": results[0].dtype})


@translates("convolution")
def _convolution(call: Call, results: Results) -> Translation:
    given = call.arguments
    attributes = {
        "strides": given["stride"],
        "pads": given["padding"],
        "dilations": given["dilation"],
        "groups": given["groups"],
    }
    if given["transposed"]:
        attributes["output_padding"] = given["output_padding"]
    op = "conv_transpose" if given["transposed"] else "conv"
    return Translation(op, [given["input"], given["weight"], given["bias"]], results, attributes)
