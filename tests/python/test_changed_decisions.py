"""A decision that rounding has changed is reported, and what follows it is no fault."""

import pytest
import torch
from small_decoder import decoder, record_call, recording, tokens
from torch import nn


def generate(path, model, choose, steps=40, through_python=False, **options):
    """Returns the new tokens, and the last logits of each step."""
    text, logits = tokens(length=4)[:1], []
    with torch.no_grad(), recording(path, model, **options):
        for _ in range(steps):
            logits.append(model(text)[:, -1].float())
            token = choose(logits[-1])
            text = torch.cat([text, torch.tensor([[token.item()]]) if through_python else token], 1)
    return text[0, 4:].tolist(), logits


def close_call(**forms):
    """All logits are near 8, where bfloat16 cannot tell them apart."""
    model = decoder(**forms)
    model.head.bias.data += 8
    return model


def greedy(logits):
    return logits.argmax(-1, keepdim=True)


def parting(first, second):
    return next(step for step, (a, b) in enumerate(zip(first, second, strict=True)) if a != b)


@pytest.mark.parametrize(
    ("through_python", "keep"), [(False, "full"), (True, "full"), (False, "digest")]
)
def test_the_first_changed_token_has_its_candidates_and_their_margin(program, through_python, keep):
    options = {"through_python": through_python, "keep": keep, "steps": 16}
    wide, logits = generate("a.h5", close_call(), greedy, **options)
    narrow, _ = generate("b.h5", close_call(fused=True).bfloat16(), greedy, **options)
    step = parting(wide, narrow)
    report = program.report("compare", "a.h5", "b.h5")
    found = report["first_changed_decision"]
    assert (found["step"], found["capture"], found["replay"]) == (step, wide[step], narrow[step])
    # A digest bundle's logits are computed again, in float64.
    gap = float(logits[step][0, wide[step]] - logits[step][0, narrow[step]])
    assert found["margin"] == pytest.approx(gap, abs=1e-5)
    assert (report["verdict"], found["index"], found["within_rounding"]) == (
        "rounding",
        [0, 0],
        True,
    )
    opening = "\n".join(program.run("compare", "a.h5", "b.h5").splitlines()[:10])
    assert f"Token {step + 1} is {wide[step]} in the capture and {narrow[step]} in the" in opening
    assert f"{found['margin']:.2g} apart" in opening and "within rounding" in opening


def test_a_token_that_another_scale_has_changed_is_not_rounding(program):
    changed = close_call()
    changed.blocks[0].attention.scale = 10.0
    first, second = (
        generate("a.h5", close_call(), greedy, 12),
        generate("b.h5", changed, greedy, 12),
    )
    report = program.report("compare", "a.h5", "b.h5", status=1)
    found = report["first_changed_decision"]
    assert report["first_divergence"]["module"] == "blocks.0.attention"
    assert (found["step"], found["within_rounding"]) == (parting(first[0], second[0]), False)


def sample(logits):
    logits = logits.masked_fill(logits < logits.topk(60).values[:, -1:], -torch.inf)
    return torch.multinomial(logits.softmax(-1), 1)


def test_a_sample_from_the_same_random_numbers(program):
    texts = []
    for path, dtype in (("a.h5", torch.float32), ("b.h5", torch.bfloat16)):
        model = close_call().to(dtype)
        model.head.bias.data += 56
        torch.manual_seed(0)
        texts.append(generate(path, model, sample, 16)[0])
    step = parting(*texts)
    found = program.report("compare", "a.h5", "b.h5")["first_changed_decision"]
    assert (found["step"], found["capture"], found["replay"]) == (step, *[it[step] for it in texts])
    assert found["layer"].startswith("multinomial")


def test_a_sample_from_other_random_numbers_is_not_rounding(program):
    for path, seed, dtype in (("a.h5", 0, torch.float32), ("b.h5", 1, torch.bfloat16)):
        model = decoder().to(dtype)
        torch.manual_seed(seed)
        generate(path, model, sample, 3)
    report = program.report("compare", "a.h5", "b.h5", status=1)
    assert report["first_divergence"]["cause"] == "random"
    assert report["first_changed_decision"]["layer"] == report["first_divergence"]["layer"]


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(16, 8)
        self.experts = nn.ModuleList(nn.Linear(16, 16) for _ in range(8))

    def forward(self, x):
        self.scores = self.router(x)
        self.routes = self.scores.topk(2).indices
        mixed = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            [rows] = torch.where((self.routes == number).any(1))
            mixed.index_add_(0, rows, expert(x[rows]))
        return mixed


