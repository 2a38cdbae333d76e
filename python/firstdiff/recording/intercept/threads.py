"""Follows the script onto its other threads, since a dispatch mode belongs to one thread."""

from __future__ import annotations

import concurrent.futures.thread
import contextlib
import functools
import threading
from typing import Any, Callable, Iterator

from firstdiff.base.errors import cuts_short, error_text
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.observer import Observer

Task = Callable[..., Any]


@contextlib.contextmanager
def following_threads(follow: Callable[[Task], Task], observer: Observer) -> Iterator[None]:
    """Passes each thread that starts in the block, and each task of a pool, through follow()."""
    running: set[threading.Thread] = set()

    def run_thread(thread: Any, task: Task) -> None:
        del thread.run  # It would keep the thread alive.
        try:
            task()
        except Exception as error:
            if cuts_short(error):
                reason = f"a thread stopped with {error_text(error)}"
                observer.list_unseen("the rest of a thread", reason, always=True)
            raise
        finally:
            running.discard(thread)

    def start_thread(start: Any, thread: Any) -> None:
        # A pool's threads outlive the recording, so their tasks are followed one by one.
        if getattr(thread, "_target", None) is not concurrent.futures.thread._worker:
            thread.run = functools.partial(run_thread, thread, follow(thread.run))
            if not thread.daemon and not type(thread).__module__.startswith("concurrent."):
                running.add(thread)
        start(thread)

    def submit_task(*args: Any, **kwargs: Any) -> Any:
        submit, pool, task, *rest = args  # The task's own keywords may have any name.
        return submit(pool, follow(task), *rest, **kwargs)

    pools = concurrent.futures.thread.ThreadPoolExecutor
    with wrapped(threading.Thread, "start", start_thread), wrapped(pools, "submit", submit_task):
        yield
    if running:
        observer.notes.append("a thread of the script went on after the recording had ended")
