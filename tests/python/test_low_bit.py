"""Float8, float4, int8 and int4: casts, moves, products, and the tools on such layers."""

import runpy
import sys
import zipfile
from functools import partial

import low_bit_cases
import pytest
import torch
from judging import Spoil
from low_bit_cases import E4M3, E5M2, E8M0, FLOAT8S, codes, faults_of, giving, scales
from planted_faults import Planted
from rule_cases import misjudged
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff
from firstdiff.referee.core.case import UndecidedError
from firstdiff.referee.core.expected import fits
from firstdiff.referee.low_bit import packing
from firstdiff.referee.low_bit.accumulators import emulated_fp8_sums
from firstdiff.referee.low_bit.explanations import explained
from firstdiff.referee.low_bit.products import exact_product, product_error, read_product

aten = torch.ops.aten
FLOAT4 = torch.float4_e2m1fn_x2


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def scaled_products():
    a, b = codes("normal", 24, 1024), codes("normal", 32, 1024).t()
    calls = {}
    for dtype in (torch.float32, torch.bfloat16, E4M3):
        product = partial(torch._scaled_mm, out_dtype=dtype)
        calls.update(faults_of((dtype, "tensor"), product, a, b, scales(), scales()))
    product = partial(torch._scaled_mm, out_dtype=torch.bfloat16)
    calls.update(faults_of("rows", product, a, b, scales(24, 1), scales(1, 32)))
    calls["bias"] = partial(product, a.to(E5M2), b, scales(), scales(), torch.randn(32).bfloat16())
    calls["overflow"] = partial(torch._scaled_mm, a, b, scales() * 100, scales())
    unscaled = partial(torch._scaled_mm, a, b, scales(), scales(), out_dtype=E4M3)
    scaled = calls["scale_result"] = partial(unscaled, scale_result=torch.tensor(4.0))
    calls["dropped scale_result"] = Spoil(scaled, "_scaled_mm", giving(unscaled()))
    calls["v2"] = partial(
        aten._scaled_mm_v2, a, b, [scales()], [0], [], [scales()], [0], [], None, torch.float32
    )
    return calls


def int4_products():
    weights = torch.randint(0, 16, (80, 256), dtype=torch.int32)
    pack = partial(aten._convert_weight_to_int4pack_for_cpu, weights, 1)
    moved = Spoil(pack, "_convert_weight_to_int4pack_for_cpu", lambda it: it.roll(1))
    calls = {"pack": pack, "pack moved": moved}
    for dtype in (torch.float32, torch.bfloat16):
        table = torch.randn(4, 80, 2).to(dtype)
        product = partial(
            aten._weight_int4pack_mm_for_cpu, torch.randn(3, 256).to(dtype), pack(), 64
        )
        calls[dtype] = partial(product, table)
        wrong = giving(product(table.roll(1, 0)))
        calls[dtype, "scale index"] = Spoil(calls[dtype], "_weight_int4pack_mm_for_cpu", wrong)
    return calls


@pytest.mark.parametrize(
    "family",
    [
        low_bit_cases.casts,
        low_bit_cases.moves,
        low_bit_cases.integer_products,
        scaled_products,
        int4_products,
    ],
)
def test_healthy_calls_pass_and_planted_faults_are_wrong(family):
    assert misjudged(family()) == {}


def test_a_gpu_must_multiply_by_the_scale_of_a_float8_result():
    ones, one = torch.ones(16, 16).to(E4M3), torch.ones(())
    given = {"self": ones, "mat2": ones, "scale_a": one, "scale_b": one, "scale_result": one / 4}
    product = read_product("aten::_scaled_mm", {**given, "out_dtype": E4M3}, on_gpu=True)
    for value, is_right in ((4.0, True), (16.0, False)):
        result = torch.full([16, 16], value).to(E4M3)
        assert fits(result, explained(product, result)) == is_right
    wide = exact_product("aten::_scaled_mm", {**given, "out_dtype": torch.float32}, on_gpu=True)
    assert (wide == 16).all()


