"""firstdiff.compare, firstdiff.check and firstdiff.open."""

import json
import pickle
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import torch
from planted_faults import Planted
from safetensors.torch import save_file
from torch import nn

import firstdiff

RELEASED = Path(__file__).parents[1] / "cli" / "bundles"
X = torch.linspace(-1, 1, 96).reshape(3, 32)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(32, 64), nn.LayerNorm(64), nn.Linear(64, 48))


def record(path, **options):
    model = make_model()
    with firstdiff.record(path, model, quiet=True, **options), torch.no_grad():
        return model(X)


def record_fault(path):
    with Planted("addmm", lambda result: result[1, 2].add_(1)):
        record(path)


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = {}
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] = dict(attrs)


def test_a_report_has_the_keys_text_and_exit_code_of_the_command():
    record("a.h5")
    record_fault("b.h5")
    report = firstdiff.compare("a.h5", Path("b.h5"), json="r.json", markdown="r.md")
    assert (report.verdict, report.exit_code, report.passed) == ("wrong", 1, False)
    assert not report
    assert report.first_divergence.layer == report["first_divergence"]["layer"] == "0/addmm"
    assert report.layers[0].replay.first_failures[0].index == [1, 2]
    assert report == json.loads(Path("r.json").read_text()) == json.loads(json.dumps(report))
    assert "0/addmm" in Path("r.md").read_text()
    command = [sys.executable, "-m", "firstdiff", "compare", "a.h5", "b.h5"]
    assert str(report) == subprocess.run(command, capture_output=True, text=True).stdout
    assert str(pickle.loads(pickle.dumps(report))) == str(report)
    with pytest.raises(AttributeError, match=r"no key 'verdct'.*verdict"):
        _ = report.verdct
    same = firstdiff.compare("a.h5", "a.h5")
    assert same
    assert (same.verdict, same.exit_code, same.first_divergence) == ("identical", 0, None)


def test_one_bundle_is_replayed_under_this_python(monkeypatch):
    record_fault("b.h5")
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("FIRSTDIFF_PYTHON", raising=False)
    report = firstdiff.compare("b.h5", device="cpu", judge="replay")
    assert report.passed
    assert report.layers[0].replay.library == "PyTorch"


def test_check_takes_options():
    record_fault("b.h5")
    report = firstdiff.check("b.h5", device="cpu", explain="0/addmm")
    assert (report.verdict, report.first_divergence.side) == ("wrong", "capture")
    assert "Explanation of layer 1" in str(report)
    assert firstdiff.check("b.h5", device="cpu", atol=2, rtol=0).passed
    record("part.h5", include=["0", "missing"])
    unjudged = firstdiff.check("part.h5", device="cpu")
    assert (unjudged.verdict, unjudged.exit_code, unjudged.passed) == ("incomplete", 125, False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: firstdiff.compare("a.h5", "missing.h5"), r"missing\.h5"),
        (lambda: firstdiff.compare("a.h5", ""), "empty"),
        (lambda: firstdiff.compare("a.h5", "a.h5", fail_on="all"), "precision"),
        (lambda: firstdiff.compare("a.h5", "a.h5", json="a.h5"), r"a\.h5"),
        (lambda: firstdiff.check("a.h5", device=""), "device is empty"),
        (lambda: firstdiff.open(__file__), "bundle"),
    ],
)
def test_bad_input_raises_the_programs_message(call, message):
    shutil.copy(RELEASED / "v2_full.h5", "a.h5")
    with pytest.raises(firstdiff.Error, match=message):
        call()


@pytest.mark.parametrize("name", ["--json", "-", "++", "check", "[a,b]", "a b;$(c)'\né\udcff"])
def test_a_path_is_only_a_path(name):
    shutil.copy(RELEASED / "v2_pytorch.h5", name)
    assert firstdiff.compare(name, name, weights=name).verdict == "identical"
    assert firstdiff.open(name)["0/addmm"].operands["mat2"].shape == (4, 3)


def test_a_notebook_gets_the_page_in_a_sandbox(monkeypatch):
    model = nn.ModuleDict({'"></iframe><script>': nn.Linear(32, 2)})
    with firstdiff.record("a.h5", model, quiet=True):
        next(iter(model.values()))(X)
    report = firstdiff.compare("a.h5", "a.h5")
    firstdiff.compare("a.h5", "a.h5", html="page.html")
    page = Path("page.html").read_text()
    monkeypatch.chdir("/")
    tags = Tags(report._repr_html_()).tags
    assert set(tags) == {"div", "iframe", "details", "summary", "pre"}
    assert (tags["iframe"]["sandbox"], tags["iframe"]["srcdoc"]) == ("allow-scripts", page)


def test_a_replaced_bundle_is_not_taken_for_the_old_one():
    record("a.h5")
    lazy, eager = (firstdiff.check("a.h5", device="cpu", html=it) for it in (False, True))
    layer = firstdiff.open("a.h5")["0/addmm"]
    record("a.h5", force=True)
    assert "iframe" in Tags(eager._repr_html_()).tags
    assert "iframe" not in Tags(lazy._repr_html_()).tags
    assert "a.h5 has been replaced" in lazy._repr_html_()
    with pytest.raises(firstdiff.Error, match="has been replaced"):
        layer.outputs[0]


