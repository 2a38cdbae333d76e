"""Has the referee judge what PyTorch's own kernels compute (docs/reference/rates.md).

Each file cases_NAME.py beside this one is a family. Its cases(draw) returns a list of layers.
"""

import argparse
import collections
import importlib
import json
import math
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from layers import Draw
from safetensors.torch import save_file

HERE = Path(__file__).resolve().parent
FAMILIES = sorted(path.stem.removeprefix("cases_") for path in HERE.glob("cases_*.py"))
BATCH = 25


def stored(tensor):
    return tensor.detach().cpu().clone(memory_format=torch.contiguous_format)


def judge(layers, options):
    """The referee's finding on each layer."""
    inputs, outputs, described = {}, {}, []
    for i, layer in enumerate(layers):
        given = {f"in{i}_{j}": tensor for j, tensor in enumerate(layer.inputs)}
        results = {f"out{i}_{j}": stored(tensor) for j, tensor in enumerate(layer.outputs)}
        inputs |= {name: stored(tensor) for name, tensor in given.items() if tensor is not None}
        outputs |= results
        names = [name if name in inputs else None for name in given]
        described.append(
            {"op": layer.op, "inputs": names, "outputs": list(results), "tf32": layer.tf32}
            | layer.attributes
        )
    model = {"inputs": {name: {"file": "in.safetensors"} for name in inputs}, "layers": described}
    with tempfile.TemporaryDirectory() as folder:
        save_file(inputs, f"{folder}/in.safetensors")
        save_file(outputs, f"{folder}/out.safetensors")
        Path(folder, "model.json").write_text(json.dumps(model))
        command = "capture model.json --recorded out.safetensors --keep digest -o b.h5 --json -"
        done = subprocess.run(
            [options.firstdiff.resolve(), *command.split(), "--device", options.device],
            cwd=folder,
            capture_output=True,
            text=True,
        )
    if done.returncode != 0:
        sys.exit(done.stderr)
    return [row["capture"] for row in json.loads(done.stdout)["layers"]]


def spoil(layer, share, rng):
    """Moves one element of one output by a share of that output's RMS."""
    which = rng.choice([i for i, t in enumerate(layer.outputs) if t.is_floating_point()])
    output = layer.outputs[which] = stored(layer.outputs[which])
    rms = output.double().nan_to_num(0, 0, 0).square().mean().sqrt().item()
    output.view(-1)[rng.randrange(output.numel())] += share * rms
    layer.remark += f" output {which} spoilt"


def make_layers(options, number):
    """A case depends only on the seed and its number, so that --first brings it back."""
    rng = random.Random(f"{options.seed} {number}")
    family = importlib.import_module(f"cases_{options.families[number % len(options.families)]}")
    draw = Draw(rng, options.device)
    layers = family.cases(draw)
    for layer in layers:
        shapes = ["x".join(map(str, t.shape)) if t is not None else "-" for t in layer.inputs]
        layer.remark = (
            f"case {number}: {layer.op}({', '.join(shapes)}) {layer.attributes} {draw.dtype} "
            f"{draw.kind}{' tf32' if layer.tf32 else ''} {layer.kernel} {layer.remark}"
        )
        if options.spoil:
            spoil(layer, options.spoil, rng)
    return layers


def describe(finding):
    worst = finding["worst"] or {}
    return (
        f"{finding['verdict']} {finding['precision'] or ''} {finding['note'] or ''} "
        f"{finding['failing']} of {finding['elements']}, worst {worst}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help="cpu or cuda:N")
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--firstdiff", type=Path, default=HERE.parents[2] / "build/firstdiff")
    parser.add_argument(
        "--spoil",
        type=float,
        metavar="SHARE",
        help="move one element of each result by this share of its RMS, and list those that pass",
    )
    options = parser.parse_args()

    groups = collections.defaultdict(list)
    numbers = range(options.first, options.first + options.count)
    for batch in range(math.ceil(options.count / BATCH)):
        chosen = numbers[batch * BATCH : (batch + 1) * BATCH]
        layers = [layer for number in chosen for layer in make_layers(options, number)]
        for layer, finding in zip(layers, judge(layers, options) if layers else [], strict=True):
            groups[", ".join(filter(None, [layer.op, layer.kernel]))].append(finding)
            if (finding["verdict"] == "rounding") == bool(options.spoil):
                print(f"{layer.remark}\n    {describe(finding)}", flush=True)

    print("| Layers | Results | Objections | Largest error / expected noise |\n|---|---|---|---|")
    total = objections = 0
    for name, findings in sorted(groups.items()):
        noise = [finding["noise_ratio"] for finding in findings if finding["verdict"] == "rounding"]
        total += len(findings)
        objections += len(findings) - len(noise)
        print(
            f"| {name} | {len(findings)} | {len(findings) - len(noise)} "
            f"| {max(noise, default=0):.2g} |"
        )
    print(f"{objections} objections to {total} results of PyTorch {torch.__version__}")
    return 0 if total > 0 and (options.spoil or objections == 0) else 1


if __name__ == "__main__":
    sys.exit(main())
