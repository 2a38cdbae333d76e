"""Finds the reference of a custom kernel's call."""

from __future__ import annotations

from typing import Any, Callable, List, Optional

import torch

from firstdiff.calls.call import Call

Reference = Callable[[Call], List[Optional[torch.Tensor]]]

GIVEN: dict[str, Callable[..., Any]] = {}  # By the name of a call, with or without its overload.


def reference_for(call: Call) -> Reference | None:
    """The reference takes the call with its floats in float64, and writes in place as the kernel
    does. Its results are in the order of Call.raw_results(), with None for one that it leaves out.
    It raises UnsupportedError if it does not know the call's arguments."""
    function = GIVEN.get(call.name) or GIVEN.get(call.name.partition(".")[0])
    if function is None:
        return None

    def run(wide: Call) -> list[torch.Tensor | None]:
        positional = [value for name, value in wide.arguments.items() if name not in wide.keywords]
        keywords = {name: value for name, value in wide.arguments.items() if name in wide.keywords}
        return wide.raw_results(function(*positional, **keywords))

    return run
