"""The names of a test's bundles."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest

_LONGEST_NAME = 160


def _escaped(text: str) -> str:
    return quote(text, safe="[]=,+", errors="backslashreplace")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def _name_in_file(item: pytest.Item, block: str) -> str:
    """It differs for each class, test, parameter and block of one file."""
    nodes = [it for it in item.listchain() if isinstance(it, pytest.Class) or it is item]
    name = ".".join(_escaped(it.name) for it in nodes) + (f"@{_escaped(block)}" if block else "")
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-{_digest(name)}"


def snapshot_path(item: pytest.Item, block: str) -> Path:
    """Other plugins delete the files in __snapshots__ that they do not know."""
    file = item.path
    return file.parent / "__firstdiff__" / file.stem / f"{_name_in_file(item, block)}.h5"


def failure_path(item: pytest.Item, block: str, kind: str) -> Path:
    """Where a bundle is written that is kept only if the test fails. Its folder is made."""
    config: Any = item.config  # Only fixtures have a public way to the temporary folder.
    named = config.getoption("firstdiff_dir")
    if named:
        folder: Path = config.invocation_params.dir / named
    else:
        folder = config._tmp_path_factory.getbasetemp() / "firstdiff"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{_name_in_file(item, block)}.{_digest(item.nodeid)[:6]}.{kind}.h5"
