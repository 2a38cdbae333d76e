"""Times aligning two long recordings whose operators differ, against opening the two alone."""

import sys
from pathlib import Path

from timing import PROGRAM, ROOT, Row, Run, Settings, medians, run_process

# Each call of a block is four layers in one form and five in the other.
SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
import firstdiff, torch

class Block(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        y = torch.nn.functional.silu(y) if sys.argv[4] == "fused" else y * y.sigmoid()
        return torch.tanh(x + y)

torch.manual_seed(0)
model, x = torch.nn.Sequential(*[Block(8, 8) for _ in range(25)]), torch.rand(4, 8)
with torch.no_grad(), firstdiff.record(sys.argv[2], model, force=True, quiet=True):
    for _ in range(max(1, int(sys.argv[3]) // 100)):
        x = model(x).sin()
"""


def opening(bundles: list[Path]) -> Run:
    runs = [run_process(PROGRAM, "inspect", bundle, expect="layers") for bundle in bundles]
    return Run(sum(run.seconds for run in runs), max(run.peak_bytes for run in runs))


def measure(settings: Settings) -> list[Row]:
    bundles = [settings.folder / f"{form}.h5" for form in ("fused", "plain")]
    for bundle in bundles:
        words: list[str | Path] = [ROOT / "python", bundle, str(settings.operators), bundle.stem]
        run_process(sys.executable, "-c", SCRIPT, *words)
    times = medians(
        {
            "inspect": lambda: opening(bundles),
            "compare": lambda: run_process(PROGRAM, "compare", *bundles, expect="only by rounding"),
        },
        settings.runs,
    )
    work = "`compare` of two programs"
    return [Row(work, times["compare"], "`inspect` of both", times["inspect"], 0.5, 2 * 10**9)]
