"""A write to a small part of a large tensor is judged as that part, and the rest by its bits."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from judging import Spoil, layers_of, verdicts
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff

SHAPE = (2, 2, 1024, 64)


def writes(dtype):
    torch.manual_seed(0)
    new, at = torch.randn(2, 2, 3, 64).to(dtype), torch.tensor([700, 702, 705])
    spread, rows = at.view(3, 1).expand(new.shape), torch.tensor([[0], [1]])
    mask = torch.tensor([[True, False], [False, True]])
    return {
        "index_copy_": lambda x: x.index_copy_(-2, at, new),
        "index_copy": lambda x: x.index_copy(2, at, new),
        "index_add_": lambda x: x.index_add_(2, at.int(), new),
        "index_fill_": lambda x: x.index_fill_(2, at - 1024, 3),
        "index_put_": lambda x: x.__setitem__((rows, slice(None), at - 1024), new.transpose(1, 2)),
        "index_put": lambda x: x.index_put((mask, at[:2]), new[0, 0, :2], accumulate=True),
        "scatter_": lambda x: x.scatter_(2, spread, new),
        "scatter_add_": lambda x: x.scatter_add_(2, spread, new),
    }


def on_cache(write, dtype):
    cache = torch.randn(SHAPE).to(dtype)
    if dtype == torch.float16:
        cache[0, 0, 0] = float("nan")
    return lambda: write(cache)


def moved_at(*place):
    def change(result):
        result[place] += 1
        return result

    return change


class Widths(TorchDispatchMode):
    largest_in_float64 = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.dtype == torch.float64:
            self.largest_in_float64 = max(self.largest_in_float64, result.numel())
        return result


def test_healthy_writes_pass_and_only_the_slice_is_widened(program):
    calls = [on_cache(write, torch.bfloat16) for write in writes(torch.bfloat16).values()]
    calls.append(on_cache(writes(torch.complex64)["index_copy_"], torch.complex64))
    calls.append(on_cache(writes(torch.int32)["index_add_"], torch.int32))
    with Widths() as widths, firstdiff.record("b.h5", quiet=True) as recording:
        for call in calls:
            call()
    assert recording.verdict == "rounding", recording.report
    assert 0 < widths.largest_in_float64 < 10_000
    assert program.replay("b.h5")["verdict"] == "identical"


def test_a_fault_is_named_within_the_slice_and_around_it():
    places = [(0, 0, 700, 0), (1, 1, 701, 5), (0, 1, 699, 63), (1, 1, 1023, 63)]
    calls = {
        (name, place): Spoil(on_cache(write, torch.float16), name, moved_at(*place))
        for name, write in writes(torch.float16).items()
        for place in places
    }
    for (name, place), layers in layers_of(calls).items():
        (layer,) = (layer for layer in layers if layer["verdict"] == "wrong")
        assert layer["capture"]["algorithm"].startswith(f"aten::{name}")
        assert layer["capture"]["first_failures"][0]["index"] == list(place)


def test_a_write_that_never_happened_is_found():
    before = torch.randn(SHAPE)
    calls = {
        name: Spoil(partial(write, before.clone()), name, lambda _: before)
        for name, write in writes(torch.float32).items()
    }
    assert verdicts(calls) == dict.fromkeys(calls, "wrong")


def test_a_copy_into_a_strided_slice_must_leave_the_rest():
    def straying(place):
        cache, new = torch.zeros(3, 10, 8), torch.ones(3, 8)
        return Spoil(
            lambda: cache[:, 5].copy_(new), "copy_", lambda _: moved_at(*place)(cache)[:, 5]
        )

    calls = {place: straying(place) for place in [(0, 4, 7), (1, 6, 0), (2, 9, 7)]}
    found = verdicts({**calls, "healthy": straying((0, 0, 0)).call})
    assert found == {**dict.fromkeys(calls, "wrong"), "healthy": "rounding"}


@pytest.mark.parametrize("transposed", [False, True])
def test_a_cache_is_not_stored_anew_for_each_token(program, transposed):
    torch.manual_seed(0)
    cache = torch.randn(131, 257).half().t() if transposed else torch.randn(257, 131).half()
    tokens, places = torch.randn(140, 1, 131).half(), torch.arange(140).view(-1, 1) % 9 * 32
    expected = cache.clone()
    with firstdiff.record("b.h5", quiet=True):
        for new, at in zip(tokens, places, strict=True):
            cache.index_copy_(0, at, new)
    assert Path("b.h5").stat().st_size < 8 * cache.nbytes
    for count, (new, at) in enumerate(zip(tokens, places, strict=True), 1):
        expected.index_copy_(0, at, new)
        if count in (2, 128, 129, 140):
            name = f"index_copy_#{count}:out"
            program.run("inspect", "b.h5", "--extract", name, "-o", f"{count}.npy")
            assert np.array_equal(np.load(f"{count}.npy"), expected.numpy())
    assert program.replay("b.h5")["verdict"] == "identical"
