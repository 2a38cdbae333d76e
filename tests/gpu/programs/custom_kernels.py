"""python custom_kernels.py [PART...] checks custom operators, Triton launches and Liger's kernels.

Without a GPU it needs TRITON_INTERPRET=1. The parts "liger" and "llama" need liger_kernel, and the
last also transformers. A replay imports this file.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
import triton
import triton.language as tl

import firstdiff
from firstdiff.base.program import find_program

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
NARROW = torch.bfloat16 if DEVICE == "cuda" else torch.float16  # The interpreter has no bfloat16.
SESSIONS = (firstdiff.record, firstdiff.watch)
failures = []


@torch.library.custom_op("example::silu", mutates_args=())
def silu(x: torch.Tensor, skipped: int) -> torch.Tensor:
    y = torch.empty_like(x)
    count = x.numel() - skipped
    y.view(-1)[:count] = (x * x.sigmoid()).view(-1)[:count]
    return y


@triton.jit
def double(source, target, count, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(target + places, 2 * tl.load(source + places, places < count), places < count)


@triton.autotune([triton.Config({"block": 64}), triton.Config({"block": 128})], key=["count"])
@triton.heuristics({"is_even": lambda given: given["count"] % 128 == 0})
@triton.jit
def tuned(source, target, count, block: tl.constexpr, is_even: tl.constexpr):
    double(source, target, count, block)


@triton.jit
def product(left, right, target, size: tl.constexpr):
    places = tl.arange(0, size)[:, None] * size + tl.arange(0, size)[None, :]
    tl.store(target + places, tl.dot(tl.load(left + places), tl.load(right + places)))


@triton.jit
def atomic_sum(source, total, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    tl.atomic_add(total, tl.sum(tl.load(source + places)))


@triton.jit
def racing_sum(source, total, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(total, tl.load(total) + tl.sum(tl.load(source + places)))


@triton.jit
def inverse_root(x):
    return 1 / tl.sqrt(x)


def multiply(left, right):
    target = torch.empty_like(left)
    product[(1,)](left, right, target, len(left))
    return target


def expect(holds, what):
    if not holds:
        failures.append(what)
        print("FAILED:", what)


def run(session, work, folder):
    with session(f"{folder}/b.h5", quiet=True, force=True, json=f"{folder}/b.json"):
        work()
    return json.loads(Path(folder, "b.json").read_text())


def replay(folder, *modules):
    words = [find_program(), "compare", f"{folder}/b.h5", "--python", sys.executable, "--json", "-"]
    words += [word for module in modules for word in ("--import", module)]
    done = subprocess.run(words, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout)


def expect_first(report, wanted):
    first = report["first_divergence"]
    found = first and (first["layer"], first["verdict"], first["index"])
    expect(found == wanted, f"{wanted}, and not {first}")


def expect_all_judged(report):
    expect_first(report, None)
    left = [f"{it['layer']}: {it['note']}" for it in report.get("layers", []) if not it["judged"]]
    left += (report.get("coverage") or {}).get("not_judged", [])
    expect(report["verdict"] in ("identical", "rounding") and not left, f"all judged: {left[:5]}")


def operators(folder):
    x = torch.randn(4, 33, device=DEVICE)
    for has_reference in (False, True):
        for session in SESSIONS:
            healthy = run(session, lambda: silu(x, 0).sum(), folder)
            expect_all_judged(healthy) if has_reference else expect_first(healthy, None)
            expect_first(run(session, lambda: silu(x, 3).sum(), folder), ("silu", "wrong", [3, 30]))
        if not has_reference:
            report = replay(folder, __file__)
            expect(
                (report["first_divergence"] or {}).get("side") == "both", "a fault on both sides"
            )
        firstdiff.reference(silu, lambda x, skipped: torch.nn.functional.silu(x))


def launches(folder):
    def doubled(programs, used, dtype):
        x = torch.arange(1000.0, device=DEVICE).to(dtype)
        y = torch.empty_like(x)
        double[(programs,)](x, y, 1000, 128)
        y[:used].float().sum().item()

    for has_reference in (False, True):
        for session in SESSIONS:
            for dtype in (torch.float32, NARROW):
                healthy = run(session, partial(doubled, 8, 1000, dtype), folder)
                expect_all_judged(healthy) if has_reference else expect_first(healthy, None)
                if not has_reference:
                    expect_first(run(session, partial(doubled, 7, 896, dtype), folder), None)
                faulty = run(session, partial(doubled, 7, 1000, dtype), folder)
                expect_first(faulty, ("double", "wrong", [896]))
        if not has_reference:
            report = replay(folder, __file__)
            expect(
                (report["first_divergence"] or {}).get("side") == "both", "a fault on both sides"
            )
        firstdiff.reference(double, lambda source, target, count, block: 2 * source)


def arithmetic(folder):
    """Triton's products are in TF32, and atomic sums add in any order."""
    left, right = torch.randn(2, 64, 64, device=DEVICE)
    firstdiff.reference(product, lambda left, right, target, size: left @ right)
    expect_all_judged(run(firstdiff.record, lambda: multiply(left, right), folder))
    firstdiff.reference(multiply, torch.matmul)
    expect_all_judged(run(firstdiff.watch, lambda: multiply(left, right), folder))
    if DEVICE == "cpu":
        return
    x = torch.randn(1 << 20, device=DEVICE)

    def work():
        tuned[lambda meta: (triton.cdiv(1000, meta["block"]),)](x, torch.empty_like(x[:1000]), 1000)
        atomic_sum[(4096,)](x, x.new_zeros(1), 256)
        racing_sum[(4096,)](x, x.new_zeros(1), 256)

    for report in (run(firstdiff.record, work, folder), replay(folder, __file__)):
        expect_first(report, ("racing_sum", "unstable", [0]))
        kernels = report["layers"][-1]["capture"]["kernels"]
        expect(kernels == ["racing_sum"], f"the name of its own kernel alone, and not {kernels}")
        names = [row["layer"] for row in report["layers"] if "tuned" in row["layer"]]
        expect(names == ["tuned"], f"one layer for the tuned kernel, and not {names}")


