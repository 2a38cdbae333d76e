"""firstdiff matrix --slurm, against the real Slurm of scripts/with_slurm."""

import json
import shlex
import subprocess

import pytest
from matrix_tools import LIBRARIES, notes_by, play_gpus, results_by
from model_tools import PROGRAM, ROOT
from strict_stacks import CONV, MATMUL, bundle_of, needs_cuda

pytestmark = pytest.mark.slow

# Slurm runs a task prolog on the node, and obeys the lines that it prints.
PROLOG = """#!/bin/bash
echo print Welcome to the cluster
case $SLURMD_NODENAME in
{cases}
esac
"""
# The node's slurmd, and everything from the task up to its slurmstepd.
DIES = """
    victims=$(cat "$SLURM_FOLDER/$SLURMD_NODENAME.pid")
    for ((pid = PPID; pid > 1; pid = $(cut -d ' ' -f 4 /proc/$pid/stat))); do victims+=" $pid"; done
    kill -KILL $victims
    touch died
"""


def on_cluster(firstdiff, nodes, script, **cases):
    """In `script`, `matrix NAME ...` writes NAME.json and NAME.txt. `cases` run on the nodes."""
    prolog = firstdiff.folder / "prolog"
    branches = "\n".join(f"{node}) {commands} ;;" for node, commands in cases.items())
    prolog.write_text(PROLOG.format(cases=branches))
    prolog.chmod(0o755)
    command = shlex.join(
        [str(PROGRAM), "matrix", "b.h5", "--slurm", f"--srun=--task-prolog={prolog}"]
    )
    start = f'matrix() {{ {command} "${{@:2}}" --json $1.json >$1.txt 2>&1; echo $? >$1.exit; }}\n'
    done = subprocess.run(
        [ROOT / "scripts/with_slurm", str(nodes), "bash", "-c", start + script],
        cwd=firstdiff.folder,
        capture_output=True,
        text=True,
        timeout=300,
    )
    if done.returncode == 77:
        pytest.skip(f"no Slurm: {done.stderr.strip()}")
    assert done.returncode == 0, done.stderr
    return done.stdout


def outcome(firstdiff, name, status):
    text = (firstdiff.folder / f"{name}.txt").read_text()
    assert int((firstdiff.folder / f"{name}.exit").read_text()) == status, text
    return text, None if status == 2 else json.loads(
        (firstdiff.folder / f"{name}.json").read_text()
    )


@needs_cuda
def test_a_bad_card_is_found_while_a_node_dies(firstdiff, monkeypatch):
    bundle_of(firstdiff, [CONV, MATMUL])
    play_gpus(firstdiff, monkeypatch, 2)
    # The controller would mark the node by itself, but only after SlurmdTimeout.
    script = f"""
        matrix all {shlex.join(map(str, LIBRARIES))} &
        until [[ -e died || -e all.exit ]]; do sleep 0.1; done
        scontrol update nodename=n3 state=down reason='not responding'
        wait
    """
    on_cluster(
        firstdiff,
        4,
        script,
        n2="echo export FIRSTDIFF_STANDIN_ERRATIC=1",
        n3=DIES,
        n4="echo export FIRSTDIFF_STANDIN_GPUS=1",
    )
    text, report = outcome(firstdiff, "all", 1)
    assert "n2 cuda:1: unstable, on that card alone: hardware suspected" in text
    assert "Next: firstdiff doctor --device cuda:1, on n2" in text
    assert "Verdict: unstable (4 good, 1 bad, 2 skipped)" in text
    notes = notes_by("node", report)
    assert notes["n3"].startswith("no result: srun")
    assert notes["n4"] == "Slurm lists 2 GPUs, and the task found 1"


