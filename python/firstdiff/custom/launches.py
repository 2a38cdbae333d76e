"""A Triton launch as a Call, and launching such a Call again."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from typing import Any

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Body, Call
from firstdiff.calls.imported import loaded_module
from firstdiff.custom.identity import TRITON, Identity, bare_kernel, identity_of
from firstdiff.custom.operands import split_arguments, writable
from firstdiff.custom.triton_source import abilities_of

# The options that a bundle may give. Some of the others name files to compile or to link.
_OPTIONS = (
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "debug", "sanitize_overflow"),
    *("enable_fp_fusion", "enable_reflect_ftz", "launch_cooperative_grid", "launch_pdl"),
)
_PLAIN = frozenset([bool, int, float, str, type(None)])


@functools.lru_cache(maxsize=None)
def _body(function: types.FunctionType, options: tuple[str, ...], dtypes: tuple[str, ...]) -> Body:
    """`options` are the arguments that are no parameters. `dtypes` are those that name a type."""
    allows_tf32 = abilities_of(function).allows_tf32
    return Body(
        {
            **identity_of(function)._asdict(),
            "options": options,
            "dtypes": dtypes,
            "tf32": allows_tf32,
        }
    )


@functools.lru_cache(maxsize=None)
def _defaults(function: types.FunctionType) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {it.name: it.default for it in parameters if it.default is not it.empty}


def grid_of(kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, ...]:
    grid = kwargs["grid"]
    if callable(grid):
        named = {name: kwargs[name] for name in kernel.arg_names if name in kwargs}
        grid = grid({**_defaults(kernel.fn), **dict(zip(kernel.arg_names, args)), **named})
    return tuple(map(int, grid))


def launch_call(kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    """Takes what the kernel's run() was given, with the grid as numbers."""
    language: Any = sys.modules["triton.language"]
    keywords = {name: value for name, value in kwargs.items() if name != "warmup"}
    arguments = {**dict(zip(kernel.arg_names, args)), **keywords}
    dtypes = []
    for name, value in arguments.items():
        if type(value) not in _PLAIN:
            if isinstance(value, language.constexpr):
                value = arguments[name] = value.value
            if type(value) is language.dtype:
                arguments[name] = value.name
                dtypes.append(name)
    stores = abilities_of(kernel.fn).stores
    tensors = writable(arguments, stores)
    options = tuple(name for name in keywords if name not in kernel.arg_names)
    return Call(
        TRITON + kernel.fn.__name__,
        arguments,
        keywords=set(keywords),
        written=[name for name in tensors if name in stores],
        body=_body(kernel.fn, options, tuple(dtypes)),
        may_write=[name for name in tensors if name not in stores],
    )


def find_kernel(call: Call) -> Any:
    """Only a Triton kernel that is defined where the call says, in a module of --import."""
    module, name, number = Identity.of_call(call)
    what = f"the Triton kernel {name}"
    found = loaded_module(module, what)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    kernel = bare_kernel(found)
    if kernel is None or identity_of(kernel.fn) != (module, name, number):
        raise UnsupportedError(f"{what} is not defined at the top of the module {module}")
    return kernel


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def launch(kernel: Any, call: Call) -> None:
    """It takes the configuration that the call had, and does not tune again."""
    dtypes = [] if call.body is None else call.body.data["dtypes"]
    arguments = {
        name: sys.modules["triton.language"].dtype(value) if name in dtypes else _tuples(value)
        for name, value in call.arguments.items()
    }
    positional, keywords = split_arguments(Call(call.name, arguments, keywords=call.keywords))
    for name, value in keywords.items():
        if value is not None and name not in (*kernel.arg_names, *_OPTIONS, "grid"):
            raise UnsupportedError(f"a bundle may not give Triton the option {name}")
    kernel.run(*positional, **keywords, warmup=False)
