"""ONNX's own node tests: firstdiff must compute their outputs, and its referee must accept them."""

import json
import os
import re
import shutil
import subprocess
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import h5py
import hdf5plugin  # noqa: F401  (It teaches h5py zstd.)
import numpy as np
import onnx
import pytest
from model_tools import PROGRAM, ROOT, capture, extract, input_options, run
from onnx import TensorProto, compose, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx_tools import save

FLOOR = 1580

# Cases share a model, since starting the program costs more than most of them do.
BATCH = 100

DTYPES = {
    getattr(TensorProto, name)
    for name in ["DOUBLE", "FLOAT", "FLOAT16", "BFLOAT16", "BOOL"]
    + [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
}

# Their expected values come from NumPy's generator.
RANDOM = {f"test_training_dropout{kind}" for kind in ("", "_mask", "_default", "_default_mask")}
RANDOM |= {
    f"test_bernoulli{kind}{form}" for kind in ("", "_double", "_seed") for form in ("", "_expanded")
}

# The expected values are typed in to four digits. They match, but the referee calls them wrong.
TYPED_IN = re.compile(r"averagepool_2d_ceil_last_window_starts_on_pad")

# It also divides by the taps that ceil_mode lets hang over the edge: one of 5 in the last window of
# each axis. ONNX Runtime and PyTorch do not, and following ONNX would call them wrong.
COUNTS_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def without_overhang(averages):
    factor = np.append(np.ones(averages.shape[-1] - 1), 5 / 4)
    return (averages * np.einsum("i,j,k", factor, factor, factor)).astype(averages.dtype)


def absolute_tolerance(case, given):
    """The case's own, unless its expected values were rounded at other points than the graph's."""
    if re.search(r"logsoftmax_small_log_probability_.*expanded", case.name):
        # They are log(1 + tiny), worked out exactly. The graph stores 1 + tiny in its dtype.
        return np.finfo(given["x"].dtype).eps / 2
    if case.name.startswith("test_attention_4d_causal_fp16"):
        # NumPy made them in float16 steps. Each side may round its weights and its result, and each
        # of those four roundings can move a weighted mean of V by one roundoff of V.
        return 4 * 2.0**-11 * float(np.abs(given["V"]).max())
    if case.name.startswith("test_dft_inverse"):
        # An FFT in float32 made them, and left its rounding where the result is 0.
        return 2.0**-24 * float(np.abs(given["x"]).max())
    return case.atol


def documented_operators():
    manual = (ROOT / "docs" / "reference" / "models.md").read_text()
    table = manual[manual.index("| Kind | Operators |") :].split("\n\n")[0]
    return set(re.findall(r"`(\w+)`", table))


def nodes_within(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_within(attribute.g)


def is_supported(model, operators):
    graph = model.graph
    attributes = [attribute for node in nodes_within(graph) for attribute in node.attribute]
    dtypes = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    dtypes |= {attribute.i for attribute in attributes if attribute.name == "to"}
    nodes = [node for node in nodes_within(graph) if node.op_type != "Constant"]
    return (
        nodes and dtypes <= DTYPES and all(n.op_type in operators and not n.domain for n in nodes)
    )


def by_name(declared, values):
    return {
        info.name: numpy_helper.to_array(v) if isinstance(v, TensorProto) else np.asarray(v)
        for info, v in zip(declared, values, strict=True)
    }


def assert_matches(actual, expected, rtol, atol):
    if expected.dtype.name == "bfloat16":  # h5py widens it. ONNX's runner allows two steps too.
        expected, rtol = expected.astype(np.float32), max(rtol, 2**-6)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def operands_and_results(case):
    ((inputs, outputs),) = case.data_sets
    expected = by_name(case.model.graph.output, outputs)
    if case.name == COUNTS_OVERHANG:
        expected["y"] = without_overhang(expected["y"])
    return by_name(case.model.graph.input, inputs), expected


def is_judged(case):
    return len(case.model.graph.node) == 1 and not TYPED_IN.search(case.name)


def batches(cases):
    """The cases of a batch have the same opsets, and the referee judges all or none."""
    groups = defaultdict(list)
    for case in cases:
        opsets = tuple((each.domain, each.version) for each in case.model.opset_import)
        groups[opsets, is_judged(case)].append(case)
    return [g[i : i + BATCH] for g in groups.values() for i in range(0, len(g), BATCH)]


def side_by_side(cases):
    """One model with every case's graph, and its inputs. Tensors are called CASE.NAME."""
    model, given = onnx.ModelProto(ir_version=max(c.model.ir_version for c in cases)), {}
    model.opset_import.extend(cases[0].model.opset_import)
    for case in cases:
        model.graph.MergeFrom(compose.add_prefix_graph(case.model.graph, f"{case.name}."))
        given |= {f"{case.name}.{name}": a for name, a in operands_and_results(case)[0].items()}
    return model, given


def stored_tensors(bundle, names):
    with h5py.File(bundle) as file:
        recording = json.loads(file["manifest"][:].tobytes())["recording"]
        return {
            tensor["name"]: file[record["dataset"]][...].reshape(tensor["type"]["shape"])
            for tensor, record in zip(
                recording["graph"]["tensors"], recording["tensors"], strict=True
            )
            if tensor["name"] in names
        }


def run_cases(cases, folder):
    file, bundle = folder / "model.onnx", folder / "bundle.h5"
    model, inputs = side_by_side(cases)
    onnx.save(model, file)
    options = [*input_options(folder, inputs), "--json", "-"]
    layers = json.loads(capture(file, bundle, *options))["layers"]
    # The layers that the importer adds name their results, unless those are the node's outputs.
    steps = {layer["layer"] for layer in layers if "/" in layer["layer"]}
    tensors = stored_tensors(bundle, steps | {output.name for output in model.graph.output})
    for case in cases:
        given, expected = operands_and_results(case)
        for name, array in expected.items():
            key = f"{case.name}.{name}"
            assert_matches(tensors[key], array, case.rtol, absolute_tolerance(case, given))
            tensors[key] = array
    if is_judged(cases[0]):
        save(folder / "expected.npz", tensors)
        options += ["--recorded", folder / "expected.npz"]
        layers = json.loads(capture(file, bundle, *options))["layers"]
        assert {(each["verdict"], each["judged"]) for each in layers} == {("rounding", True)}


def failures_among(cases, parent):
    folder = parent / f"{cases[0].name}-{len(cases)}"
    folder.mkdir()
    try:
        run_cases(cases, folder)
    except AssertionError as error:
        if len(cases) == 1:
            return [f"{cases[0].name}: {error}"]
        alone = [message for case in cases for message in failures_among([case], parent)]
        return alone or [f"only together, in {folder}: {error}"]
    shutil.rmtree(folder)
    return []


@pytest.mark.slow
def test_every_supported_node_case(tmp_path, capsys):
    operators = documented_operators()
    with warnings.catch_warnings(action="ignore"):  # The cases overflow on purpose.
        cases = [c for c in load_model_tests(kind="node") if is_supported(c.model, operators)]
    computed = [case for case in cases if case.name not in RANDOM]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = pool.map(lambda batch: failures_among(batch, tmp_path), batches(computed))
        failures = [message for messages in found for message in messages]
    with capsys.disabled():
        print(
            f"\nONNX {onnx.__version__} node tests: {len(computed)} to compute, "
            f"{len(cases) - len(computed)} to refuse, {len(failures)} failed"
        )
    assert not failures, "\n".join(failures)
    assert len(computed) >= FLOOR


def numbers_by_name(declared, values):
    """The tensors of real numbers. Those of low-bit types become float32."""
    lacking = {TensorProto.UNDEFINED, TensorProto.STRING, TensorProto.COMPLEX64}
    arrays = {}
    for info, value in zip(declared, values, strict=True):
        dtype = info.type.tensor_type.elem_type
        if dtype not in lacking:
            array = by_name([info], [value])[info.name]
            plain = dtype in DTYPES and dtype != TensorProto.BFLOAT16
            arrays[info.name] = array if plain else array.astype(np.float32)
    return arrays


def outcome_of_other_case(case, folder):
    """Any output that is computed must be right, and a pass must have computed them all."""
    (inputs, outputs), graph = case.data_sets[0], case.model.graph
    folder.mkdir()
    onnx.save(case.model, folder / "model.onnx")
    bundle = folder / "bundle.h5"
    options = input_options(folder, numbers_by_name(graph.input, inputs))
    options += ["-o", bundle, "--device", "cpu", "--json", "-"]
    done = subprocess.run(
        [PROGRAM, "capture", folder / "model.onnx", *options], capture_output=True
    )
    if done.returncode == 2:
        return "refused"
    found = json.loads(done.stdout)
    expected = numbers_by_name(graph.output, outputs)
    computed = [
        each["tensor"] for each in json.loads(run("inspect", bundle, "--json", "-"))["outputs"]
    ]
    for name in [] if case.name in RANDOM else computed:
        actual = extract(bundle, name).astype(expected[name].dtype)
        np.testing.assert_allclose(actual, expected[name], case.rtol, case.atol, err_msg=case.name)
    if found["verdict"] == "incomplete":
        return "incomplete"
    assert (found["verdict"], len(computed)) == ("rounding", len(graph.output)), case.name
    return "random" if case.name in RANDOM else "right"


@pytest.mark.slow
def test_no_other_node_case_gives_a_wrong_result(tmp_path, capsys):
    operators = documented_operators()
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    cases = [c for c in cases if c.name in RANDOM or not is_supported(c.model, operators)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = Counter(pool.map(lambda c: outcome_of_other_case(c, tmp_path / c.name), cases))
    with capsys.disabled():
        print(f"\nONNX {onnx.__version__}, the other node tests: {dict(outcomes)}")
    assert outcomes["incomplete"] > outcomes["refused"]
