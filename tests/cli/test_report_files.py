"""--markdown, where reports go, and the command that a report suggests."""

import json
import os
import resource
import subprocess

import pytest

MODEL = {
    "inputs": {"x": "4x8"},
    "layers": [
        {"name": "product", "op": "gemm", "weights": {"weight": "8x8"}},
        {"name": "act", "op": "relu"},
    ],
}
FAULT = "element product 9"


@pytest.fixture
def bundle(firstdiff):
    (firstdiff.folder / "m.json").write_text(json.dumps(MODEL))
    return firstdiff.capture("b.h5", model="m.json")


def test_markdown_has_the_stacks_then_the_verdict_then_the_element(firstdiff, bundle):
    markdown = firstdiff.run("compare", bundle, "--markdown", "-", fault=FAULT, status=1)
    stacks, verdict, divergence = markdown.split("\n\n")[:3]
    assert stacks.startswith("**No difference between the stacks is known:** `CPU")
    assert "wrong** (faults in 1 of 2 layers)" in verdict
    assert "layer 1, product (gemm, float32 4x8), element [1, 1]" in divergence
    assert "The replay is wrong" in divergence
    assert "Next:" not in markdown


def test_markdown_does_not_pass_what_never_ran(firstdiff, bundle):
    arguments = ("compare", bundle, "--judge", "replay", "--markdown", "-")
    markdown = firstdiff.run(*arguments, fault="no_stack", status=125)
    assert markdown.startswith("**The replay's stack did not start.**")
    assert "incomplete** (2 of 2 layers could not be run or judged)" in markdown


def test_every_form_is_written_and_html_changes_no_finding(firstdiff, bundle):
    forms = ("--json", "r.json", "--markdown", "r.md", "--html", "r.html")
    for command in (
        ("capture", "m.json", "-o", "c.h5", "--force"),
        ("check", "c.h5"),
        ("compare", bundle),
        ("compare", bundle, "c.h5"),
    ):
        options = {"fault": FAULT, "status": 0 if command[0] == "capture" else 1}
        assert "Verdict: wrong" in firstdiff.run(*command, *forms, **options)
        written = json.loads((firstdiff.folder / "r.json").read_text())
        assert written == firstdiff.report(*command, **options)
        assert f"`firstdiff {command[0]}`: wrong" in (firstdiff.folder / "r.md").read_text()
        assert f"<title>firstdiff {command[0]}: wrong" in (firstdiff.folder / "r.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--html", "b.h5"], "named twice"),
        (["--markdown", "here/b.h5"], "named twice"),
        (["--markdown", "r", "--html", "here/r"], "named twice"),
        (["--json", "-", "--html", "-"], "--json and --html cannot both go to stdout"),
        (["--markdown", "."], "is a folder"),
        (["--json", "r", "--html", "absent/r"], "No such file"),
    ],
)
def test_a_bad_report_file_is_refused_before_the_work(firstdiff, arguments, words):
    (firstdiff.folder / "b.h5").write_text("not a bundle, which the work would notice")
    (firstdiff.folder / "here").symlink_to(".")
    assert words in firstdiff.run("compare", "b.h5", *arguments, status=2)
    assert firstdiff.files() == ["b.h5", "here"]


def test_a_failed_write_keeps_the_old_reports(firstdiff, bundle):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    (firstdiff.folder / "r.html").write_text("old")
    forms = ("--markdown", "r.md", "--html", "r.html")
    assert "too large" in firstdiff.run("check", bundle, *forms, preexec_fn=limit, status=2)
    assert firstdiff.files() == ["b.h5", "m.json", "r.html"]
    assert (firstdiff.folder / "r.html").read_text() == "old"


def test_a_report_may_go_to_a_pipe(firstdiff, bundle):
    reading, writing = os.pipe()
    firstdiff.run("check", bundle, "--json", f"/dev/fd/{writing}", pass_fds=[writing])
    os.close(writing)
    with os.fdopen(reading) as pipe:
        assert json.load(pipe)["verdict"] == "rounding"


@pytest.mark.parametrize("name", ["b.h5", "it's $HOME.h5", "a\x1b[2J\\\n'.h5"])
def test_the_next_command_is_quoted_for_a_shell(firstdiff, bundle, name):
    (firstdiff.folder / bundle).rename(firstdiff.folder / name)
    line = firstdiff.run("compare", name, fault=FAULT, status=1).splitlines()[-1]
    assert line.startswith("Next: firstdiff reduce ")
    assert line.isprintable()
    script = "printf '%s\\0' " + line.removeprefix("Next: ")
    words = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert words.stdout.split("\0")[2:5] == [name, "-o", "small.h5"]


def test_only_a_failing_replay_has_a_next_command(firstdiff, bundle):
    broken = firstdiff.capture("c.h5", model="m.json", fault=FAULT)
    assert "Next:" not in firstdiff.run("compare", bundle)
    assert "Next:" not in firstdiff.run("compare", broken, status=1)
    assert "Next:" not in firstdiff.run("compare", bundle, broken, status=1)


@pytest.mark.parametrize("command", ["check", "inspect"])
def test_json_that_is_written_row_by_row_is_one_tidy_document(firstdiff, command):
    layers = [{"op": "neg"}] * 3
    (firstdiff.folder / "m.json").write_text(json.dumps({"inputs": {"x": "1"}, "layers": layers}))
    firstdiff.capture("b.h5", model="m.json")
    firstdiff.run(command, "b.h5", "--json", "r.json")
    written = (firstdiff.folder / "r.json").read_text()
    assert len(json.loads(written)["layers"]) == len(layers)
    assert written.splitlines() == json.dumps(json.loads(written), indent=2).splitlines()
