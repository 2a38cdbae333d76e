"""Softmax and its logarithm, forward and backward."""

import torch
from layers import Layer

aten = torch.ops.aten


def loss_gradient(y, axis, classes):
    """What cross-entropy sends back: zero for all classes but the right one."""
    return torch.zeros_like(y).scatter_(axis, classes, -y.shape[axis] / y.numel())


def cases(draw):
    op = draw.pick("softmax", "log_softmax")
    shape, axis = draw.pick(
        ((64, 10), 1),
        ((2, 4, 48, 48), 3),
        ((16, 1000), 1),
        ((32 if draw.on_gpu else 2, 50257), 1),
        ((2, 21, 12, 12), 1),
        ((1500, 8), 0),
    )
    x = draw.data(*shape, scale=draw.pick(0.1, 1, 5), mean=draw.pick(0, 0, -100))
    classes = torch.randint_like(x.narrow(axis, 0, 1), shape[axis], dtype=torch.int64)
    remark = draw.pick("", "", "masked", "right class ahead by 18")
    if remark == "masked":
        hidden = (torch.rand_like(x) < 0.5).scatter_(axis, classes, False)
        x = x.masked_fill(hidden, draw.pick(-torch.inf, torch.finfo(x.dtype).min))
    elif remark:
        x = x.scatter(axis, classes, x.amax(axis, keepdim=True) + 18)

    # Only CUDA has the kernels from float16 to float32 and back, which autocast uses.
    widen = draw.on_gpu and draw.dtype == torch.float16 and draw.pick(True, False)
    y = getattr(aten, f"_{op}")(x, axis, widen)
    if draw.pick(True, False):
        dy = loss_gradient(y, axis, classes)
    else:
        dy = draw.data(*shape, scale=draw.pick(1e-3, 0.1)).to(y.dtype)
    dx = getattr(aten, f"_{op}_backward_data")(dy, y, axis, x.dtype)
    forward = {"axis": axis} | ({"out_dtype": "float32"} if widen else {})
    backward = {"axis": axis} | ({"out_dtype": "float16"} if widen else {})
    return [
        Layer(op, [x], [y], forward, remark=remark),
        Layer(f"{op}_backward", [dy, y], [dx], backward, remark=remark),
    ]
