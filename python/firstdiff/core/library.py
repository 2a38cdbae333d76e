"""Loads the library whose functions are in cli/core_library.cpp."""

from __future__ import annotations

import ctypes
import functools

from firstdiff.base.errors import Error, UnsupportedError
from firstdiff.base.program import find_core

# As in kernels/core/nonfinite.h.
HAS_NAN, HAS_INFINITY, HAS_MASK_VALUE = 1, 2 | 4, 8

_WRITER_HAS_GONE, _UNSUPPORTED = -2, -3

_TYPES = {"h": ctypes.c_void_p, "b": ctypes.c_char_p, "n": ctypes.c_int64}
# The parameters of each function: a handle or an address, bytes, or a number.
_PARAMETERS = {
    "load_count": "",
    "dtype_number": "b",
    "open": "bh",
    "close": "h",
    "shared_memory": "h",
    "begin": "hbbnbn",
    "begin_routine": "hbbnbn",
    "look": "hbbnbn",
    "changed_inputs": "hhn",
    "hand_over": "hbbn",
    "end": "hbbn",
    "start_reference": "hn",
    "finish": "h",
    "drop_call": "h",
    "adopt": "hh",
    "notice": "hb",
    "wait_before_exit": "h",
    "step_back": "h",
    "guard_open": "h",
    "guard_close": "h",
    "guard_prepare": "hbb",
    "guard_check": "hbb",
    "guard_catches": "hhn",
    "guard_rearm": "h",
    "guard_has_catch": "h",
    "guard_made_by": "hn",
    "guard_step_back": "h",
}


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    path = find_core()
    try:
        loaded = ctypes.CDLL(path)
    except OSError as error:
        raise Error(f"cannot load {error}") from None
    loaded.firstdiff_start()
    loaded.firstdiff_text.restype = ctypes.c_char_p
    for name, letters in _PARAMETERS.items():
        function = getattr(loaded, f"firstdiff_{name}")
        function.argtypes, function.restype = [_TYPES[it] for it in letters], ctypes.c_int64
    return loaded


def last_text() -> str:
    return str(library().firstdiff_text().decode(errors="replace"))


def checked(status: int) -> int:
    """Raises ConnectionError if the process that writes the bundle no longer listens."""
    if status >= 0:
        return status
    if status == _WRITER_HAS_GONE:
        raise ConnectionError
    raise (UnsupportedError if status == _UNSUPPORTED else Error)(last_text())
