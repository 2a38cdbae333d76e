"""Shows without firstdiff what scripts/check_compiled.py objects to in PyTorch 2.11, on a GPU."""

from collections.abc import Callable

import torch
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def show(name: str, function: Callable[..., torch.Tensor], *operands: torch.Tensor) -> None:
    def result(run: Callable[..., torch.Tensor]) -> torch.Tensor:
        y, last = run(*operands), operands[-1]
        return (torch.autograd.grad(y.sum(), last)[0] if last.requires_grad else y).flatten()

    eager, compiled = result(function), result(torch.compile(function))
    differing = (eager != compiled).nonzero().flatten().tolist()
    example = "".join(f": {compiled[i]} for {eager[i]}" for i in differing[:1])
    print(f"{name}: {len(differing)} of {len(eager)} differ{example}")


x = torch.linspace(1, 9, 256, device=DEVICE)
a, b = x.bfloat16(), x.half()
show("x // x", lambda a, b: torch.div(a, b, rounding_mode="floor"), a, a.clone())
show("the gradient of fmod(x, x)", lambda a, b: a.fmod(b), b, b.clone().requires_grad_())
show("nextafter in bfloat16", lambda a, b: a.nextafter(b), a, torch.zeros_like(a))
row = torch.ones(1, 1, 10, device=DEVICE, requires_grad=True)
show("the gradient of avg_pool1d", lambda x: functional.avg_pool1d(x, 4, 4, ceil_mode=True), row)
