"""Operators that leave a choice open: every allowed result passes, and no other."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from judging import Spoil, layers_of, verdicts
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
NAN, INF = math.nan, math.inf


def drawn(end, *shape):
    return torch.randint(end, shape, generator=torch.Generator().manual_seed(end + sum(shape)))


def tied(dtype, *shape):
    """Few distinct values, among them the extremes."""
    if not dtype.is_floating_point:
        return drawn(4, *shape).to(dtype)
    values = [0, 1, 2, -1] * 6 + [NAN, INF, -INF, torch.finfo(dtype).min]
    return torch.tensor(values, dtype=dtype)[drawn(len(values), *shape)]


def orders(dtype, device):
    x, long = tied(dtype, 5, 9, 3).to(device), tied(dtype, 2, 4200).to(device)
    for name in ("median", "nanmedian", "mode", "cummax", "cummin"):
        for axis in (0, 1, -1):
            yield (name, axis), partial(getattr(torch, name), x, axis)
        yield (name, "scalar"), partial(getattr(torch, name), x[0, 0, 0], 0)
    yield "kthvalue", partial(torch.kthvalue, x, 4, 1, True)
    yield "argmax", partial(torch.argmax, x, keepdim=True)
    yield "argmin", partial(torch.argmin, x.transpose(0, 1))
    yield "sort", partial(torch.sort, long, descending=True)
    yield "stable sort", partial(torch.sort, long, stable=True)
    yield "topk", partial(torch.topk, long, 4100, largest=False, sorted=False)
    yield "unique", partial(torch.unique, x, sorted=False, return_inverse=True, return_counts=True)
    yield "_unique", partial(aten._unique, x)
    yield "consecutive", partial(torch.unique_consecutive, x, return_inverse=True)
    slices = drawn(2, 2, 12).to(device, dtype)
    yield "unique slices", partial(torch.unique, slices, dim=1, return_inverse=True)
    yield "consecutive slices", partial(torch.unique_consecutive, slices, dim=1, return_counts=True)


def writes(dtype, device):
    x, source = tied(dtype, 4, 6).to(device), drawn(50, 9, 6).to(device, dtype)
    rows, places = drawn(4, 9).to(device), drawn(4, 7, 5).to(device)
    yield "index_put", partial(torch.index_put, x, (rows - 2,), source)
    yield "index_put_", partial(aten.index_put_, x.clone(), [None, rows], source[:, 0])
    yield "mask", partial(torch.index_put, x, (x > 0,), source[0, 0])
    yield "index_copy_", partial(x.clone().index_copy_, 0, rows, source)
    yield "index_fill", partial(x.index_fill, -1, rows - 2, 3)
    yield "put", partial(x.put, rows - 2, source[:, 1])
    yield "scatter", partial(x.scatter, 0, places, 7)


def pools_and_bags(dtype, device):
    volume = tied(dtype, 2, 2, 9, 10, 11).to(device)
    samples = (drawn(100, 2, 2, 3) / 100).to(device, dtype)
    yield "3d", partial(aten.fractional_max_pool3d, volume, [2, 3, 2], [4, 5, 7], samples)
    pool = aten.fractional_max_pool2d
    yield "2d", partial(pool, volume[:, :, 0], [3, 2], [6, 7], samples[..., :2].contiguous())
    yield "unpool", partial(aten.max_unpool2d, volume[0], drawn(9, 2, 9, 10, 11).to(device), [3, 3])
    weight, rows = drawn(3, 6, 4).to(device, dtype), drawn(6, 12).to(device)
    offsets = torch.tensor([0, 3, 3, 8, 12], device=device)
    for operator in (aten._embedding_bag, aten._embedding_bag_forward_only):
        for mode in range(3):
            for last, padding in ((False, -1), (True, 2)):
                arguments = weight, rows, offsets, False, mode, False, None, last, padding
                yield (str(operator), mode, last), partial(operator, *arguments)


def healthy_calls(device):
    calls = {}
    for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64):
        families = [orders, writes, *[pools_and_bags] * dtype.is_floating_point]
        calls.update({(name, dtype): it for f in families for name, it in f(dtype, device)})
    return calls


def test_healthy_results_pass():
    calls = healthy_calls("cpu")
    assert verdicts(calls) == dict.fromkeys(calls, "rounding")


def giving(call, operator, values, result=1):
    """The call with these values for one result."""
    return Spoil(call, operator, lambda it: torch.tensor(values).reshape(it.shape), result)


def test_an_index_is_right_if_it_points_to_the_right_value():
    x, gaps = torch.tensor([2.0, 1, 2, 3, 2]), torch.tensor([NAN, 1, NAN, 1])
    median, with_nan = partial(x.median, 0), partial(gaps.median, 0)
    running, image = partial(x.cummax, 0), torch.ones(1, 1, 2, 5)
    pool = partial(aten.fractional_max_pool2d, image, [2, 2], [1, 2], torch.zeros(1, 1, 2))
    weight, rows = torch.tensor([[5.0], [5], [1], [5]]), torch.tensor([0, 1, 2, 3])
    bags = partial(aten._embedding_bag, weight, rows, torch.tensor([0, 3]), False, 2)
    unique = partial(torch.unique, gaps, return_inverse=True)
    right = [
        *(giving(median, "median", index) for index in (0, 2, 4)),
        *(giving(with_nan, "median", index) for index in (0, 2)),
        *(giving(partial(gaps.nanmedian, 0), "nanmedian", index) for index in (1, 3)),
        *(giving(partial(x.kthvalue, 2), "kthvalue", index) for index in (0, 4)),
        giving(running, "cummax", [0, 0, 0, 3, 3]),
        giving(pool, "fractional_max_pool2d", [6, 4]),
        giving(bags, "_embedding_bag", [1, 3], 3),
        giving(unique, "_unique2", [2, 0, 1, 0]),
    ]
    wrong = [
        *(giving(median, "median", index) for index in (1, -1, 5)),
        giving(median, "median", 3.0, 0),
        giving(with_nan, "median", 1),
        giving(partial(gaps.nanmedian, 0), "nanmedian", 0),
        giving(partial(x.kthvalue, 2), "kthvalue", 3),
        giving(running, "cummax", [2, 0, 0, 3, 3]),
        giving(pool, "fractional_max_pool2d", [2, 4]),
        giving(bags, "_embedding_bag", [2, 3], 3),
        giving(bags, "_embedding_bag", [3, 3], 3),
        giving(bags, "_embedding_bag", [0, 0, 1, 1], 1),
        giving(bags, "_embedding_bag", [2, 1], 2),
        giving(unique, "_unique2", [1, 0, 1, 0]),
        giving(partial(torch.unique, x, return_counts=True), "_unique2", [1, 2, 1], 2),
        giving(partial(torch.unique, x), "_unique2", [2.0, 1, 3], 0),
    ]
    assert_only_pass(right, wrong)


def assert_only_pass(right, wrong):
    found = list(verdicts(dict(enumerate([*right, *wrong]))).values())
    assert found == ["rounding"] * len(right) + ["wrong"] * len(wrong)


def test_ties_of_a_long_sort_may_come_in_any_order_unless_it_is_stable():
    x = torch.zeros(5000)
    plain, stable = partial(torch.sort, x), partial(torch.sort, x, stable=True)
    assert_only_pass(
        [Spoil(plain, "sort", lambda it: it.flip(0), 1), stable],
        [
            Spoil(stable, "sort", lambda it: it.flip(0), 1),
            Spoil(plain, "sort", lambda it: it.clamp(min=1), 1),
        ],
    )


def test_any_write_to_an_element_may_win():
    x, rows, source = torch.zeros(3), torch.tensor([1, 1, 2]), torch.tensor([4.0, 5, 6])
    calls = {
        "index_put": partial(x.index_put, (rows,), source),
        "index_copy": partial(x.index_copy, 0, rows, source),
        "put": partial(x.put, rows, source),
        "max_unpool2d": partial(aten.max_unpool2d, source[None, None], rows[None, None], [1, 3]),
    }

    def all_giving(*results):
        return [giving(call, name, it, 0) for name, call in calls.items() for it in results]

    sums = partial(x.index_put, (rows,), source, accumulate=True)
    assert_only_pass(
        [*all_giving([0, 4, 6], [0, 5, 6]), sums],
        [
            *all_giving([0, 0, 6], [0, 9, 6], [4, 5, 6], [0, 6, 6]),
            giving(sums, "index_put", [0, 5, 6], 0),
        ],
    )


class Replacing(TorchDispatchMode):
    """Puts another kernel in the place of one, for float32."""

    def __init__(self, operator, kernel):
        super().__init__()
        self.operator, self.kernel = operator, kernel

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is self.operator and args[0].dtype == torch.float32:
            return self.kernel(*args)
        return func(*args, **(kwargs or {}))


def test_any_most_frequent_value_is_a_mode():
    def kernel(x, *_):
        index = torch.tensor(int(x[-1]) - 10)
        return x[index].clone(), index

    lines = [torch.tensor([1.0, 1, 2, 2, 3, 10 + index]) for index in range(5)]
    with Replacing(aten.mode.default, kernel):
        found = verdicts({index: line.mode for index, line in enumerate(lines)})
    assert list(found.values()) == ["rounding"] * 4 + ["wrong"]


def test_a_distinct_value_that_is_missing_or_repeated_is_found():
    x, nothing = torch.tensor([1.0, 2, 2, 3]), torch.empty(0, dtype=torch.int64)
    given = iter([[1.0, 2], [1.0, 2, 3, 3], [1.0, 2, 3]])

    def kernel(*_):
        return torch.tensor(next(given)), nothing.clone(), nothing.clone()

    with Replacing(aten._unique2.default, kernel):
        found = verdicts({number: partial(torch.unique, x) for number in range(3)})
    assert list(found.values()) == ["wrong", "wrong", "rounding"]


def test_pools_of_integers_are_judged_by_their_windows():
    image = drawn(3, 1, 2, 7, 8)
    pool = partial(F.max_pool2d, image, 3, 2, 1, (1, 2), ceil_mode=True, return_indices=True)
    shifted = Spoil(pool, "max_pool2d_with_indices", lambda it: it.roll(1, -1), 1)
    found = layers_of({"healthy": pool, "shifted": shifted})
    assert [layers[0]["verdict"] for layers in found.values()] == ["rounding", "wrong"]
