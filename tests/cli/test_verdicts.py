"""Verdicts, sides and exit codes, with faults injected beneath the program."""

import json

import numpy as np
import pytest

KEEPS = ["full", "digest"]
POSITION = 70000
INDEX = [int(i) for i in np.unravel_index(POSITION, (4, 32, 32, 32))]
ELEMENT = f"element conv2 {POSITION}"


def verdicts(report):
    return {row["layer"]: row["verdict"] for row in report["layers"]}


def blame(report):
    first = report["first_divergence"]
    return first["layer"], first["verdict"], first["side"]


def diagnosis(report, side="replay"):
    layer = report["first_divergence"]["layer"]
    return " ".join(next(r for r in report["layers"] if r["layer"] == layer)[side]["diagnosis"])


@pytest.mark.parametrize("keep", KEEPS)
def test_a_healthy_replay_is_identical(firstdiff, keep):
    bundle = firstdiff.capture("b.h5", "--keep", keep)
    report = firstdiff.report("compare", bundle, "--fail-on", "bits")
    assert report["schema"] == 1
    assert report["verdict"] == "identical"
    assert report["first_divergence"] is None
    assert report["first_bit_difference"] is None
    assert all(row["judged"] and row["same_inputs"] for row in report["layers"])
    assert report["outputs"][0]["difference"]["differing"] == 0
    assert report["stacks"]["capture"] == report["stacks"]["replay"]
    assert firstdiff.report("check", bundle)["verdict"] == "rounding"


@pytest.mark.slow
@pytest.mark.parametrize("keep", KEEPS)
@pytest.mark.parametrize("side", ["capture", "replay", "both"])
@pytest.mark.parametrize("two_bundles", [False, True])
def test_one_element_is_named_with_its_side(firstdiff, keep, side, two_bundles):
    faults = [ELEMENT if side in (name, "both") else None for name in ("capture", "replay")]
    bundles = [firstdiff.capture("a.h5", "--keep", keep, fault=faults[0])]
    if two_bundles:
        bundles.append(firstdiff.capture("b.h5", "--keep", keep, fault=faults[1]))
    report = firstdiff.report("compare", *bundles, fault=faults[1], status=1)
    first = report["first_divergence"]
    assert blame(report) == ("conv2", "wrong", side)
    assert (first["op"], first["tensor"], first["index"]) == ("conv", "conv2_out", INDEX)
    assert first["capture" if side == "capture" else "replay"] > first["reference"] + 0.9
    if side != "both":
        healthy = first["replay" if side == "capture" else "capture"]
        assert (healthy is None and keep == "digest") or abs(healthy - first["reference"]) < 1e-5
    assert list(verdicts(report).values()).count("wrong") == 1


def test_later_differences_are_their_own_unless_chained(firstdiff):
    bundle = firstdiff.capture("b.h5")
    alone = firstdiff.report("compare", bundle, fault=ELEMENT, status=1)
    chained = firstdiff.report("compare", bundle, "--chained", fault=ELEMENT, status=1)
    assert (verdicts(alone)["conv3"], verdicts(chained)["conv3"]) == ("identical", "rounding")
    assert [r["same_inputs"] for r in chained["layers"]] == [True] * 3 + [False] * 7
    assert alone["outputs"] == chained["outputs"]
    assert alone["outputs"][0]["difference"]["differing"] > 0


@pytest.mark.slow
def test_judge_replay_ignores_a_broken_capture(firstdiff):
    for number, fault in enumerate([ELEMENT, "abort conv2", "half_nan conv3"]):
        bundle = firstdiff.capture(f"{number}.h5", fault=fault)
        assert (
            firstdiff.report("compare", bundle, status=1)["first_divergence"]["side"] == "capture"
        )
        assert firstdiff.report("compare", bundle, "--judge", "replay")["verdict"] == "rounding"
        broken = firstdiff.report("compare", bundle, "--judge", "replay", fault=fault, status=1)
        assert broken["first_divergence"]["side"] == "replay"


def test_bits_that_were_never_captured_do_not_pass_for_equal(firstdiff):
    bundle = firstdiff.capture("b.h5", fault="abort conv2")
    firstdiff.run("compare", bundle, "--judge", "replay", "--fail-on", "bits", status=125)


def test_a_last_bit_is_rounding(firstdiff):
    bundle = firstdiff.capture("b.h5")
    fault = f"last_bit conv2 {POSITION}"
    report = firstdiff.report("compare", bundle, fault=fault)
    assert report["verdict"] == "rounding"
    assert report["first_bit_difference"]["index"] == INDEX
    firstdiff.run("compare", bundle, "--fail-on", "bits", fault=fault, status=1)
    repeated = firstdiff.run("compare", bundle, "--repeat", "3", fault=fault)
    assert "2 of 2 repeats differ from the first run, by rounding alone" in repeated


