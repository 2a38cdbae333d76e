"""Calls fused attention and recurrent kernels in many forms, and prints a digest of the generator.

fused_kernels.py attention|packed|recurrent|two_draws
"""

import hashlib
import itertools
import sys
from functools import partial

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

device = "cuda" if torch.cuda.is_available() else "cpu"
aten = torch.ops.aten
HALVES = (torch.float16, torch.bfloat16)
KERNELS = [
    (SDPBackend.EFFICIENT_ATTENTION, torch.float32),
    *itertools.product(
        (SDPBackend.EFFICIENT_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION),
        HALVES,
    ),
]


def leaf(dtype, *shape, size=1.0):
    return (size * torch.randn(shape, device=device)).to(dtype).requires_grad_()


def differentiate(*outputs):
    torch.autograd.backward(outputs, [torch.randn_like(output) for output in outputs])


def dropout(backend, dtype, form):
    queries, keys = {"long": (512, 512), "cross": (45, 136)}.get(form, (72, 72))
    size = {"peaked": 4.0, "even": 0.05}.get(form, 1.0)
    q = leaf(dtype, 2, 4, queries, 32, size=size)
    k = leaf(dtype, 2, 2 if form == "shared" else 4, keys, 32, size=size)
    v, mask = leaf(dtype, *k.shape), None
    if form == "repeated":
        q, k, v = (it[:, :, torch.arange(72) % 3] for it in (q, k, v))
    elif form == "bias":
        mask = leaf(dtype, 2, 4, queries, keys)
        mask.requires_grad_(backend == SDPBackend.EFFICIENT_ATTENTION)
    elif form == "padded":
        mask = torch.zeros(2, 1, 1, keys, dtype=dtype, device=device)
        mask[1, ..., 50:] = torch.finfo(dtype).min
    options = {"is_causal": form in ("causal", "shared"), "enable_gqa": form == "shared"}
    with sdpa_kernel(backend):
        rate = 0.5 if form == "cross" else 0.1
        differentiate(nn.functional.scaled_dot_product_attention(q, k, v, mask, rate, **options))


def attention():
    forms = ("long", "cross", "peaked", "even", "repeated", "causal", "shared", "bias", "padded")
    for (backend, dtype), form in itertools.product(KERNELS, forms):
        lacks = {SDPBackend.FLASH_ATTENTION: ("bias", "padded")}
        lacks[SDPBackend.EFFICIENT_ATTENTION] = ("shared",)
        if form not in lacks.get(backend, ()):
            yield partial(dropout, backend, dtype, form)


def starts(*edges):
    return torch.tensor(edges, dtype=torch.int32, device=device)


def efficient(dtype, is_packed, rate, kind, window):
    q, k, v = (leaf(dtype, 1 if is_packed else 2, n, 2, 32) for n in (90, 120, 120))
    tables = (starts(0, 7, 57, 90), starts(0, 20, 85, 120), 50, 65) if is_packed else [None] * 4
    forward = aten._efficient_attention_forward
    y = forward(q, k, v, None, *tables, rate, kind, True, window_size=window)[0]
    if window is None:  # Autograd does not hand it to the backward kernel.
        differentiate(y)


def flash(dtype, is_packed, rate, causal, window):
    batch = [] if is_packed else [2]
    q, k, v = (leaf(dtype, *batch, n, heads, 32) for n, heads in ((90, 4), (120, 2), (120, 2)))
    tables = (starts(0, 30, 80, 90), starts(0, 20, 85, 120), 50, 65)
    tables = tables if is_packed else (None, None, 90, 120)
    sides = dict(zip(("window_size_left", "window_size_right"), window, strict=False))
    differentiate(aten._flash_attention_forward(q, k, v, *tables, rate, causal, False, **sides)[0])


@torch.no_grad()
def flash_for_inference(causal):
    q, k, v = (leaf(torch.float16, n, 2, 32) for n in (40, 120, 120))
    tables = (starts(0, 10, 40), starts(0, 50, 120), 30, 70)
    aten._flash_attention_forward(q, k, v, *tables, 0.0, causal, False, seqused_k=starts(41, 55))


def packed():
    for is_packed, rate in itertools.product((False, True), (0.0, 0.2)):
        for dtype, (kind, window) in zip(
            (torch.float32, *HALVES, torch.float32, torch.float16),
            ((0, None), (1, None), (2, None), (1, 9), (2, 9)),
            strict=False,
        ):
            if not (is_packed and rate):  # There the two passes draw differently.
                yield partial(efficient, dtype, is_packed, rate, kind, window)
        for dtype, (causal, window) in zip(
            HALVES * 2, ((False, ()), (True, ()), (False, (11, 5)), (True, (11, 0))), strict=False
        ):
            yield partial(flash, dtype, is_packed, rate, causal, window)
    for causal in (False, True):
        yield partial(flash_for_inference, causal)


def network(kind, dtype, form, tf32=True):
    torch.backends.cudnn.allow_tf32 = tf32
    steps, hidden = (120, 128) if form == "long" else (11, 32)
    options = {
        "long": {},
        "deep": {"num_layers": 3, "bidirectional": True, "batch_first": True},
        "packed": {"num_layers": 2, "bidirectional": True, "bias": False},
        "dropout": {"num_layers": 3, "bidirectional": True, "batch_first": True, "dropout": 0.3},
        "projected": {"num_layers": 2, "proj_size": 16, "dropout": 0.2},
    }[form]
    module, x = kind(24, hidden, **options).to(device, dtype), leaf(dtype, steps, 8, 24)
    if form == "packed":
        x = nn.utils.rnn.pack_padded_sequence(x, [11, 11, 9, 7, 4, 4, 2, 1])
    y, last = module(x)
    differentiate(y.data if form == "packed" else y, *(last if kind is nn.LSTM else [last]))


def cells(kind, dtype, bias):
    module, x = kind(24, 32, bias).to(device, dtype), leaf(dtype, 9, 24, size=3)
    last = module(x, module(x))
    differentiate(*(last if kind is nn.LSTMCell else [last]))


def recurrent():
    kinds = (nn.LSTM, nn.GRU, nn.RNN, partial(nn.RNN, nonlinearity="relu"))
    for dtype in (torch.float64, torch.float32, *HALVES):
        for kind, form in itertools.product(kinds, ("long", "deep", "packed", "dropout")):
            yield partial(network, kind, dtype, form)
        yield partial(network, nn.LSTM, dtype, "projected")
        for kind, bias in itertools.product((nn.LSTMCell, nn.GRUCell), (True, False)):
            yield partial(cells, kind, dtype, bias)
    for kind, form in itertools.product(kinds, ("long", "deep")):
        yield partial(network, kind, torch.float32, form, tf32=False)


def two_draws():
    yield partial(efficient, torch.float16, True, 0.2, 0, None)


if __name__ == "__main__":
    torch.manual_seed(0)
    groups = {group.__name__: group for group in (attention, packed, recurrent, two_draws)}
    for call in groups[sys.argv[1]]():
        call()
    state = torch.cuda.get_rng_state() if device == "cuda" else torch.get_rng_state()
    print(hashlib.sha256(bytes(state.tolist())).hexdigest())
