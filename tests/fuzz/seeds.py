"""Writes small valid inputs for each parser: seeds.py PROGRAM FOLDER."""

import io
import json
import struct
import subprocess
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  (It teaches h5py zstd.)
import numpy as np
import safetensors.numpy
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

ROOT = Path(__file__).resolve().parents[2]
RELEASED = sorted((ROOT / "tests/cli/bundles").glob("*.h5"))
ARRAYS = {
    "a": np.arange(6, dtype="f4").reshape(2, 3),
    "b": np.array(True),
    "c": np.zeros((0, 2), "i8"),
}


def written(save, *arguments, **arrays):
    file = io.BytesIO()
    save(file, *arguments, **arrays)
    return file.getvalue()


def zips():
    for limit in (zipfile.ZIP64_LIMIT, 10):
        zipfile.ZIP64_LIMIT = limit
        yield from (written(save, **ARRAYS) for save in (np.savez, np.savez_compressed))


def chunks():
    with h5py.File(RELEASED[0]) as file:
        for dataset in file["tensors"].values():
            shift = dataset.id.get_type().get_size().bit_length() - 1
            yield struct.pack("<BH", shift, len(dataset)) + dataset.id.read_direct_chunk((0,))[1]


def node_tests():
    """One of ONNX's tests for each operator and set of attributes, with small inputs built in."""
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    models = {}
    for case in cases:
        graph = case.model.graph
        for declared, values in zip(graph.input[1:], case.data_sets[0][0][1:], strict=False):
            if isinstance(values, np.ndarray | np.generic) and values.size <= 8:
                graph.initializer.append(numpy_helper.from_array(np.array(values), declared.name))
        if len(graph.node) == 1 and case.model.ByteSize() < 2000:
            node = graph.node[0]
            kind = (node.op_type, len(node.input), *(each.name for each in node.attribute))
            models.setdefault(kind, case.model.SerializeToString())
    return models.values()


def manifest_of(bundle):
    with h5py.File(bundle) as file:
        return file["manifest"][:].tobytes()


def captured(program, models):
    """Each model that the program takes, with its manifest."""
    with tempfile.TemporaryDirectory() as folder:
        source, bundle = Path(folder, "model.onnx"), Path(folder, "b.h5")
        for model in models:
            source.write_bytes(model)
            command = [program, "capture", source, "-o", bundle, "--force", "--device", "cpu"]
            if subprocess.run(command, capture_output=True, check=False).returncode == 0:
                yield model, manifest_of(bundle)


def single_layers(manifest):
    """Each layer as a JSON model."""
    graph = json.loads(manifest)["recording"]["graph"]
    for layer in graph["layers"]:
        own = layer["inputs"][: (layer.get("framework") or {}).get("own_inputs")]
        inputs = {f"t{i}": {**graph["tensors"][i]["type"], "constant": 1} for i in own if i >= 0}
        names = [f"t{i}" if i >= 0 else None for i in own]
        attributes = {key: next(iter(kinds.values())) for key, kinds in layer["attributes"].items()}
        layers = [{"op": layer["op"], "inputs": names, **attributes}]
        yield json.dumps({"inputs": inputs, "layers": layers}).encode()


def main(program, folder):
    models, manifests = zip(*captured(program, node_tests()), strict=True)
    manifests += tuple(map(manifest_of, RELEASED))
    samples = [*ROOT.glob("samples/*.json"), ROOT / "tests/cli/bundles/model.json"]
    layers = [model for manifest in manifests for model in single_layers(manifest)]
    odd = np.asfortranarray(ARRAYS["a"].astype(">f8"))
    seeds = {
        "npy": [written(np.save, array) for array in (*ARRAYS.values(), odd)],
        "safetensors": [safetensors.numpy.save(ARRAYS, {"format": "np"})],
        "zip": zips(),
        "chunk": chunks(),
        "manifest": manifests,
        "json": [path.read_bytes() for path in samples] + layers,
        "onnx": models,
    }
    for parser, inputs in seeds.items():
        (folder / parser).mkdir(parents=True, exist_ok=True)
        for index, contents in enumerate(inputs):
            (folder / parser / str(index)).write_bytes(contents)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
