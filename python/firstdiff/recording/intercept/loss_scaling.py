"""Notices when a gradient scaler is at work.

It raises its scale until the gradients overflow, and throws such steps away. So from the scaling of
the loss to the update of the scale, infinities and NaNs mean nothing, except in the optimiser.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
from typing import Any, Iterator

import torch
from torch.utils._mode_utils import no_dispatch

from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.module_names import is_being_compiled
from firstdiff.recording.stream.places import Places

_UPDATES_PER_LOOK = 8  # Reading the scale waits for the GPU.


@contextlib.contextmanager
def noticing_loss_scaling(places: Places) -> Iterator[None]:
    updates = itertools.count(1)
    # At a scale below 1 the scaler is not the cause, and would throw every step away for ever.
    is_exhausted = [False]
    was_scaled: list[bool] = []

    def scale(method: Any, scaler: Any, *args: Any, **kwargs: Any) -> Any:
        places.is_loss_scaled = scaler.is_enabled() and not is_exhausted[0]
        return method(scaler, *args, **kwargs)

    def update(method: Any, scaler: Any, *args: Any, **kwargs: Any) -> Any:
        result = method(scaler, *args, **kwargs)
        places.is_loss_scaled = False
        if next(updates) % _UPDATES_PER_LOOK == 0:
            with no_dispatch():
                is_exhausted[0] = scaler.get_scale() < 1
        return result

    def before_optimizer(*_: Any) -> None:
        if not is_being_compiled():
            was_scaled.append(places.is_loss_scaled)
            places.is_loss_scaled = False

    def after_optimizer(*_: Any) -> None:
        if not is_being_compiled() and was_scaled:
            places.is_loss_scaled = was_scaled.pop()

    scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    optimizers = importlib.import_module("torch.optim.optimizer")
    with contextlib.ExitStack() as stack:
        stack.enter_context(wrapped(scaler, "scale", scale))
        stack.enter_context(wrapped(scaler, "update", update))
        if hasattr(optimizers, "register_optimizer_step_pre_hook"):
            stack.callback(optimizers.register_optimizer_step_pre_hook(before_optimizer).remove)
            stack.callback(optimizers.register_optimizer_step_post_hook(after_optimizer).remove)
        yield
