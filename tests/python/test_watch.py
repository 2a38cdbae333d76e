"""firstdiff.watch. These tests use a GPU if there is one."""

import gc
import inspect
import json
import random
import re
import sys
import threading
import weakref
from pathlib import Path

import pytest
import torch
from planted_faults import Planted
from torch import nn

import firstdiff

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
INF, NAN = float("inf"), float("nan")


def tensor(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE)


def watched(work, model=None, **options):
    with firstdiff.watch("b.h5", model, quiet=True, json="b.json", **options) as watch:
        work()
    report = json.loads(Path("b.json").read_text())
    assert report["verdict"] == watch.verdict
    assert Path("b.h5").exists() == bool(report["first_nan"] or report["first_divergence"]), (
        watch.report
    )
    return watch.report, report


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_watch.py:{first + next(i for i, it in enumerate(lines) if text in it)}"


class Lengths(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.head = nn.Linear(8, 16, bias=False), nn.Linear(16, 4)

    def forward(self, x):
        hidden = self.encode(x)
        length = (hidden * hidden).sum(-1, keepdim=True).sqrt()
        mask = torch.full((4,), -INF, device=x.device).masked_fill(
            torch.arange(4, device=x.device) < 3, 0
        )
        return self.head(hidden / (length + 1e-6)) + mask


def trained(model, batches, scaler=None, dtype=None):
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    scaler = scaler or torch.amp.GradScaler(DEVICE, enabled=False)
    for batch in batches:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, dtype, enabled=dtype is not None):
            loss = nn.functional.cross_entropy(
                model(batch), torch.arange(len(batch), device=DEVICE) % 3
            )
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimizer)
        scaler.update()


def test_a_late_nan_is_named_in_the_scripts_terms(program):
    torch.manual_seed(0)
    model, batches = Lengths().to(DEVICE), normal(45, 6, 8)
    batches[40, 3] = 0
    text, report = watched(lambda: trained(model, batches))
    expected = {"layer": "backward/div", "step": 40, "node": "SqrtBackward0", "index": [3, 0]}
    expected.update(source=line_of(Lengths.forward, "sqrt"), cause="mathematics", operands=[0, 0])
    assert report["first_nan"].items() >= expected.items()
    assert (report["verdict"], report["first_divergence"]) == ("rounding", None)
    assert "mathematics is the cause: 0 divided by 0" in text
    assert program.replay("b.h5")["first_nan"].items() >= {**expected, "side": "both"}.items()


def test_a_healthy_run_has_the_same_bits_and_states_its_coverage(program):
    def run():
        torch.manual_seed(0)
        random.seed(0)
        model = nn.Sequential(
            nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ELU(inplace=True), nn.Dropout(0.1), Lengths()
        )
        trained(model.to(DEVICE), normal(20, 6, 8) + 1)
        results.append([*model.state_dict().values(), tensor(random.random()), torch.rand(1)])

    results = []
    run()
    text, report = watched(run)
    assert all(map(torch.equal, *results))
    coverage = report["coverage"]
    assert (report["verdict"], coverage["not_judged"]) == ("rounding", [])
    assert coverage["calls"] > 5 * coverage["signatures"] == 5 * coverage["signatures_judged"] > 100
    assert "would have been missed" in text


def test_a_fault_in_a_new_signature_is_kept_and_can_be_packed(program):
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).to(DEVICE)
    with Planted("tanh", lambda y: y[2, 1].fill_(5), lambda args: len(args[0]) == 7):
        _, report = watched(
            lambda: [model(normal(7 if step == 30 else 6, 4)) for step in range(40)]
        )
    expected = {"layer": "1/tanh", "step": 30, "module": "1", "index": [2, 1], "verdict": "wrong"}
    assert report["first_divergence"].items() >= expected.items()
    assert "the rest of the run" in report["coverage"]["not_judged"][0]
    replayed = program.replay("b.h5", status=1)["first_divergence"]
    assert replayed.items() >= {**expected, "side": "capture"}.items()
    program.run("pack", "b.h5", "-o", "b.zip")
    assert program.report("check", "b.zip", status=1)["first_divergence"]["step"] == 30


