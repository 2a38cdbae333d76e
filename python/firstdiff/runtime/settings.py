"""PyTorch's global switches that bear on results: reading them, and putting them back.

A layer's settings hold only the switches that were not at their usual value.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import re
import sys
from typing import Any, Callable, NamedTuple

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import operator_of
from firstdiff.calls.operator_table import row_of

_C: Any = torch._C

# Kinds of operator.
_FUSED_BLOCK = "_native_multi_head_attention|_transformer_encoder_layer_fwd"
_BLAS = (
    r"(add|b|addb|badd|_foreach_|_grouped_)?mm_?|(add)?mv_?|_addmm_activation|_?(tri)?linear"
    rf"|conv_tbc|{_FUSED_BLOCK}"
)
_LINALG = r"_?linalg_(?!vector_norm).*|_?cholesky.*|triangular_solve|geqrf|ormqr|_symeig_helper"
_CONV, _RNN = ".*conv.*", ".*rnn.*"
_CHOOSES_ATTENTION = f"scaled_dot_product_attention|{_FUSED_BLOCK}"
_FLASH = f".*flash_attention(_backward)?|{_CHOOSES_ATTENTION}"
_PRODUCT = (
    rf"{_BLAS}|{_LINALG}|{_CONV}|{_RNN}|.*attention.*|_scaled_.*mm.*|_euclidean_dist|_cdist_.*"
    "|affine_grid_generator"
)
_PLAIN_PRODUCT = "(add|b|badd)?mm"
_ANY, _NONE = ".*", ""
_REGIONS = ("compiled", "cuda_graph")  # They may hold operators of every kind.


class Switch(NamedTuple):
    usual: Any
    concerns: str  # Matches the operators that are not replayed if the switch cannot be set.
    setters: tuple[str, ...]  # In torch._C.
    read: Callable[[], Any] | None  # None if this PyTorch lacks the switch.
    write: Callable[..., Any]
    raw: Callable[[], Any] | None = (
        None  # A quicker `read`, whose value changes when that one's does.
    )


def _plain(usual: Any, concerns: str, getter: str, setter: str = "") -> Switch:
    setter = setter or getter.replace("get_", "set_")
    write: Any = getattr(_C, setter, None)
    return Switch(usual, concerns, (setter,), getattr(_C, getter, None), write)


def _converted(switch: Switch, stored: Callable[[Any], Any], taken: Callable[[Any], Any]) -> Switch:
    """For a switch whose values are not plain data."""
    read, write = switch.read, switch.write
    return switch._replace(
        read=None if read is None else lambda: stored(read()),
        write=lambda value: write(taken(value)),
        raw=switch.raw or read,
    )


def _only_read(switch: Switch) -> Switch:
    """For a switch that selects another package's kernels, which a bundle may not load."""
    return switch._replace(write=lambda _: None)


def _default_dtype() -> Switch:
    return _converted(
        _plain("float32", _ANY, "get_default_dtype", "_set_default_dtype"),
        lambda dtype: str(dtype).partition(".")[2],
        lambda name: getattr(torch, name),
    )


def _flush_denormal() -> Switch:
    def write(value: bool) -> None:
        torch.set_flush_denormal(value)
        # That affects only this thread. Ending OpenMP's threads makes new ones inherit the flag.
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).omp_pause_resource_all(1)

    return Switch(False, _ANY, ("set_flush_denormal",), lambda: sys.float_info.min / 2 == 0, write)


def _deterministic() -> Switch:
    if not hasattr(_C, "_get_deterministic_algorithms"):  # 1.7
        return _plain(False, _ANY, "_get_deterministic")
    switch = _plain(False, _ANY, "_get_deterministic_algorithms")
    if not hasattr(_C, "_get_deterministic_algorithms_warn_only"):
        return switch
    # The recorded call succeeded, so a replay must not fail for lack of a deterministic algorithm.
    return switch._replace(write=lambda value: switch.write(value, warn_only=True))


_HAS_FP32_PRECISION = hasattr(_C, "_get_fp32_precision_getter")


def _fp32_precision(concerns: str, backend: str, kind: str) -> Switch:
    def read() -> str:
        precision: str = _C._get_fp32_precision_getter(backend, kind)
        return "ieee" if precision == "none" else precision

    return Switch(
        "ieee",
        concerns,
        ("_set_fp32_precision_setter",),
        read if _HAS_FP32_PRECISION else None,
        lambda value: _C._set_fp32_precision_setter(backend, kind, value),
        functools.partial(_C._get_fp32_precision_getter, backend, kind)
        if _HAS_FP32_PRECISION
        else None,
    )


