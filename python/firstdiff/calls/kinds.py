"""What a dispatch mode must know of the calls that it meets. This needs PyTorch 1.13."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch
from torch.utils import _python_dispatch

from firstdiff.calls import schemas
from firstdiff.calls.custom_operators import is_custom_operator
from firstdiff.calls.operator_table import row_of

_KEYS = torch._C.DispatchKey
_FAKE_MODE: Any = getattr(getattr(torch._C, "_TorchDispatchModeKey", None), "FAKE", None)
# PyTorch 1.13 knows these only by their names.
_LAZY_KEYS: list[Any] = [getattr(_KEYS, name, name) for name in ("Conjugate", "Negative")]


def _is_composite(operator: Any) -> bool:
    """Whether it only calls other operators. The mode sees such a one only when autograd is off."""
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


def _tracking_views() -> Any:
    """Composite operators branch on `requires_grad`, which a view inherits only under this key."""
    guard = getattr(torch._C, "_SetExcludeDispatchKeyGuard", None)
    return guard(_KEYS.ADInplaceOrView, False) if guard else contextlib.nullcontext()


@contextlib.contextmanager
def pushed(mode: Any) -> Iterator[None]:
    """Like `with mode`, but without the state that `with` keeps, which threads would share."""
    _python_dispatch._push_mode(mode)
    try:
        yield
    finally:
        _python_dispatch._pop_mode()


def run_composite(operator: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
    with _tracking_views():
        return operator._op_dk(_KEYS.CompositeImplicitAutograd, *args, **kwargs)


class resolving_lazy_views:
    """Turns on two keys that PyTorch turns off below a mode. Without them, a kernel that conjugates
    or negates lazily, as that of `linalg_pinv` does, computes something else."""

    def __enter__(self) -> None:
        self._excluded = list(filter(torch._C._dispatch_tls_is_dispatch_key_excluded, _LAZY_KEYS))
        for key in self._excluded:
            torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)

    def __exit__(self, *_: object) -> None:
        for key in self._excluded:
            torch._C._dispatch_tls_set_dispatch_key_excluded(key, True)


def has_no_values(kind: type) -> bool:
    """True for the fake tensors of tracing, and for the parameters of lazy modules."""
    return kind.__module__.startswith("torch._subclasses") or "Uninitialized" in kind.__name__


def has_own_dispatch(kind: Any) -> bool:
    """True for a subclass that turns each call into calls on plain tensors."""
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def is_tracing() -> bool:
    return _FAKE_MODE is not None and torch._C._get_dispatch_mode(_FAKE_MODE) is not None


class OperatorKind:
    """What a mode must know of an operator at each call, which is slow to find out."""

    def __init__(self, func: Any) -> None:
        self.func = func  # Kept alive, so that its id is not reused.
        self.has_schema = hasattr(func, "_schema")
        self.name = schemas.name_of(func) if self.has_schema else ""
        # Calling `func` itself only adds a frame of Python's.
        self.run = func._op if self.name.startswith("aten::") else func
        self.is_composite = self.has_schema and _is_composite(func)
        self.is_judged_whole = self.is_composite and "composite" in row_of(self.name).traits
        self.is_idle = self.has_schema and schemas.is_idle(func)
        self.is_view = self.has_schema and not self.is_composite and schemas.is_view(func)
        self.only_loads = self.has_schema and schemas.only_loads(func)
        self.only_reads = self.has_schema and schemas.only_reads(func)
        self.is_collective = self.has_schema and schemas.is_collective(func)
        self.computes = not (self.is_composite or self.is_idle or self.only_loads)
        self.is_custom = self.computes and self.has_schema and is_custom_operator(self.name)
        self.writes = self.has_schema and schemas.writes(func)


_KINDS: dict[int, OperatorKind] = {}


def kind_of(func: Any) -> OperatorKind:
    return _KINDS.get(id(func)) or _KINDS.setdefault(id(func), OperatorKind(func))
