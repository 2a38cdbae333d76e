"""Functions of one element, whose formulas differ between libraries."""

import torch
from layers import Layer
from torch.nn import functional

FUNCTIONS = {
    "gelu": functional.gelu,
    "silu": functional.silu,
    "mish": functional.mish,
    "elu": functional.elu,
    "softplus": functional.softplus,
    "hard_swish": functional.hardswish,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "sin": torch.sin,
}


def cases(draw):
    op = draw.pick("gelu", "gelu", *FUNCTIONS)
    x = draw.data(4, 1000, scale=draw.pick(0.01, 1, 3), mean=draw.pick(0, 0, -5))
    attributes = {"approximate": draw.pick("none", "tanh")} if op == "gelu" else {}
    return [Layer(op, [x], [FUNCTIONS[op](x, **attributes)], attributes)]