def _cuda_fp32(usual: str, concerns: str, kind: str, library: str) -> Switch:
    """PyTorch raises where its older switch contradicts the newer one, so both are set."""
    old = _converted(
        _plain(usual, concerns, f"_get_{library}_allow_tf32"),
        lambda allowed: "tf32" if allowed else "ieee",
        lambda precision: precision == "tf32",
    )
    if not _HAS_FP32_PRECISION:
        return old
    new = _fp32_precision(concerns, "cuda", kind)

    def write(value: str) -> None:
        if kind != "rnn":  # The older switch for RNNs is the one for convolutions.
            old.write(value)
        new.write(value)

    return Switch(usual, concerns, old.setters + new.setters, new.read, write, new.raw)


def _mkldnn_matmul_fp32() -> Switch:
    new = _fp32_precision(_PRODUCT, "mkldnn", "matmul")
    old = _converted(
        _plain("ieee", _PRODUCT, "_get_float32_matmul_precision"),
        lambda word: "bf16" if word == "medium" else "ieee",
        lambda value: (
            "medium" if value == "bf16" else "high" if _C._get_cublas_allow_tf32() else "highest"
        ),
    )
    return (new if _HAS_FP32_PRECISION else old)._replace(setters=old.setters + new.setters)


def _reduction(dtype: str) -> Switch:
    """From 2.10 on, its getter also says whether a sum may be split at all."""
    switch = _plain(True, _PRODUCT, f"_get_cublas_allow_{dtype}_reduced_precision_reduction")
    if switch.read is None or not isinstance(switch.read(), tuple):
        return switch
    reading = _converted(switch, lambda pair: pair[0], bool)
    return reading._replace(write=lambda value: switch.write(value, True))


def _split_k(dtype: str) -> Switch:
    switch = _plain(True, _PRODUCT, f"_get_cublas_allow_{dtype}_reduced_precision_reduction")
    if switch.read is None or not isinstance(switch.read(), tuple):
        return switch._replace(read=None)
    reading = _converted(switch, lambda pair: pair[1], bool)
    return reading._replace(write=lambda value: switch.write(False, value))


def _library(concerns: str, kind: str) -> Switch:
    """PyTorch's own choice is stored as "default", so that another release makes its own choice."""

    def choice(name: str) -> Any:
        return getattr(_C, f"_{kind.capitalize()}Backend").__members__[name.capitalize()]

    def default() -> Any:
        if hasattr(_C, f"_get_{kind}_default_backend"):
            return getattr(_C, f"_get_{kind}_default_backend")()
        return choice("cublas" if kind == "blas" else "default")

    return _converted(
        _plain("default", concerns, f"_get_{kind}_preferred_backend"),
        lambda backend: "default" if backend == default() else backend.name.lower(),
        lambda name: default() if name == "default" else choice(name),
    )


def _attention_order() -> Switch:
    """Only some releases list a fifth back end, for other makers' devices."""
    return _converted(
        _plain([1, 2, 0, 3], _CHOOSES_ATTENTION, "_get_sdp_priority_order"),
        lambda order: [backend for backend in order if backend < 4],
        lambda order: order + [backend for backend in _C._get_sdp_priority_order() if backend >= 4],
    )._replace(raw=lambda: tuple(_C._get_sdp_priority_order()))  # It becomes part of a key.


def _attention(concerns: str, getter: str, setter: str, usual: bool = True) -> Switch:
    return _plain(usual, concerns, f"_get_{getter}_sdp_enabled", f"_set_sdp_use_{setter}")


