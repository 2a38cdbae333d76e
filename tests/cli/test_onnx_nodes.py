"""ONNX's own node tests: firstdiff must compute their outputs, and its referee must accept them."""

import json
import os
import re
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from model_tools import ROOT, capture, extract, input_options
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from record_onnxruntime import save

FLOOR = 1450

DTYPES = {
    getattr(TensorProto, name)
    for name in ["DOUBLE", "FLOAT", "FLOAT16", "BFLOAT16", "BOOL"]
    + [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
}

# Cases of supported operators in the modes that docs/models.md says are refused.
REFUSED = re.compile(
    r"batchnorm_.*training_mode|training_dropout(?!_zero_ratio$)|dropout_default_mask"
    r"|with_argmax_2d_precomputed_strides|tf_crop_and_resize|lppool_1d_p3|swiglu_alpha"
)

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
    return case.atol


def documented_operators():
    manual = (ROOT / "docs" / "models.md").read_text()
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


def is_refused(case):
    nodes = case.model.graph.node
    scores = any(node.op_type == "Attention" and len(node.output) > 3 for node in nodes)
    return scores or REFUSED.search(case.name)


def by_name(declared, values):
    return {
        info.name: numpy_helper.to_array(v) if isinstance(v, TensorProto) else np.asarray(v)
        for info, v in zip(declared, values, strict=True)
    }


def assert_matches(actual, expected, rtol, atol):
    if expected.dtype.name == "bfloat16":  # npy has none. ONNX's runner allows two steps too.
        expected, rtol = expected.astype(np.float32), max(rtol, 2**-6)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def own_steps(bundle, layers):
    """The results of the layers that the importer adds, for which ONNX expects nothing."""
    names = [layer["layer"] for layer in layers]
    return {name: extract(bundle, name) for name in names if re.search("/(?!present)", name)}


def run_case(case, folder):
    model, bundle = folder / "model.onnx", folder / "bundle.h5"
    onnx.save(case.model, model)
    graph = case.model.graph
    for inputs, outputs in case.data_sets:
        given = by_name(graph.input, inputs)
        options = input_options(folder, given)
        if is_refused(case):
            assert re.search("unsupported|training", capture(model, bundle, *options, status=2))
            continue
        expected = by_name(graph.output, outputs)
        if case.name == COUNTS_OVERHANG:
            expected["y"] = without_overhang(expected["y"])
        layers = json.loads(capture(model, bundle, *options, "--json", "-"))["layers"]
        for name, array in expected.items():
            assert_matches(extract(bundle, name), array, case.rtol, absolute_tolerance(case, given))
        if len(graph.node) == 1 and not TYPED_IN.search(case.name):
            save(folder / "expected.npz", expected | own_steps(bundle, layers))
            options += ["--recorded", folder / "expected.npz", "--json", "-"]
            layers = json.loads(capture(model, bundle, *options))["layers"]
            assert {(each["verdict"], each["judged"]) for each in layers} == {("rounding", True)}


@pytest.mark.slow
def test_every_supported_node_case(tmp_path, capsys):
    operators = documented_operators()
    with warnings.catch_warnings(action="ignore"):  # The cases overflow on purpose.
        cases = [c for c in load_model_tests(kind="node") if is_supported(c.model, operators)]

    def failure(case):
        folder = tmp_path / case.name
        folder.mkdir()
        try:
            run_case(case, folder)
        except AssertionError as error:
            return f"{case.name}: {error}"
        shutil.rmtree(folder)
        return None

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = [message for message in pool.map(failure, cases) if message]
    computed = [case for case in cases if not is_refused(case)]
    with capsys.disabled():
        print(
            f"\nONNX {onnx.__version__} node tests: {len(computed)} to compute, "
            f"{len(cases) - len(computed)} to refuse, {len(failures)} failed"
        )
    assert not failures, "\n".join(failures)
    assert len(computed) >= FLOOR
