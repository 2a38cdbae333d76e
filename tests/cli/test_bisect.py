"""firstdiff bisect, over stacks whose GPU the CPU stands in for (see faulty_main.cpp)."""

import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from model_tools import PROGRAM
from stack_tools import make_stack
from strict_stacks import needs_cuda

FAULT = "element conv2 70"
INDEX = [0, 0, 2, 6]


def from_minor(first, fault=FAULT):
    return f"cuDNN 9.@({'|'.join(map(str, range(first, 30)))}).*:{fault}"


@pytest.fixture(autouse=True)
def bundle(firstdiff, small_input, monkeypatch):
    monkeypatch.setenv("FIRSTDIFF_CACHE", str(firstdiff.folder / "cache"))
    return firstdiff.capture("b.h5")


def stacks(firstdiff, minors):
    """Shuffled, and named so that only their versions give the order."""
    names = [make_stack(firstdiff.folder / f"v{minor}", f"9.{minor}.0").name for minor in minors]
    return random.Random(0).sample(names, len(names))


def bisect(firstdiff, names, fault, *words, status=0, bundle="b.h5"):
    return firstdiff.report("bisect", bundle, *names, *words, fault=fault, status=status)


def results(report):
    return {stack["name"]: stack["result"] for stack in report["stacks"]}


def test_it_names_the_stacks_the_layer_and_the_library(firstdiff):
    names = stacks(firstdiff, [1, 2, 9, 10, 11])
    text = firstdiff.run("bisect", "b.h5", *names, "--markdown", "b.md", fault=from_minor(10))
    for line in (
        "Last good:  v9  (cuDNN 9.9.0  cuBLAS 13.0.0)",
        "First bad:  v10  (cuDNN 9.10.0  cuBLAS 13.0.0)",
        f"Fault:      wrong at layer conv2, element {INDEX}",
        "Culprit:    cuDNN\n",
    ):
        assert line in text
        assert line in (firstdiff.folder / "b.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "unusable"), [(2, (8, 9)), (7, (1, 16)), (12, (9, 13)), (16, (5, 9)), (9, (8, 10))]
)
def test_sixteen_stacks_with_two_unusable_take_at_most_eight_runs(firstdiff, first, unusable):
    rules = f"cuDNN 9.{unusable[0]}.*:no_stack;cuDNN 9.{unusable[1]}.*:unsupported conv1;"
    # The second runs no conv1, and so cannot be called good, nor show the fault.
    report = bisect(firstdiff, stacks(firstdiff, range(1, 17)), rules + from_minor(first))
    last = first - 2 if first - 1 in unusable else first - 1
    assert (report["last_good"], report["first_bad"]) == (f"v{last}", f"v{first}")
    assert report["skipped_between"] == [f"v{minor}" for minor in range(last + 1, first)]
    assert report["runs"] <= 8
    assert report["runs"] == sum(result != "untried" for result in results(report).values())


@pytest.mark.slow
@pytest.mark.parametrize("keep", ["full", "digest"])
def test_a_bundle_from_the_bad_end_gives_the_same_answer(firstdiff, keep):
    fault = "half_nan conv2 3"
    bad = firstdiff.capture("bad.h5", "--keep", keep, fault=fault)
    report = bisect(firstdiff, stacks(firstdiff, range(1, 5)), from_minor(3, fault), bundle=bad)
    assert (report["last_good"], report["first_bad"], report["layer"]) == ("v2", "v3", "conv2")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "culprits", "sentence"),
    [
        ("cuDNN 9.2.*", ["cuDNN"], "cuDNN\n"),
        ("*cuBLAS 13.1.*", ["cuBLAS"], "cuBLAS\n"),
        ("@(cuDNN 9.2.*|*cuBLAS 13.1.*)", ["cuDNN", "cuBLAS"], "cuDNN, and by itself also cuBLAS"),
        ("cuDNN 9.2.0 cuBLAS 13.1.0", [], "no library by itself"),
        ("cuDNN 9.2.0 cuBLAS 13.0.0:no_stack;cuDNN 9.2.*", [], "not known"),
        ("cuDNN 9.2.0 cuBLAS 13.0.0:element conv1 0;cuDNN 9.2.*", [], "not known"),
        ("cuDNN 9.2.0 cuBLAS 13.0.0:abort conv2;*cuBLAS 13.1.*", ["cuBLAS"], "cuBLAS\n"),
    ],
)
def test_one_library_is_swapped_at_a_time(firstdiff, pattern, culprits, sentence):
    make_stack(firstdiff.folder / "old", "9.1.0", "13.0.0")
    make_stack(firstdiff.folder / "new", "9.2.0", "13.1.0")
    fault = f"{pattern}:{FAULT}"
    assert bisect(firstdiff, ["new", "old"], fault)["culprits"] == culprits
    assert f"Culprit:    {sentence}" in firstdiff.run("bisect", "b.h5", "new", "old", fault=fault)


