"""Sees every operator below autograd and autocast, from PyTorch 1.13 on."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, Callable, Iterator

import torch
from torch.utils import _python_dispatch
from torch.utils._mode_utils import no_dispatch

from firstdiff.calls import schemas
from firstdiff.recording.collectives.judging import Collectives
from firstdiff.recording.collectives.operators import is_collective
from firstdiff.recording.intercept import unseen
from firstdiff.recording.intercept.coalescing import noticing_coalescing
from firstdiff.recording.intercept.ctc_lengths import passing_lengths_as_lists
from firstdiff.recording.intercept.loss_scaling import noticing_loss_scaling
from firstdiff.recording.intercept.mode_stack import entered_above
from firstdiff.recording.intercept.threads import Task, following_threads
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.children_notice import ChildrenNotice
from firstdiff.recording.stream.observer import Observer

OUT_OF_MEMORY = getattr(torch.cuda, "OutOfMemoryError", MemoryError)
_FRAMES: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
_CAN_SKIP_CODE = hasattr(_FRAMES, "set_code_exec_strategy")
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


def _has_no_values(kind: type) -> bool:
    """True for the fake tensors of tracing, and for the parameters of lazy modules."""
    return kind.__module__.startswith("torch._subclasses") or "Uninitialized" in kind.__name__


def is_tracing() -> bool:
    return _FAKE_MODE is not None and torch._C._get_dispatch_mode(_FAKE_MODE) is not None


def is_capturing_graph() -> bool:
    """Nothing runs during a capture, and waiting for the GPU or copying from it would break it."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _new_tensor(*args: Any, **kwargs: Any) -> Any:
    """Under a mode, the allocation for a subclass's Tensor.__new__ gives a tensor of the wrong
    class, and PyTorch raises."""
    new, kind, *rest = args
    with contextlib.nullcontext() if kind is torch.Tensor else no_dispatch():
        return new(kind, *rest, **kwargs)


class OperatorKind:
    """What a mode must know of an operator at each call, which is slow to find out."""

    def __init__(self, func: Any) -> None:
        self.func = func  # Kept alive, so that its id is not reused.
        self.has_schema = hasattr(func, "_schema")
        self.name = schemas.name_of(func) if self.has_schema else ""
        # Calling `func` itself only adds a frame of Python's.
        self.run = func._op if self.name.startswith("aten::") else func
        self.is_composite = self.has_schema and _is_composite(func)
        self.is_idle = self.has_schema and schemas.is_idle(func)
        self.is_view = self.has_schema and not self.is_composite and schemas.is_view(func)
        self.only_loads = self.has_schema and schemas.only_loads(func)
        self.only_reads = self.has_schema and schemas.only_reads(func)
        self.is_collective = self.has_schema and is_collective(func)
        self.computes = not (self.is_composite or self.is_idle or self.only_loads)
        self.writes = self.has_schema and schemas.writes(func)


_KINDS: dict[int, OperatorKind] = {}


def kind_of(func: Any) -> OperatorKind:
    return _KINDS.get(id(func)) or _KINDS.setdefault(id(func), OperatorKind(func))


def run_making_room(
    step_back: Callable[[], bool], kind: OperatorKind, args: tuple[Any, ...], kwargs: Any
) -> Any:
    """Runs the operator again if it lacked memory, and step_back() has given some up."""
    try:
        return kind.run(*args, **kwargs)
    except OUT_OF_MEMORY:
        # An operator that writes to an argument may have begun to, and cannot run again.
        if not step_back() or kind.writes:
            raise
    return kind.run(*args, **kwargs)


