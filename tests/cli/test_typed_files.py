"""Models, inputs, shapes and paths as people really save and type them."""

import json

import numpy as np
import pytest
from model_tools import extract

pytestmark = pytest.mark.slow

VALUES = np.arange(-12, 12).reshape(2, 3, 4) / 7
MODEL = {"inputs": {"x": "2x3x4"}, "layers": [{"name": "y", "op": "relu"}]}


def test_a_windows_model_and_a_foreign_array_in_an_accented_folder(firstdiff):
    folder = firstdiff.folder / "Mes modèles (2)"
    folder.mkdir()
    lines = ["\ufeff// Don't \"quote [this", "/* or [this */", json.dumps(MODEL, indent=1)]
    (folder / "réseau 1.json").write_text("\n".join(lines), encoding="utf-8", newline="\r\n")
    np.save(folder / "entrée=1.npy", np.asfortranarray(VALUES.astype(">f8")))
    bundle = folder / "résultat final.h5"

    given = f"x={folder / 'entrée=1.npy'}"
    firstdiff.capture(bundle, "--input", given, model=folder / "réseau 1.json")
    report = firstdiff.report("compare", bundle)
    assert report["verdict"] == "identical"
    assert "'x' was converted from its file's float64 to float32" in firstdiff.run(
        "inspect", bundle
    )
    expected = np.maximum(VALUES, 0).astype("f4")
    np.testing.assert_array_equal(extract(bundle, "y_out"), expected, strict=True)


@pytest.mark.parametrize("typed", ["5x1x2", "5,1,2", "(5, 1, 2)"])
def test_a_shape_in_any_spelling(firstdiff, typed):
    (firstdiff.folder / "m.json").write_text(json.dumps(MODEL))
    firstdiff.capture("b.h5", "--shape", f"x={typed}", model="m.json")
    assert extract(firstdiff.folder / "b.h5", "y_out").shape == (5, 1, 2)


def test_a_folder_of_arrays_that_a_mac_copied(firstdiff):
    (firstdiff.folder / "m.json").write_text(json.dumps(MODEL))
    (firstdiff.folder / "arrays").mkdir()
    np.save(firstdiff.folder / "arrays/x.npy", VALUES.astype("f4"))
    (firstdiff.folder / "arrays/._x.npy").write_bytes(b"\0\5\26\7\0\2\0\0Mac OS X        ")
    firstdiff.capture("b.h5", "--input", "x=arrays", model="m.json")
    np.testing.assert_array_equal(extract(firstdiff.folder / "b.h5", "x"), VALUES.astype("f4"))


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("", "m.json is empty"),
        ('{"layers": [{"op": "relu"},\n]}', "Remove the comma"),
        (json.dumps({"min": np.nan}), 'Write "nan"'),
        (json.dumps({"min": -np.inf}), 'or "-inf", with the quotes'),
    ],
)
def test_slips_in_json_are_named(firstdiff, contents, words):
    (firstdiff.folder / "m.json").write_text(contents)
    assert words in firstdiff.run("capture", "m.json", "-o", "b.h5", status=2)
