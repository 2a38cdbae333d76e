#!/usr/bin/env python3
"""Compiles each of the named .cpp files on its own, to find the includes that it lacks.

The builds compile many files as one unit, in which a file can use what an earlier one included.
No code is generated here, and ccache remembers the files that passed. scripts/lint calls this.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compile_flags import BUILD, ROOT, Flags, flags_by_source


def compiles(source: Path, flags: Flags) -> bool:
    command = ["ccache", "c++", *flags, "-fsyntax-only", "-fmax-errors=5", "-c", str(source)]
    # Paths count from the checkout, so that one checkout's results serve another.
    environment = {**os.environ, "CCACHE_BASEDIR": str(ROOT)}
    result = subprocess.run(command, cwd=BUILD, env=environment, capture_output=True, text=True)
    print(result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    sources = flags_by_source(sys.argv[1:])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(compiles, sources, sources.values()))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
