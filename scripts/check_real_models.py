#!/usr/bin/env python3
"""Captures real ONNX models, records them with ONNX Runtime, and has firstdiff judge each layer.

    check_real_models.py FOLDER [MODEL...]

Fails if any layer has a fault or is not judged. Downloads about 1.8 GB of weights. The published
models need huggingface_hub, onnx and onnxruntime. The others are exported, unless FOLDER has them
already, and also need torch, transformers, timm and onnxscript.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import published_models

PROGRAM = Path(__file__).resolve().parents[1] / "build" / "firstdiff"
MODELS = [*published_models.MODELS, "resnet50", "vit", "distilbert", "gpt2", "unet"]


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
    np.savez(folder / "inputs.npz", allow_pickle=False, **arrays)


def download(name: str, folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    published = published_models.MODELS[name]
    (folder / "model.onnx").unlink(missing_ok=True)
    (folder / "model.onnx").symlink_to(hf_hub_download(published.repository, published.file))
    np.savez(folder / "inputs.npz", allow_pickle=False, **published.inputs())


def report_of(*command: str | Path) -> Any:
    environment = {**os.environ, "FIRSTDIFF_PYTHON": sys.executable}
    result = subprocess.run(
        [*command, "--json", "-"], capture_output=True, text=True, check=False, env=environment
    )
    if result.returncode not in (0, 1, 125):
        raise RuntimeError(result.stderr.strip() or f"firstdiff exited with {result.returncode}")
    return json.loads(result.stdout)


def judge(folder: Path, program: Path, device: str) -> tuple[Any, Any]:
    """The reports of firstdiff's own capture, and of a replay of ONNX Runtime's recording."""
    model, inputs = folder / "model.onnx", folder / "inputs.npz"
    with np.load(inputs) as file:
        flags = ["--device", device, "--force", *(f"--input={name}={inputs}" for name in file)]
    own = report_of(program, "capture", model, "-o", folder / "own.h5", "--keep", "digest", *flags)
    report_of(program, "record-onnxruntime", model, "-o", folder / "onnxruntime.h5", *flags)
    return own, report_of(program, "compare", folder / "onnxruntime.h5", "--device", device)


def table_row(name: str, own: Any, replay: Any) -> tuple[str, bool]:
    """Returns the table's row, and whether the model passes."""
    verdicts = [layer["verdict"] for layer in replay["layers"]]
    others = sum(
        layer["verdict"] not in ("identical", "rounding") or not layer["judged"]
        for layer in own["layers"] + replay["layers"]
    )
    apart = max(
        (output["difference"] or {}).get("relative_error", 0) for output in replay["outputs"]
    )
    cells = [name, verdicts.count("identical"), verdicts.count("rounding"), others, f"{apart:.1e}"]
    passed = others == 0 and {own["verdict"], replay["verdict"]} <= {"identical", "rounding"}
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
    rows = ["| Model | Identical | Rounding | Faulty or not judged | Outputs apart |"]
    rows.append("|---" * 5 + "|")
    failures = []
    for name in options.models:
        published = name in published_models.MODELS
        variant = "" if published else f"-{options.exporter}-{options.opset}-{options.attention}"
        folder = options.folder / (name + variant)
        folder.mkdir(parents=True, exist_ok=True)
        print(f"{name}: working in {folder}", file=sys.stderr)
        try:
            if published:
                download(name, folder)
            elif not (folder / "inputs.npz").exists():
                export(name, folder, options)
            row, passed = table_row(name, *judge(folder, options.program, options.device))
        except Exception as error:  # The exporters' and ONNX Runtime's have no narrower base.
            failures.append(f"{name}: {error}")
            continue
        rows.append(row)
        if not passed:
            failures.append(f"{name}: see the bundles in {folder}")
    print("\n".join(rows))
    for failure in failures:
        print(f"failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
