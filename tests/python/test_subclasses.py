"""The layers of a tensor subclass are the operators that it calls on plain tensors."""

import pytest
import torch
from planted_faults import Planted
from torch import distributed, nn
from torch.distributed.tensor import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import firstdiff

aten = torch.ops.aten


class Quantized(torch.Tensor):
    """A weight of float8 codes and a scale, made as torchao makes its own."""

    def __new__(cls, codes, scale):
        return torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=scale.dtype)

    def __init__(self, codes, scale):
        self.codes, self.scale = codes, scale

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func in (aten.detach.default, aten.t.default):
            return cls(func(args[0].codes), args[0].scale)
        assert func is aten.mm.default
        x, weight = args
        codes, one = x.to(weight.codes.dtype), torch.ones(())
        return torch._scaled_mm(codes, weight.codes, one, weight.scale, out_dtype=x.dtype)


def quantized_model():
    model = nn.Sequential(nn.Linear(32, 16, bias=False))
    codes = (model[0].weight.detach() * 64).to(torch.float8_e4m3fn)
    model[0].weight = nn.Parameter(Quantized(codes, torch.tensor(1 / 64)), requires_grad=False)
    return model


def test_a_bundle_has_the_inner_operators_and_replays_without_the_subclass(program):
    model, x = quantized_model(), torch.randn(16, 32)
    with firstdiff.record("b.h5", model, quiet=True):
        found = model(x)
    assert torch.equal(found, model(x))
    layers = program.replay("b.h5")["layers"]
    assert [it["layer"] for it in layers] == ["0/_to_copy", "0/ones", "0/_scaled_mm"]
    assert all(it["judged"] and it["verdict"] == "identical" for it in layers)


@pytest.mark.parametrize("session", [firstdiff.record, firstdiff.watch])
def test_a_fault_beneath_a_subclass_is_found(program, session):
    model = quantized_model()
    with Planted("_scaled_mm", lambda it: it[2, 3].add_(1)), session("b.h5", model, quiet=True):
        model(torch.randn(16, 32))
    first = program.report("check", "b.h5", status=1)["first_divergence"]
    assert (first["layer"], first["index"]) == ("0/_scaled_mm", [2, 3])


def test_a_tensor_parallel_step_is_judged(program):
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        model = nn.Sequential(nn.Linear(8, 16), nn.Linear(16, 8))
        plan = {"0": ColwiseParallel(), "1": RowwiseParallel()}
        parallelize_module(model, init_device_mesh("cpu", (1,)), plan)
        with firstdiff.record("b.h5", model, quiet=True):
            model(torch.randn(4, 8)).sum().backward()
    finally:
        distributed.destroy_process_group()
    layers = program.report("check", "b.h5")["layers"]
    assert {"0/addmm", "1/addmm", "0/backward/mm"} <= {it["layer"] for it in layers}
    assert all(it["judged"] for it in layers)
