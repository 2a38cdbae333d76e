"""Two recordings of different programs are aligned, and the report says why they differ."""

import copy

import pytest
import torch
from small_decoder import WIDTH, decoder, record_call, recording, tokens
from torch import nn
from torch.nn import functional


def compared(program, first, second, status, *options, keeps=("full", "full")):
    record_call("a.h5", first, keep=keeps[0])
    record_call("b.h5", second, keep=keeps[1])
    return program.report("compare", "a.h5", "b.h5", *options, status=status)


def named(report):
    found = report["first_divergence"]
    assert (report["verdict"], found["side"]) == ("wrong", "unknown")
    return found["cause"], found["module"]


def compared_functions(program, first, second, status):
    x = torch.randn(32, 48, generator=torch.Generator().manual_seed(0))
    for path, function in (("a.h5", first), ("b.h5", second)):
        with recording(path):
            kept = function(x)
        del kept
    return program.report("compare", "a.h5", "b.h5", status=status)


KEEPS = [("full", "full"), ("digest", "full"), ("digest", "digest")]


@pytest.mark.parametrize("keeps", KEEPS)
def test_two_forms_of_attention_and_of_a_norm_differ_by_rounding(program, keeps):
    report = compared(program, decoder(), decoder(fused=True, by_hand=True), 0, keeps=keeps)
    assert (report["verdict"], report["first_divergence"]) == ("rounding", None)
    assert {it["module"].split(".")[-1] for it in report["unpaired"]} == {"attention", "norm"}
    assert {it["side"] for it in report["unpaired"]} == {"capture", "replay"}
    [output] = report["outputs"]
    assert 0 < output["difference"]["relative_error"] < 1e-5


def test_the_text_begins_with_the_answer_and_plots_the_difference(program):
    compared(program, decoder(), decoder(fused=True), 0)
    text = program.run("compare", "a.h5", "b.h5", "--html", "page.html", "--markdown", "a.md")
    assert text.splitlines()[3] == "The two runs differ only by rounding."
    assert "The difference along the model" in text and "##" in text
    assert "blocks.*.attention" in text
    program.run("compare", "a.h5", "b.h5", "--fail-on", "bits", status=1)


def test_one_program_has_nothing_unpaired(program):
    report = compared(program, decoder(), decoder(), 0, "--fail-on", "bits")
    assert (report["verdict"], report["unpaired"]) == ("identical", [])


CHANGES = {
    "epsilon": ("blocks.1.norm", {"eps": 1e-3}),
    "small epsilon": ("blocks.1.norm", {"eps": 1e-6}),
    "mask": ("blocks.2.attention", {"causal": False}),
    "scale": ("blocks.0.attention", {"scale": 0.26}),
    "activation": ("blocks.1.mlp.1", {"approximate": "tanh"}),
}


