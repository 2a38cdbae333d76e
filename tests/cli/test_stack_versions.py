"""The CUDA back end on each era of cuBLAS and cuDNN, played by tests/standins/strict.

The stand-ins log each broken rule and compute what they are told to, so the referee finds any
argument that is legal but wrong.
"""

import functools
import json
import shutil
from dataclasses import dataclass

import pytest
from model_tools import PROGRAM, run

STRICT = PROGRAM.parent / "standins/strict"
pytestmark = pytest.mark.skipif("CPU only" in run("--version"), reason="no CUDA back end")


@dataclass(frozen=True)
class Machine:
    cublas: str
    cudnn: str
    gpu: int  # The compute capability, times ten.
    driver: int = 13000

    def __str__(self):
        return f"cublas{self.cublas}-cudnn{self.cudnn}-sm{self.gpu}"


CUDA_10_0 = Machine("10.0.0", "7.6.5", 70, driver=10000)
CUDA_10_2 = Machine("10.2.2", "7.6.5", 75, driver=10020)
CUDA_11_0 = Machine("11.2.0", "8.0.5", 86, driver=11000)
CUDA_11_8 = Machine("11.11.3", "8.9.7", 90, driver=11000)
CUDA_12 = Machine("12.1.3", "8.9.7", 90, driver=12000)
CUDA_13 = Machine("13.0.0", "9.12.0", 120)

# Each layer makes its own operands, so that one that cannot run leaves the others alone.
LAYERS = {
    "conv": ("conv", ["2x4x7x6", "6x2x3x2", "6"], {"groups": 2, "pads": [1, 0], "strides": [2, 1]}),
    "conv3d": ("conv", ["1x2x5x4x3", "3x2x2x2x2"], {"dilations": [2, 1, 1]}),
    "transposed": ("conv_transpose", ["2x3x4x3", "3x2x3x2"], {"strides": 2}),
    "gradient": ("conv_weight_gradient", ["2x3x3x3", "2x2x5x4"], {"kernel": [3, 2]}),
    "max_pool": ("max_pool", ["2x3x6x5"], {"kernel": [3, 2], "pads": [1, 0]}),
    "avg_pool": ("avg_pool", ["2x3x5x5"], {"kernel": 3, "strides": 2, "pads": 1}),
    "batch_norm": ("batch_norm", ["2x3x4x2", "3", "3", "3", {"shape": "3", "uniform": [1, 2]}], {}),
    "softmax": ("softmax", ["3x5x2"], {"axis": 1}),
    "matmul": ("matmul", ["3x5x24", "3x24x7"], {}),
    "biased": ("gemm", ["5x16", "7x16", "7"], {"transpose_b": 1}),
    "scaled": ("gemm", ["16x5", "16x7", "5x7"], {"transpose_a": 1, "alpha": 0.5, "beta": 2.0}),
}
PRODUCTS = ["matmul", "biased", "scaled"]


def layer(name, kind, dtype="float32", **more):
    op, operands, attributes = LAYERS[kind]
    sources = [{"shape": it} if isinstance(it, str) else it for it in operands]
    weights = {f"operand{i}": {**source, "dtype": dtype} for i, source in enumerate(sources)}
    inputs = [f"{name}.{key}" for key in weights]
    return {"name": name, "op": op, "inputs": inputs, "weights": weights, **attributes, **more}


CONV = layer("conv", "conv")
MATMUL = layer("matmul", "matmul")


@pytest.fixture(scope="module")
def bundle_of(tmp_path_factory):
    """Captures a model's text on the CPU, once."""

    @functools.cache
    def bundle_of(text):
        model = tmp_path_factory.mktemp("model") / "model.json"
        model.write_text(text)
        run("capture", model, "-o", model.with_suffix(".h5"), "--device", "cpu", "--keep", "digest")
        return model.with_suffix(".h5")

    return bundle_of


