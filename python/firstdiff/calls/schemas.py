"""Facts about operators, from their schemas and from operators.tsv where a schema is silent."""

from __future__ import annotations

import re
from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.calls.operator_table import row_of
from firstdiff.tensors.memory import is_plain, storage_of

_SEEDS = ("philox_seed", "philox_offset", "rng_state")
_COLLECTIVES = ("c10d::", "_c10d_functional::", "symm_mem::", "_dtensor::shard_dim_alltoall")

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
    return is_view(operator)


def is_view(operator: Any) -> bool:
    if operator._schema.name == "aten::_unsafe_view":  # Its schema does not say so.
        return True
    aliases = [result.alias_info for result in operator._schema.returns]
    return bool(aliases) and all(alias is not None and not alias.is_write for alias in aliases)


def is_collective(operator: Any) -> bool:
    """Whether the operator communicates with other ranks, or waits for one that does."""
    return bool(operator._schema.name.startswith(_COLLECTIVES))


def allocates(operator: Any) -> bool:
    return "allocates" in _schema_of(operator).traits


def only_loads(operator: Any) -> bool:
    return "loads" in row_of(operator._schema.name).traits


def only_reads(operator: Any) -> bool:
    """True for one of PyTorch's own, such as `equal`, that neither writes nor gives a tensor."""
    schema = _schema_of(operator)
    return schema.name.startswith("aten::") and not schema.written and not schema.returns_tensors


def writes(operator: Any) -> bool:
    return bool(_schema_of(operator).written)


def name_of(operator: Any) -> str:
    return _schema_of(operator).name


class _Schema:
    """What bind() needs of an operator's schema, which is slow to read."""

    def __init__(self, operator: Any) -> None:
        schema = operator._schema
        self.operator = operator  # Kept alive, so that its id is not reused.
        self.name: str = schema.name + (f".{schema.overload_name}" if schema.overload_name else "")
        self.defaults = {it.name: it.default_value for it in schema.arguments}
        self.keywords = {it.name for it in schema.arguments if it.kwarg_only}
        self.written = [
            it.name for it in schema.arguments if it.alias_info and it.alias_info.is_write
        ]
        self.result_names = [result.name for result in schema.returns]
        self.returns_tensors = any("Tensor" in str(result.type) for result in schema.returns)
        self.traits = row_of(self.name).traits
        self.may_draw = (
            "generator" in self.defaults or torch.Tag.nondeterministic_seeded in operator.tags
        )
        self.may_be_random = self.may_draw or not {"dropout_p", "dropout"}.isdisjoint(self.defaults)


_SCHEMAS: dict[int, _Schema] = {}


def _schema_of(operator: Any) -> _Schema:
    return _SCHEMAS.get(id(operator)) or _SCHEMAS.setdefault(id(operator), _Schema(operator))


def bind(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    schema = _schema_of(operator)
    given = dict(zip(schema.defaults, args), **kwargs)
    call = Call(
        schema.name,
        {**schema.defaults, **given},
        given=set(given),
        keywords=schema.keywords.union(kwargs),
        written=list(schema.written),
        result_names=schema.result_names,
    )
    traits = schema.traits
    if "statistics" in traits and given.get("training", given.get("use_input_stats", True)):
        call.written += ["running_mean", "running_var"]
    if "writes" in traits:
        call.written += [name for name in traits["writes"] if given.get(name) is not None]
    unread = call.keywords.intersection(call.written)
    if "ignores_self" in traits:
        unread.add("self")
    if unread:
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
    schema = _schema_of(operator)
    if not schema.may_be_random:
        return False
    if any(name in call.arguments for name in _SEEDS) or call.arguments.get("num_layers") == 1:
        return False
    if call.arguments.get("train") is False or call.arguments.get("training") is False:
        return False
    for name in ("dropout_p", "dropout"):
        if name in call.arguments:
            return bool(call.arguments[name])
    return schema.may_draw


def undefined_results(call: Call) -> set[int]:
    """The positions of results that hold nothing of use. A seed is of use only with dropout."""
    scratch = set(map(int, row_of(call.name).traits.get("scratch", ())))
    seeds = {i for i, name in enumerate(call.result_names) if name in _SEEDS}
    return scratch - seeds if call.arguments.get("dropout_p") else scratch


def is_attention_statistic(call: Call, position: int) -> bool:
    """The logarithm of a sum that fused attention keeps is infinite for masked rows."""
    return position > 0 and "attention" in call.name and "backward" not in call.name


def is_device_fault(error: BaseException) -> bool:
    """Whether the GPU or a library failed, as opposed to refusing its arguments or the card."""
    return _FAILURE.search(str(error)) is not None and _REFUSAL.search(str(error)) is None
