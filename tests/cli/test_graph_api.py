"""--cudnn-api graph. The strict stand-in computes each graph on the CPU, for the referee to judge.

Where a real cuDNN lies beneath the stand-in, that one chooses the engines and makes the plans.
"""

import os
import re
from pathlib import Path

import pytest
from strict_stacks import (
    CONV,
    CUDA_10_2,
    CUDA_11_0,
    CUDA_11_8,
    CUDA_13,
    STRICT,
    Machine,
    bundle_of,
    layer,
    needs_cuda,
    play,
    replay_on,
)

pytestmark = needs_cuda
HOPPER = Machine("13.0.0", "9.19.0", 90)
HOPPER_9_12 = Machine("13.0.0", "9.12.0", 90)
CONVOLUTIONS = ["conv", "conv3d", "transposed", "gradient"]


@pytest.fixture
def replay(firstdiff, monkeypatch):
    def replay(machine, layers, *options, **more):
        options = ("--cudnn-api", "graph", *options)
        return replay_on(firstdiff, monkeypatch, machine, layers, *options, **more)

    return replay


def convolutions(dtypes):
    return [layer(f"{kind}_{dtype}", kind, dtype) for kind in CONVOLUTIONS for dtype in dtypes]


def attention(name, q, k=None, v=None, *, mask=None, dtype="bfloat16", wanted=None, **attributes):
    """A forward layer, and a backward one that is named with a `d` in front."""
    k = k or q
    v = v or k
    dy = q if len(q) == 3 else [*q[:3], v[3]]
    shapes = {"q": q, "k": k, "v": v, "dy": dy}
    weights = {key: {"shape": it, "dtype": dtype, "normal": [0, 1]} for key, it in shapes.items()}
    own = {"dy": weights.pop("dy")}
    if mask:
        weights["mask"] = {"dtype": dtype, **mask}
    inputs = [f"{name}.{key}" for key in weights]
    forward = {"name": name, "op": "attention", "inputs": inputs, "weights": weights}
    saved = [f"d{name}.dy", *inputs[:3], f"{name}_out", f"{name}_out1", *inputs[3:]]
    backward = {"name": f"d{name}", "op": "attention_backward", "inputs": saved, "weights": own}
    if wanted:
        backward["gradients"] = wanted
    return [{**forward, "logsumexp": 1, **attributes}, {**backward, **attributes}]


def without_logsumexp(pair):
    return [{**pair[0], "logsumexp": 0}]


SMALL = [2, 2, 12, 16]
FUSED = [
    *attention("plain", [1, 1, 9, 8], [1, 1, 128, 8], dtype="float16", scale=0.2),
    *attention("causal", SMALL, [2, 2, 20, 16], [2, 2, 20, 24], causal=1),
    *attention("shared", [2, 4, 12, 16], SMALL, mask={"shape": "2x1x12x12", "normal": [0, 1]}),
    *attention("packed", [2, 12, 32], heads=2, wanted=[0, 1, 1, 0]),
    *attention("boolean", SMALL, mask={"shape": "12", "dtype": "bool", "integers": [0, 2]}),
    *without_logsumexp(attention("inference", SMALL)),
]


def assert_by_engines(result):
    for name, side in result.sides.items():
        assert re.fullmatch(r"eng\d+(_k\d+=-?\d+)*", side["algorithm"]), name
        assert (side["library"], side["verdict"]) == ("cuDNN", "rounding"), name


@pytest.mark.parametrize("machine", [CUDA_11_0, CUDA_11_8, CUDA_13], ids=str)
def test_every_convolution_is_right_in_every_dtype(replay, machine):
    dtypes = ["float64", "float32", "float16"] + (["bfloat16"] if machine is not CUDA_11_0 else [])
    assert_by_engines(replay(machine, convolutions(dtypes)))
    assert_by_engines(replay(machine, convolutions(["float32"]), "--layout", "channels_last"))


def test_the_first_engine_that_the_layer_permits_is_taken(replay):
    def chosen(*options):
        layers = [CONV, layer("tf32", "conv", tf32=True), layer("half", "conv", "float16")]
        sides = replay(CUDA_13, layers, *options).sides.values()
        return [f"{side['algorithm']} {side['settings']['math']}" for side in sides]

    assert chosen() == ["eng5_k2=7 default", "eng4_k2=7 tensor_cores", "eng4_k2=7 tensor_cores"]
    assert chosen("--settings", "defaults")[::2] == [
        "eng4_k2=7 tensor_cores",
        "eng2_k2=7 16_bit_sums",
    ]


def test_a_limit_on_the_workspace_leads_to_the_fallback_where_there_is_one(replay):
    assert replay(CUDA_13, [CONV], "--workspace", "0").sides["conv"]["algorithm"] == "eng0_k2=7"
    refused = replay(CUDA_11_0, [CONV], "--workspace", "0", status=125).refused()
    assert "no engine" in refused["conv"]


def test_a_plan_is_made_once(replay):
    calls = replay(CUDA_13, [CONV, layer("again", "conv")], "--repeat", "2").calls
    assert [call.split()[0] for call in calls] == ["plan"] + ["cudnnBackendExecute"] * 4


def test_a_named_algorithm_goes_to_the_legacy_api(replay):
    calls = replay(CUDA_13, [CONV], "--conv-algorithm", "implicit_gemm").calls
    assert calls == ["cudnnConvolutionForward math=3 algorithm=0"]


