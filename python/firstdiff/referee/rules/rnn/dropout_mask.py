"""Recovers what cuDNN's dropout between the layers of a recurrent network kept.

The forward kernel is run again from a copy of its random state. Its weights are chosen so that one
layer outputs a constant, and the next layer passes on whatever the dropout lets through.
"""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.referee.core.case import UndecidedError
from firstdiff.referee.rules.common import dropout_masks
from firstdiff.referee.rules.rnn.formula import GRU, LSTM
from firstdiff.tensors.pieces import CPU

_REMEMBERED_ELEMENTS = 1 << 28

# The random state has advanced by the backward pass, so masks are kept by the forward's output.
_remembered: dict[str, list[torch.Tensor] | None] = {}


def drops(given: dict[str, Any]) -> bool:
    return bool(given["train"] and given["dropout"] and given["num_layers"] > 1)


def masks_of_forward(given: dict[str, Any], output: Any) -> tuple[list[torch.Tensor], str]:
    """Returns a mask for each direction after the first layer, and a note if they were replaced."""
    if not drops(given):
        return [], ""
    masks = [mask for layer in range(given["num_layers"] - 1) for mask in _kept_after(given, layer)]
    _remember(_key(output), masks)
    kept, count = sum(int(it.sum()) for it in masks), sum(it.numel() for it in masks)
    return dropout_masks.plausible_masks(masks, kept, count, given["dropout"])


def masks_of_backward(given: dict[str, Any]) -> list[torch.Tensor]:
    masks = _remembered.get(_key(given["output"])) if drops(given) else []
    if masks is None:
        raise UndecidedError(
            "what its dropout drew is known only where its forward pass was judged"
        )
    return masks


def _key(output: torch.Tensor) -> str:
    values = output.double().flatten()
    places = torch.arange(len(values), dtype=torch.float64, device=CPU)
    return f"{list(output.shape)} {float(values.sum()):.12g} {float(values @ places.cos()):.12g}"


def _remember(key: str, masks: list[torch.Tensor]) -> None:
    earlier = _remembered.pop(key, masks)
    is_clear = earlier is not None and all(map(torch.equal, earlier, masks))
    while sum(it.numel() for held in _remembered.values() for it in held or []) > (
        _REMEMBERED_ELEMENTS
    ):
        del _remembered[next(iter(_remembered))]
    _remembered[key] = masks if is_clear else None


def _probe_weights(given: dict[str, Any], layer: int, part: int) -> list[torch.Tensor]:
    """Weights with which the layer after `layer` outputs one direction's part of its input."""
    mode, hidden = given["mode"], given["hidden_size"]
    width, count = given["proj_size"] or hidden, 2 if given["bidirectional"] else 1
    candidate = 2 * hidden if mode in (LSTM, GRU) else 0
    ones = torch.eye(width, dtype=torch.float32, device=CPU)
    weights = []
    for number in range((layer + 2) * count):
        listed = given["weight"][number * given["weight_stride0"] :]
        from_input, from_hidden = torch.zeros_like(listed[0]), torch.zeros_like(listed[1])
        bias = from_input.new_zeros(len(from_input))
        if mode in (LSTM, GRU):
            bias[hidden : 2 * hidden] = -30  # The cell remembers nothing.
        if number // count == layer:
            bias[candidate : candidate + hidden] = 2
        elif number // count > layer:
            first = part * width
            from_input[candidate : candidate + width, first : first + width] = 8 * ones
        weights += [from_input, from_hidden, bias, torch.zeros_like(bias)]
        if given["proj_size"]:
            weights.append(torch.eye(width, hidden, dtype=ones.dtype, device=CPU).to(bias.dtype))
    return weights


def _kept_after(given: dict[str, Any], layer: int) -> list[torch.Tensor]:
    """Each direction of the next layer has a draw of its own."""
    count = 2 if given["bidirectional"] else 1
    outputs = (
        forward_kernel(given, _probe_weights(given, layer, part), layer + 2)
        for part in range(count)
    )
    shown = [(output.double() > 0.05).chunk(count, -1) for output in outputs]
    return [torch.cat(parts, -1) for parts in zip(*shown)]


def forward_kernel(given: dict[str, Any], weights: list[torch.Tensor], layers: int) -> Any:
    """The output for an input of zeros, on the CPU."""
    gpu = dropout_masks.current_gpu()
    passes = layers * (2 if given["bidirectional"] else 1)
    x = torch.zeros_like(given["input"], device=gpu)
    hx, cx = (
        None if it is None else torch.zeros_like(it[:passes], device=gpu)
        for it in (given["hx"], given["cx"])
    )
    weights, stride = [it.to(gpu) for it in weights], len(weights) // passes
    sizes = (given["mode"], given["hidden_size"], given["proj_size"], layers, given["batch_first"])
    aten, both = torch.ops.aten, given["bidirectional"]
    flat = aten._cudnn_rnn_flatten_weight(weights, stride, x.shape[-1], *sizes, both)
    rest = (given["dropout"], True, both, given["batch_sizes"], given["dropout_state"].to(gpu))
    return aten._cudnn_rnn(x, weights, stride, flat, hx, cx, *sizes, *rest)[0].to(CPU)