def test_a_changed_route(program):
    torch.manual_seed(0)
    model, x = nn.Sequential(Experts(), nn.Linear(16, 16)), torch.randn(512, 16)
    record_call("a.h5", model, x)
    scores, routes = model[0].scores, model[0].routes
    record_call("b.h5", model.bfloat16(), x.bfloat16())
    found = program.report("compare", "a.h5", "b.h5")["first_changed_decision"]
    row, left, came = found["index"][0], found["capture"], found["replay"]
    assert (found["kind"], found["module"]) == ("route", "0")
    assert left in routes[row] and left not in model[0].routes[row] and came not in routes[row]
    assert found["margin"] == pytest.approx(scores[row, left] - scores[row, came])


def test_a_changed_threshold_that_steers_the_program(program):
    x = torch.tensor([0.1, 0.2, 0.7001])
    for path, dtype in (("a.h5", torch.float32), ("b.h5", torch.bfloat16)):
        values = x.to(dtype)
        with recording(path):
            (values.sin() if values.sum() > 1 else values.cos() * 3).tolist()
    found = program.report("compare", "a.h5", "b.h5")["first_changed_decision"]
    assert (found["kind"], found["capture"], found["replay"]) == ("threshold", 1, 0)
    assert found["margin"] == pytest.approx(1e-4, rel=1e-2)


def test_a_decision_that_changes_no_result_is_not_reported(program):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(2)), torch.randn(4, 3, 34, 34)
    record_call("a.h5", model, x)
    record_call("b.h5", model.bfloat16(), x.bfloat16())
    report = program.report("compare", "a.h5", "b.h5")
    assert report["first_changed_decision"] is None


def test_a_near_tie_between_other_operators(program):
    x = torch.tensor([[1.0, 1.001, 0.5]])
    with recording("a.h5"):
        assert (x * 1).argmax(1).item() == 1
    with recording("b.h5"):
        assert (x * 1).bfloat16().max(1).indices.item() == 0
    found = program.report("compare", "a.h5", "b.h5")["first_changed_decision"]
    assert (found["capture"], found["replay"]) == (1, 0)
    with recording("b.h5"):
        assert (x * 1).min(1).indices.item() == 2
    assert program.report("compare", "a.h5", "b.h5", status=1)["first_divergence"]["module"] == ""


def test_the_comparison_goes_on_after_a_decision_that_was_only_read(program):
    for path, dtype, epsilon in (("a.h5", torch.float32, 1e-5), ("b.h5", torch.bfloat16, 1.0)):
        model = close_call().to(dtype)
        with torch.no_grad(), recording(path, model):
            model(tokens()).argmax(-1).tolist()
            model.blocks[1].norm.eps = epsilon
            model(tokens(seed=2))
    report = program.report("compare", "a.h5", "b.h5", status=1)
    assert (report["first_divergence"]["step"], report["first_changed_decision"]["step"]) == (1, 0)


def test_a_count_that_was_read_leaves_a_later_difference_open(program):
    x = torch.linspace(0.9, 1.1, 500)
    for path, dtype, function in (
        ("a.h5", torch.float32, torch.sin),
        ("b.h5", torch.bfloat16, torch.cos),
    ):
        values = x.to(dtype)
        with recording(path):
            (values > 1).sum().item()
            function(values).tolist()
    assert "may or may not follow" in program.run("compare", "a.h5", "b.h5", status=125)


@pytest.mark.parametrize(
    "choose", [lambda logits: sample(logits * 8), greedy], ids=["colder", "greedy"]
)
def test_a_token_that_other_settings_have_changed(program, choose):
    texts = []
    for path, it in (("a.h5", sample), ("b.h5", choose)):
        model = decoder()
        torch.manual_seed(0)
        texts.append(generate(path, model, it, 4)[0])
    found = program.report("compare", "a.h5", "b.h5", status=1)["first_changed_decision"]
    assert (found["step"], found["within_rounding"]) == (parting(*texts), False)


@pytest.mark.parametrize("keep", ["full", "digest"])
def test_a_replay_names_the_decision_that_changes_end_to_end(program, keep):
    """Both sums have the same terms, so only the order of the additions breaks the tie."""
    torch.manual_seed(0)
    half = torch.randn(64, 200)
    x, weight = torch.cat([half, half.flip(1)], 1), torch.randn(400)
    weights = torch.stack([weight, weight.flip(0)])
    with recording("a.h5", keep=keep):
        picks = (x[:, None] * weights).sum(2).argmax(1).tolist()
    report = program.report("compare", "a.h5", "--native")
    found = report["first_changed_decision"]
    assert (found["layer"], found["capture"]) == ("argmax", picks[found["index"][0]])
    assert found["replay"] == 1 - found["capture"] and 0 <= found["margin"] < 1e-4
    assert (report["verdict"], found["within_rounding"]) == ("rounding", True)
