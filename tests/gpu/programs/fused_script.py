"""TorchScript fuses a function's operators into one kernel after a few calls."""

import torch


@torch.jit.script
def gate(x):
    return (x * 2 + 1).sigmoid() * x


x = torch.arange(64.0, device="cuda")
print([gate(x).sum().item() for _ in range(5)])
