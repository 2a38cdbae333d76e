"""One verdict, text and JSON for all the processes."""

from __future__ import annotations

import contextlib
import json

from firstdiff.base.channel import Message
from firstdiff.base.errors import with_short_error
from firstdiff.base.verdicts import EXIT_FAILURE, EXIT_INCOMPLETE, FINDINGS, VERDICTS, empty_report
from firstdiff.launch.results.process import Process, first_with, foremost, in_order
from firstdiff.recording.watching.coverage import conclusion_text, coverage_text, merged


def finding_text(process: Process) -> str:
    """The process's own report, with the bundle's present name."""
    provisional = process.provisional
    return process.text.replace(str(provisional), str(process.bundle or provisional))


def headline(process: Process) -> str:
    kind = min(filter(process.summary.get, FINDINGS), key=process.order_of)
    finding = process.summary[kind]
    words = [process.name]
    if finding.get("step") is not None:
        words.append(f"step {finding['step']}")
    words.append(ascii(finding["layer"])[1:-1])
    what = finding.get("verdict") or "a NaN or an infinity"
    return f"{', '.join(words)}: {what}"


def row(process: Process) -> str:
    verdict = process.summary.get("verdict") or "incomplete"
    found = headline(process) if process.has_finding() else f"{process.name}: {verdict}"
    return f"{found} ({process.bundle})" if process.bundle else found


class Report:
    """`gaps` are sentences on work that is missing, besides those that the processes have."""

    def __init__(
        self, command: str, processes: list[Process], gaps: list[str], notes: list[str]
    ) -> None:
        self._command = command
        self._processes = in_order([it for it in processes if it.has_worked or it.gap])
        self._worked = [it for it in self._processes if it.has_worked and it.summary]
        self._first = foremost(self._worked)
        self._gaps = [f"{it.name} (pid {it.pid}) {it.gap}" for it in processes if it.gap] + gaps
        self._notes = notes
        # If none has worked, the idle ones may say why.
        coverages = (it.summary.get("coverage") for it in self._worked or processes)
        self._coverage = merged(list(filter(None, coverages)))
        # A watch samples, so it states its gaps beside its verdict.
        self._is_incomplete = not self._worked or (command == "record" and bool(self._gaps))

    def verdict(self) -> str:
        verdicts = [it.summary["verdict"] or "incomplete" for it in self._worked]
        return max(verdicts + ["incomplete"] * self._is_incomplete, key=VERDICTS.index)

    def foremost_process(self) -> Process | None:
        return self._first

    def exit_code(self, fail_on: str | None) -> int:
        """For a program that has itself exited with 0."""
        if self._command == "watch":
            if first_with(FINDINGS, self._worked) is not None:
                return EXIT_FAILURE
            return 0 if self._coverage["calls"] else EXIT_INCOMPLETE
        if fail_on is None:
            return 0
        codes = [it.summary["passes"][fail_on] for it in self._worked]
        if EXIT_FAILURE in codes:
            return EXIT_FAILURE
        return EXIT_INCOMPLETE if self._is_incomplete or any(codes) else 0

    def text(self) -> str:
        first, lines = self._first, []
        is_alone = len(self._processes) == 1 and self._processes[0].rank is None
        if first is not None and first.text:
            lines += [] if is_alone else [f"The report of {first.name}:"]
            lines.append(finding_text(first).rstrip("\n"))
        if not is_alone and self._processes:
            lines += ["", "Processes:", *(f"  {row(it)}" for it in self._processes)]
        elif is_alone and self._processes[0].bundle and not self._processes[0].names_its_bundle():
            lines.append(f"Wrote {self._processes[0].bundle}")
        if self._command == "watch":
            lines.append(coverage_text(self._coverage).rstrip("\n"))
        lines += [f"Not covered: {with_short_error(gap)}" for gap in self._gaps]
        lines += [f"Note: {note}" for note in self._notes]
        if first is not None and first.has_finding() and not is_alone:
            lines.append(f"First finding: {headline(first)}")
        if self._command == "watch":
            summary = {kind: self._first_of(kind) for kind in FINDINGS}
            lines.append(
                conclusion_text(
                    {**summary, "verdict": self.verdict(), "coverage": self._coverage}
                ).rstrip("\n")
            )
        elif first is None or not is_alone or self._gaps:
            lines.append(f"Verdict of the run: {self.verdict()}")
        return "\n".join(lines).lstrip("\n") + "\n"

    def json(self) -> Message:
        """The whole report of the foremost process, with the findings of them all."""
        report = empty_report(self._command)
        if self._first is not None:
            with contextlib.suppress(FileNotFoundError):
                report.update(json.loads(self._first.json_file.read_bytes()))
        report["verdict"] = self.verdict()
        for kind in FINDINGS:
            report[kind] = self._first_of(kind)
        if self._command == "watch":
            report["coverage"] = {**self._coverage, "not_covered": self._gaps}
        report["notes"] += self._gaps + self._notes
        report["processes"] = [
            {
                "rank": it.rank,
                "pid": it.pid,
                "verdict": it.summary.get("verdict") or "incomplete",
                "bundle": it.bundle and str(it.bundle),
                **{kind: it.summary.get(kind) for kind in FINDINGS},
            }
            for it in self._processes
        ]
        return report

    def _first_of(self, kind: str) -> Message | None:
        process = first_with((kind,), self._worked)
        return None if process is None else {**process.summary[kind], "rank": process.rank}
