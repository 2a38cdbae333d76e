"""Sees every operator below autograd and autocast, from PyTorch 1.13 on."""

from __future__ import annotations

import contextlib
import functools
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


class RecordingMode(TorchDispatchMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._recorder = recorder

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if any(kind not in (torch.Tensor, torch.nn.Parameter) for kind in types):
            return NotImplemented  # The subclass turns this into calls on plain tensors.
        is_nested = any(getattr(argument, "is_nested", False) for argument in args)
        if _is_composite(func) and not is_nested:
            with self, _tracking_views():
                return func._op_dk(_KEYS.CompositeImplicitAutograd, *args, **kwargs)
        if operators.is_idle(func):
            return func(*args, **kwargs)
        call = operators.bind(func, args, kwargs)
        return self._recorder.run(
            call, lambda: func(*args, **kwargs), operators.is_random(func, call)
        )
