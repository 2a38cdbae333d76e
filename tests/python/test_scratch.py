"""A backward pass gets the scratch memory of its forward pass, whatever size was recorded."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.replay import scratch


class LargerWorkspace(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        results = operator(*args, **(kwargs or {}))
        if operator is torch.ops.aten.mkldnn_rnn_layer.default and results[3] is not None:
            return (*results[:3], torch.cat([results[3], results[3].new_zeros(4096)]))
        return results


def test_a_network_replays_where_its_workspace_has_another_size(program):
    torch.manual_seed(0)
    network, x = torch.nn.LSTM(3, 4, 2, dropout=0.3), torch.randn(5, 2, 3)
    with LargerWorkspace(), firstdiff.record("b.h5", quiet=True):
        network(x)[0].square().sum().backward()
    report = program.replay("b.h5", "--repeat", 2)
    assert report["verdict"] == "identical"
    calls = [layer["replay"]["algorithm"] for layer in report["layers"]]
    assert calls.count("aten::mkldnn_rnn_layer_backward") == 2


def test_memory_that_was_dropped_is_not_made_up(monkeypatch):
    monkeypatch.setattr(scratch, "HELD_BYTES", 150)
    held, tickets = scratch.HeldScratch(), torch.zeros(2, 16, dtype=torch.uint8)
    for number, ticket in enumerate(tickets):
        held.hold(torch.full([100], number, dtype=torch.uint8), ticket)
    dropped, kept = (Call("aten::_cudnn_rnn_backward", {"reserve": it}) for it in tickets)
    held.restore(kept)
    assert kept.arguments["reserve"].tolist() == [1] * 100
    with pytest.raises(UnsupportedError, match="another size"):
        held.restore(dropped)
