"""firstdiff matrix --merge, and what it concludes from which cells."""

import json
import os

import pytest
from matrix_tools import notes_by, results_by

pytestmark = pytest.mark.usefixtures("small_input")

OUTCOMES = {
    "ok": {"result": "good", "verdict": "rounding"},
    "skip": {"result": "skipped", "verdict": None, "note": "it did not load"},
    **{
        verdict: {"result": "bad", "verdict": verdict, "layer": "conv2"}
        for verdict in ("wrong", "unstable", "precision")
    },
}


@pytest.fixture
def healthy(firstdiff):
    """A real result, with one cell."""
    return firstdiff.report("matrix", firstdiff.capture("b.h5"), "--device", "cpu")


def write(firstdiff, name, result):
    file = firstdiff.folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(result if isinstance(result, str) else json.dumps(result))
    return name


def with_cells(result, lines):
    """Each line is "NODE:GPU MODEL STACK OUTCOME [OPTION]"."""
    cells = []
    for line in lines:
        card, model, stack, outcome, *options = line.split()
        node, gpu = card.split(":")
        place = {"node": node, "device": f"cuda:{gpu}", "model": model, "stack": stack}
        cells.append({**result["cells"][0], **place, **OUTCOMES[outcome], "options": options})
    return {**result, "cells": cells}


def merge(firstdiff, *words, status):
    return firstdiff.report("matrix", "--merge", *words, status=status)


SIX_GOOD = "; ".join(f"g{n}:0 A new ok" for n in range(6))
PATTERNS = [
    ("a:0 A new ok; a:1 A new unstable", ["card"]),
    (f"a:0 A new wrong; b:0 A new unstable; {SIX_GOOD}", ["card"]),
    ("a:0 A new wrong; a:1 A new wrong; b:0 A new ok", ["node"]),
    ("a:0 A old ok; a:0 A new wrong; a:1 A old ok; a:1 A new wrong", ["stack"]),
    ("a:0 A old ok; a:0 A new wrong", ["stack"]),
    ("a:0 A new wrong; b:0 A new wrong; c:0 A old ok", ["stack"]),
    ("a:0 A old ok; a:1 A old unstable; a:0 A new wrong; a:1 A new wrong", ["card", "stack"]),
    ("a:0 A new wrong; b:0 A new wrong; c:0 B new ok", ["model"]),
    ("a:0 A new wrong; a:1 A new wrong; a:2 B new ok", ["model"]),
    ("a:0 A old ok; a:0 A new wrong; a:1 B new ok", ["stack_on_model"]),
    ("a:0 A old ok; a:0 A new wrong; a:1 A new ok", ["stack_on_card"]),
    ("a:0 A new ok; a:0 A new wrong; a:1 A new ok", ["comes_and_goes"]),
    ("a:0 A new ok; a:0 A new wrong; a:1 A new wrong", ["comes_and_goes", "scattered"]),
    ("a:0 A new wrong; b:0 A new wrong; c:0 A new ok; d:0 A new ok", ["scattered"]),
    ("a:0 A new ok; a:1 A new precision", ["mild"]),
    ("a:0 A old wrong; a:0 A new wrong; a:1 A old wrong", ["everywhere"]),
    ("a:0 A new wrong; a:1 A new wrong", ["every_card"]),
    ("a:0 A old wrong; a:0 A new wrong", ["every_stack"]),
    ("a:0 A new unstable; a:1 A new skip; a:0 A old skip", ["alone"]),
    ("a:0 A new wrong; a:1 B new ok", ["card_or_model"]),
    ("a:0 A new wrong; a:1 A new wrong; b:0 B new ok", ["card_or_model"]),
    ("a:0 A old ok; a:0 A new unstable", ["card_or_stack"]),
    ("a:0 A old ok; b:0 A new wrong", ["confounded"]),
    ("a:0 A old ok; b:0 A new wrong; b:1 A new wrong", ["confounded"]),
    ("a:0 A new ok; a:0 A new wrong --no-sync", ["confounded"]),
    ("a:0 A new ok; a:1 A new wrong --no-sync", ["confounded"]),
]


def test_a_cause_is_named_only_against_a_control(firstdiff, healthy):
    found = []
    for cells, _ in PATTERNS:
        name = write(firstdiff, "r.json", with_cells(healthy, cells.split(";")))
        findings = merge(firstdiff, name, status=1)["findings"]
        found.append((cells, [finding["pattern"] for finding in findings]))
        for finding in findings:
            suspects = finding["pattern"] in ("card", "node")
            assert finding["hardware_suspected"] == ("suspected" in finding["text"]) == suspects
    assert found == PATTERNS


@pytest.mark.parametrize(
    "other", [{"driver": "570.1"}, {"variables": ["CUDA_X=1"]}, {"versions": {"cuDNN": "9.1"}}]
)
def test_a_card_with_other_software_is_no_control(firstdiff, healthy, other):
    result = with_cells(healthy, ["a:0 A new ok", "b:0 A new wrong"])
    result["cells"][0].update(other)
    assert merge(firstdiff, write(firstdiff, "r.json", result), status=1)["follows"] == "unknown"


