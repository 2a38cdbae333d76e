"""The mathematics that several libraries' kernels share."""

from __future__ import annotations

import torch
from torch import Tensor


def inverse_rms(x: Tensor, epsilon: float) -> Tensor:
    return (x.square().mean(-1, keepdim=True) + epsilon).rsqrt()


def silu(x: Tensor) -> Tensor:
    return x * x.sigmoid()


def silu_slope(x: Tensor) -> Tensor:
    return x.sigmoid() * (1 + x * torch.sigmoid(-x))


def rotate(first: Tensor, second: Tensor, cosine: Tensor, sine: Tensor) -> None:
    """Turns each pair of their elements in place."""
    turned = first * cosine - second * sine
    second.copy_(second * cosine + first * sine)
    first.copy_(turned)
