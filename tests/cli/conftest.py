"""Runs the program on samples/small_net.json, healthy or with a fault beneath it."""

import json
import os
import signal
import subprocess

import pytest
from model_tools import PROGRAM, ROOT
from strict_stacks import CUDA_13, STRICT, play

# A shell starts background jobs with SIGINT ignored, and the program would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Program:
    """Works in one folder, on the CPU."""

    samples = ROOT / "samples"
    model = samples / "small_net.json"

    def __init__(self, folder):
        self.folder = folder

    def start(self, *arguments, fault=None, **options):
        program = PROGRAM.with_name("firstdiff_faulty") if fault else PROGRAM
        words = [str(word) for word in (program, *arguments)]
        runs = arguments[:1] in [("capture",), ("compare",), ("check",), ("reduce",), ("pack",)]
        if runs and "--device" not in words:
            words += ["--device", "cpu"]
        environment = {**os.environ, "FIRSTDIFF_TEST_FAULT": fault or ""}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.Popen(words, cwd=self.folder, env=environment, text=True, **streams)

    def run(self, *arguments, status=0, **options):
        """Returns its errors if `status` is 2, and otherwise its output."""
        process = self.start(*arguments, **options)
        output, errors = process.communicate(timeout=300)
        assert process.returncode == status, f"exit {process.returncode}\n{output}{errors}"
        return errors if status == 2 else output

    def report(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", "-", **options))

    def capture(self, name, *arguments, model=None, **options):
        self.run("capture", model or self.model, "-o", name, *arguments, **options)
        return name

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())


@pytest.fixture
def firstdiff(tmp_path):
    return Program(tmp_path)


@pytest.fixture
def small_input(firstdiff, tmp_path_factory):
    """Gives the model a sixteenth of its input, for tests that replay it many times. The outputs of
    its first layers are still larger than the sample that a digest keeps."""
    model = tmp_path_factory.mktemp("model") / firstdiff.model.name
    model.write_text(firstdiff.model.read_text().replace("4x3x32x32", "1x3x8x32"))
    firstdiff.model = model


@pytest.fixture
def cards(tmp_path_factory, monkeypatch):
    """Sets up stand-in GPUs, by the settings of tests/standins/strict/cards.h and strict.h, and
    gives the options for their stack."""
    log = tmp_path_factory.mktemp("cards") / "calls.log"
    log.touch()

    def set_up(machine=CUDA_13, **settings):
        play(machine, log, monkeypatch)
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{STRICT}/driver:{STRICT}/nvml")
        for name, value in {"megabytes": 32, **settings}.items():
            monkeypatch.setenv(f"FIRSTDIFF_STANDIN_{name.upper()}", str(value))
        folders = [f"cublas-{machine.cublas}", f"cudnn-{machine.cudnn}"]
        return [word for folder in folders for word in ("--stack", STRICT / folder)]

    yield set_up
    assert "BROKEN" not in log.read_text()
