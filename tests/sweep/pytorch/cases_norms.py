"""Layer, RMS, group and batch norm and their gradients, one aten call to a layer."""

import math

import torch
from layers import Layer

aten = torch.ops.aten
# A mean far from 0 cancels; a small spread makes epsilon matter.
MEANS_AND_SPREADS = (*[(0, 1)] * 4, (3, 1), (100, 1), (1000, 1), (0, 0.003), (0, 30))
# Subnormals, and squares that underflow or overflow.
EXTREME_SPREADS = (1e-40, 1e-22, 1e-6, 1e4, 1e15, 1e20)


class Operands:
    """An input, its gradient, and parameters whose dtype may be wider, as under autocast."""

    def __init__(self, draw, shape, parameter_shape, may_mix, channels_last=False, top_mean=1000):
        self.draw = draw
        mean, spread = draw.pick(*MEANS_AND_SPREADS)
        mean = min(mean, top_mean)
        if draw.rng.random() < 0.1:
            mean, spread = 0, draw.pick(*EXTREME_SPREADS)
        self.x = draw.data(*shape, mean=mean, scale=spread)
        gradient_scale = draw.pick(0.01, 0.01, 1e-5, 1 / math.sqrt(math.prod(shape)))
        self.dy = draw.data(*shape, scale=gradient_scale, kind=draw.pick("normal", None))
        self.remark = f"mean {mean} spread {spread} dy {gradient_scale:.2g}"
        if draw.rng.random() < 0.05:
            name, value = draw.pick("x", "dy"), draw.pick(math.nan, math.inf)
            getattr(self, name).view(-1)[draw.rng.randrange(self.x.numel())] = value
            self.remark += f" {value} in {name}"
        if channels_last and len(shape) in (4, 5):
            layout = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
            self.x, self.dy = (t.contiguous(memory_format=layout) for t in (self.x, self.dy))
            self.remark += " channels last"
        mixed = may_mix and self.x.element_size() == 2 and draw.pick(True, True, False)
        self.dtype = torch.float32 if mixed else draw.dtype
        self.remark += " mixed" if mixed else ""
        self.shape = parameter_shape
        affine = mixed or draw.pick(True, True, False)
        self.scale = self.parameter(1) if affine else None
        self.bias = self.parameter(0) if affine else None
        self.epsilon = draw.pick(1e-5, 1e-5, 1e-6, 1e-3)
        self.mask = draw.pick(*[[True] * 3] * 3, [True, False, False], [False, True, True])
        self.mask = self.mask if affine else [True, False, False]

    def parameter(self, mean):
        values = torch.randn(self.shape, dtype=torch.float64) * self.draw.pick(0, 0.5, 0.5) + mean
        return values.to(self.draw.device, self.dtype)

    def forward(self, op, inputs, outputs, attributes, kernel="native"):
        kept = str(outputs[1].dtype).removeprefix("torch.")
        attributes = attributes | {"epsilon": self.epsilon, "statistics_dtype": kept}
        return Layer(op, [self.x, *inputs], list(outputs), attributes, kernel, self.remark)

    def backward(self, op, statistics, gradients, attributes, kernel="native"):
        mask = self.mask[: len(gradients)]
        return Layer(
            op,
            [self.dy, self.x, *statistics, self.scale],
            [gradient for gradient, wanted in zip(gradients, mask, strict=True) if wanted],
            attributes | {"gradients": [int(wanted) for wanted in mask]},
            kernel,
            self.remark,
        )


def row_shape(draw):
    small = [(64, 3), (7, 1), (2, 768), (4, 48, 64), (16, 771), (8192, 16), (3, 5, 40, 50)]
    large = [(4, 512, 768), (70000, 32), (64, 8192), (4, 300000), (1000, 1023)]
    shape = draw.pick(*small, *(large if draw.on_gpu else []))
    return shape, -2 if len(shape) == 4 else -1


def image_shape(draw):
    small = [(4, 8, 16, 16), (2, 32, 7, 7), (150, 8), (2, 8, 3), (2, 8, 4, 5, 6), (2, 8, 80, 80)]
    large = [(32, 8, 112, 112), (32, 128, 14, 14), (1, 32, 256, 256), (2048, 256), (8, 2048, 2, 2)]
    return draw.pick(*small, *(large if draw.on_gpu else []))


def layer_norm(draw):
    shape, axis = row_shape(draw)
    o = Operands(draw, shape, shape[axis:], may_mix=not draw.on_gpu)
    y, *saved = aten.native_layer_norm(o.x, o.shape, o.scale, o.bias, o.epsilon)
    gradients = aten.native_layer_norm_backward(o.dy, o.x, o.shape, *saved, o.scale, o.bias, o.mask)
    return [
        o.forward("layer_norm", [o.scale, o.bias], [y, *saved], {"axis": axis, "statistics": 1}),
        o.backward("layer_norm_backward", saved, gradients, {"axis": axis}),
    ]


