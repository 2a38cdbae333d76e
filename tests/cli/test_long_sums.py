"""Sums so long that the room for tensor cores' truncation is wider than TF32's errors."""

import json

import numpy as np
import pytest

pytestmark = pytest.mark.slow
IMAGES, FILTERS, CHANNELS, SIDE = 32, 8, 3, 56
RANDOM = np.random.default_rng(0)
DY = RANDOM.standard_normal((IMAGES, FILTERS, SIDE, SIDE), np.float32)
X = RANDOM.standard_normal((IMAGES, CHANNELS, SIDE + 2, SIDE + 2), np.float32)


def gradient(dy, x):
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), (3, 3), (2, 3))
    return np.einsum("nkhw,nchwij->kcij", dy.astype(np.float64), windows, optimize=True)


def verdict_of(firstdiff, dw):
    layer = {"name": "g", "op": "conv_weight_gradient", "inputs": ["dy", "x"], "kernel": 3}
    model = {"inputs": {"dy": {"shape": DY.shape}, "x": {"shape": X.shape}}, "layers": [layer]}
    (firstdiff.folder / "m.json").write_text(json.dumps(model))
    np.savez(firstdiff.folder / "r.npz", dy=DY, x=X, g_out=dw.astype(np.float32))
    return firstdiff.report("capture", "m.json", "-o", "b.h5", "--recorded", "r.npz")["verdict"]


# The noise is as large as Winograd's in ResNet-50, where one element can pass the direct bound.
@pytest.mark.parametrize(("noise", "verdict"), [(3e-5, "rounding"), (0, "wrong")])
def test_small_errors_are_not_laid_to_tf32(firstdiff, noise, verdict):
    right = gradient(DY, X)
    errors = noise * np.random.default_rng(1).standard_normal(right.shape)
    errors.flat[np.abs(right).argmin()] = 2e-4
    assert verdict_of(firstdiff, right + errors * np.sqrt(IMAGES * SIDE**2)) == verdict


def test_tf32_in_a_part_of_the_sum_is_named(firstdiff):
    dy, x = DY.copy(), X.copy()
    for operand in (dy, x):
        bits = operand[: IMAGES // 6].view(np.int32)
        bits[:] = (bits + 0x1000) & ~0x1FFF
    assert verdict_of(firstdiff, gradient(dy, x)) == "precision"