def play(machine, log, monkeypatch, failing=("", 0)):
    log.write_text("")
    for name, value in {
        "LD_LIBRARY_PATH": STRICT / "driver",
        "FIRSTDIFF_NO_CUPTI": 1,
        "FIRSTDIFF_STANDIN_GPU": machine.gpu,
        "FIRSTDIFF_STANDIN_DRIVER": machine.driver,
        "FIRSTDIFF_STANDIN_LOG": log,
        "FIRSTDIFF_STANDIN_FAIL": failing[0],
        "FIRSTDIFF_STANDIN_STATUS": failing[1],
    }.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture
def replay(firstdiff, bundle_of, monkeypatch):
    """Replays layers on a machine of stand-ins."""
    log = firstdiff.folder / "calls.log"

    def replay(machine, layers, *options, status=0, cudnn=None, failing=("", 0)):
        bundle = bundle_of(json.dumps({"layers": layers}))
        play(machine, log, monkeypatch, failing)
        command = ["compare", bundle, "--device", "cuda:0", "--judge", "replay", *options]
        command += ["--stack", STRICT / f"cublas-{machine.cublas}"]
        command += ["--stack", cudnn or STRICT / f"cudnn-{machine.cudnn}"]
        try:
            report = firstdiff.report(*command, status=status)
        finally:
            calls = log.read_text().splitlines()
            assert [call for call in calls if call.startswith("BROKEN")] == []
        sides = {row["layer"]: row["replay"] or {} for row in report["layers"]}
        return Replay(sides, calls, report["notes"])

    return replay


@dataclass
class Replay:
    sides: dict  # The replay's side of each layer.
    calls: list  # Those that computed, in order.
    notes: list

    def refused(self):
        """The reason for each layer that did not run."""
        return {name: it["note"] for name, it in self.sides.items() if it["status"] == "skipped"}


@pytest.mark.parametrize(
    "machine", [CUDA_10_0, CUDA_10_2, CUDA_11_0, CUDA_11_8, CUDA_12, CUDA_13], ids=str
)
def test_every_library_op_is_right_or_refused_in_every_dtype(replay, machine):
    dtypes = ["float64", "float32", "float16", "bfloat16"]
    layers = [layer(f"{kind}_{dtype}", kind, dtype) for kind in LAYERS for dtype in dtypes]
    layers.append(layer("matmul_widened", "matmul", "float16", out_dtype="float32"))
    expected = {}
    for kind in LAYERS:
        if kind in PRODUCTS and machine.cublas.startswith("10."):
            reason = f"cuBLAS {machine.cublas} has no bfloat16, which came with 11.0"
        elif kind not in PRODUCTS and machine.cudnn in ("7.6.5", "8.0.5"):
            reason = f"cuDNN {machine.cudnn} has no bfloat16, which came with 8.1"
        else:
            continue
        expected[f"{kind}_bfloat16"] = reason

    result = replay(machine, layers, status=125 if expected else 0)
    assert result.refused() == expected
    blas = "cuBLAS" if machine.cublas.startswith("10.") else "cuBLASLt"
    for name, side in result.sides.items():
        if name not in expected:
            library = blas if name.startswith(tuple(PRODUCTS)) else "cuDNN"
            assert (side["library"], side["verdict"]) == (library, "rounding"), name


def in_each_precision(kind):
    return [
        layer("double", kind, "float64"),
        layer("float", kind),
        layer("tf32", kind, tf32=True),
        layer("half", kind, "float16"),
    ]


@pytest.mark.parametrize(
    ("machine", "modes", "names"),
    [
        (CUDA_10_2, [0, 0, 0, 1], ["default", "default", "default", "tensor_op"]),
        (CUDA_11_0, [0, 3, 0, 1], ["default", "fma", "tf32_allowed", "tensor_op"]),
        (CUDA_11_8, [0, 3, 0, 1], ["default", "fma", "tf32_allowed", "tensor_op"]),
        (CUDA_13, [0, 3, 0, 1], ["default", "fma", "tf32_allowed", "tensor_op"]),
    ],
    ids=["7.6", "8.0", "8.9", "9"],
)
def test_math_modes_of_cudnn(replay, machine, modes, names):
    result = replay(machine, in_each_precision("conv"))
    assert result.calls == [f"cudnnConvolutionForward math={it} algorithm=1" for it in modes]
    assert [side["settings"]["math"] for side in result.sides.values()] == names


