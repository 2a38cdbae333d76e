"""Matrix products and convolutions."""

from __future__ import annotations

from typing import Any

from firstdiff.calls.call import Call
from firstdiff.translate.arguments import leading, optional, require
from firstdiff.translate.registry import Results, Translation, gradients, translates, with_in_place


@translates("mm", "bmm", "mv", "dot")
def _product(call: Call, results: Results) -> Translation:
    return Translation("matmul", leading(call, 2), results, {"out_dtype": results[0].dtype})


@translates(*with_in_place("addmm", "baddbmm", "addmv"))
def _product_and_sum(call: Call, results: Results) -> Translation:
    c, a, b = leading(call, 3)
    attributes = {name: float(call.arguments[name]) for name in ("alpha", "beta")}
    require(attributes["alpha"] != 0)  # BLAS then ignores NaN in the factors.
    require(a.shape[-1] > 0)  # Without terms, a 16-bit kernel may round beta.
    return Translation("matmul", [a, b, c], results, {**attributes, "out_dtype": results[0].dtype})


def _geometry(call: Call, transposed: bool) -> dict[str, Any]:
    given = call.arguments
    attributes = {
        "strides": given["stride"] or 1,
        "pads": given["padding"] or 0,
        "dilations": given["dilation"] or 1,
        "groups": given["groups"],
    }
    return (
        {**attributes, "output_padding": given["output_padding"] or 0} if transposed else attributes
    )


@translates("convolution", "_convolution", "cudnn_convolution", "cudnn_convolution_transpose")
def _convolution(call: Call, results: Results) -> Translation:
    transposed = call.arguments.get("transposed", call.operator.endswith("transpose"))
    inputs = [*leading(call, 2), optional(call.arguments.get("bias"))]
    op = "conv_transpose" if transposed else "conv"
    return Translation(op, inputs, results, _geometry(call, transposed))


@translates("convolution_backward")
def _convolution_backward(call: Call, results: Results) -> Translation:
    transposed = call.arguments["transposed"]
    wanted = dict(zip(("dx", "dw", "dbias"), call.arguments["output_mask"]))
    attributes = {**_geometry(call, transposed), "transposed": transposed}
    return gradients("conv_backward", leading(call, 3), results, wanted, attributes)
