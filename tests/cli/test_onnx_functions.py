"""Fourier transforms, trigonometry and ONNX Runtime's fused operators, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_cases import RIGHT, WRONG, Cases
from onnx_tools import normal

MS = "com.microsoft::"


def add_transforms(cases):
    for length in (20, 64, 400, 1024):
        time = np.arange(3 * length)
        signals = {
            "noise": normal(2, 3 * length, 1),
            "tone": np.float32(np.sin(2 * np.pi * 3 / length * time) + 1)[None, :, None],
        }
        window = np.hanning(length).astype(np.float32)
        for name, x in signals.items():
            cases.add(f"stft {length} {name}", "STFT", x, np.int64(length // 2), window)
            cases.add(f"dft {length} {name}", "DFT", x[:, :length])
        spectrum = normal(2, length, 3, 2)
        cases.add(f"inverse {length}", "DFT", spectrum, None, np.int64(1), inverse=1)
    cases.add("flat signal", "STFT", normal(1, 100), np.int64(5), None, np.int64(16), onesided=0)
    cases.add("padded", "DFT", normal(3, 11, 1), np.int64(16), onesided=1)
    cases.add("cut", "DFT", normal(3, 11, 2), np.int64(8))


def add_functions(cases):
    x = normal(30, 70)
    wide = x * np.float32(10) ** np.linspace(-6, 1, 70, dtype=np.float32)
    for operator in ("Tan", "Atan", "Sinh", "Cosh", "Asinh"):
        cases.add(operator, operator, wide)
    for operator in ("Asin", "Acos", "Atanh"):
        cases.add(operator, operator, np.tanh(wide / 8))
    cases.add("Acosh", "Acosh", 1 + abs(wide))
    cases.add("Hardmax", "Hardmax", np.rint(x), axis=0)
    cases.add("Shrink", "Shrink", x, lambd=0.7, bias=0.2)
    for operator in ("Gelu", "FastGelu", "QuickGelu"):
        cases.add(operator, MS + operator, 3 * x)
    for operator in ("BiasGelu", "FastGelu"):
        cases.add(f"{operator} with a bias", MS + operator, x, normal(70))
    cases.add("FusedMatMul", MS + "FusedMatMul", normal(2, 30, 9), x, transA=1, alpha=0.3)
    norm = (normal(2, 30, 70), x[None], normal(70), normal(1, 70)[0])
    cases.add("skip", MS + "SkipLayerNormalization", *norm)
    outputs = [True, False, False, True]
    cases.add("skip and sum", MS + "SkipLayerNormalization", *norm, x[0], outputs=outputs)


@pytest.fixture(scope="module")
def cases():
    cases = Cases()
    add_transforms(cases)
    add_functions(cases)
    return cases


def test_onnx_runtime_and_firstdiff_pass(cases, tmp_path):
    assert cases.verdicts(tmp_path, cases.record()) == cases.all(RIGHT)
    assert cases.verdicts(tmp_path) == cases.all(RIGHT)


def test_an_element_that_is_slightly_off_is_found(cases, tmp_path):
    tensors = cases.record()
    for node in cases.nodes:
        values = tensors[node.output[-1]].reshape(-1)
        values[5] += abs(values).max() * 5e-3
    assert cases.verdicts(tmp_path, tensors) == cases.all(WRONG)
