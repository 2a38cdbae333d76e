"""Reducing the README's fault, against starting a new Python with PyTorch for each of its runs.

On a GPU, this needs a cuBLAS that has the fault. On the CPU, a planted fault takes its place.
"""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import torch
from timing import PROGRAM, ROOT, Row, Run, Settings, medians, run_process

import firstdiff

TARGET_SECONDS = 30


def faulty_case(settings: Settings) -> tuple[Path, dict[str, str]]:
    """A bundle, and the variables under which its replay fails."""
    if settings.device != "cpu":
        return ROOT / "tests/cli/gpu_bundles/fault_split_k_tail.h5", {}
    bundle, x = settings.folder / "erfinv.h5", torch.rand(64, 11528)
    with firstdiff.record(bundle, quiet=True):
        x.erfinv()
    return bundle, {"PYTHONPATH": str(ROOT / "tests/python/faulty_torch")}


def measure(settings: Settings) -> list[Row]:
    bundle, variables = faulty_case(settings)
    report = settings.folder / "report.json"
    files = (bundle, "-o", settings.folder / "small.h5", "--force", "--json", report)
    place = ("--device", settings.device, "--python", sys.executable)
    start = f"import torch; torch.ones(1, device={settings.device!r})"
    works = {
        "reduce": lambda: run_process(PROGRAM, "reduce", *files, *place, expect="(1 layer"),
        "starting PyTorch": lambda: run_process(sys.executable, "-c", start),
    }
    with mock.patch.dict(os.environ, variables):
        ours, one_start = medians(works, settings.runs).values()
    runs = json.loads(report.read_text())["reduction"]["runs"]
    outcome = "met" if ours.seconds < TARGET_SECONDS else "MISSED"
    remark = f"reduce made {runs} runs. The target is under {TARGET_SECONDS} s: {outcome}."
    theirs = Run(one_start.seconds * (runs + 1))  # The replay comes before the runs.
    return [Row("`reduce`", ours, "Starting PyTorch for each run", theirs, None, remarks=[remark])]
