"""What a family of cases is made of: a layer that PyTorch has run, and random operands."""

from dataclasses import dataclass, field

import torch

DATA_KINDS = ("normal", "relu", "positive", "constant", "spiky")
DTYPES = (torch.float64, *[torch.float32, torch.float16, torch.bfloat16] * 3)


@dataclass
class Layer:
    """One of firstdiff's ops with PyTorch's results. None is an operand that is left out."""

    op: str
    inputs: list
    outputs: list
    attributes: dict = field(default_factory=dict)
    kernel: str = ""  # Which of PyTorch's kernels ran, if there is a choice.
    remark: str = ""  # Whatever else tells this case from others.
    tf32: bool = False


class Draw:
    """The random choices of one case. The dtype and the kind of data hold for all of it."""

    def __init__(self, rng, device):
        self.rng = rng
        self.device = device
        self.on_gpu = device != "cpu"
        self.dtype = rng.choice(DTYPES)
        self.kind = rng.choice(DATA_KINDS)
        self.tf32 = self.on_gpu and self.dtype == torch.float32 and rng.random() < 0.3
        torch.manual_seed(rng.getrandbits(31))
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = self.tf32

    def pick(self, *choices):
        return self.rng.choice(choices)

    def data(self, *shape, scale=1.0, mean=0.0, kind=None):
        """Spiky data has one value in 10,000 that is 200 times larger."""
        values = torch.randn(shape, dtype=torch.float64)
        match kind or self.kind:
            case "relu":
                values = values.relu()
            case "positive":
                values = torch.rand_like(values)
            case "constant":
                values = torch.full_like(values, 0.1 + self.rng.random())
            case "spiky":
                values = torch.where(torch.rand_like(values) < 1e-4, values * 200, values)
        return (values * scale + mean).to(self.device, self.dtype)
