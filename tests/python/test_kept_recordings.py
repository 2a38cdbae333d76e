"""Whatever ends a recording early, the bundle is kept and the script goes on."""

import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import firstdiff

# It says when it has done some work, and then waits.
JOB = """
import os, signal, sys, torch
if sys.argv[1] == "handles":
    signal.signal(signal.SIGTERM, lambda *_: None)
x = torch.ones(4)
for _ in range(10):
    x = x + 1
print(os.getpid(), flush=True)
sys.stdin.readline()
"""

UNDER_A_SIZE_LIMIT = """
import resource, sys, torch, firstdiff
resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))
with firstdiff.record("b.h5") as recording:
    for _ in range(2000):
        torch.rand(int(sys.argv[1]))
print(recording.verdict)
"""


def recorder_of(parent):
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_child = f"\nPPid:\t{parent}\n" in (process / "status").read_text()
            if is_child and b"--recorder" in (process / "cmdline").read_bytes():
                return int(process.name)
        except OSError:
            continue
    raise AssertionError("there is no recorder")


def script_of(job):
    """Waits until the script has done its work."""
    return int(job.stdout.readline())


def wait_for(path):
    deadline = time.monotonic() + 120
    while not Path(path).exists():
        assert time.monotonic() < deadline, f"{path} did not appear"
        time.sleep(0.01)


def add_ten_times(x):
    for _ in range(10):
        x = x + 1
    return x


def kept_layers(program, cause):
    """How many are judged in b.h5, which must end in one that is missing."""
    report = program.report("check", "b.h5", status=125)
    *kept, last = [row["verdict"] for row in report["layers"]]
    assert (set(kept), last) == ({"rounding"}, "incomplete")
    assert cause in " ".join(report["notes"])
    return len(kept)


@pytest.mark.parametrize("name", ["TERM", "HUP", "INT", "USR1", "USR2", "XCPU"])
def test_a_signal_finishes_the_bundle_at_once(program, name):
    number = signal.Signals[f"SIG{name}"]
    before = signal.signal(number, lambda *_: None)  # An ignored one would be inherited.
    try:
        with firstdiff.record("b.h5") as recording:
            x = add_ten_times(torch.ones(4))
            os.kill(recorder_of(os.getpid()), number)
            wait_for("b.h5")
            x = add_ten_times(x)
    finally:
        signal.signal(number, before)
    assert (x.tolist(), recording.verdict) == ([21] * 4, "incomplete")
    assert kept_layers(program, f"signal {int(number)}") in (10, 11)


@pytest.mark.parametrize("script", ["handles", "dies"])
def test_a_job_that_is_ended_leaves_its_bundle(program, script):
    Path("job.py").write_text(JOB)
    words = [sys.executable, "-m", "firstdiff", "record", "-o", "b.h5", "job.py", script]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        for process in (recorder_of(script_of(job)), job.pid):
            os.kill(process, signal.SIGTERM)
        wait_for("b.h5")
        job.kill()
    assert kept_layers(program, "") in (10, 11)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGSEGV, signal.SIGABRT])
def test_a_script_dies_only_once_its_bundle_is_there(program, number):
    """A container ends with its first process."""
    Path("job.py").write_text(JOB)
    words = [sys.executable, "-m", "firstdiff", "record", "-o", "b.h5", "job.py", "dies"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(words, **pipes) as job:
        recorder = recorder_of(script_of(job))
        os.kill(recorder, signal.SIGSTOP)
        job.send_signal(number)
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                job.wait(0.5)
        finally:
            os.kill(recorder, signal.SIGCONT)
        assert (job.wait(), Path("b.h5").exists()) == (-number, True)
        assert b"Wrote b.h5" in job.stderr.read()
    assert kept_layers(program, "") in (10, 11)


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_the_end_of_a_forked_child_is_not_the_scripts(program):
    with firstdiff.record("b.h5", quiet=True) as recording:
        for _ in range(5):
            child = multiprocessing.get_context("fork").Process(target=signal.pause)
            child.start()
            child.terminate()
            child.join()
            add_ten_times(torch.ones(4))
    assert (child.exitcode, recording.verdict) == (-signal.SIGTERM, "rounding")


def test_the_bundle_does_not_replace_the_script(program):
    Path("job.py").write_text(JOB)
    words = [sys.executable, "-m", "firstdiff", "record", "--force", "-o", "./job.py", "job.py"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, Path("job.py").read_text()) == (2, JOB)
    assert "would replace job.py" in done.stderr


@pytest.mark.parametrize("elements", [1, 20_000])
def test_a_size_limit_keeps_what_fits(program, elements):
    words = [sys.executable, "-c", UNDER_A_SIZE_LIMIT, str(elements)]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert done.stdout == "incomplete\n"
    assert kept_layers(program, "file size limit") >= 5


def test_an_error_in_the_recorder_keeps_the_layers_before_it(program):
    with firstdiff.record("b.h5") as recording:
        x = add_ten_times(torch.ones(4))
        recording._connection.session.notice({"stack": '{"stack": "what nothing expects"}'})
        x = add_ten_times(x)
    assert (x.tolist(), recording.verdict) == ([21] * 4, "incomplete")
    assert kept_layers(program, "'stack' should be an object") == 11


@pytest.mark.parametrize("mishap", ["folder gone", "name taken"])
def test_a_bundle_that_loses_its_place_is_saved_elsewhere(program, mishap):
    target = Path("out/run/b.h5")
    target.parent.mkdir(parents=True)
    with firstdiff.record(target) as recording:
        x = add_ten_times(torch.ones(4))
        if mishap == "folder gone":
            shutil.rmtree("out")
        else:
            target.write_text("another's")
        add_ten_times(x)
    assert recording.verdict == "incomplete"
    saved = Path(re.search(r"Wrote (.*) \(full", recording.report)[1])
    assert len(program.report("check", saved)["layers"]) == 21
    if mishap == "folder gone":
        assert (saved.parent.parent, saved.parent.stat().st_mode & 0o777) == (Path.cwd(), 0o700)
    else:
        assert target.read_text() == "another's"
        assert sorted(target.parent.iterdir()) == sorted([target, saved.relative_to(Path.cwd())])


@pytest.mark.slow
def test_a_description_may_pass_256_mib(program):
    """A long name gets there with few operators."""
    model = torch.nn.Sequential()
    model.add_module("m" * 500_000, torch.nn.ReLU())
    x = torch.ones(4)
    with firstdiff.record("b.h5", model, quiet=True) as recording:
        for _ in range(280):
            x = model(x)
    assert recording.verdict == "rounding"
    assert "no fault in 280 layers" in program.run("check", "b.h5")
