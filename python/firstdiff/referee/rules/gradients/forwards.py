"""The forward pass of a backward operator, rebuilt from the backward operator's arguments."""

from __future__ import annotations

import functools
from typing import Any, Callable, Dict, NamedTuple, Sequence

import torch

from firstdiff.calls.call import Call
from firstdiff.calls.invoke import invoke
from firstdiff.calls.operator_table import OPERATORS
from firstdiff.referee.rules.gradients.derivatives import Function

Arguments = Dict[str, Any]


class Forward(NamedTuple):
    """`functions` has one entry for each gradient."""

    functions: Sequence[Function]
    # Computes, without rounding, the forward results that the backward operator takes.
    saved: Callable[[], Arguments] | None = None
    compared: Sequence[str] = ()  # The gradient only compares these, so they add no error.


def gradients(depend_on_dtype: bool) -> list[str]:
    """The operators whose rows name a forward pass."""
    rows = ((name, row.traits) for name, row in OPERATORS.items() if "forward" in row.traits)
    return [name for name, traits in rows if ("own_dtype" in traits) == depend_on_dtype]


def _has_default(argument: Any) -> bool:
    return argument.default_value is not None or str(argument.type).startswith("Optional")


@functools.lru_cache(maxsize=None)
def _schema_for(operator: str, names: tuple[str, ...]) -> Any:
    """The overload that takes most of these arguments, and needs no other."""
    fitting = [
        schema
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{operator}")
        if all(it.name in names or _has_default(it) for it in schema.arguments)
    ]
    return max(fitting, key=lambda schema: sum(it.name in names for it in schema.arguments))


def call_by_name(operator: str, arguments: Arguments) -> list[Any]:
    """Arguments that the operator does not have are ignored."""
    schema = _schema_for(operator, tuple(arguments))
    taken = {it.name: arguments.get(it.name, it.default_value) for it in schema.arguments}
    keywords = {it.name for it in schema.arguments if getattr(it, "kwarg_only", False)}
    name = f"aten::{operator}.{schema.overload_name}".rstrip(".")
    return invoke(Call(name, taken, keywords=keywords))


def _varying(operator: str, given: Arguments, name: str) -> Callable[[torch.Tensor], Any]:
    return lambda operand: call_by_name(operator, {**given, name: operand})[0]


def _smooth(operator: str, given: Arguments, name: str = "self") -> Function:
    return Function(_varying(operator, given, name), given[name])


_Adapter = Callable[[str, Arguments], Forward]
_ADAPTERS: dict[str, _Adapter] = {}


def _adapts(*operators: str) -> Callable[[_Adapter], _Adapter]:
    def register(adapter: _Adapter) -> _Adapter:
        _ADAPTERS.update(dict.fromkeys(operators, adapter))
        return adapter

    return register


def forward_of(operator: str, given: Arguments) -> Forward:
    """`operator` is the forward one. If the gradient does not take its operand, it is linear."""
    return _ADAPTERS.get(operator, _of_self if "self" in given else _linear)(operator, given)


def _of_self(operator: str, given: Arguments) -> Forward:
    return Forward([_smooth(operator, given)])


@_adapts(
    *(f"{kind}_pad{axes}d" for kind in ("reflection", "replication") for axes in (1, 2, 3)),
    *("avg_pool2d", "avg_pool3d", "im2col"),
)
def _linear(operator: str, given: Arguments) -> Forward:
    return Forward([Function(_varying(operator, given, "self"), None)])


@_adapts("unfold")
def _unfold(operator: str, given: Arguments) -> Forward:
    window = given["dim"], given["size"], given["step"]
    return Forward([Function(lambda operand: operand.unfold(*window), None)])