@pytest.mark.parametrize(("judge", "value"), [("all", 5), ("sample", NAN)])
def test_a_fault_that_happens_once_and_late_is_found(program, judge, value):
    model, calls = nn.Linear(4, 4).to(DEVICE), iter(range(1000))
    x = normal(6, 4)
    with Planted("addmm", lambda y: y[5, 3].fill_(value), lambda _: next(calls) == 77):
        text, report = watched(lambda: [model(x) for _ in range(100)], judge=judge)
    assert report["first_divergence"].items() >= {"step": 77, "index": [5, 3]}.items()
    assert (report["first_nan"] or {}).get("cause") == ("kernel" if judge == "sample" else None)
    assert ("would have been missed" in text) == (judge == "sample")


def test_later_calls_of_a_signature_are_sampled(program):
    x, steps = normal(6, 4), []

    def run():
        while not Path("b.h5").exists() and len(steps) < 500_000:
            steps.append(x.exp().shape)

    with Planted("exp", lambda y: y.add_(1), lambda _: len(steps) > 100):
        assert watched(run)[1]["verdict"] == "wrong"


def test_sizes_that_grow_are_judged_by_group(program, monkeypatch):
    monkeypatch.setattr("firstdiff.recording.watching.schedule._SECONDS_FOR_NEW_SIZES", -1e9)
    x = normal(600)
    coverage = watched(lambda: [x[:size].exp() for size in range(200, 600)])[1]["coverage"]
    # Four for the line, and one each for 3 magnitudes that 8 does and does not divide.
    assert (coverage["signatures"], coverage["signatures_judged"]) == (400, 4 + 6 - 2)


def in_place_on_a_slice():
    x = tensor([[1, NAN, 4], [-1, NAN, 9]])
    x[:, ::2].sqrt_()


def in_a_list():
    tensors = [tensor([1.0, 2.0]) for _ in range(8)]
    torch._foreach_div_(tensors, [tensor([1, float(i != 6)]) for i in range(8)])


def from_an_overflow():
    x = tensor([1, 300], torch.float16)
    square = x * x
    return square - square


def after_a_harmless_infinity():
    tensor([0.0, 1.0]).log()
    tensor([1.0, 1.0, -1.0]).sqrt()


def into_an_alias():
    x = tensor([1.0, 1.0])
    for other in (x.clone(), x.detach()):
        x.div_(other).sub_(1)


def not_quite_masked():
    x = tensor([-1.0, 4.0])
    return torch.where(x < 0, x.sqrt(), 0).clamp(-5, 5).argmax()


def an_overflow_after_a_masked_infinity():
    tensor([0.0, 1.0]).log().clamp(min=0)
    x = tensor([1, 1000.0]).exp()
    return x - x


def at_the_end_of_a_long_tensor():
    x = torch.ones(3_000_003, dtype=torch.bfloat16, device=DEVICE)
    x[-1] = -1
    x[1:].log()


@pytest.mark.parametrize(
    ("work", "layer", "index", "words"),
    [
        (in_place_on_a_slice, "sqrt_", [1, 0], "sqrt of a negative number"),
        (into_an_alias, "div_", [0], "Its operands at that element: 0, 0"),
        (not_quite_masked, "sqrt", [0], "negative"),
        (an_overflow_after_a_masked_infinity, "exp", [1], "an overflow of float32"),
        (lambda: nn.functional.mse_loss(tensor([1.0]), tensor([NAN])), "mse_loss", [], "already"),
        (in_a_list, "_foreach_div_", [1], "Its operands at that element: 2, 0"),
        (from_an_overflow, "mul", [1], "an overflow of float16"),
        (after_a_harmless_infinity, "sqrt", [2], "Its operands at that element: -1"),
        (at_the_end_of_a_long_tensor, "log", [3_000_001], "log of a negative number"),
        (lambda: tensor([1, 0], torch.float64).reciprocal(), "reciprocal", [1], "a division by 0"),
        (lambda: tensor([0, 1.0]) / torch.tensor(0.0), "div", [0], "0 divided by 0"),
        (lambda: tensor([0, 2.0]).erfinv(), "erfinv", [1], "Its operands at that element: 2"),
        (lambda: torch.sqrt(tensor([-1.0]), out=tensor([])), "sqrt", [0], "negative"),
        (lambda: tensor([[1, 1], [-INF, -INF]]).softmax(1), "_softmax", [1, 0], "on an infinity"),
        (lambda: (tensor([[1, 1], [NAN, 1]]) + 1) @ tensor([[1.0], [1]]), "mm", [1, 0], "already"),
    ],
)
def test_the_first_nan_or_infinity_is_named(program, work, layer, index, words):
    text, report = watched(work)
    assert (report["first_nan"]["layer"], report["first_nan"]["index"]) == (layer, index), text
    assert words in text
    with firstdiff.record("all.h5", quiet=True) as recording:
        work()
    assert recording.summary()["first_nan"]["layer"].partition("#")[0] == layer


