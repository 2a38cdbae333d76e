"""An operator that orders values is not its own judge."""

import torch
from judging import Spoil, verdicts
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten


class Misreading(TorchDispatchMode):
    """In every dtype, these operators order values by their sizes."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func not in (aten.topk.default, aten.cummax.default, aten.cummin.default):
            return func(*args, **(kwargs or {}))
        indices = func(args[0].abs(), *args[1:], **(kwargs or {}))[1]
        return args[0].gather(-1, indices), indices


def test_a_fault_that_every_dtype_shares():
    x = torch.tensor([[1, -7, 3, 2, -1, 0]], dtype=torch.int16)
    calls = {
        "topk": lambda: x.topk(2, sorted=False),
        "cummax": lambda: x.cummax(1),
        "cummin": lambda: x.cummin(1),
    }
    with Misreading():
        assert verdicts(calls) == dict.fromkeys(calls, "wrong")


def test_a_stable_sort_that_is_never_stable():
    x = torch.ones(2, 5)
    spoil = Spoil(lambda: x.sort(stable=True), "sort", lambda it: it.flip(-1), 1, shared=True)
    assert verdicts({"sort": spoil}) == {"sort": "wrong"}
