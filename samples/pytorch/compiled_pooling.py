"""A real miscompile (pytorch/pytorch#198119): Inductor 2.11 gives the windows that overhang the
image too small a gradient, on a GPU or a CPU.

compiled_pooling.py [SIDE]     With a side of 11 no window overhangs, and all is right.
"""

import sys

import torch
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
side = int(sys.argv[1]) if sys.argv[1:] else 10
pool = nn.AvgPool2d(3, stride=2, ceil_mode=True)
model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Tanh(), pool, nn.Flatten(), nn.Softmax(1)).to(device)
y = torch.compile(model)(torch.randn(2, 3, side, side, device=device))
y.backward(torch.randn_like(y))
