"""Copies between GPUs. There are none here, so these use PyTorch's fake tensors."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from firstdiff.base.errors import UnsupportedError, UploadError
from firstdiff.calls import call as calls
from firstdiff.calls.call import Call, decode, encode
from firstdiff.replay.worker import replay_device
from firstdiff.tensors.pieces import require_same_bits
from firstdiff.translate.registry import TRANSLATORS

MODE = FakeTensorMode()


def on(device, dtype=torch.float32):
    return FakeTensor(MODE, torch.empty(2, 3, dtype=dtype, device="meta"), torch.device(device))


def moved(source, target, dtype=torch.float32):
    call = Call("aten::_to_copy", {"self": on(source), "device": torch.device(target)})
    return call, on(target, dtype)


def overwritten(source, target, dtype=torch.float32):
    result = on(target, dtype)
    return Call("aten::copy_", {"self": result, "src": on(source)}, written=["self"]), result


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(calls, "require_plain", lambda _: None)


@pytest.mark.parametrize("make", [moved, overwritten])
def test_only_a_copy_between_gpus_keeps_its_ends(make):
    def translated(*arguments):
        call, result = make(*arguments)
        translation = TRANSLATORS[call.operator](call, [result])
        return translation.op, translation.attributes

    ends = {"from": "cuda:1", "to": "cuda:0"}
    assert translated("cuda:1", "cuda:0") == ("device_copy", ends)
    half = torch.float16
    assert translated("cuda:1", "cuda:0", half) == ("device_copy", {**ends, "out_dtype": half})
    for others in [("cuda:1", "cuda:1"), ("cpu", "cuda:1"), ("cuda:1", "cpu")]:
        assert translated(*others) == ("copy", {})


@pytest.mark.parametrize("make", [moved, overwritten])
def test_a_replay_copies_between_the_same_gpus(make):
    def replayed(source, target):
        call, _ = make(source, target)
        return decode(
            call.name,
            encode(call)[0],
            lambda plain: on(replay_device(plain["on"], 0)),
            lambda recorded: replay_device(recorded, 0),
        )

    assert replayed("cuda:1", "cuda:0").gpus_of_copy() == (1, 0)
    assert replayed("cuda:1", "cuda:1").arguments["self"].device == torch.device("cuda:0")
    with pytest.raises(UnsupportedError, match="sees no cuda:2"):
        replayed("cuda:0", "cuda:2")


def test_an_upload_must_keep_every_bit():
    sent = torch.tensor([float("nan"), -0.0])
    require_same_bits(sent.clone(), sent)
    with pytest.raises(UploadError, match="hardware suspected"):
        require_same_bits(torch.tensor([float("nan"), 0.0]), sent)
