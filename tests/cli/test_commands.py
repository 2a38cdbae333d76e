"""Files, errors and the terminal."""

import getpass
import json
import os
import pty
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (it registers the zstd filter)
import numpy as np
import pytest
from model_tools import PROGRAM


def outputs_of(firstdiff, bundle):
    """Every layer's output, read as anyone could with h5py."""
    layers = firstdiff.report("inspect", bundle)["layers"]
    with h5py.File(firstdiff.folder / bundle) as file:
        return {
            output["tensor"]: file[output["dataset"]][...].reshape(output["shape"])
            for layer in layers
            for output in layer["outputs"]
        }


@pytest.mark.slow
def test_the_demo_shows_a_divergence(firstdiff):
    environment = {**os.environ, "FIRSTDIFF": str(PROGRAM)}
    demo = firstdiff.samples / "demo.sh"
    text = subprocess.run(
        [demo], env=environment, capture_output=True, text=True, check=True
    ).stdout
    assert "Verdict: identical" in text
    assert "First divergence: layer 5, pool" in text
    assert "provoked on purpose" in text


def test_h5py_and_extract_give_the_same_values(firstdiff):
    bundle = firstdiff.capture("b.h5")
    outputs = outputs_of(firstdiff, bundle)
    firstdiff.run("inspect", bundle, "--extract", "conv2_out", "-o", "x.npy")
    assert np.array_equal(np.load(firstdiff.folder / "x.npy"), outputs["conv2_out"])
    assert np.array_equal(np.maximum(outputs["conv2_out"], 0), outputs["relu2_out"])
    assert "did you mean 'conv2_out'" in firstdiff.run(
        "inspect", bundle, "--extract", "conv2_ou", "-o", "y.npy", status=2
    )


def test_a_digest_bundle_regenerates_its_inputs_but_lacks_outputs(firstdiff):
    full, digest = firstdiff.capture("a.h5"), firstdiff.capture("b.h5", "--keep", "digest")
    images = []
    for bundle in (full, digest):
        firstdiff.run("inspect", bundle, "--extract", "image", "-o", "x.npy", "--force")
        images.append(np.load(firstdiff.folder / "x.npy"))
    assert np.array_equal(*images)
    message = firstdiff.run("inspect", digest, "--extract", "conv2_out", "-o", "y.npy", status=2)
    assert "--keep full" in message
    assert firstdiff.files() == ["a.h5", "b.h5", "x.npy"]


def test_a_partial_recording_is_incomplete(firstdiff):
    outputs = outputs_of(firstdiff, firstdiff.capture("a.h5"))
    del outputs["relu1_out"]
    np.savez(firstdiff.folder / "r.npz", **outputs, stray=np.zeros(1))
    report = firstdiff.report("check", firstdiff.capture("b.h5", "--recorded", "r.npz"), status=125)
    assert [row["judged"] for row in report["layers"]] == [True, False, False] + [True] * 7
    assert "relu1_out" in report["notes"][0]
    assert "stray" in report["notes"][1]
    firstdiff.run("compare", "b.h5", status=125)


def test_a_recording_brings_its_own_inputs(firstdiff):
    image = np.random.default_rng(0).normal(size=(2, 3, 8, 8)).astype(np.float32)
    np.save(firstdiff.folder / "x.npy", image)
    outputs = outputs_of(firstdiff, firstdiff.capture("a.h5", "--input", "image=x.npy"))
    np.savez(firstdiff.folder / "r.npz", **outputs, image=image)
    recorded = firstdiff.capture("b.h5", "--recorded", "r.npz")
    assert firstdiff.report("compare", "a.h5", recorded)["verdict"] == "identical"


@pytest.mark.slow
def test_a_recording_in_half_precision_needs_the_permission(firstdiff):
    outputs = outputs_of(firstdiff, firstdiff.capture("a.h5", "--precision", "fp16"))
    np.savez(firstdiff.folder / "r.npz", **outputs)
    firstdiff.run("check", firstdiff.capture("b.h5", "--recorded", "r.npz", "--precision", "fp16"))
    report = firstdiff.report("check", firstdiff.capture("c.h5", "--recorded", "r.npz"), status=1)
    assert report["verdict"] == "precision"
    assert report["layers"][0]["capture"]["precision"] == "fp16"