def rms_norm(draw):
    """Only CUDA has fused kernels. On the CPU, both passes are made of simpler ops."""
    shape, axis = row_shape(draw)
    o = Operands(draw, shape, shape[axis:], may_mix=False)
    leaves = [t.clone().requires_grad_() for t in (o.x, o.scale) if t is not None]
    y, rstd = aten._fused_rms_norm(leaves[0], o.shape, (*leaves, None)[1], o.epsilon)
    rstd = rstd.detach().reshape(shape[:axis] + (1,) * -axis)
    if draw.on_gpu:
        gradients = aten._fused_rms_norm_backward(o.dy, o.x, o.shape, rstd, o.scale, o.mask[:2])
    else:
        gradients = (*torch.autograd.grad(y, leaves, o.dy), None)[:2]
    kernel = "fused" if draw.on_gpu else "composite"
    return [
        o.forward("rms_norm", [o.scale], [y, rstd], {"axis": axis, "statistics": 1}, kernel),
        o.backward("rms_norm_backward", [rstd], gradients, {"axis": axis}, kernel),
    ]


def group_norm(draw):
    shape = image_shape(draw)
    # CUDA's kernels take only contiguous tensors, and parameters of their dtype.
    last = not draw.on_gpu and draw.pick(True, False)
    # The CPU's channels-last kernel takes E[x^2] - mean^2. With a mean of 100 or more its outputs
    # can be many times too large, and the referee is right to object.
    o = Operands(draw, shape, shape[1:2], not draw.on_gpu, last, top_mean=20 if last else 1000)
    groups = draw.pick(1, 2, 4, shape[1])
    sizes = (*shape[:2], math.prod(shape[2:]), groups)
    y, *saved = aten.native_group_norm(o.x, o.scale, o.bias, *sizes, o.epsilon)
    gradients = aten.native_group_norm_backward(o.dy, o.x, *saved, o.scale, *sizes, o.mask)
    op, grouping = (
        ("instance_norm", {}) if groups == shape[1] else ("group_norm", {"groups": groups})
    )
    kernel = "channels last" if "channels last" in o.remark else "native"
    return [
        o.forward(op, [o.scale, o.bias], [y, *saved], grouping | {"statistics": 1}, kernel),
        o.backward(f"{op}_backward", saved, gradients, grouping, kernel),
    ]


def batch_norm(draw):
    shape = image_shape(draw)
    o = Operands(draw, shape, shape[1:2], may_mix=True, channels_last=draw.pick(True, False))
    old = [o.parameter(0), o.parameter(1).abs() + 0.1] if draw.pick(True, True, False) else []
    new = [t.clone() for t in old]
    running = new or [None, None]
    momentum = draw.pick(0.1, 0.01, 1.0)
    arguments = (o.x, o.scale, o.bias, *running, True, momentum, o.epsilon)
    cudnn_takes_it = o.scale is not None and o.scale.element_size() > 2 and o.epsilon >= 1e-5
    if draw.on_gpu and cudnn_takes_it and draw.dtype != torch.bfloat16 and draw.pick(1, 1, 0):
        kernel, o.mask = "cuDNN", [True] * 3
        y, *saved, reserve = aten.cudnn_batch_norm(*arguments)
        gradients = aten.cudnn_batch_norm_backward(
            o.x, o.dy, o.scale, *running, *saved, o.epsilon, reserve
        )
    else:
        kernel = "native"
        y, *saved = aten.native_batch_norm(*arguments)
        gradients = aten.native_batch_norm_backward(
            o.dy, o.x, o.scale, *running, *saved, True, o.epsilon, o.mask
        )
    inputs, outputs = [o.scale, o.bias, *old], [y, *saved, *new]
    layers = [
        o.forward("batch_norm_training", inputs, outputs, {"momentum": momentum}, kernel),
        o.backward("batch_norm_backward", saved, gradients, {}, kernel),
    ]
    if old:
        _, *saved = aten.native_batch_norm(o.x, o.scale, o.bias, *old, False, 0, o.epsilon)
        gradients = aten.native_batch_norm_backward(
            o.dy, o.x, o.scale, *old, *saved, False, o.epsilon, o.mask
        )
        attributes = {"training": 0, "epsilon": o.epsilon}
        layers.append(o.backward("batch_norm_backward", old, gradients, attributes, "eval"))
    return layers


def cases(draw):
    return draw.pick(layer_norm, rms_norm, group_norm, batch_norm, batch_norm)(draw)
