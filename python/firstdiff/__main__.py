"""python -m firstdiff record, watch or record-onnxruntime; any other command is the program's."""

from __future__ import annotations

import os
import sys

from firstdiff import Error
from firstdiff.base.program import find_program
from firstdiff.base.verdicts import EXIT_USAGE
from firstdiff.launch.plan.plan import keep_plan_from_children


def main() -> None:
    keep_plan_from_children()  # This may itself run below a `record` or a `watch`.
    try:
        if sys.argv[1:2] in (["record"], ["watch"]):
            from firstdiff.launch.command.launcher import launch

            launch(sys.argv[1], sys.argv[2:])
        if sys.argv[1:2] == ["record-onnxruntime"]:
            from firstdiff.ort.command import record_onnxruntime

            sys.exit(record_onnxruntime(sys.argv[2:]))
        program = find_program()
        os.environ.setdefault("FIRSTDIFF_PYTHON", sys.executable)
        os.execvp(program, [program, *sys.argv[1:]])
    except (Error, OSError) as error:
        print(f"firstdiff: {error}", file=sys.stderr)
        sys.exit(EXIT_USAGE)


if __name__ == "__main__":
    main()
