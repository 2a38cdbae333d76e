"""Makes calls of operators that only a GPU has, with results that are known beforehand."""

import torch
from judging import layers_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only


class _StandIn(TorchDispatchMode):
    operator = results = draw = None

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is self.operator:
            return tree_map_only(torch.Tensor, lambda it: it.clone().contiguous(), self.results)
        return func(*args, **(kwargs or {}))


KERNEL = _StandIn()


def call_of(name, given, results, draw=None):
    """`draw` is what the stand-in for a GPU finds as KERNEL.draw."""
    operator = getattr(torch.ops.aten, name).default
    names = [argument.name for argument in operator._schema.arguments]
    given = tree_map_only(
        torch.Tensor, torch.detach, {it: given[it] for it in names if it in given}
    )
    results = tree_map_only(torch.Tensor, torch.detach, tuple(results))

    def call():
        KERNEL.operator, KERNEL.results, KERNEL.draw = operator, results, draw
        operator(**given)

    return call


def findings(calls):
    """For each call, the verdict and the note of its last layer."""
    with KERNEL:
        layers = layers_of(calls)
    return {name: (it[-1]["verdict"], it[-1]["capture"]["note"]) for name, it in layers.items()}


def verdicts(calls):
    return {name: verdict for name, (verdict, _) in findings(calls).items()}


def scaled(result):
    return result * 1.04


def without_last_row(result):
    result.view(-1, result.shape[-1])[-1] = 0
    return result


def with_one_moved(result):
    result.view(-1)[result.abs().argmin()] += result.float().square().mean().sqrt() / 10
    return result


SPOILS = (scaled, without_last_row, with_one_moved)
