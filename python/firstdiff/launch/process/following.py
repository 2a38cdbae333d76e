"""Decides when this process, and each fork of it, begins and ends its session."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys
from multiprocessing.process import BaseProcess
from typing import Any, Callable, ContextManager

from firstdiff.launch.plan.plan import inherited_plan, keep_plan_from_children
from firstdiff.launch.process.session import ProcessSession
from firstdiff.recording.intercept.imports import once_imported
from firstdiff.recording.intercept.wrapping import wrapped

_LOADER_WORKERS = "torch.utils.data._utils.worker"


def _uncaught_error() -> BaseException | None:
    """pytest and interactive shells also leave errors in sys.last_value, which they did catch."""
    error: BaseException | None = getattr(sys, "last_value", None)
    traceback = error.__traceback__ if error is not None else None
    return error if traceback is not None and traceback.tb_frame.f_back is None else None


class _Follower:
    def __init__(self) -> None:
        self._session: ProcessSession | None = None
        self._has_torch = False
        self._hooks = contextlib.ExitStack()  # They stay for as long as the process lives.
        os.register_at_fork(after_in_child=self._leave_parents_session)
        self._hooks.enter_context(wrapped(os, "fork", self._fork))
        self._hooks.enter_context(wrapped(os, "_exit", self._exit))
        self._hooks.enter_context(wrapped(BaseProcess, "_bootstrap", self._run_child))
        self._hooks.enter_context(once_imported("torch", self._notice_torch))

    def end(self, error: BaseException | None) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.end(error)

    def _begin(self) -> None:
        plan = inherited_plan()
        if plan is not None and self._has_torch and self._session is None:
            self._session = ProcessSession.begin(plan)

    def _notice_torch(self, torch: Any) -> ContextManager[None]:
        self._has_torch = True
        self._hooks.enter_context(
            wrapped(torch.distributed, "init_process_group", self._join_group)
        )
        # A child of multiprocessing imports the main module before it learns what it is to run.
        if not getattr(multiprocessing.current_process(), "_inheriting", False):
            self._begin()
        return contextlib.nullcontext()

    def _join_group(self, join: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """By the end of the process the group may be gone, and its rank with it."""
        result = join(*args, **kwargs)
        if self._session is not None:
            self._session.send_rank()
        return result

    def _leave_parents_session(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.detach()

    def _fork(self, fork: Callable[[], int]) -> int:
        child = fork()
        caller = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
        # os forks only to start another program, and multiprocessing goes on to _run_child.
        if child == 0 and caller not in ("os", "multiprocessing"):
            self._begin()
        return child

    def _run_child(self, run: Callable[..., int], process: Any, *args: Any, **kwargs: Any) -> int:
        if getattr(getattr(process, "_target", None), "__module__", "") == _LOADER_WORKERS:
            keep_plan_from_children()
            self.end(None)  # It has a session only if a sitecustomize imported PyTorch.
        self._begin()
        status = run(process, *args, **kwargs)
        self.end(SystemExit(status) if status else None)
        return status

    def _exit(self, leave: Callable[[int], None], status: int) -> None:
        try:
            self.end(SystemExit(status) if status else None)
        finally:
            leave(status)


def follow() -> Callable[[], None]:
    """Returns what the last exit handler must call."""
    follower = _Follower()
    return lambda: follower.end(_uncaught_error())
