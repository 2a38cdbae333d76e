"""Gradients, which are judged against their forward passes."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from judging import Spoil, layers_of, verdicts
from torch.utils._python_dispatch import TorchDispatchMode

from firstdiff.referee.rules.gradients.nearest_upsampling import copied_on_gpu

aten = torch.ops.aten
DTYPES = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def normal(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float64)


def gradient(function, *operands):
    """A call that makes the gradients of all operands, from a forward pass that is already done."""
    leaves = [operand.clone().requires_grad_() for operand in operands]
    output = function(*leaves)
    weights = normal(*output.shape, seed=1).to(output)
    return partial(torch.autograd.grad, output, leaves, weights, retain_graph=True)


def functions(dtype, device="cpu", draw=normal):
    """By the name of the backward operator: a function and its operands."""

    def made(*shape, seed=0):
        return draw(*shape, seed=seed).to(device, dtype)

    image, x, y = made(2, 2, 5, 6), made(6, 8), made(6, 8, seed=2)
    labels, rows = torch.arange(6, device=device), torch.tensor([1, 1, 3, 2, 5, 1], device=device)
    lengths, offsets = labels[:4], labels[:3] * 2
    resize = partial(F.interpolate, size=(7, 9))
    found = {
        "upsample_nearest2d": (resize, image),
        "_upsample_nearest_exact2d": (partial(resize, mode="nearest-exact"), image),
        "upsample_bilinear2d": (partial(resize, mode="bilinear"), image),
        "upsample_bicubic2d": (partial(resize, mode="bicubic", align_corners=True), image),
        "reflection_pad2d": (partial(F.pad, pad=(2, 1, 0, 3), mode="reflect"), image),
        "replication_pad2d": (partial(F.pad, pad=(2, -1, 0, 3), mode="replicate"), image),
        "unfold": (lambda it: it.unfold(1, 3, 2), x),
        "col2im": (partial(F.unfold, kernel_size=2, padding=1), image),
        "fractional_max_pool2d": (
            lambda it: aten.fractional_max_pool2d(it, [2, 2], [3, 4], it.new_zeros(2, 2, 2))[0],
            image,
        ),
        "glu": (F.glu, x),
        "elu": (partial(F.celu, alpha=2.0), x),
        "softplus": (partial(F.softplus, beta=2, threshold=1), x),
        "softshrink": (F.softshrink, x),
        "hardshrink": (F.hardshrink, x),
        "logit": (partial(torch.logit, eps=0.125), (x / 4 + 0.5).clamp(0, 1)),
        "_prelu_kernel": (F.prelu, x, y[0]),
        "mse_loss": (partial(F.mse_loss, target=y), x),
        "huber_loss": (partial(F.huber_loss, target=y, reduction="none"), x),
        "smooth_l1_loss": (partial(F.smooth_l1_loss, target=y, reduction="sum"), x),
        "soft_margin_loss": (partial(F.soft_margin_loss, target=y.sign()), x),
        "binary_cross_entropy": (partial(F.binary_cross_entropy, target=y.sigmoid()), x.sigmoid()),
        "_weight_norm_interface": (torch._weight_norm, x, y[:, :1].contiguous()),
        "_segment_reduce": (partial(torch.segment_reduce, reduce="max", lengths=lengths), x),
    }
    if dtype.itemsize > 2:
        sample = partial(F.grid_sample, padding_mode="border", align_corners=True)
        found |= {
            "grid_sampler_2d": (sample, image, made(2, 3, 4, 2) / 2),
            "_cdist": (partial(torch.cdist, x2=y, p=1), x),
            "_pdist": (F.pdist, x),
            "multi_margin_loss": (partial(F.multi_margin_loss, target=labels), x),
            "_embedding_bag": (partial(F.embedding_bag, rows, offsets=offsets, padding_idx=2), x),
        }
    return {name if name == "col2im" else f"{name}_backward": it for name, it in found.items()}


def on_kinks(*shape, seed=0):
    return (normal(*shape, seed=seed) * 2).round() / 2


def healthy_calls(device):
    return {
        (name, dtype, draw.__name__): gradient(*it)
        for dtype in DTYPES
        for draw in (normal, on_kinks)
        for name, it in functions(dtype, device, draw).items()
    }


def test_healthy_gradients_pass_even_on_kinks():
    calls = healthy_calls("cpu")
    assert verdicts(calls) == dict.fromkeys(calls, "rounding")


def test_clamps_and_extremes_raise_no_alarm():
    edges = torch.tensor([0, 1e-30, 1e-13, 1e-9, 0.5, 1 - 1e-7, 1])
    largest = torch.finfo(torch.float32).max
    extremes = torch.tensor([0, 1e-30, 40, -40, largest, -largest, math.inf, math.nan])
    tiny_row = normal(3, 4).float() * torch.tensor([[1], [1e-12], [1e6]])
    ties = torch.tensor([[1.0, 1], [0, 0], [1, 1], [2, -2]])
    calls = {
        "entropy": gradient(partial(F.binary_cross_entropy, target=edges.flip(0)), edges),
        "logit": gradient(partial(torch.logit, eps=1e-9), edges),
        "shrink": gradient(partial(F.hardshrink, lambd=0), extremes),
        "softplus": gradient(partial(F.softplus, beta=2), extremes),
        "huber": gradient(partial(F.huber_loss, target=torch.zeros(8)), extremes),
        "margin": gradient(partial(F.soft_margin_loss, target=torch.ones(2)), extremes[2:4].abs()),
        "norm": gradient(torch._weight_norm, tiny_row, torch.ones(3, 1)),
        "empty": gradient(F.glu, torch.ones(0, 4)),
        **{p: gradient(partial(F.pdist, p=p), ties) for p in (0, 0.5, 1, 2, math.inf)},
    }
    assert verdicts(calls) == dict.fromkeys(calls, "rounding")


def moved_at_17(result):
    result.view(-1)[17] += 0.25
    return result


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_a_fault_that_float64_shares_is_found_and_placed(dtype):
    calls = {}
    for name, it in functions(dtype).items():
        for change in (moved_at_17, partial(torch.mul, other=1.08)):
            calls[name, change] = Spoil(gradient(*it), name, change, shared=True)
    for (name, change), layers in layers_of(calls).items():
        wrong = [layer for layer in layers if layer["verdict"] == "wrong"]
        assert len(wrong) == 1, (name, change)
        if change is moved_at_17:
            shape, worst = wrong[0]["outputs"][0]["shape"], wrong[0]["capture"]["worst"]
            assert worst["index"] == list(map(int, torch.unravel_index(torch.tensor(17), shape)))


def test_gradients_that_compare_with_a_saved_result_are_bounded_tightly():
    x, y = normal(6, 8).float(), normal(2, 5, 8).float()
    largest = partial(torch.segment_reduce, reduce="max", lengths=torch.tensor([2, 4]))
    calls = {
        "_cdist_backward": gradient(partial(torch.cdist, x2=y, p=math.inf), x),
        "_pdist_backward": gradient(partial(F.pdist, p=math.inf), x),
        "_segment_reduce_backward": gradient(largest, x.bfloat16()),
    }
    spoiled = {name: Spoil(call, name, lambda it: it * 1.04) for name, call in calls.items()}
    assert verdicts(calls) == dict.fromkeys(calls, "rounding")
    assert verdicts(spoiled) == dict.fromkeys(calls, "wrong")


def test_the_gradient_of_a_grid_is_checked_too():
    call = gradient(*functions(torch.float32)["grid_sampler_2d_backward"])
    spoiled = Spoil(call, "grid_sampler_2d_backward", moved_at_17, result=1, shared=True)
    assert verdicts({"grid": spoiled}) == {"grid": "wrong"}


def is_transposed(function, x):
    """Whether autograd gives the transpose of a linear function."""
    units = torch.eye(x.numel(), dtype=x.dtype).reshape(-1, *x.shape)
    matrix = torch.stack([function(unit).flatten() for unit in units], 1)
    return torch.allclose(
        torch.autograd.functional.jacobian(function, x).view_as(matrix), matrix, atol=1e-5
    )


def test_resizing_is_blamed_exactly_where_its_two_passes_disagree():
    """Releases differ in which of these they get wrong."""
    calls, right = {}, {}
    for mode, shape, options in (
        ("nearest", (1, 1, 4), {"scale_factor": 1.2}),
        ("nearest", (1, 1, 4), {"scale_factor": 2.2}),
        ("nearest", (1, 1, 4), {"scale_factor": 1.7}),
        ("nearest", (1, 1, 26), {"size": 22}),
        ("bilinear", (1, 1, 4, 4), {"scale_factor": 1.2}),
        ("bicubic", (1, 1, 4, 4), {"scale_factor": 1.2}),
    ):
        for dtype in (torch.float32, torch.float64):
            resize, x = partial(F.interpolate, mode=mode, **options), normal(*shape).to(dtype)
            name = mode, str(options), dtype
            calls[name] = gradient(resize, x)
            right[name] = "rounding" if is_transposed(resize, x) else "wrong"
    assert verdicts(calls) == right


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(func._schema.name)
        return func(*args, **(kwargs or {}))


def test_a_healthy_gradient_costs_at_most_three_forward_passes():
    known = functions(torch.float32, draw=on_kinks)
    costs = {"upsample_bilinear2d": 1, "glu": 3, "softshrink": 3, "smooth_l1_loss": 3}
    calls = {name: gradient(*known[f"{name}_backward"]) for name in costs}
    with Counting() as counting:
        verdicts(calls)
    assert {name: counting.names.count(f"aten::{name}") for name in costs} == costs


def test_nearest_upsampling_on_a_gpu_is_held_to_what_cuda_copies():
    """It leaves the height alone, which keeps its length."""
    given = {"input_size": [1, 1, 2, 4], "output_size": [2, 5], "scales_h": 1.25, "scales_w": 1.25}
    assert copied_on_gpu(given, centred=False).tolist() == [0, 0, 1, 2, 3, 4, 4, 5, 6, 7]
