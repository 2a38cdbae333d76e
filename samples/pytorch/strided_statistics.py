"""Running statistics that batch_norm never updates, although each of its operators is right.

On cuDNN's path, PyTorch 2.11 updates copies of strided statistics
(https://github.com/pytorch/pytorch/issues/33867). This prints 0 instead of about 0.2.
With the argument `contiguous` it is healthy.
"""

import sys

import torch

torch.manual_seed(0)
x = torch.randn(8, 16, 10, 10, device="cuda") + 2
both = torch.tensor([[0.0, 1.0]] * 16, device="cuda")
mean, variance = both.t().contiguous() if sys.argv[1:] == ["contiguous"] else both.unbind(1)
weight = torch.ones(16, device="cuda")
torch.nn.functional.batch_norm(x, mean, variance, weight, weight, training=True)
print(mean.mean().item())
