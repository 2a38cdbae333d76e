"""`watch` on a training step of ResNet-50 with 256 images, under autocast to bfloat16."""

from typing import Any

import torch
from timing import Row, Settings
from torch import nn
from watched_runs import Work, compared, training


def resnet_step(settings: Settings, layout: torch.memory_format) -> Work:
    from torchvision.models import resnet50

    device, batch = settings.device, 2 if settings.device == "cpu" else 256
    model = resnet50().to(device, memory_format=layout)
    x = torch.randn(batch, 3, settings.side, settings.side, device=device)
    x, labels = (
        x.contiguous(memory_format=layout),
        torch.randint(1000, (batch,), device=device),
    )

    def loss() -> Any:
        with torch.autocast(x.device.type, torch.bfloat16):
            return nn.functional.cross_entropy(model(x), labels)

    return training(model, torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9), loss)


def measure(settings: Settings) -> list[Row]:
    """With channels last the GPU is quicker, and Python's time for each operator shows more."""
    layouts = {
        "a ResNet-50 step": torch.contiguous_format,
        "the same, channels last": torch.channels_last,
    }
    return [
        compared(settings, name, resnet_step(settings, layout), "plain", 1.35, 8 * settings.runs)
        for name, layout in layouts.items()
    ]
