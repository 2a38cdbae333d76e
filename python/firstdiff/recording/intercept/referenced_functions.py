"""Makes a layer of each call of a Python function that has a reference.

Others may hold the function already, under any name, so it is the function's code that is replaced.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from typing import Any, Callable, Iterator

from firstdiff.base.errors import reason_of
from firstdiff.custom import registry
from firstdiff.custom.examination import Examination
from firstdiff.custom.functions import function_call, without_dictionaries
from firstdiff.custom.inner_mode import looking_inside
from firstdiff.recording.intercept.custom_kernels import CustomKernels
from firstdiff.recording.intercept.imports import once_imported
from firstdiff.recording.stream.module_names import is_being_compiled
from firstdiff.referee.references import flash_attention
from firstdiff.tensors.memory import tensors_in

# A function's code must have as many free variables as the function has cells.
_FORWARDING = """
def enclosing({cells}):
    def forwarding(*args, _firstdiff_target, **kwargs):
        if _firstdiff_target is None:
            return [{cells}]
        return _firstdiff_target(*args, **kwargs)
    return forwarding
"""
_FILE = "<firstdiff>/"  # It has no base name, and so is never taken for a line of the script.


@functools.lru_cache(maxsize=None)
def _forwarding_code(cell_count: int) -> types.CodeType:
    source = _FORWARDING.format(cells=", ".join(f"cell{i}" for i in range(cell_count)))
    scope: dict[str, Any] = {}
    exec(compile(source, _FILE, "exec"), scope)
    code: types.CodeType = scope["enclosing"](*range(cell_count)).__code__
    return code


@contextlib.contextmanager
def _diverted(function: Any, around: Callable[..., Any]) -> Iterator[None]:
    """Calls of the function become around(original, args, kwargs)."""
    original = types.FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    original.__kwdefaults__ = function.__kwdefaults__
    attributes, is_over = dict(vars(function)), False

    def target(*args: Any, **kwargs: Any) -> Any:
        if is_being_compiled() or is_over:
            return original(*args, **kwargs)
        return around(original, args, kwargs)

    function.__signature__ = inspect.signature(function)
    function.__code__ = _forwarding_code(len(function.__closure__ or ()))
    function.__defaults__, function.__kwdefaults__ = None, {"_firstdiff_target": target}
    try:
        yield
    finally:
        is_over = True
        # If another session has diverted it since, ours stays, and only forwards calls.
        if (function.__kwdefaults__ or {}).get("_firstdiff_target") is target:
            function.__code__ = original.__code__
            function.__defaults__, function.__kwdefaults__ = (
                original.__defaults__,
                original.__kwdefaults__,
            )
            if "__signature__" not in attributes:
                del function.__signature__


def _run_as_layer(
    kernels: CustomKernels, function: Any, original: Any, args: tuple[Any, ...], kwargs: Any
) -> Any:
    if kernels.is_bystander([*args, *kwargs.values()]):
        return original(*args, **kwargs)
    try:
        call, args = function_call(function, args, kwargs)
    except Exception as error:
        kernels.observer.list_unseen(function.__name__, reason_of(error))
        return original(*args, **kwargs)
    returned = []

    def run(examination: Examination | None) -> Any:
        with (
            contextlib.nullcontext()
            if examination is None
            else looking_inside(examination.seen, False)
        ):
            returned.append(original(*args, **kwargs))
        return without_dictionaries(returned[-1])

    results = kernels.run_procedure(call, run)
    if not call.written and not call.may_write and all(it is None for it in tensors_in(results)):
        kernels.observer.list_unseen(function.__name__, "it neither took nor gave a tensor")
    return returned[-1]


@contextlib.contextmanager
def noticing_functions(kernels: CustomKernels) -> Iterator[None]:
    with contextlib.ExitStack() as stack:

        def divert(function: types.FunctionType) -> None:
            stack.enter_context(
                _diverted(function, functools.partial(_run_as_layer, kernels, function))
            )

        def add_shipped(module: Any) -> contextlib.nullcontext[None]:
            flash_attention.add_functions(module)
            return contextlib.nullcontext()

        for function in list(registry.FUNCTIONS.values()):
            divert(function)
        registry.on_new_function.append(divert)
        stack.callback(registry.on_new_function.remove, divert)
        stack.enter_context(once_imported(flash_attention.MODULE, add_shipped))
        yield
