"""Compiled code runs as compiled, and is judged against its source graph."""

import gc
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from faulty_back_ends import (
    changing_results,
    clobbering_operand,
    sine_for_tanh,
    spoil,
    without_writes,
    wrong_tanh_gradient,
)
from torch import nn
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint

import firstdiff

HERE = Path(__file__).parent
FORWARD, GRADIENT = "compiled", "backward/compiled"


@pytest.fixture(autouse=True)
def fresh_compiler(program):
    torch._dynamo.reset()
    torch.manual_seed(0)


def recorded(work, model=None, session=firstdiff.record, **options):
    with session("b.h5", model, quiet=True, force=True, json="b.json", **options):
        work()
    return json.loads(Path("b.json").read_text())


def regions(report):
    return [it for it in report["layers"] if "compiled" in it["layer"]]


def assert_all_judged(report, *calls):
    assert [
        (it["layer"], it["capture"]["note"], it["capture"]["worst"])
        for it in report["layers"]
        if it["verdict"] != "rounding"
    ] == []
    assert [it["layer"].rpartition("#")[0] or it["layer"] for it in regions(report)] == list(calls)


def small_net():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(72, 5),
    )


def chain(x, w):
    return (F.relu(x @ w).add(1).log().tanh() * 3).softmax(1).square()


def operands(**options):
    return torch.randn(6, 8, **options), torch.randn(8, 7, **options)


@pytest.mark.parametrize("session", [firstdiff.record, firstdiff.watch])
def test_a_miscompile_stays_and_is_named_at_its_element(session):
    x, w = operands()
    compiled = torch.compile(chain, backend=changing_results(spoil((4, 2), 1e-3)))
    results = []
    report = recorded(lambda: results.append(compiled(x, w)), session=session)
    assert float((results[0] - chain(x, w))[4, 2]) == pytest.approx(1e-3, rel=1e-3)
    first = report["first_divergence"]
    assert (report["verdict"], first["layer"], first["index"]) == ("wrong", "compiled", [4, 2])
    assert first["source"].startswith("test_compiled_regions.py:")


@pytest.mark.parametrize(
    ("dtype", "change"),
    [
        (torch.float32, lambda y: y * 1.0005),
        (torch.bfloat16, lambda y: y * 1.05),
        (torch.float32, lambda y: y.double()),
        (torch.float32, lambda y: y[:, :-1]),
        (torch.float32, spoil((0, 0), float("nan"))),
    ],
)
def test_small_errors_and_other_forms_are_wrong(dtype, change):
    compiled = torch.compile(lambda x, w: F.gelu(x @ w), backend=changing_results(change))
    assert recorded(lambda: compiled(*operands(dtype=dtype)))["verdict"] == "wrong"


def test_a_result_in_fewer_bits_is_a_fault_of_precision():
    compiled = torch.compile(chain, backend=changing_results(lambda y: y.half().float()))
    assert recorded(lambda: compiled(*operands()))["verdict"] == "precision"


@pytest.mark.parametrize("session", [firstdiff.record, firstdiff.watch])
def test_a_wrong_gradient_is_named(session):
    compiled = torch.compile(chain, backend=wrong_tanh_gradient)
    report = recorded(
        lambda: compiled(*operands(requires_grad=True)).sum().backward(), session=session
    )
    assert (report["verdict"], report["first_divergence"]["layer"]) == (
        "wrong",
        "backward/compiled",
    )


def test_a_wrong_gradient_of_ordinary_nodes_is_named():
    compiled = torch.compile(chain, backend=changing_results(lambda y: 2 * y - y.detach()))
    report = recorded(lambda: compiled(*operands(requires_grad=True)).sum().backward())
    assert [it["verdict"] for it in regions(report)] == ["rounding", "wrong"]


def test_an_infinity_of_the_other_sign_is_wrong():
    compiled = torch.compile(lambda x: x.sin().tril().log(), backend=changing_results(torch.abs))
    assert recorded(lambda: compiled(torch.zeros(3, 3)))["verdict"] == "wrong"