@pytest.mark.parametrize("forms", [{}, {"fused": True, "by_hand": True}], ids=["same", "other"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_module_that_computes_something_else_is_named(program, change, forms):
    name, attributes = CHANGES[change]
    changed = decoder(**forms)
    vars(changed.get_submodule(name)).update(attributes)
    assert named(compared(program, decoder(), changed, 1)) == ("module", name)


@pytest.mark.parametrize("keeps", KEEPS[1:])
def test_it_is_named_from_digest_bundles_too(program, keeps):
    changed = decoder(fused=True)
    changed.blocks[1].norm.eps = 1e-3
    report = compared(program, decoder(), changed, 1, keeps=keeps)
    assert named(report) == ("module", "blocks.1.norm")
    assert (
        "1e-05 in the capture and 0.001 in the replay" in report["first_divergence"]["reasons"][0]
    )


def test_a_change_that_stays_within_rounding_passes_with_a_note(program):
    changed = decoder()
    changed.blocks[1].norm.eps = 1.001e-5
    assert "no more than rounding" in " ".join(compared(program, decoder(), changed, 0)["notes"])


def test_masks_may_be_filled_with_other_numbers(program):
    assert compared(program, decoder(fill=-1e4), decoder(fill=-1e9), 0)["first_divergence"] is None


@pytest.mark.parametrize("forms", [{}, {"fused": True, "by_hand": True}], ids=["same", "other"])
def test_bfloat16_differs_by_rounding_and_hides_no_other_mask(program, forms):
    narrow = decoder(**forms).bfloat16()
    assert compared(program, decoder(), narrow, 0)["verdict"] == "rounding"
    narrow.blocks[1].attention.causal = False
    assert named(compared(program, decoder(), narrow, 1)) == ("module", "blocks.1.attention")


def test_autocast_differs_by_rounding(program):
    record_call("a.h5", decoder())
    with torch.autocast("cpu", torch.bfloat16):
        record_call("b.h5", decoder())
    assert {it["op"] for it in program.report("compare", "a.h5", "b.h5")["unpaired"]} >= {"cast"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_weights_that_differ_are_listed(program, dtype):
    changed = decoder().to(dtype)
    with torch.no_grad():
        changed.blocks[1].mlp[2].weight[3, 5] += 0.01
        changed.head.bias[0] += 1
    report = compared(program, decoder().to(dtype), changed, 1)
    assert named(report) == ("weights", "blocks.1.mlp.2")
    listed = [it["tensor"] for it in report["changed_sources"]]
    assert listed == ["blocks.1.mlp.2.weight", "head.bias"]


def test_a_weight_is_named_where_other_operators_read_it(program):
    changed = decoder(by_hand=True)
    changed.blocks[2].norm.weight.data[7] = 1.5
    report = compared(program, decoder(), changed, 1)
    assert named(report) == ("weights", "blocks.2.norm")
    assert report["changed_sources"][0]["tensor"] == "blocks.2.norm.weight"


@pytest.mark.parametrize("other", [tokens(seed=2), tokens(length=20)], ids=["values", "shape"])
def test_inputs_that_differ_are_named(program, other):
    record_call("a.h5", decoder())
    record_call("b.h5", decoder(), other)
    report = program.report("compare", "a.h5", "b.h5", status=1)
    assert named(report)[0] == "inputs"
    assert report["changed_sources"][0]["tensor"].startswith("embedding/embedding")


def test_other_random_numbers_are_named(program):
    model = nn.Sequential(nn.Linear(8, 64), nn.Dropout(), nn.Linear(64, 8))
    x = torch.randn(16, 8)
    for path, seed in (("a.h5", 0), ("b.h5", 1), ("c.h5", 0)):
        torch.manual_seed(seed)
        record_call(path, model, x)
    assert named(program.report("compare", "a.h5", "b.h5", status=1)) == ("random", "1")
    assert program.report("compare", "a.h5", "c.h5")["verdict"] == "identical"


def test_unrelated_recordings_are_refused_with_the_reason(program):
    record_call("a.h5", decoder())
    record_call("b.h5", nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), torch.randn(1, 3, 8, 8))
    refusal = program.run("compare", "a.h5", "b.h5", status=2)
    assert "not of the same model" in refusal and "weights have the same shapes" in refusal


def test_a_step_that_one_side_lacks_is_not_passed(program):
    model = decoder()
    for path, steps in (("a.h5", ":2"), ("b.h5", ":1"), ("c.h5", "1:2")):
        with torch.no_grad(), recording(path, model, steps=steps):
            model(tokens()), model(tokens())
    report = program.report("compare", "a.h5", "b.h5", status=125)
    assert report["layers"][-1]["note"] == "only the capture has this step"
    assert "no step in common" in program.run("compare", "b.h5", "c.h5", status=2)


def test_a_wrapper_changes_no_answer(program):
    changed = decoder()
    wrapper = nn.Sequential()
    wrapper.add_module("module", changed)
    assert compared(program, decoder(), wrapper, 0)["verdict"] == "identical"
    changed.blocks[1].norm.eps = 1e-3
    assert named(compared(program, decoder(), wrapper, 1)) == ("module", "blocks.1.norm")


def test_a_view_between_two_modules_is_laid_to_their_parent(program):
    class Pair(nn.Module):
        flips = False

        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(16, 16), nn.Linear(16, 16)

        def forward(self, x):
            x = self.first(x)
            return self.second(x.t() if self.flips else x)

    model, x = nn.Sequential(Pair(), nn.Tanh()), torch.randn(16, 16)
    record_call("a.h5", model, x)
    model[0].flips = True
    record_call("b.h5", model, x)
    assert named(program.report("compare", "a.h5", "b.h5", status=1)) == ("module", "0")


def test_programs_without_modules(program):
    def by_hand(x):
        return (x - x.amax(1, keepdim=True)).exp() / (x - x.amax(1, keepdim=True)).exp().sum(
            1, True
        )

    assert compared_functions(program, lambda x: x.softmax(1), by_hand, 0)["verdict"] == "rounding"
    assert named(compared_functions(program, lambda x: x.softmax(0), by_hand, 1)) == ("module", "")
    assert named(compared_functions(program, torch.sin, torch.cos, 1)) == ("module", "")


def test_the_arguments_of_an_untranslated_operator_count(program):
    report = compared_functions(
        program, lambda x: torch.roll(x, 1, 0) * 2, lambda x: torch.roll(x, 2, 0) * 2, 1
    )
    assert "shifts is [1] in the capture and [2]" in report["first_divergence"]["reasons"][0]


def test_rounding_that_a_module_magnifies_is_no_difference(program):
    def expanded(x):
        return ((x + 300) * (x + 300) - 90000) - 600 * x

    report = compared_functions(program, torch.square, expanded, 0)
    assert report["outputs"][0]["difference"]["relative_error"] > 1e-3


def test_a_number_that_the_program_has_read_may_differ_by_rounding(program):
    for path, dtype in (("a.h5", torch.float32), ("b.h5", torch.bfloat16)):
        model = decoder().to(dtype)
        with torch.no_grad(), recording(path, model):
            logits = model(tokens()).float()
            (logits / logits.std().item()).tolist()
    assert program.report("compare", "a.h5", "b.h5")["verdict"] == "rounding"


def train(path, model, **options):
    optimizer, batch = torch.optim.AdamW(model.parameters(), **options), tokens()
    with recording(path, model):
        for _ in range(2):
            optimizer.zero_grad()
            functional.cross_entropy(model(batch).flatten(0, 1), batch.flatten()).backward()
            optimizer.step()


def test_training_with_two_forms_of_model_and_optimizer(program):
    train("a.h5", decoder(), foreach=False)
    train("b.h5", decoder(fused=True, by_hand=True), foreach=True)
    assert program.report("compare", "a.h5", "b.h5")["verdict"] == "rounding"
    train("b.h5", decoder(), foreach=True, lr=2e-3)
    assert named(program.report("compare", "a.h5", "b.h5", status=1)) == ("module", "")


def test_a_gradient_with_another_formula_is_named(program):
    class Doubled(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.tanh())
        backward = staticmethod(lambda _, gradient: gradient * 2)

    class Activation(nn.Module):
        forward = staticmethod(Doubled.apply)

    model, x = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8)), torch.randn(16, 8)
    changed = copy.deepcopy(model)
    changed[1] = Activation()
    for path, it in (("a.h5", model), ("b.h5", changed)):
        with recording(path, it):
            it(x).sum().backward()
    assert named(program.report("compare", "a.h5", "b.h5", status=1)) == ("module", "1")


