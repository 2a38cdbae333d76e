"""Sees every operator below autograd and autocast, from PyTorch 1.13 on."""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import Any, Callable, Iterator

import torch
from torch.utils import _python_dispatch
from torch.utils._mode_utils import no_dispatch

from firstdiff.calls.kinds import (
    OperatorKind,
    has_no_values,
    has_own_dispatch,
    is_tracing,
    kind_of,
    pushed,
    run_composite,
)
from firstdiff.recording.collectives.judging import Collectives
from firstdiff.recording.intercept import unseen
from firstdiff.recording.intercept.coalescing import noticing_coalescing
from firstdiff.recording.intercept.compiler_hook import observing_compiled_code
from firstdiff.recording.intercept.composite_kernels import SEES_COMPOSITES, seeing_composites
from firstdiff.recording.intercept.ctc_lengths import passing_lengths_as_lists
from firstdiff.recording.intercept.cuda_graphs import following_cuda_graphs
from firstdiff.recording.intercept.custom_kernels import CustomKernels
from firstdiff.recording.intercept.loss_scaling import noticing_loss_scaling
from firstdiff.recording.intercept.mode_stack import entered_above
from firstdiff.recording.intercept.referenced_functions import noticing_functions
from firstdiff.recording.intercept.threads import Task, following_threads
from firstdiff.recording.intercept.triton_launches import noticing_launches
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.children_notice import ChildrenNotice
from firstdiff.recording.stream.composite_judge import CompositeJudge
from firstdiff.recording.stream.observer import Observer
from firstdiff.runtime.compiler import never_compiled
from firstdiff.runtime.modes import UncompiledMode
from firstdiff.tensors.memory import is_capturing_graph

OUT_OF_MEMORY = getattr(torch.cuda, "OutOfMemoryError", MemoryError)
CAPTURED_ELSEWHERE = (
    "CUDA graph",
    "an operator ran beside its capture, or it was captured in another way",
)
_ATTENTION = SEES_COMPOSITES and torch.ops.aten.scaled_dot_product_attention.default
_DROPOUT = 4  # Its position among the arguments of attention.


def _new_tensor(*args: Any, **kwargs: Any) -> Any:
    """Under a mode, the allocation for a subclass's Tensor.__new__ gives a tensor of the wrong
    class, and PyTorch raises."""
    new, kind, *rest = args
    with contextlib.nullcontext() if kind is torch.Tensor else no_dispatch():
        return new(kind, *rest, **kwargs)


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


class _Thread(threading.local):
    is_in_composite = False


_thread = _Thread()
_PLAIN_ARGUMENTS = frozenset(
    [torch.Tensor, torch.nn.Parameter, type(None), bool, int, float, str, list]
)


def _is_for_referee(operator: Any, args: tuple[Any, ...]) -> bool:
    """A subclass decides for itself what a function computes, and dropout leaves it open."""
    if not _PLAIN_ARGUMENTS.issuperset(map(type, args)) and any(
        has_no_values(type(it)) or has_own_dispatch(type(it))
        for it in args
        if isinstance(it, torch.Tensor)
    ):
        return False
    has_dropout = operator is _ATTENTION and len(args) > _DROPOUT and args[_DROPOUT] != 0
    return not (has_dropout or is_tracing())


def _judge_composite(
    function: Callable[[], Any], operator: Any, args: tuple[Any, ...], kwargs: Any
) -> Any:
    """Gives the outermost composite function to each session whose mode is on for this thread."""
    if _thread.is_in_composite or not _is_for_referee(operator, args):
        return function()
    for position in range(torch._C._len_torch_dispatch_stack()):
        mode = torch._C._get_dispatch_stack_at(position)
        if isinstance(mode, ObservingMode) and mode.is_judging():
            function = functools.partial(mode.composites.run, function, operator, args, kwargs)
    _thread.is_in_composite = True
    try:
        return function()
    finally:
        _thread.is_in_composite = False


