"""Products of float8, float4, int8 and int4 codes: their exact values, and how kernels add them."""
