"""CTC, grouped products, histograms, the log-sigmoid's gradient and fake quantisation."""

from functools import partial

import torch
from judging import Spoil
from rule_cases import FLOATS, misjudged, spoils

aten = torch.ops.aten


def ctc_step(scores, targets, steps, lengths, **options):
    def call():
        leaf = scores.detach().requires_grad_()
        loss = torch.nn.functional.ctc_loss(leaf, targets, steps, lengths, **options)
        torch.autograd.grad(loss, leaf)

    return call


def ctc_calls():
    calls = {}
    for dtype in FLOATS[:2]:
        scores, targets = (
            torch.randn(30, 4, 6, dtype=dtype).log_softmax(-1),
            torch.randint(1, 5, (4, 9)),
        )
        steps, lengths = [20, 25, 30, 30], [9, 4, 0, 7]
        plain = calls[dtype] = ctc_step(scores, targets, steps, lengths)
        calls[dtype, "tensors"] = ctc_step(
            scores, targets, *map(torch.tensor, (steps, lengths)), blank=5
        )
        calls[dtype, "joined"] = ctc_step(scores, targets.flatten()[:20], steps, lengths)
        calls[dtype, "not normalised"] = ctc_step(scores * 5 + 12, targets, steps, lengths)
        calls[dtype, "no path"] = ctc_step(
            scores, targets, [3, 25, 0, 0], lengths, zero_infinity=True
        )
        calls[dtype, "infinite"] = ctc_step(scores, targets, [3, 25, 1, 20], lengths)
        for low in (-torch.inf, torch.finfo(dtype).min, -1e4):
            masked = scores.clone()
            masked[::2, :, 2] = low
            calls[dtype, low] = ctc_step(masked, targets, steps, lengths)
        calls.update(spoils(dtype, plain, "_ctc_loss"))
        calls.update(spoils(dtype, plain, "_ctc_loss_backward"))
    even = torch.zeros(600, 1, 30).log_softmax(-1)
    calls["long and even"] = ctc_step(even, torch.randint(1, 30, (1, 50)), [600], [50])
    return calls


def test_ctc():
    torch.manual_seed(0)
    assert misjudged(ctc_calls()) == {}


def grouped_calls():
    calls = {}
    full, short = (torch.tensor(it, dtype=torch.int32) for it in ([8, 8, 32], [8, 16, 24]))
    for dtype in FLOATS[1:]:
        flat, stack = torch.randn(32, 32).to(dtype), torch.randn(3, 32, 32).to(dtype)
        for name, operands in {
            "rows": (flat, stack.mT, full),
            "columns": (stack, flat.mT, full),
            "sums": (flat, flat.mT, full),
            "stacks": (stack, stack.mT),
        }.items():
            calls[name, dtype] = partial(torch._grouped_mm, *operands)
            calls.update(spoils((name, dtype), calls[name, dtype], "_grouped_mm"))
        calls["unwritten", dtype] = partial(torch._grouped_mm, flat, stack.mT, short)
        equal = torch.full((3, 8, 4096), 0.1, dtype=dtype)
        calls["equal terms", dtype] = partial(torch._grouped_mm, equal, equal.mT)
    return calls


def test_grouped_products():
    torch.manual_seed(0)
    assert misjudged(grouped_calls()) == {}


def histogram_calls():
    calls = {}
    for dtype in FLOATS if torch.empty(0).is_cpu else FLOATS[:2]:
        x, edges = torch.randn(900).to(dtype), (torch.arange(-30, 31) / 10).to(dtype)
        calls["range of the data", dtype] = partial(torch.histc, x, 20)
        calls["on the edges", dtype] = partial(torch.histc, edges, 54, -2.7, 2.7)
        calls["all equal", dtype] = partial(torch.histc, x * 0 + 3, 4)
        calls["empty", dtype] = partial(torch.histc, x[:0], 4)
        calls["NaN", dtype] = partial(torch.histc, x.log() / x.round(), 7, -1, 1)
    for dtype in FLOATS[:2]:
        points, weights = (torch.randn(it, dtype=dtype, device="cpu") for it in ((300, 2), (300,)))
        steps = points.round(decimals=1)
        for number, options in enumerate(
            ({}, {"weight": weights}, {"weight": weights.abs(), "density": True})
        ):
            for name, call in {
                "count": partial(torch.histogram, steps[:, 0], 20, range=(-1.0, 1.0)),
                "edges": partial(torch.histogram, steps[:, 0], steps[:, 1].unique()),
                "grid": partial(torch.histogramdd, steps, [10, 4], range=[-1.0, 1, -0.7, 0.1]),
                "own range": partial(torch.histogramdd, points, [3, 4]),
                "grid of edges": partial(torch.histogramdd, steps, [steps.unique()[::9]] * 2),
            }.items():
                calls[name, number, dtype] = partial(call, **options)
            call = partial(torch.histogram, points[:, 0], 5, **options)
            calls.update(spoils((number, dtype), call, "histogram"))
        calls.update(spoils(dtype, call, "histogram", result=1))
    experts = torch.randint(8, (200,))
    for top in (7, 8):
        calls["experts", top] = partial(torch.histc, experts.float(), 8, 0, top)
        moved = Spoil(
            calls["experts", top], "histc", lambda it: it + it.new_tensor([1, -1] + [0] * 6)
        )
        calls["one in the next bin", top] = moved
    on_edges = partial(torch.histc, torch.arange(1, 10) / 10, 10, 0, 1)
    calls["counted twice"] = Spoil(on_edges, "histc", torch.ones_like)
    calls["counts"] = partial(torch.bincount, experts, minlength=11)
    calls["a count too many"] = Spoil(calls["counts"], "bincount", lambda it: it + 1)
    for dtype in FLOATS:
        calls["weights", dtype] = partial(torch.bincount, experts, torch.randn(200).to(dtype))
        calls.update(spoils(("weights", dtype), calls["weights", dtype], "bincount"))
    same = torch.zeros(100_000, dtype=torch.long)
    calls["equal terms"] = partial(torch.bincount, same, torch.full((100_000,), 0.1))
    calls.update(spoils("equal terms", calls["equal terms"], "bincount"))
    return calls


