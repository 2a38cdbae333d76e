"""Quantised ONNX operators: ONNX Runtime passes, and a result that is one step off does not."""

import numpy as np
import onnx
import pytest
from model_tools import extract, input_options
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_cases import NOT_JUDGED, RIGHT, WRONG, Cases, judged_layers, verdicts
from onnx_tools import make_model, normal, record, weight
from onnxruntime import quantization

MS = "com.microsoft::"
F32 = np.float32


def codes(dtype, *shape):
    """Signed codes have 7 bits, since ONNX Runtime's AVX2 kernels saturate beyond that."""
    low, end = (-64, 64) if dtype == np.int8 else (np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    return np.random.default_rng([*shape, 1]).integers(low, end, shape).astype(dtype)


def scales(*shape):
    return np.random.default_rng(shape).uniform(0.01, 0.03, shape).astype(F32)


def add_conversions(cases):
    x = normal(6, 40, 50)
    for dtype in (np.uint8, np.int8, np.uint16, np.int16):
        name = dtype.__name__
        fine = F32(1 if dtype().itemsize == 1 else 0.01)
        for kind, shape, attributes in [
            ("tensor", (), {}),
            ("axis", (40,), {"axis": -2}),
            ("blocks", (6, 3, 50), {"block_size": 16}),
        ]:
            rest = (scales(*shape) * fine, codes(dtype, *shape))
            cases.add(f"q {name} {kind}", "QuantizeLinear", x, *rest, **attributes)
            stored = codes(dtype, *x.shape)
            cases.add(f"dq {name} {kind}", "DequantizeLinear", stored, *rest, **attributes)
    cases.add("q half", "QuantizeLinear", x.astype(np.float16), np.float16(0.02), np.int8(3))
    cases.add("dq int32", "DequantizeLinear", codes(np.int32, 500), scales(500), axis=0)
    for name, dtype, low in [("int4", TensorProto.INT4, -8), ("uint4", TensorProto.UINT4, 0)]:
        stored, zeros = (
            helper.make_tensor("", dtype, shape, (codes(np.uint8, *shape) % 16).astype(int) + low)
            for shape in [(33, 5), (3, 5)]
        )
        cases.add(name, "DequantizeLinear", stored, scales(3, 5), zeros, axis=0, block_size=16)
    float8 = helper.make_tensor("", TensorProto.FLOAT8E4M3FN, [50], normal(50) * 50)
    cases.add("dq float8", "DequantizeLinear", float8, F32(0.3))
    for name, values in [("mixed", x), ("positive", abs(x) + 1), ("negative", -abs(x))]:
        cases.add(f"dynamic {name}", "DynamicQuantizeLinear", values, outputs=[True] * 3)


def add_products(cases):
    for left, right in [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)]:
        name = f"{left.__name__} {right.__name__}"
        zero, step = left(9), F32(0.02)
        result = (F32(0.7), left(20))
        for size, a, b in [("tiles", (2, 37, 300), (300, 270)), ("small", (3, 9), (2, 9, 5))]:
            a, b, columns = codes(left, *a), codes(right, *b), b[-1:] if len(b) == 2 else ()
            zeros = codes(right, *columns)
            cases.add(f"matmul {name} {size}", "MatMulInteger", a, b, zero, zeros)
            factors = (a, step, zero, b, scales(*columns), zeros)
            cases.add(f"qmatmul {name} {size}", "QLinearMatMul", *factors, *result)
        bias = codes(np.int16, 20).astype(np.int32)
        b = (codes(right, 20, 30), scales(20), codes(right, 20))
        factors = (codes(left, 30, 17), step, zero, *b, bias)
        options = {"transA": 1, "transB": 1, "alpha": 0.5}
        cases.add(f"gemm {name}", MS + "QGemm", *factors, *result, **options)
        cases.add(f"gemm {name} to floats", MS + "QGemm", *factors, **options)
        for kind, x, w, attributes in [
            ("tiles", (2, 40, 9, 11), (20, 40, 3, 3), {"pads": [1, 2, 0, 1]}),
            ("groups", (1, 12, 90), (20, 6, 5), {"group": 2, "dilations": [3], "pads": [6, 6]}),
            ("depthwise", (1, 20, 8, 8), (20, 1, 3, 3), {"group": 20, "auto_pad": "SAME_UPPER"}),
            ("strides", (1, 3, 7, 8, 9), (20, 3, 2, 3, 3), {"strides": [1, 2, 2]}),
        ]:
            x, w = codes(left, *x), codes(right, *w)
            if left == right == np.uint8:
                cases.add(f"conv {kind}", "ConvInteger", x, w, zero, right(120), **attributes)
            factors = (x, step, zero, w, scales(20), right(120 if right == np.uint8 else 0))
            cases.add(f"qconv {name} {kind}", "QLinearConv", *factors, *result, bias, **attributes)