def test_nodes_that_give_no_result_are_listed(firstdiff):
    firstdiff.capture("b.h5")
    (firstdiff.folder / "empty").mkdir()
    (firstdiff.folder / "other").mkdir()
    firstdiff.capture("other/b.h5", "--seed", "7")
    script = """
        scontrol update nodename=n4 state=drain reason=fan
        matrix hung --device cpu --nodes n2 --node-timeout 1 &
        matrix some --device cpu --nodes 'n[1,4,9]' --repeat 2 --srun=--label
        matrix missing --device cpu --nodes n1 --srun=--chdir=empty
        matrix other --device cpu --nodes n3 --srun=--chdir=other
        matrix nowhere --partition gpu
        wait
        squeue --noheader --states=running,pending
    """
    assert on_cluster(firstdiff, 4, script, n2="sleep 200") == ""
    some = outcome(firstdiff, "some", 125)[1]
    assert notes_by("node", some) == {
        "n4": "Slurm lists the node as drained (fan)",
        "n9": "Slurm has no such node",
    }
    assert (some["cells"][0]["result"], some["cells"][0]["options"]) == ("good", ["--repeat 2"])
    assert "after 1 s (--node-timeout)" in outcome(firstdiff, "hung", 125)[0]
    assert "no result: firstdiff: " in outcome(firstdiff, "missing", 125)[0]
    assert "the node has another bundle" in outcome(firstdiff, "other", 125)[0]
    assert "no node in the partition 'gpu'" in outcome(firstdiff, "nowhere", 2)[0]


def test_within_a_job_it_takes_the_nodes_of_that(firstdiff):
    firstdiff.capture("b.h5")
    script = "export -f matrix; salloc --nodelist='n[2-3]' -N2 bash -c 'matrix job --device cpu'"
    on_cluster(firstdiff, 3, script)
    assert results_by("node", outcome(firstdiff, "job", 0)[1]) == {"n2": "good", "n3": "good"}


@needs_cuda
def test_within_a_job_a_missing_gpu_is_no_pass(firstdiff, monkeypatch):
    bundle_of(firstdiff, [MATMUL])
    play_gpus(firstdiff, monkeypatch, 1)
    inner = shlex.quote(f"matrix job {shlex.join(map(str, LIBRARIES))}")
    on_cluster(firstdiff, 1, f"export -f matrix; salloc -N1 --gres=gpu:2 bash -c {inner}")
    assert "Slurm lists 2 GPUs, and the task found 1" in outcome(firstdiff, "job", 125)[0]


# Like Slurm with real cards, it shows a task only those of its step.
ITS_CARDS = "echo export FIRSTDIFF_STANDIN_GPUS=$SLURM_GPUS_ON_NODE"


@needs_cuda
def test_within_a_job_every_gpu_of_the_job_is_tested(firstdiff, monkeypatch):
    bundle_of(firstdiff, [MATMUL])
    play_gpus(firstdiff, monkeypatch, 2)
    jobs = {"per_task": "-N1 -n2 --gpus-per-task=1", "in_all": "-N2 --gpus=3"}
    script = "export -f matrix\n"
    for name, request in jobs.items():
        inner = shlex.quote(f"matrix {name} {shlex.join(map(str, LIBRARIES))}")
        script += f"salloc {request} bash -c {inner}\n"
    on_cluster(firstdiff, 2, script, n1=ITS_CARDS, n2=ITS_CARDS)
    assert "2 good" in outcome(firstdiff, "per_task", 0)[0]
    text, report = outcome(firstdiff, "in_all", 0)
    assert "3 good" in text
    assert any("holds 1 of the 2 GPUs" in note for note in report["notes"])


def test_reserved_nodes_are_not_waited_for(firstdiff):
    firstdiff.capture("b.h5")
    script = """
        reserve() { scontrol create reservation users=root starttime=now duration=10 "$@"; }
        reserve reservationname=repair nodes=n1 flags=maint
        reserve reservationname=course nodes=n2
        until [[ $(sinfo --noheader --format=%T) != *idle* ]]; do sleep 0.1; done
        matrix outside --device cpu --node-timeout 20
        matrix inside --device cpu --nodes n1 --srun=--reservation=repair
        scontrol update partitionname=all state=down
        matrix closed --device cpu --nodes n1 --srun=--reservation=repair --node-timeout 20
    """
    on_cluster(firstdiff, 2, script)
    assert notes_by("node", outcome(firstdiff, "outside", 125)[1]) == {
        "n1": "Slurm lists the node as maint",
        "n2": "Slurm lists the node as reserved",
    }
    assert results_by("node", outcome(firstdiff, "inside", 0)[1]) == {"n1": "good"}
    assert "the partition all as down" in outcome(firstdiff, "closed", 125)[0]
