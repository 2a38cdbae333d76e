"""The operands of a region's forward pass, for judging its backward pass."""

from __future__ import annotations

from typing import Any

import torch


def _fingerprints(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """One number for each, from few kernels. A write through `.data` changes no version."""
    groups: dict[Any, list[torch.Tensor]] = {}
    for tensor in tensors:
        groups.setdefault((tensor.device, tensor.dtype), []).append(tensor)
    numbers: list[torch.Tensor] = []
    with torch.no_grad():
        for (_, dtype), group in groups.items():
            if dtype.is_floating_point and dtype.itemsize > 1:
                numbers += torch._foreach_norm(group, 2, torch.promote_types(dtype, torch.float32))
            elif dtype.is_complex or dtype in (torch.int64, torch.int32, torch.bool):
                numbers += [tensor.sum() for tensor in group]
    return numbers


class KeptOperands:
    """Make it before the forward pass, which writes to the operands at the positions `written`."""

    def __init__(self, operands: list[Any], written: list[int], may_read: bool) -> None:
        self._values = list(operands)
        self._wanting = [getattr(it, "requires_grad", False) for it in operands]
        for position, value in enumerate(operands):
            # The later nodes of a computed tensor would lead back to the hooks that hold this.
            if self._wanting[position] and not value.is_leaf:
                self._values[position] = value.detach()
        for position in written:
            self._values[position] = operands[position].detach().clone()
        tensors = (it for i, it in enumerate(self._values) if i not in written)
        self._shared = [it for it in tensors if isinstance(it, torch.Tensor) and it.numel() > 0]
        self._before = _fingerprints(self._shared) if may_read else []

    def values(self) -> list[Any]:
        """Each requires a gradient if it did then. A program may freeze a module for a while."""
        return [
            it
            if getattr(it, "requires_grad", False) == wants
            else it.detach().requires_grad_(wants)
            for it, wants in zip(self._values, self._wanting)
        ]

    def have_changed(self) -> bool:
        """It waits for the GPU."""
        pairs = zip(self._before, _fingerprints(self._shared))
        return not all(torch.allclose(then, now, 0, 0, equal_nan=True) for then, now in pairs)