def attention(folder):
    """PyTorch's own copy of FlashAttention 2 stands in, under that library's schemas."""
    aten, library = torch.ops.aten, torch.library.Library("flash_attn", "FRAGMENT")
    options = "float dropout_p, float softmax_scale, bool causal, int window_size_left"
    options += ", int window_size_right, float softcap, Tensor? alibi_slopes"
    operands = ", ".join(f"Tensor {it}" for it in ("dout", "q", "k", "v", "out", "softmax_lse"))
    operands += ", Tensor(a!)? dq, Tensor(b!)? dk, Tensor(c!)? dv"
    results = "(Tensor, Tensor, Tensor, Tensor)"
    library.define(f"_flash_attn_forward(Tensor q, Tensor k, Tensor v, {options}) -> {results}")
    library.define(f"_flash_attn_backward({operands}, {options}) -> Tensor")

    def forward(q, k, v, dropout, scale, causal, *_):
        sizes = None, None, q.shape[1], k.shape[1], dropout, causal, False
        out, sums, *_ = aten._flash_attention_forward(q, k, v, *sizes, scale=scale)
        return out, sums, q.new_empty(0), q.new_empty(2, dtype=torch.int64)

    def backward(gradient, q, k, v, out, sums, dq, dk, dv, dropout, scale, causal, *_):
        seeds = q.new_zeros(2, dtype=torch.uint64), q.new_zeros((), dtype=torch.uint64)
        sizes = None, None, q.shape[1], k.shape[1], dropout, causal, *seeds
        found = aten._flash_attention_backward(gradient, q, k, v, out, sums, *sizes, scale=scale)
        for target, values in zip((dq, dk, dv), found, strict=True):
            target.copy_(values)
        return torch.empty_like(sums)

    library.impl("_flash_attn_forward", forward, "CUDA")
    library.impl("_flash_attn_backward", backward, "CUDA")

    def work(dtype, causal):
        q, gradient = torch.randn(2, 2, 256, 4, 64, device=DEVICE, dtype=dtype)
        k, v = torch.randn(2, 2, 384, 2, 64, device=DEVICE, dtype=dtype)
        rest = 0.0, 0.125, causal, -1, -1, 0.0, None
        out, sums, *_ = torch.ops.flash_attn._flash_attn_forward(q, k, v, *rest)
        targets = map(torch.empty_like, (q, k, v))
        torch.ops.flash_attn._flash_attn_backward(gradient, q, k, v, out, sums, *targets, *rest)

    for dtype, causal in ((torch.bfloat16, True), (torch.float16, False)):
        expect_all_judged(run(firstdiff.record, partial(work, dtype, causal), folder))


