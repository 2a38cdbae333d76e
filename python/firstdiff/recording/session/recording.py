"""firstdiff.record. It does not import PyTorch, but waits until the script does."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from types import TracebackType
from typing import TYPE_CHECKING, Any, ContextManager, Iterable

from firstdiff.base.errors import Error, cuts_short, error_text
from firstdiff.recording.intercept.children import noticing_children
from firstdiff.recording.intercept.imports import once_imported
from firstdiff.recording.stream.connection import Connection
from firstdiff.recording.stream.selection import Selection

if TYPE_CHECKING:
    import torch


class Recording:
    """Records and judges every operator that runs in the `with` block, into the bundle `path`.

    model:    gives the layers their modules' names.
    keep:     "digest" stores digests and samples in place of the outputs.
    include:  records only these modules and those within them; names may have * and ?.
    exclude:  leaves those out.
    force:    replaces the bundle if it exists.
    quiet:    does not print the findings to stderr.

    After the block, `verdict` and `report` have the referee's findings.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: torch.nn.Module | None = None,
        *,
        keep: str = "full",
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        force: bool = False,
        quiet: bool = False,
    ) -> None:
        if keep not in ("full", "digest"):
            raise ValueError(f"keep is {keep!r}; expected 'full' or 'digest'")
        self.path = os.fspath(path)
        self.verdict: str | None = None
        self.report = ""
        self._model = model
        self._opening = {"path": self.path, "keep": keep, "force": force}
        self._patterns = [[p] if isinstance(p, str) else list(p) for p in (include, exclude)]
        self._quiet = quiet
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Recording:
        if self._model is not None and not hasattr(self._model, "named_modules"):
            raise TypeError(f"model is a {type(self._model).__name__}; expected a torch.nn.Module")
        self._selection = Selection(*self._patterns)
        self._connection = Connection(self._opening)
        self._thread = threading.get_ident()
        self._undo.enter_context(once_imported("torch", self._attach))
        self._undo.enter_context(noticing_children(self._connection.note_work_in_child))
        return self

    def _attach(self, _torch: Any) -> ContextManager[None]:
        if self._connection.is_forked():
            self._connection.note_work_in_child()
        elif threading.get_ident() != self._thread:
            reason = "PyTorch was first imported on another thread"
            self._connection.list_missing("everything", "thread", reason)
        else:
            from firstdiff.recording.session.attach import attached

            return attached(self._connection, self._model, self._selection)
        return contextlib.nullcontext()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._undo.__exit__(kind, error, traceback)
        connection = self._connection
        if connection.is_forked():
            return
        for name, reason in self._selection.omissions():
            connection.list_missing(name, "module", reason)
        connection.notes += self._selection.notes()
        if error is not None and (isinstance(error, Exception) or cuts_short(error)):
            connection.notes.append(f"the script raised {error_text(error)}")
        try:
            self.verdict, self.report = connection.close(cuts_short(error))
        except Error as loss:
            self.verdict, self.report = "incomplete", f"firstdiff: no bundle was written: {loss}\n"
        else:
            if self._quiet:
                return
        print(self.report, end="", file=sys.stderr)


record = Recording
