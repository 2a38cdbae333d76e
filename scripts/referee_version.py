#!/usr/bin/env python3
"""Raises kRefereeVersion if the referee's code has changed since it was last raised.

A replay takes over a bundle's findings only if their version is its own.
"""

import hashlib
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEADER = "kernels/referee/judging/referee.h"
FINGERPRINT = "tests/cli/referee_fingerprint.txt"

# References, allowed errors and explanations, with the rules and number formats that they use.
SOURCES = (
    "capture/pytorch/reference.cpp",
    "formats/core/element.*",
    "formats/core/dtype.h",
    "kernels/core/*",
    "kernels/run/*",
    "kernels/shapes/*",
    "kernels/ops/**/*",
    "kernels/referee/**/*",
    "kernels/reference/**/*",
    "python/firstdiff/calls/operators.tsv",
    "python/firstdiff/tensors/dtypes.py",
    "python/firstdiff/tensors/pieces.py",
    "python/firstdiff/referee/**/*.py",
)


def words_of(file: Path) -> list[str]:
    """The file's tokens, without comments, includes and layout."""
    remark = r"#.*" if file.suffix in (".py", ".tsv") else r"//.*|#include.*"
    words = re.findall(rf'"(?:\\.|[^"\\\n])*"|{remark}|\w+|\S', file.read_text())
    return [word for word in words if not re.fullmatch(remark, word)]


def fingerprint(root: Path) -> str:
    """The hash covers kRefereeVersion too."""
    files = sorted({file for pattern in SOURCES for file in root.glob(pattern) if file.is_file()})
    words = [word for file in files for word in words_of(file)]
    return hashlib.sha256(" ".join(words).encode()).hexdigest()


def is_current(root: Path) -> bool:
    return (root / FINGERPRINT).read_text().strip() == fingerprint(root)


def update(root: Path) -> None:
    if is_current(root):
        return
    header = root / HEADER
    number = r"(?<=kRefereeVersion = )\d+"
    header.write_text(re.sub(number, lambda old: str(int(old[0]) + 1), header.read_text()))
    (root / FINGERPRINT).write_text(fingerprint(root) + "\n")


if __name__ == "__main__":
    update(ROOT)
