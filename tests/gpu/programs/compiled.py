"""Compiled code of the kinds that cannot run eagerly, or that would give other bits."""

import torch
from torch.nn.attention.flex_attention import flex_attention

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU()).cuda()
x = torch.randn(8, 64, device="cuda")
torch.compile(model, fullgraph=True)(x).sum().backward()
print(model[0].weight.grad.double().sum().item())
graphed = torch.compile(lambda x: (x.sin() * 3).softmax(0), mode="reduce-overhead")
print([graphed(x).double().square().sum().item() for _ in range(4)])
q = torch.randn(1, 2, 128, 64, device="cuda")
print(flex_attention(q, q, q).double().sum().item())