def test_what_has_no_graph_api_is_incomplete(replay, firstdiff):
    assert "has no graph API" in replay(CUDA_10_2, [CONV], status=125).refused()["conv"]
    bundle = bundle_of(firstdiff, [CONV])
    assert "is the CPU" in firstdiff.run("compare", bundle, "--cudnn-api", "graph", status=125)


@pytest.mark.parametrize(
    ("function", "code", "status"),
    [
        ("cudnnBackendFinalize", 4000, 125),
        ("cudnnBackendExecute", 3000, 125),
        ("cudnnBackendExecute", 5000, 1),
    ],
)
def test_only_a_failure_while_it_runs_is_a_crash(replay, function, code, status):
    side = replay(CUDA_13, [CONV], failing=(function, code), status=status).sides["conv"]
    assert side["status"] == ("crashed" if status == 1 else "skipped")
    assert "cudnnBackend" in side["note"]


@pytest.mark.parametrize("machine", [HOPPER_9_12, HOPPER], ids=str)
def test_fused_attention_and_its_gradients_are_right(replay, machine):
    result = replay(machine, FUSED)
    assert_by_engines(result)
    stated = [name for name, side in result.sides.items() if "lengths" in side["settings"]]
    assert stated == ([] if machine is HOPPER else ["dcausal", "dshared", "dpacked", "dboolean"])
    assert "substituted" not in result.sides["packed"]["settings"]


@pytest.mark.parametrize(
    ("layers", "case"),
    [
        (attention("a", SMALL, dtype="float32"), "float32"),
        (attention("a", [1, 1, 4, 12]), "heads of 12 features"),
        (attention("a", SMALL, softcap=5.0), "a soft cap"),
        (attention("a", SMALL, causal=1, causal_offset=2), "a causal offset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_attention_that_no_stack_fuses_says_why(replay, layers, case):
    for side in replay(HOPPER, layers).sides.values():
        assert f"no fused kernel, for {case}" in side["settings"]["substituted"]


@pytest.mark.parametrize(
    ("machine", "width", "lack"),
    [
        (CUDA_11_8, 16, "a cuDNN before 9"),
        (Machine("13.0.0", "9.19.0", 75), 16, "a GPU before"),
        (Machine("13.0.0", "9.19.0", 80), 256, "heads of 256 features on this GPU"),
    ],
)
def test_attention_that_this_stack_cannot_fuse_is_incomplete(replay, machine, width, lack):
    layers = attention("a", [1, 1, 4, width], dtype="float16")
    assert lack in replay(machine, layers, status=125).refused()["a"]


def test_bisect_calls_no_stack_good_for_attention_that_it_did_not_fuse(firstdiff, monkeypatch):
    monkeypatch.setenv("FIRSTDIFF_CACHE", "cache")
    command = ["bisect", bundle_of(firstdiff, attention("a", SMALL)), "--device", "cuda"]
    command += [
        "--stack",
        STRICT / "cublas-12.1.3",
        STRICT / "cudnn-8.9.7",
        STRICT / "cudnn-9.19.0",
    ]
    play(HOPPER, firstdiff.folder / "calls.log", monkeypatch, ("cudnnBackendExecute", 5000))
    report = firstdiff.report(*command, "--cudnn-api", "graph", status=125)
    assert [stack["result"] for stack in report["stacks"]] == ["skipped", "bad"]
    assert "built for CUDA 13" in report["stacks"][1]["mixture"]
    assert any("cudnn-9.19.0: it is a mixture" in note for note in report["notes"])
    notes = firstdiff.report(*command)["notes"]
    assert any("no fused kernel, for a cuDNN before 9" in note for note in notes)


def test_the_default_is_the_graph_api_where_it_has_an_engine(firstdiff, monkeypatch):
    def side(machine, layers, *options, **more):
        result = replay_on(firstdiff, monkeypatch, machine, layers, *options, **more)
        first = next(iter(result.sides.values()))
        return first["settings"].get("api"), first["settings"].get("substituted")

    assert side(CUDA_13, [CONV]) == ("graph", None)
    assert side(CUDA_10_2, [CONV]) == (None, None)
    assert side(CUDA_11_0, [CONV], "--workspace", "0") == (
        None,
        "legacy API, for want of a graph engine",
    )
    fusable = attention("a", SMALL)
    assert side(HOPPER, fusable) == ("graph", None)
    refusing = ("cudnnBackendFinalize", 3000)
    assert "no fused kernel, for want of a graph" in side(HOPPER, fusable, failing=refusing)[1]


REAL_CUDNN = Path(os.environ.get("FIRSTDIFF_REAL_CUDNN", "/usr/local/cuda/lib64"))


@pytest.mark.slow
@pytest.mark.skipif(not (REAL_CUDNN / "libcudnn_graph.so.9").exists(), reason="no real cuDNN 9")
@pytest.mark.parametrize(
    "layers",
    [convolutions(["float64", "float32", "float16", "bfloat16"]), FUSED],
    ids=["convolution", "attention"],
)
def test_a_real_cudnn_makes_a_plan_for_each_graph(replay, layers):
    result = replay(HOPPER, layers, cudnn=[REAL_CUDNN, STRICT / "cudnn-9.19.0"])
    assert_by_engines(result)
    assert not any(side["algorithm"] == "eng5_k2=7" for side in result.sides.values())
