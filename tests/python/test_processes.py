"""`record` and `watch` as commands: every process of a program, one report, and the exit status."""

import json
import os
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

import firstdiff
from firstdiff.launch.results.bundles import arrange
from firstdiff.launch.results.places import Places
from firstdiff.launch.results.process import Process

PYTHON = sys.executable
PACKAGES = str(Path(firstdiff.__file__).parents[1])
FAULTY_TORCH = Path(__file__).with_name("faulty_torch") / "sitecustomize.py"

# Rank 1 has a faulty erfinv, which it meets in step 2. It stops torchrun once the bundle is there,
# while rank 0 waits in a collective.
RANKS = """
import os, pathlib, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())
for step in range(4):
    y = model(torch.ones(2, 4)).detach()
    y = y.erfinv() if step == 2 else y
    dist.all_reduce(y)
if dist.get_rank() == 0:
    dist.barrier()
while not pathlib.Path("b.h5").exists():
    time.sleep(0.01)
os.kill(os.getppid(), 15)
time.sleep(600)
"""

FAMILY = """
import multiprocessing, os, torch

def compute(name):
    if name == "cos":
        dist = torch.distributed
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        dist.destroy_process_group()
    if name:
        getattr(torch.ones(3), name)()

def collate(rows):
    assert torch._C._len_torch_dispatch_stack() == 0
    return torch.ones(2).tanh()

if __name__ == "__main__":
    torch.ones(3)
    for method, name in [("fork", "sin"), ("spawn", "cos"), ("forkserver", "exp"), ("fork", "")]:
        child = multiprocessing.get_context(method).Process(target=compute, args=[name])
        child.start()
        child.join()
    if os.fork() == 0:
        compute("neg")
        os._exit(0)
    os.wait()
    for method in ("fork", "spawn"):
        for batch in torch.utils.data.DataLoader(
            range(2), 2, num_workers=1, collate_fn=collate, multiprocessing_context=method
        ):
            batch.sqrt()
"""

COUNTS_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
print(flush=True)
while signal.sigwait([signal.SIGINT, signal.SIGTERM]) == signal.SIGINT:
    print("interrupted", flush=True)