def test_a_missing_result_is_wrong():
    back_end = changing_results(lambda y: y if y.dim() else None)
    compiled = torch.compile(lambda x: (x.sin(), x.sum()), backend=back_end)
    assert recorded(lambda: compiled(torch.ones(3)))["verdict"] == "wrong"


def test_a_module_may_be_frozen_between_the_passes():
    x, w = operands(requires_grad=True)

    def work():
        y = torch.compile(chain, backend="aot_eager")(x, w.requires_grad_(False))
        w.requires_grad_()
        y.sum().backward()

    assert_all_judged(recorded(work), FORWARD, GRADIENT)


def test_an_operand_that_changes_between_the_passes_is_no_fault():
    def work():
        x, w = operands()
        y = torch.compile(lambda x, w: (x @ (w * 2)).tanh(), backend="aot_eager")(
            x.requires_grad_(), w
        )
        w.data.mul_(0.9)
        y.sum().backward()

    assert [it["verdict"] for it in regions(recorded(work))] == ["rounding", "incomplete"]


def test_a_compiled_optimiser_is_judged_in_one_session_after_another():
    for _ in range(2):
        model = nn.Linear(4, 3)
        model(torch.randn(2, 4)).sum().backward()
        step = torch.compile(torch.optim.AdamW(model.parameters()).step, backend="aot_eager")
        gc.collect()
        assert_all_judged(recorded(step), FORWARD)


def test_a_lost_gradient_is_no_pass():
    compiled = torch.compile(chain, backend=changing_results(torch.detach))
    assert recorded(lambda: compiled(*operands(requires_grad=True)))["verdict"] == "incomplete"


def test_statistics_that_are_not_updated_are_wrong():
    compiled = torch.compile(small_net(), backend=without_writes)
    with torch.no_grad():
        assert recorded(lambda: compiled(torch.randn(4, 3, 8, 8)))["verdict"] == "wrong"


def test_a_write_to_an_operand_is_wrong():
    compiled = torch.compile(chain, backend=clobbering_operand)
    report = recorded(lambda: compiled(*operands()))
    assert (report["verdict"], report["first_divergence"]["index"]) == ("wrong", [1, 2])


def train(back_end, autocast=False):
    torch.manual_seed(0)
    model = small_net()
    compiled = torch.compile(model, backend=back_end, fullgraph=True)

    def steps():
        for batch in (4, 6, 7):
            with torch.autocast("cpu", enabled=autocast):
                y = compiled(torch.randn(batch, 3, 8, 8))
            y.float().square().mean().backward()

    return model, steps


@pytest.mark.parametrize(("back_end", "autocast"), [("eager", False), ("aot_eager", True)])
def test_training_with_dynamic_shapes_keeps_its_bits_and_replays(program, back_end, autocast):
    plain, steps = train(back_end, autocast)
    steps()
    torch._dynamo.reset()
    model, steps = train(back_end, autocast)
    report = recorded(steps, model)
    assert_all_judged(report, *[FORWARD, GRADIENT] * 3)
    assert [it["step"] for it in regions(report)] == [0, 0, 1, 1, 2, 2]
    for ours, theirs in zip(model.state_dict().values(), plain.state_dict().values(), strict=True):
        assert torch.equal(ours, theirs)
    assert all(
        torch.equal(a.grad, b.grad)
        for a, b in zip(model.parameters(), plain.parameters(), strict=True)
    )
    assert program.replay("b.h5")["verdict"] == "identical"


def test_inductor_is_judged_and_compiles_again_in_a_replay(program):
    compiled = torch.compile(lambda x, w: (x @ w).tanh())
    report = recorded(lambda: compiled(*operands(requires_grad=True)).sum().backward())
    assert_all_judged(report, FORWARD, GRADIENT)
    assert program.replay("b.h5")["verdict"] == "identical"


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.sin()

    @staticmethod
    def backward(_, gradient):
        return 2 * gradient


