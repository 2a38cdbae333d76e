"""Has an observer judge the call of a region."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

from firstdiff.calls.call import Call
from firstdiff.calls.invoke import below_autograd
from firstdiff.recording.stream.observer import Observer
from firstdiff.referee.judging.regions import PRESENT
from firstdiff.regions.back_ends import uses_cuda_graphs
from firstdiff.regions.compiled_call import body_of


def run_region_call(
    observer: Observer,
    call: Call,
    function: Callable[[], Any],
    random: bool = False,
    doubt: Callable[[], str] = str,
) -> Any:
    """If the region's operators were as far off as the region itself, one of their kernels may be
    at fault. They then run once more, on copies, as ordinary layers. doubt() is asked after a
    failure, and gives any reason for which that proves nothing."""
    PRESENT.doubt = doubt
    try:
        returned = observer.run_procedure(call, function, random)
    finally:
        PRESENT.doubt = str
    if returned is not None and uses_cuda_graphs(body_of(call)["back_end"]):
        observer.stop_watching(returned)  # The next step takes their memory.
    suspects, PRESENT.suspects = PRESENT.suspects, None
    if suspects is not None:
        with contextlib.suppress(Exception), below_autograd():  # The observer lists what raises.
            suspects()
    return returned
