"""Complex tensors, and views that are negated or conjugated lazily."""

import pytest
import torch
from judging import Spoil, verdicts
from test_attachments import script_status, unpack
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff
from firstdiff.calls.call import Call
from firstdiff.tensors.stored_form import in_memory


def complex_and_lazy_work():
    torch.manual_seed(0)
    z, x = torch.randn(3, 3, dtype=torch.complex64), torch.randn(3, 3)
    leaf = z.clone().requires_grad_()
    with torch.inference_mode():
        whole = torch.fft.hfft(z)  # This arrives as one call, and conjugates on its way.
    return [
        whole,
        z.conj() * z,
        z.mH @ z[:, ::2],
        z.clone().conj().mul_(2j),
        torch._neg_view(z.clone().conj()).copy_(z),
        torch._neg_view(x.clone()).add_(1),
        z.conj().imag.clone(),
        torch.cat([z, x]),
        torch.linalg.pinv(z),
        x.to(torch.complex128),
        torch.view_as_real(z.to(torch.complex32)),
        torch.empty_like(z).fill_(complex(1, float("inf"))),
        z[:0] * 2,
        z.sum() * x,
        *torch.autograd.grad((leaf @ leaf).abs().sum(), leaf),
    ]


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_they_are_recorded_judged_and_replayed(program):
    expected = complex_and_lazy_work()
    with firstdiff.record("b.h5", quiet=True) as recording:
        found = complex_and_lazy_work()
    assert all(map(torch.equal, found, expected))
    assert recording.verdict == "rounding", recording.report
    assert program.replay("b.h5")["verdict"] == "identical"


def test_a_result_takes_the_recorded_form_whether_or_not_it_is_lazy():
    z = torch.tensor([1 + 2j])
    for flags, memory in (([], [1, 2]), (["conj"], [1, -2]), (["neg", "conj"], [-1, 2])):
        call = Call("aten::clone", {}, lazy_results={0: flags})
        for result in (z, z.conj_physical().conj(), torch._neg_view(-z)):
            assert call.results(result)[0].tolist() == [memory]


def test_a_part_that_should_vanish_is_held_to_the_size_of_the_other():
    torch.manual_seed(0)
    z = torch.randn(4, 4, dtype=torch.complex64)
    calls = {
        share: Spoil(
            lambda: z.conj_physical() * z, "mul", lambda y, share=share: y + y.flip(-1) * share
        )
        for share in (1e-7, 1e-3)
    }
    assert verdicts(calls) == {1e-7: "rounding", 1e-3: "wrong"}


class SpoiledInPlace(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if operator.overloadpacket.__name__ in ("copy_", "mul") and result.dtype == torch.complex64:
            in_memory(result)[1:] *= 1.04
        return result


@pytest.mark.parametrize(
    "work",
    [
        lambda x, z: torch._neg_view(x.conj()).copy_(z),
        lambda x, z: x.copy_(z.conj()),
        lambda x, z: z * 2j,
    ],
    ids=["written view", "read view", "scalar"],
)
def test_a_fault_is_found_and_its_script_shows_it(program, monkeypatch, work):
    torch.manual_seed(0)
    x, z = torch.randn(2, 3, 4, dtype=torch.complex64)
    with SpoiledInPlace(), firstdiff.record("b.h5", quiet=True) as recording:
        work(x, z)
    assert recording.verdict == "wrong"
    unpack(program, "b.h5")
    assert script_status(monkeypatch) == 0
    with SpoiledInPlace():
        assert script_status(monkeypatch) == 1


class IgnoringNegation(TorchDispatchMode):
    """In every dtype, a copy takes the memory of a negated view for its values."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten.copy_.default:
            args = (args[0], in_memory(args[1]))
        return operator(*args, **(kwargs or {}))


def test_the_reference_does_not_share_a_fault_with_lazy_views(program):
    x, y = torch.zeros(3), torch._neg_view(torch.ones(3))
    with IgnoringNegation(), firstdiff.record("b.h5", quiet=True) as recording:
        x.copy_(y)
    assert recording.verdict == "wrong"