@pytest.mark.parametrize("machine", [CUDA_10_0, CUDA_10_2], ids=str)
def test_compute_types_of_cublas_10(replay, machine):
    result = replay(machine, in_each_precision("matmul")[::-1])
    assert result.calls == [
        "cublasGemmStridedBatchedEx math=1 compute=0 algorithm=99",
        "cublasSgemmStridedBatched math=0",
        "cublasSgemmStridedBatched math=0",
        "cublasDgemmStridedBatched math=0",
    ]
    assert result.sides["tf32"]["settings"] == {"compute_type": "float32", "math": "default"}
    assert "16-bit partial sums" in result.sides["half"]["settings"]["substituted"]


@pytest.mark.parametrize("machine", [CUDA_11_0, CUDA_11_8, CUDA_12, CUDA_13], ids=str)
def test_compute_types_of_cublas_lt(replay, machine):
    result = replay(machine, in_each_precision("biased"))
    epilogue = 1 if machine is CUDA_11_0 else 4
    assert result.calls == [
        f"cublasLtMatmul compute={compute} epilogue={epilogue} reduction={reduction}"
        for compute, reduction in [(70, 4), (68, 4), (77, 4), (68, 2)]
    ]
    substituted = result.sides["float"]["settings"].get("substituted")
    assert substituted == ("c copied into the output" if machine is CUDA_11_0 else None)


def test_a_k80_multiplies_all_but_16_bits(replay):
    result = replay(Machine("10.0.0", "7.6.5", 37), in_each_precision("matmul"), status=125)
    assert list(result.refused()) == ["half"]
    assert "CUBLAS_STATUS_ARCH_MISMATCH" in result.refused()["half"]


def test_cublas_10_cannot_limit_its_workspace(replay):
    result = replay(CUDA_10_2, [CONV, MATMUL], "--workspace", "0", status=125)
    assert result.refused() == {"matmul": "cuBLAS 10.2.2 takes no limit on its workspace"}
    assert result.calls == ["cudnnConvolutionForward math=0 algorithm=0"]


@pytest.mark.parametrize(
    ("machine", "reasons"),
    [
        (
            Machine("10.2.2", "7.6.5", 80),
            {"conv": "7.x, and the GPU has 8.0", "matmul": "for CUDA 10.2 has no code"},
        ),
        (Machine("11.2.0", "8.0.5", 90), {"conv": "8.x, and the GPU has 9.0"}),
        (Machine("12.1.3", "8.9.7", 100), {"conv": "9.x, and the GPU has 10.0"}),
        (
            Machine("10.2.2", "7.6.5", 70, driver=10000),
            {"matmul": "cuBLAS 10.2.2 needs a driver for CUDA 10.2, and this one is for 10.0"},
        ),
        (
            Machine("12.1.3", "8.9.7", 70, driver=10020),
            {"conv": "driver for CUDA 11.0", "matmul": "driver for CUDA 12.0"},
        ),
    ],
    ids=["10 on 8.0", "11.0 on 9.0", "12 on 10.0", "10.2 on driver 10.0", "12 on driver 10.2"],
)
def test_a_library_that_does_not_suit_the_machine_is_incomplete(replay, machine, reasons):
    refused = replay(machine, [CONV, MATMUL], status=125).refused()
    assert refused.keys() == reasons.keys()
    for name, reason in reasons.items():
        assert reason in refused[name]


