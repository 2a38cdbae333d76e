"""Keeps the bundle with the first finding at -o, and the others beside it."""

from __future__ import annotations

from firstdiff.launch.results.places import Places
from firstdiff.launch.results.process import Process, foremost


def _move(places: Places, process: Process, may_be_main: bool) -> None:
    assert process.bundle is not None
    process.bundle = places.move(process.bundle, process.label, may_be_main)


def take_new_bundle(process: Process) -> bool:
    """Whether the process has written a bundle since the last call. It replaces its earlier one."""
    if not process.has_worked or not process.provisional.exists():
        return False
    process.bundle = process.bundle or process.provisional
    process.provisional.replace(process.bundle)
    return True


def arrange(places: Places, processes: list[Process]) -> None:
    with_bundles = [it for it in processes if it.bundle is not None and it.bundle.exists()]
    first = foremost(with_bundles)
    is_rank_0_elsewhere = first is not None and first.rank and all(it.rank != 0 for it in processes)
    if first is not None and is_rank_0_elsewhere and not first.has_finding():
        first = None
    for process in with_bundles:
        if process is not first:
            _move(places, process, may_be_main=False)
    if first is not None:
        _move(places, first, may_be_main=True)
