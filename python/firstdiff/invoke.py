"""Running a call that came from a bundle."""

from __future__ import annotations

import ctypes
import json
from typing import Any, Callable

import torch

from firstdiff.allowed import ALLOWED_OPERATORS
from firstdiff.calls import Call, decode
from firstdiff.channel import Channel, Message
from firstdiff.errors import UnsupportedError, UploadError
from firstdiff.tensors import DTYPES, aligned_run, strided
from firstdiff.trusted_operands import require_sound_positions

CPU = torch.device("cpu")


class Request:
    """A layer's call, and the blocks of memory that its inputs lie in."""

    def __init__(self, channel: Channel, message: Message) -> None:
        self.message = message
        self._blocks = []
        for block in message["blocks"]:
            data = torch.empty(block["bytes"], dtype=torch.uint8, device=CPU)
            channel.receive_memory(data.data_ptr(), block["bytes"])
            self._blocks.append(data)
        self._placed: dict[int, torch.Tensor] = {}

    @property
    def encoded(self) -> Message:
        encoded: Message = json.loads(self.message["arguments"])
        return encoded

    def call(
        self,
        device: Callable[[str], torch.device],
        change: Callable[[torch.Tensor], torch.Tensor] = lambda tensor: tensor,
    ) -> Call:
        """Each call has operands of its own, with the recorded strides, alignment and aliases."""
        self._placed = {}

        def tensor(plain: Message) -> torch.Tensor:
            make = self._blank if "blank" in plain else self._input
            made = change(make(plain, device(plain["on"])))
            return made.requires_grad_() if plain.get("requires_grad") else made

        return decode(self.message["call"], self.encoded, tensor, device)

    @staticmethod
    def _blank(plain: Message, device: torch.device) -> torch.Tensor:
        blank = plain["blank"]
        shape, strides, dtype = blank["shape"], blank["strides"], DTYPES[blank["dtype"]]
        count = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides))
        run = aligned_run(count, dtype, device, blank["at"])
        return strided(run.fill_(float("nan") if dtype.is_floating_point else 0), 0, shape, strides)

    def _input(self, plain: Message, device: torch.device) -> torch.Tensor:
        view = self.message["inputs"][plain["input"]]
        dtype, number = DTYPES[view["type"]["dtype"]], view["storage"]
        if number not in self._placed:
            self._placed[number] = self._place(number, dtype, device)
        run = self._placed[number]
        run = run if run.dtype == dtype else run.view(dtype)
        return strided(run, view["offset"], view["type"]["shape"], view["strides"])

    def _place(self, number: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        data = self._blocks[number]
        count = data.numel() // torch.empty(0, dtype=dtype).element_size()
        run = aligned_run(count, dtype, device, self.message["blocks"][number]["misalignment"])
        sent = reinterpreted(data, dtype, count)
        run.copy_(sent)
        if run.is_cuda:
            require_same_bits(run.cpu(), sent)
        return run


def require_same_bits(arrived: torch.Tensor, sent: torch.Tensor) -> None:
    size = sent.numel() * sent.element_size()
    if not torch.equal(*(reinterpreted(it, torch.uint8, size) for it in (arrived, sent))):
        raise UploadError(
            f"a tensor of {size} bytes changed on its way between the host and a GPU: "
            "hardware suspected; run firstdiff doctor"
        )


def reinterpreted(data: torch.Tensor, dtype: torch.dtype, count: int) -> torch.Tensor:
    """Old releases cannot view bytes as another dtype."""
    values = torch.empty(count, dtype=dtype, device=CPU)
    ctypes.memmove(values.data_ptr(), data.data_ptr(), count * values.element_size())
    return values


def invoke(call: Call) -> list[torch.Tensor | None]:
    """Calls an operator of the allow-list, below autograd, and gives its results."""
    overload = call.name.partition(".")[2] or "default"
    if not call.name.startswith("aten::") or call.operator not in ALLOWED_OPERATORS:
        raise UnsupportedError(f"{call.name} is not among the operators that a bundle may call")
    try:
        operator: Any = getattr(torch.ops.aten, call.operator)
    except (AttributeError, RuntimeError):
        raise UnsupportedError(f"PyTorch {torch.__version__} has no {call.name}") from None
    # Old releases have no overloads, and pick one by the arguments.
    if hasattr(operator, "overloads") and overload in operator.overloads():
        operator = getattr(operator, overload)
    require_sound_positions(call)
    positional = [value for name, value in call.arguments.items() if name not in call.keywords]
    keywords = {name: call.arguments[name] for name in call.keywords}
    with _below_autograd():
        return call.results(operator(*positional, **keywords))


def _below_autograd() -> Any:
    """Some operators look at the grad mode, so it is left as it was wherever that can be."""
    guard = getattr(torch._C, "_AutoDispatchBelowAutograd", None)
    return guard() if guard is not None and hasattr(guard, "__enter__") else torch.no_grad()