def test_compiled_against_eager(program):
    torch._dynamo.reset()
    model = decoder()
    record_call("a.h5", model)
    record_call("b.h5", torch.compile(model, backend="aot_eager"))
    report = program.report("compare", "a.h5", "b.h5")
    assert [it["layer"] for it in report["unpaired"] if it["side"] == "replay"] == ["compiled"]
    model.blocks[1].attention.causal = False
    record_call("a.h5", model)
    assert named(program.report("compare", "a.h5", "b.h5", status=1)) == ("module", "")
    record_call("a.h5", decoder(), tokens(seed=2))
    assert named(program.report("compare", "a.h5", "b.h5", status=1))[0] == "inputs"
    model.blocks[1].attention.causal = True
    model.blocks[0].norm.weight.data[3] *= 1.001
    record_call("a.h5", model)
    assert named(program.report("compare", "a.h5", "b.h5", status=1))[0] == "weights"
    torch._dynamo.reset()


def test_a_fused_kernel_without_a_referee_against_the_plain_one(program):
    slope = [1.0]

    @torch.library.custom_op("two_programs::silu", mutates_args=())
    def silu(x: torch.Tensor) -> torch.Tensor:
        return x / (1 + torch.exp(-slope[0] * x))

    class Fused(nn.Module):
        forward = staticmethod(silu)

    plain = nn.Sequential(nn.Linear(WIDTH, 128), nn.SiLU(), nn.Linear(128, WIDTH))
    fused, x = copy.deepcopy(plain), torch.randn(16, WIDTH)
    fused[1] = Fused()
    record_call("a.h5", plain, x)
    record_call("b.h5", fused, x)
    report = program.report("compare", "a.h5", "b.h5")
    assert [it["judged"] for it in report["layers"] if it["only_in"] == "replay"] == [False]
    slope[0] = 1.01
    record_call("b.h5", fused, x)
    assert named(program.report("compare", "a.h5", "b.h5", status=1)) == ("module", "1")