def with_break(x, w):
    y = x @ w
    torch._dynamo.graph_break()
    return y.exp()


def with_used_result(x, w):
    y = (x @ w).sin()
    return y.cos() + y, y, y[1:], x.t()


def with_write(x, w):
    y = x * 2
    torch._dynamo.graph_break()
    return (y.mul_(3) + 1).sin() @ w, y


def with_autocast(x, w):
    with torch.autocast("cpu"):
        y = x @ w
        with torch.autocast("cpu", enabled=False):
            y = y.float() @ w.T
    return y @ w


HEALTHY = {
    "autocast": with_autocast,
    "graph break": with_break,
    "results that it uses": with_used_result,
    "write with a gradient": with_write,
    "own gradient": lambda x, w: Doubled.apply(x @ w),
    "checkpoint": lambda x, w: checkpoint(chain, x, w, use_reentrant=False),
    "cond": lambda x, w: torch.cond(x.sum() > 0, torch.sin, torch.cos, [x @ w]),
    "ties": lambda x, w: x.round().topk(3).values + w[:6, :3].round().argsort(1),
    "bits": lambda x, w: (
        ((x @ w).detach().view(torch.int32) & -65536).view(torch.float32) + x[:, :7]
    ),
    "overflow": lambda x, w: ((x @ w).half() * 2e4).float().tanh(),
    "empty": lambda x, w: (x @ w, torch.empty(5), x.new_ones(()).expand(3, 2)),
}


@pytest.mark.parametrize("back_end", ["eager", "aot_eager"])
@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_regions_pass(name, back_end):
    def work():
        results = torch.compile(HEALTHY[name], backend=back_end)(*operands(requires_grad=True))
        results = results if isinstance(results, tuple) else [results]
        sum(it.sum() for it in results if it.requires_grad).backward()

    report = recorded(work)
    assert_all_judged(
        report, *[it["layer"].rpartition("#")[0] or it["layer"] for it in regions(report)]
    )
    assert {it["layer"].rpartition("#")[0] or it["layer"] for it in regions(report)} == {
        FORWARD,
        GRADIENT,
    }


def test_graphs_within_a_graph_compile_again(program):
    def work():
        for name in ("own gradient", "checkpoint", "cond", "autocast"):
            compiled = torch.compile(HEALTHY[name], backend="aot_eager")
            compiled(*operands(requires_grad=True)).sum().backward()

    assert_all_judged(recorded(work), *[FORWARD, GRADIENT] * 4)
    assert program.replay("b.h5")["verdict"] == "identical"


def test_a_region_within_a_checkpoint_passes():
    compiled = torch.compile(chain, backend="aot_eager")

    def work():
        x, w = operands(requires_grad=True)
        checkpoint(lambda x: compiled(x.sin(), w), x, use_reentrant=False).sum().backward()

    assert_all_judged(recorded(work), FORWARD, GRADIENT)


@pytest.mark.filterwarnings("ignore")
def test_flex_attention_is_held_to_its_blocks(program):
    q, k, v = torch.randn(3, 1, 2, 256, 16)
    causal = create_block_mask(lambda b, h, i, j: i >= j, None, None, 256, 256, device="cpu")
    report = recorded(
        lambda: flex_attention(q, k, v, lambda s, b, h, i, j: s + (i - j) / 64, causal)
    )
    assert [it["verdict"] for it in regions(report)] == ["rounding"]
    assert program.replay("b.h5")["verdict"] == "identical"
    # Without a compiler, PyTorch attends to the blocks that this mask leaves out.
    diagonal = BlockMask.from_kv_blocks(
        torch.ones(1, 1, 2, dtype=torch.int32),
        torch.tensor([[[[0, 1], [1, 0]]]], dtype=torch.int32),
    )
    assert recorded(lambda: flex_attention(q, k, v, block_mask=diagonal))["verdict"] == "wrong"


