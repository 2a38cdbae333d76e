"""Runs firstdiff and its peers side by side, and prints medians and ratios.

firstdiff's times are of the whole process. A peer in Python runs in this one, which is warm.
docs/reference/performance.md says what each part needs.
"""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from timing import PROGRAM, ROOT, Settings, table

PARTS = [
    "conv_stack",
    "first_run",
    "training_step",
    "two_bundles",
    "scaling",
    "long_recording",
    "two_programs",
    "cache_write",
    "reduce_fault",
    "recorded_generation",
    "watch_generation",
    "watch_resnet",
    "watch_llama",
    "watch_compiled",
    "watch_small",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--device", default="cuda:0", help="cuda:N or cpu")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--side", type=int, default=224, help="smaller images, for a quick try")
    parser.add_argument("--operators", type=int, default=250_000, help="of the long recording")
    parser.add_argument("--folder", help="for files of up to 25 GB (default: the temporary one)")
    parser.add_argument("--polygraphy", action="store_true", help="one more peer, and a slow one")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(unknown)}; expected {', '.join(PARTS)}")
    sys.path.insert(0, str(ROOT / "python"))
    os.environ["FIRSTDIFF"] = str(PROGRAM)
    for part in options.parts or PARTS:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            settings = Settings(
                Path(folder),
                options.device,
                options.runs,
                options.side,
                options.operators,
                options.polygraphy,
            )
            print(table(importlib.import_module(part).measure(settings)), flush=True)


if __name__ == "__main__":
    main()
