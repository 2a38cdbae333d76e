"""Finds the reference of a custom kernel's call, and gives it the call's arguments."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable, NamedTuple

import torch

from firstdiff.calls.call import Call
from firstdiff.custom.functions import call_again, without_dictionaries
from firstdiff.custom.identity import PYTHON, TRITON, Identity, is_custom_procedure
from firstdiff.custom.operands import split_arguments
from firstdiff.custom.registry import REFERENCES
from firstdiff.referee.references.shipped import SHIPPED, Shipped
from firstdiff.tensors.memory import storage_of, tensors_in

_CONTEXTS = ("ctx", "_ctx", "context", "_")


class Reference(NamedTuple):
    run: Callable[[Call], Any]
    is_shipped: bool  # If so, a result that it leaves out is scratch memory.

    def __call__(self, call: Call) -> list[torch.Tensor | None]:
        """Takes the call with its floats in float64, and writes in place as the kernel does. The
        results are in the order of Call.raw_results(), with None for one that it leaves out. Raises
        UnsupportedError for a call that it does not cover."""
        returned = without_dictionaries(self.run(call))
        is_launch = call.body is not None and call.name.startswith(TRITON)
        if not is_launch and (call.custom or {}).get("returns", True):
            return call.raw_results(returned)
        # For a kernel that only writes, a reference may return what is to be written.
        written = [tensor for _, tensor in call.tensors(call.written)]
        values = [it for it in tensors_in(returned) if it is not None]
        memory = {storage_of(tensor).data_ptr() for tensor in written}
        if len(values) == len(written):
            for target, value in zip(written, values):
                if storage_of(value).data_ptr() not in memory:
                    target.copy_(value.reshape(target.shape))
        return call.raw_results(None)


def _options(call: Call) -> list[str]:
    """A launch's grid and the like, which the kernel is not given."""
    return [] if call.body is None else list(call.body.data.get("options", ()))


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter] | None:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # It is built in.
        return None


def _with_defaults(call: Call, parameters: dict[str, inspect.Parameter]) -> Call:
    """PyTorch drops an argument that has its default value. A reference that takes it gets it."""
    name, _, overload = call.name.partition(".")
    schemas = torch._C._jit_get_schemas_for_operator(name)
    declared: list[Any] = next((it.arguments for it in schemas if it.overload_name == overload), [])
    positional_count = sum(it.kind < it.VAR_POSITIONAL for it in parameters.values())
    arguments = {
        key: it for key, it in call.arguments.items() if call.given is None or key in call.given
    }
    keywords = set(call.keywords)
    for position, it in enumerate(declared):
        if it.name in parameters if it.kwarg_only else position < positional_count:
            arguments.setdefault(it.name, it.default_value)
            keywords.update([it.name] * it.kwarg_only)
    return Call(call.name, arguments, keywords=keywords)


def _run_given(function: Callable[..., Any], call: Call) -> Any:
    parameters = _parameters(function)
    if call.body is not None and call.name.startswith(PYTHON):
        return call_again(function, call, next(iter(parameters or ()), "") in _CONTEXTS)
    if call.body is None:
        call = _with_defaults(call, parameters or {})
    positional, keywords = split_arguments(call, _options(call))
    is_open = parameters is None or any(it.kind == it.VAR_KEYWORD for it in parameters.values())
    if call.body is not None and not is_open:  # Tuning adds keywords that change no result.
        keywords = {name: value for name, value in keywords.items() if name in (parameters or ())}
    return function(*positional, **keywords)


def _shipped_arguments(shipped: Shipped, call: Call) -> dict[str, Any]:
    ignored = {*_options(call), *shipped.ignored} - set(shipped.signature.parameters)
    return {
        name: value
        for name, value in call.arguments.items()
        if name not in ignored and (call.given is None or name in call.given)
    }


def _shipped(name: str, call: Call) -> Reference | None:
    shipped = SHIPPED.get(name)
    if shipped is None:
        return None
    try:
        shipped.signature.bind(**_shipped_arguments(shipped, call))
    except TypeError:
        return None
    return Reference(lambda wide: shipped.function(**_shipped_arguments(shipped, wide)), True)


def reference_for(call: Call) -> Reference | None:
    """The user's comes before firstdiff's own."""
    keys: list[str | Identity]
    if is_custom_procedure(call):
        identity = Identity.of_call(call)
        name, keys = f"{identity.module}.{identity.name}", [identity]
    else:
        name, _, overload = call.name.partition(".")
        keys = [f"{name}.{overload or 'default'}", name]
    for key in keys:
        if key in REFERENCES:
            return Reference(functools.partial(_run_given, REFERENCES[key]), False)
    return _shipped(name, call)