def test_tf32_is_a_fault_only_where_it_was_not_allowed(firstdiff):
    bundle = firstdiff.capture("b.h5")
    report = firstdiff.report("compare", bundle, fault="tf32 conv2", status=1)
    assert blame(report) == ("conv2", "precision", "replay")
    assert report["layers"][2]["replay"]["precision"] == "tf32"
    firstdiff.run("compare", bundle, "--fail-on", "wrong", fault="tf32 conv2")
    for option in (["--precision", "tf32"], ["--settings", "defaults"]):
        assert "TF32 was allowed and used" in firstdiff.run(
            "compare", bundle, *option, fault="tf32 conv2"
        )


def test_a_finding_is_not_inherited_under_a_stricter_precision(firstdiff):
    bundle = firstdiff.capture("b.h5", "--precision", "tf32", fault="tf32 conv2")
    assert firstdiff.report("compare", bundle, fault="tf32 conv2")["verdict"] == "identical"
    report = firstdiff.report(
        "compare", bundle, "--precision", "fp32", fault="tf32 conv2", status=1
    )
    assert blame(report) == ("conv2", "precision", "replay")


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_another_precision_is_rounding(firstdiff, precision):
    full, half = firstdiff.capture("a.h5"), firstdiff.capture("b.h5", "--precision", precision)
    for arguments in (
        [full, half],
        [full, "--precision", precision],
        [half, "--precision", "fp32"],
    ):
        report = firstdiff.report("compare", *arguments)
        assert report["verdict"] == "rounding"
        assert 0 < report["outputs"][0]["difference"]["relative_error"] < 0.02


@pytest.mark.parametrize(
    ("fault", "words"),
    [("abort", "signal 6"), ("device_fault", "illegal memory access"), ("hang", "hung")],
)
def test_a_crash_keeps_the_earlier_findings(firstdiff, fault, words):
    options = {"fault": f"{fault} conv3"}
    limit = ["--timeout", "3" if fault == "hang" else "0"]
    healthy = firstdiff.capture("a.h5", fault="element conv1 5")
    report = firstdiff.report("compare", healthy, *limit, status=1, **options)
    assert report["verdict"] == "crashed"
    assert list(verdicts(report).values()) == [
        *("wrong", "identical", "identical", "identical", "identical", "crashed"),
        *["incomplete"] * 4,
    ]
    assert words in report["layers"][5]["replay"]["note"]

    crashed = firstdiff.capture("b.h5", "--keep", "digest", *limit, **options)
    assert blame(firstdiff.report("check", crashed, status=1)) == ("conv3", "crashed", "capture")
    firstdiff.run("inspect", crashed, "--extract", "pool_out", "-o", "input.npy")
    assert np.load(firstdiff.folder / "input.npy").shape == (4, 32, 16, 16)


@pytest.mark.parametrize("fault", ["unsupported", "out_of_memory", "killed"])
def test_skipped_work_is_never_a_pass(firstdiff, fault):
    report = firstdiff.report(
        "compare", firstdiff.capture("b.h5"), fault=f"{fault} pool", status=125
    )
    assert (report["verdict"], report["first_divergence"]) == ("incomplete", None)
    assert verdicts(report)["relu2"] == "identical"
    assert verdicts(report)["pool"] == "incomplete"
    assert verdicts(report)["conv3"] == ("identical" if fault == "unsupported" else "incomplete")


def test_a_stack_that_does_not_load_is_skipped_only_when_bisecting(firstdiff):
    bundle = firstdiff.capture("b.h5")
    assert "does not load" in firstdiff.run("compare", bundle, fault="no_stack", status=2)
    firstdiff.run("compare", bundle, "--judge", "replay", fault="no_stack", status=125)


@pytest.mark.parametrize(
    ("fault", "option", "words"),
    [
        ("with_workspace", "--workspace 0", "right without workspace"),
        ("with_tf32", "--precision fp32", "right without TF32"),
        ("when_contiguous", "--layout channels_last", "right in the channels_last layout"),
    ],
)
def test_the_change_that_makes_a_layer_right_is_named_and_works(firstdiff, fault, option, words):
    options = {"fault": f"{fault} conv2"}
    bundle = firstdiff.capture("b.h5", "--precision", "tf32")
    report = firstdiff.report("compare", bundle, status=1, **options)
    assert report["layers"][2]["replay"]["remedies"] == [option]
    assert words in diagnosis(report)
    assert "It stays wrong" in diagnosis(report)
    assert verdicts(report)["relu2"] == "identical"
    firstdiff.run("compare", bundle, *option.split(), **options)


