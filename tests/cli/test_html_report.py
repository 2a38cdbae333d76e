"""--html, in headless Chromium."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from browser import Browser, find_chromium
from model_tools import PROGRAM, ROOT

pytestmark = pytest.mark.slow

CONV = {
    "inputs": {"x": "4x2x40x40"},
    "layers": [
        {"name": "conv", "op": "conv", "pads": 1, "weights": {"weight": "16x2x3x3", "bias": "16"}},
        {"name": "pool", "op": "global_avg_pool"},
    ],
}
POSITION = 70001
INDEX = str([int(i) for i in np.unravel_index(POSITION, (4, 16, 40, 40))])
ELEMENT = f"element conv {POSITION}"
FAILING_CELLS = "#map .fail0, #map .fail1, #map .fail2"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    program = find_chromium()
    if program is None:
        pytest.skip("there is no chromium on the path, so the HTML report is not tested")
    browser = Browser(program, tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def page(chromium, firstdiff):
    """Runs a command with --html, and opens the page."""

    def run(*arguments, **options):
        firstdiff.run(*arguments, "--html", "r.html", **options)
        chromium.open(firstdiff.folder / "r.html")
        assert chromium.complaints() == []
        return chromium

    yield run
    assert chromium.complaints() == []


def saved(firstdiff, model):
    (firstdiff.folder / "m.json").write_text(json.dumps(model))
    return "m.json"


def captured(firstdiff, model, *arguments, name="b.h5", **options):
    return firstdiff.capture(name, *arguments, model=saved(firstdiff, model), **options)


def focus_row(browser):
    return dict(zip(browser.each("#values th"), browser.each("#values .focus td"), strict=True))


def histogram_total(browser):
    titles = browser.each("#histogram .bar title")
    return sum(int(title.split(": ")[1].split()[0].replace(",", "")) for title in titles)


def choose(browser, number):
    browser.click(f"#row{number - 1}")
    return browser.text("#layer")


@pytest.mark.parametrize("way", ["replay", "digest", "two bundles", "check", "capture"])
def test_one_bad_element_is_on_the_map(firstdiff, page, way):
    if way == "capture":
        command = ("capture", saved(firstdiff, CONV), "-o", "b.h5")
    elif way == "check":
        command = ("check", captured(firstdiff, CONV, fault=ELEMENT))
    else:
        keep = "digest" if way == "digest" else "full"
        command = ("compare", captured(firstdiff, CONV, "--keep", keep))
        if way == "two bundles":
            command += (captured(firstdiff, CONV, name="c.h5", fault=ELEMENT),)
    browser = page(*command, fault=ELEMENT, status=0 if way == "capture" else 1)

    assert browser.text("h1").startswith("Verdict: wrong")
    assert "1 of 102,400 elements, all of them checked" in browser.text("#coverage")
    assert "sizes of the errors are sampled" in browser.text("#coverage")
    # 64 x 1600 elements are in 32 x 64 cells.
    cell = POSITION // 1600 // 2 * 64 + POSITION % 1600 // 25
    place = "[...node.parentNode.children].indexOf(node)"
    assert browser.each(FAILING_CELLS, place) == [cell]
    assert histogram_total(browser) == 102400

    row = focus_row(browser)
    wrong = row["replay" if command[0] == "compare" else "capture"]
    assert row["Element"] == INDEX
    assert float(wrong.removesuffix(" ✗")) > float(row["float64"]) + 0.9
    assert len(browser.each("#values .out")) == 1
    if way == "digest":
        assert row["capture"] == "unknown"
        assert "No map of the capture" in browser.text("#layer")
        assert "at least" in browser.text("#sides")
    elif command[0] == "compare":
        assert abs(float(row["capture"]) - float(row["float64"])) <= float(row["allowed"])
        browser.click("#view-capture")
        assert browser.each(FAILING_CELLS) == []
        browser.click("#view-difference")
        assert browser.each("#map .cell:not(.level0)", place) == [cell]
        assert histogram_total(browser) == 102400


def test_a_fault_of_the_capture_is_drawn_on_that_side(firstdiff, page):
    browser = page("compare", captured(firstdiff, CONV, fault="half_nan conv 5"), status=1)
    assert browser.text("[aria-pressed=true]") == "Capture against float64"
    assert "nan ✗" in browser.each("#values td:nth-child(2)")
    assert browser.each("#values td:nth-child(3).out") == []
    assert len(browser.each(FAILING_CELLS)) == 32 * 64


def test_what_did_not_run_is_not_drawn_as_right(firstdiff, page):
    bundle = captured(firstdiff, CONV)
    browser = page("compare", bundle, fault="abort pool", status=1)
    assert "crashed" in browser.text("#layer h2")
    assert browser.text("#no-detail") == "There are no values to show."
    choose(browser, 1)
    assert "0 of 102,400" in browser.text("#coverage")

    page("compare", bundle, "--judge", "replay", fault="no_stack", status=125)
    assert browser.each("header", "node.className") == ["card incomplete"]
    assert browser.each("#chart .replay", "node.getAttribute('d')") == ["", ""]
    assert "not judged" in browser.text("#sides")


def test_a_map_of_a_good_run_does_not_acquit_an_unstable_layer(firstdiff, page):
    bundle = captured(firstdiff, CONV)
    browser = page("compare", bundle, "--repeat", "3", fault="sometimes conv 2", status=1)
    assert "unstable" in browser.text("#layer h2")
    assert "does not rest on this map" in browser.text(".caution")
    assert focus_row(browser)["replay"].endswith("✗")


def test_scalars_integers_and_empty_tensors(firstdiff, page):
    model = {
        "inputs": {
            "one": {"shape": []},
            "none": {"shape": [0, 3]},
            "whole": {"shape": "5", "dtype": "int32", "integers": [1, 9]},
            "odd": {"values": ["nan", "inf", 1]},
        },
        "layers": [
            {"name": "scalar", "op": "tanh", "inputs": ["one"]},
            {"name": "empty", "op": "relu", "inputs": ["none"]},
            {"name": "integers", "op": "add", "inputs": ["whole", "whole"]},
            {"name": "nonfinite", "op": "add", "inputs": ["odd", "odd"]},
        ],
    }
    browser = page("compare", captured(firstdiff, model), fault="element integers 3", status=1)
    assert focus_row(browser)["Element"] == "[3]"
    assert (len(browser.each(FAILING_CELLS)), histogram_total(browser)) == (1, 5)
    assert "Nothing is sampled" in choose(browser, 1)
    assert len(browser.each("#map .cell")) == 1
    assert "no elements" in choose(browser, 2)
    choose(browser, 4)
    assert browser.each("#values td:nth-child(3)") == ["nan", "inf", "2"]
    assert browser.each(FAILING_CELLS) == []


def test_only_so_many_failing_layers_are_detailed(firstdiff, page):
    model = {"inputs": {"x": "64"}, "layers": [{"op": "tanh"}] * 30}
    browser = page("check", captured(firstdiff, model), "--rtol", "1e-12", "--atol", "0", status=1)
    browser.open(firstdiff.folder / "r.html", "#layer=24")
    assert browser.each(FAILING_CELLS) != []
    browser.press("n")
    assert "only the first 24 failing layers" in browser.text("#no-detail")


def test_5000_layers_by_click_key_and_search(firstdiff, page):
    layers = [{"name": f"step{i + 1}", "op": "tanh"} for i in range(5000)]
    bundle = captured(firstdiff, {"inputs": {"x": "4"}, "layers": layers}, "--keep", "digest")
    browser = page("compare", bundle, fault="element step3000 1", status=1)
    assert (firstdiff.folder / "r.html").stat().st_size < 3e6
    assert browser.value("document.querySelectorAll('*').length") < 1000

    def chosen():
        assert browser.text(".row[aria-selected=true] .name") == browser.text("#layer h2 .name")
        return int(browser.text("#layer h2 .name").removeprefix("step"))

    assert chosen() == 3000
    browser.press("ArrowRight")
    assert chosen() == 3001
    browser.click("#chart svg", across=0.2)
    assert 500 < chosen() < 1000
    browser.press("n")
    assert chosen() == 3000
    browser.press("/")
    browser.type("step499")
    assert (chosen(), browser.text("#matches")) == (499, "11 of 5,000 layers")
    browser.press("ArrowDown")
    assert chosen() == 4990
    browser.click("#row4998")
    assert (chosen(), browser.value("location.hash")) == (4999, "#layer=4999")
    browser.click("#chart .failed", across=2)  # Beside it, by some ten layers.
    assert browser.text("#layer h2 .name") == "step3000"


def test_the_difference_is_plotted_only_if_there_is_one(firstdiff, page):
    layers = [{"name": f"exp{i + 1}", "op": "exp"} for i in range(4)]
    bundle = captured(firstdiff, {"inputs": {"x": {"values": [-3, -2]}}, "layers": layers})
    browser = page("compare", bundle)
    assert browser.each("#growth-card", "node.hidden") == [True]

    page("compare", bundle, "--chained", fault="element exp3 1", status=1)
    assert browser.each("#growth-card", "node.hidden") == [False]
    boxes = browser.each("#growth .marks", "node.getBoundingClientRect().toJSON()")
    same, differing, failed = boxes
    assert same["right"] < failed["left"] < differing["left"]
    assert max(failed["bottom"], differing["bottom"]) < same["top"]
    assert browser.each("#growth .landmark") == ["first divergence"]
    browser.click("#growth .same", across=0)
    assert browser.text("#growth-readout") == "Layer 1, exp1: equal bits"
    browser.click("#growth .differing")
    assert browser.text("#layer h2 .name") == "exp4"
    assert re.fullmatch(
        r"Layer 4, exp4: differs by 0\.\d+ of the norm", browser.text("#growth-readout")
    )

    page("compare", captured(firstdiff, CONV, name="c.h5"), fault="half_nan conv 5", status=1)
    assert browser.text("#growth-readout").endswith("NaN or infinite on one side only")


PROGRAMS = """
import torch, firstdiff

