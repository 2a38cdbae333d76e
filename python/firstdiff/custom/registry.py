"""The references that the user has given."""

from __future__ import annotations

import inspect
import re
import types
from typing import Any, Callable

import torch

from firstdiff.calls.custom_operators import has_own_referee
from firstdiff.custom.identity import Identity, bare_kernel, identity_of

REFERENCES: dict[str | Identity, Callable[..., Any]] = {}  # A string is an operator's name.
FUNCTIONS: dict[Identity, types.FunctionType] = {}  # Each call of one of these is a layer.
on_new_function: list[Callable[[types.FunctionType], None]] = []  # One for each running session.


def _operator_name(target: Any) -> str | None:
    """torch.library.custom_op, torch.ops.NAMESPACE.NAME and its overloads each have their own."""
    if isinstance(target, str):
        return target
    if type(target).__module__.startswith(("torch._ops", "torch._library")):
        schema: Any = getattr(target, "__dict__", {}).get("_schema")
        if hasattr(schema, "overload_name"):
            return f"{schema.name}.{schema.overload_name or 'default'}"
        return getattr(target, "_qualname", None) or getattr(target, "_qualified_op_name", None)
    return None


def _function_of(target: Any) -> types.FunctionType:
    owner = (
        getattr(target, "__self__", None) if getattr(target, "__name__", "") == "apply" else target
    )
    if isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
        target = owner.forward
    if not isinstance(target, types.FunctionType):
        raise TypeError(
            "a reference is for a custom operator, a Triton kernel, an autograd.Function or a "
            f"function that is written in Python, and not for a {type(target).__name__}"
        )
    if inspect.isgeneratorfunction(target) or inspect.iscoroutinefunction(target):
        raise TypeError(f"{target.__qualname__} returns before it has done its work")
    return target


def add_function(function: types.FunctionType) -> Identity:
    identity = identity_of(function)
    if identity not in FUNCTIONS:
        FUNCTIONS[identity] = function
        for tell in on_new_function:
            tell(function)
    return identity


def add_reference(target: Any, reference: Callable[..., Any]) -> None:
    if not callable(reference):
        raise TypeError(f"a reference must be callable, and a {type(reference).__name__} is not")
    name, kernel = _operator_name(target), bare_kernel(target)
    if name is None:
        key = add_function(_function_of(target)) if kernel is None else identity_of(kernel.fn)
        REFERENCES[key] = reference
    elif not re.fullmatch(r"\w+::\w+(\.\w+)?", name):
        raise ValueError(f"{name!r} is not the name of an operator, such as 'mylib::silu'")
    elif has_own_referee(name):
        raise ValueError(f"{name} is no custom operator, and firstdiff judges it by its own rules")
    else:
        REFERENCES[name] = reference
