#!/usr/bin/env python3
"""Records PyTorch's own operator samples, healthy and spoiled, for docs/reference/rates.md.

Exits with 1 if too few are judged, if too few spoils are found, or on an objection that is no known
fault of PyTorch's.
"""

import argparse
import concurrent.futures
import dataclasses
import functools
import multiprocessing
import random
import re
import sys
from collections import Counter
from collections.abc import Callable

import torch
from judging import Layer, Spoil, gravest, layers_of
from operator_samples import Entry, OperatorCall, entries, samples, with_own_targets
from spoils import CHANGES, exceeds_four_steps

from firstdiff.calls import schemas
from firstdiff.tensors.memory import is_plain

LEAST_JUDGED, LEAST_FOUND = 0.995, 0.99
_ENTRIES_PER_RECORDING = 24
_OBJECTIONS = ("precision", "wrong", "unstable", "crashed")

# samples/pytorch/known_faults.py shows each without firstdiff.
KNOWN_FAULTS = {
    "aten::linalg_matrix_exp": ("float16", "bfloat16"),
    "aten::soft_margin_loss": ("float16",),
    "aten::soft_margin_loss_backward": ("float16",),
    "aten::floor_divide": ("float16", "bfloat16"),
    "aten::div.Tensor_mode": ("float16", "bfloat16"),
    "aten::fmod.Tensor": ("bfloat16",),
    "aten::remainder.Tensor": ("bfloat16",),
    "aten::polygamma": ("float16",),
}


def _spoils(call: OperatorCall) -> dict[str, Spoil]:
    """Spoils its first float result. Random draws are skipped, since they have no right value."""

    def own() -> Callable[[], object]:
        operator, args, kwargs = with_own_targets(call)
        return functools.partial(operator, *args, **kwargs)

    trial = with_own_targets(call)
    bound = schemas.bind(*trial)
    if schemas.is_random(call.operator, bound):
        return {}
    results = bound.results(trial.operator(*trial.args, **trial.kwargs))
    for number, result in enumerate(results):
        if result is None or not is_plain(result) or number in schemas.undefined_results(bound):
            continue
        if result.is_floating_point() and result.numel() > 0 and 0 not in result.stride():
            return {
                name: Spoil(own(), bound.operator, change, number)
                for name, change in CHANGES.items()
                if exceeds_four_steps(result, change(result))
            }
    return {}


@dataclasses.dataclass
class Outcome:
    entry: Entry
    layers: int = 0
    doubtful: list[Layer] = dataclasses.field(default_factory=list)
    spoils: list[tuple[str, str, bool]] = dataclasses.field(default_factory=list)

    def objections(self) -> list[Layer]:
        return [layer for layer in self.doubtful if layer["verdict"] in _OBJECTIONS]

    def new_objections(self) -> list[Layer]:
        dtype = self.entry.dtype
        return [
            it for it in self.objections() if dtype not in KNOWN_FAULTS.get(_operator_of(it), ())
        ]

    def is_judged(self) -> bool:
        return len(self.objections()) == len(self.doubtful)


def examine(batch: list[Entry], device: str, most: int, seed: int) -> list[Outcome]:
    healthy: dict[tuple[Entry, int], Callable[[], None]] = {}
    spoiled: dict[tuple[Entry, str, str], Spoil] = {}
    for entry in batch:
        calls: dict[str, list[OperatorCall]] = {}
        for number, (run, made) in enumerate(samples(entry, device, most, seed)):
            healthy[entry, number] = run
            for call in made:
                calls.setdefault(call.operator._schema.name, []).append(call)
        for name, alike in calls.items():
            spoils = _spoils(random.Random(f"{entry} {seed}").choice(alike))
            spoiled.update({(entry, name, change): it for change, it in spoils.items()})
    outcomes = {entry: Outcome(entry) for entry in batch}
    for (entry, _), layers in layers_of(healthy).items():
        outcomes[entry].layers += len(layers)
        outcomes[entry].doubtful += [it for it in layers if it["verdict"] != "rounding"]
    for (entry, name, change), layers in layers_of(spoiled).items() if spoiled else ():
        outcomes[entry].spoils.append((name, change, gravest(layers) in _OBJECTIONS))
    return list(outcomes.values())


def _operator_of(layer: Layer) -> str:
    return str(layer["capture"]["algorithm"])


def _describe(layer: Layer) -> str:
    side = layer["capture"]
    shapes = " ".join(f"{it['dtype']}{it['shape']}" for it in layer["outputs"])
    detail = side["note"] if side["worst"] is None else f"{side['failing']} fail, {side['worst']}"
    return f"{layer['verdict']}: {side['algorithm']} {shapes}: {detail}"


def report(outcomes: list[Outcome]) -> bool:
    """Prints the rates, and returns whether they meet the targets."""
    computing = [outcome for outcome in outcomes if outcome.layers > 0]
    for outcome in computing:
        for layer in {(_operator_of(it), it["verdict"]): it for it in outcome.doubtful}.values():
            print(f"{outcome.entry}: {_describe(layer)}")
    tried: Counter[str] = Counter()
    missed: dict[str, list[str]] = {}
    for outcome in computing:
        for name, change, is_found in outcome.spoils:
            tried[name] += 1
            if not is_found:
                missed.setdefault(name, []).append(f"{outcome.entry}, {change}")
    for name, cases in sorted(missed.items()):
        print(f"missed {len(cases)} of {tried[name]} in {name}: {'; '.join(cases)}")
    judged = sum(outcome.is_judged() for outcome in computing)
    objected = [outcome for outcome in computing if outcome.objections()]
    unknown = [outcome for outcome in objected if outcome.new_objections()]
    found = tried.total() - sum(map(len, missed.values()))
    print(
        f"PyTorch {torch.__version__}: {len(computing)} entries with "
        f"{sum(outcome.layers for outcome in computing)} layers, and "
        f"{len(outcomes) - len(computing)} that compute nothing\n"
        f"judged: {judged} ({judged / max(len(computing), 1):.2%})\n"
        f"objected to: {len(objected)}, of which {len(unknown)} are no known fault\n"
        f"spoils found: {found} of {tried.total()} ({found / max(tried.total(), 1):.2%}), "
        f"in {len(tried)} operators"
    )
    enough = judged >= LEAST_JUDGED * len(computing) > 0 and found >= LEAST_FOUND * tried.total()
    return enough and not unknown


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cpu")
    parser.add_argument("--only", default="", help="a pattern in the names of the functions")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float16", "bfloat16"])
    parser.add_argument("--entries", type=int, help="only so many, picked by the seed")
    parser.add_argument("--samples", type=int, default=8, help="at most so many of each entry")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    chosen = [
        it for it in entries(options.device, options.dtypes) if re.search(options.only, it.name)
    ]
    if options.entries:
        chosen = random.Random(options.seed).sample(chosen, options.entries)
    count = -(-len(chosen) // _ENTRIES_PER_RECORDING)
    batches = [chosen[first::count] for first in range(count)]
    work = functools.partial(
        examine, device=options.device, most=options.samples, seed=options.seed
    )
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(options.jobs, context) as pool:
        done = pool.map(work, batches) if options.jobs > 1 else map(work, batches)
        outcomes = sorted((it for batch in done for it in batch), key=lambda it: it.entry)
    return 0 if report(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