def add_maps(cases):
    for dtype in (np.uint8, np.int8):
        name = dtype.__name__
        a = (codes(dtype, 2, 5, 13, 14), F32(0.031), dtype(100 if dtype == np.uint8 else -5))
        b = (codes(dtype, 5, 1, 14), F32(0.017), dtype(30))
        c = (codes(dtype, 2, 5, 3, 14), *b[1:])
        result = (F32(0.043), dtype(60))
        unit = (F32(1 / 256), dtype(np.iinfo(dtype).min))
        cases.add(f"add {name}", MS + "QLinearAdd", *a, *b, *result)
        cases.add(f"mul {name}", MS + "QLinearMul", *a, *b, *result)
        cases.add(f"sigmoid {name}", MS + "QLinearSigmoid", *a, *unit)
        cases.add(f"leaky {name}", MS + "QLinearLeakyRelu", *a, *result, alpha=0.2)
        cases.add(f"where {name}", MS + "QLinearWhere", normal(13, 14) > 0, *a, *b, *result)
        cases.add(f"concat {name}", MS + "QLinearConcat", *result, *a, *c, *a, axis=-2)
        cases.add(f"softmax {name}", MS + "QLinearSoftmax", *a, *unit, axis=2, opset=13)
        calibrated = np.float32(1 / 255), unit[1]
        cases.add(f"softmax 255 {name}", MS + "QLinearSoftmax", *a, *calibrated, axis=2, opset=13)
        cases.add(f"old softmax {name}", MS + "QLinearSoftmax", *a, *unit, axis=2, opset=11)
        cases.add(f"global {name}", MS + "QLinearGlobalAveragePool", *a, *result)
        window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
        cases.add(f"pool {name}", MS + "QLinearAveragePool", *a, *result, **window)


