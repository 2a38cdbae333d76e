"""Calls on low-bit types that both the CPU and a GPU can make. Tensors go to the default device."""

import itertools
from functools import partial

import torch
from judging import Spoil
from planted_faults import Planted

import firstdiff

E4M3, E5M2, E8M0 = torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu
FLOAT8S = (E4M3, E5M2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, E8M0)
DATA = ("normal", "positive", "outliers", "rise and fall", "constant")


def codes(data, rows, length, is_right=False):
    values = torch.randn(rows, length)
    if data == "positive":
        values = values.abs()
    elif data == "outliers":
        values = values * (1.5 * torch.randn(rows, length)).exp() / 8
    elif data == "rise and fall":
        values = values.abs() * (1 if is_right else torch.linspace(1, -1, length).sign())
    elif data == "constant":
        values = torch.tensor([1.875, 0.1 if is_right else -1.625]).repeat(rows, length // 2)
    return (values * 16).clamp(-448, 448).to(E4M3)


def scales(*shape):
    return (torch.rand(shape) + 0.5) / 32


def giving(values):
    return lambda _: values


def faults_of(name, product, a, b, scale_a, scale_b, operator="_scaled_mm"):
    """The healthy call, and the results of kernels with three kinds of fault."""
    call = partial(product, a, b, scale_a, scale_b)
    short = a.clone()
    short.view(torch.uint8)[..., -16:] = 0
    faulty = {
        "dropped scale": product(a, b, scale_a, torch.ones_like(scale_b)),
        "skipped tail": product(short, b, scale_a, scale_b),
    }
    if scale_a.numel() > 1:
        moved = torch.empty_like(scale_a).copy_(scale_a.flatten().roll(1).view(scale_a.shape))
        faulty["scale index"] = product(a, b, moved, scale_b)
    spoiled = {(name, fault): Spoil(call, operator, giving(it)) for fault, it in faulty.items()}
    return {name: call, **spoiled}


def every_code(dtype):
    return torch.arange(256).to(torch.uint8).view(dtype)


def one_code_up(result):
    changed = result.view(torch.uint8).clone()
    changed.view(-1)[60] += 1
    return changed.view(result.dtype)


def casts():
    """Every 16-bit number includes each tie, each overflow and each subnormal result."""
    patterns = torch.arange(-(2**15), 2**15).to(torch.int16)
    halves = patterns.view(torch.float16)
    near_ties = halves.double() * (1 + 2.0**-40)
    sources = (halves, halves.bfloat16(), halves.float().nextafter(halves.float() * 2), near_ties)
    calls = {}
    for dtype in FLOAT8S:
        for source in sources:
            calls[source.dtype, dtype] = partial(source.to, dtype)
            calls[dtype, source.dtype] = partial(every_code(dtype).to, source.dtype)
        narrowing = partial(torch.linspace(1, 100, 99).to, dtype)
        calls[dtype, "one code up"] = Spoil(narrowing, "_to_copy", one_code_up)
    just_below_two = torch.full([64], 1.99)
    truncated = torch.full([64], 1.875).to(E4M3)
    calls["truncation"] = Spoil(partial(just_below_two.to, E4M3), "_to_copy", giving(truncated))
    wrapped = torch.full([64], 1.0).to(E4M3)
    overflowing = partial(torch.full([64], 1e3).to, E4M3)
    calls["wrapping around"] = Spoil(overflowing, "_to_copy", giving(wrapped))
    return calls


def moves():
    calls = {}
    order = torch.tensor([5, 0, 15, 5])
    for dtype in (E4M3, E5M2):
        x = every_code(dtype).view(16, 16)
        for operator, call in {
            "clone": x.t().contiguous,
            "cat": partial(torch.cat, [x, x], 1),
            "index": partial(x.__getitem__, order),
            "copy_": lambda x=x: torch.empty_like(x).copy_(x.t()),
            "where": partial(torch.where, torch.rand(16, 16) < 2, x, x.t()),
            "fill_": lambda x=x: torch.empty_like(x).fill_(0.3),
        }.items():
            calls[dtype, operator] = call
            calls[dtype, operator, "spoiled"] = Spoil(call, operator, one_code_up)
        calls[dtype, "as bytes"] = lambda x=x: (x.view(torch.uint8) ^ 128).view(x.dtype).float()
        calls[dtype, "cache"] = lambda x=x: x.clone().index_put_([order[:3]], x[:3])
    pairs = every_code(torch.float4_e2m1fn_x2).view(16, 16)
    for operator, call in {"clone": pairs.clone, "cat": partial(torch.cat, [pairs] * 2)}.items():
        calls["float4", operator] = call
        calls["float4", operator, "spoiled"] = Spoil(call, operator, one_code_up)
    return calls


def integer_products():
    a, b = (torch.randint(-128, 128, (rows, 1024), dtype=torch.int8) for rows in (24, 32))
    exact = partial(torch._int_mm, a // 2, b.t())
    calls = {"int8": exact, "off by one": Spoil(exact, "_int_mm", lambda it: it + (it == it.max()))}
    for dtype, mean in itertools.product((torch.float32, torch.bfloat16), (0, 3)):
        x, scale = (torch.randn(5, 1024) + mean).to(dtype), scales(32).to(dtype)
        call = calls[dtype, mean] = partial(torch._weight_int8pack_mm, x, b, scale)
        moved = torch._weight_int8pack_mm(x, b, scale.roll(1))
        calls[dtype, mean, "scale index"] = Spoil(call, "_weight_int8pack_mm", giving(moved))
    return calls


def watched_nan(dtype, place, bundle):
    """The verdict of `watch` on casts of which only a late one has a NaN, at `place` if any."""
    values, calls = torch.linspace(-200, 200, 1003), itertools.count()
    nan = torch.full([], torch.nan).to(dtype).view(torch.uint8)

    def is_late(args):
        return args[0] is values and next(calls) == 50 and place is not None

    fault = Planted("_to_copy", lambda it: it.view(torch.uint8)[place].copy_(nan), is_late)
    with fault, firstdiff.watch(bundle, quiet=True, force=True) as session:
        for _ in range(60):
            values.to(dtype)
    return session.verdict
