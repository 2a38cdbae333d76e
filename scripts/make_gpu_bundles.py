#!/usr/bin/env python3
"""Makes tests/cli/gpu_bundles/ on a GPU: small real outputs of each family of kernels.

    python scripts/make_gpu_bundles.py FOLDER [--device cuda:0]

It needs PyTorch, firstdiff's package and the program. tests/cli/test_gpu_bundles.py pins what the
referee says of them. The faults in samples/pytorch/ are alive in PyTorch 2.11 on an H100.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from judging import Named
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff
from firstdiff.base.program import find_program

ROOT = Path(__file__).resolve().parent.parent
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
FAULTS = {"attention_dq": ["192"], "mask_dtype": [], "pooling_backward": [], "split_k_tail": []}

# By name: cuDNN's algorithm, the dtype, whether TF32 is permitted, the input and the filters.
CONVOLUTIONS = {
    "direct": ("implicit_gemm", "float32", False, "1x16x12x12", "8x16x3x3"),
    "tf32": ("implicit_precomp_gemm", "float32", True, "2x64x8x8", "16x64x3x3"),
    "half": ("implicit_precomp_gemm", "float16", False, "2x32x8x8", "16x32x3x3"),
    "fft": ("fft", "float32", False, "1x4x24x24", "4x4x5x5"),
    "fft_tiling": ("fft_tiling", "float32", False, "1x4x24x24", "4x4x3x3"),
    "winograd_3": ("winograd_nonfused", "float32", False, "1x8x16x16", "8x8x3x3"),
    "winograd_5": ("winograd_nonfused", "float32", False, "1x8x27x27", "4x8x5x5"),
    "winograd_5_half": ("winograd_nonfused", "float16", False, "1x8x27x27", "4x8x5x5"),
}


def moved(y: torch.Tensor) -> torch.Tensor:
    y = y.clone(memory_format=torch.contiguous_format)
    y.view(-1)[y.numel() // 3] += y.square().mean().sqrt() / 10
    return y


SPOILS: dict[str, Callable[[torch.Tensor], torch.Tensor] | None] = {
    "healthy": None,
    "scaled": lambda y: y * 1.04,
    "moved": moved,
}


class Spoil(TorchDispatchMode):
    """Changes an operator's first result, beneath the recorder."""

    word = ""
    change: Callable[[torch.Tensor], torch.Tensor] | None = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if self.change and self.word in func._schema.name:
            results = result if isinstance(result, tuple) else (result,)
            first = next(tensor for tensor in results if tensor is not None)
            first.copy_(self.change(first.float()))
        return result


# A name, a word of the operator to spoil, and the call.
Case = tuple[str, str, Callable[[], Any]]


def with_switch(owner: Any, name: str, value: bool, call: Callable[[], Any]) -> Callable[[], Any]:
    def switched() -> None:
        before = getattr(owner, name)
        setattr(owner, name, value)
        call()
        setattr(owner, name, before)

    return switched


