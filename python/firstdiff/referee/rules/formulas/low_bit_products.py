"""Products of low-bit codes, held against the exact product of those codes and their scales."""

from __future__ import annotations

from typing import Callable

import torch

from firstdiff.referee.core.case import Case, Expected, Ruling, UndecidedError, judges
from firstdiff.referee.core.expected import fits
from firstdiff.referee.low_bit import packing, products
from firstdiff.referee.low_bit.explanations import explained
from firstdiff.referee.low_bit.operators import int4_weights_on_cpu


@judges("_scaled_mm", "_scaled_mm_v2", "_scaled_grouped_mm", "_scaled_grouped_mm_v2")
@judges("_weight_int8pack_mm", "_weight_int4pack_mm")
def _scaled_product(case: Case) -> Ruling:
    product = products.read_product(case.name, case.given, case.on_gpu)
    return {0: explained(product, case.results[0])}


@judges("_int_mm")
def _integer_product(case: Case) -> Ruling:
    """Float64 holds every sum of fewer than 2^37 such terms. One that overflows wraps around."""
    exact = products.exact_product(case.name, case.given).cpu()
    return {0: Expected(exact.long().to(case.results[0].dtype))}


def _in_any_cpu_layout(case: Case, expected_in: Callable[[str], Expected]) -> Ruling:
    """The layout follows the vector instructions of the CPU that ran the call, which may have been
    another than this one."""
    own = expected_in(packing.own_cpu_layout())
    if fits(case.results[0], own):
        return {0: own}
    others = map(expected_in, packing.CPU_LAYOUTS)
    return {0: next((it for it in others if fits(case.results[0], it)), own)}


@judges("_weight_int4pack_mm_for_cpu")
def _int4_product_on_cpu(case: Case) -> Ruling:
    return _in_any_cpu_layout(
        case, lambda layout: explained(int4_weights_on_cpu(layout, case.given), case.results[0])
    )


def _packed(
    codes: torch.Tensor, like: torch.Tensor, from_order: Callable[[torch.Tensor], torch.Tensor]
) -> Expected:
    """Rows that only fill the last tile are zero."""
    nibbles = torch.zeros_like(packing.nibbles_of(like))
    places = from_order(torch.arange(nibbles.numel(), device=like.device).reshape(nibbles.shape))
    nibbles.view(-1)[places[: len(codes)]] = codes.to(torch.uint8)
    return Expected(packing.packed_like(nibbles, like))


@judges("_convert_weight_to_int4pack")
def _packing_on_gpu(case: Case) -> Ruling:
    """Its operand has two codes in each byte, with the first in the upper half."""
    pairs = case.given["self"]
    if not case.on_gpu or pairs.dtype != torch.uint8:
        raise UndecidedError("its weights are in a layout of an old release of PyTorch")
    codes = torch.stack([pairs >> 4, pairs & 15], -1).flatten(1)
    return {0: _packed(codes, case.results[0], packing.from_gpu_order)}


@judges("_convert_weight_to_int4pack_for_cpu")
def _packing_on_cpu(case: Case) -> Ruling:
    codes = case.given["self"]
    if codes.numel() and not 0 <= codes.min() <= codes.max() < 16:
        raise UndecidedError("some of its codes do not fit in 4 bits")

    def expected_in(layout: str) -> Expected:
        return _packed(codes, case.results[0], lambda it: packing.from_cpu_order(it, layout))

    return _in_any_cpu_layout(case, expected_in)
