"""PyTorch's switches are recorded, and set again in a replay and in repro.py."""

import importlib
import inspect
import json
import pkgutil
import re
import subprocess
import sys
import warnings
import zipfile

import pytest
import torch

import firstdiff
from firstdiff.base.errors import UnsupportedError
from firstdiff.runtime import settings
from firstdiff.runtime.settings import (
    apply_settings,
    permissions_of,
    read_settings,
    with_permissions,
)

# A value for each switch that is not its usual one, by the call that a user would make.
CHANGES = {
    "default_dtype": "torch.set_default_dtype(torch.float64)",
    "flush_denormal": "torch.set_flush_denormal(True)",
    "threads": "torch.set_num_threads(3)",
    "deterministic": "torch.use_deterministic_algorithms(True)",
    "fill_uninitialized": "torch.utils.deterministic.fill_uninitialized_memory = False",
    "matmul_fp32": "b.cuda.matmul.fp32_precision = 'bfx9'",
    "conv_fp32": "b.cudnn.conv.fp32_precision = 'ieee'",
    "rnn_fp32": "b.cudnn.rnn.fp32_precision = 'ieee'",
    "fp16_reduction": "b.cuda.matmul.allow_fp16_reduced_precision_reduction = False",
    "bf16_reduction": "b.cuda.matmul.allow_bf16_reduced_precision_reduction = False",
    "fp16_split_k": "b.cuda.matmul.allow_fp16_reduced_precision_reduction = False, False",
    "bf16_split_k": "b.cuda.matmul.allow_bf16_reduced_precision_reduction = False, False",
    "fp16_accumulation": "b.cuda.matmul.allow_fp16_accumulation = True",
    "blas_library": "b.cuda.preferred_blas_library('cublaslt')",
    "linalg_library": "b.cuda.preferred_linalg_library('cusolver')",
    "lt_grouped_gemm": "b.cuda.matmul.prefer_cublaslt_grouped_gemm = True",
    "sm_carveout": "torch._C._set_sm_carveout_experimental(8)",
    "cudnn": "b.cudnn.enabled = False",
    "cudnn_benchmark": "b.cudnn.benchmark = True",
    "cudnn_benchmark_limit": "b.cudnn.benchmark_limit = 3",
    "cudnn_deterministic": "b.cudnn.deterministic = True",
    "cudnn_depthwise": "b.cudnn.depthwise_kernel = 'native'",
    "mkldnn": "b.mkldnn.enabled = False",
    "mkldnn_deterministic": "b.mkldnn.deterministic = True",
    "mkldnn_matmul_fp32": "b.mkldnn.matmul.fp32_precision = 'bf16'",
    "mkldnn_conv_fp32": "b.mkldnn.conv.fp32_precision = 'tf32'",
    "mkldnn_rnn_fp32": "b.mkldnn.rnn.fp32_precision = 'bf16'",
    "nnpack": "b.nnpack.set_flags(False)",
    "native_aot": "torch._C._set_native_aot_enabled(False)",
    "native_aot_masked": "torch._C._set_native_aot_unconditional_masked(True)",
    "grad": "torch.set_grad_enabled(False)",
    "flash_attention": "b.cuda.enable_flash_sdp(False)",
    "efficient_attention": "b.cuda.enable_mem_efficient_sdp(False)",
    "cudnn_attention": "b.cuda.enable_cudnn_sdp(False)",
    "math_attention": "b.cuda.enable_math_sdp(False)",
    "math_attention_in_16_bits": "b.cuda.allow_fp16_bf16_reduction_math_sdp(True)",
    "attention_order": "torch._C._set_sdp_priority_order([3, 1, 2, 0, 4])",
}
VERSION_1 = {"cudnn_tf32": False, "matmul_tf32": True, "fp16_accumulation": True, "threads": 1}


def change(*names):
    importlib.import_module("torch.utils.deterministic")
    for name in names:
        exec(CHANGES[name], {"torch": torch, "b": torch.backends})


@pytest.fixture(autouse=True)
def restored():
    before = read_settings()
    yield
    apply_settings(before)