def test_a_crash_makes_a_stack_bad(firstdiff):
    report = bisect(firstdiff, stacks(firstdiff, [1, 2, 3]), from_minor(2, "abort relu2"))
    assert (report["first_bad"], report["layer"]) == ("v2", "relu2")
    assert report["stacks"][1]["verdict"] == "crashed"
    assert "signal 6" in report["stacks"][1]["note"]


def test_a_second_fault_is_pointed_out(firstdiff):
    rules = f"cuDNN 9.3.*:element conv1 0;{from_minor(2)}"
    report = bisect(firstdiff, stacks(firstdiff, [1, 2, 3]), rules)
    assert (report["first_bad"], report["layer"]) == ("v2", "conv2")
    assert report["notes"] == ["v3 fails in another way than v2, so there may be two faults"]


def test_fail_on_decides_whether_lost_precision_is_bad(firstdiff):
    names, fault = stacks(firstdiff, [1, 2]), from_minor(2, "tf32 conv1")
    assert bisect(firstdiff, names, fault)["first_bad"] == "v2"
    assert bisect(firstdiff, names, fault, "--fail-on", "wrong", status=125)["first_bad"] is None


def test_a_fault_that_was_mended_is_not_called_a_regression(firstdiff):
    report = bisect(firstdiff, stacks(firstdiff, range(1, 6)), f"cuDNN 9.[12].*:{FAULT}")
    assert (report["last_bad"], report["first_good"], report["first_bad"]) == ("v2", "v3", None)
    assert report["culprits"] == ["cuDNN"]


@pytest.mark.slow
def test_only_all_finds_a_fault_that_comes_and_goes(firstdiff):
    names, fault = stacks(firstdiff, range(1, 6)), f"cuDNN 9.[23].*:{FAULT}"
    text = firstdiff.run("bisect", "b.h5", *names, fault=fault, status=125)
    assert "No answer: every stack that ran is good. --all tries" in text
    report = bisect(firstdiff, names, fault, "--all")
    assert list(results(report).values()) == ["good", "bad", "bad", "good", "good"]
    assert [turn.get("first_bad") or turn["first_good"] for turn in report["turns"]] == ["v2", "v4"]


@pytest.mark.parametrize(
    ("fault", "sentence"), [(FAULT, "every stack that ran is bad"), ("no_stack", "no stack could")]
)
def test_without_a_good_stack_there_is_no_answer(firstdiff, fault, sentence):
    names = stacks(firstdiff, [1, 2, 3])
    assert sentence in firstdiff.run("bisect", "b.h5", *names, fault=f"*:{fault}", status=125)


@pytest.mark.slow
def test_a_stack_that_does_not_load_has_no_place(firstdiff):
    names = stacks(firstdiff, [1, 2, 3])
    (firstdiff.folder / "v2/libcudnn.so.9.2.0").write_bytes(b"")
    text = firstdiff.run("bisect", "b.h5", *names, fault=from_minor(2))
    assert "First bad:  v3" in text
    assert "v2 did not load, and so may belong anywhere" in text
    assert bisect(firstdiff, names, from_minor(2))["unplaced"] == ["v2"]


@pytest.mark.slow
def test_a_stack_that_breaks_pytorch_is_not_replayed_natively_instead(firstdiff, monkeypatch):
    python = firstdiff.folder / "python3"
    python.write_text(f'#!/bin/sh\n[ -z "$FIRSTDIFF_STACK_FILES" ] && exec "{sys.executable}" "$@"')
    python.chmod(0o755)
    monkeypatch.setenv("PATH", str(firstdiff.folder))
    recorded = Path(__file__).with_name("bundles") / "v1_pytorch.h5"
    report = bisect(firstdiff, stacks(firstdiff, [1, 2]), "none:", status=125, bundle=recorded)
    assert ["before it had imported PyTorch" in it["note"] for it in report["stacks"]] == [True] * 2


