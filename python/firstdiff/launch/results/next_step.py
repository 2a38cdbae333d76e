"""The last line of a report, with the command that leads on to a zip for an issue."""

from __future__ import annotations

import importlib.util
import shlex
import sys
from pathlib import Path

from firstdiff.launch.results.process import Process


def _word(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


def wrong_python_step(program: list[str]) -> str:
    """For a program that failed. The `pip` on the path often belongs to another Python."""
    if program[0] != sys.executable or importlib.util.find_spec("torch") is not None:
        return ""
    return (
        f"Next: firstdiff runs scripts with {sys.executable}, which has no PyTorch. Install "
        "firstdiff with `python -m pip` of the Python that has it, and run `python -m firstdiff`.\n"
    )


def next_step(command: str, first: Process | None, has_failed: bool, stacks: list[str]) -> str:
    """`first` has the foremost bundle. `has_failed` says that the program crashed or raised."""
    if first is None or first.bundle is None:
        if command != "watch" or not has_failed:
            return ""
        return (
            "Next: the program failed, and watch saves nothing of a crash or an error. "
            "Run it under firstdiff record.\n"
        )
    bundle = first.bundle
    if first.summary.get("first_divergence"):
        small = "smaller.h5" if bundle.name == "small.h5" else "small.h5"
        step = f"reduce {_word(bundle)} -o {small}"
    elif first.has_finding() or has_failed:
        # No kernel is known to be wrong, so reduce would find nothing to shrink.
        step = f"pack {_word(bundle)} -o {_word(bundle.with_suffix('.zip'))}"
    else:
        return ""
    options = "".join(f" --stack {_word(Path(stack))}" for stack in stacks)
    return f"Next: firstdiff {step}{options}\n"
