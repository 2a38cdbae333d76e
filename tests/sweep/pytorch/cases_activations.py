"""Functions of one element, whose formulas differ between libraries."""

import torch
from layers import Layer
from torch.nn import functional

FUNCTIONS = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "silu": functional.silu,
    "mish": functional.mish,
    "elu": functional.elu,
    "softplus": lambda x: functional.softplus(x, threshold=40),  # 20 is too low for float64.
    "hard_swish": functional.hardswish,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "sin": torch.sin,
}
GRADIENTS = {
    "relu": lambda dy, x: torch.ops.aten.threshold_backward(dy, x, 0),
    "gelu": torch.ops.aten.gelu_backward,
    "silu": torch.ops.aten.silu_backward,
    "sigmoid": torch.ops.aten.sigmoid_backward,
    "tanh": torch.ops.aten.tanh_backward,
}


def cases(draw):
    op = draw.pick("gelu", "gelu", *FUNCTIONS)
    if op == "hard_swish" and draw.on_gpu and draw.dtype == torch.float64:
        return []  # That kernel has a float32 1/6, which is rightly `precision`.
    x = draw.data(4, 1000, scale=draw.pick(0.01, 1, 3), mean=draw.pick(0, 0, -5))
    attributes = {"approximate": draw.pick("none", "tanh")} if op == "gelu" else {}
    y = FUNCTIONS[op](x, **attributes)
    layers = [Layer(op, [x], [y], attributes)]
    if op in GRADIENTS:
        dy = draw.data(*x.shape, scale=draw.pick(1e-4, 1))
        operands = [dy, x if op in ("gelu", "silu") else y]
        dx = GRADIENTS[op](*operands, **attributes)
        layers.append(Layer(f"{op}_backward", operands, [dx], attributes))
    return layers
