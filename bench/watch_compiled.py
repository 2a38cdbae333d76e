"""`watch` on a compiled training step of a Llama of 4 layers, with 4 sequences of 1,024 tokens.

The referee needs about half of an H100's memory for it.
"""

import torch
from llama import make_llama
from timing import Row, Settings
from watched_runs import compared, training


def measure(settings: Settings) -> list[Row]:
    model = make_llama(settings.device, layers=4)
    model.config.use_cache = False
    compiled = torch.compile(model)
    shape = (1, 64) if settings.device == "cpu" else (4, 1024)
    tokens = torch.randint(32000, shape, device=model.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    step = training(model, optimizer, lambda: compiled(tokens, labels=tokens).loss)
    row = compared(settings, "a compiled Llama step", step, "plain", 1.35, 16 * settings.runs)
    if "compiled" in row.remarks[-1]:  # The report names a region only if it was not judged.
        raise RuntimeError(row.remarks[-1])
    return [row]
