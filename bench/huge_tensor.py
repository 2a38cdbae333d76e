"""Records and replays operators on a tensor of over 2^31 elements, and measures host memory.

    python bench/huge_tensor.py [CASE...] [--device cuda] [--elements N]

The memory is the largest sum of the resident sizes of a command's processes. It exits with 1 if
that passes the limit, a healthy layer does not pass, or a planted fault is not named at its place.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from firstdiff.base.program import find_program

LIMIT_BYTES = 8e9

SCRIPT = """
import torch, firstdiff
from torch.utils._python_dispatch import TorchDispatchMode

class Spoil(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {{}}))
        if func._schema.name == "aten::{spoiled}" and result.dtype == torch.half:
            result.view(-1)[{place}] += 3
        return result

n, device = {elements}, "{device}"
x = torch.linspace(0.1, 0.9, 4099).half().to(device).repeat(n // 4099 + 1)[:n]
with Spoil(), firstdiff.record("b.h5"):
    {statement}
"""

# Each has a statement, and the operator in which a fault is planted.
CASES = {
    "flip": ("x.flip(0)", None),
    "flip-fault": ("x.flip(0)", "flip"),
    "linspace": ("torch.linspace(0, 1, n, device=device)", None),
    "pointwise": ("x.erfinv()", None),
    "upsample": ("torch.nn.functional.interpolate(x.view(1, -1, 64)[..., :32], 64)", None),
    "uncut": ("x.roll(5)", None),
    "uncut-fault": ("x.roll(5)", "roll"),
    "add": ("x + x", None),
    "add-fault": ("x + x", "add"),
    "sum": ("x.sum(dtype=torch.float32)", None),
    "cat": ("torch.cat([x[: n // 2], x[: n // 2]])", None),
    "layer_norm": ("torch.nn.functional.layer_norm(x.view(-1, 64), (64,))", None),
    "copy": ("x.view(-1, 64).t().contiguous()", None),
    "matmul": ("x.view(-1, 64) @ x[: 64 * 64].view(64, 64)", None),
}


def resident_bytes(root: int) -> int:
    """Sums over a process and all of its descendants."""
    parents, sizes = {}, {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        process = int(path.parent.name)
        parents[process], sizes[process] = int(fields[1]), int(fields[21])
    family = [root]
    for member in family:
        family += [process for process, parent in parents.items() if parent == member]
    return sum(sizes.get(member, 0) for member in family) * os.sysconf("SC_PAGE_SIZE")


def measure(words: list[str], folder: str) -> tuple[float, int]:
    start, peak = time.monotonic(), 0
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.02)
    return time.monotonic() - start, peak


def run_case(name: str, elements: int, device: str) -> bool:
    statement, spoiled = CASES[name]
    place = elements - 40
    source = SCRIPT.format(
        statement=statement, spoiled=spoiled, place=place, elements=elements, device=device
    )
    where = ["--device", "cpu"] if device == "cpu" else []
    judging = ["check"] if spoiled else ["compare", "--python", sys.executable]
    with tempfile.TemporaryDirectory() as folder:
        recorded = measure([sys.executable, "-c", source], folder)
        judged = measure(
            [str(find_program()), *judging, "b.h5", "--json", "r.json", *where], folder
        )
        report = json.loads(Path(folder, "r.json").read_text())
    index = (report["first_divergence"] or {}).get("index")
    if spoiled:
        right = report["verdict"] == "wrong" and index == [place]
    else:
        right = report["verdict"] in ("identical", "rounding")
    small = max(recorded[1], judged[1]) < LIMIT_BYTES
    print(
        f"{name:12} record {recorded[0]:5.1f} s {recorded[1] / 1e9:5.2f} GB"
        f"   {judging[0]:7} {judged[0]:5.1f} s {judged[1] / 1e9:5.2f} GB"
        f"   {report['verdict']} {index or ''} {'' if right and small else 'FAILED'}",
        flush=True,
    )
    return right and small


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--elements", type=int, default=2**31 + 64, help="a multiple of 64")
    given = parser.parse_args()
    passed = [run_case(name, given.elements, given.device) for name in given.cases]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
