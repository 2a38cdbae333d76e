"""Collectives are layers. Three ranks run all scenarios once, over real gloo."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import firstdiff.referee.rules
from firstdiff.referee.core.case import RULES
from firstdiff.referee.core.expected import fits

PROGRAM = Path(__file__).parents[1] / "gpu/programs/collectives.py"
SCENARIOS = ("healthy", "training", "absent", "crossed", "spoiled")
SCENARIOS += ("watched", "watched_fully", "late_fault", "chained")
RANKS = range(3)
KINDS = "all_gather all_reduce all_to_all broadcast gather reduce reduce_scatter scatter"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def found(folder):
    done = subprocess.run(
        [sys.executable, PROGRAM, "gloo", "cpu", str(len(RANKS)), *SCENARIOS],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(Path(firstdiff.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def layers_with(verdict, report):
    return [layer["layer"] for layer in report["layers"] if layer["verdict"] == verdict]


def test_every_kind_is_judged_and_passes(found, folder, program):
    assert [it["verdict"] for it in found["healthy"]] == ["rounding"] * 3, found["healthy"]
    names = layers_with("rounding", program.report("check", folder / "healthy.2.h5"))
    assert set(KINDS.split()) <= set(names)


def test_a_meeting_leaves_no_keys_in_the_store(found):
    assert sorted(found["healthy"][0]["keys"]) == [f"firstdiff/uses/{rank}" for rank in RANKS]


def test_data_parallel_training_passes_with_the_same_bits(found):
    for rank in found["training"]:
        assert (rank["verdict"], rank["bits"]) == ("rounding", rank["alone"]), rank["report"]


def test_a_replay_takes_a_collective_from_the_bundle(found, folder, program):
    report = program.replay(folder / "training.0.h5")
    reused = [layer["layer"] for layer in report["layers"] if not layer["judged"]]
    assert report["verdict"] == "identical"
    assert any(name.endswith("backward/all_reduce") for name in reused)
    assert all(any(kind in name for kind in KINDS.split()) for name in reused)


def test_the_rank_whose_result_is_off_is_blamed(found, folder, program):
    reports = [program.report("check", folder / f"spoiled.{rank}.h5", status=1) for rank in RANKS]
    assert [layers_with("wrong", report) for report in reports] == [
        ["all_reduce#2", "all_reduce#3"],
        ["all_reduce#2"],
        ["all_reduce", "all_reduce#2", "broadcast", "all_reduce#6"],
    ]
    assert reports[2]["first_divergence"]["index"] == [5]
    assert "the ranks' results differ" in found["spoiled"][0]["report"]
    assert "window 3 of 3" in found["spoiled"][2]["report"]


def test_a_rank_without_firstdiff_holds_nobody_up(found):
    assert [it["total"] for it in found["absent"]] == [[9] * 4] * 3
    for rank in found["absent"][:2]:
        assert "3 of 3 layers could not be run or judged" in rank["report"]


def test_a_call_that_a_rank_cannot_yet_reach_is_not_waited_for(found):
    for rank in found["crossed"]:
        assert (rank["verdict"], rank["total"]) == ("incomplete", [3] * 4)
        assert "unseen write" not in rank["report"]
    assert "does not judge this kind" in found["crossed"][0]["report"]


def not_judged(rank):
    return "\n".join(rank["summary"]["coverage"]["not_judged"])


def test_watch_passes_training_and_says_what_its_sample_left_out(found, folder):
    for rank in found["watched"]:
        assert (rank["verdict"], rank["bits"]) == ("rounding", rank["alone"]), rank["report"]
        assert "the rest of a large all_reduce" in not_judged(rank)
        assert "some calls of all_reduce" in not_judged(rank)
    assert not list(folder.glob("watched*.h5"))


def test_watch_can_judge_every_call(found):
    for rank in found["watched_fully"]:
        assert (rank["verdict"], not_judged(rank)) == ("rounding", "")


def test_watch_keeps_a_late_fault_on_its_rank_alone(found, folder, program):
    assert [it["verdict"] for it in found["late_fault"]] == ["rounding", "rounding", "wrong"]
    first = program.report("check", folder / "late_fault.2.h5", status=1)["first_divergence"]
    assert (first["step"], first["rank"]) == (7, 2)
    assert first["layer"].endswith("backward/all_reduce")
    assert "another rank is no longer being watched" in not_judged(found["late_fault"][0])


def test_operands_that_may_still_be_written_prove_no_fault(found):
    assert found["chained"][2]["verdict"] == "rounding"
    assert "an earlier collective may have been writing" in not_judged(found["chained"][2])


def passes(result, terms, reduction="sum", factors=None, results=()):
    given = {"given": [list(terms)], "results": [list(results)], "reduction": reduction}
    given.update(factors=factors or [1.0] * len(terms), rank=0, window=[0, 1], unsettled=False)
    case = SimpleNamespace(given=given, results=[result])
    return fits(result, RULES["collective::all_reduce"](case)[0])


def in_a_ring(terms):
    return sum(terms[1:], terms[0])


def in_a_tree(terms):
    half = len(terms) // 2
    return in_a_tree(terms[:half]) + in_a_tree(terms[half:]) if half else terms[0]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("ranks", [2, 7, 64])
@pytest.mark.parametrize("add", [in_a_ring, in_a_tree])
def test_a_sum_may_be_rounded_in_any_order(dtype, ranks, add):
    torch.manual_seed(0)
    sizes = torch.logspace(-8, 4.2, 2000)  # From float16's underflow to its overflow.
    terms = (torch.randn(ranks, 2000) * sizes).to(dtype)
    assert passes(add(terms), terms)
    assert passes(add(terms) / ranks, terms, "avg")
    assert passes(add(terms * torch.tensor(1 / ranks, dtype=dtype)), terms, "avg")
    factors = torch.rand(ranks, 1, dtype=torch.float64)
    assert passes(add(terms * factors.to(dtype)), terms, "premul_sum", factors.flatten().tolist())
    assert not passes(add(terms), terms, "avg")
    assert not passes(add(terms[: ranks // 2]), terms)


def test_of_two_results_within_rounding_the_nearer_is_right():
    terms = torch.tensor([[1.0], [2.0**-26]])
    right, off = terms[0], terms[0] - 2.0**-24
    assert passes(off, terms)
    assert passes(right, terms, results=[off, right])
    assert not passes(off, terms, results=[off, right])
