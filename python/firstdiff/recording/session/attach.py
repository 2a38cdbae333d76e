"""Installs the hooks and wrappers in PyTorch for as long as a session lasts."""

from __future__ import annotations

import contextlib
import threading
from functools import partial
from typing import Any, Callable, ContextManager, Iterator

import torch

from firstdiff.recording.intercept.compiler_hook import keeping_source_graphs
from firstdiff.recording.intercept.imports import once_imported
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.module_names import ModuleNames
from firstdiff.tensors.memory import is_capturing_graph


def has_modes() -> bool:
    return tuple(map(int, torch.__version__.split(".")[:2])) >= (1, 13)


@contextlib.contextmanager
def attached(
    names: ModuleNames,
    observing: Callable[[int], ContextManager[None]],
    is_wanted: Callable[[], bool],
    afterwards: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    """Modules are followed throughout. Operators are seen only within observing(), which takes the
    number of modes that are to lie beneath its own. It is entered at once or at the first step that
    is wanted, and left at the next that is not."""
    thread = threading.get_ident()
    modes_below = 0
    if has_modes():
        from firstdiff.recording.intercept.mode_stack import mode_count

        modes_below = mode_count()
    observation = contextlib.ExitStack()
    was_wanted = [False]

    def follow_steps() -> None:
        if threading.get_ident() != thread or is_wanted() == was_wanted[0]:
            return
        if was_wanted[0] and has_modes() and is_capturing_graph():
            return  # Leaving waits for the GPU and frees memory, which would spoil the capture.
        was_wanted[0] = not was_wanted[0]
        if was_wanted[0]:
            observation.enter_context(observing(modes_below))
        else:
            names.on_step.remove(follow_steps)
            observation.close()
            afterwards()

    with contextlib.ExitStack() as stack:
        # torch.compile would warn of our hooks, and the script may treat warnings as errors.
        stack.enter_context(
            wrapped(torch.nn.modules.module, "_has_any_global_hook", lambda _: False)
        )
        names.start()
        stack.callback(names.stop)
        stack.enter_context(once_imported("torch.export._trace", partial(_unhooked_export, names)))
        stack.enter_context(keeping_source_graphs(names))
        stack.enter_context(observation)
        names.on_step.append(follow_steps)
        follow_steps()
        yield


def _unhooked_export(names: ModuleNames, tracing: Any) -> ContextManager[None]:
    """A strict export fails while there is any global hook."""

    def export(*args: Any, **kwargs: Any) -> Any:
        trace, *rest = args
        names.stop()
        try:
            return trace(*rest, **kwargs)
        finally:
            names.start()

    return wrapped(tracing, "_export_to_torch_ir", export)
