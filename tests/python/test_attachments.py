"""reduce and pack for PyTorch's calls, and the script that a zip has."""

import json
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff
from firstdiff.base.program import find_program


def unpack(program, bundle, *options):
    packed = program.report("pack", bundle, "-o", "r.zip", "--force", "--no-replay", *options)
    with zipfile.ZipFile("r.zip") as archive:
        archive.extractall("r")
    return packed["pack"]


def script_status(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["repro.py"])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    tf32 = torch.backends.cudnn.allow_tf32
    try:
        runpy.run_path("r/repro.py")
    except SystemExit as end:
        return end.code
    finally:
        torch.backends.cudnn.allow_tf32 = tf32
    return 0


def with_native_fault(fault, *words):
    faulty = Path(find_program()).with_name("firstdiff_faulty")
    command = [faulty, *words, "--force", "--native", "--device=cpu", "--json=-"]
    return json.loads(subprocess.check_output(command, env={"FIRSTDIFF_TEST_FAULT": fault}))


class Spoiled(TorchDispatchMode):
    """Makes the float results of all but the script's own operators 5% too large."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        own = operator.is_view or operator.overloadpacket.__name__ in ("copy_", "_to_copy")
        for tensor in result if isinstance(result, tuple) else [result]:
            if isinstance(tensor, torch.Tensor) and tensor.dtype == torch.float32 and not own:
                tensor.mul_(1.05 if tensor.dim() > 1 else 1)
        return result


def attention(x):
    q, k, v = x.unflatten(2, (3, 2, 16)).permute(2, 0, 3, 1, 4)
    mask = torch.randn(6, 6)
    return functional.scaled_dot_product_attention(q, k[:, :1], v[:, :1], mask, enable_gqa=True)


STEPS = {
    "conv": ((3, 4, 9, 8), nn.Conv2d(4, 6, 3, 2, 1), "conv"),
    "grouped": ((2, 6, 7), nn.ConvTranspose1d(6, 12, 3, 2, groups=3), "conv"),
    "linear": ((5, 7), nn.Linear(7, 4), "matmul"),
    "attention": ((2, 6, 96), attention, "attention"),
    "layer_norm": ((3, 4, 6), nn.LayerNorm(6), "layer_norm"),
    "group_norm": ((3, 4, 5, 5), nn.GroupNorm(2, 4), "group_norm"),
    "batch_norm": ((3, 4, 5, 5), nn.BatchNorm2d(4), "batch_norm"),
    "pool": ((3, 8, 8), nn.MaxPool2d(3, 2), "max_pool"),
    "in_place": ((3, 5, 4), lambda x: (x * 2).mT.relu_(), "relu"),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_shrunk_call_is_still_one_that_pytorch_gets_right(program, monkeypatch, name):
    shape, function, op = STEPS[name]
    torch.manual_seed(0)
    x = torch.randn(shape)
    if x.dim() == 4:
        x = x.contiguous(memory_format=torch.channels_last)
    with firstdiff.record("b.h5"):
        y = function(x.requires_grad_())
        y.backward(torch.randn_like(y))
    rows = program.report("inspect", "b.h5")["layers"]
    chosen = [row for row in rows if row["op"].startswith(op)]
    assert len(chosen) >= 2
    for row in (chosen[0], chosen[-1]):
        report = with_native_fault(f"element {row['layer']} 5", "reduce", "b.h5", "-o", "s.h5")
        assert report["reduction"]["private"] == []
        before, after = (np.prod(r["outputs"][0]["shape"]) for r in (row, report["layers"][0]))
        assert 5 < after < before
        assert "repro.py" in unpack(program, "s.h5")["files"]
        assert script_status(monkeypatch) == 0


NATIVE = [
    (["2x4x7x7", "6x2x3x3", "6"], {"op": "conv", "groups": 2, "strides": [2, 1], "pads": 1}),
    (["2x4x7", "4x3x3"], {"op": "conv_transpose", "strides": 2, "output_padding": 1}),
    (["2x3x5x5", "2x4x7x7", "3x4x3x3"], {"op": "conv_backward", "gradients": [0, 1, 1]}),
    (["7x5", "3x7", "3"], {"op": "gemm", "transpose_a": 1, "transpose_b": 1, "alpha": 2}),
    (["2x5x7", "7x3"], {"op": "matmul"}),
    (["1x4x5x8", "1x2x5x8", "1x2x5x8"], {"op": "attention", "causal": 1, "scale": 0.5}),
    (["2x3x7x7"], {"op": "avg_pool", "kernel": 3, "strides": 2, "pads": 1}),
    (["2x3x7"], {"op": "max_pool", "kernel": 2, "dilations": 2}),
    (["2x3x4x4"], {"op": "global_avg_pool"}),
    (["2x3x4"], {"op": "log_softmax", "axis": 1}),
    (["2x3x4", "3x4"], {"op": "layer_norm", "axis": 1, "epsilon": 0.1}),
    (["2x4x5", "4", "4"], {"op": "group_norm", "groups": 2}),
    (["2x4x5"], {"op": "instance_norm"}),
    (["2x3x4", "4"], {"op": "rms_norm"}),
    (["2x4x5", "4", "4", "4", {"shape": "4", "uniform": [1, 2]}], {"op": "batch_norm"}),
    (["3x5"], {"op": "gelu", "approximate": "tanh"}),
    (["3x5"], {"op": "tanh"}),
    (["3x5", "5"], {"op": "sub"}),
]


def capture_layer(program, operands, layer):
    inputs = {f"x{i}": operand for i, operand in enumerate(operands)}
    model = {"inputs": inputs, "layers": [{**layer, "inputs": list(inputs)}]}
    Path("m.json").write_text(json.dumps(model))
    program.run("capture", "m.json", "-o", "b.h5")
    return "b.h5"


@pytest.mark.parametrize(("operands", "layer"), NATIVE, ids=[layer["op"] for _, layer in NATIVE])
def test_a_script_tells_a_right_pytorch_from_a_wrong_one(program, monkeypatch, operands, layer):
    unpack(program, capture_layer(program, operands, layer))
    assert script_status(monkeypatch) == 0
    with Spoiled():
        assert script_status(monkeypatch) == 1


@pytest.mark.parametrize("op", ["instance_norm", "group_norm"])
def test_a_script_runs_a_norm_of_one_value(program, monkeypatch, op):
    layer = {"op": op, "groups": 1} if op == "group_norm" else {"op": op}
    unpack(program, capture_layer(program, ["1x1x1", "1", "1"], layer))
    assert script_status(monkeypatch) == 0


def test_an_error_in_a_script_is_no_wrong_element(program):
    unpack(program, capture_layer(program, ["3x5"], {"op": "tanh"}))
    without_packages = [sys.executable, "-I", "-S", "r/repro.py"]
    done = subprocess.run(without_packages, capture_output=True, text=True)
    assert done.returncode == 2
    assert "No module named" in done.stderr


def test_a_layer_without_a_pytorch_call_gets_no_script(program):
    layer = {"op": "conv", "pads": [0, 1]}
    packed = unpack(program, capture_layer(program, ["1x1x5", "1x1x2"], layer))
    assert packed["left_out"] == [
        "a PyTorch script, since firstdiff knows no single PyTorch call for this conv"
    ]


def test_a_name_stays_text_in_the_script(program, monkeypatch, capsys):
    name = '"""\n@CALL@ {open("made", "w")}\\"; open("made", "w") # \x1b[2J'
    unpack(program, capture_layer(program, ["3x5"], {"op": "tanh", "name": name}))
    with Spoiled():
        assert script_status(monkeypatch) == 1
    assert not Path("made").exists()
    assert '@CALL@ {open("made", "w")}' in capsys.readouterr().out
    assert "\x1b" not in Path("r/repro.py").read_text() + Path("r/README.txt").read_text()


