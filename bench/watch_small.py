"""`watch` on a loop of small layers on the CPU, where its cost for each operator shows most."""

import resource

import torch
from timing import Row, Settings
from torch import nn
from watched_runs import Work, compared, training

import firstdiff


def small_layers(trains: bool) -> Work:
    model = nn.Sequential(*(it for _ in range(4) for it in (nn.Linear(32, 32), nn.ReLU())))
    x = torch.randn(16, 32)
    step = training(model, torch.optim.SGD(model.parameters(), lr=1e-4), lambda: model(x).mean())

    def hundred() -> None:
        with torch.set_grad_enabled(trains):
            for _ in range(100):
                step() if trains else model(x)

    return hundred


def growth_over_a_million(settings: Settings) -> str:
    work, peaks = small_layers(trains=True), []
    with firstdiff.watch(settings.folder / "finding.h5", quiet=True) as watch:
        for calls in (100_000, 1_100_000):
            while watch.summary()["coverage"]["calls"] < calls:
                work()
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
    return f"Over a million operators, memory grew by {(peaks[1] - peaks[0]) / 1e6:.1f} MB."


def measure(settings: Settings) -> list[Row]:
    rows = [
        compared(settings, name, small_layers(trains), "an empty mode", 3, 10 * settings.runs)
        for name, trains in (("small layers", False), ("training small layers", True))
    ]
    rows[-1].remarks.append(growth_over_a_million(settings))
    return rows
