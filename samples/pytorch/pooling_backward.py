"""A real fault (pytorch/pytorch#188344): this gradient is off by up to 0.8 on a GPU.

pooling_backward.py [nchw]     That layout is right, and so is the CPU.
"""

import sys

import torch

layout = torch.contiguous_format if "nchw" in sys.argv else torch.channels_last
torch.manual_seed(0)
x = torch.randn(2, 3, 6, 6).cuda().contiguous(memory_format=layout).requires_grad_()
y = torch.nn.functional.avg_pool2d(x, 2, stride=2, padding=1)
torch.autograd.backward(y, torch.randn(y.shape).cuda())
