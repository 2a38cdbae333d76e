"""Cumulative sums that add in float16, in the orders of real kernels."""

import json

import numpy as np
import pytest


def in_order(x):
    return np.add.accumulate(x, axis=1, dtype=np.float16)


def in_trees(x, block):
    """Sklansky's scan of each block, whose first term takes the total so far."""
    y = x.copy()
    for start in range(0, y.shape[1], block):
        part = y[:, start : start + block]
        if start > 0:
            part[:, 0] += y[:, start - 1]
        places = np.arange(part.shape[1])
        for width in 2 ** np.arange(block.bit_length() - 1):
            later = places[places & width != 0]
            part[:, later] += part[:, later // width * width - 1]
    return y


def in_threads(x, terms=21):
    """Each thread goes on in order from the scan of the earlier threads' totals."""
    parts = np.split(x, range(terms, x.shape[1], terms), axis=1)
    totals = in_trees(np.stack([in_order(part)[:, -1] for part in parts], axis=1), 128)
    starts = np.concatenate([np.zeros_like(totals[:, :1]), totals], axis=1)
    return np.hstack([in_order(np.c_[starts[:, i], part])[:, 1:] for i, part in enumerate(parts)])


KERNELS = [in_order, lambda x: in_trees(x, 32), lambda x: in_trees(x, 512), in_threads]


def verdicts(firstdiff, pairs):
    np.savez(firstdiff.folder / "x.npz", **{f"x{i}": x for i, (x, _) in enumerate(pairs)})
    np.savez(firstdiff.folder / "y.npz", **{f"y{i}": y for i, (_, y) in enumerate(pairs)})
    count = range(len(pairs))
    model = {
        "inputs": {f"x{i}": {"file": "x.npz"} for i in count},
        "layers": [
            {"op": "cumsum", "axis": 1, "inputs": [f"x{i}"], "outputs": [f"y{i}"]} for i in count
        ],
    }
    (firstdiff.folder / "m.json").write_text(json.dumps(model))
    report = firstdiff.report("capture", "m.json", "--recorded", "y.npz", "-o", "b.h5")
    return [row["verdict"] for row in report["layers"]]


@pytest.mark.parametrize("length", [3, 40, 3000])
def test_healthy_scans_pass(firstdiff, length):
    rng = np.random.default_rng(length)
    shape = (8, length)
    normal = rng.normal(size=shape)
    data = [normal, normal + 0.2, normal**5, rng.random(shape), np.ones(shape), np.full(shape, 0.1)]
    pairs = [(x, kernel(x)) for x in map(np.float16, data) for kernel in KERNELS]
    assert set(verdicts(firstdiff, pairs)) == {"rounding"}


@pytest.mark.parametrize("length", [3, 200])
def test_spoilt_scans_are_wrong(firstdiff, length):
    x = np.float16(np.random.default_rng(length).normal(size=(4, length)))
    pairs = []
    for kernel in KERNELS:
        y = kernel(x)
        zeroed, moved = y.copy(), y.copy()
        zeroed[-1] = 0
        moved[1, length // 2] += np.sqrt(np.mean(np.float64(y) ** 2)) / 10
        pairs += [(x, y * np.float16(1.04)), (x, zeroed), (x, moved)]
    assert set(verdicts(firstdiff, pairs)) == {"wrong"}
