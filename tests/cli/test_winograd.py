"""Recorded convolutions of 5 taps, where Winograd's errors are large and its bounds larger."""

import json

import numpy as np
import pytest

pytestmark = pytest.mark.slow
TAPS, TILE, SIDE, CHANNELS = 5, 9, 27, 64
POINTS = [0, *(sign * size for size in (1, 2, 1 / 2, 4, 1 / 4) for sign in (1, -1)), 3 / 4]


def operands(seed, spikes):
    random = np.random.default_rng(seed)
    x = random.standard_normal((2, CHANNELS, SIDE + TAPS - 1, SIDE + TAPS - 1), np.float32)
    x.flat[random.integers(x.size, size=spikes)] *= 200
    return x, random.standard_normal((8, CHANNELS, TAPS, TAPS), np.float32) / 40


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))


def direct(x, w):
    return np.einsum("nchwij,kcij->nkhw", windows(x.astype(np.float64), TAPS), w, optimize=True)


def powers(count):
    """Of each point, and last of infinity."""
    return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])


def winograd(x, w):
    """In float32, with tiles of 13 points."""
    size = TILE + TAPS - 1
    of_x, of_w, back = (
        matrix.astype(np.float32)
        for matrix in (np.linalg.inv(powers(size)).T, powers(TAPS), powers(TILE).T)
    )
    tiles = of_x @ windows(x, size)[:, :, ::TILE, ::TILE] @ of_x.T
    y = back @ np.einsum("nchwij,kcij->nkhwij", tiles, of_w @ w @ of_w.T) @ back.T
    return y.transpose(0, 1, 2, 4, 3, 5).reshape(*y.shape[:2], SIDE, SIDE)


def finding_of(firstdiff, x, w, y, tf32):
    layer = {"name": "c", "op": "conv", "inputs": ["x", "w"], "tf32": tf32}
    model = {"inputs": {"x": {"shape": x.shape}, "w": {"shape": w.shape}}, "layers": [layer]}
    (firstdiff.folder / "m.json").write_text(json.dumps(model))
    np.savez(firstdiff.folder / "r.npz", x=x, w=w, c_out=y.astype(np.float32))
    report = firstdiff.report("capture", "m.json", "-o", "b.h5", "--force", "--recorded", "r.npz")
    return report["layers"][0]["capture"]


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("spikes", [0, 3, 10])
def test_winograd_is_rounding(firstdiff, spikes, tf32):
    for seed in range(4):
        x, w = operands(seed, spikes)
        assert finding_of(firstdiff, x, w, winograd(x, w), tf32)["verdict"] == "rounding", seed


@pytest.mark.parametrize("place", [(0, 0), (13, 13), (17, 5)])
def test_winograd_of_an_impulse_is_rounding(firstdiff, place):
    x, w = operands(0, 0)
    impulse = np.zeros_like(x)
    impulse[(0, 0, *place)] = 1
    assert finding_of(firstdiff, impulse, w, winograd(impulse, w), False)["verdict"] == "rounding"


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("damaged", [1, 20, 2700])
def test_a_fault_in_a_direct_sum_does_not_pass_for_winograd(firstdiff, damaged, tf32):
    x, w = operands(0, 3)
    mask = ~0x1FFF if tf32 else ~0
    y = direct(*((operand.view(np.int32) & mask).view(np.float32) for operand in (x, w)))
    y.flat[:damaged] += 0.02 * np.random.default_rng(1).choice([-1, 1], damaged)
    finding = finding_of(firstdiff, x, w, y, tf32)
    assert finding["verdict"] == "wrong"
    assert 0 < finding["failing"] <= damaged
