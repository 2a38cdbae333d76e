"""The command lines of `record` and `watch`."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from firstdiff.base.verdicts import LEVELS
from firstdiff.launch.plan.plan import STARTUP

_FORMS = "SCRIPT [ARG...] | -m MODULE [ARG...] | -- COMMAND..."
_DESCRIPTIONS = {
    "record": "Run a program as it is, and record every PyTorch operator in each of its processes.",
    "watch": "Run a program as it is, and save the first PyTorch operator that is wrong or makes a "
    "NaN, in any of its processes.",
}
_EXIT_CODES = {
    "record": "Exit codes: the program's own. If that is 0 and --fail-on is given: 1 a layer "
    "fails; 125 incomplete. 2 bad usage.",
    "watch": "Exit codes: the program's own if that is not 0; else 1 a fault or a first NaN; 125 "
    "nothing was watched; 0 nothing was found. 2 bad usage.",
}
_FLAGS = ("--force", "--help", "-h")


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"firstdiff {command}",
        usage=f"%(prog)s -o B.h5 [OPTION...] {_FORMS}",
        description=_DESCRIPTIONS[command],
        epilog=_EXIT_CODES[command],
    )
    add = parser.add_argument
    add("-o", "--output", metavar="B.h5", required=True, help="the bundle with the first finding")
    add("--force", action="store_true", help="replace the bundles of an earlier run")
    add("--json", metavar="FILE|-", help="also write the report as JSON (-: to stdout)")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    if command == "record":
        keep = "every output (default), or only hashes and samples of them"
        add("--keep", choices=("full", "digest"), default="full", help=keep)
        add("--steps", metavar="3:5", help="record only these calls of the model, counted from 0")
        add("--weights", metavar="FILE", help="leave out the weights that this holds", **repeated)
        add("--fail-on", choices=LEVELS, help="the least finding that exits 1")
    else:
        judge = "the first call of each kind and a sample of the rest (default), or every call"
        add("--judge", choices=("sample", "all"), default="sample", help=judge)
    add("--include", metavar="MODULE", help=f"{command} only these modules", **repeated)
    add("--exclude", metavar="MODULE", help="leave out these modules", **repeated)
    stack = "put this folder's cuDNN and cuBLAS under PyTorch; repeat to overlay"
    add("--stack", metavar="DIR", help=stack, **repeated)
    return parser


def _start_of_program(words: list[str]) -> int:
    """argparse cannot tell which of the three forms it met."""
    index = 0
    while index < len(words) and words[index].startswith("-") and words[index] not in ("-m", "--"):
        word = words[index]
        is_joined = "=" in word or (not word.startswith("--") and len(word) > 2)
        index += 1 if is_joined or any(flag.startswith(word) for flag in _FLAGS) else 2
    return index


def _this_python() -> list[str]:
    """With the options that it was given, except those that would keep firstdiff out."""
    given: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    unbuffered = ["-u"] * getattr(sys.stdout, "write_through", False)
    return [
        sys.executable,
        *(word for word in given if word not in ("-I", "-E", "-S")),
        *unbuffered,
    ]


def _is_same_file(one: str, other: str) -> bool:
    with contextlib.suppress(OSError):
        return Path(one).samefile(other)
    return False


def parse(command: str, words: list[str]) -> argparse.Namespace:
    """Besides the options, the result has `program`, the words to run, and `is_script`."""
    parser, start = _parser(command), _start_of_program(words)
    options = parser.parse_args(words[:start], argparse.Namespace(weights=[], fail_on=None))
    program = words[start:]
    if program in ([], ["-m"], ["--"]):
        parser.error(f"say what to run: {_FORMS}")
    options.is_script = program[0] not in ("-m", "--")
    if program[0] == "--":
        if shutil.which(program[1]) is None:
            parser.error(f"there is no command {program[1]}")
        options.program = program[1:]
    elif options.is_script and not Path(program[0]).exists():
        parser.error(f"there is no script {program[0]}")
    else:
        runner = [str(STARTUP / "run_script.py")] * options.is_script
        options.program = [*_this_python(), *runner, *program]

    for file in options.weights:
        if not Path(file).exists():
            parser.error(f"there is no file {file}")
    for given in (*program, *options.weights):
        for what, output in (("bundle", options.output), ("report", options.json)):
            if output not in (None, "-") and _is_same_file(output, given):
                parser.error(f"the {what} would replace {given}, which the program needs")
    if options.json and os.path.realpath(options.json) == os.path.realpath(options.output):
        parser.error("-o and --json name the same file")
    return options


def session_options(command: str, options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of firstdiff.record or firstdiff.watch. The program may change its folder."""
    chosen = {"include": options.include, "exclude": options.exclude}
    if command == "watch":
        return {**chosen, "judge": options.judge}
    weights = [str(Path(file).absolute()) for file in options.weights]
    return {**chosen, "keep": options.keep, "steps": options.steps, "weights": weights}
