"""The faults that the sweeps plant in results."""

import random

import torch


def _scaled(result: torch.Tensor) -> torch.Tensor:
    return (result.double() * 1.04).to(result.dtype)


def _last_row_zeroed(result: torch.Tensor) -> torch.Tensor:
    changed = result.clone(memory_format=torch.contiguous_format)
    changed.view(-1)[-(result.shape[-1] if result.dim() > 1 else 1) :] = 0
    return changed


def _one_moved(result: torch.Tensor) -> torch.Tensor:
    values = result.double().flatten().clone()
    place = random.Random(values.numel()).randrange(values.numel())
    values[place] += values[values.isfinite()].square().mean().sqrt().nan_to_num() / 10
    return values.to(result.dtype).view(result.shape)


CHANGES = {"times 1.04": _scaled, "last row zeroed": _last_row_zeroed, "one moved": _one_moved}


def exceeds_four_steps(result: torch.Tensor, changed: torch.Tensor) -> bool:
    limits, before = torch.finfo(result.dtype), result.double()
    steps = before.abs().clamp(min=limits.tiny).log2().floor().exp2() * limits.eps
    return bool(((changed.double() - before).abs() > 4 * steps).any())
