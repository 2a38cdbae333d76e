"""If CUPTI is missing, or a profiler is using it, there are no names and no error."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import threading
from collections.abc import Iterator
from pathlib import Path

# As in kernels/cuda/driver/cupti_api.h, which is checked against NVIDIA's headers.
_DRIVER_DOMAIN = 1
_LAUNCH_CALLS = (307, 442, 477, 478, 652, 653)

# Relative to a CUDA library: its own folder, a wheel's layout, and a toolkit's two layouts.
_CUPTI_FOLDERS = (
    ".",
    "../../cuda_cupti/lib",
    "../extras/CUPTI/lib64",
    "../../../extras/CUPTI/lib64",
)


class _CallbackData(ctypes.Structure):
    """The start of CUpti_CallbackData."""

    _fields_ = (
        ("site", ctypes.c_int),
        ("function_name", ctypes.c_void_p),
        ("parameters", ctypes.c_void_p),
        ("return_value", ctypes.c_void_p),
        ("symbol_name", ctypes.c_char_p),
    )


_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.c_void_p)


def _cupti_files() -> Iterator[Path]:
    """A CUPTI that is loaded already comes first, then any beside the loaded CUDA libraries."""
    rows = [line.split(None, 5) for line in Path("/proc/self/maps").read_bytes().splitlines()]
    paths = dict.fromkeys(row[5] for row in rows if len(row) == 6)
    files = [Path(os.fsdecode(path)) for path in paths]
    if not any(file.name.startswith("libcuda.so") for file in files):
        return  # Without a driver, any call of CUPTI 13.2 overflows the stack.
    yield from (file for file in files if file.name.startswith("libcupti"))
    for file in files:
        if file.name.startswith(("libcudart", "libcublas")):
            for folder in _CUPTI_FOLDERS:
                yield from sorted((file.parent / folder).glob("libcupti.so*"), reverse=True)


def _load_cupti() -> ctypes.CDLL | None:
    # CDLL releases the GIL in each call, so CUPTI can wait for a callback that needs it.
    try:
        cupti = ctypes.CDLL(str(next(_cupti_files())))
        handle, number = ctypes.c_void_p, ctypes.c_uint32
        cupti.cuptiSubscribe.argtypes = (ctypes.POINTER(handle), _Callback, ctypes.c_void_p)
        cupti.cuptiEnableCallback.argtypes = (number, handle, ctypes.c_int, number)
        cupti.cuptiUnsubscribe.argtypes = (handle,)
    except (StopIteration, OSError, AttributeError):
        return None
    return cupti


class _Thread(threading.local):
    is_unnamed = False


_thread = _Thread()


@contextlib.contextmanager
def unnamed() -> Iterator[None]:
    """The block's kernels are firstdiff's own, although a call is being watched."""
    was_unnamed, _thread.is_unnamed = _thread.is_unnamed, True
    try:
        yield
    finally:
        _thread.is_unnamed = was_unnamed


class KernelNames:
    """Subscribes to CUPTI when it first watches a GPU. Names are left mangled."""

    def __init__(self) -> None:
        self._may_subscribe = os.environ.get("FIRSTDIFF_NO_CUPTI", "") in ("", "0")
        self._cupti: ctypes.CDLL | None = None
        self._subscriber = ctypes.c_void_p()
        self._callback = _Callback(self._on_launch)
        self._process = os.getpid()
        self._lock = threading.RLock()  # CUPTI wants its switches set by one thread at a time.
        self._watches: dict[int, list[list[str]]] = {}  # By thread, the outermost first.

    @contextlib.contextmanager
    def watching(self, on_gpu: bool) -> Iterator[list[str]]:
        """Yields a list that gets the distinct kernels launched on this thread, in order."""
        names: list[str] = []
        if not on_gpu or self._process != os.getpid():
            yield names
            return
        thread = threading.get_ident()
        with self._lock:
            self._subscribe()
            if not self._watches:
                self._enable(True)
            self._watches.setdefault(thread, []).append(names)
        try:
            yield names
        finally:
            with self._lock:
                self._watches[thread].pop()
                if not self._watches[thread]:
                    del self._watches[thread]
                if not self._watches:
                    self._enable(False)

    def close(self) -> None:
        """Releases CUPTI to other tools, and never subscribes again."""
        if self._process != os.getpid():  # A forked child must not call CUDA.
            return
        with self._lock:
            self._may_subscribe = False
            cupti, self._cupti = self._cupti, None
            if cupti is not None:
                cupti.cuptiUnsubscribe(self._subscriber)
                atexit.unregister(self.close)

    def _subscribe(self) -> None:
        if not self._may_subscribe:
            return
        self._may_subscribe = False
        cupti = _load_cupti()
        if (
            cupti
            and cupti.cuptiSubscribe(ctypes.byref(self._subscriber), self._callback, None) == 0
        ):
            self._cupti = cupti
            atexit.register(self.close)  # This also keeps the callback alive while CUPTI has it.

    def _enable(self, on: bool) -> None:
        # The callback takes the GIL. An operator that is called from Python has released it, but
        # other code may launch under a lock that the GIL's holder waits for. So the callback is
        # on only while an operator is watched.
        if self._cupti is not None:
            for call in _LAUNCH_CALLS:  # An old CUPTI refuses the calls that it does not know.
                self._cupti.cuptiEnableCallback(on, self._subscriber, _DRIVER_DOMAIN, call)

    def _on_launch(self, _user: int | None, domain: int, call: int, data: int | None) -> None:
        # For any other call the name may be a wild pointer.
        if domain != _DRIVER_DOMAIN or call not in _LAUNCH_CALLS or not data:
            return
        symbol = _CallbackData.from_address(data).symbol_name
        if not symbol or _thread.is_unnamed:
            return
        name = symbol.decode(errors="replace")
        for names in self._watches.get(threading.get_ident(), ()):
            if name not in names:
                names.append(name)
