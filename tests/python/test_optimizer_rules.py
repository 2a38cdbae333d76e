"""Fused optimisers are judged on their update."""

import torch
from judging import Spoil
from rule_cases import FLOATS, misjudged, on_copies, spoils

aten = torch.ops.aten
ADAM = {
    "lr": 3e-4,
    "beta1": 0.9,
    "beta2": 0.999,
    "weight_decay": 0.01,
    "eps": 1e-8,
    "amsgrad": False,
}
SGD = {
    "lr": 0.1,
    "weight_decay": 0.01,
    "momentum": 0.9,
    "dampening": 0.0,
    "nesterov": False,
    "is_first_step": False,
}
ADAGRAD = {"lr": 0.01, "lr_decay": 0.1, "weight_decay": 0.01, "eps": 1e-10}


def tensors(dtype, scale=1.0, shapes=((9, 33), (5,))):
    return [(torch.randn(shape) * scale).to(dtype) for shape in shapes]


def operands(family, dtype, step=3, amsgrad=False, shapes=((9, 33), (5,))):
    def made(scale):
        return tensors(dtype, scale, shapes)

    def squares():
        return [it.square() for it in made(0.5)]

    steps = [torch.tensor(float(step)) for _ in shapes]
    if family == "sgd":
        return made(0.02), made(1), made(1)
    if family == "adagrad":
        return made(0.02), made(1), squares(), steps
    return made(0.02), made(1), made(0.3), squares(), squares() if amsgrad else [], steps


def step(name, given, **changes):
    family = name.strip("_").split("_")[1]
    settings = {"sgd": SGD, "adagrad": ADAGRAD}.get(family, ADAM)
    return on_copies(getattr(aten, name), *given, **{**settings, "maximize": False, **changes})


def healthy_steps():
    scaler = {"grad_scale": torch.tensor(1000.0), "found_inf": torch.tensor(0.0)}
    common = [{}, {"maximize": True, "weight_decay": 0.0}, {"lr": torch.tensor(0.003)}, scaler]
    common.append({**scaler, "found_inf": torch.tensor(1.0)})
    own = {
        "adam": [{"amsgrad": True}, {"beta1": 0.01, "beta2": 0.99999}],
        "adamw": [{"amsgrad": True, "eps": 0.1}],
        "sgd": [{"nesterov": True}, {"is_first_step": True}, {"dampening": 0.3}],
        "adagrad": [],
    }
    calls = {}
    for dtype in FLOATS:
        for family, more in own.items():
            for number, changes in enumerate(common + more):
                given = operands(family, dtype, 1 + number**4, changes.get("amsgrad"))
                calls[family, dtype, number] = step(f"_fused_{family}_", given, **changes)
            calls[family, dtype, "functional"] = step(f"_fused_{family}", operands(family, dtype))
    for family in own:
        given = operands(family, torch.float32)
        given[1][0][0, :6] = torch.tensor([0, 1e-30, 3e38, torch.inf, -torch.inf, torch.nan])
        calls[family, "extreme gradients"] = step(f"_fused_{family}_", given)
        given = operands(family, torch.float32, shapes=((0,), (70_000,)))
        calls[family, "empty and long"] = step(f"_fused_{family}_", given)
    given = operands("sgd", torch.float32)
    calls["no momentum"] = step("_fused_sgd_", (*given[:2], []), momentum=0.0)
    return calls


def test_healthy_steps_pass():
    torch.manual_seed(0)
    assert misjudged(healthy_steps()) == {}


def test_faults_in_the_update_are_found():
    torch.manual_seed(0)
    calls = {}
    for family in ("adam", "adamw", "sgd", "adagrad"):
        name = f"_fused_{family}_"
        for dtype in FLOATS:
            given = operands(family, dtype)
            calls[family, dtype, "idle"] = Spoil(
                step(name, given), name, lambda _, old=given[0][0]: old
            )
        given = operands(family, torch.float32)
        given[0][0].mul_(50)
        calls[family, "too long"] = Spoil(
            step(name, given), name, lambda new, old=given[0][0]: old + (new - old) * 1.04
        )
        calls.update(spoils(family, step(name, given), name, result=4))
        skipped = step(name, given, grad_scale=torch.tensor(2.0), found_inf=torch.tensor(1.0))
        calls[family, "not skipped"] = Spoil(skipped, name, lambda new: new + 1e-6)
    assert misjudged(calls) == {}
