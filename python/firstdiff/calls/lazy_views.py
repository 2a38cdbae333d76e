"""Running an operator below a dispatch mode as it would run without one."""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.calls.operator_table import row_of

# PyTorch 1.13 knows these only by their names. Older releases have no modes.
_LAZY_KEYS: list[Any] = [
    getattr(getattr(torch._C, "DispatchKey", None), name, name)
    for name in ("Conjugate", "Negative")
]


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


def may_make_lazy_views(name: str) -> bool:
    """Whether its kernel may conjugate or negate lazily although no operand is lazy."""
    return not row_of(name).translated
