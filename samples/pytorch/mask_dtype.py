"""A real fault (pytorch/pytorch#191612): with a float32 mask, most of this output is NaN on a GPU.

mask_dtype.py [half]     A float16 mask is right.
"""

import sys

import torch

torch.manual_seed(0)
attention = torch.nn.MultiheadAttention(64, 4, batch_first=True).to("cuda", torch.float16).eval()
x = torch.randn(2, 32, 64).to("cuda", torch.float16)
dtype = torch.float16 if "half" in sys.argv else torch.float32
mask = torch.full((32, 32), -torch.inf, dtype=dtype, device="cuda").triu(1)
with torch.no_grad():
    attention(x, x, x, attn_mask=mask, need_weights=False)