def packed_operands(bits, rows, zeros=None, depth=200, columns=24):
    blocks = -(-depth // 32)
    points = {
        None: None,
        "packed": codes(np.uint8, columns, -(-blocks * bits // 8)),
        "float": normal(columns, blocks) + 8,
    }[zeros]
    stored = codes(np.uint8, columns, blocks, 4 * bits)
    operands = [normal(rows, depth), stored, scales(columns, blocks), points, None, normal(columns)]
    return operands, {"K": depth, "N": columns, "bits": bits, "block_size": 32}


def add_packed_products(cases, level=0):
    for bits, zeros in [(4, None), (4, "packed"), (4, "float"), (8, None), (8, "packed")]:
        for rows in (1, 19):
            operands, attributes = packed_operands(bits, rows, zeros)
            name = f"{bits} bits, {zeros}, {rows} rows, level {level}"
            cases.add(name, MS + "MatMulNBits", *operands, accuracy_level=level, **attributes)


@pytest.fixture(scope="module")
def every_operator():
    cases = Cases()
    for add in (add_conversions, add_products, add_maps, add_packed_products):
        add(cases)
    return cases


def test_onnx_runtime_and_firstdiff_pass(every_operator, tmp_path):
    assert every_operator.verdicts(tmp_path, every_operator.record()) == every_operator.all(RIGHT)
    assert every_operator.verdicts(tmp_path) == every_operator.all(RIGHT)


def test_three_elements_that_are_slightly_off_are_found(every_operator, tmp_path):
    """One alone might lie at a tie."""
    tensors = every_operator.record()
    for node in every_operator.nodes:
        values = tensors[node.name].reshape(-1)
        if values.dtype.kind == "f":
            values[-3:] += abs(values).max() * 1e-3
        else:
            values[-3:] ^= 1
    assert every_operator.verdicts(tmp_path, tensors) == every_operator.all(WRONG)


def test_only_a_tie_may_go_either_way(tmp_path):
    scale = F32(0.1)
    whole = np.arange(-50, 50)
    cases, tensors = Cases(), {}
    for name, fraction, step in [("up", 0.5, 1), ("down", 0.5, 0), ("near", 0.4999, 1)]:
        cases.add(name, "QuantizeLinear", F32((whole + fraction) * scale), scale, np.int8(3))
        tensors[name] = np.int8(whole + step + 3)
    x = normal(500)
    for name, steps in [("truncated", np.trunc(x / scale)), ("shifted", np.rint(x / scale) + 1)]:
        cases.add(name, "QuantizeLinear", x, scale, np.int8(3))
        tensors[name] = np.int8(steps + 3)
    cases.add("wrapped", "QuantizeLinear", F32([12.9]), scale, np.int8(3))
    tensors["wrapped"] = np.int8([-124])
    expected = cases.all(WRONG) | {"up": RIGHT, "down": RIGHT}
    assert cases.verdicts(tmp_path, tensors) == expected


def test_a_dynamic_scale_and_zero_point_are_judged_too(tmp_path):
    x = normal(300)
    cases = Cases()
    for name in ("scale", "zero"):
        cases.add(name, "DynamicQuantizeLinear", x, outputs=[True] * 3)
    cases.add("zeros", "DynamicQuantizeLinear", 0 * x, outputs=[True] * 3)
    tensors = cases.record()
    tensors["scale.1"] *= F32(1.00001)
    tensors["zero.2"] += 1
    for name in ("scale", "zero"):  # The codes follow from the faulty parameters.
        steps = np.rint(x / tensors[f"{name}.1"]) + tensors[f"{name}.2"]
        tensors[name] = np.clip(steps, 0, 255).astype(np.uint8)
    assert cases.verdicts(tmp_path, tensors) == cases.all(WRONG) | {"zeros": RIGHT}


def test_pairs_of_products_that_saturate_at_16_bits_are_wrong(tmp_path):
    a, b = codes(np.uint8, 20, 64), codes(np.uint8, 64, 30).view(np.int8)
    cases = Cases()
    for name in ("exact", "saturated"):
        cases.add(name, "MatMulInteger", a, b)
    pairs = (a[:, :, None].astype(np.int32) * b).reshape(20, 32, 2, 30).sum(2)
    tensors = {"exact": pairs.sum(1), "saturated": pairs.clip(-32768, 32767).sum(1)}
    tensors = {name: values.astype(np.int32) for name, values in tensors.items()}
    cases.add("shifted", "MatMulInteger", a, b)
    tensors["shifted"] = tensors["saturated"] + 1
    layers = judged_layers(cases.model(), tmp_path, tensors)
    assert verdicts(layers) == cases.all(WRONG) | {"exact": RIGHT}
    assert [name for name in layers if "cut off at 16 bits" in str(layers[name])] == ["saturated"]


def test_int8_factors_pass_only_at_accuracy_level_4(tmp_path):
    cases = Cases()
    add_packed_products(cases, level=4)
    assert cases.verdicts(tmp_path, cases.record()) == cases.all(RIGHT)

    operands, attributes = packed_operands(4, 19)
    a = operands[0]
    a[:, 0] = 300
    operands[1][:, 0] = 0x88  # The outlier's block has zero weights.

    def with_factors(rounded):
        cases = Cases()
        cases.add("y", MS + "MatMulNBits", F32(rounded), *operands[1:], **attributes)
        return cases.record()["y"]

    blocks = np.pad(a, [(0, 0), (0, 24)]).reshape(19, -1, 32)
    steps = abs(blocks).max(2, keepdims=True) / 127
    by_block = with_factors((np.rint(blocks / steps) * steps).reshape(19, -1)[:, :200])
    by_row = with_factors(np.rint(a * 127 / 300) * 300 / 127)
    cases, tensors, expected = Cases(), {}, {}
    for name, level, values, verdict in [
        ("by block", 4, by_block, RIGHT),
        ("by row", 4, by_row, NOT_JUDGED),
        ("not permitted", 1, by_block, WRONG),
        ("far off", 4, by_block + 20, WRONG),
    ]:
        cases.add(name, MS + "MatMulNBits", *operands, accuracy_level=level, **attributes)
        tensors[name], expected[name] = values, verdict
    assert cases.verdicts(tmp_path, tensors) == expected


def test_float8_saturates_unless_the_node_says_otherwise(tmp_path):
    x, zero = F32([1e6, -1e6, 3.3]), helper.make_tensor("", TensorProto.FLOAT8E4M3FN, [], [0])
    cases = Cases()
    cases.add("quantized", "QuantizeLinear", x, F32(1), zero)
    cases.add("cast", "Cast", x, to=TensorProto.FLOAT8E4M3FN)
    cases.add("unsaturated", "Cast", x, to=TensorProto.FLOAT8E4M3FN, saturate=0)
    assert cases.verdicts(tmp_path) == cases.all(RIGHT)
    found = {node.name: extract(tmp_path / "bundle.h5", node.name) for node in cases.nodes}
    np.testing.assert_array_equal(found["quantized"], [448, -448, 3.25])
    np.testing.assert_array_equal(found["cast"], [448, -448, 3.25])
    np.testing.assert_array_equal(found["unsaturated"], [np.nan, np.nan, 3.25])


def test_4_bit_codes_are_not_taken_for_8_bit_ones(tmp_path):
    cases = Cases()
    zero = helper.make_tensor("", TensorProto.INT4, [], [1])
    cases.add("narrow", "QuantizeLinear", normal(8), F32(0.01), zero)
    cases.add("wide", "QuantizeLinear", normal(8), F32(0.01), np.int8(1))
    assert cases.verdicts(tmp_path) == {"narrow": NOT_JUDGED, "wide": RIGHT}


def small_network():
    nodes = [
        make_node("Conv", ["x", "filters", "bias"], ["a"], pads=[1] * 4),
        make_node("LeakyRelu", ["a"], ["b"]),
        make_node("Sigmoid", ["a"], ["c"]),
        make_node("Mul", ["b", "c"], ["d"]),
        make_node("Add", ["d", "a"], ["e"]),
        make_node("Concat", ["e", "b"], ["f"], axis=1),
        make_node("AveragePool", ["f"], ["g"], kernel_shape=[2, 2]),
        make_node("GlobalAveragePool", ["g"], ["h"]),
        make_node("Flatten", ["h"], ["i"]),
        make_node("Gemm", ["i", "first", "offset"], ["j"]),
        make_node("MatMul", ["j", "second"], ["k"]),
        make_node("Softmax", ["k"], ["y"]),
    ]
    shapes = {"filters": (8, 3, 3, 3), "bias": (8,), "first": (16, 32), "offset": (32,)}
    weights = [weight(n, normal(*s) / 4) for n, s in (shapes | {"second": (32, 10)}).items()]
    model = make_model(nodes, {"x": [4, 3, 12, 12]}, weights, opset=21)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [4, 10]))
    return model


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.batches = iter([inputs])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize(
    ("form", "weights", "operator"),
    [
        ("dynamic", "QUInt8", "ConvInteger"),
        ("QDQ", "QInt8", "DequantizeLinear"),
        ("QDQ", "QInt4", "DequantizeLinear"),
        ("QOperator", "QUInt8", "QLinearSoftmax"),
    ],
)
def test_what_onnx_runtime_quantises_is_judged_throughout(tmp_path, form, weights, operator):
    inputs = {"x": normal(4, 3, 12, 12)}
    plain, file = tmp_path / "plain.onnx", tmp_path / "quantised.onnx"
    onnx.save(small_network(), plain)
    weight_type = quantization.QuantType[weights]
    if form == "dynamic":
        quantization.quantize_dynamic(plain, file, weight_type=weight_type)
    else:
        quantization.quantize_static(
            plain,
            file,
            Calibration(inputs),
            quantization.QuantFormat[form],
            per_channel=form == "QDQ",
            activation_type=quantization.QuantType.QUInt8,
            weight_type=weight_type,
        )
    model = onnx.load(file)
    assert operator in {node.op_type for node in model.graph.node}
    options = input_options(tmp_path, inputs)
    for tensors in (record(model, inputs), None):
        found = verdicts(judged_layers(model, tmp_path, tensors, *options))
        assert list(found.values()) == [RIGHT] * len(model.graph.node)
