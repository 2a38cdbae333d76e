"""The aten call that a stock module makes, in a form that every release from 1.7 on accepts."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import nn

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call

_Maker = Callable[[Any, torch.Tensor], Call]


def _each(value: Any, rank: int) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value] * rank


def _convolution(module: Any, x: torch.Tensor) -> Call:
    if module.padding_mode != "zeros" or isinstance(module.padding, str):
        raise UnsupportedError("its padding is not a given number of zeros")
    if x.dim() != module.weight.dim():
        raise UnsupportedError("its input has no batch axis")
    names = ["weight", "bias", "stride", "padding", "dilation", "transposed", "output_padding"]
    return Call("aten::convolution", {"input": x, **_attributes(module, [*names, "groups"])})


def _linear(module: Any, x: torch.Tensor) -> Call:
    return Call("aten::linear", {"input": x, "weight": module.weight, "bias": module.bias})


def _batch_norm(module: Any, x: torch.Tensor) -> Call:
    tracked = module.running_mean is not None and (
        module.track_running_stats or not module.training
    )
    updates = module.training and tracked
    momentum = module.momentum
    if momentum is None:  # A plain average over the batches so far.
        momentum = 1 / (int(module.num_batches_tracked) + 1) if updates else 0
    arguments = {
        "input": x,
        **_attributes(module, ["weight", "bias"]),
        "running_mean": module.running_mean if tracked else None,
        "running_var": module.running_var if tracked else None,
        "training": module.training or not tracked,
        "momentum": float(momentum),
        "eps": module.eps,
        "cudnn_enabled": torch.backends.cudnn.enabled,
    }
    written = ["running_mean", "running_var"] if updates else []
    return Call("aten::batch_norm", arguments, written=written)


def _norm(operator: str, extent: str) -> _Maker:
    names = [extent, "weight", "bias", "eps"]
    return lambda module, x: Call(f"aten::{operator}", {"input": x, **_attributes(module, names)})


def _pool(operator: str, rank: int, *options: str) -> _Maker:
    def make(module: Any, x: torch.Tensor) -> Call:
        if getattr(module, "return_indices", False):
            raise UnsupportedError("it returns indices")
        arguments = _attributes(module, ["kernel_size", "stride", "padding", *options])
        for name in {"kernel_size", "stride", "padding", "dilation"} & set(arguments):
            arguments[name] = _each(arguments[name], rank)
        return Call(f"aten::{operator}{rank}d", {"self": x, **arguments})

    return make


def _adaptive_average(rank: int) -> _Maker:
    def make(module: Any, x: torch.Tensor) -> Call:
        asked = zip(_each(module.output_size, rank), x.shape[-rank:])
        sizes = [kept if size is None else size for size, kept in asked]
        return Call(f"aten::adaptive_avg_pool{rank}d", {"self": x, "output_size": sizes})

    return make


def _softmax(operator: str) -> _Maker:
    def make(module: Any, x: torch.Tensor) -> Call:
        if module.dim is None:
            raise UnsupportedError("it names no dim")
        return Call(f"aten::{operator}.int", {"self": x, "dim": module.dim})

    return make


def _activation(operator: str, *names: str, **fixed: int) -> _Maker:
    def make(module: Any, x: torch.Tensor) -> Call:
        arguments = {"self": x, **_attributes(module, list(names)), **fixed}
        if getattr(module, "inplace", False):
            return Call(f"aten::{operator}_", arguments, written=["self"])
        return Call(f"aten::{operator}", arguments)

    return make


def _gelu(module: Any, x: torch.Tensor) -> Call:
    form = getattr(module, "approximate", "none")
    keywords = set() if form == "none" else {"approximate"}
    arguments = {"self": x, "approximate": form}
    return Call("aten::gelu", arguments, given={"self", *keywords}, keywords=keywords)


def _embedding(module: Any, x: torch.Tensor) -> Call:
    if module.max_norm is not None:
        raise UnsupportedError("it has a max_norm")
    return Call("aten::embedding", {"weight": module.weight, "indices": x})


def _attributes(module: Any, names: list[str]) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names}


def _makers() -> dict[type, _Maker]:
    makers: dict[str, _Maker] = {
        "Linear": _linear,
        "LayerNorm": _norm("layer_norm", "normalized_shape"),
        "GroupNorm": _norm("group_norm", "num_groups"),
        "Softmax": _softmax("softmax"),
        "LogSoftmax": _softmax("log_softmax"),
        "Embedding": _embedding,
        "GELU": _gelu,
        "ELU": _activation("elu", "alpha", scale=1, input_scale=1),
        "Hardtanh": _activation("hardtanh", "min_val", "max_val"),
        "ReLU6": _activation("hardtanh", "min_val", "max_val"),
        "LeakyReLU": _activation("leaky_relu", "negative_slope"),
        "Softplus": _activation("softplus", "beta", "threshold"),
    }
    for name in ("ReLU", "Sigmoid", "Tanh", "SiLU", "Mish", "Hardsigmoid", "Hardswish"):
        makers[name] = _activation(name.lower())
    for rank in (1, 2, 3):
        averaging = ("ceil_mode", "count_include_pad", *["divisor_override"] * (rank > 1))
        makers[f"Conv{rank}d"] = makers[f"ConvTranspose{rank}d"] = _convolution
        makers[f"BatchNorm{rank}d"] = _batch_norm
        makers[f"MaxPool{rank}d"] = _pool("max_pool", rank, "dilation", "ceil_mode")
        makers[f"AvgPool{rank}d"] = _pool("avg_pool", rank, *averaging)
        makers[f"AdaptiveAvgPool{rank}d"] = _adaptive_average(rank)
    return {getattr(nn, name): make for name, make in makers.items() if hasattr(nn, name)}


_MAKERS = _makers()  # By exact type: a subclass may compute anything.


def call_of(module: nn.Module, inputs: tuple[Any, ...]) -> Call:
    """Raises UnsupportedError unless it is certain what the module is about to do."""
    if type(module) not in _MAKERS or "forward" in vars(module):
        raise UnsupportedError("it is not among the known types")
    if module._forward_pre_hooks:  # They run after firstdiff's hook.
        raise UnsupportedError("a hook of its own may change its input or its weights")
    if len(inputs) != 1 or not isinstance(inputs[0], torch.Tensor):
        raise UnsupportedError("it was not called with one tensor, by position")
    on_cpu = getattr(torch, "is_autocast_cpu_enabled", bool)
    if torch.is_autocast_enabled() if inputs[0].is_cuda else on_cpu():
        raise UnsupportedError("autocast may change its operands")
    return _MAKERS[type(module)](module, inputs[0])


def check_result(call: Call, result: torch.Tensor) -> None:
    """Hooks see no keywords, and a transposed convolution's `output_size=` changes its call."""
    if not call.arguments.get("transposed"):
        return
    x, weight, _, *options = list(call.arguments.values())[:6]
    axes = zip(x.shape[2:], weight.shape[2:], *options, call.arguments["output_padding"])
    sizes = [
        (n - 1) * step - 2 * pad + gap * (k - 1) + 1 + more for n, k, step, pad, gap, more in axes
    ]
    if list(result.shape[2:]) != sizes:
        raise UnsupportedError("module hooks cannot see its output_size")
