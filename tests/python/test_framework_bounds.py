"""Operators that are judged by PyTorch's float64."""

import torch
from judging import Spoil, verdicts

aten = torch.ops.aten


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def test_a_scaled_result_is_found_in_every_dtype():
    rows = torch.arange(64) % 8
    calls, spoiled = {}, {}
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        x, y = normal(64, 16, dtype=dtype), normal(16, 64, dtype=dtype).t()
        image, one = normal(2, 4, 16, 16, dtype=dtype), torch.ones((), dtype=dtype)
        for name, (operator, *arguments) in {
            "mse_loss_backward": (aten.mse_loss_backward, one, x, y, 1),
            "index_add": (aten.index_add, torch.zeros(8, 16, dtype=dtype), 0, rows, x),
            "upsample_nearest2d_backward": (
                aten.upsample_nearest2d_backward,
                image,
                [16, 16],
                [2, 4, 8, 8],
            ),
            "flip": (aten.flip, x, [0]),
            "atan2": (aten.atan2, x, y),
            "logsumexp": (aten.logsumexp, x, [1]),
        }.items():
            calls[name, dtype] = lambda f=operator, given=arguments: f(*given)
            spoiled[name, dtype] = Spoil(calls[name, dtype], name, lambda it: it * 1.04)
    assert verdicts(calls) == dict.fromkeys(calls, "rounding")
    assert verdicts(spoiled) == dict.fromkeys(calls, "wrong")


def test_an_operator_that_only_moves_data_is_exact():
    def next_value(result):
        return (result.view(torch.int32) + 1).view(torch.float32)

    x = normal(5, 7, dtype=torch.float32)
    calls = {"flip": lambda: x.flip(0), "roll": lambda: x.roll(1), "diag_embed": x.diag_embed}
    spoiled = {name: Spoil(call, name, next_value) for name, call in calls.items()}
    assert verdicts(spoiled) == dict.fromkeys(calls, "wrong")


def test_floor_division_has_no_step_in_16_bits():
    x, three = torch.full([4], 560.0).bfloat16(), torch.full([4], 3.0).bfloat16()
    calls = {
        value: Spoil(lambda: x // three, "floor_divide", lambda it, value=value: it.fill_(value))
        for value in (186, 187)
    }
    assert verdicts(calls) == {186: "rounding", 187: "wrong"}


def test_the_extremes_of_a_mask_hide_no_fault():
    def first_moved(result):
        result[0, 0] += 0.1
        return result

    calls = {}
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        above = torch.ones(32, 32, dtype=torch.bool).triu(1)
        x = normal(32, 32, dtype=dtype).masked_fill(above, torch.finfo(dtype).min)
        calls[dtype, "rounding"] = lambda x=x: torch.logaddexp(x, x)
        calls[dtype, "wrong"] = Spoil(calls[dtype, "rounding"], "logaddexp", first_moved)
    assert verdicts(calls) == {name: name[1] for name in calls}


def test_the_allowance_for_a_16_bit_sum_grows_with_its_terms():
    def added(count, terms):
        rows, total = torch.zeros(count, dtype=torch.int64), torch.zeros(1, 64).bfloat16()
        running = total.clone()
        for term in terms[:count]:
            running += term
        return Spoil(
            lambda: total.index_add(0, rows, terms[:count]), "index_add", lambda _: running
        )

    terms, ones = normal(400, 64), torch.ones(2000, 64).bfloat16()
    calls = {
        "one term, 4% off": added(1, terms)._replace(change=lambda it: it * 1.04),
        "many terms": added(400, terms),
        "stalled": added(2000, ones),
    }
    assert list(verdicts(calls).values()) == ["wrong", "rounding", "precision"]


def test_what_kernels_round_by_design_is_no_fault():
    x, whole = normal(64, 64) * 10, torch.tensor([8.9999995, 9])
    calls = {
        "a number in float32": lambda: whole.div(0.3, rounding_mode="trunc"),
        "a number in 16 bits": lambda: x % 0.3,
        "a quotient in 16 bits": lambda: x.div(x.t(), rounding_mode="trunc"),
        "beta without terms": lambda: x.addmm(x[:, :0], x[:0], beta=0.2),
        "a window": lambda: torch.hann_window(400, dtype=torch.bfloat16),
        "squares that overflow": lambda: torch.dist(x.float() * 1e30, x.float()),
    }
    assert verdicts(calls) == dict.fromkeys(calls, "rounding")


def test_subnormal_operands_may_be_flushed_where_that_is_switched_on():
    x = torch.full([8], 1e-39)
    flushed = Spoil(x.log2, "log2", lambda it: it.fill_(-torch.inf))
    assert verdicts({"off": flushed}) == {"off": "wrong"}
    torch.set_flush_denormal(True)
    try:
        assert verdicts({"on": flushed}) == {"on": "rounding"}
    finally:
        torch.set_flush_denormal(False)


def test_strides_of_its_own_are_followed_only_in_a_whole_storage():
    x = normal(4, 4, dtype=torch.float32)
    calls = {
        "whole": lambda: torch.as_strided_copy(x, [2, 2], [1, 5], 3),
        "view": lambda: torch.as_strided_copy(x[1:], [2, 2], [1, 5], 3),
    }
    assert verdicts(calls) == {"whole": "rounding", "view": "incomplete"}
