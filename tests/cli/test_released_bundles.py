"""Bundles that released versions wrote. They must open for ever: add files, never replace them."""

import sys
from pathlib import Path

import numpy as np
import pytest

BUNDLES = Path(__file__).with_name("bundles")

pytestmark = pytest.mark.parametrize("version", [1, 2])


@pytest.mark.parametrize("keep", ["full", "digest"])
def test_a_capture_opens_whole(firstdiff, version, keep):
    """bundles/model.json, with element 1000 of `conv` spoilt at capture."""
    bundle = BUNDLES / f"v{version}_{keep}.h5"
    for command in ("check", "compare"):
        report = firstdiff.report(command, bundle, status=1)
        first = report["first_divergence"]
        assert (first["layer"], first["index"], first["side"]) == ("conv", [0, 6, 11, 4], "capture")
        assert [row["verdict"] == "wrong" for row in report["layers"]] == [
            True,
            False,
            False,
            False,
        ]
        assert all(row["judged"] for row in report["layers"])
    assert firstdiff.report("compare", bundle, "--judge", "replay")["verdict"] == "rounding"
    firstdiff.run("inspect", bundle, "--extract", "scale", "-o", "scale.npy")
    assert np.load(firstdiff.folder / "scale.npy").tolist() == [1.5]


def test_a_zip_opens_with_its_weights(firstdiff, version):
    """firstdiff pack v*_full.h5 --no-weights"""
    packed = BUNDLES / f"v{version}_packed.zip"
    assert "packed without 1 weight" in firstdiff.run("compare", packed, status=2)
    np.save(firstdiff.folder / "scale.npy", np.float32([1.5]))
    report = firstdiff.report("compare", packed, "--weights", "scale.npy", status=1)
    first = report["first_divergence"]
    assert (first["layer"], first["index"], first["side"]) == ("conv", [0, 6, 11, 4], "capture")
    assert [row["judged"] for row in report["layers"]] == [True] * 4


def test_a_recording_of_pytorch_opens_whole(firstdiff, version):
    """bundles/record_pytorch.py, under PyTorch 2.16: views, in-place and random ops, gradients."""
    bundle = BUNDLES / f"v{version}_pytorch.h5"
    checked = firstdiff.report("check", bundle)
    assert (checked["verdict"], len(checked["layers"])) == ("rounding", 23)
    replayed = firstdiff.report("compare", bundle, "--native", status=125)
    others = [row for row in replayed["layers"] if row["verdict"] not in ("identical", "rounding")]
    assert [(row["layer"], row["op"]) for row in others] == [("special_erfcx", "opaque")]
    firstdiff.run("inspect", bundle, "--extract", "arange", "-o", "x.npy")
    assert np.load(firstdiff.folder / "x.npy").tolist() == list(range(8))


@pytest.mark.slow
def test_a_recording_replays_under_this_pytorch(firstdiff, version):
    report = firstdiff.report(
        "compare", BUNDLES / f"v{version}_pytorch.h5", "--python", sys.executable
    )
    assert "PyTorch" in [library["name"] for library in report["stacks"]["replay"]["libraries"]]
    assert [row["judged"] for row in report["layers"]] == [True] * 23
