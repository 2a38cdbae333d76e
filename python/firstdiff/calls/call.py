"""An operator with its arguments, and how they are written down as plain data."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.operator_table import row_of
from firstdiff.tensors.dtypes import COMPLEX_DTYPES, DTYPES, dtype_name
from firstdiff.tensors.memory import ALIGNMENT, is_whole_storage, require_plain, tensors_in, type_of
from firstdiff.tensors.stored_form import (
    FLAGS,
    flags_of,
    in_memory,
    lazy_flags,
    with_flags,
    with_signs_flipped,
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


def operator_of(name: str) -> str:
    """Takes "aten::add.Tensor" to "add"."""
    return name.partition("::")[2].partition(".")[0]


class Body:
    """What a procedure computes, as plain data. Calls that share the object do the same."""

    def __init__(self, data: Message) -> None:
        self.data = data


@dataclass
class Call:
    """`arguments` holds every argument of the schema, in the schema's order.

    A call with a `body` is that of a procedure: work that is one layer but no operator, such as a
    compiled region. It has no schema, and its arguments are whatever it reads.
    """

    name: str  # "aten::add_.Tensor"
    arguments: dict[str, Any]
    given: set[str] | None = None  # Passed explicitly. Another release may lack the others.
    keywords: set[str] = field(default_factory=set)  # Those that cannot be passed by position.
    written: list[str] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)  # Arguments whose values the call ignores.
    result_names: list[str] = field(default_factory=list)
    lazy_results: dict[int, list[str]] = field(default_factory=dict)  # "neg" and "conj", by result.
    body: Body | None = None
    # Arguments that join `written` if their values change. Each must be a single tensor.
    may_write: list[str] = field(default_factory=list)
    spoiled: list[str] = field(default_factory=list)  # Inputs whose memory it may reuse.
    composite: str = ""  # If its operators are layers too, the name of its own layer.
    # For a custom kernel's call from a bundle: its "module", whether it "returns" tensors, whether
    # it was allowed "tf32" or "bf16" within, and which suspect elements the program has "used".
    custom: Message | None = None

    @property
    def operator(self) -> str:
        """The name without namespace and overload, such as "add_"."""
        return operator_of(self.name)

    def tensors(self, names: Any = None) -> list[tuple[str, torch.Tensor]]:
        """The tensors in the named arguments, or in all, each with its argument's name."""
        return [
            (name, tensor)
            for name in (self.arguments if names is None else names)
            for tensor in tensors_in(self.arguments[name])
            if tensor is not None
        ]

    def devices(self) -> list[torch.device]:
        """The devices of its tensors, and its `device` argument."""
        found = [*(tensor.device for _, tensor in self.tensors()), self.arguments.get("device")]
        return [device for device in found if isinstance(device, torch.device)]

    def is_on(self, kind: str) -> bool:
        return any(device.type == kind for device in self.devices())

    def gpus_of_copy(self) -> tuple[int, int] | None:
        """The source and target GPU, if this is a copy between two GPUs."""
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
        """The results as the recording stored them, whichever this run has left as lazy views."""
        return [
            None if result is None else self._as_recorded(position, result)
            for position, result in enumerate(self.raw_results(returned))
        ]

    def _as_recorded(self, position: int, result: torch.Tensor) -> torch.Tensor:
        differing = set(lazy_flags(result)) ^ set(self.lazy_results.get(position, ()))
        return with_signs_flipped(in_memory(result), differing)

    def raw_results(self, returned: Any) -> list[torch.Tensor | None]:
        """The returned tensors, followed by any written arguments that were not returned."""
        if not self.written and isinstance(returned, torch.Tensor):
            return [returned]
        results = [] if returned is None else list(tensors_in(returned))
        seen = {id(result) for result in results}
        written = [tensor for name in self.written for tensor in tensors_in(self.arguments[name])]
        return results + [tensor for tensor in written if tensor is None or id(tensor) not in seen]


def gpu_number(device: Any) -> int:
    return int(torch.cuda.current_device() if device.index is None else device.index)


