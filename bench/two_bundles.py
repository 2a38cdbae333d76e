"""Two bundles that differ by rounding, on the CPU: compare, against h5diff on the same files."""

import json
import os

import hdf5plugin
import numpy as np
from timing import PROGRAM, Row, Settings, medians, run_process

DEPTH = 64
LAYERS = 4


def write_bundles(settings: Settings) -> None:
    """Products with 1 GB of outputs in all: ours, and NumPy's with the terms in reverse."""
    side = 8192 * settings.side // 224
    random = np.random.default_rng(0)
    shapes = {"x": (side, DEPTH), **{f"w{i}": (DEPTH, side) for i in range(LAYERS)}}
    arrays = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    layers = [{"name": f"y{i}", "op": "matmul", "inputs": ["x", f"w{i}"]} for i in range(LAYERS)]
    model, recorded = settings.folder / "model.json", settings.folder / "recorded"
    model.write_text(
        json.dumps({"inputs": {k: {"shape": v} for k, v in shapes.items()}, "layers": layers})
    )
    recorded.mkdir()
    words = ["--device", "cpu"]
    for name, values in arrays.items():
        np.save(settings.folder / f"{name}.npy", values)
        words += ["--input", f"{name}={settings.folder / name}.npy"]
    for i in range(LAYERS):
        np.save(
            recorded / f"y{i}_out.npy", arrays["x"][:, ::-1].copy() @ arrays[f"w{i}"][::-1].copy()
        )
    for bundle, more in (("a.h5", []), ("b.h5", ["--recorded", str(recorded)])):
        output = settings.folder / bundle
        run_process(
            PROGRAM, "capture", model, "-o", output, *words, *more, expect="Verdict: rounding"
        )


def measure(settings: Settings) -> list[Row]:
    write_bundles(settings)
    os.environ["HDF5_PLUGIN_PATH"] = hdf5plugin.PLUGIN_PATH
    files = settings.folder / "a.h5", settings.folder / "b.h5"
    # h5diff must find a difference, or the time would only be that of giving up.
    run_process(
        "h5diff", "-n", "1", "-d", "1e-9", *files, "/tensors", expect="differences", status=1
    )
    times = medians(
        {
            "h5diff": lambda: run_process("h5diff", "-d", "1e-3", *files, "/tensors"),
            "two bundles": lambda: run_process(
                PROGRAM, "compare", *files, expect="Verdict: rounding"
            ),
        },
        settings.runs,
    )
    work = "`compare` of two bundles"
    return [Row(work, times["two bundles"], "`h5diff`", times["h5diff"], 4, 256 * 10**6)]
