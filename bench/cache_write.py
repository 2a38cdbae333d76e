"""Recording the write of one token into a large cache, against that into a cache of one token."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from timing import Row, Run, Settings, medians

import firstdiff

HEADS, LENGTH, WIDTH = 8, 4096, 128
TOKENS = 8

Write = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, int], object]
WRITES: dict[str, Write] = {
    "index_copy_": lambda cache, new, at, _: cache.index_copy_(2, at, new),
    "index_put_": lambda cache, new, at, _: cache.__setitem__((..., at, slice(None)), new),
    "index_add_": lambda cache, new, at, _: cache.index_add_(2, at, new),
    "scatter_": lambda cache, new, at, _: cache.scatter_(2, at.expand(new.shape), new),
    "copy_": lambda cache, new, _, place: cache.narrow(2, place, 1).copy_(new),
}


def record(bundle: Path, device: str, write: Write, length: int) -> Run:
    """The time for each token but the first, whose call also stores the cache as an input."""
    torch.manual_seed(0)
    cache = torch.randn(1, HEADS, length, WIDTH, device=device).bfloat16()
    tokens = torch.randn(TOKENS + 1, 1, HEADS, 1, WIDTH, device=device).bfloat16()
    places = [token % length for token in range(TOKENS + 1)]
    indices = [torch.tensor([place], device=device) for place in places]
    ends = []
    with firstdiff.record(bundle, force=True, quiet=True) as recording:
        for new, at, place in zip(tokens, indices, places, strict=True):
            write(cache, new, at, place)
            ends.append(time.perf_counter())
    if recording.verdict != "rounding":
        raise RuntimeError(recording.report)
    return Run((ends[-1] - ends[0]) / TOKENS)


def measure(settings: Settings) -> list[Row]:
    rows = []
    for name, write in WRITES.items():
        bundles = {length: settings.folder / f"{length}.h5" for length in (LENGTH, 1)}
        works: dict[str, Callable[[], Run]] = {
            f"{name}, {length}": partial(record, bundle, settings.device, write, length)
            for length, bundle in bundles.items()
        }
        large, small = medians(works, settings.runs).values()
        size = bundles[LENGTH].stat().st_size / 1e6
        remark = f"{name}: {large.seconds * 1e3:.1f} ms a token; the bundle has {size:.1f} MB."
        rows.append(Row(f"`{name}`", large, "A cache of one token", small, None, remarks=[remark]))
    return rows
