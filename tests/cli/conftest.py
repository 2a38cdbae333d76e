"""Runs the program on samples/small_net.json, healthy or with a fault beneath it."""

import json
import os
import signal
import subprocess

import pytest
from model_tools import PROGRAM, ROOT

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
