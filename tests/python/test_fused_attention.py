"""Fused attention with dropout, windows and packed sequences. Autograd stands in for a GPU."""

import itertools
import math

import pytest
import torch
from judging import Spoil
from stand_in_kernels import KERNEL, SPOILS, call_of, findings, verdicts

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.calls.schemas import bind, is_random, undefined_results
from firstdiff.calls.unchecked_indices import require_indices_in_bounds
from firstdiff.referee.rules.attention import dropout_mask as attention_draw
from firstdiff.referee.rules.attention import formula as attention_formula

EFFICIENT, FLASH = "_scaled_dot_product_efficient_attention", "_flash_attention"
SEED = torch.tensor(7)


def normal(*shape, dtype):
    return torch.randn(shape).to(dtype)


def attend(operands, dy, bias, factors):
    """Of [H, L, D] operands: y, the logsumexp, and the gradients given the rounded y."""
    q, k, v, bias = leaves = [it.float().requires_grad_() for it in (*operands, bias)]
    k, v = (it.repeat_interleave(q.shape[-3] // k.shape[-3], -3) for it in (k, v))
    scores = q @ k.mT / math.sqrt(q.shape[-1]) + bias
    y, logsumexp = (scores.softmax(-1) * factors) @ v, scores.logsumexp(-1)
    rounded = y.detach().to(dy.dtype)
    shift = (dy * (y.detach() - rounded)).sum(-1)
    gradients = torch.autograd.grad([y, logsumexp], leaves, [dy.float(), shift])
    return rounded, logsumexp, [it.to(dy.dtype) for it in gradients]


@pytest.fixture(autouse=True)
def backward_kernel(monkeypatch):
    def stand_in(call, _draw):
        def value_gradient(dy):
            dv = torch.zeros_like(call.given["value"])
            for it, kept in zip(call.sequences, KERNEL.draw, strict=True):
                shares = kept.mT.float() @ call.by_head(dy)[it.batch, :, it.queries].float()
                call.by_head(dv)[it.batch, :, it.keys] = shares.unflatten(0, (-1, call.group)).sum(
                    1
                )
            return dv

        return value_gradient

    torch.manual_seed(0)
    monkeypatch.setattr(attention_draw, "backward_kernel", stand_in)


def dense(dtype, keeps=0.75, shown=None, change=lambda q, k, v, bias: None, queries=40):
    """The two passes with a bias and a dropout of 0.25."""
    q, dy = (normal(2, 2, queries, 16, dtype=dtype) for _ in range(2))
    k, v = (normal(2, 2, 56, 16, dtype=dtype) for _ in range(2))
    bias, kept = normal(2, 2, queries, 56, dtype=dtype), torch.rand(2, 2, queries, 56) < keeps
    change(q, k, v, bias)
    y, logsumexp, gradients = attend((q, k, v), dy, bias, kept / 0.75)
    logsumexp = torch.nn.functional.pad(logsumexp, (0, -queries % 32), value=math.inf)
    given = {"query": q, "key": k, "value": v, "attn_bias": bias, "dropout_p": 0.25}
    given.update(compute_log_sumexp=True, grad_out_=dy, out=y, logsumexp=logsumexp)
    given.update(philox_seed=SEED, philox_offset=SEED, grad_input_mask=[True] * 4)
    draw = kept if shown is None else shown(kept)
    return (
        call_of(EFFICIENT, given, (y, logsumexp, SEED, SEED), draw),
        call_of(f"{EFFICIENT}_backward", given, gradients, draw),
    )


def packed_operands():
    starts = [torch.tensor(it, dtype=torch.int32) for it in ([0, 5, 40], [0, 20, 60])]
    q, k, v = (
        normal(n, heads, 16, dtype=torch.float16) for n, heads in ((40, 4), (60, 2), (60, 2))
    )
    given = {"query": q, "key": k, "value": v, "cum_seq_q": starts[0], "cum_seq_k": starts[1]}
    return {**given, "max_q": 35, "max_k": 40, "is_causal": False, "return_debug_mask": False}


def packed(dropout, **told):
    """The two passes with shared heads, and a window of 6 keys before and 2 after."""
    given = packed_operands()
    dy, parts, draw = torch.randn_like(given["query"]), [], []
    for rows, keys in ((slice(0, 5), slice(0, 20)), (slice(5, 40), slice(20, 60))):
        q, k, v = (given["query"][rows], given["key"][keys], given["value"][keys])
        seen = torch.ones(len(q), len(k)).triu(len(k) - len(q) - 6).tril(len(k) - len(q) + 2)
        draw.append(torch.rand(4, *seen.shape) >= dropout)
        *operands, part = (it.transpose(0, 1) for it in (q, k, v, dy[rows]))
        y, logsumexp, gradients = attend(operands, part, seen.log(), draw[-1] / (1 - dropout))
        parts.append([y, logsumexp, *gradients[:3]])
    y, logsumexp, *gradients = (
        torch.cat(it, 1).transpose(0, 1).contiguous() for it in zip(*parts, strict=False)
    )
    state, logsumexp = torch.ones(2, dtype=torch.uint64), logsumexp.t().contiguous()
    given.update(dropout_p=dropout, grad_out=dy, out=y, logsumexp=logsumexp, rng_state=state)
    given.update({"unused": SEED, "window_size_left": 6, "window_size_right": 2, **told})
    return (
        call_of(f"{FLASH}_forward", given, (y, logsumexp, state, SEED, torch.empty(0)), draw),
        call_of(f"{FLASH}_backward", given, gradients, draw),
    )


def test_right_results_pass_and_each_spoiled_one_is_found():
    pairs = {dtype: dense(dtype) for dtype in (torch.float32, torch.float16, torch.bfloat16)}
    pairs.update({rate: packed(rate) for rate in (0.0, 0.25)})
    calls, expected, spoils = {}, {}, itertools.cycle(SPOILS)
    for name, (forward, backward) in pairs.items():
        operators = [EFFICIENT, f"{EFFICIENT}_backward"]
        if isinstance(name, float):
            operators = [f"{FLASH}_forward", f"{FLASH}_backward"]
        for call, operator, count in zip((forward, backward), operators, (1, 3), strict=True):
            calls[name, operator], expected[name, operator] = call, "rounding"
            for result, spoil in zip(range(count), spoils, strict=False):
                calls[name, operator, result, spoil] = Spoil(call, operator, spoil, result)
    calls["logsumexp"] = Spoil(pairs[torch.float16][0], EFFICIENT, lambda it: it + 0.01, 1)
    calls["bias"] = Spoil(pairs[torch.bfloat16][1], f"{EFFICIENT}_backward", SPOILS[0], 3)
    assert verdicts(calls) == {**dict.fromkeys(calls, "wrong"), **expected}


def test_the_draw_is_checked():
    calls = {}
    calls["other"], calls["other backward"] = dense(torch.bfloat16, shown=lambda it: it.flip(3))
    calls["rate"], calls["rate backward"] = dense(torch.float32, keeps=0.65)
    calls["window"], _ = packed(0.0, window_size_left=7)
    _, calls["window backward"] = packed(0.0, window_size_left=None)
    found = findings(calls)
    assert {name for name, (verdict, _) in found.items() if verdict == "wrong"} == {
        *("other", "rate", "rate backward", "window")
    }
    assert "its dropout kept" in found["rate"][1]
    assert found["other backward"][0] == found["window backward"][0] == "incomplete"
    assert "did not drop" in found["other backward"][1]
    assert "fewer keys" in found["window backward"][1]


def test_extreme_operands_draw_no_objection(monkeypatch):
    monkeypatch.setattr(attention_formula, "_PIECE_WEIGHTS", 1 << 14)

    def padding(q, k, v, bias):
        bias[1, :, :, 30:] = torch.finfo(bias.dtype).min

    def hidden_rows(q, k, v, bias):
        bias[0, 0, 3], bias[1, 1, 5] = -math.inf, torch.finfo(bias.dtype).min

    def nan(q, k, v, bias):
        v[0, 1, 9, 2], q[1, 0, 4, 4] = math.nan, math.inf

    calls = {}
    for change in (padding, nan):
        calls[change], calls[change, "backward"] = dense(torch.bfloat16, change=change)
    calls[hidden_rows], _ = dense(torch.float32, change=hidden_rows)
    calls["long"], calls["long backward"] = dense(torch.bfloat16, queries=300)
    spoiled = Spoil(calls[padding], EFFICIENT, SPOILS[0])
    assert verdicts({**calls, 0: spoiled}) == {**dict.fromkeys(calls, "rounding"), 0: "wrong"}


def test_without_a_gpu_a_draw_is_undecided(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    verdict, note = findings({0: dense(torch.float32)[0]})[0]
    assert verdict == "incomplete"
    assert "only a GPU" in note


def test_a_seed_is_kept_and_its_gradient_is_replayed():
    x = torch.ones(1, 1, 8, 8)
    forward = getattr(torch.ops.aten, EFFICIENT).default
    assert undefined_results(bind(forward, (x, x, x, None, True, 0.0), {})) == {2, 3}
    assert undefined_results(bind(forward, (x, x, x, None, True, 0.1), {})) == set()
    backward = getattr(torch.ops.aten, f"{EFFICIENT}_backward").default
    assert not is_random(backward, bind(backward, (x,) * 7 + (SEED, SEED, 0.1, [True] * 4), {}))


@pytest.mark.parametrize(
    "wild",
    [
        {"cum_seq_q": torch.tensor([0, 5, 41])},
        {"cum_seq_k": torch.tensor([0, 40, 20])},
        {"cum_seq_k": torch.tensor([0, 20])},
        {"cum_seq_k": None},
        {"max_q": 34},
        {"seqused_k": torch.tensor([20, 41])},
        {"block_table": torch.tensor([[9]])},
        {"logsumexp": torch.ones(4, 39)},
    ],
)
def test_a_replay_refuses_sequences_outside_the_operands(wild):
    def check(given):
        require_indices_in_bounds(Call(f"aten::{FLASH}_backward", given, keywords=set(given)))

    sound = {**packed_operands(), "logsumexp": torch.ones(4, 40)}
    check(sound)
    with pytest.raises(UnsupportedError, match="point outside"):
        check({**sound, **wild})
