"""A Triton kernel that skips its tail, and the same one launched past its Python front."""

import torch
import triton
import triton.language as tl


@triton.jit
def double_kernel(source, target, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(target + places, 2 * tl.load(source + places))


x = torch.arange(1000.0, device="cuda")
y = torch.zeros_like(x)
binary = double_kernel[(1000 // 128,)](x, y, 128)
print(y.sum().item())
for _ in range(2):
    z = torch.empty_like(x[:896])
    binary[(7, 1, 1)](x, z, 128)
    print(z.max().item())
