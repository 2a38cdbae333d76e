"""PyTorch's operators as firstdiff's ops. One without a translation is judged by PyTorch's float64.

Each module of this package registers its translators with @translates.
"""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.base.channel import Message
from firstdiff.calls.call import Call, json_float
from firstdiff.tensors.dtypes import LOW_BIT_FLOATS, dtype_name
from firstdiff.tensors.storages import CallStorages
from firstdiff.tensors.stored_form import lazy_flags
from firstdiff.translate import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    composites,
    data_movement,
    foreach,
    norms,
    pooling,
    products,
    random_operators,
    reductions,
)
from firstdiff.translate.arguments import UntranslatableError
from firstdiff.translate.registry import TRANSLATORS, Constant, Drawn, Operand


def describe_translation(
    call: Call, results: list[torch.Tensor | None], storages: CallStorages
) -> Message | None:
    translator = TRANSLATORS.get(call.operator) if call.name.startswith("aten::") else None
    if translator is None or not _is_understood(
        [*call.arguments.values(), *results], call.operator
    ):
        return None
    try:
        translation = translator(call, results)
    except (UntranslatableError, LookupError, TypeError, ValueError, AttributeError, RuntimeError):
        return None  # An overload or a release with other arguments must not end the user's run.
    names = [*translation.names, *[""] * len(translation.outputs)]
    return {
        "op": translation.op,
        "attributes": {name: _attribute(value) for name, value in translation.attributes.items()},
        "inputs": [_operand(operand, storages) for operand in translation.inputs],
        "outputs": [
            storages.view(tensor, name) for tensor, name in zip(translation.outputs, names)
        ],
    }


def _is_understood(value: Any, operator: str) -> bool:
    """firstdiff's ops read memory as it is, so lazy views and most complex calls are left out. So
    is arithmetic on low-bit floats."""
    if isinstance(value, (list, tuple)):
        return all(_is_understood(item, operator) for item in value)
    if isinstance(value, torch.Tensor):
        return not lazy_flags(value) and _is_understood(value.dtype, operator)
    if isinstance(value, torch.dtype):
        if value in LOW_BIT_FLOATS:
            return operator in data_movement.TAKING_LOW_BITS
        return not value.is_complex or operator in random_operators.DRAWN_PART_BY_PART
    return not isinstance(value, complex)


def _operand(operand: Operand, storages: CallStorages) -> Message:
    if isinstance(operand, Constant):
        view = {"type": {"dtype": dtype_name(operand.dtype), "shape": []}}
        return {"view": view, "constant": json_float(float(operand.value))}
    if isinstance(operand, Drawn):
        return {"view": storages.view(operand.result), "drawn": True}
    return {"view": None if operand is None else storages.view(operand)}


def _attribute(value: Any) -> Message:
    if isinstance(value, torch.dtype):
        return {"string": dtype_name(value)}
    if isinstance(value, str):
        return {"string": value}
    if isinstance(value, (list, tuple)):
        if any(isinstance(item, float) for item in value):
            return {"floats": [json_float(float(item)) for item in value]}
        return {"ints": [int(item) for item in value]}
    return {"float": json_float(value)} if isinstance(value, float) else {"int": int(value)}
