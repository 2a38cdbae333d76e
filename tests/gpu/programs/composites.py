"""Healthy composite functions at everyday sizes: composites.py float32|bfloat16|float16|autocast"""

import sys

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
IS_AUTOCAST = sys.argv[1] == "autocast"
DTYPE = torch.bfloat16 if IS_AUTOCAST else getattr(torch, sys.argv[1])
PARAMETERS = torch.float32 if IS_AUTOCAST else DTYPE


def values(*shape, dtype=DTYPE):
    return torch.randn(shape, device=DEVICE).to(dtype)


def networks():
    x, filters = values(4, 32, 24, 24) + 1, values(32, 32, 4, 4, dtype=PARAMETERS) / 20
    for norm in (
        torch.nn.BatchNorm2d(32),
        torch.nn.InstanceNorm2d(32, affine=True, track_running_stats=True),
        torch.nn.GroupNorm(8, 32),
        torch.nn.LayerNorm(24),
        torch.nn.RMSNorm(24),
    ):
        norm.to(DEVICE, PARAMETERS)
        torch.nn.init.normal_(norm.weight)
        yield from (norm(x), norm(x.to(memory_format=torch.channels_last)), norm.eval()(x))
    yield F.conv2d(x, filters, filters[:, 0, 0, 0], padding="same")
    yield F.conv_transpose2d(x, filters, filters[:, 0, 0, 0], stride=2)
    for mode in ("nearest", "bilinear", "bicubic"):
        yield F.interpolate(x, scale_factor=1.7, mode=mode)


def attention():
    q, k, v = values(3, 2, 8, 96, 64)
    # With padding on the left, the first queries see no key.
    seen = torch.ones(2, 1, 96, 96, dtype=torch.bool, device=DEVICE).tril()
    seen[0, :, :, :7] = False
    added = torch.zeros_like(seen, dtype=DTYPE).masked_fill(~seen, torch.finfo(DTYPE).min)
    backends = [SDPBackend.MATH, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    for backend in (*backends, SDPBackend.CUDNN_ATTENTION):
        with sdpa_kernel([backend, SDPBackend.MATH], set_priority=True):
            yield F.scaled_dot_product_attention(q, k, v, seen)
            yield F.scaled_dot_product_attention(q, k, v, added)
            yield F.scaled_dot_product_attention(q[..., :44], k[..., :44], v[..., :44])
            yield F.scaled_dot_product_attention(
                q, k[:, :2], v[:, :2], None, 0, True, enable_gqa=True
            )


def losses():
    for shape in ((512, 4000), (16, 21, 32, 32)):
        scores, weights = values(*shape) * 3, values(shape[1], dtype=PARAMETERS).abs()
        classes = torch.randint(shape[1], (shape[0], *shape[2:]), device=DEVICE)
        for weight in (None, weights):
            yield F.cross_entropy(scores, classes, weight, ignore_index=3)
            yield F.cross_entropy(scores, classes, weight, reduction="none", label_smoothing=0.1)
            yield F.nll_loss(scores.log_softmax(1), classes, weight)
        shares = values(*shape).softmax(1)
        yield F.cross_entropy(scores, shares)
        yield F.kl_div(scores.log_softmax(1), shares, reduction="batchmean")
        yield F.l1_loss(scores, shares)


torch.manual_seed(0)
with torch.autocast(DEVICE, DTYPE, enabled=IS_AUTOCAST):
    results = [*networks(), *attention(), *losses()]
# A loss over images is added in any order, so its last bits vary from run to run.
print([result.flatten()[-1].item() for result in results if result.dim() > 0])
