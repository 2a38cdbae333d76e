"""Maximum and average pooling, forward and backward."""

import torch
from layers import Layer

aten = torch.ops.aten
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def kernels(name, x, forward_suffix=""):
    name = f"{name}{x.dim() - 2}d{forward_suffix}"
    return getattr(aten, name), getattr(aten, f"{name}_backward")


def upstream(draw, y):
    return torch.empty_like(y).copy_(draw.data(*y.shape))


def window(draw, axes):
    kernel = [draw.pick(2, 3, 3) for _ in range(axes)]
    return {
        "kernel": kernel,
        "strides": [draw.pick(1, 2, 2, 3) for _ in kernel],
        "pads": [draw.pick(0, 1) for _ in kernel],
        "ceil_mode": draw.pick(0, 0, 1),
    }


def maximum_layers(op, x, results, dy, dx, attributes):
    attributes = attributes | {"plane_indices": 1}
    return [
        Layer(op, [x], list(results), attributes | {"indices": 1}),
        Layer(f"{op}_backward", [dy, x, results[1]], [dx], attributes),
    ]


def average_layers(op, x, y, dy, dx, attributes):
    return [Layer(op, [x], [y], attributes), Layer(f"{op}_backward", [dy, x], [dx], attributes)]


def maximum(draw, x):
    """Constant data, data after ReLU and 16-bit data all have ties."""
    forward, backward = kernels("max_pool", x, "_with_indices")
    attributes = window(draw, x.dim() - 2) | {"dilations": [draw.pick(1, 1, 2)] * (x.dim() - 2)}
    settings = [attributes[name] for name in ("kernel", "strides", "pads", "dilations")]
    settings.append(bool(attributes["ceil_mode"]))
    y, indices = forward(x, *settings)
    dy = upstream(draw, y)
    dx = backward(dy, x, *settings, indices)
    return maximum_layers("max_pool", x, (y, indices), dy, dx, attributes)


def average(draw, x):
    forward, backward = kernels("avg_pool", x)
    attributes = window(draw, x.dim() - 2)
    attributes |= {"count_include_pad": draw.pick(0, 1), "divisor_override": draw.pick(0, 0, 5)}
    # On a GPU, PyTorch 2.11's channels-last avg_pool2d_backward is wrong if there is padding
    # (pytorch/pytorch#188344). That is a fault to be found, and no healthy case.
    if draw.on_gpu and x.dim() == 4 and any(attributes["pads"]):
        x = x.clone(memory_format=torch.contiguous_format)
    settings = [attributes[name] for name in ("kernel", "strides", "pads")]
    settings += [bool(attributes[name]) for name in ("ceil_mode", "count_include_pad")]
    settings.append(attributes["divisor_override"] or None)
    y = forward(x, *settings)
    dy = upstream(draw, y)
    return average_layers("avg_pool", x, y, dy, backward(dy, x, *settings), attributes)


def adaptive_sizes(draw, x):
    return [draw.pick(1, 3, 7, 12) for _ in x.shape[2:]]


def adaptive_maximum(draw, x):
    forward, backward = kernels("adaptive_max_pool", x)
    sizes = adaptive_sizes(draw, x)
    y, indices = forward(x, sizes)
    dy = upstream(draw, y)
    dx = backward(dy, x, indices)
    return maximum_layers("adaptive_max_pool", x, (y, indices), dy, dx, {"sizes": sizes})


def adaptive_average(draw, x):
    forward, backward = kernels("_adaptive_avg_pool", x)
    sizes = adaptive_sizes(draw, x)
    y = forward(x, sizes)
    dy = upstream(draw, y)
    return average_layers("adaptive_avg_pool", x, y, dy, backward(dy, x), {"sizes": sizes})


def cases(draw):
    pool = draw.pick(maximum, maximum, average, average, adaptive_maximum, adaptive_average)
    # The CPU has no 16-bit avg_pool3d, and its adaptive one sums in 16 bits, which is `precision`.
    flat = pool in (average, adaptive_average) and not draw.on_gpu and draw.dtype.itemsize == 2
    shapes = [(2, 3, 6, 6), (2, 16, 17, 14), *([] if flat else [(1, 4, 7, 8, 9)])]
    x = draw.data(*draw.pick(*shapes, *([(4, 64, 56, 56)] if draw.on_gpu else [])))
    layout = draw.pick(torch.contiguous_format, CHANNELS_LAST[x.dim()])
    layers = pool(draw, x.contiguous(memory_format=layout))
    for layer in layers:
        layer.kernel = "" if layer.inputs[0].is_contiguous() else "channels last"
    return layers
