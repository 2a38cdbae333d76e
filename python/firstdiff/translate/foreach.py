"""The _foreach_ operators of optimisers: one layer with an output for each tensor of the lists."""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.translate.arguments import base_name, require
from firstdiff.translate.registry import (
    TRANSLATORS,
    Results,
    Translation,
    translates,
    with_in_place,
)

_PREFIX = "_foreach_"
_SAME_NAME = (
    "add sub mul div addcmul addcdiv lerp pow maximum minimum copy neg abs sign sqrt rsqrt"
    " reciprocal exp log sigmoid tanh"
)
# The matching operators on one tensor. Their translators read all but `alpha` by position.
_SINGLE = {
    **{name: name for name in _SAME_NAME.split()},
    "clamp_min": "maximum",
    "clamp_max": "minimum",
    "zero": "zero_",
    "norm": "linalg_vector_norm",
}


def for_each(parts: list[Translation]) -> Translation:
    """Joins translations that have one output each."""
    settings = [{"op": part.op, "operands": len(part.inputs), **part.attributes} for part in parts]
    attributes = {
        name: value
        for name, value in settings[0].items()
        if all(name in own and own[name] == value for own in settings)
    }
    for i, own in enumerate(settings):
        attributes.update({f"{name}.{i}": own[name] for name in own if name not in attributes})
    inputs = [operand for part in parts for operand in part.inputs]
    return Translation("for_each", inputs, [part.outputs[0] for part in parts], attributes)


def _are_independent(call: Call) -> bool:
    """Whether each written tensor appears at only one index of the lists."""
    places: dict[int, set[int]] = {}
    for value in call.arguments.values():
        for i, item in enumerate(value) if isinstance(value, (list, tuple)) else [(-1, value)]:
            if isinstance(item, torch.Tensor) and item.numel() > 0:
                places.setdefault(item.data_ptr(), set()).add(i)
    written = [tensor for _, tensor in call.tensors(call.written) if tensor.numel() > 0]
    return all(len(places[tensor.data_ptr()]) == 1 for tensor in written)


@translates(*with_in_place(*[_PREFIX + name for name in _SINGLE]))
def _foreach(call: Call, results: Results) -> Translation:
    require(_are_independent(call) and "out" not in call.arguments)
    operator = _SINGLE[base_name(call)[len(_PREFIX) :]]
    parts = []
    for i, result in enumerate(results):
        arguments: dict[str, Any] = {
            name: value[i] if isinstance(value, (list, tuple)) else value
            for name, value in call.arguments.items()
        }
        parts.append(TRANSLATORS[operator](Call(f"aten::{operator}", arguments), [result]))
    return for_each(parts)