def test_the_layer_is_packed_alone_if_a_digest_bundle_would_not_reach_it(program):
    x = torch.rand(20, 2000)  # A digest bundle would hold an output of up to 1,024 elements.
    with firstdiff.record("b.h5"):
        (x.erfinv() * 3 + 1).sum(0).tanh()
    last = program.report("inspect", "b.h5")["layers"][-1]["layer"]
    report = with_native_fault(
        f"element {last} 5", "pack", "b.h5", "-o", "r.zip", "--max-size=300kB"
    )
    assert (report["pack"]["contents"], report["pack"]["shows_fault"]) == ("layer", True)


@pytest.mark.parametrize("keep", ["full", "digest"])
def test_a_bundle_that_was_not_reduced_has_a_script(program, monkeypatch, keep):
    x, model = torch.rand(40, 50), nn.Sequential(nn.Tanh(), nn.Linear(50, 60))
    with firstdiff.record("b.h5", model, keep=keep), torch.no_grad():
        model(x).sum()
    report = with_native_fault("element 1/addmm 5", "pack", "b.h5", "-o", "r.zip")
    assert report["pack"]["contents"] == keep
    with zipfile.ZipFile("r.zip") as archive:
        archive.extractall("r")
    assert script_status(monkeypatch) == 0
    with Spoiled():
        assert script_status(monkeypatch) == 1
    packed = unpack(program, "b.h5", "--layer", "1/addmm")
    assert ("repro.py" in packed["files"]) == (keep == "full")


def test_a_transposed_weight_is_found_in_its_state_dict(program):
    model = nn.Linear(40, 30)
    x = torch.randn(2, 40)
    with firstdiff.record("b.h5", model), torch.no_grad():
        model(x)
    np.savez("w.npz", **{name: values.numpy() for name, values in model.state_dict().items()})
    packed = unpack(program, "b.h5", "--weights", "w.npz")
    assert [values["kind"] for values in packed["private"] if not values["left_out"]] == ["input"]
    assert program.report("check", "r.zip", "--weights", "w.npz")["verdict"] == "rounding"


def test_an_opaque_operator_is_reduced_under_a_faulty_pytorch(program, monkeypatch):
    x = torch.rand(2)
    with firstdiff.record("b.h5"):
        (x / 2).erfinv().sum()
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("faulty_torch")))
    report = program.report("reduce", "b.h5", "-o", "s.h5", "--python", sys.executable)
    assert "right when axis 0 has size 1, wrong when it has size 2" in report["notes"]
    unpack(program, "s.h5")
    assert script_status(monkeypatch) == 0
    done = subprocess.run([sys.executable, "r/repro.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1][:9]) == (1, "[1] is 5;")
