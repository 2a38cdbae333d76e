"""Timing both sides in turn, and the table of results."""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("FIRSTDIFF", ROOT / "build/firstdiff"))


@dataclass(frozen=True)
class Settings:
    folder: Path
    device: str  # "cpu" or "cuda:N".
    runs: int
    side: int  # The side of the conv stack's images.
    operators: int  # The number in the long recording.
    polygraphy: bool = False


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int = 0  # Of a process and its children.


@dataclass
class Row:
    work: str
    ours: Run
    peer: str
    theirs: Run
    target: float | None  # The least ratio of their time to ours.
    memory_limit: int | None = None
    remarks: list[str] = field(default_factory=list)


def run_process(*words: str | Path, expect: str = "", status: int = 0) -> Run:
    """Fails unless the output has `expect`: a run that skipped its work must not be timed."""
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("w+") as peak:
        start = time.perf_counter()
        # A child's peak memory starts at its parent's, so a small parent must measure it.
        done = subprocess.run(["time", "-qf", "%M", "-o", peak.name, *words], stdout=output)
        seconds = time.perf_counter() - start
        output.seek(0)
        printed = output.read()
        if done.returncode != status or expect not in printed:
            command = " ".join(map(str, words))
            raise RuntimeError(f"{command} exited with {done.returncode}:\n{printed[-2000:]}")
        return Run(seconds, int(peak.read()) * 1024)


def run_function(function: Callable[[], object]) -> Run:
    gc.collect()  # Neither side is to pay for the other's garbage.
    start = time.perf_counter()
    function()
    return Run(time.perf_counter() - start)


def medians(works: dict[str, Callable[[], Run]], runs: int) -> dict[str, Run]:
    """The two sides alternate, so that a change in the machine's speed affects both. The first
    round warms the caches, and counts only if `runs` is 0."""
    turns = [{name: work() for name, work in works.items()} for _ in range(runs + 1)]
    turns = turns[1:] or turns
    results = {}
    for name in works:
        seconds = [turn[name].seconds for turn in turns]
        print(f"{name}:", *(f"{each:.2f}" for each in seconds), file=sys.stderr)
        peak = max(turn[name].peak_bytes for turn in turns)
        results[name] = Run(statistics.median(seconds), peak)
    return results


def table(rows: list[Row]) -> str:
    lines = [
        "| Work | firstdiff | Host memory | Peer | Its time | Ratio | Target |",
        "|---" * 7 + "|",
    ]
    for row in rows:
        ratio = row.theirs.seconds / row.ours.seconds
        target = ""
        if row.target is not None:
            met = ratio >= row.target and row.ours.peak_bytes < (row.memory_limit or 2 * 10**9)
            target = f"{row.target:.3g}: {'met' if met else 'MISSED'}"
        memory = f"{row.ours.peak_bytes / 1e6:.0f} MB" if row.ours.peak_bytes else ""
        lines.append(
            f"| {row.work} | {row.ours.seconds:.3g} s | {memory} | {row.peer} "
            f"| {row.theirs.seconds:.3g} s | {ratio:.2f} | {target} |"
        )
    return "\n".join([*lines, "", *(remark for row in rows for remark in row.remarks)])
