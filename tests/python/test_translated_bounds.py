"""The loose explanations of translated operators hide no plain fault, even in tiny tensors."""

import pytest
import torch
from judging import Spoil, verdicts
from torch.nn import functional


def scaled(factor):
    return lambda y: y * factor


def zeroed(y):
    y[-1] = 0
    return y


def moved(y):
    y.view(-1)[y.numel() // 3] += y.float().square().mean().sqrt() / 10
    return y


def assert_told_apart(calls, changes):
    """`calls` are by the name of the operator to spoil."""
    cases = {(name, "healthy"): call for name, call in calls.items()}
    for how, change in changes.items():
        cases |= {(name, how): Spoil(call, name, change) for name, call in calls.items()}
    expected = {case: "rounding" if case[1] == "healthy" else "wrong" for case in cases}
    assert verdicts(cases) == expected


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_tiny_tensors(dtype):
    torch.manual_seed(0)
    x, w, v = (torch.randn(shape).to(dtype) for shape in ((3, 5), (5, 2), (5,)))
    calls = {
        "sum": lambda: x.sum(1),
        "mean": lambda: x.mean(0),
        "mm": lambda: x @ w,
        "mv": lambda: x @ v,
        "pow": lambda: x**3,
        "silu": lambda: functional.silu(x),
        "cumsum": lambda: x.cumsum(1),
        "_softmax": lambda: x.softmax(1),
        "native_layer_norm": lambda: functional.layer_norm(x, (5,)),
    }
    assert_told_apart(calls, {"scaled": scaled(1.04), "zeroed": zeroed, "moved": moved})


@pytest.mark.parametrize("mean", [0, 100])
def test_a_variance_in_one_pass_hides_no_factor(mean):
    torch.manual_seed(0)
    x = torch.randn(2, 4, 768) + mean
    calls = {
        "native_layer_norm": lambda: functional.layer_norm(x, (768,)),
        "native_group_norm": lambda: functional.group_norm(x, 2),
        "native_batch_norm": lambda: functional.batch_norm(x, None, None, training=True),
    }
    assert_told_apart(calls, {"1.04": scaled(1.04), "1.15": scaled(1.15)})


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_lowest_value_as_a_mask(dtype):
    torch.manual_seed(0)
    mask = torch.full((8, 8), torch.finfo(dtype).min, dtype=dtype).triu(1)
    mask[2] = torch.finfo(dtype).min
    x, q = torch.randn(8, 8).to(dtype), torch.randn(1, 1, 8, 16).to(dtype)
    masked = x + mask
    calls = {
        "add": lambda: x + mask,
        "sum": lambda: masked.sum(1),
        "_softmax": lambda: masked.softmax(1),
        "_log_softmax": lambda: masked.log_softmax(1),
        "_scaled_dot_product_flash_attention_for_cpu": lambda: (
            functional.scaled_dot_product_attention(q, q, q, attn_mask=mask)
        ),
    }
    assert_told_apart(calls, {"zeroed": zeroed})


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_steps_that_a_gpu_keeps_in_16_bits(dtype):
    """Its results are put in the place of the CPU's."""
    torch.manual_seed(0)
    bases = torch.logspace(-2.4, 2.6, 2000).to(dtype)
    x, dy = torch.randn(2, 64, 8, 8).to(dtype)
    scale = torch.randn(8, 8).to(dtype)
    flat = (dy.view(64, 64), x.view(64, 64))
    _, mean, rstd = torch.native_group_norm(flat[1], scale.view(64), None, 64, 64, 1, 8, 1e-5)

    def with_rounded_products(_):
        m, r, g = mean.float()[..., None], rstd.float()[..., None], dy.float() * scale
        shift = g.mean(2, True)
        slope = (((dy * x).float() * scale).mean(2, True) - shift * m) * r * r
        return (r * (g - shift - slope * (x - m))).view(64, 64)

    def gradient():
        sizes, wanted = (64, 64, 1, 8), [True, False, False]
        torch.ops.aten.native_group_norm_backward(*flat, mean, rstd, scale.view(64), *sizes, wanted)

    cases = {
        "pow": Spoil(lambda: bases**-2, "pow", lambda _: 1 / (bases * bases)),
        "group norm": Spoil(gradient, "native_group_norm_backward", with_rounded_products),
    }
    assert set(verdicts(cases).values()) == {"rounding"}
