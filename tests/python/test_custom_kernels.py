"""Custom operators, Triton launches and functions, with references and without."""

import importlib
import inspect
import json
import sys
from pathlib import Path

import example_operators as operators
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import firstdiff
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls import imported
from firstdiff.calls.call import Body, Call
from firstdiff.calls.invoke import find_operator
from firstdiff.custom import registry
from firstdiff.custom.launches import launch
from firstdiff.replay.custom_calls import invoke_custom

HERE = Path(__file__).parent
OPERATORS = HERE / "example_operators.py"
sessions = pytest.mark.parametrize("session", [firstdiff.record, firstdiff.watch])


@pytest.fixture(autouse=True)
def _no_references_are_left(program):
    torch.manual_seed(0)
    yield
    registry.REFERENCES.clear()
    registry.FUNCTIONS.clear()


@pytest.fixture
def kernels(monkeypatch):
    torch._dynamo.reset()  # Imports it, before it could find the stand-in.
    others = {name: it for name, it in sys.modules.items() if name.startswith("triton")}
    for name in others:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.syspath_prepend(HERE / "stand_in_triton")
    yield importlib.import_module("example_kernels")
    for name in [it for it in sys.modules if it.startswith(("triton", "example_kernels"))]:
        del sys.modules[name]


def run(session, work, bundle="b.h5"):
    """Returns the JSON report."""
    with session(bundle, quiet=True, force=True, json="report.json"):
        work()
    return json.loads(Path("report.json").read_text())


def divergence(report):
    first = report["first_divergence"]
    return first and (first["layer"], first["verdict"], first["index"])


def rows(report):
    return {row["layer"]: row for row in report["layers"]}


def is_all_judged(report):
    if report.get("coverage"):
        return report["verdict"] == "rounding" and report["coverage"]["not_judged"] == []
    return report["verdict"] == "rounding"


@sessions
@pytest.mark.parametrize(
    "name",
    ["example::silu", operators.silu, torch.ops.example.silu, torch.ops.example.silu.default],
)
def test_an_operator_is_judged_by_its_reference(session, name, monkeypatch):
    x = torch.randn(4, 33)
    firstdiff.reference(name, F.silu)
    assert is_all_judged(run(session, lambda: operators.silu(x.bfloat16())))
    monkeypatch.setenv("FAULTY", "")
    assert divergence(run(session, lambda: operators.silu(x))) == ("silu", "wrong", [3, 30])


@pytest.mark.parametrize(
    "reference",
    [lambda out, x, factor: out.copy_(x * factor), lambda out, x, factor=1.0: x.mul_(factor)],
)
def test_a_reference_writes_in_place_or_returns_and_gets_the_defaults(reference, monkeypatch):
    def work():
        firstdiff.reference("example::scale_into", reference)
        operators.scale_into(torch.zeros(4, 5), torch.randn(4, 5))

    assert is_all_judged(run(firstdiff.record, work))
    monkeypatch.setenv("FAULTY", "")
    assert divergence(run(firstdiff.record, work)) == ("scale_into", "wrong", [0, 4])


def test_integers_may_differ_only_where_rounding_tips_them(monkeypatch):
    firstdiff.reference(
        operators.quantise, lambda x: ((x * 127 / x.abs().max()).round(), x.abs().max() / 127)
    )
    x = torch.arange(-254, 255) * 0.05
    assert is_all_judged(run(firstdiff.record, lambda: operators.quantise(x)))
    monkeypatch.setenv("FAULTY", "")
    assert divergence(run(firstdiff.record, lambda: operators.quantise(x)))[1:] == ("wrong", [0])


@pytest.mark.parametrize(
    ("operator", "reference", "reason"),
    [
        (operators.silu, lambda x: 1 / 0, "its reference raised ZeroDivisionError"),
        (operators.silu, lambda x: None, "gives no result 0"),
        (operators.silu, torch.rand_like, "its reference draws random numbers"),
        (operators.noisy, lambda x: x, "it draws random numbers"),
    ],
)
def test_a_reference_that_cannot_judge_does_not_pass_or_object(operator, reference, reason):
    x, drawn = torch.ones(3), []
    operator(x)
    expected = torch.rand(1)
    torch.manual_seed(0)
    firstdiff.reference(operator, reference)
    report = run(firstdiff.record, lambda: (operator(x), drawn.append(torch.rand(1))))
    assert report["verdict"] == "incomplete"
    assert reason in report["layers"][0]["note"]
    assert drawn == [expected]


