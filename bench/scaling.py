"""Times a model against one with a tenth of the layers, and one with a tenth of the elements."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from timing import PROGRAM, Row, Run, Settings, medians, run_process

CHANNELS = 32


def write_model(path: Path, layers: int, batch: int, side: int) -> None:
    """Convolutions, each with a tanh that keeps the values in range."""
    weights = {"weight": f"{CHANNELS}x{CHANNELS}x3x3", "bias": f"{CHANNELS}"}
    pair: list[dict[str, object]] = [{"op": "conv", "pads": 1, "weights": weights}, {"op": "tanh"}]
    listed = [{"name": f"layer{i}", **pair[i % 2]} for i in range(layers)]
    path.write_text(
        json.dumps({"inputs": {"x": f"{batch}x{CHANNELS}x{side}x{side}"}, "layers": listed})
    )


def capture_and_compare(settings: Settings, model: Path) -> Run:
    bundle = model.with_suffix(".h5")
    device = ["--device", settings.device]
    runs = [
        run_process(PROGRAM, "capture", model, "-o", bundle, *device, expect="Verdict: rounding"),
        run_process(PROGRAM, "compare", bundle, *device, expect="Verdict: identical"),
    ]
    bundle.unlink()
    return Run(sum(run.seconds for run in runs), max(run.peak_bytes for run in runs))


def measure(settings: Settings) -> list[Row]:
    sizes = {
        "1,000 layers": (1000, 1, 16),
        "10,000 layers": (10_000, 1, 16),
        "batch 32": (4, 32, settings.side),
        "batch 320": (4, 320, settings.side),
    }
    works: dict[str, Callable[[], Run]] = {}
    for number, (name, size) in enumerate(sizes.items()):
        write_model(model := settings.folder / f"{number}.json", *size)
        works[name] = partial(capture_and_compare, settings, model)
    times = medians(works, settings.runs)
    return [
        Row(f"`capture` and `compare`, {large}", times[large], small, times[small], 1 / 11)
        for large, small in (("10,000 layers", "1,000 layers"), ("batch 320", "batch 32"))
    ]
