"""A recording leaves torch.ctc_loss on its usual path."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from firstdiff.recording.intercept.ctc_lengths import passing_lengths_as_lists


class Names(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.append(func)
        return func(*args, **(kwargs or {}))


def test_lengths_become_lists_and_scripting_still_works():
    scores = torch.linspace(-1, 1, 48).reshape(6, 2, 4).log_softmax(2)
    operands = (scores, torch.tensor([[1, 3], [2, 1]]), torch.tensor([6, 5]), torch.tensor([2, 1]))
    alone = torch.nn.CTCLoss()(*operands)
    with passing_lengths_as_lists():
        with Names() as names:
            assert torch.nn.CTCLoss()(*operands) == alone
        if hasattr(torch.jit, "script"):
            assert torch.jit.script(torch.nn.CTCLoss())(*operands) == alone
    assert torch.ops.aten._ctc_loss.default in names.seen
