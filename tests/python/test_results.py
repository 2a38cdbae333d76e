"""The results of a recording are what the model returned and what the program read."""

import collections
import dataclasses
import io
import json
import re

import h5py
import hdf5plugin  # noqa: F401  It lets h5py decode zstd.
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import firstdiff
from firstdiff.recording.stream import routines

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


class Stored:
    def __init__(self, path="b.h5"):
        with h5py.File(path) as file:
            self.recording = json.loads(file["manifest"][:].tobytes())["recording"]
        self.graph, self.results = self.recording["graph"], self.recording["results"]
        self.outputs = [self.graph["tensors"][it]["name"] for it in self.graph["outputs"]]

    def tensors(self, kind):
        return [self.graph["tensors"][it["tensor"]] for it in self.results if it["kind"] == kind]

    def names(self, kind):
        return [it["name"] for it in self.results if it["kind"] == kind]

    def taken(self):
        return [(it["kind"], it["name"], it["step"]) for it in self.results if it["kind"] != "kept"]


def recording(model=None, path="b.h5", **options):
    return firstdiff.record(path, model, quiet=True, force=True, **options)


@pytest.fixture(autouse=True)
def _seeded_in_own_folder(program):
    torch.manual_seed(0)


class Cache:
    keys = None


@dataclasses.dataclass
class Answer:
    logits: torch.Tensor
    cache: Cache


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(50, 300), nn.Linear(300, 50)

    def forward(self, tokens, cache):
        hidden = self.embedding(tokens)
        cache.keys = hidden * 2
        return Answer(self.head(hidden), cache)


def generate(model, device="cpu"):
    tokens, cache = torch.tensor([1, 2], device=device), Cache()
    with torch.no_grad():
        for _ in range(2):
            tokens = torch.cat([tokens, model(tokens, cache).logits[-1:].argmax(-1)])
    return tokens.tolist(), cache


@pytest.mark.parametrize("device", DEVICES)
def test_the_logits_and_tokens_are_final_outputs_and_the_cache_is_not(device):
    model = Decoder().to(device)
    with recording(model):
        _tokens, _cache = generate(model, device)
    stored = Stored()
    assert stored.taken() == [
        ("returned", "logits", 0),
        ("returned", "logits", 1),
        ("read", "tolist", 1),
    ]
    assert stored.outputs == ["head/addmm:out", "head/addmm#2:out", "cat#2:out"]
    assert [it["name"] for it in stored.tensors("kept")] == ["mul#2:out"]
    layers = [it["name"] for it in stored.graph["layers"]]
    assert layers[stored.results[0]["layers_before"]] == "argmax"


def test_reports_name_outputs_as_the_program_knows_them(program):
    model = Decoder()
    with recording(model):
        generate(model)
        model(torch.arange(40), Cache()).logits.square().sum().backward()
    outputs = program.report("compare", "b.h5", "--native")["outputs"]
    assert [(it["kind"], it["name"], it["step"]) for it in outputs] == [
        ("returned", "logits", 0),
        ("returned", "logits", 1),
        ("read", "tolist", 1),
        ("returned", "logits", 2),
        *[("gradient", it, 2) for it in ("head.weight", "head.bias", "embedding.weight")],
    ]
    assert all(it["difference"] is not None for it in outputs)
    text = program.run("compare", "b.h5", "--native")
    assert re.search(r"logits, returned in step 2 +float32", text)
    assert "gradient of head.weight in step 2" in text


def test_paths_lead_through_containers():
    pair = collections.namedtuple("pair", "left right")

    class Nested(nn.Module):
        def forward(self, x):
            loop = [x + 1]
            loop.append(loop)
            return [x, (None, x + 2)], {"a": pair(x + 3, 7), 5: x + 4}, loop

    with recording():
        Nested()(torch.ones(2))
        nn.ReLU()(torch.ones(2))
    assert Stored().names("returned") == ["0.0", "0.1.1", "1.a.left", "1.5", "2.0", ""]


WAYS = {
    "item": lambda it: it.item(),
    "bool": bool,
    "int": int,
    "float": float,
    "tolist": lambda it: it.tolist(),
    "numpy": lambda it: it.cpu().numpy() if it.is_cuda else it.numpy(),
    "print": str,
    "save": lambda it: torch.save({"x": it}, io.BytesIO()),
    "cpu": lambda it: it.cpu().tolist(),
}


@pytest.mark.parametrize("device", DEVICES)
def test_each_way_of_reading_is_listed_once(device):
    given, printer = torch.ones(3, device=device), torch.Tensor.__repr__
    with recording():
        for read in WAYS.values():
            value = given.sum()
            read(value), read(value), read(given[0])
        f"{given.sum():.2f}"
        given.sum().to("cpu").item()
    ways = [*WAYS, "item", "item"]
    if device == "cuda":
        ways[ways.index("numpy")] = ways[-1] = "cpu"
    stored = Stored()
    assert stored.names("read") == ways
    assert all(it["name"].startswith("sum") for it in stored.tensors("read"))
    assert vars(torch.Tensor)["__repr__"] is printer and "item" not in vars(torch.Tensor)


def test_a_lazy_module_can_still_be_moved():
    with recording() as recorded:
        nn.LazyLinear(2).cpu()(torch.ones(1, 3))
    assert recorded.verdict == "rounding" and Stored().names("returned") == [""]


def test_a_view_leads_to_the_layers_that_wrote_its_memory():
    with recording():
        rows = torch.zeros(3, 4)
        rows[0].fill_(1)
        rows[1].add_(2)
        rows[2].sub_(3)
        rows[:2].tolist()
        rows.mul_(4)
    stored = Stored()
    assert [it["type"]["shape"] for it in stored.tensors("read")] == [[2, 4]]
    assert stored.outputs == ["fill_:out", "add_:out"]