sys.exit(7)
"""


@pytest.fixture(autouse=True)
def surroundings(program, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", PACKAGES)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def start(command, *words, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    words = [PYTHON, "-m", "firstdiff", command, "-o", "b.h5", *words]
    return subprocess.Popen(words, text=True, **pipes, **options)


def run(*words, status=0):
    """Returns the output and the errors."""
    with start(*words) as job:
        try:
            output, errors = job.communicate(timeout=300)
        finally:
            job.kill()
    assert job.returncode == status, errors
    return output, errors


def report_of(command, *words, status=0):
    output, errors = run(command, "--json", "-", *words, status=status)
    return json.loads(output), errors


def files():
    return sorted(path.name for path in Path().iterdir() if path.suffix != ".py")


def test_a_fault_in_one_rank_is_named_while_the_job_runs(program, monkeypatch, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    planting = f"if os.environ.get('RANK') == '1': exec({FAULTY_TORCH.read_text()!r})"
    (site / "sitecustomize.py").write_text(f"import os\n{planting}")
    monkeypatch.setenv("PYTHONPATH", f"{site}:{PACKAGES}")
    Path("ranks.py").write_text(RANKS)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    report, errors = report_of("watch", *torchrun, *rendezvous, "ranks.py", status=1)
    first = report["first_divergence"]
    assert (first["rank"], first["step"], first["layer"]) == (1, 2, "erfinv")
    assert "firstdiff: rank 1, step 2, erfinv: wrong (b.h5). The program goes on." in errors
    assert "First finding: rank 1, step 2, erfinv" in errors
    # Both ranks ended by SIGTERM, and rank 0 was in a collective then.
    bundles = [(it["rank"], it["bundle"]) for it in report["processes"]]
    assert (bundles, report["coverage"]["not_covered"]) == ([(0, None), (1, "b.h5")], [])
    assert files() == ["b.h5"]
    assert program.report("check", "b.h5", status=1)["verdict"] == "wrong"


def test_children_are_recorded_and_data_loaders_are_not(program):
    Path("family.py").write_text(FAMILY)
    report, errors = report_of("record", "--fail-on", "precision", "family.py")
    assert report["verdict"] == "rounding", errors
    bundles = [it["bundle"] for it in report["processes"]]
    assert (bundles[0], sorted(bundles)) == ("b.h5", files())
    last = [program.report("inspect", bundle)["layers"][-1]["layer"] for bundle in bundles]
    assert last == ["cos", "sqrt#2", "sin", "exp", "neg"]
    assert [it["rank"] for it in report["processes"]] == [0, None, None, None, None]


def test_a_watch_follows_a_shell_into_a_python_without_firstdiff(tmp_path_factory, monkeypatch):
    other = tmp_path_factory.mktemp("other")
    venv.create(other, symlinks=True)
    borrowed = [entry for entry in sys.path if entry.endswith("site-packages")]
    next(other.glob("lib/*/site-packages")).joinpath("torch.pth").write_text("\n".join(borrowed))
    Path("job.py").write_text(
        "import os, torch, firstdiff\n"
        "if os.fork() == 0:\n"
        "    os.kill(os.getpid(), 9)\n"
        "os.wait()\n"
        "with firstdiff.record('own.h5', quiet=True) as own:\n"
        "    torch.ones(3).lgamma()\n"
        "assert own.verdict == 'rounding', own.report\n"
        "os.chdir('/')\n"
        "torch.ones(3).neg().sqrt()\n"
    )
    monkeypatch.delenv("PYTHONPATH")
    launcher = (
        f"import sys; sys.path.append({PACKAGES!r}); import firstdiff.__main__ as m; m.main()"
    )
    words = [
        "watch",
        "-o",
        "b.h5",
        "--json",
        "r.json",
        "--",
        "sh",
        "-c",
        f"{other}/bin/python job.py",
    ]
    done = subprocess.run([PYTHON, "-c", launcher, *words], capture_output=True, text=True)
    assert (done.returncode, files()) == (1, ["b.h5", "own.h5", "r.json"]), done.stderr
    report = json.loads(Path("r.json").read_text())
    assert (report["first_nan"]["layer"], report["first_nan"]["source"]) == ("sqrt", "job.py:9")
    assert report["coverage"]["calls"] == 5  # None of them is the inner recording's referee's.
    (gap,) = report["coverage"]["not_covered"]
    assert gap.endswith("ended without a summary")
    assert gap in done.stderr


def test_a_healthy_watch_leaves_nothing():
    Path("healthy.py").write_text(
        "import sys, torch\nprint(sys.argv[1:], torch.ones(2).exp().dim())"
    )
    output, errors = run("watch", "-m", "healthy", "--force", "-o", "--")
    assert output == "['--force', '-o', '--'] 1\n"
    assert "Not covered" not in errors
    assert set(files()) <= {"__pycache__"}


def test_steps_are_reported_as_soon_as_they_are_recorded():
    Path("job.py").write_text(
        "import torch\n"
        "model = torch.nn.Sequential(torch.nn.Linear(2, 2))\n"
        "for _ in range(3):\n"
        "    model(torch.ones(2))\n"
        "input()\n"
    )
    with start("record", "--steps", "1:2", "--json", "-", "job.py") as job:
        assert "rounding (b.h5). Its steps are recorded" in job.stderr.readline()
        assert "b.h5" in files()
        job.terminate()
        report = json.load(job.stdout)
    assert (job.returncode, report["verdict"], files()) == (-signal.SIGTERM, "rounding", ["b.h5"])


def test_work_that_a_recording_lost_is_no_pass():
    Path("job.py").write_text(
        "import os, subprocess, sys\n"
        "unreached = subprocess.Popen([sys.executable, '-I', '-c', 'import torch'])\n"
        "import torch\n"
        "torch.ones(3)\n"
        "if os.fork() == 0:\n"
        "    torch.ones(3).exp()\n"
        "    os.kill(os.getpid(), 9)\n"
        "os.wait(), os.wait()\n"
    )
    report, errors = report_of("record", "--fail-on", "wrong", "job.py", status=125)
    assert [it["verdict"] for it in report["processes"]] == ["rounding", "incomplete"]
    assert (report["verdict"], files()) == ("incomplete", ["b.h5", "b.process2.h5"])
    assert "ended without a summary" in errors
    assert "loaded PyTorch without firstdiff" in errors


@pytest.mark.parametrize(
    ("words", "code", "status"),
    [
        (["watch"], "pass", 125),
        (["watch"], "exit(3)", 3),
        (["watch"], "import os; os.kill(os.getpid(), 15)", -15),
        (["record"], "pass", 0),
        (["record", "--fail-on", "wrong"], "pass", 125),
        (["record", "--fail-on", "wrong"], "exit(3)", 3),
    ],
)
def test_the_status_of_a_program_without_pytorch(words, code, status):
    report, _ = report_of(*words, "--", PYTHON, "-c", code, status=status)
    assert (report["verdict"], files()) == ("incomplete", ["b.h5"] * (words[0] == "record"))


def test_a_python_without_pytorch_imports_nothing_of_ours_and_keeps_its_site(monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("NAME = 'theirs'")
    monkeypatch.setenv("PYTHONPATH", f"site:{PACKAGES}")
    code = "import sys, sitecustomize as s; print(s.NAME, sys.path, 'firstdiff' in sys.modules)"
    alone = subprocess.run([PYTHON, "-c", code], capture_output=True, text=True, check=True)
    assert run("watch", "--", PYTHON, "-c", code, status=125)[0] == alone.stdout


def test_each_signal_reaches_the_program_once():
    with start("watch", "--", PYTHON, "-c", COUNTS_SIGNALS, start_new_session=True) as job:
        job.stdout.readline()
        for send in (os.kill, os.killpg):
            send(job.pid, signal.SIGINT)
            assert job.stdout.readline() == "interrupted\n"
        job.terminate()
        assert (job.wait(), job.stdout.read()) == (7, "")


def test_a_job_that_is_killed_outright_leaves_its_bundle(program):
    Path("job.py").write_text("import torch\ntorch.ones(3).exp()\nprint(flush=True)\ninput()")
    with start("record", "job.py", start_new_session=True) as job:
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGKILL)
        assert "Verdict of the run: incomplete" in job.stderr.read()
    assert files() == ["b.h5"]
    assert program.report("check", "b.h5", status=125)["layers"][0]["layer"] == "ones"


@pytest.mark.parametrize(
    ("existing", "words", "message"),
    [
        ("b.h5", ["job.py"], "b.h5 exists"),
        ("b.rank3.h5", ["job.py"], "b.rank3.h5 exists"),
        ("other.py", ["--json", "other.py", "job.py"], "not a report"),
        ("data", ["--json", "data", "job.py", "data"], "which the program needs"),
        ("data", ["--json", "b.h5", "job.py"], "the same file"),
        ("data", ["-o", "nowhere/b.h5", "job.py"], "folder does not exist"),
        ("data", ["--steps", "soon", "job.py"], "soon"),
        ("data", ["--stack", "nowhere", "job.py"], "nowhere"),
        ("data", ["--", "no-such-command"], "no command"),
        ("data", ["-m"], "say what to run"),
    ],
)
def test_bad_usage_is_refused_before_the_program_starts(existing, words, message):
    Path("job.py").write_text("print('started')")
    Path(existing).write_text("kept")
    output, errors = run("record", *words, status=2)
    assert (output, Path(existing).read_text()) == ("", "kept")
    assert message in errors
    assert set(files()) <= {existing}


def with_bundle(places, rank, kind=None, found_at=None, **finding):
    process = Process(rank + 1, 0, places.provisional(), rank)
    process.summary = {kind: finding, "found_at": found_at}
    process.bundle = process.provisional
    process.bundle.write_text(f"rank {rank}")
    return process


def contents():
    return {name: Path(name).read_text() for name in files()}


def test_the_first_finding_takes_the_name_from_a_later_one():
    places, processes = Places(Path("b.h5")), []
    for rank, (kind, step, cause, found_at, is_first) in enumerate(
        [
            (None, None, None, None, True),
            ("first_divergence", 10, None, 1.0, True),
            ("first_nan", 9, "input", 2.0, True),
            ("first_nan", 9, "mathematics", 4.0, True),
            ("first_divergence", 9, None, 3.0, True),
            ("first_nan", 9, "kernel", 5.0, False),
        ]
    ):
        processes.append(with_bundle(places, rank, kind, found_at, step=step, cause=cause))
        arrange(places, processes)
        assert (contents()["b.h5"] == f"rank {rank}") == is_first
    beside = {f"b.rank{rank}.h5": f"rank {rank}" for rank in (0, 1, 2, 3, 5)}
    assert contents() == {"b.h5": "rank 4", **beside}


def test_nodes_replace_an_earlier_run_but_not_each_other():
    for name in ("b.h5", "b.rank1.h5"):
        Path(name).write_text("earlier")
        os.utime(name, (0, time.time() - 60))
    nodes = [Places(Path("b.h5")) for _ in range(4)]
    arrange(nodes[0], [with_bundle(nodes[0], 1)])
    assert contents() == {"b.h5": "earlier", "b.rank1.h5": "rank 1"}
    for places, rank in zip(nodes[1:], (2, 0, 1), strict=True):
        arrange(places, [with_bundle(places, rank, "first_nan", 1.0, step=0)])
    assert contents() == {
        "b.h5": "rank 2",
        "b.rank0.h5": "rank 0",
        "b.rank1.h5": "rank 1",
        "b.rank1-2.h5": "rank 1",
    }