def test_bundles_of_different_questions_are_refused(firstdiff):
    first = firstdiff.capture("a.h5")
    seeded = firstdiff.capture("b.h5", "--seed", "1")
    shaped = firstdiff.capture("c.h5", "--shape", "image=2x3x32x32")
    assert "different values of 'image'" in firstdiff.run("compare", first, seeded, status=2)
    np.save(firstdiff.folder / "x.npy", np.ones((4, 3, 32, 32), np.float32))
    ones = firstdiff.capture("d.h5", "--input", "image=x.npy")
    half = firstdiff.capture("e.h5", "--input", "image=x.npy", "--precision", "fp16")
    assert "different values of 'image'" in firstdiff.run("compare", first, half, status=2)
    firstdiff.run("compare", ones, half)
    assert "not of the same model" in firstdiff.run("compare", first, shaped, status=2)
    message = firstdiff.run("compare", first, first, "--precision", "fp16", status=2)
    assert "--precision is for a replay" in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--input", "image=absent.npy"], "absent.npy"),
        (["--input", "conv1.bias=five.npy"], "conv1.bias"),
        (["--input", "image"], "expected NAME=FILE.npy"),
        (["--shape", "image=4x5x32x32"], "the input has 5 channels"),
        (["--recorded", "five.npz"], "'conv1_out' as float32 5, but layer 'conv1' gives"),
        (["--stack", "empty"], "empty"),
        (["--stack", "absent"], "absent"),
        (["--device", "gpu"], "expected auto, cpu or cuda:N"),
        (["--device", "cuda:99"], "GPU"),
        (["--keep", "all"], "full, digest"),
        (["--seed", "-1"], "--seed"),
        (["--repeat", "0"], "at least 1"),
        (["--json", "absent/r.json"], "No such file"),
        (["--json", "b.h5"], "named twice"),
        (["--frobnicate"], "--frobnicate"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(firstdiff, arguments, words):
    np.save(firstdiff.folder / "five.npy", np.zeros(5, np.float32))
    np.savez(firstdiff.folder / "five.npz", conv1_out=np.zeros(5, np.float32))
    (firstdiff.folder / "empty").mkdir()
    before = firstdiff.files()
    assert words in firstdiff.run("capture", firstdiff.model, "-o", "b.h5", *arguments, status=2)
    assert firstdiff.files() == before


@pytest.mark.parametrize("command", ["compare", "check", "inspect"])
def test_missing_and_truncated_bundles(firstdiff, command):
    assert "absent.h5" in firstdiff.run(command, "absent.h5", status=2)
    path = firstdiff.folder / firstdiff.capture("b.h5")
    path.write_bytes(path.read_bytes()[:100000])
    assert "truncated" in firstdiff.run(command, "b.h5", status=2)


def test_damage_is_not_a_divergence(firstdiff):
    path = firstdiff.folder / firstdiff.capture("b.h5")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)
    assert "damaged" in firstdiff.run("check", "b.h5", status=2)


def test_a_bundle_is_replaced_only_by_force_and_only_when_complete(firstdiff):
    path = firstdiff.folder / firstdiff.capture("b.h5")
    before = path.read_bytes()
    assert "--force" in firstdiff.run("capture", firstdiff.model, "-o", "b.h5", status=2)
    arguments = ("capture", firstdiff.model, "-o", "b.h5", "--force", "--seed", "1")
    message = firstdiff.run(*arguments, fault="out_of_memory conv3", status=2)
    assert "at layer 'conv3': out of GPU memory" in message
    assert (firstdiff.files(), path.read_bytes()) == (["b.h5"], before)
    firstdiff.run(*arguments)
    assert path.read_bytes() != before


