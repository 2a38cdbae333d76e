"""Array files as NumPy and safetensors really write them."""

import json
import zipfile

import numpy as np
import pytest
from model_tools import capture, extract
from safetensors.numpy import save_file

DTYPES = ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]
VALUES = np.random.default_rng(0).integers(0, 100, (2, 3, 1, 4))
PLAIN = {f"/block/{np.dtype(code).name}:0": VALUES.astype(code) for code in DTYPES}
ODD = {
    "fortran": np.asfortranarray(VALUES.astype("f4")),
    "big_endian_fortran": np.asfortranarray(VALUES.astype(">f8")),
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 3), "f4"),
}


def save_folder(path, arrays):
    path.mkdir()
    for name, array in arrays.items():
        np.save(path / f"{name}.npy", array)


@pytest.mark.parametrize(
    ("file", "write", "arrays"),
    [
        ("a.npz", lambda path, arrays: np.savez(path, **arrays), PLAIN | ODD),
        ("a.npz", lambda path, arrays: np.savez_compressed(path, **arrays), PLAIN | ODD),
        ("a.safetensors", lambda path, arrays: save_file(arrays, path), PLAIN),
        ("folder", save_folder, ODD),
    ],
    ids=["stored", "compressed", "safetensors", "folder"],
)
def test_values_arrive_unchanged(tmp_path, monkeypatch, file, write, arrays):
    # Entries above this size get zip64 fields, as those above 2 GiB always do.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 200)
    write(tmp_path / file, arrays)
    model = {
        "inputs": {name: {"file": file} for name in arrays},
        "layers": [{"name": name, "op": "copy", "inputs": name} for name in arrays],
    }
    (tmp_path / "model.json").write_text(json.dumps(model))
    capture(tmp_path / "model.json", tmp_path / "b.h5")
    for name, array in arrays.items():
        expected = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(
            extract(tmp_path / "b.h5", f"{name}_out"), expected, strict=True
        )
