"""What the collector does once the program has ended."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal

from firstdiff.base.channel import Message
from firstdiff.launch.command.collector import Collector, say
from firstdiff.launch.results.json_output import JsonOutput
from firstdiff.launch.results.next_step import next_step, wrong_python_step
from firstdiff.launch.results.places import Places
from firstdiff.launch.results.process import Process, foremost
from firstdiff.launch.results.report import Report
from firstdiff.launch.results.stored_findings import read_stored_findings
from firstdiff.recording.session.recording import Recording

_UNREACHED = (
    "loaded PyTorch without firstdiff: its PYTHONPATH was replaced or ignored, or its Python is "
    "older than 3.7"
)


def _state_missing_summary(command: str, process: Process) -> None:
    if not process.has_ended:
        process.gap = "was still running when the command ended"
        if command == "record":
            process.gap += f", and will write {process.provisional}"
    elif command == "watch" or process.has_worked:
        process.gap = "ended without a summary"


def _record_nothing(places: Places, processes: list[Process]) -> None:
    """A recording always leaves a bundle. That of a process that computed nothing says why."""
    idle = [it for it in processes if it.is_final and it.provisional.exists()]
    process = foremost(idle)
    if process is None:
        process = Process(len(processes) + 1, os.getpid(), places.provisional())
        with Recording(process.provisional, quiet=True, json=process.json_file) as empty:
            pass
        process.take(empty.summary(), empty.report)
        processes.append(process)
    process.has_worked = True


def _gaps(command: str, collector: Collector, ending: Message | None, is_script: bool) -> list[str]:
    gaps = [
        f"{name} (pid {pid}) {_UNREACHED}" for pid, name in collector.descendants.unreached.items()
    ]
    status = ending["status"] if ending else -signal.SIGKILL
    are_steps_done = all(it.is_early for it in collector.processes if it.has_worked)
    # A script's own session knows whether an error has cut it short, or was its last assertion.
    if command == "record" and status != 0 and (status < 0 or not is_script) and not are_steps_done:
        how = f"exited with {status}" if status > 0 else f"was ended by signal {-status}"
        gaps.append(f"the program {how}")
    return gaps


def conclude(
    command: str,
    options: argparse.Namespace,
    collector: Collector,
    ending: Message | None,
    places: Places,
    json_output: JsonOutput | None,
) -> int:
    """Reports, and returns the exit code for a program that has itself exited with 0."""
    processes = collector.processes
    try:
        # Whoever has stopped the program may not wait while its bundles are judged again.
        is_urgent = ending is None or (ending["was_signalled"] and ending["status"] != 0)
        for process in processes:
            if not process.is_final and not process.gap:
                _state_missing_summary(command, process)
                if process.bundle is not None and not process.summary and not is_urgent:
                    read_stored_findings(process)
        if command == "record" and not any(it.has_worked for it in processes):
            _record_nothing(places, processes)
        collector.place_bundles(have_findings_changed=True)
        notes = [f"{file} is from an earlier run" for file in places.earlier_files()]
        gaps = _gaps(command, collector, ending, options.is_script)
        report = Report(command, processes, gaps, notes)
        has_failed = ending is not None and ending["status"] != 0 and not is_urgent
        step = wrong_python_step(options.program) if has_failed else ""
        step = step or next_step(command, report.foremost_process(), has_failed, options.stack)
        say(report.text() + step)
        if json_output is not None:
            first = foremost(processes)
            json_output.write(report.json(), first.label if first else "process0")
        return report.exit_code(options.fail_on)
    finally:
        for process in processes:
            for file in [process.json_file] + [process.provisional] * (not process.has_worked):
                with contextlib.suppress(FileNotFoundError):
                    file.unlink()
