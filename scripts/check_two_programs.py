#!/usr/bin/env python3
"""Records pretrained models in several forms, compares them, and checks each answer.

    check_two_programs.py FOLDER [CHECK...] [--other-transformers DIR]

The checks are attention, releases, tokens and resnet. `releases` needs another transformers in DIR,
as `pip install --target DIR --no-deps` puts it there, and `resnet` needs a GPU. It downloads about
900 MB of weights, and writes some 6 GB of bundles to FOLDER.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

os.environ.setdefault("USE_HUB_KERNELS", "0")  # Otherwise transformers may download kernels.

import torch
import transformers

import firstdiff

GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RESNET = "microsoft/resnet-50"
PROMPT = "The same model gives another answer after the driver was upgraded, and"


def language_model(name: str, attention: str = "sdpa") -> Any:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation=attention)
    return model.float().eval()


def generate(model: Any, count: int) -> list[int]:
    prompt = transformers.AutoTokenizer.from_pretrained(model.name_or_path)(PROMPT)["input_ids"]
    ids = torch.tensor([prompt], device=model.device)
    options = {"max_new_tokens": count, "do_sample": False, "pad_token_id": 0}
    text = model.generate(ids, attention_mask=torch.ones_like(ids), **options)
    return list(text[0, len(prompt) :].tolist())


def record_text(path: Path, model: Any, count: int = 3) -> Path:
    with firstdiff.record(path, model, force=True, quiet=True):
        generate(model, count)
    return path


def compare(first: Path, second: Path, module: str | None = None) -> firstdiff.Report:
    """It must pass, or else name `module`."""
    start = time.monotonic()
    report = firstdiff.compare(first, second)
    print(f"== {first.name} against {second.name}, in {time.monotonic() - start:.1f} s\n{report}")
    found = report.first_divergence
    if (report.exit_code, found and found.module) != (0 if module is None else 1, module):
        raise SystemExit(f"expected {module or 'a pass'}")
    return report


def check_attention(folder: Path, _: argparse.Namespace) -> None:
    eager = record_text(folder / "eager.h5", language_model(GPT2, "eager"))
    model = language_model(GPT2)
    sdpa = record_text(folder / "sdpa.h5", model)
    compare(eager, sdpa)
    blocks = model.transformer.h
    blocks[5].ln_1.eps = 1e-3
    epsilon = record_text(folder / "epsilon.h5", model)
    blocks[5].ln_1.eps, blocks[7].attn.is_causal = 1e-5, False
    mask = record_text(folder / "mask.h5", model)
    for healthy in (eager, sdpa):
        compare(healthy, epsilon, "transformer.h.5.ln_1")
        compare(healthy, mask, "transformer.h.7.attn")


def record_release(folder: Path, _: argparse.Namespace) -> None:
    for attention in ("eager", "sdpa"):
        name = f"{transformers.__version__}-{attention}.h5"
        record_text(folder / name, language_model(GPT2, attention))


def check_releases(folder: Path, options: argparse.Namespace) -> None:
    if options.other_transformers is None:
        raise SystemExit("`releases` needs --other-transformers")
    ours, theirs = folder / "ours", folder / "theirs"
    ours.mkdir(exist_ok=True)
    record_release(ours, options)
    path = os.pathsep.join([options.other_transformers, *sys.path[1:]])
    command = [sys.executable, __file__, str(theirs), "record_release"]
    subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": path})
    for first in sorted(theirs.glob("*.h5")):
        for second in sorted(ours.glob("*.h5")):
            compare(first, second)


def check_tokens(folder: Path, _: argparse.Namespace) -> None:
    wide, narrow = language_model(SMOL), language_model(SMOL).bfloat16()
    texts = generate(wide, 100), generate(narrow, 100)
    step = next((i for i, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), None)
    if step is None:
        raise SystemExit("the texts do not part on this machine; try another PROMPT")
    first = record_text(folder / "float32.h5", wide, step + 3)
    report = compare(first, record_text(folder / "bfloat16.h5", narrow, step + 3))
    opening = "\n".join(str(report).splitlines()[:10])
    expected = f"Token {step + 1} is {texts[0][step]} in the capture and {texts[1][step]} in"
    if expected not in opening or " apart " not in opening:
        raise SystemExit(f"expected '{expected}' and a margin in the first ten lines")


def check_resnet(folder: Path, _: argparse.Namespace) -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained(RESNET).eval()
    images = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))

    def record(name: str, device: str, compiled: bool) -> Path:
        called, x = torch.compile(model.to(device), disable=not compiled), images.to(device)
        with torch.no_grad(), firstdiff.record(folder / name, model, force=True, quiet=True) as it:
            called(x).logits.argmax(-1).tolist()
        if it.verdict != "rounding":
            raise SystemExit(f"expected every layer to be judged and right:\n{it.report}")
        return folder / name

    on_cpu = record("cpu.h5", "cpu", compiled=False)
    compare(on_cpu, record("gpu.h5", "cuda", compiled=False))
    compare(on_cpu, record("compiled.h5", "cuda", compiled=True))


CHECKS = {
    "attention": check_attention,
    "releases": check_releases,
    "tokens": check_tokens,
    "resnet": check_resnet,
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("checks", nargs="*", default=list(CHECKS))
    parser.add_argument("--other-transformers")
    options = parser.parse_args()
    steps = {**CHECKS, "record_release": record_release}
    if unknown := sorted(set(options.checks) - set(steps)):
        parser.error(f"no such check: {', '.join(unknown)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.checks:
        steps[name](options.folder, options)


if __name__ == "__main__":
    main()
