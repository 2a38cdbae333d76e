"""Rounds the values of a float64 run as kernels might, but on a coarser grid that is shifted at
random. docs/internals/region-bounds.md gives the reasons for these figures."""

from __future__ import annotations

import functools
import math
import random
import re
from typing import Any, Callable, Iterable, Sequence

import torch
from torch.utils import _pytree

from firstdiff.base.channel import Message
from firstdiff.calls.call import Call
from firstdiff.calls.operator_table import row_of
from firstdiff.referee.core.runs import finite
from firstdiff.referee.regions.widening import WIDENED
from firstdiff.regions.tape import Step
from firstdiff.runtime.settings import is_product, permissions_of
from firstdiff.tensors.dtypes import DTYPES, NARROW_FLOATS, least_subnormal, roundoff_of

_MARGIN_BITS = 3
_FORMULA_BITS = 4  # What a formula of several steps may lose, in the dtype that it works in.
_SHORT_SUM, _MOST_SUM_BITS = 2048, 4
_DOUBLE_BITS, _TF32_BITS = 53, 11
_ONE_ROUNDING = re.compile(
    r"(_foreach_)?(abs|add|div|mul|r?sub|sqrt|reciprocal|threshold_backward|arange|index_put"
    r"|_index_put_impl|index_copy|put|scatter)_?"
)
OPEN_TIES = re.compile(r"sort|topk|kthvalue|(nan)?median|mode|(arg|cum)?(max|min)|.*max_pool.d.*")
_FIRST_OF_TIES = re.compile(r"(arg)?(max|min)")  # PyTorch documents which index these give.
# Operands of fused attention that stand for its weights, which it rounds to 16 bits.
_WEIGHED = ("value", "grad_out", "grad_out_")


def bits_of(dtype: torch.dtype) -> int:
    return round(-math.log2(roundoff_of(dtype)))


def _float_dtypes(slots: Sequence[Any]) -> list[torch.dtype]:
    return [DTYPES[it.dtype] for it in slots if it is not None and DTYPES[it.dtype] in WIDENED]


def _has_fraction(value: Any) -> bool:
    return isinstance(value, float) and value % 1 > 0


def _only_moves(step: Step, call: Call) -> bool:
    """Whether its float results are values of its operands, in the same dtype or a wider one."""
    given, made = _float_dtypes(step.inputs), _float_dtypes(step.results)
    return (
        row_of(step.name).kind == "exact"
        and all(torch.promote_types(one, other) == other for one in given for other in made)
        and not any(map(_has_fraction, call.arguments.values()))
        and len(given) > 0
    )


def computes(step: Step) -> bool:
    return row_of(step.name).kind != "exact"


def _is_formula(step: Step, call: Call) -> bool:
    adds = call.arguments.get("accumulate") or call.arguments.get("reduce")
    return computes(step) and bool(adds or not _ONE_ROUNDING.fullmatch(call.operator))


def _bits_of_sum(step: Step) -> int:
    """What a long sum loses beyond that, if its roundings all go one way."""
    terms, sums = (
        [torch.Size(it.shape).numel() for it in slots if it is not None and it.shape != [0]]
        for slots in (step.inputs, step.results)
    )
    length = max(terms, default=1) / max(min(sums, default=1), 1)
    return min(int(math.log2(max(length / _SHORT_SUM, 1))), _MOST_SUM_BITS)