class ObservingMode(_python_dispatch.TorchDispatchMode):
    """Deals with the calls that are not a plain operator's work on plain tensors. A subclass
    defines __torch_dispatch__, which goes through dispatch(), and observe() for the rest."""

    supports_higher_order_operators = True

    def __init__(self, observer: Observer, children: ChildrenNotice, judges_all: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._observer = observer
        self._children = children
        self._collectives = Collectives(observer, judges_all)
        self._first_thread = threading.get_ident()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Lets torch.compile work as it would without the mode, in releases that ask for this."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Unless the compiler can be told to skip the mode's code, PyTorch must wrap it."""
        return not _CAN_SKIP_CODE

    def observe(self, kind: OperatorKind, args: tuple[Any, ...], kwargs: Any) -> Any:
        raise NotImplementedError

    def dispatch(self, func: Any, types: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        if any(map(_has_no_values, types)) or is_tracing():
            return func(*args, **kwargs)
        kind = kind_of(func)
        # The other ranks need this one's share in a collective even after it has stopped judging.
        if not (
            self._observer.is_live() or (kind.is_collective and not self._children.is_forked())
        ):
            if kind.computes and self._children.is_forked():
                self._children.note_work()
            return func(*args, **kwargs)
        if not kind.has_schema:
            reason = "it is an operator that calls functions of its own"
            self._observer.list_unseen(func.name(), reason, always=True)
            return func(*args, **kwargs)
        if any(it.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for it in types):
            return NotImplemented  # The subclass turns this into calls on plain tensors.
        if is_capturing_graph():
            self._observer.list_unseen(*unseen.CUDA_GRAPH, always=True)
            return func(*args, **kwargs)
        if kind.is_collective:
            return self._collectives.run(func, args, kwargs)
        if kind.is_composite and not any(getattr(it, "is_nested", False) for it in args):
            with self._pushed(), _tracking_views():
                return func._op_dk(_KEYS.CompositeImplicitAutograd, *args, **kwargs)
        return self.observe(kind, args, kwargs)

    def begin_thread(self) -> None:
        """Runs first on each thread that is followed, and before each task of a pool."""

    def _follow(self, task: Task) -> Task:
        def followed(*args: Any, **kwargs: Any) -> Any:
            self.begin_thread()
            with self._pushed():
                return task(*args, **kwargs)

        # A thread that an operator starts belongs to its layer, and would wait forever for the
        # lock.
        is_followed = self._observer.is_live() and not self._observer.is_within_operator()
        return followed if is_followed else task

    def notice_module(self, inputs: tuple[Any, ...]) -> None:
        """Runs at each call of a module, even on a thread that is older than the mode."""
        is_first = threading.get_ident() == self._first_thread
        if not is_first and self not in _python_dispatch._get_current_dispatch_mode_stack():
            reason = "a module ran on a thread that began before the recording"
            self._observer.list_unseen("another thread", reason, always=True)

    @contextlib.contextmanager
    def _pushed(self) -> Iterator[None]:
        """Like `with self`, but without the state that `with` keeps, which threads would share."""
        _python_dispatch._push_mode(self)
        try:
            yield
        finally:
            _python_dispatch._pop_mode()

    def _hide_from_compiler(self) -> None:
        """The compiler would trace the mode's code between two graphs. PyTorch's wrapper against
        that imports the compiler, which takes seconds, and slows every call."""
        if _CAN_SKIP_CODE:
            skip = _FRAMES._FrameAction.SKIP
            code = type(self).__torch_dispatch__.__code__
            _FRAMES.set_code_exec_strategy(code, _FRAMES._FrameExecStrategy(skip, skip))

    @contextlib.contextmanager
    def installed(self, modes_below: int) -> Iterator[None]:
        names = self._observer.places.names
        with contextlib.ExitStack() as stack:
            names.on_entry = self.notice_module
            stack.callback(setattr, names, "on_entry", None)
            self._hide_from_compiler()
            stack.enter_context(passing_lengths_as_lists())
            stack.enter_context(wrapped(torch.Tensor, "__new__", _new_tensor))
            stack.enter_context(noticing_loss_scaling(self._observer.places))
            stack.enter_context(unseen.noticing_unseen_kernels(self._observer))
            stack.enter_context(noticing_coalescing(self._collectives))
            stack.enter_context(following_threads(self._follow, self._observer))
            stack.enter_context(entered_above(self, modes_below))
            yield
        if not (self._observer.is_live() or self._children.is_forked()):
            self._collectives.leave()
