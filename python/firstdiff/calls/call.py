"""An operator with its arguments, and how they are written down as plain data."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.operator_table import row_of
from firstdiff.tensors.memory import (
    ALIGNMENT,
    COMPLEX_DTYPES,
    DTYPES,
    dtype_name,
    is_whole_storage,
    require_plain,
    tensors_in,
    type_of,
)
from firstdiff.tensors.stored_form import (
    FLAGS,
    flags_of,
    in_memory,
    lazy_flags,
    with_flags,
    with_signs_turned,
)

_CONSTANTS: dict[str, Any] = {
    name: getattr(torch, name)
    for name in (
        "strided",
        "contiguous_format",
        "preserve_format",
        "channels_last",
        "channels_last_3d",
    )
}


@dataclass
class Call:
    """`arguments` has all of the schema's, in its order."""

    name: str  # "aten::add_.Tensor"
    arguments: dict[str, Any]
    given: set[str] | None = None  # The others are defaults, which another release may lack.
    keywords: set[str] = field(default_factory=set)  # Those that cannot be passed by position.
    written: list[str] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)  # Their values do not matter.
    result_names: list[str] = field(default_factory=list)
    lazy_results: dict[int, list[str]] = field(default_factory=dict)  # The flags that they had.

    @property
    def operator(self) -> str:
        """As in "add_"."""
        return self.name.partition("::")[2].partition(".")[0]

    def tensors(self, names: Any = None) -> list[tuple[str, torch.Tensor]]:
        """Those of all arguments, or of the named ones."""
        return [
            (name, tensor)
            for name in (self.arguments if names is None else names)
            for tensor in tensors_in(self.arguments[name])
            if tensor is not None
        ]

    def devices(self) -> list[torch.device]:
        """Those of its tensors, and the one that it names."""
        found = [*(tensor.device for _, tensor in self.tensors()), self.arguments.get("device")]
        return [device for device in found if isinstance(device, torch.device)]

    def is_on(self, kind: str) -> bool:
        return any(device.type == kind for device in self.devices())

    def gpus_of_copy(self) -> tuple[int, int] | None:
        """From which and to which, if it is a copy between two GPUs."""
        if self.operator == "_to_copy":
            source, target = self.arguments["self"], self.arguments.get("device")
        elif self.operator in ("copy_", "copy") and "src" in self.arguments:
            source, target = self.arguments["src"], self.arguments["self"].device
        else:
            return None
        if not getattr(source, "is_cuda", False) or getattr(target, "type", "") != "cuda":
            return None
        ends = gpu_number(source.device), gpu_number(target)
        return ends if ends[0] != ends[1] else None

    def results(self, returned: Any) -> list[torch.Tensor | None]:
        """In the form of the recorded ones, whichever of them this run has left lazy."""
        return [
            None if result is None else self._as_recorded(position, result)
            for position, result in enumerate(self.raw_results(returned))
        ]

    def _as_recorded(self, position: int, result: torch.Tensor) -> torch.Tensor:
        differing = set(lazy_flags(result)) ^ set(self.lazy_results.get(position, ()))
        return with_signs_turned(in_memory(result), differing)

    def raw_results(self, returned: Any) -> list[torch.Tensor | None]:
        """What was returned, and then the written arguments that were not."""
        results = [] if returned is None else list(tensors_in(returned))
        seen = {id(result) for result in results}
        written = [tensor for name in self.written for tensor in tensors_in(self.arguments[name])]
        return results + [tensor for tensor in written if tensor is None or id(tensor) not in seen]


def gpu_number(device: Any) -> int:
    return int(torch.cuda.current_device() if device.index is None else device.index)


def real(value: float) -> float | str:
    """JSON has no NaN or infinity."""
    return value if math.isfinite(value) else str(value)


def _fills_storage(tensor: torch.Tensor) -> bool:
    return tensor.is_contiguous() and is_whole_storage(tensor)