@pytest.mark.parametrize(
    ("target", "reference", "error"),
    [
        ("silu", F.silu, ValueError),
        ("aten::silu", F.silu, ValueError),
        (torch.sigmoid, F.silu, TypeError),
        (torch.nn.SiLU().forward, F.silu, TypeError),
        ("example::silu", 3, TypeError),
    ],
)
def test_what_cannot_have_a_reference_is_refused(target, reference, error):
    with pytest.raises(error):
        firstdiff.reference(target, reference)


@sessions
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("use", [lambda y: (y + 1).t().float().sum(), repr, lambda y: y.sum(0)])
def test_unwritten_elements_are_wrong_once_they_are_used(session, dtype, use):
    x = torch.randn(5, 8).to(dtype)
    report = run(session, lambda: use(operators.padded(x, 8)))
    assert divergence(report) == ("padded", "wrong", [5, 0])
    assert report["first_divergence"]["reference"] is None


def fill_padding(y):
    y[5:] = 0
    return y.sum().item()


def fill_padding_unseen(y):
    y.numpy()[5:] = 0
    return y.sum().item()


@sessions
@pytest.mark.parametrize(
    "use",
    [
        lambda y: y[:5].sum().item(),
        lambda y: (y.exp() @ torch.ones(8, 3))[:5].sum().item(),
        lambda y: torch.where(torch.arange(8)[:, None] < 5, y, 0).sum().item(),
        lambda y: (y * (torch.arange(8)[:, None] < 5)).sum().item(),
        lambda y: y[torch.tensor([6, 7])],
        lambda y: y.tolist()[:5],
        fill_padding,
        fill_padding_unseen,
    ],
)
def test_padding_is_no_fault(session, use):
    x = torch.randn(5, 8)
    report = run(session, lambda: use(operators.padded(x, 8)))
    assert divergence(report) is None
    assert "24 of 64 elements of result 0 were never written" in json.dumps(report)


@sessions
def test_a_skipped_column_of_an_operand_is_found(session, monkeypatch):
    def work():
        out = torch.empty(4, 5)
        operators.scale_into(out, torch.randn(4, 5))
        out.mean()

    report = run(session, work)
    assert divergence(report) is None
    assert not is_all_judged(report)
    monkeypatch.setenv("FAULTY", "")
    assert divergence(run(session, work)) == ("scale_into", "wrong", [0, 4])


@sessions
def test_a_nan_from_finite_operands_is_wrong_unless_it_is_removed(session):
    x = torch.tensor([4.0, -1.0, 9.0])
    assert divergence(run(session, lambda: operators.root(x).sum())) == ("root", "wrong", [1])
    assert divergence(run(session, lambda: operators.root(x).nan_to_num().sum())) is None
    assert divergence(run(session, lambda: operators.root(x * torch.inf).sum())) is None


@sessions
def test_an_operator_runs_once(session):
    first = next(operators.calls)
    run(session, lambda: operators.racing(torch.ones(4)))
    assert next(operators.calls) == first + 2


@sessions
def test_autocast_acts_within_an_operator_and_excuses_only_its_products(session, monkeypatch):
    x, results = torch.randn(16, 16), []

    @torch.autocast("cpu")
    def work():
        results.append(operators.square(x))
        operators.silu(x)

    work()
    firstdiff.reference(operators.square, lambda x: x @ x)
    firstdiff.reference(operators.silu, F.silu)
    assert is_all_judged(run(session, work))
    assert torch.equal(*results)
    firstdiff.reference(operators.silu, lambda x: 1.002 * F.silu(x))
    assert divergence(run(session, work))[:2] == ("silu", "wrong")


