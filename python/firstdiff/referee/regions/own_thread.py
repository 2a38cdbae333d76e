"""A thread of its own frees the referee from the script's modes, hooks and autocast."""

from __future__ import annotations

import inspect
import threading
import warnings
from concurrent.futures import Future
from typing import Callable, TypeVar

import torch

from firstdiff.base.threads import THIS_THREAD
from firstdiff.calls.invoke import below_autograd

Result = TypeVar("Result")


def on_own_thread(work: Callable[[], Result], device: torch.device) -> Result:
    """It uses this thread's stream."""
    stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
    outcome: Future[Result] = Future()

    def run() -> None:
        THIS_THREAD.is_referee = True
        try:
            if stream is not None:
                torch.cuda.set_stream(stream)
            with below_autograd():
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        inspect.unwrap(threading.Thread.start)(thread)
        thread.join()
    return outcome.result()