def encode(call: Call) -> tuple[Message, list[tuple[str, torch.Tensor]]]:
    """The call without its tensors, and those that it reads, each with its argument's name."""
    inputs: list[tuple[str, torch.Tensor]] = []

    if "addresses" in row_of(call.name).traits and not _fills_storage(call.arguments["self"]):
        raise UnsupportedError("it addresses a storage of which its operand is only a view")
    between_gpus = call.gpus_of_copy() is not None

    def where(device: torch.device) -> str:
        """Any other call is replayed on whichever GPU is asked for."""
        return f"cuda:{gpu_number(device)}" if between_gpus else device.type

    def plain(name: str, value: Any) -> Any:
        if isinstance(value, torch.device):
            return {"device": where(value)}
        if isinstance(value, torch.Tensor):
            require_plain(value)
            described: Message = {"on": where(value.device)}
            if value.requires_grad:
                described["requires_grad"] = True
            described.update(dict.fromkeys(flags_of(value), True))
            if name in call.unread:
                memory = in_memory(value)
                place = {"strides": list(memory.stride()), "at": memory.data_ptr() % ALIGNMENT}
                return {**described, "blank": {**type_of(memory), **place}}
            inputs.append((name, value))
            return {**described, "input": len(inputs) - 1}
        if isinstance(value, (list, tuple)):
            return [plain(name, item) for item in value]
        return _encode_value(name, value)

    arguments = [
        [name, plain(name, value), name in call.keywords]
        for name, value in call.arguments.items()
        if call.given is None or name in call.given
    ]
    return {"arguments": arguments, "written": call.written}, inputs


def encode_lazy_results(results: list[torch.Tensor | None]) -> list[Any]:
    """For the key "lazy_results" of an encoded call."""
    flags = [[] if result is None else lazy_flags(result) for result in results]
    return [[position, each] for position, each in enumerate(flags) if each]


def _encode_value(name: str, value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, complex):
        return {"real": real(value.real), "imag": real(value.imag)}
    if isinstance(value, torch.dtype):
        return {"dtype": dtype_name(value)}
    if isinstance(value, torch.Generator):
        return None  # What it draws is kept, and never drawn again.
    for constant, known in _CONSTANTS.items():
        if value is known or (type(value) is type(known) and value == known):
            return {"constant": constant}
    raise UnsupportedError(f"its argument '{name}' is a {type(value).__name__}")


def decode(
    name: str,
    encoded: Message,
    tensor: Callable[[Message], torch.Tensor],
    device: Callable[[str], torch.device],
) -> Call:
    """`encoded` comes from a bundle. It can only pick among values that are listed here.

    `tensor` gives an operand as it is stored, and so real.
    """

    def value_of(plain: Any) -> Any:
        if isinstance(plain, list):
            return [value_of(item) for item in plain]
        if not isinstance(plain, dict):
            return plain
        if "on" in plain:
            return with_flags(tensor(plain), [flag for flag in FLAGS if plain.get(flag)])
        if "imag" in plain:
            return complex(float(plain["real"]), float(plain["imag"]))
        if "float" in plain:
            return float(plain["float"])
        if "dtype" in plain:
            return {**DTYPES, **COMPLEX_DTYPES}[plain["dtype"]]
        return device(plain["device"]) if "device" in plain else _CONSTANTS[plain["constant"]]

    arguments = {key: value_of(plain) for key, plain, _ in encoded["arguments"]}
    keywords = {key for key, _, is_keyword in encoded["arguments"] if is_keyword}
    written = [key for key in encoded["written"] if key in arguments]
    lazy_results = dict(encoded.get("lazy_results", []))
    return Call(name, arguments, keywords=keywords, written=written, lazy_results=lazy_results)


def operands_of(encoded: Message) -> Iterator[Message]:
    """The entries that stand for tensors."""

    def within(plain: Any) -> Iterator[Message]:
        if isinstance(plain, list):
            for item in plain:
                yield from within(item)
        elif isinstance(plain, dict) and "on" in plain:
            yield plain

    return within(encoded["arguments"])