def test_code_that_was_compiled_before_the_block_is_judged():
    compiled = torch.compile(chain, backend=sine_for_tanh)
    compiled(*operands())
    assert recorded(lambda: compiled(*operands()))["verdict"] == "wrong"
    assert recorded(lambda: compiled(*operands()))["verdict"] == "wrong"


def test_a_compiled_function_counts_as_a_step():
    model = nn.Linear(8, 2)
    step = torch.compile(lambda x: model(x).sum(), backend="aot_eager")
    for given in (model, None):
        report = recorded(
            lambda: [step(torch.ones(3, 8)).cos() for _ in range(4)], given, steps="2:3"
        )
        names = [(it["layer"], it["step"]) for it in report["layers"]]
        assert names == [("compiled", 2), ("cos", 2), ("ones", 2)]
        assert torch.ones(1).item() == 1


def test_a_region_that_draws_is_listed_and_its_library_calls_are_judged():
    def work():
        torch.manual_seed(1)
        return torch.compile(lambda x, w: F.dropout(x @ w), backend="aot_eager")(*operands())

    results = [work()]
    report = recorded(lambda: results.append(work()))
    assert torch.equal(*results)
    verdicts = {it["layer"].rpartition("/")[2]: it["verdict"] for it in report["layers"]}
    assert (verdicts["compiled code"], verdicts["mm"]) == ("incomplete", "rounding")


calls = []


@torch.library.custom_op("regions::counted", mutates_args=())
def counted(x: torch.Tensor) -> torch.Tensor:
    calls.append(1)
    return x * 2


@torch.library.custom_op("regions::halved", mutates_args=())
def halved(x: torch.Tensor) -> torch.Tensor:
    return x / 2.01


counted.register_fake(torch.empty_like)
halved.register_fake(torch.empty_like)


def test_a_custom_operator_without_a_reference_runs_once_and_is_no_pass():
    compiled = torch.compile(lambda x: counted(x.sin()) + 1, backend="aot_eager")
    assert recorded(lambda: compiled(torch.randn(4)))["verdict"] == "incomplete"
    assert len(calls) == 1


@pytest.mark.parametrize(("divisor", "verdict"), [(2, "wrong"), (2.01, "rounding")])
def test_a_custom_operator_is_held_to_its_reference(divisor, verdict):
    firstdiff.reference("regions::halved", lambda x: x / divisor)
    compiled = torch.compile(lambda x: halved(x.sin()) + 1, backend="aot_eager")
    assert recorded(lambda: compiled(torch.randn(4)))["verdict"] == verdict


def test_a_faulty_library_kernel_within_a_region_is_named():
    def faulty(x):
        return torch.special.expm1(x) + 1.01 if x.dtype == torch.float32 else x.expm1() + 1

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("exp", faulty, "CPU")
        compiled = torch.compile(lambda x: x.exp() * 2, backend="aot_eager")
        report = recorded(lambda: compiled(torch.randn(5)))
    assert (report["verdict"], report["first_divergence"]["layer"]) == ("wrong", "exp")


def test_watch_finds_a_nan_in_a_late_call():
    compiled = torch.compile(lambda x: x.log() * 2, backend="aot_eager")
    inputs = [torch.full([4], 40.5 - step) for step in range(50)]
    report = recorded(lambda: [compiled(it) for it in inputs], session=firstdiff.watch)
    assert (report["first_nan"]["layer"], report["first_nan"]["cause"]) == (
        "compiled",
        "mathematics",
    )


def test_reduce_keeps_only_the_operator_that_is_miscompiled(program):
    recorded(lambda: torch.compile(chain, backend=sine_for_tanh)(*operands()))
    (region,) = regions(program.replay("b.h5", status=1))
    assert "--import faulty_back_ends" in region["replay"]["note"]
    options = ["--python", sys.executable, "--import", HERE / "faulty_back_ends.py"]
    report = program.report("reduce", "b.h5", "-o", "small.h5", *options)
    assert "its source graph was cut from 8 nodes to 1" in report["notes"]
    assert report["verdict"] == "wrong"


