"""A training step of ResNet-50: firstdiff.record, against hooks and torch.save."""

import json
import subprocess
from pathlib import Path

import torch
from timing import PROGRAM, Row, Run, Settings, medians, run_function
from torch import nn

import firstdiff

BATCH = 32


class Step:
    def __init__(self, settings: Settings) -> None:
        from torchvision.models import resnet50

        torch.manual_seed(0)
        self.model: nn.Module = resnet50().to(settings.device)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.9)
        self.x = torch.randn(BATCH, 3, settings.side, settings.side, device=settings.device)
        self.labels = torch.randint(1000, (BATCH,), device=settings.device)

    def run(self) -> None:
        self.optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(self.model(self.x), self.labels))
        self.optimizer.step()


def save_with_hooks(step: Step, path: Path) -> None:
    """Saves each module's output and its gradient, and the weights and their gradients."""
    tensors = [step.x.cpu(), *(weight.detach().cpu() for weight in step.model.parameters())]

    def keep(_module: nn.Module, _inputs: object, output: torch.Tensor) -> None:
        tensors.append(output.detach().cpu())
        output.register_hook(lambda gradient: tensors.append(gradient.cpu()))

    leaves = [module for module in step.model.modules() if not list(module.children())]
    hooks = [module.register_forward_hook(keep) for module in leaves]
    step.run()
    for hook in hooks:
        hook.remove()
    tensors += [weight.grad.cpu() for weight in step.model.parameters() if weight.grad is not None]
    torch.save(tensors, path)


def record(step: Step, path: Path) -> None:
    with firstdiff.record(path, step.model, quiet=True) as recording:
        step.run()
    if recording.verdict != "rounding":
        raise RuntimeError(recording.report)


def tensor_bytes(bundle: Path) -> int:
    """Counts only the layers' outputs, not inputs or weights."""
    listed = subprocess.run([PROGRAM, "inspect", bundle, "--json", "-"], capture_output=True)
    outputs = [it for layer in json.loads(listed.stdout)["layers"] for it in layer["outputs"]]
    return sum(
        torch.Size(it["shape"]).numel() * int(getattr(torch, it["dtype"]).itemsize)
        for it in outputs
    )


def measure(settings: Settings) -> list[Row]:
    torch.backends.cudnn.allow_tf32 = False
    step = Step(settings)
    bundle, saved = settings.folder / "step.h5", settings.folder / "step.pt"

    def ours() -> Run:
        bundle.unlink(missing_ok=True)
        return run_function(lambda: record(step, bundle))

    def theirs() -> Run:
        saved.unlink(missing_ok=True)
        return run_function(lambda: save_with_hooks(step, saved))

    times = medians({"hooks": theirs, "record": ours}, settings.runs)
    our_gb, their_gb = tensor_bytes(bundle) / 1e9, saved.stat().st_size / 1e9
    remark = (
        f"`firstdiff.record` took {times['record'].seconds:.1f} s for {our_gb:.1f} GB of outputs, "
        f"and the hooks {times['hooks'].seconds:.1f} s for {their_gb:.1f} GB."
    )
    return [
        Row(
            "`firstdiff.record` of ResNet-50, per GB",
            Run(times["record"].seconds / our_gb),
            "hooks and `torch.save`",
            Run(times["hooks"].seconds / their_gb),
            1,
            remarks=[remark],
        )
    ]
