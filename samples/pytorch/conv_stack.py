"""samples/conv_stack.json in PyTorch, with an input and weights that no recipe gives.

conv_stack.py BUNDLE [SIDE]     At the default side of 224 its outputs take 4.7 GB.
"""

import sys

import torch
from torch import nn

import firstdiff

side = int(sys.argv[2]) if len(sys.argv) > 2 else 224
device = "cuda" if torch.cuda.is_available() else "cpu"
channels = [3, 32, 64, 128, 256, 512, 256, 128, 64, 32, 1]

torch.manual_seed(0)
model = nn.Sequential()
for i in range(len(channels) - 1):
    model.add_module(f"conv{i}", nn.Conv2d(channels[i], channels[i + 1], 3, padding=1))
model.add_module("average", nn.AdaptiveAvgPool2d(1))
model.to(device)
images = torch.randn(16, 3, side, side).to(device)
with torch.no_grad(), firstdiff.record(sys.argv[1], model):
    model(images)
