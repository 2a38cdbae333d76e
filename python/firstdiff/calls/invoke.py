"""Running a call that came from a bundle."""

from __future__ import annotations

import ctypes
import importlib
import json
from typing import Any, Callable, Iterator

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call, decode, operands_of
from firstdiff.calls.custom_operators import has_own_referee
from firstdiff.calls.imported import import_advice, is_imported_operator
from firstdiff.calls.operator_table import row_of
from firstdiff.calls.unchecked_indices import require_indices_in_bounds
from firstdiff.tensors.dtypes import DTYPES, LOW_BIT_FLOATS
from firstdiff.tensors.memory import aligned_buffer, movable, strided
from firstdiff.tensors.pieces import upload_bytes

_REGISTERING_MODULES = {
    "torchvision": "torchvision",
    "torch_nn": "torch.nn.modules.linear_cross_entropy",
}


class Request:
    """A request to run a layer. `pieces` yields the host address and size of each piece of its
    blocks, as it arrives."""

    def __init__(self, message: Message, pieces: Iterator[tuple[int, int]]) -> None:
        self.message = message
        self._pieces = pieces

    @property
    def encoded(self) -> Message:
        encoded: Message = json.loads(self.message["arguments"])
        return encoded

    def receive_call(self, device: Callable[[str], torch.device]) -> Call:
        """The operands get their recorded strides, alignment and aliasing. All of their memory is
        read from the channel, even if this raises."""
        try:
            return self._call(device)
        finally:
            for _ in self._pieces:
                pass

    def _call(self, device: Callable[[str], torch.device]) -> Call:
        name, encoded = self.message["call"], self.encoded
        runs: dict[int, torch.Tensor] = {}
        for plain in operands_of(encoded):
            view = None if "blank" in plain else self.message["inputs"][plain["input"]]
            if view is not None and view["storage"] not in runs:
                block = self.message["blocks"][view["storage"]]
                dtype = DTYPES[view["type"]["dtype"]]
                count = -(-block["bytes"] // torch.empty(0, dtype=dtype).element_size())
                run = aligned_buffer(count, dtype, device(plain["on"]), block["misalignment"])
                runs[view["storage"]] = run

        def tensor(plain: Message) -> torch.Tensor:
            if "blank" in plain:
                made = self._blank(plain, device(plain["on"]))
            else:
                view = self.message["inputs"][plain["input"]]
                run, dtype = runs[view["storage"]], DTYPES[view["type"]["dtype"]]
                run = run if run.dtype == dtype else run.view(dtype)
                made = strided(run, view["offset"], view["type"]["shape"], view["strides"])
            return made.requires_grad_() if plain.get("requires_grad") else made

        for number, block in enumerate(self.message["blocks"]):
            self._fill(runs.get(number), block["bytes"])
        return decode(name, encoded, tensor, device)

    @staticmethod
    def _blank(plain: Message, device: torch.device) -> torch.Tensor:
        blank = plain["blank"]
        shape, strides, dtype = blank["shape"], blank["strides"], DTYPES[blank["dtype"]]
        count = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides))
        run = aligned_buffer(count, dtype, device, blank["at"])
        if dtype in LOW_BIT_FLOATS:
            movable(run).fill_(0xFF)  # A NaN in most of them.
        else:
            run.fill_(float("nan") if dtype.is_floating_point else 0)
        return strided(run, 0, shape, strides)

    def _fill(self, run: torch.Tensor | None, size: int) -> None:
        """Takes the next block, and drops it if no operand lies in it."""
        done = 0
        while done < size:
            address, length = next(self._pieces)
            if run is not None and run.is_cuda:
                upload_bytes(run[done // run.element_size() :], address, length)
            elif run is not None:
                ctypes.memmove(run.data_ptr() + done, address, length)
            done += length


def _is_registered(namespace: str, operator: str) -> bool:
    return bool(torch._C._jit_get_schemas_for_operator(f"{namespace}::{operator}"))


def _register(call: Call, module: str) -> None:
    """Catches every error, since a build for another PyTorch can fail in many ways."""
    try:
        importlib.import_module(module)
    except Exception as error:
        reason = f"{call.name} needs {module}, which cannot be imported: {error}"
        raise UnsupportedError(reason) from None


def find_operator(call: Call) -> Any:
    """Refuses an operator that operators.tsv does not allow in a replay, and --import has not."""
    overload = call.name.partition(".")[2] or "default"
    is_custom = not has_own_referee(call.name)
    if not row_of(call.name).replayable and not (is_custom and is_imported_operator(call.name)):
        advice = f"; {import_advice((call.custom or {}).get('module'))}" if is_custom else ""
        raise UnsupportedError(
            f"{call.name} is not among the operators that a bundle may call{advice}"
        )
    namespace = call.name.partition("::")[0]
    if namespace in _REGISTERING_MODULES and not _is_registered(namespace, call.operator):
        _register(call, _REGISTERING_MODULES[namespace])
    try:
        operator: Any = getattr(getattr(torch.ops, namespace), call.operator)
    except (AttributeError, RuntimeError):
        raise UnsupportedError(f"PyTorch {torch.__version__} has no {call.name}") from None
    # Old releases have no overloads, and pick one by the arguments.
    if hasattr(operator, "overloads") and overload in operator.overloads():
        return getattr(operator, overload)
    return operator


def invoke(call: Call) -> list[torch.Tensor | None]:
    """Calls the operator below autograd, if a replay may call it, and returns its results."""
    operator = find_operator(call)
    require_indices_in_bounds(call)
    return _results_of(operator, call)


def invoke_unchecked(call: Call) -> list[torch.Tensor | None]:
    """Its indices must have been checked. That waits for the GPU, which a capture cannot."""
    return _results_of(find_operator(call), call)


def _results_of(operator: Any, call: Call) -> list[torch.Tensor | None]:
    positional = [value for name, value in call.arguments.items() if name not in call.keywords]
    keywords = {name: call.arguments[name] for name in call.keywords}
    if "addresses" in row_of(call.name).traits:  # The operand filled its storage when recorded.
        positional[0] = positional[0].clone(memory_format=torch.contiguous_format)
    with below_autograd():
        return call.results(operator(*positional, **keywords))


def below_autograd() -> Any:
    """Avoids no_grad() where it can, since some operators look at the grad mode."""
    guard = getattr(torch._C, "_AutoDispatchBelowAutograd", None)
    return guard() if guard is not None and hasattr(guard, "__enter__") else torch.no_grad()
