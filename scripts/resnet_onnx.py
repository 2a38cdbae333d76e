#!/usr/bin/env python3
"""Writes the pretrained timm/resnet18.a1_in1k as an ONNX model, without needing PyTorch.

Its input is called `input` and has the shape [batch, 3, height, width]. Batch norm stays a node of
its own. Needs numpy, onnx, safetensors and huggingface_hub.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "timm/resnet18.a1_in1k"


class Builder:
    """Adds nodes named after timm's modules. Each method returns its output's name."""

    def __init__(self, weights: Mapping[str, NDArray[Any]], dtype: np.dtype[Any]) -> None:
        self.weights = weights
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def node(self, op: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def parameters(self, module: str, *keys: str) -> list[str]:
        names = [f"{module}.{key}" for key in keys]
        for name in names:
            values = self.weights[name].astype(self.dtype)
            self.initializers.append(numpy_helper.from_array(values, name))
        return names

    def conv(self, name: str, x: str, stride: int = 1) -> str:
        padding = self.weights[f"{name}.weight"].shape[-1] // 2
        inputs = [x, *self.parameters(name, "weight")]
        return self.node("Conv", name, inputs, strides=[stride] * 2, pads=[padding] * 4)

    def norm(self, name: str, x: str) -> str:
        parameters = self.parameters(name, "weight", "bias", "running_mean", "running_var")
        return self.node("BatchNormalization", name, [x, *parameters], epsilon=1e-5)

    def block(self, name: str, x: str) -> str:
        stride = 2 if f"{name}.downsample.0.weight" in self.weights else 1
        y = self.norm(f"{name}.bn1", self.conv(f"{name}.conv1", x, stride))
        y = self.node("Relu", f"{name}.act1", [y])
        y = self.norm(f"{name}.bn2", self.conv(f"{name}.conv2", y))
        if stride != 1:
            x = self.norm(f"{name}.downsample.1", self.conv(f"{name}.downsample.0", x, stride))
        return self.node("Relu", f"{name}.act2", [self.node("Add", f"{name}.add", [y, x])])

    def resnet(self, x: str) -> str:
        x = self.node("Relu", "act1", [self.norm("bn1", self.conv("conv1", x, stride=2))])
        x = self.node("MaxPool", "maxpool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, 5):
            for index in range(2):
                x = self.block(f"layer{stage}.{index}", x)
        x = self.node("Flatten", "flatten", [self.node("GlobalAveragePool", "global_pool", [x])])
        return self.node("Gemm", "fc", [x, *self.parameters("fc", "weight", "bias")], transB=1)


def build(fp16: bool = False) -> onnx.ModelProto:
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    builder = Builder(weights, np.dtype(np.float16 if fp16 else np.float32))
    output = builder.resnet("input")
    element = helper.np_dtype_to_tensor_dtype(builder.dtype)
    graph = helper.make_graph(
        builder.nodes,
        "resnet18",
        [helper.make_tensor_value_info("input", element, ["batch", 3, "height", "width"])],
        [helper.make_tensor_value_info(output, element, ["batch", 1000])],
        builder.initializers,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx")
    parser.add_argument("--fp16", action="store_true", help="make every tensor float16")
    arguments = parser.parse_args()
    onnx.save(build(arguments.fp16), arguments.output)


if __name__ == "__main__":
    main()
