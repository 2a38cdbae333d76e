"""Calls a Hopper card's low-bit kernels in many forms, with and without planted faults.

It prints "all as expected", or else the calls that were misjudged. An argument picks one family.
"""

import itertools
import sys
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional

ROOT = Path(__file__).resolve().parents[3]
sys.path += [str(ROOT / "scripts"), str(ROOT / "tests/python")]

import low_bit_cases  # noqa: E402
from judging import Spoil  # noqa: E402
from low_bit_cases import E4M3, E5M2, codes, faults_of, scales  # noqa: E402
from rule_cases import misjudged  # noqa: E402

Scaling = functional.ScalingType


def by_columns(matrix):
    return matrix.mT.contiguous().mT


def scaled_products():
    calls = {}
    shapes = ((16, 16, 16), (1, 4096, 256), (200, 1040, 144), (32, 16384, 32))
    for (m, k, n), data, fast in itertools.product(shapes, low_bit_cases.DATA, (False, True)):
        a, b = codes(data, m, k), codes(data, n, k, is_right=True).t()
        product = partial(torch._scaled_mm, use_fast_accum=fast)
        name = (m, k, n, data, fast)
        calls[*name, "tensor"] = partial(product, a, b, scales(), scales(), out_dtype=torch.float32)
        calls[*name, "rows"] = partial(
            product, a, b, scales(m, 1), scales(1, n), out_dtype=torch.bfloat16
        )
    a, b = codes("normal", 64, 4096), codes("normal", 128, 4096).t()
    bias = torch.randn(128).bfloat16()
    for fast in (False, True):
        product = partial(torch._scaled_mm, use_fast_accum=fast, out_dtype=torch.bfloat16)
        gradient = (a.float() * 100).to(E5M2)
        calls[fast, "E5M2"] = partial(product, gradient, b, scales(), scales(), bias)
        calls[fast, "bias"] = partial(product, a, b, scales(64, 1), scales(1, 128), bias)
        calls.update(faults_of((fast, "tensor"), product, a, b, scales(), scales()))
        calls.update(faults_of((fast, "rows"), product, a, b, scales(64, 1), scales(1, 128)))
    for size in (1, 1000):  # The second overflows.
        calls["to float8", size] = partial(
            torch._scaled_mm, a, b, scales() * size, scales(), out_dtype=E4M3
        )
    return calls


def block_products():
    m, k, n, blocks = 256, 1024, 384, 8
    a, b = codes("normal", m, k), codes("normal", n, k).t()
    lines = [(Scaling.BlockWise1x128, by_columns(scales(it, blocks))) for it in (m, n)]
    squares = [(Scaling.BlockWise128x128, scales(it // 128, blocks).t()) for it in (m, n)]
    calls = {}
    for name, (left, right) in {
        "lines": lines,
        "lines by squares": (lines[0], squares[1]),
        "squares by lines": (squares[0], lines[1]),
        "rows": ((Scaling.RowWise, scales(m, 1)), (Scaling.RowWise, scales(1, n))),
        "tensors": ((Scaling.TensorWise, scales()), (Scaling.TensorWise, scales())),
    }.items():

        def second_form(a, b, scale_a, scale_b, recipes=(left[0], right[0])):
            return functional.scaled_mm(a, b, scale_a, recipes[0], scale_b, recipes[1])

        calls.update(
            faults_of((name, "v2"), second_form, a, b, left[1], right[1], operator="_scaled_mm_v2")
        )
    first_form = partial(torch._scaled_mm, out_dtype=torch.bfloat16)
    for name, (scale_a, scale_b) in {
        "lines": (lines[0][1], lines[1][1].t()),
        "lines by squares": (lines[0][1], squares[1][1]),
        "squares by lines": (squares[0][1].t(), lines[1][1].t()),
    }.items():
        calls.update(faults_of(name, first_form, a, b, scale_a, scale_b))
    return calls


def grouped_products():
    def operand(*shape):
        return codes("normal", shape[0] * (shape[1] if len(shape) == 3 else 1), 256).view(shape)

    offsets = torch.tensor([32, 96, 256], dtype=torch.int32)
    flat, stack = operand(256, 256), operand(3, 64, 256)
    calls = {}
    for fast, (name, (a, b, scale_a, scale_b, ends)) in itertools.product(
        (False, True),
        {
            "rows": (flat, stack.mT, scales(256), scales(3, 64), offsets),
            "columns": (stack, flat.t(), scales(3, 64), scales(256), offsets),
            "inner": (flat, operand(256, 256).t(), scales(768), scales(768), offsets),
            "stacks": (stack, operand(3, 64, 256).mT, scales(3, 64), scales(3, 64), None),
        }.items(),
    ):
        product = partial(
            torch._scaled_grouped_mm, offs=ends, out_dtype=torch.bfloat16, use_fast_accum=fast
        )
        operands = a, b, scale_a, scale_b
        calls.update(faults_of((name, fast), product, *operands, operator="_scaled_grouped_mm"))
    calls["v2"] = partial(
        functional.scaled_grouped_mm,
        *(flat, stack.mT, scales(256), Scaling.RowWise, scales(3, 64), Scaling.RowWise),
        offs=offsets,
    )
    return calls


def int4_products():
    calls = {}
    pairs = torch.randint(0, 256, (64, 512), dtype=torch.uint8)
    for tiles, group, mean in ((2, 32, 0), (4, 128, 3), (8, 256, 0)):
        pack = partial(torch._convert_weight_to_int4pack, pairs, tiles)
        x = (torch.randn(5, 1024) + mean).bfloat16()
        table = torch.randn(1024 // group, 64, 2).bfloat16()
        product = partial(torch._weight_int4pack_mm, x, pack(), group)
        calls["pack", tiles], calls["int4", tiles] = pack, partial(product, table)
        calls["pack moved", tiles] = Spoil(
            pack, "_convert_weight_to_int4pack", lambda it: it.roll(1, 2)
        )
        calls["scale index", tiles] = Spoil(
            partial(product, table),
            "_weight_int4pack_mm",
            low_bit_cases.giving(product(table.roll(1, 0))),
        )
    return calls


def large_products():
    """These are too large for the host, so the referee computes on the GPU."""
    a, b = codes("normal", 32, 16384), codes("normal", 12288, 16384).t()
    call = partial(torch._scaled_mm, a, b, scales(), scales(), out_dtype=torch.bfloat16)
    return {
        "float8": call,
        "rows moved": Spoil(call, "_scaled_mm", lambda it: it.roll(1, 0)),
        "int8": partial(torch._int_mm, a.view(torch.int8), b.view(torch.int8)),
    }


def missed_nans():
    found = {}
    for dtype, place in itertools.product(low_bit_cases.FLOAT8S, (None, 777, 1002)):
        with torch.device("cuda"):
            verdict = low_bit_cases.watched_nan(dtype, place, "nan.h5")
        if verdict != ("rounding" if place is None else "wrong"):
            found[dtype, place] = verdict
    return found


def main():
    torch.manual_seed(0)
    found = missed_nans() if sys.argv[1:] in ([], ["missed_nans"]) else {}
    for family in (
        low_bit_cases.casts,
        low_bit_cases.moves,
        low_bit_cases.integer_products,
        scaled_products,
        block_products,
        grouped_products,
        int4_products,
        large_products,
    ):
        if sys.argv[1:] in ([], [family.__name__]):
            with torch.device("cuda"):
                calls = family()
            found.update({(family.__name__, name): it for name, it in misjudged(calls).items()})
    print("\n".join(f"{name}: {it}" for name, it in found.items()) or "all as expected")


main()