def json_float(value: float) -> float | str:
    """Spells out NaN and the infinities, which JSON lacks."""
    return value if math.isfinite(value) else str(value)


def _fills_storage(tensor: torch.Tensor) -> bool:
    return tensor.is_contiguous() and is_whole_storage(tensor)


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    """A closure that called itself would keep the call's tensors alive until a collection."""
    if isinstance(value, (list, tuple)):
        return [_each(convert, item) for item in value]
    return convert(value)


def encode(call: Call) -> tuple[Message, list[tuple[str, torch.Tensor]]]:
    """Returns the call as plain data, and the tensors that it reads with their arguments' names."""
    inputs: list[tuple[str, torch.Tensor]] = []

    if "addresses" in row_of(call.name).traits and not _fills_storage(call.arguments["self"]):
        raise UnsupportedError("it addresses a storage of which its operand is only a view")
    between_gpus = call.gpus_of_copy() is not None

    def where(device: torch.device) -> str:
        """Only a copy between GPUs keeps their numbers. Other calls replay on any GPU."""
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
        return encode_value(name, value)

    arguments = [
        [name, _each(functools.partial(plain, name), value), name in call.keywords]
        for name, value in call.arguments.items()
        if call.given is None or name in call.given
    ]
    body = {} if call.body is None else {"body": call.body.data}
    composite = {"composite": True} if call.composite else {}
    return {"arguments": arguments, "written": list(call.written), **body, **composite}, inputs


def encode_lazy_results(results: list[torch.Tensor | None]) -> list[Any]:
    """The value of the key "lazy_results" in an encoded call."""
    flags = [[] if result is None else lazy_flags(result) for result in results]
    return [[position, each] for position, each in enumerate(flags) if each]


def encode_value(name: str, value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, complex):
        return {"real": json_float(value.real), "imag": json_float(value.imag)}
    if isinstance(value, torch.dtype):
        return {"dtype": dtype_name(value)}
    if isinstance(value, torch.Generator):
        return None  # A replay takes the recorded draws, and needs no generator.
    for constant, known in _CONSTANTS.items():
        if value is known or (type(value) is type(known) and value == known):
            return {"constant": constant}
    raise UnsupportedError(f"its argument '{name}' is a {type(value).__name__}")


def decode_value(plain: Message, device: Callable[[str], torch.device]) -> Any:
    if "imag" in plain:
        return complex(float(plain["real"]), float(plain["imag"]))
    if "float" in plain:
        return float(plain["float"])
    if "dtype" in plain:
        return {**DTYPES, **COMPLEX_DTYPES}[plain["dtype"]]
    return device(plain["device"]) if "device" in plain else _CONSTANTS[plain["constant"]]


def decode(
    name: str,
    encoded: Message,
    tensor: Callable[[Message], torch.Tensor],
    device: Callable[[str], torch.device],
) -> Call:
    """Rebuilds a call from a bundle, which can choose only among the values that are listed here.

    `tensor` must return an operand in its stored form, which is never complex.
    """

    def value_of(plain: Any) -> Any:
        if not isinstance(plain, dict):
            return plain
        if "on" in plain:
            return with_flags(tensor(plain), [flag for flag in FLAGS if plain.get(flag)])
        return decode_value(plain, device)

    arguments = {key: _each(value_of, plain) for key, plain, _ in encoded["arguments"]}
    keywords = {key for key, _, is_keyword in encoded["arguments"] if is_keyword}
    written = [key for key in encoded["written"] if key in arguments]
    call = Call(name, arguments, keywords=keywords, written=written)
    call.lazy_results = dict(encoded.get("lazy_results", []))
    call.custom = encoded.get("custom")
    call.body = Body(encoded["body"]) if "body" in encoded else None
    return call


def operands_of(encoded: Message) -> Iterator[Message]:
    """The entries of an encoded call that stand for tensors."""

    def within(plain: Any) -> Iterator[Message]:
        if isinstance(plain, list):
            for item in plain:
                yield from within(item)
        elif isinstance(plain, dict) and "on" in plain:
            yield plain

    return within(encoded["arguments"])