# In the order in which they are set: some of PyTorch's setters also change a later row.
# tools/pack/switches.cpp has each one's line for repro.py.
SWITCHES: dict[str, Switch] = {
    "default_dtype": _default_dtype(),
    "flush_denormal": _flush_denormal(),
    "threads": _plain(0, _NONE, "get_num_threads"),
    "grad": _plain(True, _ANY, "is_grad_enabled", "_set_grad_enabled")._replace(
        write=torch.set_grad_enabled
    ),
    "deterministic": _deterministic(),
    "fill_uninitialized": _plain(True, _NONE, "_get_deterministic_fill_uninitialized_memory"),
    "matmul_fp32": _cuda_fp32("ieee", _PRODUCT, "matmul", "cublas"),  # Also BF16x9.
    "conv_fp32": _cuda_fp32("tf32", _CONV, "conv", "cudnn"),
    "rnn_fp32": _cuda_fp32("tf32", _RNN, "rnn", "cudnn"),
    "fp16_reduction": _reduction("fp16"),
    "bf16_reduction": _reduction("bf16"),
    "fp16_split_k": _split_k("fp16"),
    "bf16_split_k": _split_k("bf16"),
    "fp16_accumulation": _plain(False, _PRODUCT, "_get_cublas_allow_fp16_accumulation"),
    "blas_library": _library(_PRODUCT, "blas"),
    "linalg_library": _library(_LINALG, "linalg"),
    "lt_grouped_gemm": _plain(False, ".*grouped_mm.*", "_get_cublaslt_prefer_grouped_gemm"),
    "sm_carveout": _converted(
        _plain(0, _PRODUCT, "_get_sm_carveout_experimental"),
        lambda count: count or 0,
        lambda count: count or None,
    ),
    "cudnn": _plain(True, _ANY, "_get_cudnn_enabled"),
    "cudnn_benchmark": _plain(False, _CONV, "_get_cudnn_benchmark"),
    "cudnn_benchmark_limit": _plain(10, _CONV, "_cuda_get_cudnn_benchmark_limit"),
    "cudnn_deterministic": _plain(False, _ANY, "_get_cudnn_deterministic"),
    "cudnn_depthwise": _plain("auto", _CONV, "_get_cudnn_depthwise_kernel"),
    "mkldnn": _plain(True, _ANY, "_get_mkldnn_enabled"),
    "mkldnn_deterministic": _plain(False, _PRODUCT, "_get_mkldnn_deterministic"),
    "mkldnn_matmul_fp32": _mkldnn_matmul_fp32(),
    "mkldnn_conv_fp32": _fp32_precision(_CONV, "mkldnn", "conv"),
    "mkldnn_rnn_fp32": _fp32_precision(_RNN, "mkldnn", "rnn"),
    "cpu_fp16_accumulation": _plain(
        False, _PRODUCT, "_get_cpu_allow_fp16_reduced_precision_reduction"
    ),
    "nnpack": _plain(True, _CONV, "_get_nnpack_enabled"),
    "native_aot": _plain(True, _NONE, "_get_native_aot_enabled"),
    "native_aot_masked": _plain(False, _NONE, "_get_native_aot_unconditional_masked"),
    "flash_attention": _attention(_CHOOSES_ATTENTION, "flash", "flash"),
    "efficient_attention": _attention(_CHOOSES_ATTENTION, "mem_efficient", "mem_efficient"),
    "cudnn_attention": _attention(_CHOOSES_ATTENTION, "cudnn", "cudnn"),
    "math_attention": _attention(_CHOOSES_ATTENTION, "math", "math"),
    "math_attention_in_16_bits": _plain(
        False, _CHOOSES_ATTENTION, "_get_math_sdp_allow_fp16_bf16_reduction"
    ),
    "attention_order": _attention_order(),
    "flash_attention_3": _only_read(_attention(_FLASH, "fa3", "fa3", usual=False)),
    "flash_attention_4": _only_read(_attention(_FLASH, "fa4", "fa4", usual=False)),
}

# Why the rest of PyTorch's setters are not recorded.
NOT_RECORDED = {
    "it decides which operators are called, and each of those is recorded": (
        r"set_autocast_.*|_?set_(anomaly|fwd_grad|multithreading|view_replay|cached_tensors)_enabled"
        r"|_set_(autograd_fallback_mode|grad_layout_.*|graph_.*|default_tensor_type|tracing_state)"
        r"|_(jit|debug|tracer)_.*|_set_(dispatch_mode|.*torch_function.*|dtensor_.*|only_lift_.*)"
        r"|_dispatch_tls_.*|_set_meta_in_tls_.*|set_num_interop_threads"
        r"|backends\.(mha|opt_einsum)\..*"
    ),
    "it belongs to one tensor or one tracer, and not to the process": (
        r"_set_(conj|neg|fake_.*|real_tensor|tensor_metadata|value_trace|generator_metaclass)"
    ),
    "it bears on warnings, checks and messages": (
        r"_set_(backcompat_.*|check_sparse_.*|warn.*|print_.*|should_use_format_.*|storage_.*_msg)"
        r"|_set_(throw_on_.*|thread_name|worker_.*)|_logging_.*|_dispatch_set_report_.*"
        r"|_cuda_set_sync_debug_mode"
    ),
    "it says where and when work runs, or how memory is kept": (
        r"_accelerator_.*|_cuda_set(Device|Stream|Memory.*|CheckpointPoolState)"
        r"|_set_(default_mobile_cpu_allocator|override_stale_capture_stream)"
        r"|_cudnn_set_conv_benchmark_empty_cache"
    ),
    "it is for devices or tensors that are not recorded": (
        r"_(mps|mtia)_.*|_set_(miopen_.*|rocm_.*|onednn_allow_tf32|qengine|sdp_use_overrideable)"
    ),
    "it picks among kernels of one precision, by the card or by timing, as a replay does anew": (
        r"_cuda_tunableop_.*|_cuda_setCublas(Lt)?WorkspaceSize"
    ),
    "it registers kernels of other packages, and a replay takes those that its PyTorch has": (
        r"backends\.python_native\..*"
    ),
}

