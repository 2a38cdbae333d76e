"""Running a recorded call in float64, with contiguous operands that may be varied."""

from __future__ import annotations

import json
import threading
from typing import Callable

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.calls.call import Call, decode, operands_of
from firstdiff.calls.invoke import invoke
from firstdiff.calls.operator_table import row_of
from firstdiff.referee.core.runs import Precision, Run, Runs
from firstdiff.referee.core.sections import Section
from firstdiff.referee.core.variations import Variation
from firstdiff.tensors.dtypes import DTYPES, working_dtype
from firstdiff.tensors.pieces import CPU, Box, pieces_of, upload
from firstdiff.tensors.stored_form import with_signs_flipped

_FETCHING = threading.Lock()


def wider(name: str, dtype: torch.dtype, on_gpu: bool) -> torch.dtype:
    """Some operators depend on the dtype by definition: through its limits, or through how they
    round a bound or a coordinate."""
    traits = row_of(name).traits
    if "float32" in traits or (on_gpu and "gpu_float32" in traits):
        return working_dtype(dtype)
    return dtype if "own_dtype" in traits else torch.float64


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


def precision_of(request: Message) -> Precision:
    outputs = [it["view"] for it in request["outputs"] if it["role"] != "undefined"]
    dtypes = (DTYPES[view["type"]["dtype"]] for view in [*request["inputs"], *outputs])
    return Precision.of(dtypes, request["permissions"])


class WidenedCall:
    """A section of a request's call, which can be run several times."""

    def __init__(
        self, channel: Channel, request: Message, section: Section, device: torch.device
    ) -> None:
        self._name, self._section, self._device = request["call"], section, device
        self._encoded = json.loads(request["arguments"])
        types = {view["number"]: view["type"] for view in request["inputs"]}
        self._inputs = [
            fetch(channel, {"number": i}, DTYPES[it["dtype"]], section.part(it["shape"]), device)
            for i, it in types.items()
        ]
        self._resolve_lazy_views()
        self.on_gpu = bool(self._encoded.get("gpu"))
        self.permissions: Message = request["permissions"]
        self.precision = precision_of(request)
        self.as_given = self._decoded(self._given)

    def run(self, widen: bool, variation: Variation | None = None) -> list[torch.Tensor | None]:
        def dtype_for(dtype: torch.dtype) -> torch.dtype:
            return wider(self._name, dtype, self.on_gpu) if widen else dtype

        call = self._copy(dtype_for, variation)
        if widen:
            widen_dtypes(call)
        return [None if result is None else result.detach() for result in invoke(call)]

    def in_float64(self, variation: Variation | None = None) -> Call:
        return self._copy(lambda _: torch.float64, variation)

    def runs(self, run: Run, exact: list[torch.Tensor]) -> Runs:
        return Runs(self.as_given, self.precision, self.permissions, run, exact)

    def _resolve_lazy_views(self) -> None:
        """A kernel may mishandle them in float64 too, so operands and results are plain values."""
        self._encoded.pop("lazy_results", None)
        for plain in operands_of(self._encoded):
            flags = [flag for flag in ("neg", "conj") if plain.pop(flag, False)]
            if "input" in plain:
                number = plain["input"]
                self._inputs[number] = with_signs_flipped(self._inputs[number], flags)

    def _copy(
        self, dtype_for: Callable[[torch.dtype], torch.dtype], variation: Variation | None
    ) -> Call:
        def tensor(plain: Message) -> torch.Tensor:
            given = self._given(plain)
            dtype = dtype_for(given.dtype) if given.is_floating_point() else given.dtype
            device = self._device if plain["on"].startswith("cuda") else CPU
            made = torch.empty(given.shape, dtype=dtype, device=device).copy_(given)
            return made.requires_grad_() if plain.get("requires_grad") else made

        call = self._decoded(tensor)
        if variation is not None:
            variation(call)
        return call

    def _decoded(self, tensor: Callable[[Message], torch.Tensor]) -> Call:
        call = decode(self._name, self._encoded, tensor, lambda _: self._device)
        call.arguments.update(self._section.arguments)
        return call

    def _given(self, plain: Message) -> torch.Tensor:
        if "blank" not in plain:
            return self._inputs[plain["input"]]
        dtype = DTYPES[plain["blank"]["dtype"]]
        value = float("nan") if dtype.is_floating_point else 0
        one = torch.full(
            [2] if plain.get("complex") else [], value, dtype=dtype, device=self._device
        )
        return one.expand(self._section.part(plain["blank"]["shape"]).sizes)


def _is_scale(call: Call, name: str) -> bool:
    """A gradient scaler's numbers must be float32."""
    return name in ("inv_scale", "grad_scale", "found_inf") or call.operator == "_amp_update_scale_"


def widen_dtypes(call: Call) -> None:
    for name, value in call.arguments.items():
        if isinstance(value, torch.dtype) and value.is_floating_point:
            call.arguments[name] = torch.float64
        elif isinstance(value, torch.dtype) and value.is_complex:
            call.arguments[name] = torch.complex128
        elif (
            isinstance(value, torch.Tensor) and value.is_floating_point() and _is_scale(call, name)
        ):
            call.arguments[name] = value.float()
        elif name == "half_to_float":
            call.arguments[name] = False
