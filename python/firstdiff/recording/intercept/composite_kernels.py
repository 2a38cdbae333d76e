"""Sees the calls of PyTorch's composite functions, which have been taken apart by the time that a
dispatch mode is asked.

It puts a kernel on the dispatcher's keys for autograd, which calls PyTorch's own. A function mode
would turn fast paths off, and other Python functions would break tracing and tests of identity.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator

import torch

from firstdiff.calls.operator_table import OPERATORS
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.runtime.compiler import never_compiled

# It takes a function that makes the call, then the operator and its arguments.
Handler = Callable[[Callable[[], Any], Any, Any, Any], Any]

_C: Any = torch._C
_OWN_KEY = "CompositeImplicitAutograd"
_KEYS = ("AutogradCPU", "AutogradCUDA")
_OTHER_KEYS = ("CPU", "CUDA", "CompositeExplicitAutograd", "Autograd", *_KEYS)
# Older releases differ in what these functions are to compute, as in the epsilon of `rms_norm`.
SEES_COMPOSITES = tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 9)


def _has_kernel(operator: Any, key: str) -> bool:
    return bool(operator.has_kernel_for_dispatch_key(getattr(_C.DispatchKey, key)))


def _composites() -> Iterator[Any]:
    """Those of the table that this release has, and that no other library has taken over."""
    for name, row in OPERATORS.items():
        short, _, only = name.partition("::")[2].partition(".")
        packet = getattr(torch.ops.aten, short, None) if "composite" in row.traits else None
        for overload in packet.overloads() if packet is not None else ():
            operator = getattr(packet, overload)
            if (
                only in ("", overload)
                and not operator._schema.is_mutable
                and _has_kernel(operator, _OWN_KEY)
                and not any(
                    _C._dispatch_has_kernel_for_dispatch_key(operator.name(), key)
                    for key in _OTHER_KEYS
                )
            ):
                yield operator


def _kernel_for(operator: Any, handle: Handler) -> Callable[..., Any]:
    own = functools.partial(operator._op_dk, getattr(_C.DispatchKey, _OWN_KEY))
    is_included, in_python = (
        _C._dispatch_tls_is_dispatch_key_included,
        _C.DispatchKey.PythonDispatcher,
    )

    @never_compiled
    def kernel(*args: Any, **kwargs: Any) -> Any:
        # Subclasses and function modes have had their turn, and must not meet the call again.
        with _C.DisableTorchFunction():
            if is_included(in_python):  # Tracing prefers a decomposition that is written in Python.
                return operator.decompose(*args, **kwargs)
            return handle(functools.partial(own, *args, **kwargs), operator, args, kwargs)

    return kernel


class _Kernels:
    """The dispatcher has room for one kernel, so sessions within each other share it."""

    def __init__(self, handle: Handler) -> None:
        self._libraries: dict[str, tuple[Any, Any]] = {}
        for operator in _composites():
            library, kernel = torch.library.Library("aten", "IMPL"), _kernel_for(operator, handle)
            for key in _KEYS:
                library.impl(operator, kernel, key)
            operator._dispatch_cache.clear()
            self._libraries[operator.name()] = library, operator

    def remove(self, name: str) -> None:
        if name in self._libraries:
            library, operator = self._libraries.pop(name)
            library._destroy()
            operator._dispatch_cache.clear()  # Tracing remembers there which kernel it has found.

    def remove_all(self) -> None:
        for name in list(self._libraries):
            self.remove(name)

    def make_way(self, register: Any, library: Any, *args: Any, **kwargs: Any) -> Any:
        """Ours would hide a kernel that the script registers, unless that replaces PyTorch's."""
        given = dict(zip(("op_name", "fn", "dispatch_key"), args), **kwargs)
        target = given.get("op_name")
        if (
            library.ns == "aten"
            and (given.get("dispatch_key") or library.dispatch_key) in _OTHER_KEYS
        ):
            name = target.name() if isinstance(target, torch._ops.OpOverload) else str(target)
            self.remove(f"aten::{name.rpartition('::')[2]}")
        return register(library, *args, **kwargs)


_shared = contextlib.ExitStack()
_users: list[None] = []


@contextlib.contextmanager
def seeing_composites(handle: Handler) -> Iterator[None]:
    """Every session must give the same handler."""
    if SEES_COMPOSITES and not _users:
        kernels = _Kernels(handle)
        _shared.callback(kernels.remove_all)
        _shared.enter_context(wrapped(torch.library.Library, "impl", kernels.make_way))
    _users.append(None)
    try:
        yield
    finally:
        _users.pop()
        if not _users:
            _shared.close()