def test_a_replay_needs_the_module_and_repeats_its_operators(program):
    def work():
        x = torch.randn(64, 8)
        operators.racing(x[0].clone())
        operators.reordered_sum(x)
        operators.noisy(x).neg()
        with torch.autocast("cpu"):
            operators.square(x[:8])
        operators.padded(x, 70)[:64].sum()
        operators.padded(x, 72).sum()

    run(firstdiff.record, work)
    without = rows(program.replay("b.h5", "--judge", "replay", status=125))
    assert "give --import example_operators" in without["racing"]["note"]
    found = rows(program.replay("b.h5", "--import", OPERATORS, status=1))
    verdicts = {name: (row["verdict"], row["side"]) for name, row in found.items()}
    assert verdicts["racing"] == ("unstable", "replay")
    assert verdicts["reordered_sum"][0] in ("incomplete", "identical")
    assert verdicts["noisy"][0] == verdicts["padded"][0] == "identical"
    assert verdicts["square"][0] == "identical"
    assert verdicts["padded#2"] == ("wrong", "both")
    assert not any(found[name]["judged"] for name in ("reordered_sum", "noisy", "padded"))


def test_references_of_a_replay_judge_the_capture_too(program, monkeypatch):
    Path("references.py").write_text(
        "import firstdiff, torch, example_operators as operators\n"
        "firstdiff.reference('example::silu', torch.nn.functional.silu)\n"
        "firstdiff.reference(operators.softmax, lambda x: x.softmax(-1))\n"
    )
    firstdiff.reference(operators.softmax, lambda x: x.softmax(-1))
    monkeypatch.setenv("PYTHONPATH", str(HERE))
    with monkeypatch.context() as faulty:
        faulty.setenv("FAULTY", "")
        run(firstdiff.record, lambda: operators.softmax(operators.silu(torch.randn(4, 33))))
    report = program.replay("b.h5", "--import", "references", status=1)
    assert divergence(report) == ("silu", "wrong", [3, 30])
    assert [(row["side"], row["judged"]) for row in report["layers"][1:]] == [("capture", True)] * 2
    options = "--import", "references.py", "--python", sys.executable
    assert divergence(program.report("check", "b.h5", *options, status=1))[2] == [3, 30]
    packed = program.run("pack", "b.h5", "-o", "b.zip", "--no-replay", "--layer", "softmax")
    assert "python::softmax is a custom kernel" in " ".join(packed.split())


def test_a_bad_import_is_an_error(program):
    run(firstdiff.record, lambda: torch.ones(1))
    assert "no such file" in program.run("compare", "b.h5", "--import", "absent.py", status=2)
    assert "not both" in program.run("compare", "b.h5", "--import", "os", "--native", status=2)
    error = program.run(
        "compare", "b.h5", "--import", "absent", "--python", sys.executable, status=2
    )
    assert "--import absent failed with ModuleNotFoundError" in error


def test_a_bundle_calls_only_what_the_named_modules_offer(kernels, monkeypatch):
    for name, empty in (("_NAMED", []), ("_LOADED", set()), ("_REGISTERED", set())):
        monkeypatch.setattr(imported, name, empty)
    monkeypatch.setattr(sys, "argv", [])
    Path("named.py").write_text(
        "import torch\n"
        "torch.library.define('named::own', '() -> ()')\n"
        "code = compile('torch.library.define(\"named::inner\", \"() -> ()\")', 'inner', 'exec')\n"
        "exec(code, {'__name__': 'torch.inner', 'torch': torch})\n"
        "def helper(): pass\n"
    )
    imported.import_named("named.py")
    assert find_operator(Call("named::own", {})) is torch.ops.named.own.default

    def procedure(kind, module, name):
        body = Body({"module": module, "name": name, "number": 0, "dtypes": [], "context": None})
        return Call(f"{kind}::{name}", {}, body=body)

    for call in (
        Call("named::inner", {}),
        Call("example::silu", {}),
        procedure("python", "named", "helper"),
        procedure("python", "os", "getcwd"),
        procedure("triton", "named", "helper"),
        procedure("triton", "example_kernels", "double"),
    ):
        with pytest.raises(UnsupportedError):
            invoke_custom(call)
    options = {"grid": [1], "ir_override": "kernel.ptx"}
    with pytest.raises(UnsupportedError, match="the option ir_override"):
        launch(kernels.double, Call("triton::double", options, keywords=set(options)))


def doubled(kernels, programs, allocate=torch.empty_like):
    x = torch.arange(100.0)
    y = allocate(x)
    assert kernels.double[(programs,)](x, y, 100, block=16) == "the compiled kernel"
    return y.sum()


