"""A call of a Python function as a Call, and making such a Call again.

The methods of an autograd.Function are given a context. The Call has what the context holds.
"""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any, Callable, Mapping

import torch

from firstdiff.calls.call import Body, Call
from firstdiff.custom.identity import PYTHON, identity_of
from firstdiff.custom.operands import split_arguments, writable

_SAVED, _ATTRIBUTE = "saved_tensor_", "context_"
_METHODS = (
    "save_for_backward",
    "save_for_forward",
    "mark_dirty",
    "mark_non_differentiable",
    "set_materialize_grads",
)
_STORABLE = (torch.Tensor, torch.dtype, torch.device, bool, int, float, str, type(None))


@functools.lru_cache(maxsize=None)
def _body(function: types.FunctionType, held: tuple[str, ...] | None) -> Body:
    """`held` are the arguments that come from the context, and None if there is no context."""
    return Body({**identity_of(function)._asdict(), "context": held})


@functools.lru_cache(maxsize=None)
def _positional_names(function: types.FunctionType) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [it.name for it in parameters if it.kind < it.VAR_POSITIONAL]


def _is_storable(value: Any) -> bool:
    is_list = isinstance(value, (list, tuple))
    return all(map(_is_storable, value)) if is_list else isinstance(value, _STORABLE)


class _Unpacked:
    """A context whose saved tensors have been read, which checkpointing allows only once."""

    def __init__(self, context: Any) -> None:
        vars(self).update(_context=context, saved_tensors=context.saved_tensors)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._context, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._context, name)


def function_call(
    function: types.FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Call, tuple[Any, ...]]:
    """Also returns the positional arguments that the function must now be given."""
    names = [*_positional_names(function), *(f"argument_{i}" for i in range(len(args)))]
    arguments = dict(zip(names, args))
    held = None
    if args and isinstance(args[0], torch.autograd.function.FunctionCtx):
        context: Any = arguments.pop(names[0])
        attributes = {**vars(context), "needs_input_grad": context.needs_input_grad}
        held = {_ATTRIBUTE + name: it for name, it in attributes.items() if _is_storable(it)}
        if function.__name__ != "forward":
            args = _Unpacked(context), *args[1:]
            held.update({f"{_SAVED}{i}": it for i, it in enumerate(args[0].saved_tensors)})
    arguments.update(kwargs, **held or {})
    call = Call(
        PYTHON + function.__qualname__.rpartition("<locals>.")[2],
        arguments,
        keywords={*kwargs, *(held or ())},
        body=_body(function, None if held is None else tuple(held)),
        may_write=writable(arguments),
    )
    return call, args


def _ignore(*_: Any) -> None:
    """Stands for a method of a context that only autograd needs."""


def call_again(function: Callable[..., Any], call: Call, takes_context: bool = True) -> Any:
    held = None if call.body is None else call.body.data["context"]
    positional, keywords = split_arguments(call, held or ())
    if held is not None and takes_context:
        values = [(name, call.arguments[name]) for name in held]
        context = types.SimpleNamespace(
            saved_tensors=tuple(value for name, value in values if name.startswith(_SAVED)),
            **{name[len(_ATTRIBUTE) :]: it for name, it in values if name.startswith(_ATTRIBUTE)},
            **dict.fromkeys(_METHODS, _ignore),
        )
        positional.insert(0, context)
    return function(*positional, **keywords)


def without_dictionaries(returned: Any) -> Any:
    """Call.raw_results() finds tensors only in lists."""
    if isinstance(returned, Mapping):
        returned = list(returned.values())
    is_list = isinstance(returned, (list, tuple))
    return list(map(without_dictionaries, returned)) if is_list else returned
