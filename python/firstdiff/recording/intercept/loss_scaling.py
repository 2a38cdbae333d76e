"""Notices when a gradient scaler is at work.

It raises its scale until the gradients overflow, and throws such steps away. So infinities and NaNs
mean nothing in the scaling of the loss, in the backward pass, and from the unscaling of the
gradients to the update of the scale, except in the optimiser.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any, Iterator

import torch
from torch.utils._mode_utils import no_dispatch

from firstdiff.recording.intercept.imports import once_imported
from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.module_names import is_being_compiled
from firstdiff.recording.stream.places import ALL_SCALED, BACKWARD_SCALED, NOT_SCALED, Places

_UPDATES_PER_LOOK = 8  # Reading the scale waits for the GPU.
_FSDP_SCALER = "torch.distributed.fsdp.sharded_grad_scaler"


class _Scaling:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._updates = 0
        # At a scale below 1 the scaler is not the cause, and would throw every step away for ever.
        self._is_exhausted = False
        self._before_optimizer: list[int] = []

    def _run(self, afterwards: int, method: Any, scaler: Any, *args: Any, **kwargs: Any) -> Any:
        is_on = scaler.is_enabled() and not self._is_exhausted
        self._places.scaling = ALL_SCALED if is_on else NOT_SCALED
        try:
            return method(scaler, *args, **kwargs)
        finally:
            self._places.scaling = afterwards if is_on else NOT_SCALED

    def _update(self, method: Any, scaler: Any, *args: Any, **kwargs: Any) -> Any:
        result = self._run(NOT_SCALED, method, scaler, *args, **kwargs)
        self._updates += 1
        if self._updates % _UPDATES_PER_LOOK == 0:
            with no_dispatch():
                self._is_exhausted = scaler.get_scale() < 1
        return result

    def enter_optimizer(self, *_: Any) -> None:
        if not is_being_compiled():
            self._before_optimizer.append(self._places.scaling)
            self._places.scaling = NOT_SCALED

    def leave_optimizer(self, *_: Any) -> None:
        if not is_being_compiled() and self._before_optimizer:
            self._places.scaling = self._before_optimizer.pop()

    def begin_step(self) -> None:
        """One update may follow several passes, each with an optimiser of its own."""
        self._places.scaling = min(self._places.scaling, BACKWARD_SCALED)

    @contextlib.contextmanager
    def noticed_in(self, scaler: type) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for name, afterwards in (("scale", BACKWARD_SCALED), ("unscale_", ALL_SCALED)):
                stack.enter_context(wrapped(scaler, name, functools.partial(self._run, afterwards)))
            stack.enter_context(wrapped(scaler, "update", self._update))
            yield


@contextlib.contextmanager
def noticing_loss_scaling(places: Places) -> Iterator[None]:
    scaling = _Scaling(places)
    places.names.on_step.append(scaling.begin_step)
    optimizers = importlib.import_module("torch.optim.optimizer")
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            scaling.noticed_in(getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler)
        )
        stack.enter_context(
            once_imported(_FSDP_SCALER, lambda it: scaling.noticed_in(it.ShardedGradScaler))
        )
        if hasattr(optimizers, "register_optimizer_step_pre_hook"):
            for hook in (
                optimizers.register_optimizer_step_pre_hook(scaling.enter_optimizer),
                optimizers.register_optimizer_step_post_hook(scaling.leave_optimizer),
            ):
                stack.callback(hook.remove)
        yield
