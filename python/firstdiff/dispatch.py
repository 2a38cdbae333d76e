"""Sees every operator below autograd and autocast, from PyTorch 1.13 on."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
from typing import Any, Iterator

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from firstdiff import operators
from firstdiff.recorder import Recorder

_KEYS = torch._C.DispatchKey


@functools.lru_cache(maxsize=None)
def _is_composite(operator: Any) -> bool:
    """Whether it only calls other operators. These arrive whole where autograd is off."""
    name = operator.name() if callable(operator.name) else operator.name

    def has(key: str) -> bool:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, getattr(_KEYS, key)))

    try:
        return (
            hasattr(operator, "_op_dk")
            and has("CompositeImplicitAutograd")
            and not any(map(has, ("CPU", "CUDA", "CompositeExplicitAutograd")))
        )
    except RuntimeError:  # The dispatcher does not know it.
        return False


@contextlib.contextmanager
def _tracking_views() -> Iterator[None]:
    """Composite operators choose by `requires_grad`, which a view inherits only under this key."""
    guard = getattr(torch._C, "_SetExcludeDispatchKeyGuard", None)
    with guard(_KEYS.ADInplaceOrView, False) if guard else contextlib.nullcontext():
        yield


def _is_stand_in(kind: type) -> bool:
    """Such tensors have no values: those of tracing, and the parameters of lazy modules."""
    return kind.__module__.startswith("torch._subclasses") or "Uninitialized" in kind.__name__


def _is_tracing() -> bool:
    keys = getattr(torch._C, "_TorchDispatchModeKey", None)
    return keys is not None and torch._C._get_dispatch_mode(keys.FAKE) is not None


def _is_in_compiled_code() -> bool:
    if "torch._dynamo" not in sys.modules:
        return False
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "compile_wrapper":
        frame = frame.f_back
    return frame is not None


class RecordingMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._recorder = recorder
        self._thread = threading.get_ident()
        self._listed: set[str] = set()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if any(map(_is_stand_in, types)) or _is_tracing():
            return func(*args, **kwargs)
        if not hasattr(func, "_schema"):
            self._list_once(func.name(), "it is an operator that calls functions of its own")
            return func(*args, **kwargs)
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # The subclass turns this into calls on plain tensors.
        is_nested = any(getattr(argument, "is_nested", False) for argument in args)
        if _is_composite(func) and not is_nested:
            with self, _tracking_views():
                return func._op_dk(_KEYS.CompositeImplicitAutograd, *args, **kwargs)
        if operators.is_idle(func):
            return func(*args, **kwargs)
        if _is_in_compiled_code():
            self._list_once("compiled code", "PyTorch runs it eagerly while it is recorded")
        call = operators.bind(func, args, kwargs)
        return self._recorder.run(
            call, lambda: func(*args, **kwargs), operators.is_random(func, call)
        )

    def notice_module(self, *_: Any) -> None:
        """A global forward pre-hook. Those run on every thread, and the mode does not."""
        if threading.get_ident() != self._thread and torch._C._len_torch_dispatch_stack() == 0:
            self._list_once("another thread", "a module ran on another Python thread")

    def _list_once(self, what: str, reason: str) -> None:
        if what not in self._listed:
            self._listed.add(what)
            self._recorder.list_unseen(what, reason, always=True)
