"""A real miscompile (pytorch/pytorch#195320): Inductor 2.11 replaces this attention with a fused
kernel, and gives that the keys with their heads and positions mixed up.

compiled_attention.py [transpose]     Written with two transposes, it is compiled rightly.
"""

import sys

import torch


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    keys = k.transpose(1, 2).transpose(2, 3) if "transpose" in sys.argv else k.permute(0, 2, 3, 1)
    weights = (q.transpose(1, 2) @ keys * 0.125).softmax(-1)
    return weights @ v.transpose(1, 2)


torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.compile(attention)(*(torch.randn(1, 8, 8, 32, device=device).half() for _ in range(3)))