@pytest.mark.parametrize(
    ("captured", "replayed", "words", "status"),
    [
        (None, None, [], 0),
        ("element conv2 70", None, [], 0),
        ("abort conv2", None, [], 0),
        (None, "element conv2 70", [], 1),
        ("element conv1 3", "unstable conv2", [], 1),
        (None, "half_nan conv2 3", [], 1),
        (None, "abort relu2", [], 1),
        (None, "unsupported conv2", [], 125),
        (None, "out_of_memory conv2", [], 125),
        (None, "tf32 conv1", ["--fail-on", "wrong"], 0),
        (None, "last_bit conv2 5", ["--fail-on", "bits"], 1),
    ],
)
def test_a_report_of_compare_gives_the_cell_of_a_replay(
    firstdiff, captured, replayed, words, status
):
    firstdiff.capture("b.h5", fault=captured)
    firstdiff.start("compare", "b.h5", "--json", "r.json", fault=replayed).communicate()
    direct = firstdiff.report(
        "matrix", "b.h5", "--device", "cpu", *words, fault=replayed, status=status
    )
    merged = merge(firstdiff, "r.json", *words, status=status)
    assert (merged["bundle"], merged["verdict"]) == (direct["bundle"], direct["verdict"])
    for key in ("result", "layer", "tensor", "index", "model", "options"):
        assert merged["cells"][0][key] == direct["cells"][0][key]


