"""Running a recorded call in float64, with contiguous operands that may be slightly off."""

from __future__ import annotations

import json
import re
import threading

import torch

from firstdiff.calls import Call, decode
from firstdiff.channel import Channel, Message
from firstdiff.invoke import invoke
from firstdiff.pieces import CPU, Box, pieces_of, upload
from firstdiff.sections import Section
from firstdiff.tensors import DTYPES

# What they give depends on the dtype by definition: through its limits, or how it rounds a bound
# or a coordinate. They are computed in their own dtype, or in float32 where the kernel does so.
_NOT_WIDENED = re.compile(
    r"nan_to_num_?|logit(_|_backward)?|_?upsample_nearest.*|fractional_max_pool[23]d"
)

_FETCHING = threading.Lock()


def wider(operator: str, dtype: torch.dtype, on_gpu: bool) -> torch.dtype:
    if not _NOT_WIDENED.fullmatch(operator):
        return torch.float64
    in_float32 = operator.endswith("backward") or (on_gpu and operator.startswith("fractional"))
    return torch.promote_types(dtype, torch.float32) if in_float32 else dtype


def fetch(
    channel: Channel, operand: Message, dtype: torch.dtype, box: Box, device: torch.device
) -> torch.Tensor:
    """Asks the program for part of an operand."""
    values = torch.empty(box.sizes, dtype=dtype, device=device)
    for piece in pieces_of(box.sizes):
        target = piece.of(values)
        room = target if device == CPU else torch.empty(piece.sizes, dtype=dtype, device=CPU)
        with _FETCHING:
            channel.send({"wanted": {**operand, **piece.within(box)._asdict()}})
            channel.receive_memory(room.data_ptr(), room.numel() * room.element_size())
        if room is not target:
            upload(target, room)
    return values


class WidenedCall:
    """A section of a request's call, which can be run several times."""

    def __init__(
        self, channel: Channel, request: Message, section: Section, device: torch.device
    ) -> None:
        self._request, self._section, self._device = request, section, device
        self._encoded = json.loads(request["arguments"])
        types = [view["type"] for view in request["inputs"]]
        self._inputs = [
            fetch(channel, {"number": i}, DTYPES[it["dtype"]], section.part(it["shape"]), device)
            for i, it in enumerate(types)
        ]

    def run(self, widen: bool, seed: int = 0) -> list[torch.Tensor | None]:
        """A seed other than 0 moves the inputs. The script's own generators are left alone."""
        name, jitter = self._request["call"], self._request["jitter"]
        operator = Call(name, {}).operator
        generator = torch.Generator(device=self._device).manual_seed(seed)

        def tensor(plain: Message) -> torch.Tensor:
            given = (
                self._blank(plain["blank"]) if "blank" in plain else self._inputs[plain["input"]]
            )
            dtype = given.dtype
            if widen and dtype.is_floating_point:
                dtype = wider(operator, dtype, plain["on"].startswith("cuda"))
            device = self._device if plain["on"].startswith("cuda") else CPU
            made = torch.empty(given.shape, dtype=dtype, device=device).copy_(given)
            return made.requires_grad_() if plain.get("requires_grad") else made

        call = decode(name, self._encoded, tensor, lambda _: self._device)
        call.arguments.update(self._section.arguments)
        for argument, made in call.tensors() if seed != 0 else []:
            if made.is_floating_point():
                _move(made.detach(), jitter, generator)
            if argument == "random_samples":  # From 1 on, they would pick a position outside.
                made.clamp_(max=1 - jitter / 2)
        if widen:
            _widen_dtypes(call)
        return [None if result is None else result.detach() for result in invoke(call)]

    def _blank(self, blank: Message) -> torch.Tensor:
        dtype = DTYPES[blank["dtype"]]
        value = float("nan") if dtype.is_floating_point else 0
        one = torch.full([], value, dtype=dtype, device=self._device)
        return one.expand(self._section.part(blank["shape"]).sizes)


def _move(tensor: torch.Tensor, jitter: float, generator: torch.Generator) -> None:
    for box in pieces_of(tensor.shape):
        piece = box.of(tensor)
        noise = torch.empty(box.sizes, dtype=tensor.dtype, device=generator.device)
        noise = noise.uniform_(-jitter, jitter, generator=generator).to(tensor.device)
        # Whole numbers are often counts or masks, which no rounding touches.
        piece *= 1 + noise * (piece != piece.round())


def _is_scale(call: Call, name: str) -> bool:
    """A gradient scaler's numbers must be float32."""
    return name in ("inv_scale", "grad_scale", "found_inf") or call.operator == "_amp_update_scale_"


def _widen_dtypes(call: Call) -> None:
    for name, value in call.arguments.items():
        if isinstance(value, torch.dtype) and value.is_floating_point:
            call.arguments[name] = torch.float64
        elif (
            isinstance(value, torch.Tensor) and value.is_floating_point() and _is_scale(call, name)
        ):
            call.arguments[name] = value.float()
        elif name == "half_to_float":
            call.arguments[name] = False
