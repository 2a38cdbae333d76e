"""Tells whether two random calls began with the same random numbers."""

from __future__ import annotations

import ctypes
import hashlib

import torch

from firstdiff.calls.call import Call
from firstdiff.tensors.memory import is_capturing_graph


def generator_hash(call: Call, gpus: list[int]) -> str:
    """Of the state of the generator that the call is about to draw from. It is empty if that cannot
    be read without starting CUDA or spoiling the capture of a graph."""
    generator = call.arguments.get("generator")
    if generator is None and gpus and not torch.cuda.is_initialized():
        return ""
    if generator is None:
        generator = torch.cuda.default_generators[gpus[0]] if gpus else torch.default_generator
    if generator.device.type == "cuda" and is_capturing_graph():
        return ""
    state = generator.get_state()
    memory = ctypes.string_at(state.data_ptr(), state.numel())
    return hashlib.blake2b(memory, digest_size=8).hexdigest()
