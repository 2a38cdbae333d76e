#!/usr/bin/env python3
"""Exports real models to ONNX, records them with ONNX Runtime, and has firstdiff judge each layer.

    check_real_models.py FOLDER [MODEL...]

Fails if any layer has a fault or is not judged. Downloads about 1.3 GB of weights. Exports that are
already in FOLDER are reused. Needs torch, transformers, timm, onnx, onnxscript and onnxruntime.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import record_onnxruntime

PROGRAM = Path(__file__).resolve().parents[1] / "build" / "firstdiff"
MODELS = ["resnet50", "vit", "distilbert", "gpt2", "unet"]


def export(name: str, folder: Path, options: argparse.Namespace) -> None:
    """Writes model.onnx and then inputs.npz, whose presence marks the export as complete."""
    import real_models  # Slow to import, and not needed for exports that are reused.
    import torch

    torch.manual_seed(0)
    example = real_models.MODELS[name](options.attention)
    torch.onnx.export(
        example.module.eval(),
        tuple(example.inputs.values()),
        folder / "model.onnx",
        input_names=list(example.inputs),
        opset_version=options.opset,
        dynamo=options.exporter == "dynamo",
        verbose=False,
    )
    arrays = {key: tensor.numpy() for key, tensor in example.inputs.items()}
    record_onnxruntime.save(folder / "inputs.npz", arrays)


def run(*command: str | Path, statuses: tuple[int, ...] = (0,)) -> None:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode not in statuses:
        raise RuntimeError(result.stderr.strip() or f"firstdiff exited with {result.returncode}")


def judge(folder: Path, program: Path, device: str) -> Any:
    """The report of a replay of ONNX Runtime's recording."""
    model, inputs, recorded = folder / "model.onnx", folder / "inputs.npz", folder / "recorded.npz"
    bundle, report = folder / "onnxruntime.h5", folder / "report.json"
    with np.load(inputs) as file:
        given = dict(file)
    graph = onnx.load(model, load_external_data=False)
    record_onnxruntime.save(recorded, record_onnxruntime.record(graph, given, folder=folder))
    flags = ["--recorded", str(recorded), "--keep", "full", "--device", device, "--force"]
    flags += [f"--input={name}={inputs}" for name in given]
    run(program, "capture", model, "-o", bundle, *flags)
    run(program, "compare", bundle, "--device", device, "--json", report, statuses=(0, 1, 125))
    return json.loads(report.read_text())


def table_row(name: str, report: Any) -> tuple[str, bool]:
    """Returns the table's row, and whether the model passes."""
    layers = report["layers"]
    identical, rounding = (
        sum(layer["verdict"] == verdict for layer in layers)
        for verdict in ("identical", "rounding")
    )
    others = len(layers) - identical - rounding
    unjudged = sum(not layer["judged"] for layer in layers)
    cells = [name, len(layers), identical, rounding, others, unjudged, report["verdict"]]
    passed = report["verdict"] in ("identical", "rounding") and others == unjudged == 0
    return "| " + " | ".join(map(str, cells)) + " |", passed


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"any of: {', '.join(MODELS)}")
    parser.add_argument("--exporter", choices=["dynamo", "torchscript"], default="dynamo")
    parser.add_argument("--opset", type=int, default=20)
    parser.add_argument("--attention", choices=["sdpa", "eager"], default="sdpa")
    parser.add_argument("--device", default="cpu", help="where firstdiff replays and judges")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    options = parser.parse_args()
    if unknown := sorted(set(options.models) - set(MODELS)):
        parser.error(f"there is no model '{unknown[0]}'; expected one of: {', '.join(MODELS)}")
    if not options.program.is_file():
        parser.error(f"{options.program} does not exist; build it with scripts/build")
    return options


def main() -> int:
    options = parse_options()
    rows = ["| Model | Layers | Identical | Rounding | Other | Unjudged | Verdict |"]
    rows.append("|---" * 7 + "|")
    failures = []
    for name in options.models:
        folder = options.folder / f"{name}-{options.exporter}-{options.opset}-{options.attention}"
        folder.mkdir(parents=True, exist_ok=True)
        print(f"{name}: working in {folder}", file=sys.stderr)
        try:
            if not (folder / "inputs.npz").exists():
                export(name, folder, options)
            row, passed = table_row(name, judge(folder, options.program, options.device))
        except Exception as error:  # The exporters' and ONNX Runtime's have no narrower base.
            failures.append(f"{name}: {error}")
            continue
        rows.append(row)
        if not passed:
            failures.append(f"{name}: see {folder / 'report.json'}")
    print("\n".join(rows))
    for failure in failures:
        print(f"failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