def interrupt_at_third_stack(firstdiff, names):
    rules = f"cuDNN 9.3.*:hang conv1;{from_minor(3)}"
    process = firstdiff.start("bisect", "b.h5", *names, fault=rules)
    assert any(line.startswith("opened cuDNN 9.3.0") for line in process.stderr)
    process.send_signal(signal.SIGINT)
    output, _ = process.communicate(timeout=60)
    assert process.returncode not in (0, 1)
    assert "First bad" not in output


@pytest.mark.slow
def test_an_interrupted_bisection_resumes_and_a_finished_one_does_not(firstdiff):
    names = stacks(firstdiff, range(1, 6))
    interrupt_at_third_stack(firstdiff, names)
    resumed, afresh = (bisect(firstdiff, names, from_minor(3)) for _ in range(2))
    assert (resumed["resumed"], resumed["runs"], resumed["first_bad"]) == (2, 2, "v3")
    assert (afresh["resumed"], afresh["runs"], afresh["first_bad"]) == (0, 4, "v3")


@pytest.mark.slow
def test_results_for_another_bundle_or_other_options_are_not_resumed(firstdiff):
    names = stacks(firstdiff, range(1, 6))
    interrupt_at_third_stack(firstdiff, names)
    assert bisect(firstdiff, names, from_minor(3), "--repeat", "2")["resumed"] == 0
    firstdiff.capture("b.h5", "--force", "--seed", "7")
    assert bisect(firstdiff, names, from_minor(3))["resumed"] == 0


@pytest.mark.slow
def test_a_stack_whose_files_changed_runs_again(firstdiff):
    names = stacks(firstdiff, range(1, 6))
    interrupt_at_third_stack(firstdiff, names)
    with (firstdiff.folder / "v5/libcudnn.so.9.5.0").open("ab") as library:
        library.write(b"patched")
    report = bisect(firstdiff, names, "none:", status=125)
    assert (report["resumed"], results(report)["v5"]) == (1, "good")


INSTALLER = """\
#!{python}
import sys
from pathlib import Path
sys.path.insert(0, {tests!r})
from stack_tools import make_stack
words = sys.argv[1:]
with open({log!r}, "a") as log:
    print(*words, file=log)
folder = Path(words[words.index("--target" if "pip" in words else "--prefix") + 1])
major, minor = words[-1].split("=")[-1].replace("*", "20").split(".")[:2]
make_stack(folder / "lib", f"{{major}}.{{minor}}.0")
sys.exit(minor == "13")
"""


@pytest.fixture
def installed(firstdiff, monkeypatch):
    """Puts a pip and a micromamba on the path, and gives the specs that they were asked for."""
    log = firstdiff.folder / "installed.log"
    log.touch()
    folder = firstdiff.folder / "bin"
    folder.mkdir()
    for name in ("python3", "micromamba"):
        fields = {"python": sys.executable, "tests": str(Path(__file__).parent), "log": str(log)}
        (folder / name).write_text(INSTALLER.format(**fields))
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.delenv("MAMBA_EXE", raising=False)
    return lambda: [line.split()[-1] for line in log.read_text().splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["nvidia-cudnn-cu13==9.{}.*", "cudnn=9.{}"])
def test_packages_are_announced_and_fetched_once_when_needed(firstdiff, installed, spec):
    names = [spec.format(minor) for minor in range(1, 9)]
    _, said = firstdiff.start("bisect", "b.h5", *names, "--dry-run").communicate()
    assert all(name in said for name in names)
    assert "is downloaded if its turn comes" in said
    assert installed() == []
    for _ in range(2):
        report = bisect(firstdiff, names, from_minor(5))
        assert (report["first_bad"], report["culprits"]) == (spec.format(5), ["cuDNN"])
    assert installed() == [spec.format(minor) for minor in (1, 8, 5, 3, 4)]


@needs_cuda
def test_nothing_is_fetched_for_a_gpu_that_is_not_there(firstdiff, installed, cards, monkeypatch):
    firstdiff.capture(
        "gpu.h5",
        "--device",
        "cuda:0",
        *cards(megabytes=64),
        model=firstdiff.samples / "tiny_linear.json",
    )
    monkeypatch.delenv("LD_LIBRARY_PATH")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    report = firstdiff.report("bisect", "gpu.h5", "cudnn=9.1", "cudnn=9.2", status=125)
    assert all("needs a GPU" in stack["note"] for stack in report["stacks"])
    report = firstdiff.report("matrix", "gpu.h5", "cudnn=9.1", "cudnn=9.2", status=125)
    assert ["not fetched" in cell["note"] for cell in report["cells"]] == [True, True]
    assert installed() == []