@pytest.mark.parametrize(
    ("machine", "function", "code", "status", "words"),
    [
        (CUDA_10_2, "cudnnConvolutionForward", 9, 125, "refused cudnnConvolutionForward"),
        (CUDA_10_2, "cudnnConvolutionForward", 8, 1, "failed in cudnnConvolutionForward"),
        (CUDA_10_2, "cudnnCreate", 4, 125, "the GPU may be full"),
        (CUDA_11_8, "cudnnConvolutionForward", 2, 125, "out of GPU memory"),
        (CUDA_11_8, "cudnnCreate", 14, 125, "its parts may be missing or mixed"),
        (CUDA_13, "cudnnConvolutionForward", 3007, 125, "refused cudnnConvolutionForward"),
        (CUDA_13, "cudnnConvolutionForward", 5000, 1, "failed in cudnnConvolutionForward"),
        (CUDA_13, "cudnnConvolutionForward", 4004, 125, "out of GPU memory"),
        (CUDA_10_0, "cublasSgemmStridedBatched", 13, 1, "CUBLAS_STATUS_EXECUTION_FAILED"),
        (CUDA_10_0, "cublasCreate_v2", 14, 125, "the GPU may be full"),
        (CUDA_11_0, "cublasLtMatmulAlgoGetHeuristic", 15, 125, "CUBLAS_STATUS_NOT_SUPPORTED"),
        (CUDA_13, "cublasLtMatmul", 3, 125, "out of GPU memory"),
    ],
    ids=str,
)
def test_a_status_means_what_its_version_says(replay, machine, function, code, status, words):
    tested = CONV if function.startswith("cudnn") else MATMUL
    result = replay(machine, [tested], status=status, failing=(function, code))
    side = result.sides[tested["name"]]
    assert (side.get("status") == "crashed") == (status == 1)
    assert words in " ".join([side.get("note") or "", *result.notes])


@pytest.mark.parametrize(
    ("part", "refused"), [("cnn_train", ["gradient"]), ("cnn_infer", ["conv", "gradient"])]
)
def test_a_part_that_cudnn_8_lacks_is_no_crash(replay, tmp_path, part, refused):
    cudnn = shutil.copytree(STRICT / "cudnn-8.9.7", tmp_path / "cudnn")
    (cudnn / f"libcudnn_{part}.so.8").unlink()
    layers = [layer(kind, kind) for kind in ("softmax", "conv", "gradient")]
    reasons = replay(CUDA_11_8, layers, status=125, cudnn=cudnn).refused()
    assert list(reasons) == refused
    assert all(f"lacks libcudnn_{part}.so.8" in reason for reason in reasons.values())


def test_cudnn_8_is_not_started_without_its_first_part(replay, tmp_path):
    cudnn = shutil.copytree(STRICT / "cudnn-8.9.7", tmp_path / "cudnn")
    (cudnn / "libcudnn_ops_infer.so.8").unlink()
    notes = replay(CUDA_11_8, [CONV], status=125, cudnn=cudnn).notes
    assert "lacks libcudnn_ops_infer.so.8" in " ".join(notes)


def test_bisect_finds_works_on_10_2_broken_on_11_0(firstdiff, bundle_of, monkeypatch):
    """Only cuBLAS 11 and later call the function that fails. This driver is too old for CUDA 12."""
    monkeypatch.setenv("FIRSTDIFF_CACHE", str(firstdiff.folder / "cache"))
    play(Machine("", "", 70, 11000), firstdiff.folder / "log", monkeypatch, ("cublasLtMatmul", 13))
    names = {
        "12": CUDA_12,
        "10.2": CUDA_10_2,
        "11.8": CUDA_11_8,
        "10.0": CUDA_10_0,
        "11": CUDA_11_0,
    }
    for name, machine in names.items():
        for library in (f"cublas-{machine.cublas}", f"cudnn-{machine.cudnn}"):
            shutil.copytree(STRICT / library, firstdiff.folder / name, dirs_exist_ok=True)
    report = firstdiff.report("bisect", bundle_of(json.dumps({"layers": [CONV, MATMUL]})), *names)
    assert (report["last_good"], report["first_bad"], report["layer"]) == ("10.2", "11", "matmul")
    assert report["culprits"] == ["cuBLAS"]
    assert "needs a driver for CUDA 12.0" in report["stacks"][-1]["note"]
