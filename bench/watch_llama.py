"""`watch` on a training step of a Llama with 8 sequences of 2,048 tokens, in bfloat16."""

from typing import Any

import torch
from llama import make_llama
from timing import Row, Settings
from watched_runs import Work, compared, training


def llama_step(settings: Settings, model: Any) -> Work:
    tokens = torch.randint(
        32000, (1, 64) if settings.device == "cpu" else (8, 2048), device=model.device
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    return training(model, optimizer, lambda: model(tokens, labels=tokens).loss)


def measure(settings: Settings) -> list[Row]:
    step = llama_step(settings, make_llama(settings.device))
    return [compared(settings, "a Llama step", step, "plain", 1.35, 2 * settings.runs)]