_READERS = [(name, it.read, it.usual) for name, it in SWITCHES.items() if it.read is not None]
_MOST_THREADS = 256
_may_autocast: Callable[[], bool] = getattr(_C, "_is_any_autocast_enabled", lambda: True)


def quick_readers(chosen: Callable[[Switch], bool] = bool) -> tuple[Callable[[], Any], ...]:
    """Functions whose values stay the same for as long as those of the chosen switches do."""
    present = [it for it in SWITCHES.values() if it.read is not None and chosen(it)]
    return tuple(dict.fromkeys(filter(None, (it.raw or it.read for it in present))))


def is_product(operator: str) -> bool:
    return _matches(_PRODUCT, operator)


def concerns_all(switch: Switch) -> bool:
    return switch.concerns == _ANY


def concerns_some(operator: str, switch: Switch) -> bool:
    return switch.concerns != _ANY and _matches(switch.concerns, operator)


def read_settings() -> Message:
    settings = {}
    for name, read, usual in _READERS:
        value = read()
        if value != usual:
            settings[name] = value
    return settings


class Settings:
    """The switches and autocast's dtype at one time."""

    def __init__(self) -> None:
        self.switches = read_settings()
        self.autocast = autocast_dtype()


@functools.lru_cache(maxsize=None)
def _readers_for(name: str) -> tuple[Callable[[], Any], ...]:
    """An operator that has no translation may call any other, so every switch counts for it."""
    operator = operator_of(name)
    may_call_others = _matches(_PRODUCT, operator) and not _matches(_PLAIN_PRODUCT, operator)
    is_simple = row_of(name).translated and not may_call_others
    return quick_readers(
        lambda it: not is_simple or it.concerns in (_ANY, _NONE) or _matches(it.concerns, operator)
    )


def settings_key(name: str) -> list[Any]:
    """It changes with the settings that may bear on an operator such as "aten::add.Tensor"."""
    values = [read() for read in _readers_for(name)]
    if _may_autocast():
        values.append(autocast_dtype())
    return values


def apply_settings(settings: Message) -> None:
    """Skips what this PyTorch cannot set. with_permissions() refuses a call that needs it."""
    for name, value in _with_all_switches(settings).items():
        _set(name, value)


def _with_all_switches(settings: Message) -> Message:
    """Adds the usual values of missing switches, in the table's order, and updates old names."""
    given = dict(settings)
    for old, names in (("matmul_tf32", ["matmul"]), ("cudnn_tf32", ["conv", "rnn"])):
        if old in given:
            precision = "tf32" if given.pop(old) else "ieee"
            given.update({f"{name}_fp32": precision for name in names})
    given["threads"] = min(given.get("threads", torch.get_num_threads()), _MOST_THREADS)
    return {**{name: switch.usual for name, switch in SWITCHES.items()}, **given}


def _set(name: str, value: Any) -> bool:
    """Returns whether the switch has the value afterwards. Name and value come from a bundle."""
    switch = SWITCHES.get(name)
    if switch is None or type(value) is not type(switch.usual):
        return False
    if switch.read is None:
        return bool(value == switch.usual)
    if switch.read() != value:
        with contextlib.suppress(RuntimeError, TypeError, ValueError, AttributeError, KeyError):
            switch.write(value)
    return bool(switch.read() == value)


def autocast_dtype() -> str | None:
    """Only for information: autocast's casts are recorded as ordinary operators."""
    for device, suffix in (("cuda", "gpu"), ("cpu", "cpu")):
        with contextlib.suppress(AttributeError, AssertionError):
            if hasattr(torch, "get_autocast_dtype"):
                if torch.is_autocast_enabled(device):
                    return str(torch.get_autocast_dtype(device))
            elif (
                torch.is_autocast_enabled() if device == "cuda" else torch.is_autocast_cpu_enabled()
            ):
                return str(getattr(torch, f"get_autocast_{suffix}_dtype")())
    return None


