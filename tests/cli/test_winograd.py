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


def truncated(operand, bits=13):
    return (operand.view(np.int32) >> bits << bits).view(np.float32)


def finding_of(firstdiff, x, w, y, tf32=False, **bias):
    inputs = {"x": x, "w": w, **bias}
    layer = {"name": "c", "op": "conv", "inputs": list(inputs), "tf32": tf32}
    shapes = {name: {"shape": values.shape} for name, values in inputs.items()}
    model = {"inputs": shapes, "layers": [layer]}
    (firstdiff.folder / "m.json").write_text(json.dumps(model))
    np.savez(firstdiff.folder / "r.npz", **inputs, c_out=y.astype(np.float32))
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
    assert finding_of(firstdiff, impulse, w, winograd(impulse, w))["verdict"] == "rounding"


def test_winograd_of_narrowed_operands_is_rounding_where_tf32_is_permitted(firstdiff):
    x, w = operands(0, 3)
    x[..., 20:] = 0
    y = winograd(truncated(x), truncated(w))
    assert finding_of(firstdiff, x, w, y, tf32=True)["verdict"] == "rounding"


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("seed", [27, 92])
def test_winograd_of_one_channel_is_rounding(firstdiff, seed, tf32):
    """Of 200 seeds, these have the largest errors."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((1, 1, SIDE + TAPS - 1, SIDE + TAPS - 1), np.float32)
    w = random.standard_normal((8, 1, TAPS, TAPS), np.float32) / 5
    assert finding_of(firstdiff, x, w, winograd(x, w), tf32)["verdict"] == "rounding"


@pytest.mark.parametrize("damaged", [1, 20, 2700])
def test_a_fault_in_one_channel_does_not_pass_for_winograd(firstdiff, damaged):
    x, w = (operand[:, :1] for operand in operands(0, 0))
    y = direct(x, w)
    y.flat[:damaged] += 1e-3 * np.random.default_rng(1).choice([-1, 1], damaged)
    assert finding_of(firstdiff, x, w, y)["verdict"] == "wrong"


def test_winograd_of_narrowed_spikes_in_few_channels_is_rounding(firstdiff):
    for seed in range(4):
        x, w = (operand[:, :3] for operand in operands(seed, 60))
        y = winograd(truncated(x), truncated(w))
        assert finding_of(firstdiff, x, w, y, tf32=True)["verdict"] == "rounding", seed


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_tf32_in_a_strip_does_not_pass_for_corners(firstdiff, rows):
    for seed in range(4):
        x, w = operands(seed, 0)
        x[:, :, rows:] = 0
        finding = finding_of(firstdiff, x, w, direct(truncated(x), truncated(w)))
        assert (finding["verdict"], finding["precision"]) == ("precision", "tf32"), seed


@pytest.mark.parametrize(("fault", "verdict"), [(0, "incomplete"), (2, "wrong")])
def test_tiles_beside_a_nan_keep_winograd_s_bounds(firstdiff, fault, verdict):
    x, w = operands(0, 0)
    x[0, 0, 6, 6] = np.nan
    y = winograd(x, w)
    y[0, 0, 12, 12] += fault
    assert finding_of(firstdiff, x, w, y)["verdict"] == verdict


def test_winograd_with_dead_filters_is_rounding(firstdiff):
    random = np.random.default_rng(0)
    x = operands(0, 0)[0][:1, :4]
    w = random.standard_normal((64, 4, TAPS, TAPS), np.float32)
    w[1:] *= 1e-12
    bias = random.standard_normal(64, np.float32)
    y = winograd(x, w) + bias[:, None, None]
    assert finding_of(firstdiff, x, w, y, bias=bias)["verdict"] == "rounding"


def test_winograd_of_one_sign_is_not_laid_to_tf32(firstdiff):
    random = np.random.default_rng(0)
    x = np.abs(random.standard_normal((1, 1024, SIDE + TAPS - 1, SIDE + TAPS - 1), np.float32))
    w = np.abs(random.standard_normal((2, 1024, TAPS, TAPS), np.float32))
    assert finding_of(firstdiff, x, w, winograd(x, w))["verdict"] == "rounding"


def test_a_small_lost_term_is_named(firstdiff):
    x, w = operands(0, 0)
    w[:, 3, 1, 2] /= 50
    without = w.copy()
    without[:, 3, 1, 2] = 0
    finding = finding_of(firstdiff, x, w, direct(x, without))
    assert finding["verdict"] == "wrong"
    assert "without 1 of its 1600 terms, from number 82 on" in " ".join(finding["diagnosis"])


def test_a_heavy_tail_that_does_not_follow_the_tiles_is_wrong(firstdiff):
    x, w = operands(0, 0)
    y = direct(x, w)
    y += 1e-5 * np.exp(2 * np.random.default_rng(1).standard_normal(y.shape))
    assert finding_of(firstdiff, x, w, y)["verdict"] == "wrong"


def test_weights_in_bf16_are_named(firstdiff):
    x, w = operands(0, 0)
    rounded = truncated((w.view(np.int32) + 0x8000).view(np.float32), 16)
    finding = finding_of(firstdiff, x, w, direct(x, rounded))
    assert (finding["verdict"], finding["precision"]) == ("precision", "bf16 or the like")


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("damaged", [1, 20, 2700])
def test_a_fault_in_a_direct_sum_does_not_pass_for_winograd(firstdiff, damaged, tf32):
    x, w = operands(0, 3)
    y = direct(truncated(x), truncated(w)) if tf32 else direct(x, w)
    y.flat[:damaged] += 0.02 * np.random.default_rng(1).choice([-1, 1], damaged)
    finding = finding_of(firstdiff, x, w, y, tf32)
    assert finding["verdict"] == "wrong"
    assert 0 < finding["failing"] <= damaged
