"""Machines that tests/standins/strict plays, and layers to replay on them."""

import json
from dataclasses import dataclass

import pytest
from model_tools import PROGRAM, run

STRICT = PROGRAM.parent / "standins/strict"
needs_cuda = pytest.mark.skipif("CPU only" in run("--version"), reason="no CUDA back end")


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


@dataclass
class Replay:
    sides: dict  # The replay's side of each layer.
    calls: list  # Those that computed, in order.
    notes: list

    def refused(self):
        """The reason for each layer that did not run."""
        return {name: it["note"] for name, it in self.sides.items() if it["status"] == "skipped"}


def bundle_of(firstdiff, layers):
    (firstdiff.folder / "model.json").write_text(json.dumps({"layers": layers}))
    return firstdiff.capture("b.h5", "--keep", "digest", "--force", model="model.json")


def replay_on(
    firstdiff, monkeypatch, machine, layers, *options, status=0, cudnn=None, failing=("", 0)
):
    """`cudnn` is a list of folders, to lay over the machine's cuBLAS."""
    log = firstdiff.folder / "calls.log"
    play(machine, log, monkeypatch, failing)
    command = ["compare", bundle_of(firstdiff, layers), "--device", "cuda:0", "--judge", "replay"]
    command += ["--stack", STRICT / f"cublas-{machine.cublas}"]
    for folder in cudnn or [STRICT / f"cudnn-{machine.cudnn}"]:
        command += ["--stack", folder]
    try:
        report = firstdiff.report(*command, *options, status=status)
    finally:
        calls = log.read_text().splitlines()
        assert [call for call in calls if call.startswith("BROKEN")] == []
    sides = {row["layer"]: row["replay"] or {} for row in report["layers"]}
    return Replay(sides, calls, report["notes"])