def cases(device: str, dtype: torch.dtype) -> Iterator[Case]:
    aten = torch.ops.aten

    def normal(*shape: int, mean: float = 0) -> torch.Tensor:
        return (torch.randn(shape) + mean).to(device, dtype)

    image, filters, dy = normal(2, 16, 6, 6), normal(8, 16, 3, 3), normal(2, 8, 4, 4)
    geometry = ([1, 1], [0, 0], [1, 1], False, [0, 0], 1, [False, True, False])
    yield "conv", "convolution", lambda: functional.conv2d(image, filters)
    yield "transposed", "convolution", lambda: functional.conv_transpose2d(dy, filters[:, :8])
    yield (
        "weight_gradient",
        "convolution",
        lambda: aten.convolution_backward(dy, image, filters, None, *geometry),
    )
    a, b, matmul = normal(16, 128), normal(128, 16), torch.backends.cuda.matmul
    yield "matmul", "mm", lambda: a @ b
    if dtype == torch.float32:
        yield "matmul_tf32", "mm", with_switch(matmul, "allow_tf32", True, lambda: a @ b)
    if dtype == torch.float16:
        summed = with_switch(matmul, "allow_fp16_accumulation", True, lambda: a @ b)
        yield "matmul_accumulation", "mm", summed

    q, k, v, out_gradient = (normal(1, 1, 16, 16).requires_grad_() for _ in range(4))

    def attend(kernel: SDPBackend, backward: bool) -> None:
        with sdpa_kernel(kernel):
            y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        if backward:
            torch.autograd.grad(y, (q, k, v), out_gradient)

    kernel = {
        torch.float32: SDPBackend.EFFICIENT_ATTENTION,
        torch.float16: SDPBackend.FLASH_ATTENTION,
        torch.bfloat16: SDPBackend.CUDNN_ATTENTION,
    }[dtype]
    kernel = SDPBackend.FLASH_ATTENTION if device == "cpu" else kernel
    yield "attention", "attention", lambda: attend(kernel, False)
    yield "attention_gradient", "_backward", lambda: attend(kernel, True)

    x, offset, scale = normal(4, 64), normal(4, 64, mean=100), normal(64)
    _, mean, rstd = aten.native_layer_norm(x, [64], scale, None, 1e-5)
    gradient, y = normal(4, 64), x.softmax(1)
    yield "layer_norm", "norm", lambda: functional.layer_norm(x, (64,), scale)
    yield "layer_norm_offset", "norm", lambda: functional.layer_norm(offset, (64,))
    yield (
        "layer_norm_gradient",
        "norm",
        lambda: aten.native_layer_norm_backward(
            gradient, x, [64], mean, rstd, scale, None, [True, True, False]
        ),
    )
    yield "group_norm", "norm", lambda: functional.group_norm(dy, 2)
    yield "batch_norm", "norm", lambda: functional.batch_norm(dy, None, None, training=True)
    yield "softmax", "softmax", lambda: x.softmax(1)
    yield "softmax_gradient", "softmax", lambda: aten._softmax_backward_data(gradient, y, 1, dtype)
    yield "pool", "pool", lambda: functional.avg_pool2d(image, 2)

    columns, line, rows = normal(256, 2), normal(1024), normal(2, 256)
    yield "cumsum_columns", "cumsum", lambda: columns.cumsum(0)
    yield "cumsum_line", "cumsum", lambda: line.cumsum(0)
    yield "cumsum_rows", "cumsum", lambda: rows.cumsum(1)
    index, zeros = torch.randint(32, (2, 256)).to(device), rows[:, :32] * 0
    yield "scatter", "scatter", lambda: zeros.scatter_add(1, index, rows)


def record_kernels(bundle: Path, device: str, dtype: torch.dtype) -> None:
    torch.manual_seed(0)
    listed = list(cases(device, dtype))
    model = torch.nn.ModuleDict({f"{name}-{how}": Named() for name, *_ in listed for how in SPOILS})
    spoil = Spoil()  # type: ignore[no-untyped-call]
    with spoil, firstdiff.record(bundle, model, force=True, quiet=True):
        for name, spoil.word, call in listed:
            for how, spoil.change in SPOILS.items():
                model[f"{name}-{how}"](call)
        spoil.change = None


def capture_convolution(folder: Path, name: str, device: str) -> list[str]:
    """Writes its model, and returns the command that captures it."""
    algorithm, dtype, tf32, image, filters = CONVOLUTIONS[name]
    pads = int(filters[-1]) // 2
    layer = {"name": "conv", "op": "conv", "pads": pads, "tf32": tf32, "weights": {"w": filters}}
    model = folder / f"conv_{name}.json"
    model.write_text(json.dumps({"dtype": dtype, "inputs": {"x": image}, "layers": [layer]}) + "\n")
    command = [find_program(), "capture", model.name, "-o", f"{model.stem}.h5", "--force"]
    stack = str(Path(torch.__file__).parent.parent)
    forced = [] if device == "cpu" else ["--conv-algorithm", algorithm, "--stack", stack]
    return [*command, "--device", device, *forced]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cuda:0")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    commands = [capture_convolution(options.folder, name, options.device) for name in CONVOLUTIONS]
    for name, words in FAULTS.items() if options.device != "cpu" else ():
        record = [sys.executable, "-m", "firstdiff", "record", "--force", "-o", f"fault_{name}.h5"]
        commands.append([*record, str(ROOT / "samples/pytorch" / f"{name}.py"), *words])
    running = [subprocess.Popen(command, cwd=options.folder) for command in commands]
    for name, dtype in DTYPES.items():
        record_kernels(options.folder / f"pytorch_{name}.h5", options.device, dtype)
    return max(abs(process.wait()) for process in running)


if __name__ == "__main__":
    sys.exit(main())
