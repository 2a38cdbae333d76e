"""Sees the operators within a custom operator or a function. This needs PyTorch 1.13."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch

from firstdiff.calls import schemas
from firstdiff.calls.call import Call, operator_of
from firstdiff.calls.kinds import is_tracing, kind_of, pushed, resolving_lazy_views
from firstdiff.custom.observation import Observation, current
from firstdiff.custom.operands import split_arguments
from firstdiff.runtime.compiler import never_compiled
from firstdiff.runtime.kernel_names import unnamed
from firstdiff.runtime.modes import UncompiledMode
from firstdiff.runtime.settings import autocast_dtype, permissions_of, read_settings
from firstdiff.tensors.marks import mark, replace_garbage
from firstdiff.tensors.memory import is_capturing, wait_for_streams

_PRODUCTS = (
    "mm",
    "matmul",
    "mv",
    "dot",
    "einsum",
    "linear",
    "conv",
    "rnn",
    "lstm",
    "gru",
    "attention",
)
# PyTorch 1.13 knows these only by their names.
_CAST_KEYS = [getattr(torch._C.DispatchKey, it, it) for it in ("AutocastCPU", "AutocastCUDA")]


class _InnerMode(UncompiledMode):
    def __init__(self, seen: Observation, is_tiny: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._seen, self._is_tiny = seen, is_tiny
        self._autocast = autocast_dtype()

    @never_compiled
    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        with resolving_lazy_views():
            result = func(*args, **(kwargs or {}))
        kind = kind_of(func)
        if type(result) is not torch.Tensor or not kind.has_schema or is_tracing():
            return result
        if schemas.allocates(func):
            with unnamed():
                if not (result.is_cuda and is_capturing()) and mark(result):
                    replace_garbage(result, self._is_tiny)
                    # The kernel may write it on another stream.
                    wait_for_streams([result.get_device()] * result.is_cuda)
        elif str(result.dtype) == self._autocast and any(it in kind.name for it in _PRODUCTS):
            # Float16 has the precision of TF32.
            self._seen.facts["bf16" if result.dtype == torch.bfloat16 else "tf32"] = True
        elif result.dtype == torch.float32 and any(it in kind.name for it in _PRODUCTS):
            allowed = permissions_of(operator_of(kind.name), read_settings(), result.is_cuda)
            self._seen.facts.update({name: True for name in ("tf32", "bf16") if allowed[name]})
        return result


@contextlib.contextmanager
def looking_inside(seen: Observation, is_tiny: bool) -> Iterator[None]:
    """Marks the memory that the block allocates, and notes the precision that its products have."""
    outer, current.inside = current.inside, seen
    try:
        with pushed(_InnerMode(seen, is_tiny)):
            yield
    finally:
        current.inside = outer


@contextlib.contextmanager
def with_callers_autocast(name: str) -> Iterator[None]:
    """PyTorch turns autocast off below a mode. Without one, it acts within a custom operator,
    unless that has a rule of its own for autocast."""
    native: Any = torch._C
    with torch.overrides.enable_reentrant_dispatch():
        keys = [key for key in _CAST_KEYS if not native._dispatch_tls_is_dispatch_key_excluded(key)]
    keys = [key for key in keys if not native._dispatch_has_kernel_for_dispatch_key(name, key)]
    for key in keys:
        native._dispatch_tls_set_dispatch_key_excluded(key, False)
    try:
        yield
    finally:
        for key in keys:
            native._dispatch_tls_set_dispatch_key_excluded(key, True)


def run_operator_looking_inside(operator: Any, call: Call, seen: Observation, is_tiny: bool) -> Any:
    """Goes straight to its kernel, since a mode sees nothing within a call that it has taken. That
    would pass over any other mode, and so is done only if there is none."""
    positional, keywords = split_arguments(call)
    tensors = [tensor for _, tensor in call.tensors()]
    if not tensors or torch._C._len_torch_dispatch_stack() or not hasattr(operator, "redispatch"):
        return operator(*positional, **keywords)
    keys = torch._C._dispatch_keys(max(tensors, key=lambda it: it.is_cuda))
    keys &= torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)
    with looking_inside(seen, is_tiny):
        return operator.redispatch(keys, *positional, **keywords)