def test_a_list_may_hold_a_tensor_twice(program):
    def work():
        for last in (1, 0):
            twice, once = tensor([1.0, 2.0]), tensor([1.0, 2.0])
            divisors = [tensor([1.0, it]) for it in (1, 1, last)]
            torch._foreach_div_([twice, twice, once], divisors)

    text, report = watched(work)
    assert (report["verdict"], report["first_nan"]["tensor"]) == ("rounding", "_foreach_div_:2")
    assert "Its operands at that element: 2, 0" in text


def test_a_nan_is_named_even_if_its_operand_was_too_large_to_keep(program):
    x = torch.ones(34 << 20, device=DEVICE)
    x[5] = -1
    with firstdiff.watch("b.h5", quiet=True) as watch:
        watch._watcher._schedule.wants = lambda _: False  # Judging it would take seconds.
        x.sqrt_()
    assert watch.first_nan.items() >= {"layer": "sqrt_", "index": None, "cause": "unknown"}.items()


def test_what_was_asked_for_is_no_finding(program):
    def run():
        x, hidden = normal(4, 4), torch.ones(4, 4, dtype=torch.bool, device=DEVICE).triu(1)
        x.masked_fill(hidden, -INF).softmax(1)
        (x + torch.where(hidden, -INF, 0)).mul_(2).neg().neg().log_softmax(1)
        lowest = hidden * torch.finfo(x.dtype).min
        (lowest + lowest, lowest.half(), lowest.bfloat16(), hidden.half() * -1e9)
        torch.full_like(x, NAN).add_(1).nan_to_num().sum()
        torch.empty(1000, device=DEVICE).zero_()
        (tensor([1, NAN]) * 2).nansum()
        q = normal(1, 2, 5, 8).half()
        nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True)

    assert watched(run)[1]["first_nan"] is None
    with firstdiff.record("all.h5", quiet=True) as recording:
        run()
    assert recording.summary()["first_nan"] is None


def test_what_the_program_removes_again_is_no_finding(program):
    def run():
        for _ in range(3):
            x = tensor([[0.0, 0.0], [3.0, 4.0]]).requires_grad_()
            (nn.functional.normalize(x).sum() + x.std(1).sum()).backward()
            x = x.detach()
            (x / x).mul(2).nan_to_num_()
            x.log().mul(3).long()
            (normal(2, 2) + tensor([0.0, 1.0]).log()).softmax(1)

    _, report = watched(run)
    assert report["first_nan"] is None
    listed = "\n".join(report["coverage"]["not_judged"])
    assert re.search(
        r"NaNs from aten::div.Tensor at test_watch.py:\d+: the program removed", listed
    )
    with firstdiff.record("all.h5", quiet=True) as recording:
        run()
    assert recording.summary()["first_nan"] is None
    _, report = watched(lambda: [run(), [run() for _ in range(9)], tensor([[-1.0]]).sqrt()])
    assert report["first_nan"]["layer"] == "sqrt"


def test_uninitialised_memory_may_overflow_in_a_cast(program):
    with Planted("empty", lambda memory: memory.fill_(1e30)):
        _, report = watched(lambda: torch.empty(9, device=DEVICE).half())
    assert report["first_nan"] is None


def test_a_nan_is_written_though_no_operator_follows_it(program):
    with firstdiff.watch("b.h5", quiet=True) as watch:
        written = threading.Event()
        watch.on_finding = written.set
        tensor([-1.0]).sqrt()
        assert written.wait(60)


