"""Some defaults of PyTorch's functions depend on the dtype. A reference runs in float64, but means
those of the dtypes that it would meet with the kernel's own operands."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable

import torch

from firstdiff.base.errors import UnsupportedError, error_text
from firstdiff.calls.call import Call
from firstdiff.referee.references.lookup import Reference
from firstdiff.tensors.dtypes import working_dtype
from firstdiff.tensors.memory import copy_with_strides

_C: Any = torch._C
_MODE: Any = getattr(getattr(torch, "overrides", None), "TorchFunctionMode", object)
_LIMITS = {
    (2, "posinf"): lambda dtype: torch.finfo(dtype).max,
    (3, "neginf"): lambda dtype: torch.finfo(dtype).min,
}
# For each function, the position and name of each such argument, and its value for a dtype.
_DEFAULTS: dict[str, dict[tuple[int, str], Callable[[torch.dtype], float]]] = {
    "rms_norm": {(3, "eps"): lambda dtype: torch.finfo(working_dtype(dtype)).eps},
    "nan_to_num": _LIMITS,
    "nan_to_num_": _LIMITS,
}


class _Filling(_MODE):  # type: ignore[misc]
    """It asks dtype_for() at each call that leaves such an argument out."""

    def __init__(self, dtype_for: Callable[[str, torch.dtype], torch.dtype]) -> None:
        super().__init__()
        self._dtype_for = dtype_for

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        with _C.DisableTorchFunction():  # The program's own modes must not see a reference.
            name = getattr(func, "__name__", "").partition(".")[0]
            if name in _DEFAULTS:
                args = list(args)
                self._fill(name, args, kwargs)
            return func(*args, **kwargs)

    def _fill(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> None:
        x = args[0] if args else kwargs.get("input", kwargs.get("self"))
        missing = {
            (position, key): default
            for (position, key), default in _DEFAULTS[name].items()
            if (args[position] if position < len(args) else kwargs.get(key)) is None
        }
        if missing and isinstance(x, torch.Tensor) and x.is_floating_point():
            dtype = self._dtype_for(name, x.dtype)
            for (position, key), default in missing.items():
                if position < len(args):
                    args[position] = default(dtype)
                else:
                    kwargs[key] = default(dtype)

    def run(self, reference: Reference, call: Call) -> list[torch.Tensor | None]:
        with _C._EnableTorchFunction(), self:
            return reference(call)


def copy_in(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A kernel's other arguments may hold its operands' strides."""
    return copy_with_strides(tensor, tensor.stride(), dtype, tensor.device)


class WithOwnDefaults:
    """given() returns the call in the kernel's dtypes. The reference runs once on copies of that
    call's operands, but only if it leaves such an argument out."""

    def __init__(self, reference: Reference, given: Callable[[], Call]) -> None:
        self._reference, self._given = reference, given
        self._met: list[tuple[str, torch.dtype]] | None = None

    def __call__(self, call: Call) -> list[torch.Tensor | None]:
        if self._reference.is_shipped or not hasattr(torch, "rms_norm"):
            return self._reference(call)
        names: list[str] = []

        def dtype_for(name: str, _: torch.dtype) -> torch.dtype:
            if self._met is None:
                self._met = self._meet()
            names.append(name)
            if names != [it for it, _ in self._met[: len(names)]]:
                raise UnsupportedError(f"its reference calls {name} only in float64")
            return self._met[len(names) - 1][1]

        return _Filling(dtype_for).run(self._reference, call)

    def _meet(self) -> list[tuple[str, torch.dtype]]:
        from torch.utils import _python_dispatch, _pytree

        met: list[tuple[str, torch.dtype]] = []

        def note(name: str, dtype: torch.dtype) -> torch.dtype:
            met.append((name, dtype))
            return dtype

        with _python_dispatch._disable_current_modes():
            given = self._given()
            copies = _pytree.tree_map_only(
                torch.Tensor, lambda it: copy_in(it, it.dtype), given.arguments
            )
            try:
                _Filling(note).run(self._reference, dataclasses.replace(given, arguments=copies))
            except Exception as error:
                raise UnsupportedError(
                    "its reference uses a default that depends on the dtype, and raised"
                    f" {error_text(error)} in the kernel's dtypes"
                ) from None
        return met
