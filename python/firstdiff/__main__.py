"""python -m firstdiff record -o B.h5 script.py; any other command is the program's."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from pathlib import Path

from firstdiff import Error, record
from firstdiff.base.program import find_program
from firstdiff.recording.session.script import run_script

EXIT_USAGE = 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m firstdiff record",
        description="Run a script as it is, and record every PyTorch operator that it runs.",
    )
    parser.add_argument("-o", "--output", metavar="B.h5", required=True, help="the bundle to write")
    parser.add_argument("--force", action="store_true", help="replace the bundle if it exists")
    parser.add_argument(
        "--keep",
        choices=("full", "digest"),
        default="full",
        help="every output (default), or only hashes and samples of them",
    )
    for name, verb in (("--include", "record only"), ("--exclude", "leave out")):
        parser.add_argument(
            name, metavar="MODULE", action="append", default=[], help=f"{verb} these modules"
        )
    parser.add_argument(
        "--stack",
        metavar="DIR",
        action="append",
        default=[],
        help="put this folder's cuDNN and cuBLAS under PyTorch; repeat to overlay",
    )
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own")
    return parser


def _record(words: list[str]) -> None:
    parser = _parser()
    options = parser.parse_args(words)
    if not Path(options.script).exists():
        parser.error(f"there is no script {options.script}")
    for given in (options.script, *options.arguments):
        with contextlib.suppress(OSError):
            if Path(options.output).samefile(given):
                parser.error(f"the bundle would replace {given}, which the script needs")
    if options.stack and "FIRSTDIFF_STACK_FILES" not in os.environ:
        # Libraries can be swapped only before the process starts.
        program, again = find_program(), [sys.executable, "-m", "firstdiff", "record", *words]
        os.execvp(program, [program, "--on-stack", *options.stack, "--", *again])
    chosen = {name: getattr(options, name) for name in ("keep", "include", "exclude", "force")}
    run_script(options.script, options.arguments, record(options.output, **chosen))


def main() -> None:
    try:
        if sys.argv[1:2] == ["record"]:
            _record(sys.argv[2:])
        else:
            program = find_program()
            os.environ.setdefault("FIRSTDIFF_PYTHON", sys.executable)
            os.execvp(program, [program, *sys.argv[1:]])
    except Error as error:
        print(f"firstdiff: {error}", file=sys.stderr)
        sys.exit(EXIT_USAGE)


if __name__ == "__main__":
    main()
