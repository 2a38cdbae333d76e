"""A call's float64 results, and how they change when it is run again with varied operands."""

from __future__ import annotations

import math
from typing import Callable, Iterable, List, NamedTuple

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.calls.operator_table import Row, row_of
from firstdiff.referee.core import variations
from firstdiff.referee.core.variations import Variation
from firstdiff.tensors.dtypes import LOW_BIT_FLOATS, roundoff_of

# Returns the float64 values of all parts, after the variation has changed the operands.
Run = Callable[[Variation], List[torch.Tensor]]

_SAMPLE = 4096
_WEIGHTINGS = 8
_LEAST_MASK = 2.0**13  # Masks add -10,000 or less.
_TF32_ROUNDOFF = 2.0**-11


class Precision(NamedTuple):
    """Unit roundoffs."""

    required: float  # That of float32, unless the whole call is in float64.
    narrowest: float  # The largest among the call's dtypes and the formats that products may use.
    narrows_products: bool

    @staticmethod
    def of(dtypes: Iterable[torch.dtype], permissions: Message) -> Precision:
        single = roundoff_of(torch.float32)
        floats = (torch.float32 if it in LOW_BIT_FLOATS else it for it in dtypes)
        own = max((roundoff_of(it) for it in floats if it.is_floating_point), default=single)
        if own == single and permissions.get("bf16"):
            return Precision(single, roundoff_of(torch.bfloat16), True)
        if own == single and permissions.get("tf32"):
            return Precision(single, _TF32_ROUNDOFF, True)
        return Precision(min(own, single), own, False)

    @property
    def smallest_normal(self) -> float:
        return 2.0**-126 if self.required == roundoff_of(torch.float32) else 2.0**-1022


def typical_size(values: torch.Tensor) -> float:
    """The root mean square of a sample, leaving out the huge values of an attention mask."""
    flat = values.detach().reshape(-1)
    sizes = flat[:: flat.numel() // _SAMPLE | 1].double().abs().cpu()
    ordered = sizes[(sizes > 0) & (sizes < math.inf)].sort().values
    if ordered.numel() == 0:
        return 0.0
    usual = ordered[ordered <= max(float(ordered[ordered.numel() // 16]) * 2**12, _LEAST_MASK)]
    largest = float(usual[-1])
    return largest * float((usual / largest).norm()) / math.sqrt(sizes.numel())


class Runs:
    """The float64 runs of one call. They are made on demand, and shared by all of its parts."""

    def __init__(
        self,
        call: Call,
        precision: Precision,
        permissions: Message,
        run: Run,
        exact: list[torch.Tensor],
    ) -> None:
        self.call, self.precision, self.permissions = call, precision, permissions
        self.row: Row = row_of(call.name)
        self._run, self.exact = run, exact
        self._changes: dict[float, tuple[int, list[torch.Tensor]]] = {}
        self._terms: list[tuple[torch.Tensor, torch.Tensor]] = []

    def run(self, variation: Variation) -> list[torch.Tensor]:
        """A variation that the operator rejects, or that changes a shape, counts as no change."""
        try:
            return self._run(variation)
        except (RuntimeError, UnsupportedError):
            return self.exact

    def changes(self, step: float, draws: int) -> list[torch.Tensor]:
        """The largest finite change of each element over `draws` runs with perturbed operands."""
        done, largest = self._changes.get(step) or (0, list(map(torch.zeros_like, self.exact)))
        for seed in range(done, draws):
            values = self.run(variations.perturbed(step, seed))
            largest = [
                torch.max(most, finite_size(value - exact))
                for most, value, exact in zip(largest, values, self.exact)
            ]
        self._changes[step] = max(done, draws), largest
        return largest

    def terms(self, names: list[str]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """For each element, the sum of its terms' magnitudes, and their root sum of squares."""
        if not self._terms:
            squares = list(map(torch.zeros_like, self.exact))
            for seed in range(_WEIGHTINGS):
                for total, value in zip(
                    squares, self.run(variations.weighted_at_random(names, seed))
                ):
                    total += finite_size(value * value) / _WEIGHTINGS
            sizes = map(finite_size, self.run(variations.made_positive(names)))
            roots = (total.sqrt() for total in squares)
            self._terms = [(torch.max(size, root), root) for size, root in zip(sizes, roots)]
        return self._terms


def finite(values: torch.Tensor) -> torch.Tensor:
    """Replaces NaN and the infinities with 0."""
    return values.masked_fill(~values.isfinite(), 0)


def finite_size(values: torch.Tensor) -> torch.Tensor:
    """Magnitudes, with 0 for NaN and the infinities."""
    return values.abs().masked_fill_(~values.isfinite(), 0)


class ResultPart(NamedTuple):
    """An output, or a piece of one, with the runs that it is judged against."""

    runs: Runs
    number: int  # Among the parts that its runs give.
    actual: torch.Tensor
    shape: list[int]  # Of the whole output.
    typical: float  # The typical magnitude of the whole output's elements.

    @property
    def exact(self) -> torch.Tensor:
        return self.runs.exact[self.number]

    @property
    def size(self) -> torch.Tensor:
        """Both parts of a complex number are accurate relative to the larger."""
        size = finite_size(self.exact)
        if self.shape[-1:] == [2] and any(x.is_complex() for _, x in self.runs.call.tensors()):
            return torch.max(size, size.flip(-1))
        return size

    def change(self, step: float, draws: int) -> torch.Tensor:
        return self.runs.changes(step, draws)[self.number]

    def typical_change(self, step: float, draws: int) -> float:
        return step * typical_size(self.change(step, draws) / step)

    def float_operands(self) -> list[torch.Tensor]:
        tensors = (tensor for _, tensor in self.runs.call.tensors())
        return [tensor for tensor in tensors if tensor.is_floating_point() and tensor.numel() > 0]
