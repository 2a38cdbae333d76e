"""Arithmetic, comparisons and selection, element by element, with PyTorch's type promotion."""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.translate.arguments import as_dtype, base_name, constant, leading, require
from firstdiff.translate.registry import (
    Constant,
    Operand,
    Results,
    Translation,
    translates,
    with_in_place,
)

_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "logical_and": "and",
    "logical_or": "or",
    "logical_xor": "xor",
}
_IN_ONE_DTYPE = {
    "maximum": "max",
    "minimum": "min",
    "bitwise_and": "bitwise_and",
    "bitwise_or": "bitwise_or",
    "bitwise_xor": "bitwise_xor",
}
_TESTS = {"logical_not": "not", "bitwise_not": "bitwise_not", "isnan": "is_nan", "isinf": "is_inf"}


def _unconverted(value: Any) -> Operand:
    if value is None or isinstance(value, torch.Tensor):
        return value
    return constant(value, torch.float64 if isinstance(value, float) else torch.int64)


def formula(op: str, operands: list[Any], result: torch.Tensor, alpha: Any = 1) -> Translation:
    """Translates to an op that takes operands of any dtypes."""
    attributes: dict[str, Any] = {"out_dtype": result.dtype}
    if alpha != 1:
        require(float(alpha) == alpha)
        attributes["alpha"] = float(alpha)
    return Translation(op, [_unconverted(operand) for operand in operands], [result], attributes)


def _is_plain(call: Call, a: Any, b: Any, result: torch.Tensor) -> bool:
    """Whether both are tensors of the result's dtype."""
    if "out" in call.written:  # PyTorch computes in the promoted dtype, and converts that.
        require(torch.result_type(a, b) == result.dtype)
    same = all(isinstance(x, torch.Tensor) and x.dtype == result.dtype for x in (a, b))
    return same and result.dtype != torch.bool


@translates(*with_in_place("add", "sub"), "rsub")
def _sum(call: Call, results: Results) -> Translation:
    a, b = leading(call, 2)
    if call.operator == "rsub":
        a, b = b, a
    op = "add" if base_name(call) == "add" else "sub"
    alpha = call.arguments.get("alpha", 1)
    if _is_plain(call, a, b, results[0]) and alpha == 1:
        return Translation(op, [a, b], results)
    return formula("multiply_add", [b, None, a], results[0], alpha if op == "add" else -alpha)


@translates(*with_in_place("mul", "div"))
def _product(call: Call, results: Results) -> Translation:
    a, b = leading(call, 2)
    op = base_name(call)
    require(call.arguments.get("rounding_mode") is None)
    if _is_plain(call, a, b, results[0]):
        return Translation(op, [a, b], results)
    return formula("multiply_add" if op == "mul" else "divide_add", [a, b], results[0])


@translates(*with_in_place("addcmul", "addcdiv"))
def _sum_of_product(call: Call, results: Results) -> Translation:
    c, a, b, alpha = leading(call, 4)
    require(c.dtype == results[0].dtype and not isinstance(alpha, torch.Tensor))
    op = "multiply_add" if base_name(call) == "addcmul" else "divide_add"
    return formula(op, [a, b, c], results[0], alpha)


@translates(*with_in_place("lerp"))
def _lerp(call: Call, results: Results) -> Translation:
    require(call.arguments["self"].dtype == results[0].dtype)
    return formula("lerp", leading(call, 3), results[0])


@translates("native_dropout_backward")
def _dropout_backward(call: Call, results: Results) -> Translation:
    dy, mask, scale = leading(call, 3)
    return formula("multiply_add", [dy, mask], results[0], scale)


@translates(*with_in_place("pow"))
def _power(call: Call, results: Results) -> Translation:
    base, exponent = leading(call, 2)
    dtype = results[0].dtype
    require(dtype.is_floating_point or not isinstance(exponent, torch.Tensor))
    # sqrt and pow differ at -0 and -infinity.
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        return Translation("sqrt" if exponent > 0 else "rsqrt", [as_dtype(base, dtype)], results)
    for number in (base, exponent):
        # Only some kernels round a number to 16 bits, so it must be one that fits.
        if results[0].element_size() == 2 and not isinstance(number, torch.Tensor):
            require(abs(number) <= 16 and number * 16 % 1 == 0)
    return Translation("pow", [as_dtype(base, dtype), as_dtype(exponent, dtype)], results)


@translates(*_COMPARISONS)
def _comparison(call: Call, results: Results) -> Translation:
    a, b = leading(call, 2)
    require(
        torch.result_type(a, b) == a.dtype
        or (a.dtype == torch.bool and isinstance(b, int) and 0 <= b <= 1)
    )
    return Translation(_COMPARISONS[call.operator], [a, as_dtype(b, a.dtype)], results)


@translates(*with_in_place(*_IN_ONE_DTYPE))
def _in_one_dtype(call: Call, results: Results) -> Translation:
    operands = [as_dtype(operand, results[0].dtype) for operand in leading(call, 2)]
    return Translation(_IN_ONE_DTYPE[base_name(call)], operands, results)


@translates(*with_in_place(*_TESTS))
def _test(call: Call, results: Results) -> Translation:
    return Translation(_TESTS[base_name(call)], leading(call, 1), results)


@translates("where")
def _where(call: Call, results: Results) -> Translation:
    condition, a, b = leading(call, 3)
    dtype = results[0].dtype
    return Translation("where", [condition, as_dtype(a, dtype), as_dtype(b, dtype)], results)


@translates(*with_in_place("masked_fill"))
def _masked_fill(call: Call, results: Results) -> Translation:
    x, mask, value = leading(call, 3)
    return Translation("where", [mask, as_dtype(value, x.dtype), x], results)


@translates(*with_in_place("clamp", "clamp_min", "clamp_max", "hardtanh"))
def _clamp(call: Call, results: Results) -> Translation:
    given = call.arguments
    dtype = results[0].dtype
    x = as_dtype(given["self"], dtype)
    low, high = (
        None if limit is None else as_dtype(limit, dtype)
        for limit in (given.get(name, given.get(f"{name}_val")) for name in ("min", "max"))
    )
    if high is None and not isinstance(low, Constant):
        return Translation("max", [x, low], results)
    if low is None and not isinstance(high, Constant):
        return Translation("min", [x, high], results)
    return Translation("clip", [x, low, high], results)
