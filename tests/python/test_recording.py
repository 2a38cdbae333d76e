"""firstdiff.record, and replaying what it wrote."""

import copy
import os
import signal
import subprocess
import sys
from pathlib import Path

import h5py  # noqa: F401  It brings another HDF5 into this process.
import numpy as np
import pytest
import torch
from torch import nn

import firstdiff


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Flatten(2),
        nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(128, 10),
    )


def train(model, autocast=False):
    torch.manual_seed(1)
    optimizer = torch.optim.AdamW(model[0].parameters())
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        loss = nn.functional.cross_entropy(model(torch.randn(4, 3, 8, 8)), torch.arange(4))
    loss.backward()
    optimizer.step()
    gradients = [parameter.grad for parameter in model.parameters()]
    return [loss, *gradients, *model.state_dict().values(), torch.get_rng_state()]


def rows(report):
    return {row["layer"]: row for row in report["layers"]}


@pytest.mark.parametrize(("keep", "autocast"), [("full", False), ("digest", True)])
def test_a_training_step_is_unchanged_named_and_replayed(program, keep, autocast):
    model = network()
    expected = train(copy.deepcopy(model), autocast)
    with firstdiff.record("b.h5", model, keep=keep, quiet=True) as recording:
        found = train(model, autocast)
    assert recording.verdict == "rounding"
    assert all(torch.equal(a, b) for a, b in zip(expected, found, strict=True))

    report = program.replay("b.h5")
    assert report["verdict"] == "identical"
    assert all(row["judged"] and row["same_inputs"] for row in report["layers"])
    assert rows(report)["0/convolution"]["op"] == "conv"
    assert rows(report)["0/backward/convolution_backward"]["replay"]["library"] == "PyTorch"
    assert "5.norm2/backward/native_layer_norm_backward" in rows(report)
    assert program.report("compare", "b.h5", "--native")["verdict"] == "rounding"


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_is_unchanged(program, mode):
    model, x = network().eval(), torch.randn(4, 3, 8, 8)
    linear, turned = nn.Linear(64, 64), torch.randn(64, 5, 40).permute(2, 1, 0)
    with mode():
        expected = model(x), linear(turned)
        with firstdiff.record("b.h5", model, quiet=True) as recording:
            found = model(x), linear(turned)
    assert recording.verdict == "rounding"
    assert all(map(torch.equal, expected, found))
    layers = rows(program.report("check", "b.h5"))
    fused = layers["5/_transformer_encoder_layer_fwd"]
    assert fused["op"] == "opaque"
    assert "judged by PyTorch's float64" in fused["capture"]["note"]
    assert "0/convolution" in layers


@pytest.mark.sanitized
def test_views_and_unseen_changes(program):
    x = torch.arange(60.0).reshape(6, 10)
    with firstdiff.record("b.h5", quiet=True):
        y = x[1:, 3:].t().exp()
        y[2] = 5
        y.numpy()[0, 0] = -7
        x.data.neg_()
        z = y[:5] + x[0, 1:6].expand(5, 5) + y[:5].t()
        torch.empty(1000, 1000)[:2, :2].fill_(1).sum()
    for command in (["compare", "--native", "--chained"], ["check"]):
        layers = rows(program.report(*command, "b.h5", status=125))
        unseen = [name for name, row in layers.items() if row["verdict"] == "incomplete"]
        assert unseen == ["unseen write before add"]
    program.run("inspect", "b.h5", "--extract", "add#2:out", "-o", "z.npy")
    assert np.array_equal(np.load("z.npy"), z.numpy())
    assert Path("b.h5").stat().st_size < 50_000  # Nothing of the empty tensor is stored.


def test_filters_bound_what_is_recorded(program):
    model = network()
    with firstdiff.record("b.h5", model, include=["0", "5"], exclude="5.norm*", quiet=True):
        train(model)
    report = program.report("compare", "b.h5", "--native")
    modules = {name.partition("/")[0] for name in rows(report)}
    assert {"0", "5", "5.linear1"} <= modules
    assert all(name[0] in "05" and "norm" not in name for name in modules)
    assert any("left out" in note for note in report["notes"])


def test_random_results_are_reused_and_what_cannot_run_is_listed(program):
    @torch.library.custom_op("test::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    with firstdiff.record("b.h5", quiet=True) as recording:
        torch.poisson(torch.full((2000,), 4.0)).sin()
        twice(torch.ones(3)).cos()
        torch.ones(4).to_sparse()
    assert recording.verdict == "incomplete"
    layers = rows(program.replay("b.h5", status=125))
    assert (layers["poisson"]["verdict"], layers["poisson"]["judged"]) == ("identical", True)
    natively = rows(program.report("compare", "b.h5", "--native", status=125))
    assert (natively["poisson"]["verdict"], natively["poisson"]["judged"]) == ("identical", False)
    assert "not among the operators" in layers["twice"]["note"]
    assert "sparse" in layers["_to_sparse"]["capture"]["note"]
    assert layers["sin"]["verdict"] == layers["cos"]["verdict"] == "identical"


@pytest.mark.parametrize("options", [[], ["--rtol", "1e-3"]])
def test_a_replay_judges_a_draw_of_its_own(program, monkeypatch, options):
    with firstdiff.record("b.h5", quiet=True):
        torch.multinomial(torch.tensor([0.0, 1, 2]), 2).neg()
    faulty = Path(__file__).with_name("faulty_torch")
    monkeypatch.setenv("PYTHONPATH", str(faulty), prepend=os.pathsep)
    report = program.replay("b.h5", *options, status=1)
    assert (report["first_divergence"]["layer"], report["first_divergence"]["side"]) == (
        "multinomial",
        "replay",
    )
    assert rows(report)["neg"]["verdict"] == "identical"


def test_a_corrupt_upload_in_pytorch_is_laid_to_the_link(program, monkeypatch):
    with firstdiff.record("b.h5", quiet=True):
        torch.ones(3).sinh()
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("faulty_torch")))
    matrix = program.report("matrix", "b.h5", "--python", sys.executable, status=1)
    assert matrix["cells"][0]["link"] == "the host to a GPU"


