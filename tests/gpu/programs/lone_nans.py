"""One NaN or infinity in a large tensor: only a few of the guard's blocks meet it."""

import itertools
import math

import torch

import firstdiff


def first_nan(work, healthy, spoiled):
    """The spoiled call is not its signature's first, so only the guard looks at it."""
    with firstdiff.watch("b.h5", quiet=True, force=True) as watch:
        for operand in (healthy, spoiled, spoiled, healthy):
            work(operand)
    assert watch.verdict == "rounding", watch.report
    return watch.first_nan


def with_value(ones, place, value):
    changed = ones.clone()
    changed[place] = value
    return changed


for size, dtype in itertools.product((3, 70_001, 30_000_001), (torch.bfloat16, torch.float32)):
    ones = torch.ones(size, dtype=dtype, device="cuda")
    for place in (0, size // 2, size - 1):
        negative = with_value(ones, place, -1)
        for work in (torch.sqrt, lambda x: x.clone().sqrt_()):
            assert first_nan(work, ones, negative)["index"] == [place]
        for value in (math.inf, math.nan):
            given = with_value(ones, place, value)
            for work in (torch.sqrt, lambda x: x.clone().sqrt_(), lambda x: x + x.flip(0)):
                assert first_nan(work, ones, given) is None

tensors = [torch.ones(5000 * n + 1, device="cuda") for n in range(40)]
for value, is_new in ((-1, True), (math.nan, False)):
    spoiled = [*tensors[:30], with_value(tensors[30], 77, value), *tensors[31:]]
    assert (first_nan(torch._foreach_sqrt, tensors, spoiled) is not None) == is_new
print("all as expected")
