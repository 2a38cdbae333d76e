"""What a failed test says."""

from __future__ import annotations

import shlex
from pathlib import Path

_FIRST_LINES, _LAST_LINES = 24, 16


def shortened(report: str) -> str:
    """The middle of a long report is its table of layers."""
    lines = report.strip().splitlines()
    left_out = len(lines) - _FIRST_LINES - _LAST_LINES
    if left_out > 1:
        lines[_FIRST_LINES:-_LAST_LINES] = [f"[{left_out:,} lines are left out]"]
    return "\n".join(lines)


def kept_text(bundle: Path, *command: str) -> str:
    """`command` shows the whole report. There is no bundle if it could not be written."""
    if not bundle.exists():
        return ""
    return (
        f"\n\nThe bundle of this run is kept: {bundle}\n"
        f"For the whole report: firstdiff {' '.join(map(shlex.quote, command))}"
    )
