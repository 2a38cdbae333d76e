"""Keeps torch.ctc_loss on the path that it takes without a recording.

Under a dispatch mode it treats every tensor as a subclass, and does not turn the lengths into
lists. The overload that it then calls raises if the lengths are on the CPU and the rest is on a
GPU.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch

from firstdiff.recording.intercept.wrapping import wrapped
from firstdiff.recording.stream.module_names import is_being_compiled

_OPERANDS = ("log_probs", "targets", "input_lengths", "target_lengths")

_stand_ins: list[Any] = []  # TorchScript identifies functions by address, so these must stay alive.


def _with_lists(ctc_loss: Any, *args: Any, **kwargs: Any) -> Any:
    operands = [*args[:4], *(kwargs[name] for name in _OPERANDS[len(args) :] if name in kwargs)]
    is_plain = [type(it) in (torch.Tensor, torch.nn.Parameter) for it in operands] == [True] * 4
    if is_being_compiled() or not is_plain or getattr(torch.jit, "is_tracing", bool)():
        return ctc_loss(*args, **kwargs)
    log_probs, targets, *lengths = operands
    blank = args[4] if len(args) > 4 else kwargs.get("blank", 0)
    if log_probs.is_cuda and torch._use_cudnn_ctc_loss(
        log_probs, targets, lengths[0], lengths[1], blank
    ):
        return ctc_loss(*args, **kwargs)
    rest = {name: value for name, value in kwargs.items() if name not in _OPERANDS}
    lists = (it.reshape(-1).tolist() for it in lengths)
    return ctc_loss(log_probs, targets, *lists, *args[4:], **rest)


@contextlib.contextmanager
def passing_lengths_as_lists() -> Iterator[None]:
    with wrapped(torch, "ctc_loss", _with_lists):
        if hasattr(torch.jit, "script"):
            _stand_ins.append(torch.ctc_loss)
            torch.jit._builtins._register_builtin(torch.ctc_loss, "aten::ctc_loss")
        yield