def test_a_failed_write_leaves_nothing(firstdiff):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200000, 200000))

    message = firstdiff.run("capture", firstdiff.model, "-o", "b.h5", preexec_fn=limit, status=2)
    assert "too large" in message
    assert firstdiff.files() == []


def read_until(terminal, words):
    seen = ""
    while words not in seen:
        seen += os.read(terminal, 4096).decode()
    return seen


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_capture_leaves_no_file_and_no_worker(firstdiff, number):
    terminal, line = pty.openpty()
    process = firstdiff.start(
        "capture", firstdiff.model, "-o", "b.h5", fault="hang pool", stderr=line
    )
    os.close(line)
    assert "[#########..." in read_until(terminal, "5/10 pool")
    worker = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode in (128 + signal.SIGINT, -signal.SIGKILL)
    for _ in range(600):
        if not Path(f"/proc/{worker}/exe").exists():
            break
        time.sleep(0.1)
    assert not Path(f"/proc/{worker}/exe").exists()
    assert firstdiff.files() == []
    os.close(terminal)


def test_a_bundle_names_no_person_or_machine(firstdiff):
    with h5py.File(firstdiff.folder / firstdiff.capture("b.h5", "--device", "auto")) as file:
        manifest = file["manifest"][...].tobytes().decode()
    assert "conv2_out" in manifest
    private = [str(Path.home()), str(firstdiff.folder), str(firstdiff.samples)]
    for secret in [*private, f'"{getpass.getuser()}"', f'"{socket.gethostname()}"']:
        assert secret not in manifest


def test_names_cannot_steer_the_terminal(firstdiff):
    model = {"inputs": {"x": "3"}, "layers": [{"name": "a\x1b[2Jb", "op": "relu"}]}
    (firstdiff.folder / "m.json").write_text(json.dumps(model))
    bundle = firstdiff.capture("b.h5", model="m.json")
    for command in ("compare", "inspect"):
        assert "a\\x1b[2Jb" in firstdiff.run(command, bundle)


def test_json_goes_to_a_file_beside_the_text(firstdiff):
    text = firstdiff.run("compare", firstdiff.capture("b.h5"), "--json", "r.json")
    assert "1-10  conv1 .. softmax  identical" in text
    assert json.loads((firstdiff.folder / "r.json").read_text())["verdict"] == "identical"


def test_sorting_a_models_keys_changes_nothing(firstdiff):
    model = json.loads(firstdiff.model.read_text().split("\n", 1)[1])
    (firstdiff.folder / "sorted.json").write_text(json.dumps(model, sort_keys=True))
    bundles = firstdiff.capture("a.h5"), firstdiff.capture("b.h5", model="sorted.json")
    assert firstdiff.report("compare", *bundles)["verdict"] == "identical"


def test_usage(firstdiff):
    assert "capture" in firstdiff.run(status=2)
    assert "--recorded" in firstdiff.run("capture", "--help")
    assert firstdiff.run("--version").startswith("firstdiff ")


def test_an_unknown_command_is_named(firstdiff):
    assert "no command 'comprae'" in firstdiff.run("comprae", "-o", "b.h5", "x.py", status=2)


@pytest.mark.parametrize("command", ["record", "watch"])
def test_a_command_of_the_python_package_is_handed_to_it(firstdiff, monkeypatch, command):
    assert f"\n  {command} " in firstdiff.run("--help")
    monkeypatch.setenv("FIRSTDIFF_PYTHON", sys.executable)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert "there is no script x.py" in firstdiff.run(command, "-o", "b.h5", "x.py", status=2)
    monkeypatch.setenv("FIRSTDIFF_PYTHON", "absent")
    assert "absent cannot be started" in firstdiff.run(command, status=2)


def test_a_python_without_the_package_is_named(tmp_path):
    (tmp_path / "bin").mkdir()
    program = shutil.copy(PROGRAM, tmp_path / "bin")
    environment = {"FIRSTDIFF_PYTHON": sys.executable}
    done = subprocess.run([program, "watch"], env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert f"needs the Python package, which {sys.executable} does not have" in done.stderr
