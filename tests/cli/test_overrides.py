"""--rtol and --atol in place of the derived bounds, and --no-sync in place of the waits."""

import numpy as np
import pytest
from test_verdicts import ELEMENT, INDEX, KEEPS, blame, diagnosis, verdicts


@pytest.mark.slow
@pytest.mark.parametrize("keep", KEEPS)
def test_a_tolerance_passes_what_is_within_it_and_nothing_else(firstdiff, keep):
    bundle = firstdiff.capture("a.h5", "--keep", keep, fault=ELEMENT)
    report = firstdiff.report("compare", bundle, "--atol", "3", fault=ELEMENT)
    assert report["verdict"] == "identical"
    assert "judged by --rtol 0 and --atol 3, not by the derived bounds" in report["notes"]
    report = firstdiff.report("compare", bundle, "--atol", "0.5", fault=ELEMENT, status=1)
    assert blame(report) == ("conv2", "wrong", "both")
    report = firstdiff.report("check", bundle, "--atol", "0.5", "--rtol", "1e-3", status=1)
    first = report["first_divergence"]
    assert first["index"] == INDEX
    assert first["allowed"] == pytest.approx(0.5 + 1e-3 * abs(first["reference"]))


@pytest.mark.slow
def test_a_tolerance_inherits_no_finding(firstdiff):
    full, digest = firstdiff.capture("a.h5"), firstdiff.capture("b.h5", "--keep", "digest")
    for bundles in ([full], [digest], [full, full]):
        report = firstdiff.report("compare", *bundles, "--rtol", "1e-9", status=1)
        assert blame(report) == ("conv1", "wrong", "both")
    report = firstdiff.report("check", digest, "--atol", "1", status=125)
    assert "lacks the values" in report["layers"][0]["note"]
    for typed in ("-1", "nan", "inf", "1%"):
        assert "--atol" in firstdiff.run("check", full, f"--atol={typed}", status=2)


@pytest.mark.slow
def test_a_race_shows_only_without_waits(firstdiff):
    fault = {"fault": ELEMENT.replace("element", "race")}
    healthy = firstdiff.capture("a.h5", **fault)
    assert firstdiff.report("compare", healthy, "--repeat", "2", **fault)["verdict"] == "identical"
    report = firstdiff.report("compare", healthy, "--no-sync", status=1, **fault)
    assert blame(report) == ("conv2", "unstable", "replay")
    assert report["first_divergence"]["index"] == INDEX
    assert "right when each layer is waited for" in diagnosis(report)
    assert set(verdicts(report).values()) == {"identical", "unstable"}

    bundle = firstdiff.capture("b.h5", "--no-sync", **fault)
    assert blame(firstdiff.report("check", bundle, status=1)) == ("conv2", "unstable", "capture")
    report = firstdiff.report("compare", healthy, "--no-sync")
    assert report["verdict"] == "identical"
    assert any("on the CPU no two can overlap" in note for note in report["notes"])
    assert "--no-sync" in firstdiff.run("compare", healthy, bundle, "--no-sync", status=2)


def test_a_crash_without_waits_loses_no_layer(firstdiff):
    fault = {"fault": "race_abort conv2"}
    bundle = firstdiff.capture("b.h5", "--no-sync", **fault)
    replayed = ["compare", bundle, "--judge", "replay", "--no-sync"]
    for arguments in (["check", bundle], replayed):
        report = firstdiff.report(*arguments, status=1, **fault)
        first, *others = report["layers"]
        assert first["verdict"] == "crashed"
        assert "or one that ran right after it" in (first["replay"] or first["capture"])["note"]
        assert all(row["judged"] for row in others)


def test_an_unwritten_output_is_found_where_nan_is_right(firstdiff):
    model = '{"inputs": {"x": {"values": [-1, -2]}}, "layers": [{"op": "sqrt"}]}'
    (firstdiff.folder / "m.json").write_text(model)
    bundle = firstdiff.capture("b.h5", model="m.json")
    firstdiff.run("compare", bundle)
    report = firstdiff.report("compare", bundle, fault="unwritten sqrt0", status=1)
    assert diagnosis(report) == "Element [0] of 'sqrt0_out' was never written."


def test_the_conv1d_that_tf32_puts_off_by_one(firstdiff):
    model = firstdiff.samples / "conv1d_tf32.json"
    exact = firstdiff.capture("a.h5", model=model)
    narrowed = firstdiff.capture("b.h5", model=model, fault="tf32 conv")
    firstdiff.run("inspect", narrowed, "--extract", "conv_out", "-o", "y.npy")
    assert abs(np.load(firstdiff.folder / "y.npy").flat[-1] - 992) == 1
    assert "TF32 was allowed and used" in firstdiff.run("compare", exact, narrowed)
    report = firstdiff.report("compare", exact, "--precision", "fp32", fault="tf32 conv", status=1)
    assert blame(report) == ("conv", "precision", "replay")
