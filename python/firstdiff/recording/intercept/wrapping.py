"""Wraps another library's function for as long as a recording lasts."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator


@contextlib.contextmanager
def replaced(owner: Any, name: str, stand_in: Any) -> Iterator[None]:
    """If another library wraps the stand-in, its wrapper stays, and goes on calling ours."""
    own = vars(owner).get(name)
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        if vars(owner).get(name) is stand_in:
            delattr(owner, name) if own is None else setattr(owner, name, own)


@contextlib.contextmanager
def wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Calls of owner.name become wrapper(original, ...), unless this release has no such name."""
    original = getattr(owner, name, None)
    if original is None:
        yield
        return
    is_over = False

    @functools.wraps(original)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return original(*args, **kwargs) if is_over else wrapper(original, *args, **kwargs)

    try:
        with replaced(owner, name, stand_in):
            yield
    finally:
        is_over = True
