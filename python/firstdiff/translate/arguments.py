"""Reading a call's arguments in the terms of firstdiff's ops."""

from __future__ import annotations

import math
import struct
from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.translate.registry import Constant, Operand

_LARGEST_FLOAT32 = 3.4028234663852886e38


class UntranslatableError(Exception):
    """No op of firstdiff is sure to mean what the call does."""


def require(condition: Any) -> None:
    if not condition:
        raise UntranslatableError


def leading(call: Call, count: int) -> list[Any]:
    """The first arguments by position, since their names vary between operators."""
    return list(call.arguments.values())[:count]


def base_name(call: Call) -> str:
    """The name without the underscore of the in-place form."""
    return call.operator.rstrip("_")


def optional(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """Some operators take an empty tensor for one that is left out."""
    return None if tensor is None or tensor.numel() == 0 else tensor


def constant(value: Any, dtype: torch.dtype) -> Constant:
    """A number as PyTorch converts it to a tensor's dtype."""
    require(isinstance(value, (int, float)))
    if dtype == torch.bool:
        return Constant(bool(value), dtype)
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        require(limits.min <= value <= limits.max and value == int(value) == float(value))
    elif dtype != torch.float64 and math.isfinite(value) and abs(value) <= _LARGEST_FLOAT32:
        value = struct.unpack("f", struct.pack("f", value))[0]  # 16 bits are reached through 32.
    return Constant(value, dtype)


def as_dtype(value: Any, dtype: torch.dtype) -> Operand:
    """Requires a tensor to have the dtype, and converts a number to it."""
    if not isinstance(value, torch.Tensor):
        return constant(value, dtype)
    require(value.dtype == dtype)
    return value