def test_a_layer_has_the_operands_and_outputs_of_its_call():
    result, model = record("a.h5"), make_model()
    with firstdiff.open("a.h5") as bundle:
        assert list(bundle) == [it.layer for it in firstdiff.check("a.h5", device="cpu").layers]
        assert len(bundle) == len(list(bundle))
        assert "0/addmm" in bundle
        assert bundle.get("0/addm") is None
        layer = bundle["0/addmm"]
        assert (layer.call, layer.module, layer.step) == ("aten::addmm", "0", 0)
        bias, x, weight = layer.operands
        for found, given in [(bias, model[0].bias), (x, X), (weight, model[0].weight.T)]:
            np.testing.assert_array_equal(found, given.detach().numpy(), strict=True)
        np.testing.assert_array_equal(layer.operands["mat2"], weight)
        assert "float32 [32, 64]" in repr(layer)
        assert bundle["1/native_layer_norm"].arguments["eps"] == 1e-5
        np.testing.assert_array_equal(bundle["2/addmm"].outputs[0], result.numpy())
        np.testing.assert_array_equal(bundle.outputs[-1], result.numpy())
        np.testing.assert_array_equal(bundle.sources["2.bias"], model[2].bias.detach().numpy())
        with pytest.raises(KeyError, match="no layer '0/admm'; near names are '0/addmm'"):
            bundle["0/admm"]
        with pytest.raises(firstdiff.Error, match=r"no tensor 'mat3'.*'mat2'"):
            layer.operands["mat3"]
    with pytest.raises(firstdiff.Error, match="closed"):
        layer.outputs[0]


def test_tensors_keep_their_dtypes_and_the_values_of_their_time():
    dtypes = [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e8m0fnu, torch.bool]
    pairs = torch.arange(6, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    cache, row = torch.rand(256, 128), torch.ones(128)
    before = cache.clone()
    with firstdiff.record("a.h5", quiet=True):
        casts = [X.abs().to(it) for it in dtypes]
        pairs.clone()
        cache.index_put_((torch.tensor([3]),), row)  # The bundle stores this as a patch.
        cache[5:7].mul_(2)
        joined = torch.cat([cache[2:6, ::2], cache[4:8, 1::2]])
    bundle = firstdiff.open("a.h5", framework="torch")
    layers = [it for it in bundle.values() if it.call == "aten::_to_copy"]
    for layer, cast in zip(layers, casts, strict=True):
        found = layer.outputs[0]
        assert found.dtype == cast.dtype
        assert torch.equal(found.view(torch.uint8), cast.view(torch.uint8))
    assert bundle["clone"].outputs[0].dtype == pairs.dtype
    assert torch.equal(bundle["clone"].outputs[0].view(torch.uint8), pairs.view(torch.uint8))
    assert torch.equal(bundle["index_put_"].operands["self"], before)
    before[3] = 1
    assert torch.equal(bundle["index_put_"].outputs[0], before)
    assert torch.equal(bundle["cat"].operands["tensors[1]"], joined[4:])
    assert torch.equal(torch.cat(bundle["cat"].operands[:]), joined)


def test_values_that_were_left_out_are_an_error():
    model = make_model()
    save_file(model.state_dict(), "w.safetensors")
    record("digest.h5", keep="digest")
    record("bare.h5", weights="w.safetensors")
    with pytest.raises(firstdiff.Error, match="digest bundle"):
        bundle = firstdiff.open(RELEASED / "v2_digest.h5")
        next(iter(bundle.values())).outputs[0]
    with pytest.raises(firstdiff.Error, match=r"without '2\.weight'"):
        firstdiff.open("bare.h5")["2/addmm"].operands["mat2"]
    for bundle in (firstdiff.open("digest.h5"), firstdiff.open("bare.h5", weights="w.safetensors")):
        found = bundle["2/addmm"].operands["mat2"]
        np.testing.assert_array_equal(found, model[2].weight.detach().T.numpy())


def test_a_view_needs_only_the_values_that_it_shows():
    model = make_model()
    save_file(model.state_dict(), "w.safetensors")
    with firstdiff.record("a.h5", model, weights="w.safetensors", quiet=True), torch.no_grad():
        result = model(X)
        result[1:].neg()
    np.testing.assert_array_equal(firstdiff.open("a.h5")["neg"].operands[0], result[1:].numpy())


@pytest.mark.parametrize("name", ["v1_full.h5", "v1_packed.zip", "v1_pytorch.h5", "v2_packed.zip"])
def test_released_bundles_open(name):
    layers = list(firstdiff.open(RELEASED / name).values())
    for layer in (layers[0], layers[-1]):
        for values in (layer.operands, layer.outputs):
            shapes = [it and tuple(it["shape"]) for it in values.info]
            assert [None if it is None else it.shape for it in values] == shapes
        assert len(layer.outputs) > 0


def test_only_values_need_another_package():
    script = """if True:
        import sys, firstdiff
        assert [it for it in sys.modules if "firstdiff" in it] == ["firstdiff"]
        from firstdiff import *
        assert open.__module__ != firstdiff.open.__module__
        print(firstdiff.compare(sys.argv[1], sys.argv[1]), *firstdiff.open(sys.argv[1]).values())
        assert not {"torch", "numpy", "pytest", "h5py"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, RELEASED / "v2_pytorch.h5"], check=True)
