"""Reads the arguments of each operator as products of two factors."""

from __future__ import annotations

import functools
from typing import Any, Callable, Dict, NamedTuple, Tuple, Union

import torch

from firstdiff.referee.core.case import UndecidedError
from firstdiff.referee.low_bit import factors, packing
from firstdiff.referee.low_bit.factors import Factor, plain_factor, scaled_factor
from firstdiff.tensors.dtypes import FLOAT4_PAIRS, FLOAT8S

Arguments = Dict[str, Any]
Place = Tuple[Union[int, slice], ...]

_PROMOTED_AFTER = 128  # Without use_fast_accum, sums of this many terms move to float32.


class Part(NamedTuple):
    place: Place  # In the result.
    left: Factor
    right: Factor
    window: int = 0  # How many terms a GPU's FP8 accumulator may add in a row, if it is used.


class Product(NamedTuple):
    """The result is (left times right, plus `bias`) times `scale`. Only `parts` are written."""

    shape: list[int]
    device: torch.device
    parts: list[Part]
    bias: torch.Tensor | None = None
    scale: torch.Tensor | float = 1.0
    weight_dtype: torch.dtype | None = None  # A kernel may round the right factor to this.

    def has_fp8_sums(self) -> bool:
        return any(part.window for part in self.parts)


def _single(left: Factor, right: Factor, window: int = 0) -> Product:
    shape = [len(left.codes), len(right.codes)]
    return Product(shape, left.codes.device, [Part((), left, right, window)])


def _window(given: Arguments, left: Factor, on_gpu: bool) -> int:
    if not on_gpu or given["self"].dtype in FLOAT4_PAIRS:
        return 0
    length = left.codes.shape[1]
    return min(length, left.block if given.get("use_fast_accum") else _PROMOTED_AFTER)


def _scaled(given: Arguments, on_gpu: bool) -> Product:
    if given.get("scale_a") is None or given.get("scale_b") is None:
        raise UndecidedError("it has no scales, which only old releases of PyTorch allow")
    _require_usual_axes(given)
    left, right = plain_factor(given["self"]), plain_factor(given["mat2"].t())
    if "recipe_a" in given:
        left = scaled_factor(left, given["scale_a"], given["recipe_a"], given["swizzle_a"])
        right = scaled_factor(right, given["scale_b"], given["recipe_b"], given["swizzle_b"])
    else:
        left, right = factors.scaled_by_shapes(left, right, given["scale_a"], given["scale_b"])
    product = _single(left, right, _window(given, left, on_gpu))
    if given.get("bias") is not None:
        product = product._replace(bias=given["bias"].double().reshape(-1))
    dtype = given["out"].dtype if "out" in given else given.get("out_dtype")
    if given.get("scale_result") is not None and (dtype is None or dtype in FLOAT8S):
        # cuBLAS multiplies by it. PyTorch's kernels for the CPU divide, as oneDNN does.
        scale = given["scale_result"].double().reshape(())
        product = product._replace(scale=scale if on_gpu else 1 / scale)
    return product


def _require_usual_axes(given: Arguments) -> None:
    if list(given.get("contraction_dim") or ()) not in ([], [1, 0], [-1, -2]):
        raise UndecidedError("it sums over other axes than a matrix product does")


def _row_scales(given: Arguments, side: str) -> torch.Tensor:
    scale: torch.Tensor = given[f"scale_{side}"]
    if f"recipe_{side}" in given:
        scale = scale[0]
    by_rows = list(given.get(f"recipe_{side}", [factors.ROW])) == [factors.ROW]
    if not by_rows or scale.element_size() == 1:
        raise UndecidedError("firstdiff knows a grouped product only with a scale for each row")
    return scale.reshape(-1)


def _grouped(given: Arguments, on_gpu: bool) -> Product:
    """The scales of each group follow those of the group before it."""
    if given.get("bias") is not None or given.get("scale_result") is not None:
        raise UndecidedError("it has a bias or a scale for its result")
    _require_usual_axes(given)
    a, b = given["self"], given["mat2"].transpose(-1, -2)
    scales = [_row_scales(given, "a"), _row_scales(given, "b")]
    ends = [0] * len(a) if given.get("offs") is None else given["offs"].tolist()
    parts = []
    for group, (start, end) in enumerate(zip([0, *ends], ends)):
        if end < start:
            raise UndecidedError("its offsets are not in order")
        cut = slice(start, end)
        place: Place
        if a.dim() == b.dim():
            place = (group,)
            matrices = [it[group] if it.dim() == 3 else it[:, cut] for it in (a, b)]
        else:
            place = (cut,) if a.dim() == 2 else (slice(None), cut)
            matrices = [it[group] if it.dim() == 3 else it[cut] for it in (a, b)]
        left, right = (
            scaled_factor(plain_factor(matrix), [scale[: len(matrix)]], [factors.ROW], [])
            for matrix, scale in zip(matrices, scales)
        )
        scales = [scale[len(matrix) :] for matrix, scale in zip(matrices, scales)]
        parts.append(Part(place, left, right, _window(given, left, on_gpu)))
    groups = [len(ends)] if a.dim() == b.dim() else []
    return Product([*groups, a.shape[-2], b.shape[-2]], a.device, parts)


def _integers(given: Arguments, _on_gpu: bool) -> Product:
    return _single(plain_factor(given["self"]), plain_factor(given["mat2"].t()))


def _int8_weights(given: Arguments, _on_gpu: bool) -> Product:
    weights = scaled_factor(plain_factor(given["mat2"]), [given["scales"]], [factors.ROW], [])
    return _single(plain_factor(given["self"]), weights)


def _int4_weights(given: Arguments, codes: torch.Tensor) -> Product:
    scales, offsets = given["qScaleAndZeros"].double().permute(2, 1, 0)
    weights = Factor(codes.to(torch.int8) - 8, scales, given["qGroupSize"], offsets)
    return _single(plain_factor(given["self"]), weights)


def _int4_weights_on_gpu(given: Arguments, on_gpu: bool) -> Product:
    if not on_gpu:
        raise UndecidedError("its weights are in a layout of an old release of PyTorch")
    codes = packing.from_gpu_order(packing.nibbles_of(given["mat2"]))
    return _int4_weights(given, codes)._replace(weight_dtype=torch.bfloat16)


def int4_weights_on_cpu(layout: str | None, given: Arguments, _on_gpu: bool = False) -> Product:
    """`layout` is a key of CPU_LAYOUTS, or None for that of this CPU."""
    layout = packing.own_cpu_layout() if layout is None else layout
    return _int4_weights(given, packing.from_cpu_order(packing.nibbles_of(given["mat2"]), layout))


READERS: dict[str, Callable[[Arguments, bool], Product]] = {
    "aten::_scaled_mm": _scaled,
    "aten::_scaled_mm_v2": _scaled,
    "aten::_scaled_grouped_mm": _grouped,
    "aten::_scaled_grouped_mm_v2": _grouped,
    "aten::_int_mm": _integers,
    "aten::_weight_int8pack_mm": _int8_weights,
    "aten::_weight_int4pack_mm": _int4_weights_on_gpu,
    "aten::_weight_int4pack_mm_for_cpu": functools.partial(int4_weights_on_cpu, None),
}
