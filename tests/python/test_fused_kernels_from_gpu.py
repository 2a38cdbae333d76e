"""Parts of what tests/gpu/programs/fused_kernels.py gave on an H100, with PyTorch 2.11."""

from pathlib import Path

import torch
from judging import Spoil
from stand_in_kernels import KERNEL, call_of, scaled, verdicts

from firstdiff.referee.rules.attention import dropout_mask as attention_draw
from firstdiff.referee.rules.rnn import dropout_mask as rnn_draw


def test_real_arithmetic_passes_and_a_scaled_result_does_not(monkeypatch):
    monkeypatch.setattr(attention_draw, "kept_weights", lambda *_: KERNEL.draw)
    monkeypatch.setattr(rnn_draw, "forward_kernel", lambda *_: KERNEL.draw[0])
    cases = torch.load(Path(__file__).with_name("fused_kernels_on_h100.pt"), weights_only=True)
    healthy, spoiled = {}, {}
    for name, case in cases.items():
        for operator, results in case["results"].items():
            healthy[name, operator] = call_of(operator, case["given"], results, case["draw"])
            spoiled[name, operator, "scaled"] = Spoil(healthy[name, operator], operator, scaled)
    expected = {**dict.fromkeys(healthy, "rounding"), **dict.fromkeys(spoiled, "wrong")}
    assert len(healthy) == 8
    assert verdicts({**healthy, **spoiled}) == expected
