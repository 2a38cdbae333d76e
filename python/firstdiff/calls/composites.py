"""The calls of PyTorch's composite functions, which are judged as a whole after their operators."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, ContextManager

import torch

from firstdiff.base.channel import Message
from firstdiff.calls import schemas
from firstdiff.tensors.dtypes import DTYPES
from firstdiff.tensors.memory import ALIGNMENT, aligned_buffer, extent, storage_range, strided


def _copy_with_layout(tensor: torch.Tensor) -> torch.Tensor:
    count = extent(tensor)
    run = aligned_buffer(count, tensor.dtype, tensor.device, tensor.data_ptr() % ALIGNMENT)
    run.copy_(storage_range(tensor, int(tensor.storage_offset()), count))
    return strided(run, 0, list(tensor.shape), list(tensor.stride()))


class CompositeCall:
    """Make it before the function runs. It keeps copies of the operands that the function must
    write, and the layer is then a call on those copies."""

    def __init__(self, operator: Any, args: tuple[Any, ...], kwargs: Any) -> None:
        call = self.call = schemas.bind(operator, args, kwargs)
        # A resizing function has the name of the operator that it calls.
        call.composite = "interpolate" if "upsample" in call.name else call.operator
        self._originals = dict(call.tensors(call.written))
        call.written = list(self._originals)
        call.arguments.update({name: _copy_with_layout(it) for name, it in self._originals.items()})

    def write_copies(self) -> None:
        """Gives the copies the values that the function has left in the operands."""
        for name, original in self._originals.items():
            self.call.arguments[name].copy_(original)

    def hides_casts(self, result: torch.Tensor) -> bool:
        """With `padding` as a word, autocast acts only within a convolution."""
        call = self.call
        return call.name.endswith(".padding") and any(
            it.dtype != result.dtype for _, it in call.tensors()
        )

    def show_casts(self, result: torch.Tensor) -> None:
        """Gives the call the operands that its operator has had."""
        if self.hides_casts(result):
            self.call.arguments.update(
                {key: it.to(result.dtype) for key, it in self.call.tensors()}
            )


def convolution_geometry(given: dict[str, Any]) -> dict[str, Any]:
    """As the attributes of the ops `conv` and `conv_transpose`. `pads` has the beginnings of all
    axes, and then their ends."""
    kernel = given["weight"].shape[2:]

    def each(name: str) -> list[int]:
        values = [given[name]] if isinstance(given[name], int) else list(given[name])
        return values * len(kernel) if len(values) == 1 else values

    if isinstance(given["padding"], str):
        is_same = given["padding"] == "same"
        totals = [is_same * step * (size - 1) for step, size in zip(each("dilation"), kernel)]
        pads = [it // 2 for it in totals] + [it - it // 2 for it in totals]
    else:
        pads = each("padding") * 2
    geometry = {"strides": each("stride"), "dilations": each("dilation"), "pads": pads}
    if "output_padding" in given:
        geometry["output_padding"] = each("output_padding")
    return {**geometry, "groups": given["groups"]}


def recorded_autocast(encoded: Message, device: torch.device) -> ContextManager[Any]:
    """Autocast acts on the operators within a composite function. Any other layer lies below it."""
    name = encoded.get("autocast") if "composite" in encoded else None
    if name is None:
        return contextlib.nullcontext()
    autocast: Callable[..., ContextManager[Any]] = torch.autocast
    return autocast(device.type, dtype=DTYPES[name.rpartition(".")[2]])