def setters_in_backends():
    """Those that do not just call one of torch._C."""
    for found in pkgutil.iter_modules(torch.backends.__path__):
        module = importlib.import_module(f"torch.backends.{found.name}")
        members = {**vars(getattr(module, "m", module)), **vars(type(module))}
        for name, member in members.items():
            if isinstance(member, torch.backends.ContextProp):
                member = member.setter
            elif not re.match("set_|enable_|disable_|allow_|preferred_", name):
                continue
            if inspect.isfunction(member) and "torch._C._" not in inspect.getsource(member):
                yield f"backends.{found.name}.{name}"


def test_the_table_has_every_switch_of_this_pytorch():
    setters = [name for name in dir(torch._C) if re.search("(^|_)set[_A-Z]", name)]
    setters += setters_in_backends()
    assert {"_set_cudnn_benchmark", "backends.mha.set_fastpath_enabled"} <= set(setters)
    recorded = {name for switch in settings.SWITCHES.values() for name in switch.setters}
    excused = "|".join(settings.NOT_RECORDED.values())
    missing = [name for name in setters if name not in recorded and not re.fullmatch(excused, name)]
    assert missing == [], (
        "add each to SWITCHES or NOT_RECORDED in python/firstdiff/runtime/settings.py"
    )
    # These need an ARM processor, or other packages.
    untried = {"cpu_fp16_accumulation", "flash_attention_3", "flash_attention_4"}
    assert set(settings.SWITCHES) == set(CHANGES) | untried


@pytest.mark.parametrize("name", CHANGES)
def test_a_switch_is_read_and_put_back(name):
    usual = read_settings()
    change(name)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        changed = json.loads(json.dumps(read_settings()))
    assert name in changed
    assert len(changed) <= len(usual) + 2
    for wanted in (usual, changed, usual):
        apply_settings(wanted)
        assert read_settings() == wanted


def test_usual_values_take_no_room():
    script = "from firstdiff.runtime.settings import read_settings; print(*read_settings())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "threads\n"


@pytest.mark.parametrize(
    ("name", "operator", "on_gpu", "permitted"),
    [
        ("rnn_fp32", "convolution", True, {"tf32"}),
        ("rnn_fp32", "_cudnn_rnn", True, set()),
        ("conv_fp32", "convolution", True, set()),
        ("conv_fp32", "_cudnn_rnn", True, {"tf32"}),
        ("matmul_fp32", "mm", True, set()),
        ("fp16_accumulation", "addmm", True, {"fp16_accumulation"}),
        ("fp16_accumulation", "addmm", False, set()),
        ("fp16_accumulation", "cummax", True, set()),
        ("mkldnn_matmul_fp32", "bmm", False, {"bf16"}),
        ("mkldnn_matmul_fp32", "bmm", True, set()),
        ("mkldnn_matmul_fp32", "erfinv", False, set()),
        ("mkldnn_conv_fp32", "convolution_backward", False, {"tf32"}),
        ("mkldnn_conv_fp32", "mm", False, set()),
        ("flush_denormal", "mul", False, {"flush_denormal"}),
        ("flush_denormal", "mul", True, set()),
    ],
)
def test_a_switch_permits_only_what_it_reaches(name, operator, on_gpu, permitted):
    change(name)
    permissions = permissions_of(operator, read_settings(), on_gpu)
    assert {it for it in permissions if permissions[it]} == permitted | {"reduced_reduction"}
    # Replayed on either kind of device, it must not do what the referee would not allow.
    apply_settings(with_permissions(operator, read_settings(), permissions))
    assert permissions_of(operator, read_settings(), on_gpu) == permissions
    elsewhere = permissions_of(operator, read_settings(), not on_gpu)
    assert all(permissions[it] for it in elsewhere if elsewhere[it])


def test_the_names_of_format_version_1_are_understood():
    apply_settings(with_permissions("mm", VERSION_1, {"tf32": True, "reduced_reduction": True}))
    assert torch.backends.cuda.matmul.allow_tf32
    assert torch.backends.cuda.matmul.allow_fp16_accumulation
    assert not torch.backends.cudnn.allow_tf32
    assert torch.get_num_threads() == 1


