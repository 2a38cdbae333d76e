"""Complex tensors, and lazily negated or conjugated views, as the real numbers in their memory.

A bundle stores that memory, with flags that say how PyTorch interprets it: "neg", "conj", and
"complex" (the last axis holds the real and the imaginary part).
"""

from __future__ import annotations

from typing import Collection

import torch

FLAGS = ("complex", "neg", "conj")


def lazy_flags(tensor: torch.Tensor) -> list[str]:
    if not hasattr(tensor, "is_neg"):
        return []
    return ["neg"] * tensor.is_neg() + ["conj"] * (tensor.is_conj() and tensor.is_complex())


def flags_of(tensor: torch.Tensor) -> list[str]:
    return ["complex"] * tensor.is_complex() + lazy_flags(tensor)


def in_memory(tensor: torch.Tensor) -> torch.Tensor:
    """A real view of the same memory, with no lazy negation or conjugation."""
    flags = flags_of(tensor)
    if not flags:
        return tensor
    plain = _toggled(tensor.detach(), flags)
    return torch.view_as_real(plain) if "complex" in flags else plain


def with_flags(memory: torch.Tensor, flags: Collection[str]) -> torch.Tensor:
    """The inverse of in_memory()."""
    if not flags:
        return memory
    plain = torch.view_as_complex(memory.detach()) if "complex" in flags else memory.detach()
    return _toggled(plain, flags).data.requires_grad_(memory.requires_grad)


def with_signs_flipped(real: torch.Tensor, flags: Collection[str]) -> torch.Tensor:
    """Converts a lazy view's memory to its values, or its values to its memory."""
    if "neg" in flags:
        real = real.neg()
    if "conj" in flags:
        real = torch.stack([real[..., 0], real[..., 1].neg()], -1)
    return real


def _toggled(tensor: torch.Tensor, flags: Collection[str]) -> torch.Tensor:
    if "neg" in flags:
        tensor = torch._neg_view(tensor)
    return torch._conj(tensor) if "conj" in flags else tensor
