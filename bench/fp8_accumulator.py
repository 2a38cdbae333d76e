"""Measures how a GPU adds the terms of torch._scaled_mm, and holds that against firstdiff's model.

For each kind of data it prints the share of results that have the very bits of the emulation, and
the largest error as a share of the usual bound and of the root of the terms' squares.
"""

import itertools

import torch

from firstdiff.referee.low_bit.accumulators import emulated_fp8_sums
from firstdiff.referee.low_bit.products import exact_product, product_error, read_product

NAME = "aten::_scaled_mm"
SIDE = 64


def arguments_of(a: torch.Tensor, b: torch.Tensor, fast: bool) -> dict[str, object]:
    one = torch.ones((), device="cuda")
    left, right = (it.clamp(-448, 448).to("cuda", torch.float8_e4m3fn) for it in (a, b))
    return {
        "self": left,
        "mat2": right.t(),
        "scale_a": one,
        "scale_b": one,
        "out_dtype": torch.float32,
        "use_fast_accum": fast,
    }


def result_of(arguments: dict[str, object]) -> torch.Tensor:
    left, right, *rest = arguments.items()
    result: torch.Tensor = torch.ops.aten._scaled_mm(left[1], right[1], **dict(rest))
    return result.double()


def is_kept(bits: int, place: int, fast: bool) -> bool:
    """Whether a term at that place survives beside a first term that is 2^bits times as large."""
    a = torch.zeros(16, 1024)
    b = torch.zeros(16, 1024)
    a[:, 0], b[:, 0] = 256, 256
    a[:, place], b[:, place] = 2.0 ** (8 - bits // 2), 2.0 ** (8 - (bits + 1) // 2)
    return bool(result_of(arguments_of(a, b, fast))[0, 0] > 65536)


def operand(data: str, length: int) -> torch.Tensor:
    values = 16 * torch.randn(SIDE, length)
    if data == "outliers":
        return values * (1.5 * torch.randn(SIDE, length)).exp() / 8
    return values.abs() if data == "positive" else values


def main() -> None:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name(), "PyTorch", torch.__version__)
    for fast in (False, True):
        bits = max(bits for bits in range(24) if is_kept(bits, 1, fast))
        apart = next((it for it in range(16, 1024, 16) if is_kept(20, it, fast)), None)
        print(f"use_fast_accum={fast}: {bits} fraction bits; the first term in a new sum: {apart}")
    rows, columns = torch.cartesian_prod(*[torch.arange(SIDE, device="cuda")] * 2).t()
    print("data      length  fast   same bits  of bound  of root  of value")
    for data, length, fast in itertools.product(
        ("normal", "outliers", "positive"), (128, 4096, 16384), (False, True)
    ):
        given = arguments_of(operand(data, length), operand(data, length), fast)
        found, exact = result_of(given), exact_product(NAME, given)
        (part,) = read_product(NAME, given).parts
        sums, _ = emulated_fp8_sums(part.left.rows(rows), part.right.rows(columns), part.window)
        same = (sums.float() == found.flatten()).double().mean()
        root = (part.left.values().square() @ part.right.values().square().t()).sqrt()
        error = (found - exact).abs()
        shares = [float((error / it).max()) for it in (product_error(NAME, given), root)]
        whole = float(error.norm() / exact.norm())
        figures = f"{same:9.1%} {shares[0]:9.2f} {shares[1]:8.2g} {whole:9.2g}"
        print(f"{data:9} {length:6}  {fast!s:6} {figures}")


if __name__ == "__main__":
    main()
