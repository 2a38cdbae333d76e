"""A pretrained ResNet-18 as ONNX Runtime computes it: healthy, and with one element changed."""

import numpy as np
import onnx
import onnxruntime
import pytest
import resnet_onnx
from model_tools import capture, input_options, report
from onnx_tools import record, save

pytestmark = pytest.mark.slow


class Recorded:
    """The model, an input, and ONNX Runtime's value of every tensor, in the bundle `healthy`."""

    def __init__(self, folder, fp16=False):
        self.folder = folder
        self.model = resnet_onnx.build(fp16)
        onnx.save(self.model, folder / "resnet18.onnx")
        image = np.random.default_rng(0).standard_normal((2, 3, 96, 96))
        self.inputs = {"input": image.astype(np.float16 if fp16 else np.float32)}
        self.tensors = record(self.model, self.inputs)
        self.healthy = self.bundle("healthy", self.tensors)

    def bundle(self, name, tensors):
        recorded, bundle = self.folder / f"{name}.npz", self.folder / f"{name}.h5"
        save(recorded, tensors)
        options = input_options(self.folder, self.inputs)
        capture(self.folder / "resnet18.onnx", bundle, *options, "--recorded", recorded)
        return bundle

    def with_change(self, layer, index):
        """Every tensor, had `layer` got one element wrong by 1% of its RMS."""
        name = f"{layer}_out"
        changed = self.tensors[name].copy()
        changed[index] += 0.01 * np.sqrt(np.mean(np.square(changed, dtype=np.float64)))
        rest = onnx.ModelProto()
        rest.CopyFrom(self.model)
        rest.graph.node.remove(next(node for node in rest.graph.node if node.name == layer))
        rest.graph.input.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, changed.shape)
        )
        return record(rest, {**self.inputs, name: changed}) | {name: changed}


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return Recorded(tmp_path_factory.mktemp("resnet"))


def test_onnx_runtime_differs_only_by_rounding(resnet):
    result = report("compare", resnet.healthy)
    assert (result["verdict"], result["first_divergence"]) == ("rounding", None)
    assert [layer["layer"] for layer in result["layers"]] == [
        node.name for node in resnet.model.graph.node
    ]
    assert all(layer["judged"] for layer in result["layers"])


# No later ReLU or pooling hides these elements, so each change reaches the logits.
@pytest.mark.parametrize(
    ("layer", "op", "index"),
    [
        ("conv1", "conv", (0, 6, 46, 14)),
        ("maxpool", "max_pool", (1, 63, 23, 0)),
        ("layer1.1.bn2", "batch_norm", (1, 20, 3, 9)),
        ("layer2.0.add", "add", (0, 100, 11, 11)),
        ("layer3.1.act1", "relu", (1, 7, 2, 4)),
        ("layer4.1.conv2", "conv", (0, 292, 2, 0)),
        ("global_pool", "global_avg_pool", (0, 411, 0, 0)),
        ("fc", "gemm", (1, 999)),
    ],
)
def test_one_changed_element_is_named_with_its_side(resnet, layer, op, index):
    tensors = resnet.with_change(layer, index)
    assert not np.array_equal(tensors["fc_out"], resnet.tensors["fc_out"])
    faulty = resnet.bundle("faulty", tensors)
    for bundles, side in [
        ((faulty,), "capture"),
        ((faulty, resnet.healthy), "capture"),
        ((resnet.healthy, faulty), "replay"),
    ]:
        result = report("compare", *bundles, status=1)
        found = result["first_divergence"]
        assert (found["layer"], found["op"], found["tensor"]) == (layer, op, f"{layer}_out")
        assert (tuple(found["index"]), found["side"]) == (index, side)
        assert np.float32(found[side]) == tensors[f"{layer}_out"][index]
        failing = [
            (entry["layer"], entry["verdict"])
            for entry in result["layers"]
            if entry["verdict"] not in ("identical", "rounding")
        ]
        assert (result["verdict"], failing) == ("wrong", [(layer, "wrong")])


def test_the_float16_model_differs_only_by_rounding(tmp_path):
    assert report("compare", Recorded(tmp_path, fp16=True).healthy)["verdict"] == "rounding"


def test_a_whole_float16_graph_may_pass_more_bits_than_it_records(tmp_path):
    resnet = Recorded(tmp_path, fp16=True)
    whole = onnx.ModelProto()
    whole.CopyFrom(resnet.model)
    del whole.graph.output[:]
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in resnet.tensors)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    values = onnxruntime.InferenceSession(whole.SerializeToString(), options).run(
        None, resnet.inputs
    )
    bundle = resnet.bundle("whole", dict(zip(resnet.tensors, values, strict=True)))
    assert report("check", bundle)["verdict"] == "rounding"
