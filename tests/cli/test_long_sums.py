"""Sums so long that the room for truncation or for Winograd is wider than TF32's errors."""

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


def verdict_of(firstdiff, dw, dy=DY, x=X):
    layer = {"name": "g", "op": "conv_weight_gradient", "inputs": ["dy", "x"], "kernel": 3}
    model = {"inputs": {"dy": {"shape": dy.shape}, "x": {"shape": x.shape}}, "layers": [layer]}
    (firstdiff.folder / "m.json").write_text(json.dumps(model))
    np.savez(firstdiff.folder / "r.npz", dy=dy, x=x, g_out=dw.astype(np.float32))
    return firstdiff.report("capture", "m.json", "-o", "b.h5", "--recorded", "r.npz")["verdict"]


def in_tf32(operand, images):
    narrowed = operand.copy()
    bits = narrowed[:images].view(np.int32)
    bits[:] = (bits + 0x1000) & ~0x1FFF
    return narrowed


# The noise is as large as Winograd's in ResNet-50, where one element can pass the direct bound.
@pytest.mark.parametrize(("noise", "verdict"), [(3e-5, "rounding"), (0, "wrong")])
def test_small_errors_are_not_laid_to_tf32(firstdiff, noise, verdict):
    right = gradient(DY, X)
    errors = noise * np.random.default_rng(1).standard_normal(right.shape)
    errors.flat[np.abs(right).argmin()] = 2e-4
    assert verdict_of(firstdiff, right + errors * np.sqrt(IMAGES * SIDE**2)) == verdict


def test_tf32_in_a_part_of_the_sum_is_named(firstdiff):
    dw = gradient(in_tf32(DY, IMAGES // 6), in_tf32(X, IMAGES // 6))
    assert verdict_of(firstdiff, dw) == "precision"


def test_winograd_does_not_hide_tf32_in_a_part_of_the_sum(firstdiff):
    dy, x = DY[:8], np.maximum(X[:8], 0)
    right = gradient(dy, x)
    errors = gradient(in_tf32(dy, 2), in_tf32(x, 2)) - right
    assert verdict_of(firstdiff, right + errors, dy, x) == "precision"
    (firstdiff.folder / "b.h5").unlink()
    unrelated = np.random.default_rng(2).permuted(errors)
    assert verdict_of(firstdiff, right + unrelated, dy, x) == "rounding"
