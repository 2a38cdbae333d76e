"""Sees every operator below autograd and autocast, from PyTorch 1.13 on."""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import Any, Iterator

import torch
from torch.utils import _python_dispatch
from torch.utils._mode_utils import no_dispatch

from firstdiff.calls import schemas
from firstdiff.recording.intercept import unseen
from firstdiff.recording.intercept.ctc_lengths import passing_lengths_as_lists
from firstdiff.recording.intercept.reads import checking_reads
from firstdiff.recording.intercept.threads import Task, following_threads
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.recorder import Recorder
from firstdiff.recording.stream.script_line import is_called_through

# These modules write lengths, offsets and indices into CPU tensors directly, without operators.
_FILLING_MODULES = ("torch.nn.", "torch.autograd.graph", "torch.functional", "torch.serialization")

_KEYS = torch._C.DispatchKey
# PyTorch 1.13 knows these only by their names.
_LAZY_KEYS: list[Any] = [getattr(_KEYS, name, name) for name in ("Conjugate", "Negative")]


@functools.lru_cache(maxsize=None)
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
def resolving_lazy_views() -> Iterator[None]:
    """Turns on two keys that PyTorch turns off below a mode. Without them, a kernel that conjugates
    or negates lazily, as that of `linalg_pinv` does, computes something else."""
    excluded = [key for key in _LAZY_KEYS if torch._C._dispatch_tls_is_dispatch_key_excluded(key)]
    for key in excluded:
        torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)
    try:
        yield
    finally:
        for key in excluded:
            torch._C._dispatch_tls_set_dispatch_key_excluded(key, True)


def _has_no_values(kind: type) -> bool:
    """True for the fake tensors of tracing, and for the parameters of lazy modules."""
    return kind.__module__.startswith("torch._subclasses") or "Uninitialized" in kind.__name__


def _is_tracing() -> bool:
    keys = getattr(torch._C, "_TorchDispatchModeKey", None)
    return keys is not None and torch._C._get_dispatch_mode(keys.FAKE) is not None


def _is_capturing_graph() -> bool:
    """Nothing runs during a capture, and waiting for the GPU or copying from it would break it."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _new_tensor(*args: Any, **kwargs: Any) -> Any:
    """Under a mode, the allocation for a subclass's Tensor.__new__ gives a tensor of the wrong
    class, and PyTorch raises."""
    new, kind, *rest = args
    with contextlib.nullcontext() if kind is torch.Tensor else no_dispatch():
        return new(kind, *rest, **kwargs)


class RecordingMode(_python_dispatch.TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._recorder = recorder
        self._first_thread = threading.get_ident()
        self._thread = threading.local()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Lets torch.compile work as it would without the mode, in releases that ask for this."""
        return True

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        with resolving_lazy_views():
            return self._dispatch(func, types, args, kwargs or {})

    def _dispatch(self, func: Any, types: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        if any(map(_has_no_values, types)) or _is_tracing():
            return func(*args, **kwargs)
        if not self._recorder.is_live():
            if _computes(func) and torch.utils.data.get_worker_info() is None:
                self._recorder.note_work_in_fork()
            return func(*args, **kwargs)
        if not hasattr(func, "_schema"):
            reason = "it is an operator that calls functions of its own"
            self._recorder.list_unseen(func.name(), reason, always=True)
            return func(*args, **kwargs)
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # The subclass turns this into calls on plain tensors.
        if _is_capturing_graph():
            self._recorder.list_unseen(*unseen.CUDA_GRAPH, always=True)
            return func(*args, **kwargs)
        is_nested = any(getattr(argument, "is_nested", False) for argument in args)
        if _is_composite(func) and not is_nested:
            with self._pushed(), _tracking_views():
                return func._op_dk(_KEYS.CompositeImplicitAutograd, *args, **kwargs)
        if schemas.is_idle(func):
            return self._run_idle(func, args, kwargs)
        call = schemas.bind(func, args, kwargs)
        self._thread.is_loading = self._is_loading() and not _computes(func)
        if self._thread.is_loading:
            return self._recorder.run_unrecorded(call, lambda: func(*args, **kwargs))
        return self._recorder.run(
            call, lambda: func(*args, **kwargs), schemas.is_random(func, call)
        )

    def _run_idle(self, func: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        if func is torch.ops.aten._local_scalar_dense.default:
            self._recorder.check_read(args[0], "item")
        result = func(*args, **kwargs)
        if (
            schemas.allocates(func)
            and not self._is_loading()
            and (result.is_cuda or not is_called_through(_FILLING_MODULES))
        ):
            self._recorder.watch_fresh(result)
        return result

    def follow(self, task: Task) -> Task:
        """Wraps another thread's task. The thread counts as a data loader until it computes."""

        def followed(*args: Any, **kwargs: Any) -> Any:
            self._thread.is_loading = True
            with self._pushed():
                return task(*args, **kwargs)

        # A thread that an operator starts belongs to its layer, and would wait forever for the
        # lock.
        is_followed = self._recorder.is_live() and not self._recorder.is_within_operator()
        return followed if is_followed else task

    def notice_module(self, inputs: tuple[Any, ...]) -> None:
        """Runs at each call of a module, even on a thread that began before the recording."""
        self._recorder.enter_module(inputs)
        is_first = threading.get_ident() == self._first_thread
        if not is_first and self not in _python_dispatch._get_current_dispatch_mode_stack():
            reason = "a module ran on a thread that began before the recording"
            self._recorder.list_unseen("another thread", reason, always=True)

    def _is_loading(self) -> bool:
        return bool(getattr(self._thread, "is_loading", False))

    @contextlib.contextmanager
    def _pushed(self) -> Iterator[None]:
        """Like `with self`, but without the state that `with` keeps, which threads would share."""
        _python_dispatch._push_mode(self)
        try:
            yield
        finally:
            _python_dispatch._pop_mode()


def _computes(func: Any) -> bool:
    return not hasattr(func, "_schema") or not (
        schemas.is_idle(func) or schemas.only_loads(func) or _is_composite(func)
    )


@contextlib.contextmanager
def recording_operators(recorder: Recorder) -> Iterator[None]:
    mode = RecordingMode(recorder)
    recorder.names.on_entry = mode.notice_module
    with contextlib.ExitStack() as stack:
        stack.enter_context(checking_reads(recorder))
        stack.enter_context(passing_lengths_as_lists())
        stack.enter_context(wrapped(torch.Tensor, "__new__", _new_tensor))
        stack.enter_context(unseen.noticing_unseen_kernels(recorder))
        stack.enter_context(following_threads(mode.follow, recorder))
        stack.enter_context(mode)
        yield
