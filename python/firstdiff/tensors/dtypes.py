"""The dtypes that firstdiff knows, and those of their traits that torch.finfo lacks."""

from __future__ import annotations

import torch

from firstdiff.base.errors import UnsupportedError


def _present(names: str) -> dict[str, torch.dtype]:
    return {name: getattr(torch, name) for name in names.split() if hasattr(torch, name)}


_FLOAT8S = _present("float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu")
_FLOAT4_PAIRS = _present("float4_e2m1fn_x2")
DTYPES = {
    **_present("float64 float32 float16 bfloat16 int64 int32 int16 int8"),
    **_present("uint64 uint32 uint16 uint8 bool"),
    **_FLOAT8S,
    **_FLOAT4_PAIRS,
}
FLOAT8S = frozenset(_FLOAT8S.values())
FLOAT4_PAIRS = frozenset(_FLOAT4_PAIRS.values())  # PyTorch can neither convert nor fill these.
COMPUTED_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
# Kernels store results in these, but never compute in them.
LOW_BIT_FLOATS = FLOAT8S | FLOAT4_PAIRS
# A call's arguments may name these too. Their tensors are stored as real ones.
COMPLEX_DTYPES = _present("complex32 complex64 complex128")
# The floats of 16 bits, with their names in reports.
NARROW_FLOATS = {torch.float16: "fp16", torch.bfloat16: "bf16"}
_DTYPE_NAMES = {dtype: name for name, dtype in {**DTYPES, **COMPLEX_DTYPES}.items()}


def dtype_name(dtype: torch.dtype) -> str:
    if dtype not in _DTYPE_NAMES:
        raise UnsupportedError(f"firstdiff has no dtype {dtype}")
    return _DTYPE_NAMES[dtype]


def roundoff_of(dtype: torch.dtype) -> float:
    return float(torch.finfo(dtype).eps) / 2


def least_subnormal(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).tiny * torch.finfo(dtype).eps


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype that kernels compute in, which is float32 for the narrow floats."""
    return torch.float64 if dtype == torch.float64 else torch.float32