def _matches(kind: str, operator: str) -> bool:
    return kind != _NONE if operator in _REGIONS else re.fullmatch(kind, operator) is not None


@functools.lru_cache(maxsize=None)
def _fp32_switches(operator: str, on_gpu: bool) -> tuple[str, ...]:
    """The switches that may narrow its float32 operands. Any operator may fall back on a matmul."""
    kinds = ["matmul"] + [kind for kind in ("conv", "rnn") if _matches(f".*{kind}.*", operator)]
    if on_gpu:
        return tuple(f"{kind}_fp32" for kind in kinds)
    return tuple(f"mkldnn_{kind}_fp32" for kind in kinds if _matches(_PRODUCT, operator))


def permissions_of(operator: str, settings: Message, on_gpu: bool) -> Message:
    def value(name: str) -> Any:
        return settings.get(name, SWITCHES[name].usual)

    precisions = [value(name) for name in _fp32_switches(operator, on_gpu)]
    accumulates = value("fp16_accumulation" if on_gpu else "cpu_fp16_accumulation")
    by_blas = f"{_BLAS}|_?slow_conv.*" if value("cudnn") else f"{_BLAS}|{_CONV}"
    return {
        "tf32": "tf32" in precisions,
        "bf16": "bf16" in precisions,
        "reduced_reduction": bool(value("fp16_reduction") or value("bf16_reduction")),
        "fp16_accumulation": bool(accumulates and _matches(by_blas, operator)),
        "flush_denormal": bool(value("flush_denormal") and not on_gpu),
    }


def with_permissions(operator: str, settings: Message, permissions: Message) -> Message:
    """The settings for one replay, adjusted to the layer's permissions, which --precision or
    another kind of device may have changed. Raises UnsupportedError if this PyTorch cannot set a
    switch that concerns the operator."""
    wanted = _with_all_switches(settings)
    # Format version 1 has this switch, but no permission for it.
    kept = {"fp16_accumulation": wanted["fp16_accumulation"]} if "cudnn_tf32" in settings else {}
    _follow_permissions(operator, wanted, permissions)
    wanted.update(kept)
    if not _HAS_FP32_PRECISION:  # Then one switch does the work of several.
        precision = wanted["rnn_fp32" if _matches(_RNN, operator) else "conv_fp32"]
        wanted.update(conv_fp32=precision, rnn_fp32=precision)
        if wanted["mkldnn_matmul_fp32"] == settings.get("matmul_fp32") == "tf32":
            wanted["mkldnn_matmul_fp32"] = "ieee"
    for name, value in wanted.items():
        if not _can_set(name, value, operator):
            raise UnsupportedError(
                f"it ran with {name} set to {value!r}, which PyTorch {torch.__version__} cannot do"
            )
    return wanted


def _follow_permissions(operator: str, wanted: Message, permissions: Message) -> None:
    on_gpu, on_cpu = (permissions_of(operator, wanted, place) for place in (True, False))
    for name in _fp32_switches(operator, True) + _fp32_switches(operator, False):
        if wanted[name] in ("tf32", "bf16") and not permissions.get(wanted[name]):
            wanted[name] = "ieee"
    if permissions["tf32"] and not on_gpu["tf32"]:
        wanted.update(dict.fromkeys(_fp32_switches(operator, True), "tf32"))
    reduces = permissions["reduced_reduction"]
    if reduces != on_gpu["reduced_reduction"]:
        wanted.update(fp16_reduction=reduces, bf16_reduction=reduces)
        wanted.update(fp16_split_k=True, bf16_split_k=True)
    for granted, permission, name in (
        (on_gpu, "fp16_accumulation", "fp16_accumulation"),
        (on_cpu, "fp16_accumulation", "cpu_fp16_accumulation"),
        (on_cpu, "flush_denormal", "flush_denormal"),
    ):
        if granted[permission] and not permissions.get(permission):
            wanted[name] = False


def _can_set(name: str, value: Any, operator: str) -> bool:
    """Also true if the switch does not concern this operator."""
    switch = SWITCHES.get(name)
    if switch is None or not _matches(switch.concerns, operator):
        return switch is not None
    before = switch.usual if switch.read is None else switch.read()
    possible = _set(name, value)
    _set(name, before)
    return possible