def test_the_script_compiles_the_operator_whose_gradient_is_wrong(program, monkeypatch):
    torch._dynamo.lookup_backend("aot_eager")
    back_ends = torch._dynamo.backends.registry._COMPILER_FNS
    monkeypatch.setitem(back_ends, "aot_eager", wrong_tanh_gradient)
    compiled = torch.compile(chain, backend="aot_eager", dynamic=True)
    recorded(lambda: compiled(*operands(requires_grad=True)).sum().backward())
    monkeypatch.setenv("PYTHONPATH", str(HERE))
    options = ["--python", sys.executable, "--import", "faulty_aot_eager"]
    program.run("reduce", "b.h5", "-o", "small.h5", *options)
    program.run("pack", "small.h5", "-o", "small.zip", *options)
    zipfile.ZipFile("small.zip").extractall("small")
    source = Path("small/repro.py").read_text()
    assert "v0 = x0.tanh()\n    return" in source and "torch.compile(region" in source
    for start, status in (("import faulty_aot_eager", 1), ("", 0)):
        code = f"{start}\nimport runpy; runpy.run_path('small/repro.py')"
        assert subprocess.run([sys.executable, "-c", code]).returncode == status


@torch.library.custom_op("regions::normed", mutates_args=())
def normed(x: torch.Tensor, epsilon: float) -> torch.Tensor:
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + epsilon).rsqrt()).to(x.dtype)


normed.register_fake(lambda x, _: torch.empty_like(x))


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(
    ("dtype", "cast", "epsilon", "verdict"),
    [
        (torch.float32, torch.clone, 2.0**-23, "rounding"),
        (torch.bfloat16, torch.clone, 2.0**-23, "rounding"),
        (torch.float32, torch.clone, 2.0**-52, "wrong"),
        (torch.float32, torch.Tensor.double, 2.0**-52, "rounding"),
    ],
)
def test_a_reference_has_the_default_epsilon_of_its_own_dtype(
    is_compiled, dtype, cast, epsilon, verdict
):
    firstdiff.reference("regions::normed", lambda x, _: F.rms_norm(cast(x), [16]))
    x = torch.randn(4, 16, dtype=dtype) * 1e-4
    run = torch.compile(lambda x: normed(x, epsilon), backend="eager", disable=not is_compiled)
    assert recorded(lambda: run(x))["verdict"] == verdict


@torch.library.custom_op("regions::limited", mutates_args=())
def limited(x: torch.Tensor) -> torch.Tensor:
    return x.clamp(-65504, 65504)


def test_a_reference_has_the_default_limits_of_its_own_dtype():
    firstdiff.reference("regions::limited", lambda x: x.nan_to_num())
    x = torch.tensor([1, torch.inf, -torch.inf], dtype=torch.float16)
    assert recorded(lambda: limited(x))["verdict"] == "rounding"


def last_of_ties(x):
    return x.shape[1] - 1 - x.flip(1).argmax(1)


@pytest.mark.parametrize(
    ("before", "choose", "index", "verdict"),
    [
        (torch.relu, lambda x: x.argmax(1), 1, "rounding"),
        (torch.relu, last_of_ties, 3, "wrong"),
        (torch.sin, last_of_ties, 3, "rounding"),
    ],
)
def test_only_a_tie_of_given_values_must_give_its_first_index(before, choose, index, verdict):
    def back_end(graph, _):
        return lambda x: [choose(before(x))]

    compiled, found = torch.compile(lambda x: before(x).argmax(1), backend=back_end), []
    report = recorded(lambda: found.append(compiled(torch.tensor([[0.2, 0.7, -1, 0.7]]))))
    assert (int(found[0]), report["verdict"]) == (index, verdict)


