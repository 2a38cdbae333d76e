"""In CI, a test that is skipped for want of a tool fails."""

import shutil
import subprocess
import sys

from model_tools import ROOT


def test_a_skip_fails_only_with_the_flag(tmp_path):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_tool.py").write_text(
        "import pytest\ndef test_tool(): pytest.skip('no such tool')\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:xdist"]
    for flags, status in (([], 0), (["--fail-skips"], 1)):
        done = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout
    assert "no such tool" in done.stdout
