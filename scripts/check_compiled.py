#!/usr/bin/env python3
"""Compiles PyTorch's own operator samples, healthy and spoiled, for docs/reference/rates.md.

It exits with 1 on an objection that is no known miscompile.
"""

import argparse
import concurrent.futures
import functools
import multiprocessing
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from judging import layers_of
from operator_samples import Entry, chosen_samples, entries, functions, run_sample
from spoils import CHANGES, exceeds_four_steps

_OBJECTIONS = ("precision", "wrong", "unstable", "crashed")
# samples/pytorch/known_miscompiles.py shows each without firstdiff.
KNOWN_MISCOMPILES = ("div.floor_rounding", "fmod", "nextafter", "nn.functional.avg_pool")


class SpoilingBackEnd:
    """Changes the first float result of what another back end has made."""

    def __init__(self, name: str) -> None:
        self._compile = torch._dynamo.lookup_backend(name)
        self.change: Callable[[torch.Tensor], torch.Tensor] | None = None
        self.has_spoiled = False

    def __call__(self, graph: Any, examples: list[Any]) -> Any:
        compiled = self._compile(graph, examples)

        def run(*operands: Any) -> list[Any]:
            results = list(compiled(*operands))
            for i, result in enumerate(results if self.change else ()):
                if torch.is_tensor(result) and result.is_floating_point() and result.numel():
                    changed = self.change(result.detach())  # type: ignore[misc]
                    self.has_spoiled = exceeds_four_steps(result.detach(), changed)
                    results[i] = changed.requires_grad_(result.requires_grad)
                    break
            return results

        return run


def examine(entry: Entry, device: str, back_end: str, seed: int, end: float) -> Counter[str]:
    counts: Counter[str] = Counter()
    chosen, backward = chosen_samples(entry, device, 1, seed)
    if not chosen or time.time() > end:
        return counts
    torch._dynamo.reset()
    function, (sample,), spoiling = functions()[entry.name].op, chosen, SpoilingBackEnd(back_end)
    compiled = torch.compile(lambda *args, **kwargs: function(*args, **kwargs), backend=spoiling)

    def regions(backward: bool) -> list[Any]:
        run = functools.partial(run_sample, compiled, sample, backward)
        return [it for it in layers_of({0: run})[0] if "compiled" in it["layer"]]

    try:
        healthy = regions(backward)
        for layer in healthy:
            verdict, side = layer["verdict"], layer["capture"]
            counts["objected to" if verdict in _OBJECTIONS else verdict] += 1
            if verdict in _OBJECTIONS:
                counts["of those unknown"] += not entry.name.startswith(KNOWN_MISCOMPILES)
                print(f"{entry}: {verdict}: {layer['layer']}: {side['worst'] or side['diagnosis']}")
            elif verdict != "rounding":
                print(f"{entry}: {verdict}: {layer['layer']}: {side['note']}")
        is_judged = {it["verdict"] for it in healthy} == {"rounding"}
        for name, spoiling.change in CHANGES.items() if is_judged else ():
            spoiling.has_spoiled = False
            is_found = any(it["verdict"] in _OBJECTIONS for it in regions(False))
            counts[f"spoils in {entry.dtype}"] += spoiling.has_spoiled
            counts[f"found in {entry.dtype}"] += spoiling.has_spoiled and is_found
            if spoiling.has_spoiled and not is_found:
                print(f"{entry}: missed {name}")
    except Exception as error:
        counts["raised"] += 1
        print(f"{entry}: raised {type(error).__name__}: {str(error)[:100]!r}")
    sys.stdout.flush()
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cpu")
    parser.add_argument("--count", type=int, default=200, help="of entries, picked at random")
    parser.add_argument("--only", nargs="+", help="names of functions")
    parser.add_argument("--back-end", default="inductor")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1e9, help="after which no entry begins")
    options = parser.parse_args()
    end = time.time() + options.seconds
    known = entries(options.device, ["float32", "float16", "bfloat16"])
    known = [it for it in known if options.only is None or it.name in options.only]
    chosen = random.Random(options.seed).sample(known, min(options.count, len(known)))
    given = {"device": options.device, "back_end": options.back_end, "seed": options.seed}
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(options.jobs, context) as pool:
        counts = sum(pool.map(functools.partial(examine, **given, end=end), chosen), Counter())
    print(f"PyTorch {torch.__version__}:", dict(sorted(counts.items())))
    return int(counts["of those unknown"] > 0)


if __name__ == "__main__":
    sys.exit(main())
