"""Wraps another library's function for as long as a recording lasts."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator


@contextlib.contextmanager
def wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Calls of owner.name become wrapper(original, ...), unless this release has no such name."""
    original = getattr(owner, name, None)
    if original is None:
        yield
        return
    own = vars(owner).get(name)
    is_over = False

    @functools.wraps(original)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return original(*args, **kwargs) if is_over else wrapper(original, *args, **kwargs)

    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        is_over = True
        # If another library has wrapped it since, its wrapper stays, and ours only forwards calls.
        if vars(owner).get(name) is stand_in:
            delattr(owner, name) if own is None else setattr(owner, name, own)
