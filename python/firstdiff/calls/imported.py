"""The modules that the user has named with --import. A bundle may call their code, and no other."""

from __future__ import annotations

from firstdiff.base.errors import UnsupportedError

_NAMED: list[str] = []


def imported_modules() -> list[str]:
    """A file counts under the name of its module: "kernels" for "src/kernels.py"."""
    return list(_NAMED)


def is_imported(module: str) -> bool:
    """Whether the user has named this module, or a package above it."""
    return any(module == name or module.startswith(f"{name}.") for name in _NAMED)


def require_imported(module: str, what: str) -> None:
    """`what` is the code that is needed, such as "the Triton kernel add"."""
    if not is_imported(module):
        raise UnsupportedError(f"{what} is code of its own; to run it, give --import {module}")
