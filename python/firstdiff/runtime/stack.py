"""Describes the libraries and the device in use. The program filters and anonymises the result."""

from __future__ import annotations

import contextlib
import ctypes
import os
import platform
import re
from pathlib import Path

import torch

from firstdiff.base.channel import Message

_PROPERTY_CALLS = {"cuDNN": "cudnnGetProperty", "cuBLAS": "cublasGetProperty"}
_VARIABLES = ("CUDA_", "CUBLAS", "CUDNN_", "NVIDIA_", "NVRTC", "TORCH_", "PYTORCH_", "ATEN_")
_CPU_VARIABLES = ("OMP_NUM_", "MKL_", "DNNL_", "ONEDNN_")


class _DlInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def mapped_libraries() -> list[str]:
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    files = {line[line.index("/") :] for line in lines if "/lib" in line}
    return sorted(file for file in files if re.search(r"/lib[^/]*\.so", file))


def _library_in_use(name: str, symbol: str, files: list[str]) -> Message | None:
    """Finds the file that PyTorch's calls go to: a preloaded one, or else the one it links to."""
    linked = [file for file in files if Path(file).name.startswith("libtorch_cuda")]
    for library in (None, *linked):
        function = getattr(ctypes.CDLL(library), symbol, None)
        if function is None:
            continue
        numbers = [ctypes.c_int() for _ in range(3)]
        for which, number in enumerate(numbers):
            function(which, ctypes.byref(number))
        found = _DlInfo()
        ctypes.CDLL(None).dladdr(ctypes.cast(function, ctypes.c_void_p), ctypes.byref(found))
        version = ".".join(str(number.value) for number in numbers)
        return {"name": name, "version": version, "path": os.path.realpath(os.fsdecode(found.file))}
    return None


def _cuda_libraries() -> list[Message]:
    files = mapped_libraries()
    found = [_library_in_use(name, symbol, files) for name, symbol in _PROPERTY_CALLS.items()]
    return [library for library in found if library]


def describe_installed_stack() -> Message:
    """Describes the libraries that it would use on a GPU, without touching a GPU."""
    stack = describe_stack(None)["stack"]
    if torch.version.cuda:
        stack["backend"] = "cuda"
        stack["libraries"] += _cuda_libraries()
    return {"stack": stack, "files": mapped_libraries()}


def describe_stack(gpu: int | None) -> Message:
    files = mapped_libraries()
    libraries = [{"name": "PyTorch", "version": str(torch.__version__), "path": torch.__path__[0]}]
    properties = {"python": platform.python_version()}
    stack: Message = {"backend": "cpu", "libraries": libraries, "properties": properties}
    with contextlib.suppress(AttributeError):
        properties["cpu_capability"] = torch.backends.cpu.get_cpu_capability()
    if gpu is not None:
        card = torch.cuda.get_device_properties(gpu)
        stack.update(backend="cuda", device=card.name)
        properties["compute_capability"] = f"{card.major}.{card.minor}"
        properties["multiprocessors"] = str(card.multi_processor_count)
        properties["pytorch_cuda_version"] = str(torch.version.cuda)
        with contextlib.suppress(AttributeError):
            version = torch._C._cudnn.getRuntimeVersion()
            properties["pytorch_cudnn_version"] = ".".join(map(str, version))
        libraries += _cuda_libraries()
    stack["environment"] = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_VARIABLES + _CPU_VARIABLES)
    }
    return {"stack": stack, "files": files}
