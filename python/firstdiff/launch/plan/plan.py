"""The plan, which reaches each process through its environment."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from firstdiff.base.program import LAUNCH_VARIABLE

STARTUP = Path(__file__).resolve().parents[1] / "startup"


class Plan(NamedTuple):
    command: str  # "record" or "watch".
    options: dict[str, Any]  # For the function of that name.
    wants_json: bool
    address: str  # Of the collector's socket. It is an abstract one, so no file is left behind.

    def variables(self) -> dict[str, str]:
        path = filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")])
        return {LAUNCH_VARIABLE: json.dumps(self), "PYTHONPATH": os.pathsep.join(path)}


def inherited_plan() -> Plan | None:
    text = os.environ.get(LAUNCH_VARIABLE)
    return Plan(*json.loads(text)) if text else None


def keep_plan_from_children() -> None:
    os.environ.pop(LAUNCH_VARIABLE, None)
