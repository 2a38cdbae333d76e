"""The CUDA back end on each era of cuBLAS and cuDNN, played by tests/standins/strict.

The stand-ins log each broken rule and compute what they are told to, so the referee finds any
argument that is legal but wrong.
"""

import shutil

import pytest
from strict_stacks import (
    CONV,
    CUDA_10_0,
    CUDA_10_2,
    CUDA_11_0,
    CUDA_11_8,
    CUDA_12,
    CUDA_13,
    LAYERS,
    MATMUL,
    PRODUCTS,
    STRICT,
    Machine,
    bundle_of,
    layer,
    needs_cuda,
    play,
    replay_on,
)

pytestmark = needs_cuda


@pytest.fixture
def replay(firstdiff, monkeypatch):
    def replay(machine, layers, *options, **more):
        options = ("--cudnn-api", "legacy", *options)
        return replay_on(firstdiff, monkeypatch, machine, layers, *options, **more)

    return replay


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
    reasons = replay(CUDA_11_8, layers, status=125, cudnn=[cudnn]).refused()
    assert list(reasons) == refused
    assert all(f"lacks libcudnn_{part}.so.8" in reason for reason in reasons.values())


def test_cudnn_8_is_not_started_without_its_first_part(replay, tmp_path):
    cudnn = shutil.copytree(STRICT / "cudnn-8.9.7", tmp_path / "cudnn")
    (cudnn / "libcudnn_ops_infer.so.8").unlink()
    notes = replay(CUDA_11_8, [CONV], status=125, cudnn=[cudnn]).notes
    assert "lacks libcudnn_ops_infer.so.8" in " ".join(notes)


def test_bisect_finds_works_on_10_2_broken_on_11_0(firstdiff, monkeypatch):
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
    report = firstdiff.report("bisect", bundle_of(firstdiff, [CONV, MATMUL]), *names)
    assert (report["last_good"], report["first_bad"], report["layer"]) == ("10.2", "11", "matmul")
    assert report["culprits"] == ["cuBLAS"]
    assert "needs a driver for CUDA 12.0" in report["stacks"][-1]["note"]


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_without_a_gpu_no_replay_of_a_gpu_bundle_is_good(firstdiff, monkeypatch, device):
    bundle_of(firstdiff, [CONV])
    with monkeypatch.context() as patch:
        play(CUDA_13, firstdiff.folder / "calls.log", patch)
        stack = ["--stack", STRICT / "cublas-13.0.0", "--stack", STRICT / "cudnn-9.12.0"]
        firstdiff.capture("gpu.h5", "--device", "cuda", *stack, model="model.json")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    judged = ["compare", "gpu.h5", "--judge", "replay"]
    notes = firstdiff.report(*judged, "--device", device, status=125)["notes"]
    assert any(note.startswith("the replay stopped") and "a GPU" in note for note in notes)
    assert firstdiff.report(*judged, "--device", "cpu")["verdict"] in ("identical", "rounding")
