"""The folders depend on each other only as docs/architecture.md says."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ["formats", "kernels", "capture", "compare", "cli", "tests"]


@pytest.mark.parametrize("folder", FOLDERS[:-1])
def test_a_folder_includes_only_those_above_it(folder):
    allowed = FOLDERS[: FOLDERS.index(folder) + 1]
    includes = {
        (file.name, included)
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".cpp", ".h", ".cu", ".cuh")
        for included in re.findall(r'^#include "([^/"]+)/', file.read_text(), re.MULTILINE)
    }
    assert includes
    assert not {(name, included) for name, included in includes if included not in allowed}
