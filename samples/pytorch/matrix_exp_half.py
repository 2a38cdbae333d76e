"""A fault of PyTorch's, on the CPU and on CUDA: matrix_exp is wrong in float16 and bfloat16.

Run it directly, without firstdiff. It exits with 1 while the fault is there.
"""

import math
import sys

import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
is_wrong = False
for dtype in (torch.float32, torch.float16, torch.bfloat16):
    for x in (1.0, 0.01):
        found = torch.matrix_exp(torch.eye(2, dtype=dtype, device=device) * x)[0, 0].item()
        print(f"{dtype} on {device}: exp({x} I)[0, 0] is {found:.5g}, for {math.exp(x):.5g}")
        is_wrong |= not math.isclose(found, math.exp(x), rel_tol=0.1)
sys.exit(is_wrong)