def test_a_gradient_within_a_region_is_judged_until_its_operand_has_a_hook():
    w, x, found = nn.Parameter(torch.randn(4)), torch.randn(4), []

    @torch.compile(backend="eager", fullgraph=True)
    def slope(x):
        return torch.autograd.grad((x * w).sum(), [w])[0].detach()

    with torch._dynamo.config.patch(trace_autograd_ops=True):
        assert_all_judged(recorded(lambda: slope(x)), FORWARD)
        w.register_hook(lambda gradient: gradient * 3)
        assert recorded(lambda: found.append(slope(x)))["verdict"] == "incomplete"
    assert torch.equal(found[0], x * 3)


@pytest.mark.parametrize(
    ("back_end", "change", "verdict", "value"),
    [("eager", 0, "rounding", 4), ("eager", 1, "incomplete", 4), ("aot_eager", 1, "rounding", 8)],
)
def test_a_stale_cast_of_autocast_is_no_fault(back_end, change, verdict, value):
    w, x, found = nn.Parameter(torch.ones(4, 4)), torch.ones(2, 4), []
    compiled = torch.compile(lambda x: x @ w, backend=back_end)

    def work():
        with torch.autocast("cpu"), torch.no_grad():
            compiled(x)
            w.add_(change)
            found.append(compiled(x))

    assert (recorded(work)["verdict"], float(found[0][0, 0])) == (verdict, value)


def test_a_cast_that_goes_stale_within_a_region_is_no_fault():
    w = nn.Parameter(torch.ones(4, 4))

    @torch.compile(backend="eager")
    def twice(x):
        with torch.autocast("cpu"), torch.no_grad():
            y = x @ w
            w.add_(1)
            return y @ w

    assert recorded(lambda: twice(torch.ones(2, 4)))["verdict"] == "incomplete"


class Blocked(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return None


@pytest.mark.parametrize(
    ("change", "asked", "verdict"),
    [
        (torch.detach, slice(2), "wrong"),
        (Blocked.apply, slice(2), "wrong"),
        (torch.detach, slice(1, 2), "incomplete"),
        (torch.clone, slice(1), "rounding"),
        (torch.clone, slice(1, 2), "rounding"),
    ],
)
def test_a_gradient_that_is_asked_for_and_lost_is_no_pass(change, asked, verdict):
    def back_end(graph, _):
        return lambda x, w: graph.forward(x, change(w))

    def work():
        given = operands(requires_grad=True)
        y = torch.compile(lambda x, w: (x @ w).sum(), backend=back_end)(*given)
        torch.autograd.grad(y, given[asked], allow_unused=True)

    assert recorded(work)["verdict"] == verdict


@pytest.mark.parametrize("back_end", ["eager", "aot_eager"])
def test_a_gradient_that_the_source_lacks_too_is_not_lost(back_end):
    def apart(x, w):
        return (x @ w.detach()).sum(), Blocked.apply(x).sum() + w.sin().sum()

    def work():
        given = operands(requires_grad=True)
        for y in torch.compile(apart, backend=back_end)(*given):
            torch.autograd.grad(y, given, allow_unused=True, retain_graph=True)

    report = recorded(work)
    assert (report["verdict"], len(regions(report))) == ("rounding", 3)


def test_a_part_of_a_gradient_that_was_not_asked_for_is_no_fault():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return x * w

        @staticmethod
        def backward(ctx, gradient):
            x, w = ctx.saved_tensors
            return gradient * w, gradient * x

    x, w = (torch.randn(3, requires_grad=True) for _ in range(2))
    compiled = torch.compile(lambda x, w: (Product.apply(x, w) + w.sin()).sum(), backend="eager")
    report = recorded(lambda: torch.autograd.grad(compiled(x, w), [x]))
    assert (report["verdict"], len(regions(report))) == ("rounding", 2)