@pytest.mark.parametrize(
    ("recorded", "concerned"),
    [
        ({"matmul_fp32": "of a later release"}, "mm"),
        ({"mkldnn_conv_fp32": 7}, "convolution"),
        ({"flash_attention_3": True}, "_scaled_dot_product_flash_attention"),
    ],
)
def test_what_cannot_be_set_stops_the_operators_that_it_concerns(recorded, concerned):
    def prepare(operator):
        apply_settings(with_permissions(operator, recorded, permissions_of(operator, {}, True)))

    prepare("relu")
    with pytest.raises(UnsupportedError, match=f"it ran with {next(iter(recorded))} set to"):
        prepare(concerned)


def test_an_unknown_switch_is_refused():
    with pytest.raises(UnsupportedError, match="of_a_later_release"):
        apply_settings(
            with_permissions("relu", {"of_a_later_release": 1}, permissions_of("relu", {}, True))
        )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_the_default_dtype_is_replayed(program, dtype):
    with firstdiff.record("b.h5"):
        torch.set_default_dtype(dtype)
        (torch.zeros(4) + 1) * (torch.arange(4) / 3) * torch.arange(4).sqrt()
        torch.set_default_dtype(torch.float32)
        torch.ones(4) + torch.arange(4) * 0.3
    assert program.replay("b.h5")["verdict"] == "identical"


def test_flushed_subnormals_are_right_and_replayed(program):
    tiny = torch.linspace(1e-41, 3e-38, 70_000)
    tinier = torch.linspace(1e-310, 1e-307, 50, dtype=torch.float64)
    square = tiny[:4096].reshape(64, 64)
    with firstdiff.record("b.h5"):
        torch.set_flush_denormal(True)
        assert (tiny * 1e30)[0] == 0
        for x in (tiny, tinier, tiny.bfloat16()):
            _ = x + x, x / 64, x.log(), x.sqrt(), x > 0, x.relu(), 1 / x, x.double(), x.sign()
            _ = x[:8].max(0), x[:40].sum(), x.flip(0)[-9:].sort(), x.bool(), x / x
        _ = square @ torch.full((64, 64), 1e30), torch.full((4,), 1e30) * 1e-40
        torch.set_flush_denormal(False)
        assert (tiny * 1e30).all()
    assert program.report("check", "b.h5")["verdict"] == "rounding"
    assert program.replay("b.h5")["verdict"] in ("identical", "rounding")


def test_a_kernel_may_ignore_the_flushing_of_subnormals(program):
    tiny = torch.full((64,), 1e-40)
    with firstdiff.record("b.h5") as recording:
        torch.set_flush_denormal(True)
        tiny.log2()
        still_flushed = tiny * 2
    assert recording.verdict == "rounding"
    assert not still_flushed.view(torch.int32).any()


def test_the_script_of_a_zip_sets_the_switches(program):
    # The layer's permissions stand for TF32, and the script has no gradients.
    names = [it for it in CHANGES if it not in ("conv_fp32", "rnn_fp32", "mkldnn_rnn_fp32", "grad")]
    names = [it for it in names if "attention" not in it]
    x, weight = torch.randn(1, 2, 5, 5), torch.randn(3, 2, 3, 3)
    with firstdiff.record("b.h5"):
        change(*names)
        torch.conv2d(x, weight)
    recorded = read_settings()
    program.report("pack", "b.h5", "-o", "r.zip", "--no-replay", "--layer", "1")
    with zipfile.ZipFile("r.zip") as archive:
        archive.extractall("r")
    script = (
        "import json, runpy; runpy.run_path('r/repro.py');"
        "from firstdiff.runtime.settings import read_settings; print(json.dumps(read_settings()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    replayed = json.loads(printed.splitlines()[-1])
    assert {name: replayed.get(name) for name in names} == {name: recorded[name] for name in names}
