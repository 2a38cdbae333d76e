"""The conv stack: capture and compare, against saving and comparing its tensors by hand."""

import itertools
from pathlib import Path

import torch
from timing import PROGRAM, ROOT, Row, Run, Settings, medians, run_function, run_process
from torch import nn

CHANNELS = [3, 32, 64, 128, 256, 512, 256, 128, 64, 32, 1]


def model_and_input(settings: Settings) -> tuple[nn.Sequential, torch.Tensor]:
    torch.manual_seed(0)
    layers = [nn.Conv2d(a, b, 3, padding=1) for a, b in itertools.pairwise(CHANNELS)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)).to(settings.device)
    return model, torch.randn(16, 3, settings.side, settings.side, device=settings.device)


@torch.no_grad()
def outputs_on_host(model: nn.Sequential, x: torch.Tensor) -> list[torch.Tensor]:
    outputs = []
    for layer in model:
        x = layer(x)
        outputs.append(x.cpu())
    return outputs


def save_with_polygraphy(model: nn.Sequential, x: torch.Tensor, path: Path) -> None:
    from polygraphy.comparator import RunResults

    results = RunResults()
    results.add([{str(i): y.numpy() for i, y in enumerate(outputs_on_host(model, x))}])
    results.save(str(path))


def load_with_polygraphy(path: Path) -> None:
    from polygraphy.comparator import RunResults

    RunResults.load(str(path))


@torch.no_grad()
def compare_by_hand(model: nn.Sequential, x: torch.Tensor, path: Path) -> None:
    for layer, saved in zip(model, torch.load(path), strict=True):
        x = layer(x)
        torch.testing.assert_close(x, saved.to(x.device))


def capture(settings: Settings, bundle: Path, *options: str) -> Run:
    bundle.unlink(missing_ok=True)
    model = ROOT / "samples/conv_stack.json"
    shape = f"input=16x3x{settings.side}x{settings.side}"
    words = ["--shape", shape, "--device", settings.device, *options]
    return run_process(PROGRAM, "capture", model, "-o", bundle, *words, expect="Verdict: rounding")


def measure(settings: Settings) -> list[Row]:
    torch.backends.cudnn.allow_tf32 = False
    model, x = model_and_input(settings)
    full, digest, saved = (settings.folder / name for name in ("full.h5", "digest.h5", "saved.pt"))

    def save() -> Run:
        saved.unlink(missing_ok=True)
        return run_function(lambda: torch.save(outputs_on_host(model, x), saved))

    def compare(verdict: str, *options: str) -> Run:
        words = ["--device", settings.device, *options]
        return run_process(PROGRAM, "compare", full, *words, expect=f"Verdict: {verdict}")

    times = medians(
        {
            "save": save,
            "full": lambda: capture(settings, full),
            "digest": lambda: capture(settings, digest, "--keep", "digest"),
            "load": lambda: run_function(lambda: compare_by_hand(model, x, saved)),
            "identical": lambda: compare("identical"),
            "tf32": lambda: compare(
                "rounding" if x.is_cuda else "identical", "--precision", "tf32"
            ),
        },
        settings.runs,
    )
    saving = "`.cpu()` and `torch.save`", times["save"]
    loading = "`torch.load` and `assert_close`", times["load"]
    rows = [
        Row("`capture --keep full`", times["full"], *saving, 2.5),
        Row("`capture --keep digest`", times["digest"], *saving, 4),
        Row("`compare`, all layers identical", times["identical"], *loading, 5),
        Row("`compare --precision tf32`", times["tf32"], *loading, 1.5),
    ]
    if settings.polygraphy:
        saved.unlink()
        path = settings.folder / "saved.json"
        written = run_function(lambda: save_with_polygraphy(model, x, path))
        read = run_function(lambda: load_with_polygraphy(path))
        rows += [
            Row(rows[0].work, times["full"], "Polygraphy's `save`, once", written, None),
            Row(rows[3].work, times["tf32"], "Polygraphy's `load` alone, once", read, None),
        ]
    return rows
