"""What the schemas of PyTorch's operators leave unsaid."""

from __future__ import annotations

import re
from typing import Any

import torch

from firstdiff.calls import Call
from firstdiff.tensors import is_plain, storage_of

# They compute nothing: views that do not say so, changes of shape in place, uninitialised memory,
# and values that are handed to Python.
_IDLE = re.compile(
    r"_unsafe_view|_reshape_alias|lift|lift_fresh|unsafe_(split|chunk).*|set_|resize_(as_)?|detach_"
    r"|(t|transpose|squeeze|unsqueeze|as_strided|swapaxes|swapdims)_|(new_)?empty.*|record_stream"
    r"|_local_scalar_dense|sym_.*|is_.*|_assert.*|_efficientzerotensor|_fused_sdp_choice"
    r"|_cudnn_rnn_flatten_weight"
)
_ALLOCATING = re.compile(r"(new_)?empty.*")

# They only put data in place, as a thread does that loads a checkpoint or a batch.
_LOADING = re.compile(r"_to_copy|copy_|clone|_pin_memory|cat|stack")

_FAILURE = re.compile(
    r"CUDA (driver )?error|CUBLAS_STATUS_(EXEC|INTERNAL)|CUDNN_STATUS_(EXEC|INTERNAL)"
)
# PyTorch calls these "CUDA error" too, but the stack only lacks memory, support or the card.
_REFUSAL = re.compile(
    r"out of memory|no kernel image|invalid device function|unsupported toolchain"
    r"|STATUS_(NOT_SUPPORTED|ARCH_MISMATCH|ALLOC_FAILED|NOT_INITIALIZED|INVALID_VALUE)"
    r"|ALLOCATION_FAILED|busy or unavailable|driver version is insufficient|invalid device ordinal"
)

# They do not read `self`.
_BLIND = re.compile(
    r"(copy|fill|zero|bernoulli|uniform|normal|random|exponential|geometric|cauchy|log_normal)_"
    r"|_foreach_(zero|copy)_|(zeros|ones|full|rand|randn|randint)_like|new_(zeros|ones|full)"
)

_WITH_RUNNING_STATISTICS = re.compile(
    r"(native|cudnn|miopen)_batch_norm|batch_norm_(update_stats|gather_stats(_with_counts)?)"
)

# Positions of results that hold scratch memory or nothing at all.
_UNDEFINED = {
    "mkldnn_rnn_layer": {3},
    "_cudnn_rnn": {3, 4},
    "cudnn_batch_norm": {3},
    "_batch_norm_with_update": {3},
    "_batch_norm_no_update": {3},
    "_ctc_loss": {1},
    "log_sigmoid_forward": {1},
    "_scaled_dot_product_flash_attention": {2, 3, 6, 7, 8},
    "_scaled_dot_product_efficient_attention": {2, 3},
    "_scaled_dot_product_cudnn_attention": {2, 3, 6, 7, 8},
}


def is_idle(operator: Any) -> bool:
    schema = operator._schema
    namespace, _, name = schema.name.partition("::")
    if namespace in ("profiler", "prim") or (namespace == "aten" and _IDLE.fullmatch(name)):
        return True
    aliases = [result.alias_info for result in schema.returns]
    return bool(aliases) and all(alias is not None and not alias.is_write for alias in aliases)


def allocates(operator: Any) -> bool:
    return _ALLOCATING.fullmatch(operator._schema.name.partition("aten::")[2]) is not None


def only_loads(operator: Any) -> bool:
    return _LOADING.fullmatch(operator._schema.name.partition("aten::")[2]) is not None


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
    if _WITH_RUNNING_STATISTICS.fullmatch(call.operator) and call.arguments.get("training", True):
        call.written += ["running_mean", "running_var"]
    unread = {name for name in call.written if name in call.keywords}
    if call.name.startswith("aten::") and _BLIND.fullmatch(call.operator):
        unread.add("self")
    call.unread = {name for name in unread if not _shares_memory(call, name)}
    return call


def _shares_memory(call: Call, name: str) -> bool:
    def storages(names: list[str]) -> set[int]:
        tensors = [tensor for _, tensor in call.tensors(names)]
        return {storage_of(tensor)._cdata for tensor in tensors if is_plain(tensor)}

    return bool(storages([name]) & storages([other for other in call.arguments if other != name]))


def is_random(operator: Any, call: Call) -> bool:
    """Every fused attention is tagged as random, whatever its dropout."""
    if call.arguments.get("train") is False or call.arguments.get("training") is False:
        return False
    for name in ("dropout_p", "dropout"):
        if name in call.arguments:
            return bool(call.arguments[name])
    return "generator" in call.arguments or torch.Tag.nondeterministic_seeded in operator.tags


def undefined_results(call: Call) -> set[int]:
    return _UNDEFINED.get(call.operator, set())


def is_device_fault(error: BaseException) -> bool:
    """Whether the GPU or a library failed, as opposed to refusing its arguments or the card."""
    return _FAILURE.search(str(error)) is not None and _REFUSAL.search(str(error)) is None