class Head(torch.nn.Linear):
    def forward(self, x):
        if self.factor is None:
            return super().forward(x)
        return x @ self.weight.T * self.factor + self.bias

for name, dtype, factor in [("a", "float", None), ("b", "bfloat16", 1), ("c", "float", 3)]:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(90, 32), torch.nn.Tanh(), Head(32, 90))
    model[2].factor = factor
    model[2].bias.data += 300  # Here bfloat16 cannot tell the best logits apart.
    model.to(getattr(torch, dtype))
    token = torch.tensor([1])
    with torch.no_grad(), firstdiff.record(name + ".h5", model):
        for _ in range(6):
            token = model(token).argmax(-1)
        token.item()
"""


def test_two_programs(firstdiff, page):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "FIRSTDIFF": str(PROGRAM)}
    subprocess.run(
        [sys.executable, "-c", PROGRAMS], cwd=firstdiff.folder, env=environment, check=True
    )
    browser = page("compare", "a.h5", "b.h5")
    assert browser.text("#answer") in firstdiff.run("compare", "a.h5", "b.h5").splitlines()
    assert browser.each("#growth .landmark") == ["first changed decision"]
    assert browser.text("#layer h2 .name").startswith("argmax")
    assert "step 5" in browser.each("#growth text")
    assert "Not paired" in browser.text("#unpaired summary")

    browser.value('byId("filter").value = "unpaired"; byId("filter").onchange()')
    assert set(browser.each(".row .key", "node.className")) == {"key capture", "key replay"}
    browser.click(".row:has(.replay)")
    assert browser.each("#sides td:first-child") == ["replay"]
    assert browser.text("#growth-readout").endswith("in step 0: only in the replay")
    assert "capture" not in browser.text("#chart-readout")
    assert browser.value("layers.forEach((_, index) => new LayerPanel().show(index))") is None

    page("compare", "a.h5", "c.h5", status=1)
    assert browser.text("#answer").endswith("in module 2.")
    assert browser.each("#growth .landmark")[0] == "first divergence"


def test_names_stay_text_in_the_dark_and_on_a_phone(firstdiff, page):
    names = ["</script><script>window.ran=1</script><!--", "<img src=x>\u202e\x1b", "w" * 9000]
    model = {"inputs": {"x": "4"}, "layers": [{"name": name, "op": "tanh"} for name in names]}
    browser = page("compare", captured(firstdiff, model), fault=f"negate {names[0]}", status=1)
    shown = browser.each(".row .name")
    assert shown[:2] == [names[0], "<img src=x>\\u202e\\x1b"]
    assert len(shown[2]) <= 200
    assert names[0] in browser.text("header")
    assert browser.value("[window.ran, document.images.length]") == [None, 0]

    colour = "getComputedStyle(document.body).backgroundColor"
    light = browser.value(colour)
    browser.open(firstdiff.folder / "r.html", "#layer=3", width=360, scheme="dark")
    assert browser.value(colour) != light
    assert browser.value("document.documentElement.scrollWidth") <= 360