def liger(folder):
    from liger_kernel.ops import cross_entropy, rms_norm, rope, swiglu

    if DEVICE == "cpu":  # The interpreter lacks the function that Liger calls.
        rms_norm.rsqrt = inverse_root

    def work(dtype):
        def new(*shape):
            return torch.randn(shape, device=DEVICE).to(dtype).requires_grad_()

        def both_passes(function, *arguments):
            results = function.apply(*arguments)
            results = results if isinstance(results, tuple) else (results,)
            results = [it for it in results if it is not None and it.requires_grad]
            torch.autograd.backward(results, list(map(torch.randn_like, results)))

        for casting, offset, in_place in (("llama", 0.0, True), ("gemma", 1.0, False)):
            arguments = new(2, 5, 24), new(24), 1e-6, offset, casting, in_place
            both_passes(rms_norm.LigerRMSNormFunction, *arguments)
        if DEVICE == "cuda":  # So many short rows go to the kernels that work in blocks.
            both_passes(rms_norm.LigerRMSNormFunction, new(1 << 15, 8), new(8), 1e-6)
        angles = torch.randn(1, 5, 8, device=DEVICE).to(dtype)
        heads = [new(2, 5, count, 8).clone().transpose(1, 2) for count in (4, 2)]
        both_passes(rope.LigerRopeFunction, *heads, angles.cos(), angles.sin())
        both_passes(swiglu.LigerSiLUMulFunction, new(6, 20).clone(), new(6, 20).clone(), 0.7)
        both_passes(swiglu.LigerFusedGateUpSiLUMulFunction, new(6, 20))
        targets = torch.tensor([3, -100, 0, 49, 7], device=DEVICE)
        weights = torch.rand(50, device=DEVICE)
        softcap = 3.0 if DEVICE == "cuda" else None  # The interpreter has no tanh.
        for options in (
            (None,),
            (weights, -100, 1e-3, 0.1, "mean", softcap, True, True, True),
            (None, -100, 0.0, 0.2, "none", None, False, False, False, None, True),
        ):
            both_passes(
                cross_entropy.LigerCrossEntropyFunction, new(5, 50).clone(), targets, *options
            )

    for dtype in (torch.float32, NARROW):
        expect_all_judged(run(firstdiff.record, partial(work, dtype), folder))


def llama(folder):
    import transformers
    from liger_kernel.transformers import apply_liger_kernel_to_llama

    apply_liger_kernel_to_llama()
    sizes = {"hidden_size": 256, "intermediate_size": 688, "vocab_size": 2000}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=2, **sizes, **heads)
    tokens = torch.randint(2000, (2, 64), device=DEVICE)
    bits = []

    def trainer():
        torch.manual_seed(0)
        model = transformers.LlamaForCausalLM(config).to(DEVICE, NARROW).train()
        optimizer = torch.optim.AdamW(model.parameters())

        def step():
            loss = model(input_ids=tokens, labels=tokens).loss
            (loss / 2).backward()
            optimizer.step()
            bits.append([loss.item(), model.model.norm.weight.grad.tolist()])

        return step

    trainer()()
    expect_all_judged(run(firstdiff.watch, trainer(), folder))
    report = run(firstdiff.record, trainer(), folder)
    expect_all_judged(report)
    expect(bits[0] == bits[1] == bits[2], "the same bits")
    launched = {row["layer"].rpartition("/")[2].partition("#")[0] for row in report["layers"]}
    wanted = (
        "rms_norm_forward rms_norm_backward rope swiglu_forward swiglu_backward cross_entropy_k"
    )
    for part in wanted.split():
        expect(any(part in name for name in launched), f"a layer of {part} among {launched}")
    print(len(report["layers"]), "layers:", sorted(launched), file=sys.stderr)
    expect_all_judged(replay(folder, "liger_kernel.transformers"))


if __name__ == "__main__":
    torch.manual_seed(0)
    for part in sys.argv[1:] or ["operators", "launches", "arithmetic"]:
        with tempfile.TemporaryDirectory() as folder:
            globals()[part](folder)
    print("some checks failed" if failures else "all as expected")
