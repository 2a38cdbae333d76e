"""The gradient of nearest upsampling, which must go back to the elements that were copied.

Which elements those are depends on rounding, and so on the dtype, the device and the layout.
"""

from __future__ import annotations

import functools
from typing import Any, Iterator

import torch

from firstdiff.calls.operator_table import row_of
from firstdiff.referee.core.case import Case, Ruling, judges
from firstdiff.referee.rules.common.ties import counting, nearest_ruling
from firstdiff.referee.rules.gradients.forwards import call_by_name, gradients

_DIGIT_BITS = 8  # Every float dtype holds such a number exactly.
_MANY_CHANNELS = 4  # From this number on, the CPU has a separate kernel for channels-last.
_CHANNELS_LAST = {2: torch.channels_last, 3: torch.channels_last_3d}


def _copied_on_cpu(case: Case, channels: int, layout: torch.memory_format) -> torch.Tensor:
    """Runs the forward pass on the digits of each element's position."""
    plane = torch.Size(case.given["input_size"][2:])
    positions = counting(plane.numel()).reshape(plane)
    sources = positions.new_zeros([])
    for shift in range(0, plane.numel().bit_length(), _DIGIT_BITS):
        digits = ((positions >> shift) % 2**_DIGIT_BITS).to(case.given["grad_output"].dtype)
        operand = digits.expand(1, channels, *plane).contiguous(memory_format=layout)
        forward = row_of(case.name).traits["forward"][0]
        copied = call_by_name(forward, {**case.given, "self": operand})[0]
        sources = sources + (copied[0, 0].long() << shift)
    return sources.reshape(-1)


def copied_on_gpu(given: dict[str, Any], centred: bool) -> torch.Tensor:
    """CUDA rounds down a float32 product. In 2-D it skips an axis that keeps its length."""
    number = functools.partial(torch.tensor, dtype=torch.float32, device="cpu")
    scales = [value for name, value in given.items() if name.startswith("scales")]
    sources = counting(1)
    for length, count, scale in zip(given["input_size"][2:], given["output_size"], scales):
        ratio = number(1 / scale) if scale and scale > 0 else number(length) / number(count)
        along = ((counting(count).float() + 0.5 * centred) * ratio).long().clamp(max=length - 1)
        along = counting(count) if len(scales) == 2 and count == length else along
        sources = (sources[:, None] * length + along).reshape(-1)
    return sources


def _possible_sources(case: Case) -> Iterator[torch.Tensor]:
    """The gradient's call does not say which kernel made the forward pass."""
    channels, *plane = case.given["input_size"][1:]
    if case.on_gpu:
        yield copied_on_gpu(case.given, "exact" in case.operator)
        return
    yield _copied_on_cpu(case, 1, torch.contiguous_format)
    if channels >= _MANY_CHANNELS and len(plane) in _CHANNELS_LAST:
        yield _copied_on_cpu(case, _MANY_CHANNELS, _CHANNELS_LAST[len(plane)])


def _sent_back(sources: torch.Tensor, given: dict[str, Any]) -> list[torch.Tensor]:
    lines = given["grad_output"].reshape(-1, len(sources))
    sums = lines.new_zeros([len(lines), torch.Size(given["input_size"][2:]).numel()])
    return [sums.index_add_(1, sources, lines)]


@judges(*gradients(depend_on_dtype=True))
def _nearest(case: Case) -> Ruling:
    result = case.results[0]
    if "scale_factors" in case.given or not result.is_floating_point() or result.numel() == 0:
        return {}
    formulas = (functools.partial(_sent_back, sources) for sources in _possible_sources(case))
    return nearest_ruling(case, map(case.by_formula, formulas))
