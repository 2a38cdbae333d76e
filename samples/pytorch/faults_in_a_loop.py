"""The real faults of this folder, each in step 700 of a loop of 1,000 steps on a GPU.

faults_in_a_loop.py split_k_tail|attention_dq|pooling_backward|mask_dtype [healthy]

Every other step makes the call with which that sample is right. Run it under `firstdiff watch`.
"""

import sys

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


class SplitKTail(nn.Module):
    def forward(self, is_faulty):
        terms = 11528 if is_faulty else 11520
        a = torch.ones(64, terms, dtype=torch.float16, device="cuda")
        b = torch.ones(terms, 64, dtype=torch.float16, device="cuda")
        return torch.mm(a, b, out_dtype=torch.float32)


class AttentionDq(nn.Module):
    def forward(self, is_faulty):
        length = 704 if is_faulty else 768
        q, k, v = torch.randn(3, 1, 1, length, 64, device="cuda")
        q, k = q / 10, k / 10
        q[..., 0], k[..., 0] = 1, -960
        q, k, v = (x.bfloat16().requires_grad_() for x in (q, k, v))
        mask = torch.ones(length, length, dtype=torch.bool, device="cuda").tril()
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)


class PoolingBackward(nn.Module):
    def forward(self, is_faulty):
        layout = torch.channels_last if is_faulty else torch.contiguous_format
        x = torch.randn(2, 3, 6, 6, device="cuda").contiguous(memory_format=layout)
        return nn.functional.avg_pool2d(x.requires_grad_(), 2, stride=2, padding=1)


class MaskDtype(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(64, 4, batch_first=True).to("cuda", torch.float16)

    @torch.no_grad()
    def forward(self, is_faulty):
        x = torch.randn(2, 32, 64, dtype=torch.float16, device="cuda")
        dtype = torch.float32 if is_faulty else torch.float16
        mask = torch.full((32, 32), -torch.inf, dtype=dtype, device="cuda").triu(1)
        return self.attention(x, x, x, attn_mask=mask, need_weights=False)[0]


MODELS = {
    "split_k_tail": SplitKTail,
    "attention_dq": AttentionDq,
    "pooling_backward": PoolingBackward,
    "mask_dtype": MaskDtype,
}

torch.manual_seed(0)
model = MODELS[sys.argv[1]]().eval()
for step in range(1000):
    y = model(step == 700 and "healthy" not in sys.argv)
    if y.requires_grad:
        y.backward(torch.randn(y.shape, dtype=y.dtype, device="cuda"))
