"""Resizing by a scale that leaves an axis as long as it was."""

from __future__ import annotations

from firstdiff.calls.operator_table import OPERATORS
from firstdiff.referee.core.case import Case, Ruling, judges

_DOUBT = "an axis keeps its length despite a scale, which the CPU and a GPU read differently"


def depends_on_device(case: Case) -> bool:
    """Whether it ran on a GPU, and the CPU may mean something else by the same call."""
    given = case.given
    scales = [value for name, value in given.items() if name.startswith("scales")]
    if not case.on_gpu or not scales:
        return False
    before = given["input_size"] if "input_size" in given else given["self"].shape
    axes = zip(before[2:], given["output_size"], scales)
    return any(old == new and scale not in (None, 1) for old, new, scale in axes)


def with_doubt(case: Case) -> Ruling:
    return {at: it._replace(doubt=_DOUBT) for at, it in case.by_framework().items()}


@judges(*(name for name in OPERATORS if "upsample_" in name and not name.endswith("backward")))
def _resized(case: Case) -> Ruling:
    return with_doubt(case) if depends_on_device(case) else {}
