"""Fourier transforms are judged by their definition."""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from judging import Spoil, verdicts
from torch import fft

from firstdiff.referee.core.case import RULES
from firstdiff.referee.core.expected import fits
from firstdiff.referee.rules.formulas.dft import dft


@pytest.mark.parametrize("length", [1, 2, 64, 67, 400, 2 * 131, 67 * 71])
def test_the_reference_is_the_transform(length):
    torch.manual_seed(0)
    values = torch.randn(length, 3, dtype=torch.complex128)
    for sign, expected in ((-1, np.fft.fft), (1, partial(np.fft.ifft, norm="forward"))):
        error = dft(values, 0, sign).numpy() - expected(values.numpy(), axis=0)
        assert np.abs(error).max() < 1e-13 * math.sqrt(length)


def with_value(tensor, value):
    tensor = tensor.clone()
    tensor[1, 2] = value
    return tensor


def healthy_calls(dtype):
    x = torch.randn(4, 10, 9, dtype=dtype)
    z = torch.complex(x, x.flip(0))
    sound, leaf = torch.randn(4000, dtype=dtype), x[0].clone().requires_grad_()
    sound[2000:] = 0
    window, limits = torch.hann_window(400, dtype=dtype), torch.finfo(dtype)
    tone = torch.arange(4096, dtype=torch.float64).mul(math.pi / 8).sin().to(dtype)
    calls = {
        "stft": lambda: torch.stft(sound, 400, 160, window=window, return_complex=True),
        "gradient of hfft": lambda: fft.hfft(leaf, 10).square().sum().backward(),
        "tone": lambda: fft.irfft(fft.rfft(tone)),
        "constant": lambda: fft.fft(sound[:1].expand(4096)),
        "prime": lambda: fft.irfft(fft.rfft(sound, 1009), 1009),
        "one point": lambda: fft.irfft(fft.rfft(x, 1), 1),
    }
    for norm in ("forward", "backward", "ortho"):
        for name in ("fft", "ifft", "irfft", "hfft", "fft2", "ifftn", "irfft2", "irfftn", "hfftn"):
            calls[f"{name} {norm}"] = partial(getattr(fft, name), z, norm=norm)
        for name in ("fft", "ifft", "rfft", "ihfft", "fftn", "rfftn", "ihfft2"):
            calls[f"real {name} {norm}"] = partial(getattr(fft, name), x, norm=norm)
    calls["other axes"] = partial(fft.irfftn, z, (5, 7), (2, 0))
    for value in (math.nan, math.inf, limits.max, limits.tiny):
        calls[f"rfft of {value}"] = partial(fft.rfft, with_value(x, value))
        calls[f"irfft2 of {value}"] = partial(fft.irfft2, with_value(z, value))
    calls["subnormal"] = partial(fft.rfft, x * limits.tiny / 64)
    return {f"{name} in {dtype}": call for name, call in calls.items()}


def test_healthy_transforms_pass():
    torch.manual_seed(0)
    found = verdicts({**healthy_calls(torch.float32), **healthy_calls(torch.float64)})
    assert {name for name, verdict in found.items() if verdict != "rounding"} == set()


@pytest.mark.parametrize("loudness", [1, math.nan])
def test_two_real_transforms_may_share_a_complex_one_on_a_gpu(loudness):
    torch.manual_seed(0)
    x = torch.randn(3, 131) * torch.tensor([[loudness], [0], [1]])
    both = fft.fft(torch.complex(x[0], x[1]))
    mirrored = both.flip(0).roll(1).conj()
    rows = torch.stack([(both + mirrored) / 2, (both - mirrored) / 2j, fft.fft(x[2])])

    def passes(result, on_gpu):
        given, result = (
            {"dim": [1], "normalization": 0, "onesided": False},
            torch.view_as_real(result),
        )
        case = SimpleNamespace(
            operator="_fft_r2c",
            given=given,
            wide={"self": x.double()},
            results=[result],
            on_gpu=on_gpu,
        )
        return fits(result, RULES["aten::_fft_r2c"](case)[0])

    assert passes(rows, on_gpu=True)
    assert not passes(rows, on_gpu=False)
    assert not passes(rows * 1.001, on_gpu=True)


def last_row_zeroed(result):
    result[-1] = 0
    return result


def one_element_moved(result):
    result.view(-1)[7] += result.square().mean().sqrt() / 10
    return result


def test_faults_are_found_though_float64_shares_them():
    torch.manual_seed(0)
    x, z = torch.rand(3, 1009), torch.randn(3, 8, 9, dtype=torch.complex64)
    transforms = {"_fft_r2c": (fft.rfft, x), "_fft_c2c": (fft.ifft2, z), "_fft_c2r": (fft.irfft, z)}
    calls = {
        f"{name} {number}": Spoil(partial(*transform), name, change, shared=True)
        for name, transform in transforms.items()
        for number, change in enumerate(
            (lambda y: y * 1.04, last_row_zeroed, lambda y: one_element_moved(y.contiguous()))
        )
    }
    for place in (0, 4):
        spectrum = torch.zeros(5, dtype=torch.complex64)
        spectrum[place] = 3j
        calls[f"bin {place}"] = Spoil(partial(fft.irfft, spectrum), "_fft_c2r", lambda y: y + 1e-9)
    lost = partial(fft.rfft, with_value(x, math.nan))
    calls["lost NaN"] = Spoil(lost, "_fft_r2c", torch.nan_to_num)
    calls["spread NaN"] = Spoil(lost, "_fft_r2c", lambda y: y + y[1])
    assert verdicts(calls) == dict.fromkeys(calls, "wrong")
