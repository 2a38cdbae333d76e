"""ONNX files that others have published, with inputs for them. check_real_models.py runs them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Published:
    repository: str
    file: str
    inputs: Callable[[], Inputs]


def two_sentences() -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 30000, (2, 24))
    ids[:, 0] = 101
    ids[0, -1] = ids[1, 14] = 102
    ids[1, 15:] = 0
    return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": np.zeros_like(ids)}


def piper_phonemes() -> Inputs:
    """Each phoneme is followed by a blank. The scales are the voice's defaults, with noise."""
    ids = np.zeros((1, 41), np.int64)
    ids[0, ::2] = [1, *np.random.default_rng(0).integers(14, 60, 19), 2]
    return {"input": ids, "input_lengths": np.array([41]), "scales": np.array([0.667, 1, 0.8])}


def kokoro_phonemes() -> Inputs:
    """The style is seeded noise, in place of a voice."""
    random = np.random.default_rng(0)
    ids = np.array([[0, *random.integers(43, 69, 14), 0]])
    return {"input_ids": ids, "style": random.normal(0, 0.1, (1, 256)), "speed": np.array([1.0])}


MODELS = {
    "minilm": Published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", two_sentences),
    "minilm-quantised": Published(
        "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", two_sentences
    ),
    "piper": Published(
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        piper_phonemes,
    ),
    "kokoro": Published("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", kokoro_phonemes),
}
