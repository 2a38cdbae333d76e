"""The process that the user starts. It checks the outputs, and then runs the program.

A fork of it, the collector, has a session of its own. So the bundles get their names even if the
launcher and the program are killed.
"""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import socket
import traceback
from pathlib import Path
from typing import Callable, NoReturn

from firstdiff.base.channel import Channel
from firstdiff.base.errors import Error
from firstdiff.base.program import find_program
from firstdiff.base.verdicts import EXIT_USAGE
from firstdiff.launch.command.collector import Collector, say
from firstdiff.launch.command.conclusion import conclude
from firstdiff.launch.command.options import parse, session_options
from firstdiff.launch.command.signals import Signals, exit_with
from firstdiff.launch.command.stack import environment_on_stack
from firstdiff.launch.plan.plan import Plan
from firstdiff.launch.process.session import SESSIONS
from firstdiff.launch.results.json_output import JsonOutput
from firstdiff.launch.results.places import Places


def _places_for(name: str, force: bool) -> Places:
    output = Path(name)
    if output.exists() and not output.is_file():
        raise Error(f"cannot write '{name}': it is not a regular file")
    if not output.parent.is_dir():
        raise Error(f"cannot write '{name}': its folder does not exist")
    places = Places(output)
    if not os.access(places.main.parent, os.W_OK):
        raise Error(f"cannot write '{name}': its folder is not writable")
    for file in [] if force else places.earlier_files():
        raise Error(f"{file} exists; replace it with --force")
    return places


def _absolute_program() -> str:
    """The program's processes may have another folder, or another PATH."""
    named = find_program()
    found = shutil.which(named)
    if found is None:
        raise Error(f"cannot start {named}")
    return str(Path(found).absolute())


def _fork(work: Callable[[], int]) -> int:
    """Returns the number of a process that exits with what work() returns."""
    child = os.fork()
    if child != 0:
        return child
    code = EXIT_USAGE
    try:
        os.setsid()
        code = work()
    except (Error, OSError) as error:
        say(f"firstdiff: {error}\n")
    except Exception:
        say(traceback.format_exc())
    finally:
        os._exit(code)


def launch(command: str, words: list[str]) -> NoReturn:
    options = parse(command, words)
    chosen = session_options(command, options)
    try:
        SESSIONS[command](options.output, **chosen)  # This only checks the options.
    except ValueError as error:
        raise Error(str(error)) from None
    places = _places_for(options.output, options.force)
    json_output = None if options.json is None else JsonOutput(options.json)
    plan = Plan(command, chosen, json_output is not None, f"firstdiff-{secrets.token_hex(16)}")
    variables = {**plan.variables(), "FIRSTDIFF": _absolute_program()}

    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{plan.address}")
    listener.listen(socket.SOMAXCONN)
    ours, theirs = socket.socketpair()
    to_collector, launcher = Channel(ours), os.getpid()

    def collect() -> int:
        collector = Collector(plan, places, listener, launcher)
        ending = collector.collect(Channel(theirs))
        if ending is not None and ending["status"] is None:
            return EXIT_USAGE
        return conclude(command, options, collector, ending, places, json_output)

    signals = Signals()
    with listener, theirs:
        collector = _fork(collect)
    status = None
    try:
        with environment_on_stack(options.stack) as environment:
            status = signals.run(options.program, {**environment, **variables})
    finally:
        with contextlib.suppress(OSError):
            to_collector.send({"status": status, "was_signalled": signals.was_signalled})
        code = signals.wait_for(collector)
    exit_with(status or code)