class Rounding:
    """The roundings of one run. `product_bits` tells how many bits an operator may keep of float32
    operands. `given` has the numbers of the storages that the run starts from."""

    def __init__(self, seed: int, product_bits: Callable[[str], int], given: Iterable[int]) -> None:
        self._random = random.Random(seed)
        self._product_bits = product_bits
        self._exact = set(given)  # The storages that have the same values under any kernel.

    def _on_grid(self, values: torch.Tensor, bits: int) -> torch.Tensor:
        """As under real rounding, equal values stay equal, and a probability stays in range."""
        shift = 1 + self._random.random()
        scaled = values * shift
        split = scaled * (2.0 ** (_DOUBLE_BITS - bits) + 1)
        moved = (split - (split - scaled)).div_(shift)
        return torch.where(values.abs() <= 1, moved.clamp(-1, 1), moved)

    def _working_bits(self, step: Step, call: Call) -> int:
        dtypes = _float_dtypes(step.slots())
        is_double = all(it == torch.float64 for it in dtypes) and not step.kernel_dtype
        bits = bits_of(torch.float64 if is_double else torch.float32) - _FORMULA_BITS
        if is_product(call.operator) and dtypes[:1] == [torch.float32]:
            bits = min(bits, self._product_bits(call.operator))
        return bits - _MARGIN_BITS

    def before(self, step: Step, call: Call) -> None:
        """The error of a formula is that of its operands' last bits, which shows what cancels."""
        dtypes = _float_dtypes(step.inputs)
        narrow = [bits_of(it) for it in dtypes if it in NARROW_FLOATS]
        for name, value in call.arguments.items():
            if narrow and _has_fraction(value) and "scale" not in name and abs(value) < math.inf:
                # Kernels differ in whether they round a number to their operands' dtype.
                call.arguments[name] = value * (1 + self._random.uniform(-1, 1) / 2 ** min(narrow))
        if OPEN_TIES.fullmatch(call.operator) and not call.arguments.get("stable"):
            if not (_FIRST_OF_TIES.fullmatch(call.operator) and self._has_given_values(step)):
                self._break_ties(step, call)
        elif _is_formula(step, call):
            bits = self._working_bits(step, call)
            for name, value in call.arguments.items():
                is_weighed = narrow and name in _WEIGHED and "attention" in call.operator
                own = min(narrow) - _MARGIN_BITS if is_weighed else bits
                call.arguments[name] = _each_float(value, self._nudged, own)

    def _has_given_values(self, step: Step) -> bool:
        """Whether its operands are the region's, or were only moved. Their ties are then exact.
        A custom kernel is not bound to its reference's choice among them."""
        return not step.kernel_dtype and all(it.storage in self._exact for it in step.inputs)

    def _nudged(self, values: torch.Tensor, bits: int) -> torch.Tensor:
        """A whole number may be a count."""
        moved = self._on_grid(values, bits)
        return torch.where(moved.isfinite() & (values != values.round()), moved, values)

    def _break_ties(self, step: Step, call: Call) -> None:
        values = call.arguments.get("self")
        has_indices = any(it is not None and it.dtype == "int64" for it in step.results[-1:])
        if values is None or not has_indices or values.dtype != torch.float64:
            return
        call.arguments["self"] = self.off_by(values, values.abs() * 2.0**-50 + 2.0**-900)

    def off_by(self, values: torch.Tensor, most: torch.Tensor) -> torch.Tensor:
        generator = torch.Generator(values.device).manual_seed(self._random.getrandbits(32))
        noise = values.new_empty(values.shape).uniform_(-1, 1, generator=generator)
        return values + noise * finite(most)

    def after(self, step: Step, call: Call, results: Sequence[Any]) -> Sequence[Any]:
        moves = _only_moves(step, call)
        made = {it.storage for it in step.results if it is not None}
        if moves and self._has_given_values(step) and not OPEN_TIES.fullmatch(call.operator):
            self._exact |= made
        else:
            self._exact -= made
        if moves:
            return results
        most = _DOUBLE_BITS
        if _is_formula(step, call):
            most = self._working_bits(step, call) - _bits_of_sum(step)
        if step.kernel_dtype:
            most = min(most, bits_of(DTYPES[step.kernel_dtype]) - _MARGIN_BITS)
        return [
            self._rounded(result.double(), DTYPES[slot.dtype], most)
            if result is not None and slot is not None and DTYPES[slot.dtype] in WIDENED
            else result
            for slot, result in zip(step.results, results)
        ]

    def _rounded(self, values: torch.Tensor, dtype: torch.dtype, most_bits: int) -> torch.Tensor:
        """What the dtype holds exactly needs no rounding."""
        moved = self._on_grid(values, min(bits_of(dtype) - _MARGIN_BITS, most_bits))
        if dtype == torch.float16:
            least = least_subnormal(dtype) * 2**_MARGIN_BITS * (1 + self._random.random())
            moved = moved.div_(least).round_().mul_(least)
        is_exact = (
            values == values.to(dtype) if dtype != torch.float64 else values == values.float()
        )
        return torch.where(is_exact | ~moved.isfinite(), values, moved)


class RangeLimits(Rounding):
    """Lets each result overflow or underflow a little sooner than its dtype would."""

    def before(self, step: Step, call: Call) -> None:
        """Kernels may take the subnormal numbers of float32 for zero."""
        super().before(step, call)
        if computes(step) and torch.float64 not in _float_dtypes(step.inputs):
            call.arguments = _each_float(call.arguments, _flushed, 0)

    def after(self, step: Step, call: Call, results: Sequence[Any]) -> Sequence[Any]:
        def limited(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
            size = values.abs()
            least = least_subnormal(dtype) if dtype == torch.float16 else torch.finfo(dtype).tiny
            values = values.masked_fill(size < least, 0)
            return torch.where(size > torch.finfo(dtype).max * 15 / 16, values * math.inf, values)

        rounded = super().after(step, call, results)
        if _only_moves(step, call):
            return rounded
        return [
            limited(result, DTYPES[slot.dtype])
            if result is not None and slot is not None and DTYPES[slot.dtype] in WIDENED
            else result
            for slot, result in zip(step.results, rounded)
        ]


def _flushed(values: torch.Tensor, _: int) -> torch.Tensor:
    return values.masked_fill(values.abs() < torch.finfo(torch.float32).tiny, 0)


def _each_float(value: Any, change: Callable[[torch.Tensor, int], torch.Tensor], bits: int) -> Any:
    def changed(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype == torch.complex128:
            real = torch.view_as_real(tensor.resolve_conj())
            return torch.view_as_complex(change(real, bits).contiguous())
        if tensor.dtype != torch.float64:
            return tensor
        return change(tensor, bits).requires_grad_(tensor.requires_grad)

    return _pytree.tree_map_only(torch.Tensor, changed, value)


def product_bits_for(settings: Message, permissions: Message, on_gpu: bool) -> Callable[[str], int]:
    """The bits of float32 operands that a product keeps. The region's permissions overrule its
    switches, since a replay may have changed them."""
    by_switches = permissions_of("compiled", settings, on_gpu)

    @functools.lru_cache(maxsize=None)
    def bits(operator: str) -> int:
        own = permissions_of(operator, settings, on_gpu)
        for name, kept in (("bf16", bits_of(torch.bfloat16)), ("tf32", _TF32_BITS)):
            if permissions.get(name) and (own[name] or not by_switches[name]):
                return kept
        return bits_of(torch.float32)

    return bits
