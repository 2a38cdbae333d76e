"""Following the script onto its other threads: a dispatch mode belongs to one thread."""

from __future__ import annotations

import concurrent.futures.thread
import contextlib
import functools
import threading
from typing import Any, Callable, Iterator

from firstdiff.wrapping import wrapped

Task = Callable[..., Any]


@contextlib.contextmanager
def following_threads(follow: Callable[[Task], Task]) -> Iterator[None]:
    """A thread that is started in the block runs follow(task), and so does any pool's task."""

    def start_thread(start: Any, thread: Any) -> None:
        # A pool's threads outlive the recording, so their tasks are followed one by one.
        if getattr(thread, "_target", None) is not concurrent.futures.thread._worker:
            thread.run = functools.partial(_run_once, thread, follow(thread.run))
        start(thread)

    def submit_task(*args: Any, **kwargs: Any) -> Any:
        submit, pool, task, *rest = args  # The task's own keywords may have any name.
        return submit(pool, follow(task), *rest, **kwargs)

    pools = concurrent.futures.thread.ThreadPoolExecutor
    with wrapped(threading.Thread, "start", start_thread), wrapped(pools, "submit", submit_task):
        yield


def _run_once(thread: Any, task: Task) -> None:
    del thread.run  # It would keep the thread alive.
    task()
