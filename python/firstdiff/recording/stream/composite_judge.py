"""Runs a composite function as it would run anyway, and then has it judged as a whole."""

from __future__ import annotations

import abc
import contextlib
from typing import Any, Callable, Iterator

import torch

from firstdiff.base.errors import reason_of
from firstdiff.calls.composites import CompositeCall
from firstdiff.calls.invoke import below_autograd
from firstdiff.recording.stream.observer import Observer
from firstdiff.tensors.memory import is_plain

_C: Any = torch._C


@contextlib.contextmanager
def _unnoticed(device: torch.device) -> Iterator[None]:
    """Neither autograd nor any mode may see firstdiff's own operators. Autocast stays on only if it
    bears on the call, since the layer records it."""
    is_cast = torch.is_autocast_enabled(device.type)
    autocast = contextlib.nullcontext() if is_cast else _C._DisableAutocast()
    with _C._DisableTorchDispatch(), below_autograd(), autocast:
        yield


def _can_be_layer(args: tuple[Any, ...]) -> bool:
    """Otherwise the operators within are listed, if they do any work that cannot be judged."""
    return (
        args[0].numel() > 0
        and all(is_plain(it) for it in args if isinstance(it, torch.Tensor))
        and not (_C._are_functorch_transforms_active() or _C._is_tracing())
        and not (args[0].is_cuda and torch.cuda.is_current_stream_capturing())
    )


class CompositeJudge(abc.ABC):
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    @abc.abstractmethod
    def run(
        self, function: Callable[[], Any], operator: Any, args: tuple[Any, ...], kwargs: Any
    ) -> Any:
        """Returns function(), which makes the call."""

    def _run_then(
        self,
        judge: Callable[[CompositeCall, torch.Tensor], None],
        function: Callable[[], Any],
        operator: Any,
        args: tuple[Any, ...],
        kwargs: Any,
    ) -> Any:
        """No error of firstdiff's reaches the script."""
        if not _can_be_layer(args):
            return function()
        composite = None
        with self._listing_errors(operator), _unnoticed(args[0].device):
            composite = CompositeCall(operator, args, kwargs)
        result = function()
        if composite is not None and result.numel() > 0 and self._observer.is_live():
            with self._listing_errors(operator), _unnoticed(args[0].device):
                judge(composite, result)
        return result

    @contextlib.contextmanager
    def _listing_errors(self, operator: Any) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason = f"only its operators were judged, since {reason_of(error)}"
            self._observer.list_unseen(operator.overloadpacket.__name__, reason)
