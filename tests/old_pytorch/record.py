"""Records a small model with whichever PyTorch runs this: record.py MODEL B.h5."""

import sys

import torch
from torch import nn

import firstdiff


def conv_stack():
    widths = (3, 32, 64, 128, 256, 512, 256, 128, 64, 32, 1)
    layers = [nn.Conv2d(a, b, 3, padding=1) for a, b in zip(widths, widths[1:])]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)), torch.randn(2, 3, 12, 12)


def stock_modules():
    layers = [
        nn.Embedding(9, 8),
        nn.Conv1d(6, 4, 3, padding=1),
        nn.BatchNorm1d(4, momentum=None),
        nn.MaxPool1d(2),
        nn.AvgPool1d(1),
        nn.AdaptiveAvgPool1d(4),
        nn.Unflatten(2, (2, 2)),
        nn.ConvTranspose2d(4, 4, 3, stride=2, output_padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.AvgPool2d(2, stride=1, padding=1),
        nn.GroupNorm(2, 4),
        nn.BatchNorm2d(4).eval(),
        nn.AdaptiveAvgPool2d((2, None)),
        nn.Linear(4, 4),
        nn.Flatten(),
        nn.Dropout().eval(),
        nn.Linear(32, 7),
        nn.LayerNorm(7),
        *(nn.GELU(), nn.ELU(), nn.SiLU(), nn.LeakyReLU(), nn.Hardswish(), nn.Hardtanh()),
        *(nn.Tanh(), nn.Softplus(), nn.ReLU6(), nn.Hardsigmoid(), nn.Sigmoid()),
        *(nn.Softmax(1), nn.LogSoftmax(1)),
    ]
    return nn.Sequential(*layers), torch.randint(9, (3, 6))


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def residual():
    return Residual(nn.Linear(4, 4)), torch.randn(2, 4)


class Untranslated(nn.Module):
    """Releases round these differently, so an old one must judge its own results."""

    def forward(self, x):
        return x.erfinv().sinh().sort().values.cumprod(1), x.logit(), x.digamma()


def untranslated():
    return Untranslated(), torch.rand(100, 9)


if __name__ == "__main__":
    torch.manual_seed(0)
    models = (conv_stack, stock_modules, residual, untranslated)
    model, x = {f.__name__: f for f in models}[sys.argv[1]]()
    with firstdiff.record(sys.argv[2], model):
        model(x)
