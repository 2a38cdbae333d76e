"""A real fault (pytorch/pytorch#196678): on cuDNN 9.19 all of dQ is NaN, and on 9.14 it is right.

attention_dq.py [LENGTH [cudnn|efficient]]     Length 768 is right, and so is `efficient`.
"""

import sys

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

length = int(sys.argv[1]) if len(sys.argv) > 1 else 704
kernel = SDPBackend.EFFICIENT_ATTENTION if "efficient" in sys.argv else SDPBackend.CUDNN_ATTENTION

torch.manual_seed(0)
q, k, v, dy = torch.randn(4, 1, 1, length, 64)
q, k = q / 10, k / 10
q[..., 0], k[..., 0] = 1, -960
q, k, v, dy = (x.to("cuda", torch.bfloat16).requires_grad_() for x in (q, k, v, dy))
mask = torch.ones(length, length, dtype=torch.bool, device="cuda").tril()
with sdpa_kernel(kernel):
    y = torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)
torch.autograd.backward(y, dy)
