"""Changes to a call's widened operands, whose effect on the results shows how errors grow."""

from __future__ import annotations

from typing import Callable, Collection, Iterator

import torch

from firstdiff.calls.call import Call
from firstdiff.calls.operator_table import row_of
from firstdiff.tensors.pieces import pieces_of

Variation = Callable[[Call], None]

# These numbers decide a result's shape, or which element it takes.
_SIZING = ("scales", "scales_d", "scales_h", "scales_w")


def _floats(call: Call, names: Collection[str] | None = None) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields writable pieces of the float operands."""
    for name, tensor in call.tensors():
        if names is None or name in names:
            real = torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()
            for box in pieces_of(real.shape) if real.is_floating_point() else ():
                yield name, box.of(real)


class _Noise:
    """Uniform between -1 and 1. The script's own generators are left alone."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator(device="cpu").manual_seed(seed)

    def like(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._draw(tensor.shape).to(tensor)

    def number(self) -> float:
        return float(self._draw(torch.Size()))

    def _draw(self, shape: torch.Size) -> torch.Tensor:
        noise = torch.empty(shape, dtype=torch.float64, device="cpu")
        return noise.uniform_(-1, 1, generator=self._generator)


def perturbed(step: float, seed: int) -> Variation:
    """Changes each float by a random relative amount of up to `step`."""

    def move(call: Call) -> None:
        noise, traits = _Noise(seed), row_of(call.name).traits
        for name, piece in _floats(call):
            shares = noise.like(piece) * step
            if name in traits.get("coordinates", ()):
                piece += 2 * shares * (piece.abs() + 1)  # They are scaled, shifted and folded.
                continue
            # A whole number may be a count, which must not fall to the one below.
            away = shares.abs() * piece.sign() * ("stepped" not in traits)
            values = piece * (1 + torch.where(piece == piece.round(), away, shares))
            # A probability or a cosine must stay within its range.
            piece.copy_(torch.where(piece.abs() <= 1, values.clamp(-1, 1), values))
        for name in numbers(call):
            value = call.arguments[name]
            if isinstance(value, float) and value % 1 > 0:
                call.arguments[name] = value * (1 + noise.number() * step)

    return move


def numbers(call: Call) -> list[str]:
    """The names of the arguments that are a single float."""

    def is_number(value: object) -> bool:
        if isinstance(value, torch.Tensor):
            return value.dim() == 0 and value.is_floating_point()
        return isinstance(value, float)

    return [name for name, it in call.arguments.items() if is_number(it) and name not in _SIZING]


def narrowed(dtype: torch.dtype) -> Variation:
    def change(call: Call) -> None:
        for name in numbers(call):
            value = call.arguments[name]
            if isinstance(value, float):
                call.arguments[name] = float(torch.tensor(value, dtype=dtype, device="cpu"))
            else:
                value.detach().copy_(value.detach().to(dtype))

    return change


def made_positive(names: Collection[str]) -> Variation:
    def change(call: Call) -> None:
        for _, piece in _floats(call, names):
            piece.abs_()

    return change


def weighted_at_random(names: Collection[str], seed: int) -> Variation:
    """The weights have a mean of 0 and a variance of 1."""

    def change(call: Call) -> None:
        noise = _Noise(seed)
        for _, piece in _floats(call, names):
            piece *= noise.like(piece) * 3**0.5

    return change


def flushed(smallest: float) -> Variation:
    def change(call: Call) -> None:
        for _, piece in _floats(call):
            piece *= piece.abs() >= smallest

    return change
