"""Runs the program in a test's own folder, on the CPU."""

import json
import subprocess
import sys

import pytest

from firstdiff.base.program import find_program


class Program:
    def run(self, *arguments, status=0):
        """Returns its errors if `status` is 2, and otherwise its output."""
        words = [find_program(), *map(str, arguments)]
        if arguments[0] != "inspect":
            words += ["--device", "cpu"]
        done = subprocess.run(words, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        return done.stderr if status == 2 else done.stdout

    def report(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", "-", status=status))

    def replay(self, bundle, *arguments, status=0):
        """Under this PyTorch."""
        return self.report("compare", bundle, "--python", sys.executable, *arguments, status=status)


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Program()