class ObservingMode(UncompiledMode):
    """Deals with the calls that are not a plain operator's work on plain tensors. A subclass
    defines __torch_dispatch__, which goes through dispatch(), and observe() for the rest."""

    def __init__(
        self,
        observer: Observer,
        children: ChildrenNotice,
        composites: CompositeJudge,
        judges_all: bool,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._observer = observer
        self._children = children
        self.composites = composites
        self._collectives = Collectives(observer, judges_all)
        self._kernels = CustomKernels(observer)
        self._trails = self._kernels.trails
        self._first_thread = threading.get_ident()

    def is_judging(self) -> bool:
        observer = self._observer
        return observer.is_live() and not (observer.divert or observer.is_within_operator())

    def observe(self, kind: OperatorKind, args: tuple[Any, ...], kwargs: Any) -> Any:
        raise NotImplementedError

    def dispatch(self, func: Any, types: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        if any(map(has_no_values, types)) or is_tracing():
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
        if any(map(has_own_dispatch, types)):
            return NotImplemented  # The subclass turns this into calls on plain tensors.
        if is_capturing_graph():
            self._observer.list_unseen(*CAPTURED_ELSEWHERE, always=True)
            return func(*args, **kwargs)
        if kind.is_collective:
            return self._collectives.run(func, args, kwargs)
        if kind.is_composite and not any(getattr(it, "is_nested", False) for it in args):
            function = functools.partial(run_composite, func, args, kwargs)
            with pushed(self):
                if SEES_COMPOSITES and kind.is_judged_whole:
                    return _judge_composite(function, func, args, kwargs)
                return function()
        if kind.is_custom or self._trails:
            return self._kernels.observe(self.observe, kind, args, kwargs)
        return self.observe(kind, args, kwargs)

    def begin_thread(self) -> None:
        """Runs first on each thread that is followed, and before each task of a pool."""

    def _follow(self, task: Task) -> Task:
        def followed(*args: Any, **kwargs: Any) -> Any:
            self.begin_thread()
            with pushed(self):
                return task(*args, **kwargs)

        # A thread that an operator starts belongs to its layer, and would wait forever for the
        # lock. One that starts during a CUDA graph's capture may outlast it, and is followed.
        observer = self._observer
        return followed if observer.is_live() and not observer.is_within_operator() else task

    def notice_module(self, inputs: tuple[Any, ...]) -> None:
        """Runs at each call of a module, even on a thread that is older than the mode."""
        is_first = threading.get_ident() == self._first_thread
        if not is_first and self not in _python_dispatch._get_current_dispatch_mode_stack():
            reason = "a module ran on a thread that began before the recording"
            self._observer.list_unseen("another thread", reason, always=True)

    @contextlib.contextmanager
    def installed(self, modes_below: int) -> Iterator[None]:
        names = self._observer.places.names
        with contextlib.ExitStack() as stack:
            names.on_entry = self.notice_module
            stack.callback(setattr, names, "on_entry", None)
            never_compiled(type(self).__torch_dispatch__)
            stack.enter_context(seeing_composites(_judge_composite))
            stack.enter_context(passing_lengths_as_lists())
            stack.enter_context(wrapped(torch.Tensor, "__new__", _new_tensor))
            stack.enter_context(noticing_loss_scaling(self._observer.places))
            stack.enter_context(unseen.noticing_unseen_kernels(self._observer))
            stack.enter_context(observing_compiled_code(self._observer))
            stack.enter_context(following_cuda_graphs(self._observer))
            stack.enter_context(noticing_launches(self._kernels))
            stack.enter_context(noticing_functions(self._kernels))
            stack.enter_context(self._kernels.noticing_prints())
            stack.enter_context(noticing_coalescing(self._collectives))
            stack.enter_context(following_threads(self._follow, self._observer))
            stack.enter_context(entered_above(self, modes_below))
            yield
        if not (self._observer.is_live() or self._children.is_forked()):
            self._collectives.leave()
