"""What is known about one process of the program."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from firstdiff.base.channel import Message
from firstdiff.base.verdicts import FINDINGS, has_finding


@dataclass(eq=False)
class Process:
    number: int  # Counted from 1, in the order in which the processes began.
    pid: int
    provisional: Path  # Where it writes its bundle.
    rank: int | None = None
    bundle: Path | None = None  # Where that is now.
    has_worked: bool = False
    has_ended: bool = False
    is_final: bool = False  # Whether the summary covers all that it did.
    is_early: bool = False  # Whether it had recorded all its steps before it ended.
    summary: Message = field(default_factory=dict)
    text: str = ""
    gap: str = ""  # Why some or all of its work is missing from the report.

    @property
    def json_file(self) -> Path:
        return self.provisional.with_name(f"{self.provisional.name}.json")

    @property
    def name(self) -> str:
        return f"process {self.number}" if self.rank is None else f"rank {self.rank}"

    @property
    def label(self) -> str:
        """Its part of a file's name."""
        return self.name.replace(" ", "")

    def take(self, summary: Message, text: str) -> None:
        self.summary, self.text = summary, text
        if summary["rank"] is not None:
            self.rank = summary["rank"]

    def names_its_bundle(self) -> bool:
        return self.provisional.name in self.text

    def has_finding(self) -> bool:
        return has_finding(self.summary)

    def order_of(self, kind: str) -> tuple[int, bool, float]:
        """Within a step, a NaN that came from another rank may be noticed before the one that
        caused it."""
        finding = self.summary[kind]
        step = -1 if finding.get("step") is None else finding["step"]
        return step, finding.get("cause") == "input", self.summary["found_at"] or float("inf")


def first_with(kinds: tuple[str, ...], processes: list[Process]) -> Process | None:
    """The process that has the first finding of these kinds."""
    found = [(it, kind) for it in processes for kind in kinds if it.summary.get(kind)]
    return min(found, key=lambda pair: pair[0].order_of(pair[1]))[0] if found else None


def in_order(processes: list[Process]) -> list[Process]:
    return sorted(processes, key=lambda it: (it.rank is None, it.rank, it.number))


def foremost(processes: list[Process]) -> Process | None:
    """The one with the first finding, or else the lowest rank, or else the oldest."""
    ordered = in_order(processes)
    return first_with(FINDINGS, ordered) or next(iter(ordered), None)
