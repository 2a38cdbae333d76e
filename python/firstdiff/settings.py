"""PyTorch's global switches that bear on results: reading them, and putting them back."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, NamedTuple

import torch

from firstdiff.channel import Message


class _Switch(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], Any]


def _attribute(path: str) -> _Switch:
    *owners, name = path.split(".")

    def owner() -> Any:
        return functools.reduce(getattr, owners, torch.backends)

    return _Switch(lambda: getattr(owner(), name), lambda value: setattr(owner(), name, value))


def _functions(owner: Any, read: str, write: str) -> _Switch:
    return _Switch(lambda: getattr(owner, read)(), lambda value: getattr(owner, write)(value))


def _tf32(old_path: str, *paths: str) -> _Switch:
    """Once a script has used the newer switches, reading the old one raises."""
    old, new = _attribute(old_path), [_attribute(f"{path}.fp32_precision") for path in paths]

    def read() -> bool:
        try:
            return bool(old.read())
        except RuntimeError:
            return any(switch.read() == "tf32" for switch in new)

    return _Switch(read, old.write)


def _is_deterministic() -> bool:
    name = "are_deterministic_algorithms_enabled"
    return bool(getattr(torch, name if hasattr(torch, name) else "is_deterministic")())


def _set_deterministic(value: bool) -> None:
    write: Any = getattr(torch, "use_deterministic_algorithms", None)
    try:
        # The recorded call ran, so it did not raise for want of such an algorithm.
        write(value, warn_only=True)
    except TypeError:  # Before 1.11 it cannot only warn, and 1.7 has another name for it.
        (write or vars(torch)["set_deterministic"])(value)


_CUDA = torch.backends.cuda
_SWITCHES = {
    "cudnn_tf32": _tf32("cudnn.allow_tf32", "cudnn.conv", "cudnn.rnn"),
    "matmul_tf32": _tf32("cuda.matmul.allow_tf32", "cuda.matmul"),
    "fp16_reduction": _attribute("cuda.matmul.allow_fp16_reduced_precision_reduction"),
    "bf16_reduction": _attribute("cuda.matmul.allow_bf16_reduced_precision_reduction"),
    "fp16_accumulation": _attribute("cuda.matmul.allow_fp16_accumulation"),
    "cudnn": _attribute("cudnn.enabled"),
    "cudnn_benchmark": _attribute("cudnn.benchmark"),
    "cudnn_deterministic": _attribute("cudnn.deterministic"),
    "mkldnn": _attribute("mkldnn.enabled"),
    "deterministic": _Switch(_is_deterministic, _set_deterministic),
    "flash_attention": _functions(_CUDA, "flash_sdp_enabled", "enable_flash_sdp"),
    "efficient_attention": _functions(
        _CUDA, "mem_efficient_sdp_enabled", "enable_mem_efficient_sdp"
    ),
    "cudnn_attention": _functions(_CUDA, "cudnn_sdp_enabled", "enable_cudnn_sdp"),
    "math_attention": _functions(_CUDA, "math_sdp_enabled", "enable_math_sdp"),
    "grad": _functions(torch, "is_grad_enabled", "set_grad_enabled"),
    "threads": _Switch(torch.get_num_threads, lambda count: torch.set_num_threads(min(count, 256))),
}
_ABSENT = (AttributeError, AssertionError)  # An older release lacks the switch.


def read_settings() -> Message:
    settings = {}
    for name, switch in _SWITCHES.items():
        with contextlib.suppress(*_ABSENT):
            settings[name] = switch.read()
    return settings


def apply_settings(settings: Message) -> None:
    present = read_settings()
    for name, value in settings.items():
        if name in present and value != present[name] and type(value) is type(present[name]):
            _SWITCHES[name].write(value)


def autocast_dtype() -> str | None:
    """Its casts are operators like any other, so this is only for the record."""
    for device, suffix in (("cuda", "gpu"), ("cpu", "cpu")):
        with contextlib.suppress(*_ABSENT):
            if hasattr(torch, "get_autocast_dtype"):
                if torch.is_autocast_enabled(device):
                    return str(torch.get_autocast_dtype(device))
            elif (
                torch.is_autocast_enabled() if device == "cuda" else torch.is_autocast_cpu_enabled()
            ):
                return str(getattr(torch, f"get_autocast_{suffix}_dtype")())
    return None


def permissions_of(operator: str, settings: Message, on_gpu: bool) -> Message:
    uses_cudnn = "conv" in operator or "rnn" in operator
    tf32 = settings.get("matmul_tf32") or (uses_cudnn and settings.get("cudnn_tf32"))
    reduced = settings.get("fp16_reduction", True) or settings.get("bf16_reduction", True)
    return {"tf32": bool(on_gpu and tf32), "reduced_reduction": bool(reduced)}


def with_permissions(operator: str, settings: Message, permissions: Message) -> Message:
    """Changes only what differs from the recorded permissions, as with --precision."""
    recorded = permissions_of(operator, settings, on_gpu=True)
    switches = {
        "tf32": ("cudnn_tf32", "matmul_tf32"),
        "reduced_reduction": ("fp16_reduction", "bf16_reduction"),
    }
    changed = dict(settings)
    for permission, names in switches.items():
        if permissions[permission] != recorded[permission]:
            changed.update(dict.fromkeys(names, permissions[permission]))
    return changed
