"""`watch` on a Llama that generates text, which launches many small kernels."""

import itertools

from llama import PROMPT_TOKENS, generate, make_llama
from timing import Row, Settings
from watched_runs import Work, compared


def measure(settings: Settings) -> list[Row]:
    model, lengths = make_llama(settings.device).eval(), itertools.count(PROMPT_TOKENS, 8)
    works: dict[str, Work] = {
        "generation": lambda: generate(model, PROMPT_TOKENS, 4),
        "8 tokens after ever longer prompts": lambda: generate(model, next(lengths), 8),
    }
    runs = (4 * settings.runs, settings.runs)
    return [
        compared(settings, name, work, "an empty mode", 3, count)
        for (name, work), count in zip(works.items(), runs, strict=True)
    ]
