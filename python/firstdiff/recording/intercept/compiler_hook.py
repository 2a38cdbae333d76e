"""Keeps the source graph of whatever Dynamo compiles, and shows each call of it to the sessions."""

from __future__ import annotations

import contextlib
import functools
import sys
from types import CodeType
from typing import Any, Callable, ContextManager, Iterator

import torch

from firstdiff.recording.intercept.imports import once_imported
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.module_names import ModuleNames
from firstdiff.recording.stream.observer import Observer
from firstdiff.runtime.compiler import CAN_SKIP_CODE

# Those of the present sessions. Compiled code outlives the one in which it was made.
_NAMES: list[ModuleNames] = []
_OBSERVERS: list[Observer] = []
_KEPT: set[str] = set()  # Dynamo's names for the functions whose source graphs are kept.
_RETIRED: list[CodeType] = []  # A CUDA graph may still launch their kernels.
_PREFIX = "__compiled_fn"


def _compile(compile_graph: Any, output: Any, graph: Any, *rest: Any) -> Any:
    """Older releases give a graph no name. What is exported or saved must stay as it is."""
    name = graph.meta.get("backend_id")
    if (
        name is None
        or name in _KEPT
        or output.export
        or getattr(output, "package", None) is not None
    ):
        return compile_graph(output, graph, *rest)
    from firstdiff.recording.regions.compiled import CompiledRegion

    (examples,) = rest
    region = CompiledRegion(graph, examples, output.compiler_fn)
    _KEPT.add(name)
    compiled = compile_graph(output, graph, examples)
    stand_in = torch.nn.Module()
    if any(isinstance(it, torch.nn.Parameter) for it in examples):
        stand_in.weight = torch.nn.Parameter(torch.empty(0, device="meta"))

    ends_function = not output.compile_subgraph_reason.graph_break

    def run_compiled(*args: Any) -> Any:
        for names in _NAMES:
            names.note_compiled_call(stand_in, args)
        function: Callable[..., Any] = compiled
        for observer in reversed(_OBSERVERS):
            function = functools.partial(region.run, observer, function)
        returned = function(*args)
        for names in _NAMES:
            if ends_function and names.on_compiled_return is not None:
                names.on_compiled_return(args, returned)
        return returned

    return run_compiled


def _retire_unkept_code() -> None:
    """Code that was compiled before the session has lost its graph, so it is compiled again."""
    from torch._dynamo import convert_frame, eval_frame

    for code in filter(None, [reference() for reference in convert_frame.input_codes.seen]):
        entries = eval_frame._debug_get_cache_entry_list(code)
        compiled = [entry.code for entry in entries if entry.code is not None]
        if {name for it in compiled for name in it.co_names if name.startswith(_PREFIX)} - _KEPT:
            _RETIRED.extend(compiled)
            eval_frame.reset_code(code)  # type: ignore[attr-defined]


def _hooked(module: Any) -> ContextManager[None]:
    return wrapped(module.OutputGraph, "call_user_compiler", _compile)


@contextlib.contextmanager
def keeping_source_graphs(names: ModuleNames) -> Iterator[None]:
    if "torch._dynamo.convert_frame" in sys.modules and CAN_SKIP_CODE:
        _retire_unkept_code()
    _NAMES.append(names)
    try:
        with once_imported("torch._dynamo.output_graph", _hooked):
            yield
    finally:
        _NAMES.remove(names)


@contextlib.contextmanager
def observing_compiled_code(observer: Observer) -> Iterator[None]:
    def run_kernels(run: Any, *args: Any) -> Any:
        observer.list_unseen(
            "compiled code", "Inductor ran kernels that belong to no judged region"
        )
        return run(*args)

    def noticing_kernels(module: Any) -> ContextManager[None]:
        return wrapped(module.CompiledFxGraph, "__call__", run_kernels)

    _OBSERVERS.append(observer)
    try:
        with once_imported("torch._inductor.output_code", noticing_kernels):
            yield
    finally:
        _OBSERVERS.remove(observer)
