"""The references that come with firstdiff, on stand-ins with the libraries' schemas.

tests/gpu/programs/custom_kernels.py has Liger's own kernels.
"""

import sys
import types

import pytest
import torch
import torch.nn.functional as F

import firstdiff
from firstdiff.custom import registry

ERROR = [0.0]  # What the stand-ins add to their results.


@pytest.fixture(autouse=True)
def _seeded(program):
    torch.manual_seed(0)
    yield
    registry.FUNCTIONS.clear()


def expect_right_and_then_wrong(work, monkeypatch):
    for error, verdict in ((0.0, "rounding"), (0.25, "wrong")):
        monkeypatch.setattr(sys.modules[__name__], "ERROR", [error])
        with firstdiff.record("b.h5", quiet=True, force=True) as recording:
            work()
        assert recording.verdict == verdict, recording.report


def define(library, schema, function):
    library.define(schema)
    library.impl(schema.partition("(")[0], function, "CPU")


def rms_norm(out, x, weight, epsilon):
    out.copy_(F.rms_norm(x.float(), weight.shape, eps=epsilon).to(x.dtype) * weight + ERROR[0])


def add_and_rms_norm(x, residual, weight, epsilon):
    rms_norm(x, residual.add_(x), weight, epsilon)


def silu_and_mul(out, x):
    out.copy_(F.silu(x[..., : out.shape[-1]]) * x[..., out.shape[-1] :] + ERROR[0])


def rotary_embedding(positions, query, key, head_size, cache, is_neox, offset=0):
    half = cache.shape[1] // 2
    turns = torch.complex(cache[:, :half].float(), cache[:, half:].float())[positions, None]
    order = torch.arange(2 * half)
    order = order.view(2, half).t().flatten() if is_neox else order
    for x in (query, key):
        heads = x.view(len(positions), -1, head_size)
        pairs = torch.view_as_complex(
            heads[..., order].float().unflatten(-1, (half, 2)).contiguous()
        )
        heads[..., order] = (torch.view_as_real(pairs * turns).flatten(-2) + ERROR[0]).to(x.dtype)


@pytest.fixture
def vllm():
    with torch.library._scoped_library("_C", "FRAGMENT") as library:
        define(
            library,
            "rms_norm(Tensor(a!) result, Tensor input, Tensor weight, float epsilon) -> ()",
            rms_norm,
        )
        operands = "Tensor(a!) input, Tensor(b!) residual, Tensor weight"
        define(library, f"fused_add_rms_norm({operands}, float epsilon) -> ()", add_and_rms_norm)
        define(library, "silu_and_mul(Tensor(a!) out, Tensor input) -> ()", silu_and_mul)
        operands = "Tensor positions, Tensor(a!) query, Tensor(b!)? key, int head_size"
        operands += ", Tensor cos_sin_cache, bool is_neox, int rope_dim_offset=0"
        define(library, f"rotary_embedding({operands}) -> ()", rotary_embedding)
        yield torch.ops._C


def new(*shape):
    return torch.randn(shape).bfloat16()


def rotate(operators, *options):
    joined = new(5, 96)
    operands = torch.tensor([0, 1, 2, 9, 4]), joined[:, :64], joined[:, 64:80]
    operators.rotary_embedding(*operands, 16, new(10, 8), *options)


@pytest.mark.parametrize(
    "work",
    [
        lambda it: it.rms_norm(torch.empty(5, 32).bfloat16(), new(5, 32), new(32), 1e-6),
        lambda it: it.fused_add_rms_norm(new(5, 32), new(5, 32), new(32), 1e-6),
        lambda it: it.silu_and_mul(new(5, 16), new(5, 32)),
        lambda it: rotate(it, True),
        lambda it: rotate(it, False),
    ],
)
def test_vllm(vllm, work, monkeypatch):
    expect_right_and_then_wrong(lambda: work(vllm), monkeypatch)


def test_an_unknown_argument_is_neither_passed_nor_objected_to(vllm, monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "ERROR", [1.0])
    with firstdiff.record("b.h5", quiet=True) as recording:
        rotate(vllm, True, 4)
    assert recording.verdict == "incomplete"


