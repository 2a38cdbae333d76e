"""The dtypes that firstdiff knows, and those of their traits that torch.finfo lacks."""

from __future__ import annotations

import torch

from firstdiff.base.errors import UnsupportedError


def _present(names: str) -> dict[str, torch.dtype]:
    return {name: getattr(torch, name) for name in names.split() if hasattr(torch, name)}


DTYPES = _present(
    "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool"
)
# A call's arguments may name these too. Their tensors are stored as real ones.
COMPLEX_DTYPES = _present("complex32 complex64 complex128")
# The floats that are narrower than float32, with their names in reports.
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
