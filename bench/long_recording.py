"""Times writing and opening a recording, against one with a tenth of the operators."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from timing import PROGRAM, ROOT, Row, Run, Settings, medians, run_process

MEMORY_LIMIT = 10**9

# Every result is new, so each needs a dataset. The recorder is the only child. It starts before
# PyTorch is imported, since a child's peak memory starts at its parent's.
SCRIPT = """
import resource, sys
sys.path.insert(0, sys.argv[1])
import firstdiff
with firstdiff.record(sys.argv[2], force=True, quiet=True):
    import torch
    x, weight = torch.rand(4, 8), torch.rand(8, 8)
    for _ in range(int(sys.argv[3]) // 4 - 1):
        x = torch.sin((x @ weight + x) * 7)
    x.abs().sum()
open(sys.argv[4], "w").write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""


def record(bundle: Path, operators: int) -> Run:
    peak = bundle.with_suffix(".peak")
    run = run_process(sys.executable, "-c", SCRIPT, ROOT / "python", bundle, str(operators), peak)
    return Run(run.seconds, int(peak.read_text()) * 1024)


def works_for(bundle: Path, operators: int) -> dict[str, Callable[[], Run]]:
    layers = f"{operators} layers"
    judging = partial(run_process, expect=f"(no fault in {layers})")
    report: list[str | Path] = ["--json", bundle.with_suffix(".json")]
    return {
        "record": partial(record, bundle, operators),
        "inspect": partial(run_process, PROGRAM, "inspect", bundle, expect=layers),
        "check --json": partial(judging, PROGRAM, "check", bundle, "--device", "cpu", *report),
        "compare": partial(judging, PROGRAM, "compare", bundle, "--device", "cpu", "--native"),
    }


def measure(settings: Settings) -> list[Row]:
    counts = [settings.operators // 40 * 4, settings.operators // 40 * 40]
    bundles = [settings.folder / f"{count}.h5" for count in counts]
    few, many = (
        medians(works_for(bundle, count), settings.runs)
        for bundle, count in zip(bundles, counts, strict=True)
    )
    rows = [
        Row(f"`{work}`, {counts[1]:,}", run, f"{counts[0]:,}", few[work], 1 / 11, MEMORY_LIMIT)
        for work, run in many.items()
    ]
    for row in rows:
        row.remarks.append(f"{row.work}: a tenth took {row.theirs.peak_bytes / 1e6:.0f} MB.")
    rows[-1].remarks.append(f"An operator takes {bundles[1].stat().st_size // counts[1]} bytes.")
    return rows
