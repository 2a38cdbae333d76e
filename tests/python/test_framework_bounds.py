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