def test_healthy_operators_without_a_referee_of_ours_pass(program):
    interpolate = nn.functional.interpolate
    torch.manual_seed(0)
    x, points = torch.randn(1, 1, 1080, 8, requires_grad=True), torch.randn(40, 8)
    layer, scaler = nn.LazyLinear(2), torch.amp.GradScaler("cpu")
    with firstdiff.record("b.h5", quiet=True) as recording:
        for mode in ("nearest", "bilinear", "bicubic"):
            interpolate(x, (777, 22), mode=mode).square().sum().backward()
        torch.cdist(points, points), torch.logit(torch.tensor([0, 0.5, 1]), 1e-6)
        torch.tensor([torch.inf]).nan_to_num()
        scaler.scale(layer(points).sum()).backward()
        scaler.step(torch.optim.SGD(layer.parameters()))
        scaler.update()
    assert recording.verdict == "rounding", recording.report


def test_ctrl_c_waits_for_the_operator(program):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

    def interrupted(x):
        os.kill(os.getpid(), signal.SIGINT)
        return torch.from_numpy(np.exp(x.numpy()))

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("exp", interrupted, "CPU")
        with firstdiff.record("b.h5", quiet=True) as recording:
            with pytest.raises(KeyboardInterrupt):
                torch.ones(3).exp()
            torch.zeros(3)
    assert recording.verdict == "rounding"
    assert list(rows(program.report("check", "b.h5"))) == ["ones", "exp", "zeros"]


def test_a_fault_is_found_with_and_without_a_referee_of_ours(program):
    def spoiling(function):
        def spoilt(x):
            y = torch.from_numpy(function(x.numpy()))
            if x.dtype == torch.float32:
                y.numpy()[1, 2] *= 1.001
            return y

        return spoilt

    x = torch.rand(3, 4) + 1
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("exp", spoiling(np.exp), "CPU")
        library.impl("asinh", spoiling(np.arcsinh), "CPU")
        with firstdiff.record("b.h5", quiet=True) as recording:
            x.exp(), x.asinh()
    assert recording.verdict == "wrong"
    report = program.replay("b.h5", status=1)
    assert [row["op"] for row in report["layers"]] == ["exp", "opaque"]
    for row in report["layers"]:
        assert (row["verdict"], row["side"]) == ("wrong", "capture")
        assert [element["index"] for element in row["capture"]["first_failures"]] == [[1, 2]]


@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        (RuntimeError("Found no NVIDIA driver"), "incomplete"),
        (AssertionError("Tensor-likes are not close!"), "rounding"),
    ],
)
def test_a_script_that_is_cut_short_is_no_pass(program, error, verdict):
    def script():
        torch.ones(4).neg()
        raise error

    with pytest.raises(type(error)), firstdiff.record("b.h5"):
        script()
    status = 125 if verdict == "incomplete" else 0
    assert program.report("check", "b.h5", status=status)["verdict"] == verdict
    program.report("compare", "b.h5", "--native", status=status)


def test_an_error_leaves_a_bundle_with_the_failing_inputs(program):
    with pytest.raises(RuntimeError, match="shapes"), firstdiff.record("b.h5", keep="digest"):
        torch.ones(40, 50).neg() @ torch.ones(3, 3)
    layers = rows(program.report("check", "b.h5", status=125))
    assert "cannot be multiplied" in layers["mm"]["note"]
    program.run("inspect", "b.h5", "--extract", "mm:self", "-o", "x.npy")
    assert np.array_equal(np.load("x.npy"), -np.ones((40, 50)))

    with pytest.raises(firstdiff.Error, match="force=True"), firstdiff.record("b.h5"):
        pass
    with pytest.raises(firstdiff.Error, match="nowhere"), firstdiff.record("nowhere/b.h5"):
        pass


def test_a_script_that_dies_leaves_a_bundle(program):
    Path("dies.py").write_text(
        "import os, sys, torch\n"
        "library = torch.library.Library('aten', 'IMPL')\n"
        "library.impl('exp', lambda x: os.abort(), 'CPU')\n"
        "torch.nn.Sequential(torch.nn.Linear(int(sys.argv[2]), 2))(torch.ones(3)).exp()\n"
    )
    command = [sys.executable, "-m", "firstdiff", "record", "-o", "b.h5", "dies.py", "-n", "3"]
    # The recorder holds the pipe until it has finished the bundle.
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode < 0, done.stderr
    report = program.report("check", "b.h5", status=1)
    first = report["first_divergence"]
    assert (first["layer"], first["verdict"]) == ("exp", "crashed")
    assert rows(report)["0/addmm"]["verdict"] == "rounding"


def test_the_report_says_what_replayed(program, monkeypatch):
    with firstdiff.record("b.h5", quiet=True):
        torch.ones(3).exp()
    assert "cannot start" in program.run("compare", "b.h5", "--python", "absent", status=2)
    program.run("compare", "b.h5", "--python", "absent", "--judge", "replay", status=125)
    Path("torch.py").write_text("raise SystemExit(3)")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    assert "replayed by the PyTorch of the python3 on the path" in program.run("compare", "b.h5")
    monkeypatch.setenv("PATH", os.devnull)
    assert "give --native" in program.run("compare", "b.h5", status=125)
