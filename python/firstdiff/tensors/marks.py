"""Marks in uninitialised floats, which show later which of them were never written.

A new tensor gets a pattern in its mantissas alone, so that it holds the same kind of garbage as
before. Once a custom kernel is about to write it, the signs and exponents are replaced too.
"""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

import torch

from firstdiff.tensors.memory import bytes_of, extent, is_plain, size_of, storage_of

MOST_BYTES = 256 << 20
_WORD = 0x5A3D_3C57_1B69_2E4B  # The mantissas of each 8 bytes of a storage are taken from this.
_LEAST_EVIDENCE = 20  # The bits that must match before a tensor is taken for uninitialised.


class _Format(NamedTuple):
    integer: torch.dtype
    mantissa_bits: int
    tiny: float  # It acts as zero does, which is the commonest garbage, but results seldom have it.
    least_run: int  # Fewer marks in a row may be results.
    least_tail: int  # The same at the end of an axis, where there are far fewer chances.


_FORMATS = {
    torch.float16: _Format(torch.int16, 10, -0.0, 8, 3),
    torch.bfloat16: _Format(torch.int16, 7, 2.0**-100, 3, 1),
    torch.float32: _Format(torch.int32, 23, 2.0**-100, 2, 1),
    torch.float64: _Format(torch.int64, 52, 2.0**-100, 1, 1),
}
_recent: collections.deque[int] = collections.deque(maxlen=1024)  # The storages that were marked.


def _mantissas(tensor: torch.Tensor) -> list[int]:
    """Those of the elements in 8 bytes."""
    mask, width = (1 << _FORMATS[tensor.dtype].mantissa_bits) - 1, 8 * tensor.element_size()
    return [_WORD >> shift & mask for shift in range(0, 64, width)]


def _bits_of(value: float, dtype: torch.dtype) -> int:
    return int(torch.tensor(value, dtype=dtype, device="cpu").view(_FORMATS[dtype].integer))


def _storage_bits(tensor: torch.Tensor) -> torch.Tensor:
    memory, size = bytes_of(storage_of(tensor)), tensor.element_size()
    return memory[: len(memory) // size * size].view(_FORMATS[tensor.dtype].integer)


def _can_hold_marks(tensor: torch.Tensor) -> bool:
    return (
        tensor.dtype in _FORMATS
        and is_plain(tensor)
        and tensor.numel() > 0
        and size_of(storage_of(tensor)) <= MOST_BYTES
    )


def _write_mantissas(tensor: torch.Tensor) -> None:
    bits, mantissas = _storage_bits(tensor), _mantissas(tensor)
    bits.bitwise_and_(-1 << _FORMATS[tensor.dtype].mantissa_bits)
    whole, width = len(bits) - len(bits) % len(mantissas), 8 * tensor.element_size()
    word = sum(mantissa << width * i for i, mantissa in enumerate(mantissas))
    bits[:whole].view(torch.int64).bitwise_or_(word)
    for position in range(whole, len(bits)):
        bits[position].bitwise_or_(mantissas[position - whole])


def mark(tensor: torch.Tensor) -> bool:
    """Takes a tensor that was just allocated, and returns whether it could be marked."""
    from torch.utils._mode_utils import no_dispatch  # It needs PyTorch 1.13.

    if not _can_hold_marks(tensor):
        return False
    with no_dispatch():  # The program's own modes must not see this.
        _write_mantissas(tensor)
    _recent.append(storage_of(tensor)._cdata)
    return True


def _matches(tensor: torch.Tensor, top: int | None) -> torch.Tensor:
    """For each element of memory that it spans. `top` has the sign and exponent, if they count."""
    first, mantissas = int(tensor.storage_offset()), _mantissas(tensor)
    bits = _storage_bits(tensor)[first : first + extent(tensor)]
    if top is None:
        bits = bits & (1 << _FORMATS[tensor.dtype].mantissa_bits) - 1
    found = torch.empty_like(bits, dtype=torch.bool)
    for phase, mantissa in enumerate(mantissas):
        places = slice((phase - first) % len(mantissas), None, len(mantissas))
        found[places] = bits[places] == mantissa | (top or 0)
    return found


def _laid_out(span: torch.Tensor, tensor: torch.Tensor, offset: Any = 0) -> torch.Tensor:
    return span.as_strided(tensor.shape, tensor.stride(), offset)


def is_uninitialised(tensor: torch.Tensor) -> bool:
    """Whether all of it still has its marks."""
    return (
        _can_hold_marks(tensor)
        and tensor.numel() * _FORMATS[tensor.dtype].mantissa_bits >= _LEAST_EVIDENCE
        and storage_of(tensor)._cdata in _recent
        and bool(_laid_out(_matches(tensor, None), tensor).all())
    )


def replace_garbage(tensor: torch.Tensor, is_tiny: bool = True) -> None:
    """Gives marked memory the same values in every run: those that never_written() looks for, or
    else values between 1 and 2, which spoil the results of a kernel that adds to them."""
    form = _FORMATS[tensor.dtype]
    bits = _laid_out(_storage_bits(tensor), tensor, tensor.storage_offset())
    bits.bitwise_and_((1 << form.mantissa_bits) - 1)
    bits.bitwise_or_(_bits_of(form.tiny if is_tiny else 1.0, tensor.dtype))


def _in_runs(found: torch.Tensor, length: int) -> torch.Tensor:
    count = max(len(found) - length + 1, 0)
    starts, runs = found[:count].clone(), torch.zeros_like(found)
    for shift in range(1, length):
        starts &= found[shift : shift + count]
    for shift in range(length):
        runs[shift : shift + count] |= starts
    return runs


def _tail(found: torch.Tensor, axis: int, least: int) -> torch.Tensor:
    """The indices at the end of the axis at which all elements are found, if they hold `least`."""
    whole = found.movedim(axis, 0).reshape(found.shape[axis], -1).all(1)
    at_end = whole.flip(0).cumprod(0).flip(0).bool()
    is_enough = int(at_end.sum()) * found.numel() >= least * len(whole)
    return (at_end & is_enough).view([-1] + [1] * (found.dim() - axis - 1))


def never_written(tensor: torch.Tensor) -> torch.Tensor | None:
    """A mask of the elements that still hold what replace_garbage() gave them, if there are any."""
    if not _can_hold_marks(tensor):
        return None
    form = _FORMATS[tensor.dtype]
    span = _matches(tensor, _bits_of(form.tiny, tensor.dtype))
    found = _laid_out(span, tensor)
    if not found.any():
        return None
    sure = _laid_out(_in_runs(span, form.least_run), tensor).contiguous()
    sure.view(-1).logical_or_(_tail(found.reshape(-1), 0, form.least_tail))
    for axis in range(found.dim()):
        sure |= _tail(found, axis, form.least_tail)
    # A mark by itself shows that results can look like marks, and so may one beside a run.
    return sure if torch.equal(sure, found) else None