def test_a_loop_over_elements_ends_in_the_whole_output():
    with recording():
        values = torch.arange(1100)
        assert sum(it.item() for it in values) == sum(range(1100))
    shapes = [it["type"]["shape"] for it in Stored().tensors("read")]
    assert shapes == [[]] * 1024 + [[1100]]


def test_only_without_other_results_are_the_kept_tensors_final():
    with recording():
        _kept = torch.ones(2).exp()
    stored = Stored()
    assert stored.outputs == ["exp:out"] and stored.taken() == []


def two_layers():
    return nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2))


def train(model, count, device="cpu", **options):
    optimizer = torch.optim.Adam(model.parameters())
    with recording(model, **options):
        for _ in range(count):
            optimizer.zero_grad()
            loss = model(torch.ones(3, 4, device=device)).square().mean()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()
    return Stored()


def results_of_training(steps):
    gradients = [("gradient", it) for it in ("0.bias", "0.weight", "2.bias", "2.weight")]
    return [(*it, step) for step in steps for it in [("returned", ""), *gradients]]


@pytest.mark.parametrize("device", DEVICES)
def test_routine_calls_keep_the_order_of_results(device, monkeypatch):
    model = two_layers().to(device)
    usual = train(model, 3, device)
    monkeypatch.setattr(routines, "gains_by_routine", lambda _: True)
    routine = train(model, 3, device, keep="digest")
    assert usual.taken() == results_of_training(range(3))
    assert routine.results == usual.results and routine.outputs == usual.outputs
    # Clipping has overwritten the gradients since.
    assert all("backward/" in it["name"] for it in usual.tensors("gradient"))


def test_only_the_chosen_steps_and_modules_have_results():
    assert train(two_layers(), 3, steps=1).taken() == results_of_training([1])
    assert train(two_layers(), 1, exclude="2").taken() == results_of_training([0])[1:3]


def test_gradients_of_inputs_checkpoints_and_autograd_grad():
    model, x = two_layers(), torch.ones(3, 4, requires_grad=True)
    with recording(model):
        checkpoint(model, x, use_reentrant=True).square().sum().backward()
        torch.autograd.grad(model(x).square().sum(), [model[2].weight])
        model(x).square().sum().backward(inputs=[model[0].bias])
    gradients = [(name, step) for kind, name, step in Stored().taken() if kind == "gradient"]
    first = [(it, 0) for it in ("", "0.bias", "0.weight", "2.bias", "2.weight")]
    assert gradients == [*first, ("2.weight", 1), ("0.bias", 2)]


@pytest.mark.parametrize("way", ["wrapper", "module", "module within", "forward", "function"])
def test_a_compiled_model_has_returned_results(way):
    torch._dynamo.reset()
    model = run = Decoder()
    if way == "wrapper":
        run = torch.compile(model, backend="eager")
    elif way == "module":
        model.compile(backend="eager")
    elif way == "forward":
        model.forward = torch.compile(model.forward, backend="eager")
    elif way == "function":
        run = torch.compile(lambda *given: model(*given).logits.cpu(), backend="eager")
    compiled_call = model._compiled_call_impl
    with recording(None if way == "module within" else model), torch.no_grad():
        if way == "module within":
            model.compile(backend="eager")
        run(torch.tensor([1, 2]), Cache())
    stored = Stored()
    names = ["0", "1"] if way == "function" else ["logits"]
    assert stored.taken() == [("returned", it, 0) for it in names]
    assert [2, 50] in [it["type"]["shape"] for it in stored.tensors("returned")]
    assert way == "module within" or model._compiled_call_impl is compiled_call


def test_a_read_between_two_graphs_is_a_result_and_the_first_graph_is_not():
    def branch(x):
        y = x.sin()
        return y.cos() if y.sum() > 0 else y

    with recording():
        torch.compile(branch, backend="eager")(torch.ones(2))
    assert [it[:2] for it in Stored().taken()] == [("read", "bool"), ("returned", "")]


@pytest.mark.filterwarnings("ignore:.*fell back to module hooks", "ignore:.*is_autocast_cpu")
def test_module_hooks_give_results_too(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("1.12.1"))
    model, x = two_layers(), torch.ones(3, 4)
    with recording(model), torch.no_grad():
        model(x)[0].tolist()
    assert Stored().taken() == [("returned", "", 0), ("read", "tolist", 0)]


def test_results_outlast_an_error():
    model = two_layers()
    with pytest.raises(KeyError), recording(model):
        model(torch.ones(3, 4))
        raise KeyError
    assert Stored().taken() == [("returned", "", 0)]


@pytest.mark.parametrize("device", DEVICES)
def test_a_random_call_has_the_hash_of_its_generator(device, program):
    own = torch.Generator(device)
    weights = torch.rand(9, device=device)
    with recording():
        for seed, scale in [(1, 1), (1, 2), (2, 1)]:
            torch.manual_seed(seed)
            torch.multinomial(weights**scale, 1)
        torch.multinomial(weights, 1)
        torch.multinomial(weights, 1, generator=own.manual_seed(1))
    layers = [it for it in Stored().graph["layers"] if it["call"] == "aten::multinomial"]
    first, same, other, later, given = (
        json.loads(it["framework"]["arguments"])["generator"] for it in layers
    )
    assert first == same == given and len({first, other, later}) == 3
    assert program.replay("b.h5")["verdict"] in ("identical", "rounding")