@_adapts("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_average(operator: str, given: Arguments) -> Forward:
    size = given["grad_output"].shape[-3 if "3d" in operator else -2 :]
    return _linear(operator, {**given, "output_size": size})


@_adapts(
    *(f"max_pool{axes}d_with_indices" for axes in (2, 3)),
    *(f"{kind}_max_pool{axes}d" for kind in ("adaptive", "fractional") for axes in (2, 3)),
)
def _maximum(operator: str, given: Arguments) -> Forward:
    """With the recorded indices deciding any ties, the forward pass is a linear gather."""
    indices, first = given["indices"].long(), -3 if "3d" in operator else -2
    taken = indices.flatten(first)

    def at(operand: torch.Tensor) -> torch.Tensor:
        lines = operand.flatten(first)
        inside = taken.clamp(0, lines.shape[-1] - 1)
        return lines.gather(-1, inside).masked_fill(inside != taken, 0).reshape(indices.shape)

    return Forward([Function(at, None)])


@_adapts(
    *("gelu", "silu", "mish", "hardswish", "hardsigmoid", "hardtanh", "softplus"),
    *("leaky_relu", "hardshrink", "softshrink"),
)
def _activation(operator: str, given: Arguments) -> Forward:
    function = _smooth(operator, given)._replace(is_elementwise=True)
    if given.get("lambd") == 0:  # The two kinks meet, and the gradient there is 0 by convention.
        function = function._replace(reach=given["self"].abs())
    return Forward([function])


@_adapts("logit")
def _logit(operator: str, given: Arguments) -> Forward:
    """The kernels round the ends of the clamp to float32."""
    x, low = given["self"], max(given["eps"] or 0, 0)
    is_clear = ((x - low).abs() > low * 2**-20) & ((x - (1 - low)).abs() > 2**-20)
    reach = torch.min(x, 1 - x).abs() * is_clear
    return Forward([_smooth(operator, given)._replace(is_elementwise=True, reach=reach)])


@_adapts("elu")
def _elu(operator: str, given: Arguments) -> Forward:
    x = given["self_or_result"]
    if given["is_result"]:
        y = x / given["scale"]
        x = torch.where(x > 0, y, (y / given["alpha"]).log1p() / given["input_scale"])
    return _activation(operator, {**given, "self": x})


@_adapts("_prelu_kernel")
def _prelu(operator: str, given: Arguments) -> Forward:
    """The weight's gradient is not summed yet."""
    functions = [_smooth(operator, given, name) for name in ("self", "weight")]
    return Forward([function._replace(is_elementwise=True) for function in functions])


@_adapts("mse_loss", "smooth_l1_loss", "huber_loss", "soft_margin_loss", "binary_cross_entropy")
def _loss(operator: str, given: Arguments) -> Forward:
    """Takes the terms before they are summed, since a long sum would hide each one's change."""
    terms, is_mean = _varying(operator, {**given, "reduction": 0}, "self"), given["reduction"] == 1
    function = Function(lambda x: terms(x) / (x.numel() if is_mean else 1), given["self"], True)
    if operator == "binary_cross_entropy":  # Its gradient divides by at least 1e-12.
        reach = torch.min(given["self"], 1 - given["self"])
        function = function._replace(reach=reach * (reach > 2e-12))
    return Forward([function])


@_adapts("grid_sampler_2d", "grid_sampler_3d")
def _grid_sampler(operator: str, given: Arguments) -> Forward:
    by_input = Function(_varying(operator, given, "input"), None)
    return Forward([by_input, _smooth(operator, given, "grid")])


@_adapts("_cdist_forward")
def _distances(operator: str, given: Arguments) -> Forward:
    given = {**given, "compute_mode": 2}  # By differences: a product of matrices would cancel.
    return Forward(
        [_smooth(operator, given, "x1")], lambda: {"cdist": call_by_name(operator, given)[0]}
    )


@_adapts("_pdist_forward")
def _distances_within(operator: str, given: Arguments) -> Forward:
    return Forward([_smooth(operator, given)], lambda: {"pdist": call_by_name(operator, given)[0]})


@_adapts("_weight_norm_interface")
def _weight_norm(operator: str, given: Arguments) -> Forward:
    given = {**given, "v": given["saved_v"], "g": given["saved_g"]}
    functions = [_smooth(operator, given, "v"), Function(_varying(operator, given, "g"), None)]
    return Forward(functions, lambda: {"saved_norms": call_by_name(operator, given)[1]})


@_adapts("segment_reduce")
def _segments(operator: str, given: Arguments) -> Forward:
    given = {**given, "unsafe": True}  # The lengths need not add up to the operand's.
    data, reduce = given["data"], _varying(operator, given, "data")
    counting = {**given, "data": torch.ones_like(data), "reduce": "sum", "initial": None}
    empty = call_by_name(operator, counting)[0] == 0  # Their results may be infinite or NaN.
    function = Function(lambda operand: reduce(operand).masked_fill(empty, 0), data)
    compared = () if given["reduce"] in ("sum", "mean", "prod") else ("data", "output")
    return Forward([function], lambda: {"output": reduce(data)}, compared)