def swizzled(table):
    """By the formula in cuBLAS's manual."""
    across = -(-table.shape[1] // 4)
    flat = torch.zeros(-(-len(table) // 128) * across * 512)
    for row, line in enumerate(table.tolist()):
        for column, value in enumerate(line):
            tile = row // 128 * across + column // 4
            flat[tile * 512 + row % 32 * 16 + row % 128 // 32 * 4 + column % 4] = value
    return flat


def float4_matrix(rows, length):
    numbers = torch.randint(16, (rows, length))
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[numbers % 8]
    packed = (numbers[:, ::2] + 16 * numbers[:, 1::2]).to(torch.uint8).view(FLOAT4)
    return packed, torch.where(numbers < 8, sizes, -sizes)


class Giving(TorchDispatchMode):
    """Stands in for a kernel that the CPU lacks."""

    def __init__(self, result):
        super().__init__()
        self.result = result

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return self.result.clone() if "_scaled_" in func.name() else func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("is_float4", "block", "scale_dtype"), [(False, 32, E8M0), (True, 32, E8M0), (True, 16, E4M3)]
)
def test_blackwells_formats(program, is_float4, block, scale_dtype):
    def operand(rows):
        stored = codes("normal", rows, 192)
        stored, values = float4_matrix(rows, 192) if is_float4 else (stored, stored.float())
        table = 2.0 ** torch.randint(-3, 3, (rows, 192 // block))
        return stored, swizzled(table).to(scale_dtype), values * table.repeat_interleave(block, 1)

    (a, scale_a, left), (b, scale_b, right) = operand(160), operand(48)
    recipe, half = 2 if block == 16 else 3, torch.tensor(0.5)

    def verdicts(result):
        with Giving(result.bfloat16()), firstdiff.record("b.h5", quiet=True, force=True):
            torch._scaled_mm(a, b.t(), scale_a, scale_b, out_dtype=torch.bfloat16)
            both = [scale_a, half], [recipe, 0], [1, 0], [scale_b, 1 / half], [recipe, 0], [1, 0]
            aten._scaled_mm_v2(a, b.t(), *both, None, torch.bfloat16)
        return program.report("check", "b.h5", status=int(not result.equal(left @ right.t())))

    for result, verdict in ((left @ right.t(), "rounding"), (left.roll(1, 1) @ right.t(), "wrong")):
        layers = [it for it in verdicts(result)["layers"] if "_scaled_mm" in it["layer"]]
        assert [it["verdict"] for it in layers] == [verdict] * 2


def test_scales_in_blocks_of_128():
    a, b = codes("normal", 130, 384), codes("normal", 256, 384)
    lines, squares = scales(130, 3), scales(2, 3)
    left = a.double() * lines.double().repeat_interleave(128, 1)
    right = b.double() * torch.kron(squares.double(), torch.ones(128, 128))
    given = {"self": a, "mat2": b.t(), "scale_a": lines, "scale_b": squares.t()}
    torch.testing.assert_close(exact_product("aten::_scaled_mm", given), left @ right.t())
    padded = torch.cat([squares.t(), torch.full([1, 2], torch.nan)])
    given.update(
        scale_a=[lines], recipe_a=[4], swizzle_a=[], scale_b=[padded], recipe_b=[5], swizzle_b=[]
    )
    torch.testing.assert_close(exact_product("aten::_scaled_mm_v2", given), left @ right.t())
    with pytest.raises(UndecidedError, match="layout"):
        exact_product("aten::_scaled_mm_v2", {**given, "recipe_a": [3], "swizzle_a": [2]})


def test_a_grouped_product_takes_each_groups_own_scales():
    a, b = codes("normal", 48, 64), codes("normal", 32, 64).view(2, 16, 64)
    scale_a, scale_b = scales(48), scales(2, 16)
    given = {"self": a, "mat2": b.mT, "scale_a": scale_a, "scale_b": scale_b}
    given["offs"] = torch.tensor([16, 32])
    left, right = a.double() * scale_a[:, None], b.double() * scale_b[..., None]
    expected = torch.cat([left[:16] @ right[0].t(), left[16:32] @ right[1].t()])
    torch.testing.assert_close(exact_product("aten::_scaled_grouped_mm", given)[:32], expected)
    error = product_error("aten::_scaled_grouped_mm", given)
    assert error[:32].isfinite().all() and error[32:].isinf().all()


def test_the_gpus_int4_layout_gives_each_thread_every_fourth_pair():
    places = packing.from_gpu_order(torch.arange(2 * 32 * 16).view(1, 2, 32, 16))
    assert places[0, :4].tolist() == [0, 4, 16, 20]
    assert places[0, [8, 32, 64]].tolist() == [1, 8, 512]
    assert places[1, 0] == 64


@pytest.mark.parametrize("data", low_bit_cases.DATA)
@pytest.mark.parametrize("fast", [False, True])
def test_the_fp8_accumulator_is_permitted_only_on_a_gpu(data, fast):
    a, b, one = codes(data, 8, 4096), codes(data, 8, 4096, is_right=True), torch.ones(())
    given = {"self": a, "mat2": b.t(), "scale_a": one, "scale_b": one, "use_fast_accum": fast}
    on_gpu = read_product("aten::_scaled_mm", given, on_gpu=True)
    (part,) = on_gpu.parts
    rows, columns = torch.cartesian_prod(torch.arange(8), torch.arange(8)).t()
    sums, _ = emulated_fp8_sums(part.left.rows(rows), part.right.rows(columns), part.window)
    result = sums.view(8, 8).float()
    assert fits(result, explained(on_gpu, result))
    on_cpu = read_product("aten::_scaled_mm", given, on_gpu=False)
    assert not fast or not fits(result, explained(on_cpu, result))
    exact = exact_product("aten::_scaled_mm", given).float()
    for wrong in (exact * 1.1, exact * 0.6) if data in ("normal", "positive") else ():
        assert not fits(wrong, explained(on_gpu, wrong))


@pytest.mark.parametrize("dtype", FLOAT8S)
def test_watch_finds_the_nan_of_each_format(program, dtype):
    assert low_bit_cases.watched_nan(dtype, 777, "b.h5") == "wrong"
    assert program.report("check", "b.h5", status=1)["first_divergence"]["index"] == [777]


def test_a_faulty_product_is_replayed_reduced_and_packed(program, monkeypatch):
    a, b = codes("normal", 16, 64), codes("normal", 16, 64)
    fault = Planted("_scaled_mm", lambda it: it.view(torch.uint8)[3, 5].add_(3))
    with fault, firstdiff.record("b.h5", quiet=True):
        low_bit_cases.every_code(FLOAT4).clone().view(16, 16).t().clone()
        torch._scaled_mm(a.float().to(E4M3), b.t(), scales(), scales())
    first = program.replay("b.h5", status=1)["first_divergence"]
    assert (first["layer"], first["side"], first["index"]) == ("_scaled_mm", "capture", [3, 5])
    program.run("reduce", "b.h5", "-o", "small.h5", "--python", sys.executable)
    require_script_to_show(fault, program, "small.h5", monkeypatch)


def require_script_to_show(fault, program, bundle, monkeypatch):
    program.run("pack", bundle, "-o", "r.zip", "--no-replay")
    with zipfile.ZipFile("r.zip") as archive:
        archive.extractall("r")
    monkeypatch.setattr(sys, "argv", ["repro.py"])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", torch.backends.cudnn.allow_tf32)
    runpy.run_path("r/repro.py")
    with fault, pytest.raises(SystemExit, match="1"):
        runpy.run_path("r/repro.py")


def test_a_report_shows_both_numbers_of_a_float4_byte(program, monkeypatch):
    pairs = torch.full([4], 0xD1, dtype=torch.uint8).view(FLOAT4)
    fault = Planted("clone", lambda it: it.view(torch.uint8)[2].add_(1))
    with fault, firstdiff.record("b.h5", quiet=True):
        pairs.clone()
    report = program.run("check", "b.h5", status=1)
    assert "computed (1, -3)" in report and "right value (0.5, -3)" in report
    require_script_to_show(fault, program, "b.h5", monkeypatch)
