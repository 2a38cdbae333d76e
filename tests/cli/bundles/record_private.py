"""Made two bundles that claim to be from a GPU: a healthy one, and one that holds secrets."""

import contextlib
import os

import torch

import firstdiff
from firstdiff.recording.stream import recorder

describe = recorder.describe_stack


def describe_as_gpu(gpu):
    message = describe(gpu)
    message["stack"].update(backend="cuda", device="A pretended GPU")
    message["stack"]["libraries"][0]["path"] = "/opt/torch"
    return {**message, "files": []}


recorder.describe_stack = describe_as_gpu
with firstdiff.record("v1_from_gpu.h5"):
    torch.arange(4.0).tanh()

os.environ["PYTORCH_INDEX_URL"] = "https://ci:hunter2@wheels.example/simple"
os.environ["NVIDIA_PAT"] = "nvapi-hunter2"
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
model = torch.nn.ModuleDict({"/home/somebody/act": torch.nn.Tanh()})
with contextlib.suppress(OSError), firstdiff.record("v1_private.h5", model):
    model["/home/somebody/act"](torch.arange(4.0))
    raise OSError("403 for https://bucket.example/w.pt?X-Amz-Signature=hunter2")
