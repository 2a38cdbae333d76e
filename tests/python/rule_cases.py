"""What the tests of several rules share."""

import torch
from judging import Spoil, layers_of

FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def scaled(result):
    return (result.double() * 1.04).to(result.dtype)


def last_row_zeroed(result):
    changed = result.clone(memory_format=torch.contiguous_format)
    changed.view(-1, result.shape[-1])[-1] = 0
    return changed


def one_moved(result):
    values = result.double().flatten().clone()
    values[values.abs().argsort()[len(values) // 2]] += values.square().mean().sqrt() / 10
    return values.view(result.shape).to(result.dtype)


def spoils(name, call, operator, result=0):
    return {
        (name, operator, result, change.__name__): Spoil(call, operator, change, result)
        for change in (scaled, last_row_zeroed, one_moved)
    }


def on_copies(function, *arguments, **keywords):
    """A call that can be made again, though it writes to its arguments."""

    def copy(value):
        if isinstance(value, list):
            return [copy(item) for item in value]
        return value.clone() if isinstance(value, torch.Tensor) else value

    return lambda: function(*copy(list(arguments)), **keywords)


def misjudged(calls):
    """The healthy calls that are not passed, and the spoiled ones that are not called wrong."""
    found = {}
    for name, layers in layers_of(calls).items():
        verdicts = {layer["verdict"] for layer in layers}
        if isinstance(calls[name], Spoil):
            if "wrong" not in verdicts:
                found[name] = verdicts
        elif not verdicts or verdicts - {"identical", "rounding"}:
            found[name] = [it for it in layers if it["verdict"] not in ("identical", "rounding")]
    return found
