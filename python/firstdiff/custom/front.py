"""firstdiff.reference. Importing this does not import PyTorch."""

from __future__ import annotations

from typing import Any, Callable


def reference(kernel: Any, function: Callable[..., Any]) -> None:
    """Has every call of `kernel` judged against `function` (docs/reference/custom-kernels.md).

    kernel:   a custom operator or its name, a Triton kernel, an autograd.Function, or a Python
              function that launches kernels.
    function: takes the same arguments, on the CPU and with floats in float64. It returns what the
              kernel returns, and writes in place what the kernel writes.
    """
    from firstdiff.custom.registry import add_reference

    add_reference(kernel, function)