def test_histograms():
    torch.manual_seed(0)
    assert misjudged(histogram_calls()) == {}


def log_sigmoid_calls():
    def step(x):
        leaf = x.detach().requires_grad_()
        torch.autograd.grad(torch.nn.functional.logsigmoid(leaf), leaf, gradient.to(x.dtype))

    calls, gradient = {}, torch.randn(8, 50) * 100
    for dtype in FLOATS:
        x = torch.randn(8, 50).to(dtype)
        calls.update(spoils(dtype, partial(step, x), "log_sigmoid_backward"))
        wide = x * 30
        wide[0, :5] = torch.tensor(
            [0, torch.inf, -torch.inf, torch.nan, torch.finfo(dtype).min], dtype=dtype
        )
        calls[dtype] = partial(step, wide)
    return calls


def test_the_gradient_of_the_log_sigmoid():
    torch.manual_seed(0)
    assert misjudged(log_sigmoid_calls()) == {}


def observed(x, per_row, symmetric, observes=1, quantizes=1, limits=(-128, 127)):
    def call():
        size = (0,) if per_row else ()
        state = [torch.full(size, it) for it in (torch.inf, -torch.inf)]
        state += [torch.ones(1), torch.zeros(1, dtype=torch.int32)]
        for factor, flags in ((1, (1, 1)), (3, (observes, quantizes))):
            switches = [torch.tensor([it]) for it in flags]
            torch.fused_moving_avg_obs_fake_quant(
                x * factor, *switches, *state, 0.01, *limits, 0, per_row, symmetric
            )

    return call


def quantization_calls():
    calls, scales, zeros = (
        {},
        torch.rand(8) / 20 + 0.01,
        torch.randint(0, 9, (8,), dtype=torch.int32),
    )
    steps = (torch.arange(-400, 400) * 0.015).view(8, 100)
    for dtype in FLOATS:
        x = steps.to(dtype)
        for operator, arguments in {
            "fake_quantize_per_tensor_affine_cachemask": (0.03, 3, -128, 127),
            "fake_quantize_per_channel_affine_cachemask": (scales, zeros, 0, -128, 127),
            "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams": (
                scales[:1],
                zeros[:1],
                torch.tensor(1),
                0,
                255,
            ),
        }.items():
            call = calls[operator, dtype] = partial(getattr(aten, operator), x, *arguments)
            calls.update(spoils((operator, dtype), call, operator))
            calls[operator, dtype, "mask"] = Spoil(call, operator, torch.ones_like, result=1)
    calls["float zero"] = partial(
        torch.fake_quantize_per_channel_affine, steps, scales, zeros / 3, 0, 0, 255
    )
    odd = torch.tensor([torch.nan, torch.inf, -torch.inf, 3e38, -3e38])
    calls["extremes"] = partial(torch.fake_quantize_per_tensor_affine, odd, 0.1, 3, 0, 255)
    x, gradient = torch.randn(8, 100), torch.randn(8, 100)
    for form, arguments in {
        "tensor": (scales[:1], zeros[:1] + 0.3, 0, 31),
        "channel": (scales, zeros + 0.3, 0, 0, 31),
    }.items():
        operator = f"_fake_quantize_learnable_per_{form}_affine"
        calls[operator] = partial(getattr(aten, operator), x, *arguments)
        call = calls[form] = partial(
            getattr(aten, f"{operator}_backward"), gradient, x, *arguments, 0.5
        )
        for result in range(3):
            calls.update(spoils(form, call, f"{operator}_backward", result))
    for per_row in (False, True):
        for symmetric in (False, True):
            for name, data in {
                "mixed": x,
                "positive": x.abs(),
                "tiny": x * 1e-4,
                "zero": x * 0,
            }.items():
                calls[name, per_row, symmetric] = observed(data, per_row, symmetric)
        calls["unsigned", per_row] = observed(x, per_row, True, limits=(0, 255))
        calls["frozen", per_row] = observed(x, per_row, False, observes=0)
        calls["only observed", per_row] = observed(x, per_row, False, quantizes=0)
    for result in (0, 2, 3, 4):
        calls.update(
            spoils("observed", observed(x, True, False), "_fused_moving_avg_obs_fq_helper", result)
        )
    return calls


def test_fake_quantization():
    torch.manual_seed(0)
    assert misjudged(quantization_calls()) == {}