def test_the_scripts_tensors_are_freed_at_once(program):
    gc.disable()
    try:
        for session in (firstdiff.watch, firstdiff.record):
            with session("b.h5", quiet=True):
                x = normal(3, 3)
                x.sin(), x.erfc()
                reference = weakref.ref(x)
                del x
                assert reference() is None
    finally:
        gc.enable()


def test_the_steps_that_a_gradient_scaler_throws_away_are_no_finding(program):
    torch.manual_seed(0)
    model, scaler = Lengths().to(DEVICE), torch.amp.GradScaler(DEVICE, init_scale=2.0**24)
    _, report = watched(lambda: trained(model, normal(12, 6, 8), scaler, torch.float16))
    assert scaler.get_scale() < 2**22
    assert "a gradient scaler" in report["coverage"]["not_judged"][0]
    assert (report["verdict"], report["first_nan"]) == ("rounding", None)


def test_a_scaler_does_not_hide_a_nan_in_every_gradient(program):
    model, scaler = Lengths().to(DEVICE), torch.amp.GradScaler(DEVICE, init_scale=4)
    _, report = watched(lambda: trained(model, normal(20, 6, 8) * 0, scaler, torch.float16))
    assert report["first_nan"]["node"] == "SqrtBackward0"


def test_threads_and_inference_mode_are_watched(program):
    model = nn.Linear(2, 2).to(DEVICE)

    def serve():
        with torch.inference_mode():
            model(normal(3, 2)).abs().neg().sqrt()

    def run():
        thread = threading.Thread(target=serve)
        thread.start()
        thread.join()

    assert watched(run)[1]["first_nan"]["source"] == line_of(serve, "sqrt")


def test_an_excluded_module_is_not_watched(program):
    class Roots(nn.Module):
        def forward(self, x):
            return x.sqrt()

    model = nn.Sequential(Roots(), nn.ReLU())
    assert watched(lambda: model(tensor([-1.0])), model, exclude="0")[1]["first_nan"] is None
    assert watched(lambda: model(tensor([-1.0])), model)[1]["first_nan"]["layer"] == "0/sqrt"


def test_work_that_is_not_judged_is_listed(program):
    def run():
        torch.eye(3, device=DEVICE).to_sparse().mul(2)
        torch.compile(torch.rand_like, backend="eager")(normal(3))

    missed = " ".join(watched(run)[1]["coverage"]["not_judged"])
    assert "sparse" in missed and "compiled code" in missed


def test_a_block_without_operators_is_no_pass(program):
    assert watched(lambda: None)[1]["verdict"] == "incomplete"


def test_a_bundle_that_could_not_be_written_is_refused_at_the_start(program):
    Path("b.h5").write_text("an earlier one")
    for path, words in (("b.h5", "exists"), ("nowhere/b.h5", "folder is missing")):
        with pytest.raises(firstdiff.Error, match=words), firstdiff.watch(path):
            pass
    with firstdiff.watch("b.h5", force=True, quiet=True):
        tensor([-1.0]).sqrt()
    assert program.report("check", "b.h5")["first_nan"]["layer"] == "sqrt"


def test_a_finding_outlasts_the_loss_of_its_folder(program):
    Path("out").mkdir()
    with firstdiff.watch("out/b.h5", quiet=True) as watch:
        Path("out").rmdir()
        tensor([-1.0]).sqrt()
    assert watch.first_nan["layer"] == "sqrt"
    assert "No bundle of it was written" in watch.report


def test_nothing_is_kept_of_calls_and_modules_that_are_over(program):
    def run(steps):
        for step in steps:
            nn.Softmax(0)(x * step).sum().backward()

    x = normal(3).requires_grad_()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("firstdiff.recording.session.watch._MOST_NODES", 50)
        patch.setattr("firstdiff.recording.watching.watcher._MOST_SIGNATURES", 20)
        patch.setattr("firstdiff.recording.watching.recent_calls.SIZE", 64)
        patch.setattr("firstdiff.recording.watching.schedule._SECONDS_FOR_NEW_SIZES", -1e9)
        with firstdiff.watch("b.h5", quiet=True):
            run(range(1100, 1400))
            gc.collect()
            before = sys.getallocatedblocks()
            run(range(1400, 4400))
            gc.collect()
            assert sys.getallocatedblocks() - before < 3000  # Under one object for each step.