def test_a_wrong_kernel_is_not_laid_to_its_module(program):
    class Spoiling(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            return result * 1.01 if func is torch.ops.aten._softmax.default else result

    record_call("a.h5", decoder(fused=True))
    with Spoiling():
        record_call("b.h5", decoder())
    report = program.report("compare", "a.h5", "b.h5", status=1)
    found = report["first_divergence"]
    assert (found["cause"], found["side"], found["op"]) == ("kernel", "replay", "softmax")
    assert all(it["side"] != "unknown" for it in report["layers"])
    assert program.report("compare", "b.h5", "a.h5", "--judge", "replay")["verdict"] == "rounding"


class Padded(nn.Module):
    """A padded query sees no key. One form then gives zeros, and the other the mean of all."""

    fused, pools, scale = False, False, 0.25

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.mix, self.head = nn.Identity(), nn.Linear(16, 8)
        self.mix.forward = self.attend

    def attend(self, x, mask):
        seen = torch.ones(6, 6, dtype=torch.bool).tril() & mask.bool()[:, None, None, :]
        x = x[:, None]
        if self.fused:
            return functional.scaled_dot_product_attention(x, x, x, seen, scale=self.scale)[:, 0]
        return ((x @ x.mT * self.scale).masked_fill(~seen, -1e30).softmax(-1) @ x)[:, 0]

    def forward(self, x, mask):
        hidden = self.head(self.mix(x, mask))
        return hidden.mean(1) if self.pools else hidden


@pytest.mark.parametrize(
    ("both", "second", "status"), [({}, {}, 0), ({"pools": True}, {}, 1), ({}, {"scale": 0.3}, 1)]
)
def test_padding_may_differ_unless_it_reaches_other_places(program, both, second, status):
    x, mask = torch.randn(2, 6, 16), torch.tensor([[1] * 6, [0, 0, 1, 1, 1, 1]])
    for path, forms in (("a.h5", both), ("b.h5", {**both, **second, "fused": True})):
        model = Padded()
        vars(model).update(forms)
        with torch.no_grad(), recording(path, model):
            model(x, mask)
    report = program.report("compare", "a.h5", "b.h5", status=status)
    assert (named(report)[1] if status else report["differs_in_padding"]) == "mix"


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def mlp(function=torch.tanh):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 16), Applied(function), nn.Linear(16, 16))


def compared_uses(program, uses, status, models=None):
    x = torch.randn(16, 16, generator=torch.Generator().manual_seed(1))
    for path, use, model in zip(("a.h5", "b.h5"), uses, models or (mlp(), mlp()), strict=True):
        with recording(path, model):
            use(model, x.to(model[0].weight.dtype))
    return program.report("compare", "a.h5", "b.h5", status=status)


def descent(rate, logs=False):
    def step(model, x):
        y = model(x)
        if logs:
            (y.mean(1) - y.mean()).mean().item()
        y.square().sum().backward()
        if rate:
            torch.optim.SGD(model.parameters(), rate).step()

    return step


def test_a_logged_number_that_is_all_rounding_excuses_no_other_rate(program):
    models = mlp(), mlp(lambda x: 2 * (2 * x).sigmoid() - 1)
    report = compared_uses(program, [descent(0.01, True), descent(0.02, True)], 1, models)
    assert "-0.01 in the capture and -0.02" in report["first_divergence"]["reasons"][0]


def test_another_rate_counts_even_in_bfloat16(program):
    report = compared_uses(program, [descent(1e-5), descent(2e-5)], 1, [mlp(), mlp().bfloat16()])
    assert report["first_divergence"]["layer"] == "add_"


def test_an_update_that_one_side_lacks_is_not_passed(program):
    report = compared_uses(program, [descent(0.01), descent(0)], 125)
    assert report["layers"][-1]["note"] == "only the capture ends with this change to a weight"


def test_reads_that_cannot_be_paired_are_not_passed(program):
    uses = [lambda model, x, k=k: model(x).topk(k).indices.tolist() for k in (2, 3)]
    assert compared_uses(program, uses, 125)["outputs"][-1]["only_in"] == "replay"


def test_a_returned_tuple_may_gain_an_item(program):
    models = [nn.Sequential(*mlp(), Applied(it)) for it in (lambda y: (y,), lambda y: (y.sum(), y))]
    assert compared_uses(program, [lambda model, x: model(x)] * 2, 0, models)["unpaired"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda x: x - x.tanh(), lambda x: x.tanh() - x),
        (torch.tanh, lambda x: (x.tanh() * 1.3).to(torch.float8_e5m2).float()),
        (
            lambda x: x[:, x[0].topk(2).indices].mean(1, True) + x,
            lambda x: x[:, x[0].topk(3).indices].mean(1, True) + x,
        ),
    ],
    ids=["swapped operands", "a scale before float8", "more picks"],
)
def test_other_changes_within_a_module(program, first, second):
    report = compared_uses(program, [lambda model, x: model(x)] * 2, 1, [mlp(first), mlp(second)])
    assert named(report) == ("module", "1")


def test_a_helper_that_modules_share_is_named_after_each_caller(program):
    helper = nn.Tanh()
    model = nn.Sequential(*[Applied(lambda x: helper(x)) for _ in range(2)])
    layers = program.report("check", record_call("a.h5", model, torch.randn(4)))["layers"]
    assert [it["module"] for it in layers] == ["0.Tanh", "1.Tanh"]
