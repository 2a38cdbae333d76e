"""Custom operators for the tests. With FAULTY in the environment, some of them are faulty."""

import itertools
import os

import torch

calls = itertools.count()


def is_faulty():
    return "FAULTY" in os.environ


@torch.library.custom_op("example::silu", mutates_args=())
def silu(x: torch.Tensor) -> torch.Tensor:
    y = x * x.sigmoid()
    if is_faulty():
        y.view(-1)[-3:] = 0
    return y


@torch.library.custom_op("example::padded", mutates_args=())
def padded(x: torch.Tensor, rows: int) -> torch.Tensor:
    y = x.new_empty(rows, x.shape[1])
    y[: len(x)] = 2 * x
    return y


@torch.library.custom_op("example::scale_into", mutates_args=["out"])
def scale_into(out: torch.Tensor, x: torch.Tensor, factor: float = 3.0) -> None:
    out[:, : -1 if is_faulty() else None] = factor * x[:, : -1 if is_faulty() else None]


@torch.library.custom_op("example::root", mutates_args=())
def root(x: torch.Tensor) -> torch.Tensor:
    return x.sqrt()


@torch.library.custom_op("example::racing", mutates_args=())
def racing(x: torch.Tensor) -> torch.Tensor:
    y = x.clone()
    y[2] += next(calls)
    return y


@torch.library.custom_op("example::reordered_sum", mutates_args=())
def reordered_sum(x: torch.Tensor) -> torch.Tensor:
    return sum(x.roll(next(calls), 0))


@torch.library.custom_op("example::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    return x + torch.randn_like(x)


@torch.library.custom_op("example::quantise", mutates_args=())
def quantise(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scale = x.abs().max() / 127
    return (x / scale).round().add(4 * is_faulty()).clamp(max=127).to(torch.int8), scale


@torch.library.custom_op("example::square", mutates_args=())
def square(x: torch.Tensor) -> torch.Tensor:
    return (x @ x).float()


def softmax(x):
    return torch.softmax(x + 0.1 * is_faulty() * x, -1)