@sessions
def test_a_launch_that_skips_its_tail_is_named(session, kernels):
    assert divergence(run(session, lambda: doubled(kernels, 7))) is None
    assert divergence(run(session, lambda: doubled(kernels, 6))) == ("double", "wrong", [96])
    firstdiff.reference(kernels.double, lambda source, target, count: target.copy_(2 * source))
    assert is_all_judged(run(session, lambda: doubled(kernels, 7)))
    for programs, index in ((6, 96), (0, 1)):
        report = run(session, lambda n=programs: doubled(kernels, n, torch.zeros_like))
        assert divergence(report) == ("double", "wrong", [index])


def test_tuning_is_one_layer_and_two_recordings_compare(program, kernels, monkeypatch):
    def work(count):
        y = torch.empty(40)
        kernels.tuned[lambda meta: (-(-40 // meta["block"]),)](torch.arange(40.0), y, count)

    assert list(rows(run(firstdiff.record, lambda: work(40)))) == ["arange", "tuned"]
    run(firstdiff.record, lambda: work(40), "same.h5")
    run(firstdiff.record, lambda: work(30), "short.h5")
    same = rows(program.report("compare", "b.h5", "same.h5"))["tuned"]
    assert (same["verdict"], same["judged"]) == ("identical", False)
    first = program.report("compare", "b.h5", "short.h5", status=125)["first_bit_difference"]
    assert (first["layer"], first["index"]) == ("tuned", [30])
    monkeypatch.setenv("PYTHONPATH", str(HERE / "stand_in_triton"))
    assert program.replay("b.h5", "--import", HERE / "example_kernels.py")["verdict"] == "identical"


@sessions
def test_a_launch_is_repeated_on_copies_if_that_is_harmless(session, kernels):
    y, total = torch.zeros(8), torch.zeros(1)
    report = run(session, lambda: kernels.racing[(1,)](y, 8))
    assert divergence(report) == ("racing", "unstable", [0])
    assert y.tolist() == [1] * 8
    run(session, lambda: kernels.summing[(1,)](y, total, 8))
    assert (kernels.summing.launches, total.item()) == (1, 8)


@sessions
def test_a_function_is_one_layer_whoever_holds_it(session, monkeypatch):
    held, x = operators.softmax, torch.randn(3, 7, requires_grad=True)
    code, signature = held.__code__, inspect.signature(held)

    def work():
        firstdiff.reference(operators.softmax, lambda x: x.softmax(-1))
        assert inspect.signature(held) == signature
        held(x=x)[0, 0].backward()

    assert is_all_judged(run(session, work))
    monkeypatch.setenv("FAULTY", "")
    report = run(session, work)
    assert divergence(report) == ("softmax", "wrong", [0, 0])
    assert report["first_divergence"]["source"].startswith("test_custom_kernels.py:")
    assert held.__code__ is code


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, slope):
        ctx.save_for_backward(x)
        ctx.slope = slope
        return x**3

    @staticmethod
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        return ctx.slope * gradient * x**2, None


@pytest.mark.parametrize("forward", [Cube, Cube.apply, Cube.forward])
@pytest.mark.parametrize("slope", [3, 2])
def test_both_passes_of_an_autograd_function_are_judged(forward, slope):
    def gradients(ctx, gradient):
        x = ctx.saved_tensors[0].requires_grad_()
        return torch.autograd.grad(x**3, x, gradient)

    def work():
        x = torch.randn(5, requires_grad=True)
        checkpoint(Cube.apply, x, slope, use_reentrant=False).sum().backward()

    firstdiff.reference(forward, lambda x, slope: x * x * x)
    firstdiff.reference(Cube.backward, gradients)
    found = rows(run(firstdiff.record, work))
    assert found["Cube"]["verdict"] == "rounding"
    last = [row for name, row in found.items() if name.startswith("backward/Cube")][-1]
    assert last["verdict"] == ("rounding" if slope == 3 else "wrong")


def test_a_function_with_a_reference_compiles_to_the_same_graph():
    graphs = []

    def back_end(graph, _):
        graphs.append([node.target for node in graph.graph.nodes if node.op == "call_function"])
        return graph

    def work():
        torch._dynamo.reset()
        torch.compile(lambda x: operators.softmax(x) + 1, backend=back_end, fullgraph=True)(
            torch.ones(3)
        )

    work()
    firstdiff.reference(operators.softmax, lambda x: x.softmax(-1))
    run(firstdiff.record, work)
    assert graphs[0] == graphs[-1] != []
    assert len(graphs) == 2
