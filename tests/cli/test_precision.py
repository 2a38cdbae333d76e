"""--precision on layers that write statistics or name a dtype."""

import json

import pytest
from model_tools import extract


def layer(op, inputs, outputs, **attributes):
    return {"op": op, "inputs": inputs.split(), "outputs": outputs.split(), **attributes}


NORM = layer("layer_norm", "x", "y mean rstd", statistics=1, statistics_dtype="float32")
LAYERS = [
    NORM,
    layer("layer_norm_backward", "y x mean rstd w", "dx dw db", parameter_dtype="float32"),
    layer("batch_norm_training", "x", "z batch_mean batch_rstd"),
    layer("attention", "x y z", "a logsumexp", logsumexp=1),
    layer("cast", "rstd", "narrowed", to="float32"),
    layer("mul", "a narrowed", "product"),
    layer("cast", "product", "whole", to="int32"),
]


def write_model(firstdiff, layers):
    path = firstdiff.folder / "model.json"
    path.write_text(json.dumps({"inputs": {"x": "1x2x4x8", "w": "8"}, "layers": layers}))
    return path


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_converted_statistics_are_rounding(firstdiff, precision):
    model = write_model(firstdiff, LAYERS[:-1])
    full = firstdiff.capture("a.h5", model=model)
    half = firstdiff.capture("b.h5", "--precision", precision, model=model)
    for arguments in (
        [full, half],
        [full, "--precision", precision],
        [half, "--precision", "fp32"],
    ):
        assert firstdiff.report("compare", *arguments)["verdict"] == "rounding"
    assert firstdiff.report("compare", half, "--precision", precision)["verdict"] == "identical"


def test_only_statistics_stay_float32(firstdiff):
    model = write_model(firstdiff, LAYERS)
    bundle = firstdiff.folder / firstdiff.capture("a.h5", "--precision", "fp16", model=model)
    expected = {"f4": "mean batch_rstd logsumexp", "f2": "y dw narrowed", "i4": "whole"}
    for dtype, names in expected.items():
        for name in names.split():
            assert extract(bundle, name).dtype == dtype, name


def test_a_model_that_cannot_be_converted_is_an_error(firstdiff):
    model = write_model(firstdiff, [NORM, layer("sub", "x mean", "centred", name="centre")])
    bundle = firstdiff.capture("a.h5", model=model)
    for command in (["capture", model, "-o", "b.h5"], ["compare", bundle]):
        message = firstdiff.run(*command, "--precision", "fp16", status=2)
        assert "--precision fp16 cannot convert this model: layer 'centre'" in message
        assert "stay float32" in message
