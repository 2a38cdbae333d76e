"""The discrete Fourier transform in complex128, from matrix products alone.

It calls no FFT library, so it shares no fault with the one that is judged.
"""

from __future__ import annotations

import math

import torch

from firstdiff.referee.rules.common.ties import counting

_LONGEST_MATRIX = 64
_ELEMENTS_AT_ONCE = 1 << 19


def own_error(length: int) -> float:
    """This transform's own worst-case error, relative to its largest result."""
    return 2.0**-53 * min(length, _LONGEST_MATRIX) * (1 + math.log(length, _LONGEST_MATRIX))


def dft(values: torch.Tensor, axis: int, sign: int) -> torch.Tensor:
    """Element k is the sum of values[j] * exp(sign * 2 pi i * j * k / n)."""
    lines = values.transpose(axis, -1)
    rows = lines.reshape(-1, lines.shape[-1])
    blocks = rows.split(max(_ELEMENTS_AT_ONCE // rows.shape[1], 1))
    result = torch.cat([_of_rows(block, sign) for block in blocks])
    return result.reshape(lines.shape).transpose(axis, -1)


def _roots(powers: torch.Tensor, order: int, sign: int) -> torch.Tensor:
    """Whole turns are removed in integer arithmetic, so that a large power loses no digits."""
    nearest = (powers + order // 2) % order - order // 2
    angles = nearest.double() * (sign * 2 * math.pi / order)
    return torch.complex(angles.cos(), angles.sin())


def _matrix(rows: int, columns: int, order: int, sign: int) -> torch.Tensor:
    return _roots(counting(rows)[:, None] * counting(columns), order, sign)


def _of_rows(rows: torch.Tensor, sign: int) -> torch.Tensor:
    length = rows.shape[1]
    if length <= _LONGEST_MATRIX:
        return rows @ _matrix(length, length, length, sign)
    factor = max(size for size in range(1, _LONGEST_MATRIX + 1) if length % size == 0)
    return _by_convolution(rows, sign) if factor == 1 else _by_splitting(rows, factor, sign)


def _by_splitting(rows: torch.Tensor, factor: int, sign: int) -> torch.Tensor:
    """Cooley-Tukey: views each row as a grid, and transforms its columns and then its lines."""
    count, length = rows.shape
    rest = length // factor
    columns = rows.reshape(count, factor, rest).transpose(1, 2).reshape(-1, factor)
    grid = _of_rows(columns, sign).reshape(count, rest, factor)
    lines = (grid * _matrix(rest, factor, length, sign)).transpose(1, 2).reshape(-1, rest)
    grid = _of_rows(lines, sign).reshape(count, factor, rest)
    return grid.transpose(1, 2).reshape(count, length)


def _by_convolution(rows: torch.Tensor, sign: int) -> torch.Tensor:
    """Bluestein's algorithm, for a length without a small factor: 2jk = j^2 + k^2 - (k - j)^2."""
    count, length = rows.shape
    size = 1 << (2 * length - 2).bit_length()
    squares = counting(length) ** 2
    chirp, reverse = _roots(squares, 2 * length, sign), _roots(squares, 2 * length, -sign)
    padded = rows.new_zeros(count + 1, size)
    padded[:count, :length] = rows * chirp
    padded[count, :length] = reverse
    padded[count, size - length + 1 :] = reverse[1:].flip(0)
    spectra = _of_rows(padded, -1)
    return _of_rows(spectra[:count] * spectra[count], 1)[:, :length] * (chirp / size)
