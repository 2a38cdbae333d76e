"""A bundle's indices and offsets cannot lead PyTorch outside an operand."""

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.calls.invoke import invoke
from firstdiff.calls.schemas import bind
from firstdiff.calls.unchecked_indices import _CHECKS, require_indices_in_bounds


def values(*shape):
    return torch.randn(*shape, requires_grad=True)


def segments(**division):
    return torch.segment_reduce(values(6, 2), "sum", unsafe=True, **division)


def bags(mode, **more):
    rows, offsets = torch.tensor([1, 4, 0, 2]), torch.tensor([0, 2, 2])
    return functional.embedding_bag(rows, values(5, 3), offsets, mode=mode, **more)


def symmetric():
    return torch.tensor([[0.0, 1, 2], [1, 0, 3], [2, 3, 0]])


POSITIONS = {
    *("offsets", "lengths", "indices", "offset2bag", "targets", "sorter"),
    *("pivots", "LU_pivots", "random_samples", "offs"),
}
PROGRAMS = {
    "offsets": lambda: segments(offsets=torch.tensor([0, 2, 6])),
    "lengths": lambda: segments(lengths=torch.tensor([2, 0, 4])),
    "max_pool2d": lambda: functional.max_pool2d(values(2, 3, 5, 4), 2, padding=1),
    "max_pool3d": lambda: functional.max_pool3d(values(3, 4, 5, 4), 2),
    "adaptive2d": lambda: functional.adaptive_max_pool2d(values(2, 3, 5, 4), 2),
    "adaptive3d": lambda: functional.adaptive_max_pool3d(values(2, 3, 5, 4, 3), 2),
    "fractional2d": lambda: functional.fractional_max_pool2d(values(2, 3, 7, 6), 2, 3),
    "fractional3d": lambda: functional.fractional_max_pool3d(values(2, 3, 7, 6, 6), 2, 3),
    "unpool": lambda: functional.max_unpool2d(
        torch.ones(1, 1, 1, 2), torch.tensor([[[[0, 7]]]]), 2
    ),
    "bag_sum": lambda: bags("sum", per_sample_weights=values(4)),
    "bag_mean": lambda: bags("mean"),
    "bag_max": lambda: bags("max"),
    "ctc": lambda: functional.ctc_loss(
        values(6, 2, 4).log_softmax(2), torch.tensor([[1, 3], [2, -1]]), [6, 6], [2, 1]
    ),
    "sorter": lambda: torch.searchsorted(torch.ones(3), torch.ones(2), sorter=torch.arange(3)),
    "lu": lambda: torch.linalg.lu_solve(*torch.linalg.lu_factor(symmetric()), torch.ones(3, 1)),
    "lu_unpack": lambda: torch.lu_unpack(*torch.linalg.lu_factor(symmetric()))[0],
    "ldl": lambda: torch.linalg.ldl_solve(*torch.linalg.ldl_factor(symmetric()), torch.ones(3, 1)),
    "groups": lambda: torch._grouped_mm(
        torch.ones(8, 8), torch.ones(2, 8, 8), torch.tensor([3, 8], dtype=torch.int32)
    ),
}


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        call = bind(operator, args, kwargs or {})
        call.arguments = {name: it for name, it in call.arguments.items() if name in call.given}
        self.made.append(call)
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("program", PROGRAMS)
def test_true_positions_pass_and_wild_ones_are_refused(program):
    with Calls() as calls:
        result = PROGRAMS[program]()
        if result.requires_grad:
            result.sum().backward()
    refused = 0
    for call in calls.made:
        require_indices_in_bounds(call)
        for name, sound in call.tensors(POSITIONS & call.arguments.keys()):
            for wild in (1 << 20, -(1 << 20)) if sound.numel() > 0 else ():
                call.arguments[name] = torch.full_like(sound, wild)
                with pytest.raises(UnsupportedError, match="point outside"):
                    require_indices_in_bounds(call)
                refused += 1
            call.arguments[name] = sound
    assert refused > 0


def test_a_bundle_cannot_hide_an_operand_under_another_name():
    operands = (torch.ones(1, 1, 1), torch.ones(1, 2, 2), torch.full((1, 1, 1), 99))
    call = bind(torch.ops.aten.adaptive_max_pool2d_backward.default, operands, {})
    call.arguments["harmless"] = call.arguments.pop("indices")
    with pytest.raises(UnsupportedError, match="point outside"):
        require_indices_in_bounds(call)


def test_a_replay_checks_them():
    arguments = {"data": torch.ones(4), "reduce": "sum", "offsets": torch.tensor([0, 1 << 40])}
    with pytest.raises(UnsupportedError, match="point outside"):
        invoke(Call("aten::segment_reduce", arguments, keywords={"offsets"}))


def test_operators_that_may_skip_their_checks_stay_within_their_operands():
    x, far, aten = torch.arange(4.0), torch.tensor([1 << 40]), torch.ops.aten
    for operator, *operands in [
        (aten.as_strided_copy.default, x[:2], [3], [1]),
        (aten.as_strided_scatter.default, x[:2], x[:1], [1], [1], 2),
        (aten._index_put_impl_.default, x, [far], torch.ones(1), True, True),
    ]:
        call = bind(operator, operands, {})
        with pytest.raises((RuntimeError, IndexError), match="out of bounds"):
            invoke(call)
    clamped = bind(aten._unsafe_masked_index.default, (x, far > 0, [far], 0), {})
    assert invoke(clamped)[0].tolist() == [3]


def test_regions_need_pixels_and_a_number_of_samples_that_can_be_counted():
    given = {"input": torch.ones(1, 1, 4, 4), "rois": torch.tensor([[0.0, 0, 0, 3, 3]])}
    given.update(spatial_scale=1.0, pooled_height=7, pooled_width=7, sampling_ratio=-1)
    check = _CHECKS["roi_align"]
    assert check(given) and check({**given, "sampling_ratio": 2})
    assert not check({**given, "sampling_ratio": 1 << 16})
    assert not check({**given, "pooled_height": 1 << 16, "pooled_width": 1 << 16})
    assert not check({**given, "input": torch.ones(1, 1, 0, 4)})


def test_the_referee_keeps_random_samples_in_range(program):
    torch.manual_seed(0)
    x, samples = torch.randn(4, 64, 8, 8).bfloat16(), torch.rand(4, 64, 2, dtype=torch.bfloat16)
    samples[0] = 0.996
    with firstdiff.record("b.h5") as recording:
        torch.nn.functional.fractional_max_pool2d(x, 2, output_size=5, _random_samples=samples)
    assert recording.verdict == "rounding", recording.report
