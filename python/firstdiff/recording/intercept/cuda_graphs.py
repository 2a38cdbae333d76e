"""Follows the capture and the replays of torch.cuda.CUDAGraph."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import weakref
from typing import Any, Callable, Iterator

import torch

from firstdiff.base.errors import reason_of
from firstdiff.calls.call import Call
from firstdiff.recording.intercept.mode_stack import entered_above, mode_count
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.module_names import is_being_compiled
from firstdiff.recording.stream.observer import Observer
from firstdiff.recording.stream.own_work import hidden_from_sessions
from firstdiff.runtime.settings import read_settings
from firstdiff.tensors.memory import current_stream, is_capturing

_WHAT = "CUDA graph"


@functools.lru_cache(maxsize=None)
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _count_nodes(stream: int) -> int:
    """Those of the graph that the stream is capturing."""
    status, graph, count = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_size_t()
    _driver().cuStreamGetCaptureInfo_v2(
        ctypes.c_void_p(stream), ctypes.byref(status), None, ctypes.byref(graph), None, None
    )
    if graph:
        _driver().cuGraphGetNodes(graph, None, ctypes.byref(count))
    return count.value


def _is_captured(devices: list[torch.device]) -> bool:
    return any(it.type == "cuda" for it in devices) and is_capturing()


class FollowedGraph:
    """It follows the capture from when it is made until end_capture()."""

    def __init__(
        self,
        observer: Observer,
        is_captured: Callable[[list[torch.device]], bool],
        count_nodes: Callable[[], int],
    ) -> None:
        from firstdiff.recording.regions.capture import Capture

        self._observer, self._settings = observer, read_settings()
        self._capture = Capture(observer, is_captured, count_nodes)
        self._call: Call | None = None
        self._pooled: list[torch.Tensor] = []
        self._capturing = contextlib.ExitStack()
        self._capturing.enter_context(entered_above(self._capture, mode_count()))
        self._capturing.callback(setattr, observer, "divert", None)

        def divert(call: Call) -> Any:
            return self._capture.add if is_captured(call.devices()) else None

        observer.divert = divert

    def end_capture(self) -> None:
        self._capture.look_for_other_nodes()
        self._capturing.close()

    def replay(self, function: Callable[[], None]) -> None:
        from firstdiff.recording.regions.layers import run_region_call

        observer = self._observer
        try:
            if self._call is None:
                with hidden_from_sessions():
                    self._call, self._pooled = self._capture.replay_call(self._settings)
        except Exception as error:
            observer.list_unseen(_WHAT, reason_of(error))
            function()
            return
        observer.stop_watching(self._pooled)
        run_region_call(observer, self._call, function, self._capture.is_random)
        observer.stop_watching(self._pooled)


@contextlib.contextmanager
def following_cuda_graphs(observer: Observer) -> Iterator[None]:
    followed: weakref.WeakKeyDictionary[Any, FollowedGraph] = weakref.WeakKeyDictionary()

    def is_the_programs() -> bool:
        return observer.is_live() and not (observer.is_within_operator() or is_being_compiled())

    def begin_capture(begin: Any, graph: Any, *args: Any, **kwargs: Any) -> None:
        observer.note_capture(True)
        followed.pop(graph, None)
        try:
            observer.run_within_layer(lambda: begin(graph, *args, **kwargs))
        except BaseException:
            observer.note_capture(False)
            raise
        if is_the_programs() and hasattr(torch.float32, "itemsize"):
            count = functools.partial(_count_nodes, current_stream(torch.cuda.current_device()))
            followed[graph] = FollowedGraph(observer, _is_captured, count)

    def end_capture(end: Any, graph: Any) -> Any:
        try:
            if graph in followed:
                followed[graph].end_capture()
            return end(graph)
        finally:
            observer.note_capture(False)

    def replay_graph(replay: Any, graph: Any) -> None:
        if is_the_programs() and graph in followed:
            followed[graph].replay(lambda: replay(graph))
            return
        if is_the_programs():
            observer.list_unseen(_WHAT, "it was captured before the recording began")
        replay(graph)

    with contextlib.ExitStack() as stack:
        stack.enter_context(wrapped(torch.cuda.CUDAGraph, "replay", replay_graph))
        stack.enter_context(wrapped(torch.cuda.CUDAGraph, "capture_begin", begin_capture))
        stack.enter_context(wrapped(torch.cuda.CUDAGraph, "capture_end", end_capture))
        yield