def attend(q, k, v, scale, causal, left, right, softcap):
    """One sequence, with the weights rounded to 16 bits as in the real kernels."""
    q, k, v = (it.transpose(0, 1) for it in (q, k, v))
    k, v = (it.repeat_interleave(len(q) // len(k), 0) for it in (k, v))
    scores = q @ k.mT * scale
    scores = torch.tanh(scores / softcap) * softcap if softcap else scores
    seen, shift = torch.ones(scores.shape[1:], dtype=torch.bool), k.shape[1] - q.shape[1]
    seen = seen.tril(shift + (0 if causal else right)) if causal or right >= 0 else seen
    seen = seen.triu(shift - left) if left >= 0 else seen
    scores = scores.masked_fill(~seen, -torch.inf)
    out = scores.softmax(-1).bfloat16().float() @ v
    return out.transpose(0, 1), scores.logsumexp(-1)


def attend_to_all(q, k, v, starts, options):
    if not starts:
        parts = [attend(*it, *options) for it in zip(q, k, v, strict=True)]
        return map(torch.stack, zip(*parts, strict=True))
    split = [
        it.tensor_split(at[1:-1].tolist())
        for it, at in zip((q, k, v), [*starts, starts[1]], strict=True)
    ]
    outs, sums = zip(*(attend(*it, *options) for it in zip(*split, strict=True)), strict=True)
    return torch.cat(outs), torch.cat(sums, 1)


def flash_forward(q, k, v, *rest):
    out, sums = attend_to_all(q.float(), k.float(), v.float(), rest[:-7], rest[-6:-1])
    return out.bfloat16() + ERROR[0], sums, q.new_empty(0), torch.empty(2, dtype=torch.int64)


def flash_backward(gradient, q, k, v, out, sums, dq, dk, dv, *rest):
    with torch.inference_mode(False):
        operands = [it.float().requires_grad_() for it in (q, k, v)]
        result, _ = attend_to_all(*operands, rest[:-7], rest[-6:-1])
        gradients = torch.autograd.grad(result, operands, gradient.float())
    for target, values in zip((dq, dk, dv), gradients, strict=True):
        target.copy_(values + ERROR[0])
    return torch.empty(3, 128)


@pytest.fixture
def flash():
    options = "float dropout_p, float softmax_scale, bool causal, int window_size_left"
    options += ", int window_size_right, float softcap, Tensor? alibi_slopes"
    gradients = "Tensor(a!)? dq, Tensor(b!)? dk, Tensor(c!)? dv"
    with torch.library._scoped_library("flash_attn", "FRAGMENT") as library:
        for name, starts in (("", ""), ("varlen_", "Tensor cu_seqlens_q, Tensor cu_seqlens_k, ")):
            schema = f"_flash_attn_{name}forward(Tensor q, Tensor k, Tensor v, {starts}{options})"
            define(library, f"{schema} -> (Tensor, Tensor, Tensor, Tensor)", flash_forward)
            operands = ", ".join(
                f"Tensor {it}" for it in ("dout", "q", "k", "v", "out", "softmax_lse")
            )
            schema = f"_flash_attn_{name}backward({operands}, {gradients}, {starts}{options})"
            define(library, f"{schema} -> Tensor", flash_backward)
        yield torch.ops.flash_attn


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("options", [(False, -1, -1, 0.0), (True, -1, -1, 0.0), (False, 3, 1, 2.0)])
def test_flash_attention(flash, is_packed, options, monkeypatch):
    q, k, v, gradient = new(2, 6, 4, 16), new(2, 9, 2, 16), new(2, 9, 2, 16), new(2, 6, 4, 16)
    rest, kind = [0.0, 0.25, *options, None], "varlen_" * is_packed
    if is_packed:
        q, k, v, gradient = (it.flatten(0, 1) for it in (q, k, v, gradient))
        rest = [torch.tensor([0, 5, 12]).int(), torch.tensor([0, 7, 18]).int(), *rest]
    forward, backward = (
        getattr(flash, f"_flash_attn_{kind}{it}") for it in ("forward", "backward")
    )
    out, sums, *_ = forward(q, k, v, *rest)
    expect_right_and_then_wrong(lambda: forward(q, k, v, *rest), monkeypatch)
    expect_right_and_then_wrong(
        lambda: backward(gradient, q, k, v, out, sums, *map(torch.empty_like, (q, k, v)), *rest),
        monkeypatch,
    )


def test_the_functions_of_a_release_without_operators(monkeypatch):
    module = types.ModuleType("flash_attn.flash_attn_interface")

    def flash_attn_qkvpacked_func(qkv, dropout_p=0.0, softmax_scale=None, causal=False):
        return flash_forward(*qkv.unbind(2), dropout_p, 0.25, causal, -1, -1, 0.0, None)[0]

    function = module.flash_attn_qkvpacked_func = flash_attn_qkvpacked_func
    function.__module__, function.__qualname__ = module.__name__, function.__name__
    monkeypatch.setitem(sys.modules, module.__name__, module)
    expect_right_and_then_wrong(lambda: function(new(2, 6, 3, 4, 16), causal=True), monkeypatch)
    with firstdiff.record("dropout.h5", quiet=True) as recording:
        function(new(2, 6, 3, 4, 16), 0.5)
    assert "does not cover dropout" in recording.report
