"""What `record` and `watch` share. Neither imports PyTorch, but waits until the script does."""

from __future__ import annotations

import abc
import contextlib
import os
import threading
from types import TracebackType
from typing import TYPE_CHECKING, Any, ContextManager, Iterable, TypeVar

from firstdiff.base.channel import Message
from firstdiff.recording.intercept.children import leaving_loaders, noticing_children
from firstdiff.recording.intercept.imports import once_imported
from firstdiff.recording.stream.children_notice import ChildrenNotice
from firstdiff.recording.stream.selection import Selection

if TYPE_CHECKING:
    import torch

_Self = TypeVar("_Self", bound="Session")


def as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, (str, os.PathLike)) else list(values)


class Session(abc.ABC):
    def __init__(
        self,
        path: str | os.PathLike[str],
        model: torch.nn.Module | None,
        patterns: Iterable[str | Iterable[str]],
        quiet: bool,
        json: str | os.PathLike[str] | None,
    ) -> None:
        self.path = os.fspath(path)
        self.verdict: str | None = None
        self.report = ""
        self.follows_children = False  # Whether its children have sessions of their own.
        self._model = model
        self._patterns = list(map(as_list, patterns))
        self._quiet = quiet
        self._json = "" if json is None else os.path.abspath(json)  # noqa: PTH100
        self._undo = contextlib.ExitStack()

    @abc.abstractmethod
    def summary(self) -> Message:
        """The verdict, the findings and the coverage so far, as plain data."""

    @abc.abstractmethod
    def _open(self) -> None:
        """Raises Error if the session cannot begin."""

    @abc.abstractmethod
    def _attach(self) -> ContextManager[None]:
        """PyTorch has been imported."""

    @abc.abstractmethod
    def _list_unseen(self, name: str, what: str, reason: str) -> None: ...

    @abc.abstractmethod
    def _close(self, error: BaseException | None) -> None: ...

    def __enter__(self: _Self) -> _Self:
        if self._model is not None and not hasattr(self._model, "named_modules"):
            raise TypeError(f"model is a {type(self._model).__name__}; expected a torch.nn.Module")
        self._selection = Selection(*self._patterns)
        self._children = ChildrenNotice()
        self._thread = threading.get_ident()
        self._open()
        self._undo.enter_context(once_imported("torch", self._attach_here))
        self._undo.enter_context(leaving_loaders(self.detach))
        if not self.follows_children:
            self._undo.enter_context(noticing_children(self._children.note_work))
        return self

    def _attach_here(self, _torch: Any) -> ContextManager[None]:
        if self._children.is_forked():
            self._children.note_work()
        elif threading.get_ident() != self._thread:
            self._list_unseen(
                "everything", "thread", "PyTorch was first imported on another thread"
            )
        else:
            return self._attach()
        return contextlib.nullcontext()

    def _list_omissions(self) -> None:
        for name, reason in self._selection.omissions():
            self._list_unseen(name, "module", reason)
        if self._children.has_work() and not self.follows_children:
            self._list_unseen("child process", "child process", "it ran in another process")

    def detach(self) -> None:
        """In a forked child: takes the hooks and the mode out of PyTorch, and reports nothing."""
        self._undo.close()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._undo.__exit__(kind, error, traceback)
        if not self._children.is_forked():
            self._close(error)
