"""Facts about operators, from their schemas and from operators.tsv where a schema is silent."""

from __future__ import annotations

import re
from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.calls.operator_table import row_of
from firstdiff.tensors.memory import is_plain, storage_of

_SEEDS = ("philox_seed", "philox_offset", "rng_state")

_FAILURE = re.compile(
    r"CUDA (driver )?error|CUBLAS_STATUS_(EXEC|INTERNAL)|CUDNN_STATUS_(EXEC|INTERNAL)"
)
# PyTorch calls these "CUDA error" too, but the stack only lacks memory, support or the card.
_REFUSAL = re.compile(
    r"out of memory|no kernel image|invalid device function|unsupported toolchain"
    r"|STATUS_(NOT_SUPPORTED|ARCH_MISMATCH|ALLOC_FAILED|NOT_INITIALIZED|INVALID_VALUE)"
    r"|ALLOCATION_FAILED|busy or unavailable|driver version is insufficient|invalid device ordinal"
)


def is_idle(operator: Any) -> bool:
    schema = operator._schema
    if schema.name.startswith(("profiler::", "prim::")) or row_of(schema.name).kind == "idle":
        return True
    aliases = [result.alias_info for result in schema.returns]
    return bool(aliases) and all(alias is not None and not alias.is_write for alias in aliases)


def allocates(operator: Any) -> bool:
    return "allocates" in row_of(operator._schema.name).traits


def only_loads(operator: Any) -> bool:
    return "loads" in row_of(operator._schema.name).traits


def bind(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    schema = operator._schema
    given = {**dict(zip((argument.name for argument in schema.arguments), args)), **kwargs}
    call = Call(
        schema.name + (f".{schema.overload_name}" if schema.overload_name else ""),
        {a.name: given.get(a.name, a.default_value) for a in schema.arguments},
        given=set(given),
        keywords={a.name for a in schema.arguments if a.kwarg_only or a.name in kwargs},
        written=[a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write],
        result_names=[result.name for result in schema.returns],
    )
    traits = row_of(call.name).traits
    if "statistics" in traits and call.arguments.get("training", True):
        call.written += ["running_mean", "running_var"]
    call.written += [name for name in traits.get("writes", ()) if given.get(name) is not None]
    unread = {name for name in call.written if name in call.keywords}
    if "ignores_self" in traits:
        unread.add("self")
    call.unread = {name for name in unread if not _shares_memory(call, name)}
    return call


def _shares_memory(call: Call, name: str) -> bool:
    def storages(names: list[str]) -> set[int]:
        tensors = [tensor for _, tensor in call.tensors(names)]
        return {storage_of(tensor)._cdata for tensor in tensors if is_plain(tensor)}

    return bool(storages([name]) & storages([other for other in call.arguments if other != name]))


def is_random(operator: Any, call: Call) -> bool:
    """PyTorch tags every fused attention as random, even without dropout. Its backward pass is
    given the seed, and draws nothing new."""
    if any(name in call.arguments for name in _SEEDS) or call.arguments.get("num_layers") == 1:
        return False
    if call.arguments.get("train") is False or call.arguments.get("training") is False:
        return False
    for name in ("dropout_p", "dropout"):
        if name in call.arguments:
            return bool(call.arguments[name])
    return "generator" in call.arguments or torch.Tag.nondeterministic_seeded in operator.tags


def undefined_results(call: Call) -> set[int]:
    """The positions of results that hold nothing of use. A seed is of use only with dropout."""
    scratch = set(map(int, row_of(call.name).traits.get("scratch", ())))
    seeds = {i for i, name in enumerate(call.result_names) if name in _SEEDS}
    return scratch - seeds if call.arguments.get("dropout_p") else scratch


def is_device_fault(error: BaseException) -> bool:
    """Whether the GPU or a library failed, as opposed to refusing its arguments or the card."""
    return _FAILURE.search(str(error)) is not None and _REFUSAL.search(str(error)) is None