def test_instability(firstdiff):
    bundle = firstdiff.capture("b.h5")
    report = firstdiff.report("compare", bundle, fault="unstable conv2", status=1)
    assert blame(report) == ("conv2", "unstable", "replay")
    firstdiff.run("compare", bundle, fault="sometimes conv2 4")
    report = firstdiff.report(
        "compare", bundle, "--repeat", "5", fault="sometimes conv2 4", status=1
    )
    assert blame(report) == ("conv2", "unstable", "replay")
    assert "1 of 5 runs went wrong" in diagnosis(report)


@pytest.mark.parametrize(
    ("fault", "words"),
    [("overrun", "4 bytes past the end"), ("overwrite_input", "'conv2.bias' was overwritten")],
)
def test_stray_writes_are_faults_though_the_output_is_the_same(firstdiff, fault, words):
    report = firstdiff.report(
        "compare", firstdiff.capture("a.h5"), fault=f"{fault} conv2", status=1
    )
    assert blame(report) == ("conv2", "wrong", "replay")
    assert words in diagnosis(report)
    bundle = firstdiff.capture("b.h5", fault=f"{fault} conv2")
    assert blame(firstdiff.report("check", bundle, status=1)) == ("conv2", "wrong", "capture")
    assert blame(firstdiff.report("compare", bundle, status=1)) == ("conv2", "wrong", "capture")


def test_check_recomputes_what_it_can_and_says_so(firstdiff):
    full = firstdiff.report("check", firstdiff.capture("a.h5", fault=ELEMENT), status=1)
    bundle = firstdiff.capture("b.h5", "--keep", "digest", fault=ELEMENT)
    digest = firstdiff.report("check", bundle, status=1)
    assert full["first_divergence"] == digest["first_divergence"]
    assert full["notes"] == []
    assert "7 of 10 layers could not be recomputed" in digest["notes"][0]
    assert "recomputed here from its stored operands" in diagnosis(digest, "capture")


def test_an_overflow_on_one_side_fails_though_every_layer_is_right(firstdiff):
    model = {"inputs": {"x": {"values": [1, 20]}}, "layers": [{"op": "exp"}]}
    (firstdiff.folder / "m.json").write_text(json.dumps(model))
    bundle = firstdiff.capture("b.h5", model="m.json")
    report = firstdiff.report("compare", bundle, "--precision", "fp16", status=1)
    assert report["verdict"] == "rounding"
    assert report["outputs"][0]["difference"]["nonfinite_in_replay_only"] == 1
    assert any("first NaN or infinity is in exp0, at [1]" in note for note in report["notes"])


@pytest.mark.slow
def test_the_conv_stack_symptom(firstdiff):
    model = firstdiff.samples / "conv_stack.json"
    bundle = firstdiff.capture("b.h5", "--shape", "input=16x3x4x4", "--keep", "digest", model=model)
    text = firstdiff.run("compare", bundle, fault="batch conv4 11", status=1)
    assert "layer 5, conv4 (conv, float32 16x512x4x4), element [11, 0, 0, 0]" in text
    assert "The replay is wrong" in text
    assert "all of batch items 11 to 15." in text
    assert "They equal the bias" in text


def test_the_tiny_linear_symptom(firstdiff):
    bundle = firstdiff.capture("b.h5", model=firstdiff.samples / "tiny_linear.json")
    layer = firstdiff.report("compare", bundle)["layers"][0]["layer"]
    assert "never written" in firstdiff.run("compare", bundle, fault=f"unwritten {layer}", status=1)
    assert "UNSTABLE" in firstdiff.run("compare", bundle, fault=f"unstable {layer}", status=1)


@pytest.mark.slow
def test_the_half_nan_symptom(firstdiff):
    model = firstdiff.samples / "half_nan.json"
    bundle = firstdiff.capture("b.h5", "--precision", "fp16", model=model)
    layer = firstdiff.report("check", bundle)["layers"][0]["layer"]
    text = firstdiff.run("compare", bundle, fault=f"half_nan {layer} 18", status=1)
    assert "float16 32x64x16x16" in text
    assert "one constant per channel" in text
    assert f"first NaN or infinity is in {layer}, at [0, 0, 1, 2], in the replay" in text
