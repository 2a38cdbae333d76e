"""As much of Triton as firstdiff touches. A kernel runs as Python, one program after another."""

from triton.runtime.autotuner import Autotuner, Config
from triton.runtime.jit import JITFunction

__all__ = ["Config", "autotune", "jit"]

jit = JITFunction


def autotune(configs, key):
    return lambda kernel: Autotuner(kernel, configs)
