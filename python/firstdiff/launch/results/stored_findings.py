"""Reads the findings from the bundle of a process that died before it could send them."""

from __future__ import annotations

import json
import subprocess

from firstdiff.base.program import find_program
from firstdiff.base.verdicts import EXIT_INCOMPLETE, FINDINGS, LEVELS, is_at_least
from firstdiff.launch.results.process import Process


def read_stored_findings(process: Process) -> None:
    """Leaves the process as it is if the bundle cannot be read."""
    assert process.bundle is not None
    words = [find_program(), "check", str(process.bundle.absolute()), "--json", "-"]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True)
    if not done.stdout:
        return
    report = json.loads(done.stdout)
    passes = dict.fromkeys(LEVELS, done.returncode)
    if not is_at_least(report["verdict"], "wrong"):
        passes["wrong"] = EXIT_INCOMPLETE
    summary = {key: report.get(key) for key in ("verdict", *FINDINGS)}
    unknown = {"rank": None, "found_at": None, "coverage": process.summary.get("coverage")}
    process.take({**summary, **unknown, "passes": passes}, done.stderr.decode(errors="replace"))
    process.json_file.write_bytes(done.stdout)