def test_a_package_that_cannot_be_fetched_is_skipped_and_not_kept(firstdiff, installed):
    report = bisect(firstdiff, ["cudnn=9.12", "cudnn=9.13", "cudnn=9.14"], from_minor(13))
    assert (report["first_bad"], report["skipped_between"]) == ("cudnn=9.14", ["cudnn=9.13"])
    assert "could not be fetched" in report["stacks"][1]["note"]
    assert not list(firstdiff.folder.glob("cache/stacks/*9.13*/lib"))


def test_a_loose_spec_is_placed_by_the_version_that_it_gave(firstdiff, installed):
    report = bisect(firstdiff, ["cudnn=9.*", "cudnn=9.1", "cudnn=9.2"], from_minor(20))
    assert (report["last_good"], report["first_bad"]) == ("cudnn=9.2", "cudnn=9.*")
    report = bisect(firstdiff, ["cudnn=8.9", "cudnn=9.*", "cudnn=9.1", "cudnn=9.2"], from_minor(20))
    assert (report["last_good"], report["first_bad"]) == ("cudnn=9.2", "cudnn=9.*")


def test_a_spec_without_cublas_does_not_keep_others_from_being_sorted_by_it(firstdiff, installed):
    for minor in (1, 2, 3):
        make_stack(firstdiff.folder / f"c{minor}", "9.5.0", f"13.{minor}.0")
    names = [*stacks(firstdiff, [1, 3, 4]), "cudnn=9.2", "c1", "c3", "c2"]
    report = bisect(firstdiff, names, f"*cuBLAS 13.[23].*:{FAULT}")
    assert (report["last_good"], report["first_bad"], installed()) == ("c1", "c2", [])


def test_a_spec_that_ties_with_a_folder_is_fetched_to_place_it(firstdiff, installed):
    make_stack(firstdiff.folder / "c1", "9.5.0", "13.1.0")
    report = bisect(firstdiff, ["c1", "cudnn=9.5"], f"*cuBLAS 13.1.*:{FAULT}")
    assert (report["last_good"], report["first_bad"]) == ("cudnn=9.5", "c1")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["v1"], "two stacks or more"),
        (["v1", "v22"], "'v22' is no folder"),
        (["v1", "cudnn=9 --index-url=x"], "no package spec"),
        (["v1", "cudnn=9 nvidia-cublas==13"], "both pip"),
        (["v1", sys.executable], "not recorded from PyTorch"),
        (["v1", "v2", "--device", "cpu"], "would never call"),
    ],
)
def test_bad_usage_is_refused(firstdiff, words, message):
    stacks(firstdiff, [1, 2])
    assert message in firstdiff.run("bisect", "b.h5", *words, status=2)


def test_git_bisect_runs_compare(firstdiff, monkeypatch):
    """Each commit has another cuDNN. One does not load, and one cannot run a layer."""
    repository = firstdiff.folder / "repository"
    repository.mkdir()

    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        command = ["git", *identity, *map(str, words)]
        return subprocess.check_output(command, cwd=repository, text=True)

    git("init", "--quiet")
    for minor in range(1, 10):
        (repository / "stack").unlink(missing_ok=True)
        (repository / "stack").symlink_to(
            make_stack(firstdiff.folder / f"v{minor}", f"9.{minor}.0")
        )
        git("add", "stack")
        git("commit", "--quiet", "--message", f"cuDNN 9.{minor}")
    (firstdiff.folder / "v5/libcudnn.so.9.5.0").write_bytes(b"")
    monkeypatch.setenv("FIRSTDIFF_TEST_FAULT", f"cuDNN 9.4.*:unsupported conv1;{from_minor(7)}")
    bad = firstdiff.folder / firstdiff.capture("bad.h5", fault=FAULT)
    git("bisect", "start", "HEAD", "HEAD~8")
    program = PROGRAM.with_name("firstdiff_faulty")
    git("bisect", "run", program, "compare", bad, "--judge", "replay", "--stack", "stack")
    assert git("log", "-1", "--format=%s", "refs/bisect/bad").strip() == "cuDNN 9.7"
    assert "# skip:" in git("bisect", "log")
