"""Watches each real fault in a loop of 1,000 steps, and takes its bundle through reduce and pack.

It needs an H100 or H200 with the stack of docs/reference/support.md, and runs the faults at once.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LOOP = Path(__file__).resolve().parent.parent / "samples/pytorch/faults_in_a_loop.py"
# A word of the layer that each fault must be found in.
FAULTS = {
    "split_k_tail": "mm",
    "attention_dq": "attention_backward",
    "pooling_backward": "avg_pool2d_backward",
    "mask_dtype": "attention",
}


def run(status: int, *words: str | Path) -> None:
    command = [sys.executable, "-m", "firstdiff", *map(str, words)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != status:
        raise RuntimeError(f"{words[0]} exited with {done.returncode}:\n{done.stdout[-1500:]}")


def check(fault: str, is_healthy: bool) -> str:
    with tempfile.TemporaryDirectory() as folder:
        bundle, small, report = (Path(folder, name) for name in ("b.h5", "small.h5", "b.json"))
        watch = ["watch", "-o", str(bundle), "--json", str(report), str(LOOP), fault]
        if is_healthy:
            run(0, *watch, "healthy")
            return f"no finding in {json.loads(report.read_text())['coverage']['calls']} calls"
        run(1, *watch)
        found = json.loads(report.read_text())["first_divergence"]
        if not found or found["step"] != 700 or FAULTS[fault] not in found["layer"]:
            raise RuntimeError(f"it named {found}")
        run(0, "reduce", bundle, "-o", small)
        run(0, "pack", small, "-o", small.with_suffix(".zip"))
        run(1, "check", small.with_suffix(".zip"))
        sizes = f"{bundle.stat().st_size} bytes, reduced to {small.stat().st_size}"
        return f"{found['layer']} in step 700 at {found['source']}; {sizes}"


def main() -> int:
    cases = [(fault, is_healthy) for fault in FAULTS for is_healthy in (False, True)]
    with ThreadPoolExecutor(len(cases)) as pool:
        futures = [pool.submit(check, *case) for case in cases]
    for (fault, is_healthy), future in zip(cases, futures, strict=True):
        error = future.exception()
        outcome = f"FAILED: {error}" if error else future.result()
        print(f"{fault}{' (healthy)' * is_healthy}: {outcome}")
    return int(any(future.exception() for future in futures))


if __name__ == "__main__":
    sys.exit(main())
