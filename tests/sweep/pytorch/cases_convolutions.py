"""Convolutions, plain and transposed, forward and backward."""

import math

import torch
from layers import Layer

aten = torch.ops.aten
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def geometry(draw, axes):
    """The kernel's size and the attributes. Half are the usual ones, where Winograd may run."""
    if draw.pick(True, False):
        size = draw.pick(1, 3, 3, 3, 5 if axes < 3 else 3)
        return [size] * axes, [1] * axes, [1] * axes, [size // 2] * axes
    kernel = [draw.pick(1, 2, 3, 4, 7 if axes < 3 else 3) for _ in range(axes)]
    strides = [draw.pick(1, 2, 2, 3) for _ in kernel]
    dilations = [draw.pick(1, 1, 1, 2) for _ in kernel]
    return kernel, strides, dilations, [draw.pick(0, size // 2) for size in kernel]


def sizes(draw, axes):
    """The batch, the groups, the channels in and out of a group, and a side of the image."""
    large = draw.on_gpu and draw.pick(True, False)
    groups = draw.pick(1, 1, 1, 2, 32 if large else 8)
    if groups > 2:  # Depthwise.
        channels, filters = 1, draw.pick(1, 1, 2)
    elif large:
        channels, filters = draw.pick(3, 32, 64), draw.pick(32, 64)
    else:
        channels, filters = draw.pick(1, 3, 8, 16), draw.pick(2, 8, 16)
    sides = ((300, 2000), (7, 14, 28, 56), (6, 12)) if large else ((20, 200), (2, 7, 18), (3, 6))
    batch = draw.pick(8, 32) if large else draw.pick(1, 2, 6)
    return batch, groups, channels, filters, draw.pick(*sides[axes - 1])


def upstream(draw, shape):
    """Behind a batch norm each channel's gradient adds up to 0, and so does the bias gradient."""
    dy = draw.data(*shape, kind=draw.pick("normal", None))
    if draw.kind == "constant" or draw.pick(True, True, False):
        return dy
    mean = dy.double().mean([0, *range(2, len(shape))], keepdim=True)
    return (dy.double() - mean).to(dy.dtype)


def cases(draw):
    axes = draw.pick(1, 2, 2, 2, 2, 3)
    kernel, strides, dilations, pads = geometry(draw, axes)
    batch, groups, channels, filters, side = sizes(draw, axes)
    transposed = draw.pick(False, False, False, True)
    if transposed:
        side = min(side, 28 if axes < 3 else 6)
    image = [max(side, (k - 1) * d + 1) for k, d in zip(kernel, dilations, strict=True)]
    extra = [
        draw.rng.randrange(max(pair)) if transposed else 0
        for pair in zip(strides, dilations, strict=True)
    ]
    pair = (channels * groups, filters) if transposed else (filters * groups, channels)
    x = draw.data(batch, channels * groups, *image)
    w = draw.data(*pair, *kernel, scale=1 / math.sqrt(channels * math.prod(kernel)))
    bias = draw.pick(None, draw.data(filters * groups, kind="normal"))
    layout = draw.pick(torch.contiguous_format, CHANNELS_LAST.get(x.dim(), torch.contiguous_format))
    x, w = x.contiguous(memory_format=layout), w.contiguous(memory_format=layout)

    torch.backends.cudnn.benchmark = draw.pick(False, True)
    settings = (strides, pads, dilations, transposed, extra, groups)
    kernel_name = torch._C._select_conv_backend(x, w, bias, *settings).name
    if not kernel_name.isalnum():  # Python lacks the names of some.
        kernel_name = "other"
    y = aten.convolution(x, w, bias, *settings)
    dy = upstream(draw, y.shape).contiguous(memory_format=layout)
    wanted = draw.pick([1, 1, 1], [1, 1, 1], [1, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 0])
    gradients = aten.convolution_backward(
        dy, x, w, [y.shape[1]], *settings, [bool(flag) for flag in wanted]
    )
    gradients = [gradient for gradient, flag in zip(gradients, wanted, strict=True) if flag]

    forward = {"strides": strides, "dilations": dilations, "pads": pads, "groups": groups}
    if transposed:
        forward["output_padding"] = extra
    backward = forward | {"transposed": int(transposed), "gradients": wanted}
    remark = f"{layout}{' benchmark' if torch.backends.cudnn.benchmark else ''}"
    notes = {"kernel": kernel_name, "remark": remark, "tf32": draw.tf32}
    return [
        Layer("conv_transpose" if transposed else "conv", [x, w, bias], [y], forward, **notes),
        Layer("conv_backward", [dy, x, w], gradients, backward, **notes),
    ]
