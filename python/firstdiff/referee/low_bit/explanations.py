"""How a low-bit product may differ from its exact value, in the order that the ways are tried."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple

import torch

from firstdiff.referee.core.case import UndecidedError
from firstdiff.referee.core.expected import Expected, fits, right_elements
from firstdiff.referee.core.runs import finite
from firstdiff.referee.low_bit import products
from firstdiff.referee.low_bit.accumulators import emulated_fp8_sums
from firstdiff.referee.low_bit.operators import Part, Product
from firstdiff.tensors.memory import movable

_TERMS_IN_A_BATCH = 1 << 21
_MOST_TERMS = 1 << 29  # That are emulated for one call.
_FP8_NOTE = "its errors are those of the FP8 accumulator, which keeps 13 fraction bits"


class _Explanation(NamedTuple):
    note: str
    permitted: Callable[[Product], bool]
    # It is given the product, the bounds so far and the kernel's result.
    error: Callable[[Product, Expected, torch.Tensor], torch.Tensor]


def _batches(product: Product, failing: torch.Tensor) -> Iterator[tuple[Part, torch.Tensor]]:
    """Yields the rows and columns of a few failing elements at a time."""
    terms = 0
    for part in product.parts:
        places, length = failing[part.place].nonzero(), part.left.codes.shape[1]
        if length == 0 or len(places) == 0:
            continue
        for batch in places.split(max(_TERMS_IN_A_BATCH // length, 1)):
            if terms > _MOST_TERMS:
                raise UndecidedError(
                    "the FP8 accumulator explains the first of its large errors, "
                    "and there are too many to follow them all"
                )
            terms += len(batch) * length
            yield part, batch.t()


def _emulated_error(product: Product, so_far: Expected, actual: torch.Tensor) -> torch.Tensor:
    """A running sum that rises and falls, or one that stalls, is beyond the usual bound. So the
    elements that fail it are added up as the tensor cores would, and may be off by the errors of
    those steps. This ends at the first batch that it does not explain."""
    error, slack = torch.zeros_like(so_far.value), torch.as_tensor(so_far.slack)
    failing = ~right_elements(actual, so_far) & actual.float().isfinite()
    for part, (rows, columns) in _batches(product, failing):
        _, steps = emulated_fp8_sums(part.left.rows(rows), part.right.rows(columns), part.window)
        error[part.place][rows, columns] = more = finite(steps * product.scale).abs()
        value, allowed, found = (
            it[part.place][rows, columns] for it in (so_far.value, slack, movable(actual))
        )
        if not fits(found.view(actual.dtype), Expected(value, allowed + more)):
            break
    return error


# Each row that is permitted adds its error to those before it, and the first that fits decides.
_EXPLANATIONS = (
    _Explanation("", lambda _: True, lambda it, so_far, _: products.float32_sums(it, so_far.value)),
    _Explanation(
        "it rounded the weights to 16 bits",
        lambda it: it.weight_dtype is not None,
        lambda it, _so_far, _actual: products.rounded_weights(it),
    ),
    _Explanation(
        _FP8_NOTE,
        Product.has_fp8_sums,
        lambda it, so_far, actual: products.fp8_sums(it, so_far.value, actual),
    ),
    _Explanation(_FP8_NOTE, Product.has_fp8_sums, _emulated_error),
)


def explained(product: Product, actual: torch.Tensor) -> Expected:
    """Returns the tightest bounds that the result fits, or else the widest that are permitted."""
    actual = actual.to(product.device).reshape(product.shape)
    expected = Expected(products.value_of(product))
    note = ""
    for explanation in _EXPLANATIONS:
        if explanation.permitted(product):
            slack = expected.slack + explanation.error(product, expected, actual)
            expected = Expected(expected.value, slack)
            if fits(actual, expected):
                note = explanation.note
                break
    return Expected(expected.value.cpu(), torch.as_tensor(expected.slack).cpu(), note)
