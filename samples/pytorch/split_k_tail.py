"""A real fault: on an H100, cuBLAS 13.1 drops the last 8 terms of this product.

split_k_tail.py [TERMS]     11520 is right.
"""

import sys

import torch

terms = int(sys.argv[1]) if len(sys.argv) > 1 else 11528
a = torch.ones(64, terms, dtype=torch.float16, device="cuda")
b = torch.ones(terms, 64, dtype=torch.float16, device="cuda")
torch.mm(a, b, out_dtype=torch.float32)
