"""The call of a compiled region, or of its gradient.

Its arguments are the graph's operands, x0, x1 and so on. The gradient has those as they were before
the forward pass, and then g0, g1 and so on: the gradient of each of that pass's results.
"""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator

import torch

from firstdiff.base.channel import Message
from firstdiff.calls.call import Call
from firstdiff.tensors.dtypes import DTYPES, dtype_name

FORWARD, GRADIENT = "region::compiled", "region::compiled.backward"
_DEVICES = ("cpu", "cuda")


def operand_names(count: int, letter: str = "x") -> list[str]:
    return [f"{letter}{i}" for i in range(count)]


def body_of(call: Call) -> Message:
    return {} if call.body is None else call.body.data


def autocast_state() -> dict[str, str]:
    enabled = filter(torch.is_autocast_enabled, _DEVICES)
    return {device: dtype_name(torch.get_autocast_dtype(device)) for device in enabled}


@contextlib.contextmanager
def _autocasting(state: dict[str, str], device: Callable[[str], torch.device]) -> Iterator[None]:
    """torch.autocast would empty the cache of casts, which the script's own threads share."""
    before = [(it, torch.is_autocast_enabled(it), torch.get_autocast_dtype(it)) for it in _DEVICES]
    caches = torch.is_autocast_cache_enabled()
    torch.autocast_increment_nesting()
    torch.set_autocast_cache_enabled(False)
    try:
        for kind, dtype in state.items():
            torch.set_autocast_enabled(device(kind).type, True)
            torch.set_autocast_dtype(device(kind).type, DTYPES[dtype])
        yield
    finally:
        torch.autocast_decrement_nesting()
        torch.set_autocast_cache_enabled(caches)
        for kind, was_enabled, was in before:
            torch.set_autocast_enabled(kind, was_enabled)
            torch.set_autocast_dtype(kind, was)


@contextlib.contextmanager
def _above_autograd(has_gradients: bool) -> Iterator[None]:
    """Autograd stays on this thread, since its own for a GPU may be the one that waits for us.
    Leaving inference mode resets that switch, so it comes first."""
    with torch.inference_mode(False), torch.autograd.set_multithreading_enabled(False):  # noqa: SIM117
        with torch.set_grad_enabled(has_gradients):
            yield


def run_region(
    call: Call, function: Callable[..., Any], device: Callable[[str], torch.device]
) -> list[torch.Tensor | None]:
    """`function` is the graph, compiled or not. The results are in their stored form. The backward
    pass runs under autocast too, as the compiler assumes."""
    body = body_of(call)
    given = {name: call.arguments[name] for name in operand_names(body["graph"]["inputs"])}
    with _above_autograd(body["grad"]):
        # Autograd lets nothing write to a leaf.
        operands = {
            name: value.clone() if name in body["computed"] else value
            for name, value in given.items()
        }
        with _autocasting(body["autocast"], device):
            returned = list(function(*operands.values()))
            if call.name == GRADIENT:
                written = [operands[name] for name in body["computed"]]
                return _gradients(call, list(given.values()), [*returned, *written])
        with torch.no_grad():
            for name in body["computed"]:
                given[name].copy_(operands[name])
            return call.results([it if isinstance(it, torch.Tensor) else None for it in returned])


def _gradients(call: Call, operands: list[Any], results: list[Any]) -> list[torch.Tensor | None]:
    arriving = zip(results, (call.arguments[it] for it in operand_names(len(results), "g")))
    pairs = [pair for pair in arriving if pair[1] is not None and pair[0].requires_grad]
    leaves = [it for it in operands if getattr(it, "requires_grad", False)]
    found: Any = [None] * len(leaves)
    if pairs:
        outputs, gradients = zip(*pairs)
        found = torch.autograd.grad(outputs, leaves, gradients, allow_unused=True)
    by_leaf = {
        id(leaf): torch.zeros_like(leaf) if gradient is None else gradient
        for leaf, gradient in zip(leaves, found)
    }
    return call.results([by_leaf.get(id(it)) for it in operands])
