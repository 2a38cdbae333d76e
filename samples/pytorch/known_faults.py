"""The faults of stock PyTorch in docs/reference/rates.md, shown without firstdiff.

Each line gives what PyTorch computes, the right value, and whether the fault is there.
"""

import math

import torch
from torch.nn import functional


def matrix_exp(device):
    return torch.matrix_exp(torch.eye(2, dtype=torch.bfloat16, device=device))[0, 0], math.e


def soft_margin_loss(device):
    x = torch.tensor([12.0], dtype=torch.float16, device=device)
    return functional.soft_margin_loss(x, -torch.ones_like(x)), math.log1p(math.exp(12))


def soft_margin_loss_backward(device):
    x = torch.tensor([12.0], dtype=torch.float16, device=device, requires_grad=True)
    functional.soft_margin_loss(x, -torch.ones_like(x)).backward()
    return x.grad, 1 / (1 + math.exp(-12))


def floor_divide(device):
    x = torch.full((64,), 560, dtype=torch.bfloat16, device=device)
    return (x // torch.full_like(x, 3))[0], 186


def floor_mode(device):
    x = torch.full((64,), 560, dtype=torch.bfloat16, device=device)
    return x.div(torch.full_like(x, 3), rounding_mode="floor")[0], 186


def fmod(device):
    x = torch.full((64,), 5, dtype=torch.bfloat16, device=device)
    return x.fmod(torch.full_like(x, 2.0**-126))[0], 0


def remainder(device):
    x = torch.full((64,), 5, dtype=torch.bfloat16, device=device)
    return x.remainder(torch.full_like(x, 2.0**-126))[0], 0


def polygamma(device):
    x = torch.tensor(8.7890625, dtype=torch.float16, device=device)
    return x.polygamma(6), -720 * sum((8.7890625 + k) ** -7 for k in range(1000))


def fake_quantize_per_channel(device):
    x, scale = torch.tensor([[1e30]], device=device), torch.ones(1, device=device)
    zero = torch.zeros(1, dtype=torch.int32, device=device)
    return torch.fake_quantize_per_channel_affine(x, scale, zero, 0, -128, 127), 127


def nearest_backward(device):
    return _gradient_less_derivative("nearest", torch.zeros(1, 1, 4, device=device), 2.2), 0


def bicubic_backward(device):
    return _gradient_less_derivative("bicubic", torch.zeros(1, 1, 4, 4, device=device), 1.2), 0


def _gradient_less_derivative(mode, x, scale):
    """Resizing is linear, so its derivative by an element is its result for that element alone."""

    def total(image):
        y = functional.interpolate(image, scale_factor=scale, mode=mode).flatten()
        return (y * torch.arange(len(y), device=y.device)).sum()

    (gradient,) = torch.autograd.grad(total(x.requires_grad_()), x)
    units = torch.eye(x.numel(), device=x.device).view(-1, *x.shape)
    return (gradient.flatten() - torch.stack([total(unit) for unit in units])).abs().max()


def eig(device):
    vectors = torch.linalg.eig(torch.eye(70, device=device) + 0.1).eigenvectors
    return vectors.abs().square().sum(0).mean(), 1


def eigh(device):
    matrix = torch.full((48, 48), 0.1, dtype=torch.float64, device=device)
    return _departure_from_orthonormal(torch.linalg.eigh(matrix).eigenvectors), 0


def qr(device):
    matrices = torch.full((12, 31, 31), 0.1, device=device)
    return _departure_from_orthonormal(torch.linalg.qr(matrices).Q), 0


def _departure_from_orthonormal(vectors):
    products = vectors.double().mT @ vectors.double()
    return (products - torch.eye(products.shape[-1], device=products.device)).abs().max()


CASES = [
    matrix_exp,
    soft_margin_loss,
    soft_margin_loss_backward,
    floor_divide,
    floor_mode,
    fmod,
    remainder,
    polygamma,
    fake_quantize_per_channel,
    nearest_backward,
    bicubic_backward,
    eig,
    eigh,
    qr,
]

for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
    for case in CASES:
        found, right = case(device)
        is_right = math.isclose(found.item(), right, rel_tol=4e-3, abs_tol=1e-3 * (right == 0))
        word = "right" if is_right else "WRONG"
        print(f"{word}: {case.__name__} on {device} gives {found.item():.5g} for {right:.5g}")
