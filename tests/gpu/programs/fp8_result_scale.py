"""Multiplies ones into a float8 result with a scale, and prints what should be 16 times that scale.

fp8_result_scale.py SCALE
"""

import sys

import torch

ones = torch.ones(16, 16, device="cuda").to(torch.float8_e4m3fn)
one, scale = (torch.tensor(it, device="cuda") for it in (1.0, float(sys.argv[1])))
result = torch._scaled_mm(ones, ones.t(), one, one, scale_result=scale, out_dtype=ones.dtype)
print(result.float()[0, 0].item())