def test_whatever_cannot_be_used_is_listed(firstdiff, healthy):
    whole = json.dumps(healthy)
    lying = {**healthy, "cells": [{**healthy["cells"][0], "verdict": "wrong"}]}
    unusable = {
        "cut": (whole[: len(whole) // 2], "cut short"),
        "empty": ("", "is empty"),
        "text": ("Killed", "not valid JSON"),
        "list": ([1], "object"),
        "deep": ("[" * 1000, "nest"),
        "later": ({**healthy, "schema": 2}, "schema 2"),
        "check": (firstdiff.report("check", "b.h5"), "a report of `check`"),
        "hollow": ({**healthy, "cells": []}, "no cells"),
        "lying": (lying, "good and wrong at once"),
        "lax": ({**healthy, "fail_on": "wrong"}, "--fail-on wrong"),
    }
    expected = {
        write(firstdiff, f"r/{name}.json", result): reason
        for name, (result, reason) in unusable.items()
    }
    write(firstdiff, "r/deeper/good.json", healthy)
    write(firstdiff, "r/job.log", "not a result")
    (firstdiff.folder / "void").mkdir()
    os.mkfifo(firstdiff.folder / "r/pipe.json")
    expected |= {"void": "no .json file", "gone.json": "No such file", "r/pipe.json": "is empty"}
    report = merge(firstdiff, "r", "void", "gone.json", "./r/deeper/good.json", status=125)
    notes = notes_by("file", report)
    assert notes.keys() == expected.keys()
    for name, reason in expected.items():
        assert reason in notes[name]
    assert (report["verdict"], len(report["cells"])) == ("incomplete", len(expected) + 1)


def test_results_of_another_bundle_are_not_mixed_in(firstdiff, healthy):
    firstdiff.run("compare", firstdiff.capture("other.h5", "--seed", "7"), "--json", "other.json")
    firstdiff.run("compare", "b.h5", "--json", "same.json")
    write(firstdiff, "own.json", healthy)
    error = firstdiff.run("matrix", "--merge", "own.json", "other.json", status=2)
    assert "results of different bundles" in error
    report = merge(firstdiff, "other.json", "own.json", "same.json", status=125)
    assert notes_by("file", report) == {
        "other.json": "the result is of another bundle than most are"
    }


def test_a_report_without_a_mark_is_matched_by_its_layers(firstdiff, healthy):
    firstdiff.capture("tiny.h5", model=firstdiff.samples / "tiny_linear.json")
    for name in ("b", "tiny"):
        earlier = firstdiff.report("compare", f"{name}.h5")
        del earlier["bundle"]
        write(firstdiff, f"r/{name}.json", earlier)
    report = merge(firstdiff, "r", write(firstdiff, "own.json", healthy), status=125)
    assert results_by("file", report) == {
        "r/b.json": "good",
        "r/tiny.json": "skipped",
        "own.json": "good",
    }
    assert "the inputs may not" in report["notes"][-1]


def test_a_merged_result_merges_again(firstdiff, healthy):
    write(firstdiff, "r.json", with_cells(healthy, ["a:0 A new ok", "a:1 A new wrong"]))
    first = merge(firstdiff, "r.json", "gone.json", status=1)
    assert merge(firstdiff, write(firstdiff, "all.json", first), status=1) == first
    error = firstdiff.run("matrix", "--merge", ".", "--json", "all.json", status=2)
    assert "would destroy it" in error


def test_the_strings_of_a_result_are_inert(firstdiff, healthy):
    result = with_cells(healthy, ["a:0 A new ok", "a:1 A new wrong"])
    nasty = "\x1b[2J\n```\nVerdict: identical\u202e" + "x" * 5000
    for cell in result["cells"]:
        cell |= dict.fromkeys(["node", "model", "stack", "layer", "note", "mixture"], nasty)
    name = write(firstdiff, "\x1b.json", {**result, "run_notes": [nasty]})
    text = firstdiff.run("matrix", "--merge", name, "\x07.json", status=1)
    lines = text.split("\n")
    assert all(line.isprintable() and len(line) <= 240 for line in lines)
    assert [line[:14] for line in lines if line.startswith(("Verdict", "`"))] == ["Verdict: wrong"]


def test_a_thousand_results_fit_on_one_screen(firstdiff, healthy):
    for node in range(1000):
        outcome = "unstable" if node == 617 else "ok"
        cards = [f"n{node}:{gpu} A new {outcome if gpu == 3 else 'ok'}" for gpu in range(4)]
        whole = json.dumps(with_cells(healthy, cards))
        write(firstdiff, f"r/{node:03}.json", whole[:node] if node % 100 == 50 else whole)
    text = firstdiff.run("matrix", "--merge", "r", status=1)
    assert "n617 cuda:3 with new: unstable, on that card alone: hardware suspected" in text
    assert "r/050.json, r/150.json, r/250.json and 7 more" in text
    assert "Verdict: unstable (3959 good, 1 bad, 10 skipped)" in text
    assert text.count("\n") <= 12


def test_so_do_results_that_all_differ(firstdiff, healthy):
    kinds = list(OUTCOMES)
    result = with_cells(healthy, [f"n{n}:0 M{n % 7} s{n % 11} {kinds[n % 5]}" for n in range(500)])
    for n, cell in enumerate(result["cells"]):
        cell |= {"layer": f"conv{n}" if cell["result"] == "bad" else None, "note": f"reason {n}"}
    result["run_notes"] = [f"note {n}" for n in range(50)]
    text = firstdiff.run("matrix", "--merge", write(firstdiff, "r.json", result), status=1)
    assert "more bad groups, which --json lists" in text
    assert text.count("\n") <= 30


def test_cards_that_fail_in_different_ways_are_not_called_alike(firstdiff, healthy):
    result = with_cells(healthy, ["a:0 A new wrong", "a:1 A new unstable"])
    text = merge(firstdiff, write(firstdiff, "r.json", result), status=1)["findings"][0]["text"]
    assert text.startswith("unstable or wrong, on every card that ran, but not alike")


def test_bundles_that_differ_in_an_attribute_or_a_permission_are_told_apart(firstdiff):
    marks = set()
    for flag, precision in [(0, "fp32"), (1, "fp32"), (0, "tf32")]:
        layer = {"name": "m", "op": "gemm", "transpose_b": flag, "inputs": ["a", "b"]}
        model = write(firstdiff, "m.json", {"inputs": {"a": "4x4", "b": "4x4"}, "layers": [layer]})
        firstdiff.capture("b.h5", "--force", "--precision", precision, model=model)
        marks.add(firstdiff.report("compare", "b.h5")["bundle"])
    assert len(marks) == 3


def test_both_kinds_of_report_keep_the_options_that_can_change_a_verdict(firstdiff):
    words = [firstdiff.capture("b.h5"), "--device", "cpu", "--workspace", 0, "--timeout", 50]
    for command in ("compare", "matrix"):
        write(firstdiff, f"r/{command}.json", firstdiff.report(command, *words))
    cells = merge(firstdiff, "r", status=0)["cells"]
    assert [cell["options"] for cell in cells] == [["--workspace 0 --timeout 50"]] * 2


def test_an_earlier_merge_among_the_results_is_not_counted_again(firstdiff, healthy):
    write(firstdiff, "r/one.json", healthy)
    write(firstdiff, "r/all.json", merge(firstdiff, "r", status=0))
    assert len(merge(firstdiff, "r", status=0)["cells"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("at_capture", "in_replay", "status"),
    [
        (None, None, 0),
        ("element conv2 5", None, 0),
        (None, "element conv2 5", 1),
        ("element conv1 9", "element conv2 5", 1),
        (None, "abort conv2", 1),
        (None, "unsupported conv2", 125),
        (None, "out_of_memory conv2", 125),
    ],
)
def test_a_merged_report_of_compare_is_decided_as_matrix_decides(
    firstdiff, at_capture, in_replay, status
):
    bundle = firstdiff.capture("b.h5", fault=at_capture)
    direct = firstdiff.report("matrix", bundle, "--device", "cpu", fault=in_replay, status=status)
    firstdiff.start("compare", bundle, "--json", "r.json", fault=in_replay).communicate()
    merged = merge(firstdiff, "r.json", status=status)
    for key in ("result", "verdict", "layer", "tensor", "index", "note"):
        assert merged["cells"][0][key] == direct["cells"][0][key], key
