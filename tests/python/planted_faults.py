"""A faulty kernel. Enter it before a session, so that it lies beneath firstdiff's mode."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Planted(TorchDispatchMode):
    """Changes the operator's first result in place where when(args) holds, except in float64."""

    _should_skip_dynamo = classmethod(lambda _: False)

    def __init__(self, operator, change, when=lambda args: True):
        super().__init__()
        self.operator, self.change, self.when = operator, change, when

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket.__name__ == self.operator and self.when(args):
            first = result[0] if isinstance(result, tuple) else result
            if first.dtype != torch.float64:
                self.change(first)
        return result
