"""firstdiff.compare and firstdiff.check."""

from __future__ import annotations

from typing import TYPE_CHECKING

from firstdiff.commands.invocation import Invocation
from firstdiff.commands.report import Report

if TYPE_CHECKING:
    from firstdiff.commands.invocation import File, Files


def compare(
    bundle: File,
    other: File | None = None,
    *,
    judge: str | None = None,
    fail_on: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    weights: Files = (),
    python: File | None = None,
    imports: Files = (),
    native: bool = False,
    device: str | None = None,
    stack: Files = (),
    chained: bool = False,
    precision: str | None = None,
    settings: str | None = None,
    repeat: int | None = None,
    no_sync: bool = False,
    cudnn_api: str | None = None,
    conv_algorithm: str | None = None,
    workspace: int | None = None,
    layout: str | None = None,
    staged_copies: bool = False,
    timeout: float | None = None,
    all_layers: bool = False,
    json: File | None = None,
    markdown: File | None = None,
    html: File | bool = False,
) -> Report:
    """Compares two bundles, or replays one under this Python, as `firstdiff compare` does.

    Each keyword is the option of that name (docs/reference/commands.md), and `imports` is
    --import. `html=True` makes the page for a notebook in the same run. Any verdict is returned,
    and firstdiff.Error is raised for bad usage or bad input.
    """
    options = {
        "judge": judge,
        "fail_on": fail_on,
        "rtol": rtol,
        "atol": atol,
        "weights": weights,
        "python": python,
        "import": imports,
        "native": native,
        "device": device,
        "stack": stack,
        "chained": chained,
        "precision": precision,
        "settings": settings,
        "repeat": repeat,
        "no_sync": no_sync,
        "cudnn_api": cudnn_api,
        "conv_algorithm": conv_algorithm,
        "workspace": workspace,
        "layout": layout,
        "staged_copies": staged_copies,
        "timeout": timeout,
        "all_layers": all_layers,
    }
    bundles = [bundle] if other is None else [bundle, other]
    return Report(Invocation("compare", bundles, options), json, markdown, html)


def check(
    bundle: File,
    *,
    explain: str | int | None = None,
    fail_on: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    weights: Files = (),
    python: File | None = None,
    imports: Files = (),
    device: str | None = None,
    stack: Files = (),
    all_layers: bool = False,
    json: File | None = None,
    markdown: File | None = None,
    html: File | bool = False,
) -> Report:
    """Judges one bundle against the referee, as `firstdiff check` does. See compare()."""
    options = {
        "explain": explain,
        "fail_on": fail_on,
        "rtol": rtol,
        "atol": atol,
        "weights": weights,
        "python": python,
        "import": imports,
        "device": device,
        "stack": stack,
        "all_layers": all_layers,
    }
    return Report(Invocation("check", [bundle], options), json, markdown, html)
