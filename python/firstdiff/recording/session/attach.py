"""Installs the hooks and wrappers in PyTorch for as long as a recording lasts."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Any, ContextManager, Iterator

import torch

from firstdiff.base.errors import cuts_short
from firstdiff.recording.intercept.imports import once_imported
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.connection import Connection
from firstdiff.recording.stream.module_names import ModuleNames
from firstdiff.recording.stream.recorder import Recorder
from firstdiff.recording.stream.selection import Selection


@contextlib.contextmanager
def attached(
    connection: Connection, model: torch.nn.Module | None, selection: Selection
) -> Iterator[None]:
    names = ModuleNames(model)
    has_modes = tuple(map(int, torch.__version__.split(".")[:2])) >= (1, 13)
    recorder = Recorder(connection, names, selection, sees_all=has_modes)
    if has_modes:
        from firstdiff.recording.intercept.dispatch import recording_operators as recording
    else:
        from firstdiff.recording.intercept.hooks import recording_modules as recording
    with contextlib.ExitStack() as stack:
        stack.push(lambda _kind, error, _traceback: recorder.finish(cuts_short(error)))
        # torch.compile would warn of our hooks, and the script may treat warnings as errors.
        stack.enter_context(
            wrapped(torch.nn.modules.module, "_has_any_global_hook", lambda _: False)
        )
        names.start()
        stack.callback(names.stop)
        stack.enter_context(once_imported("torch.export._trace", partial(_unhooked_export, names)))
        stack.enter_context(recording(recorder))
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
