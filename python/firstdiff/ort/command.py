"""The command line of `firstdiff record-onnxruntime`."""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from firstdiff.base.errors import Error
from firstdiff.base.files import require_writable_folder
from firstdiff.base.program import find_program
from firstdiff.commands.invocation import option_words, path_word

_DESCRIPTION = """Run an ONNX model in ONNX Runtime, one node at a time, judge each node, and save
the run in a bundle. It needs the Python packages onnx and onnxruntime."""


def _named_file(typed: str) -> tuple[str, Path]:
    name, _, file = typed.partition("=")
    if not name or not file:
        raise argparse.ArgumentTypeError(f"'{typed}' is not NAME=FILE.npy")
    return name, Path(file)


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="firstdiff record-onnxruntime",
        description=_DESCRIPTION,
        epilog="Exit code: 0 once the file is written, whatever was found",
    )
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="An .onnx file")
    add("-o", "--output", type=Path, required=True, metavar="B.h5", help="The bundle to write. "
        "A name that ends in .npz gets only the arrays, for capture --recorded")  # fmt: skip
    add("--force", action="store_true", help="Replace the file if it exists")
    add("--input", type=_named_file, action="append", default=[], metavar="NAME=FILE.npy",
        help="An input's values. Each input needs one")  # fmt: skip
    add("--provider", default="CPUExecutionProvider", help="ONNX Runtime's execution provider")
    add("--keep", choices=["full", "digest"], help="Every output (the default), or digests")
    add("--device", help="Where the referee runs: auto (the default), cpu, cuda or cuda:N")
    add("--json", metavar="FILE", help="Also write the report as JSON; - is stdout")
    add("--html", metavar="FILE", help="Also write the report as a web page")
    return parser.parse_args(words)


def _write_arrays(options: argparse.Namespace, target: Path) -> str:
    """Returns the name of the runtime."""
    try:
        import onnx
        import onnxruntime
    except ImportError as error:
        raise Error(f"record-onnxruntime needs: pip install onnx onnxruntime ({error})") from None
    from firstdiff.ort.arrays import load_input, save
    from firstdiff.ort.node_runs import record

    names = [name for name, _ in options.input]
    for name in names:
        if names.count(name) > 1:
            raise Error(f"--input names '{name}' twice")
    contents = options.model.read_bytes()
    try:
        model = onnx.load_model_from_string(contents)
    except Exception:  # Its class is protobuf's, which is no dependency of ours.
        raise Error(f"{options.model} is truncated, damaged or not an ONNX model") from None
    inputs = {name: load_input(name, file) for name, file in options.input}
    save(target, record(model, inputs, options.provider, options.model.parent))
    return f"ONNX Runtime {onnxruntime.__version__}, {options.provider}"


def _check_target(options: argparse.Namespace) -> None:
    target = options.output
    require_writable_folder(os.fspath(target))
    if not target.exists():
        return
    if any(target.samefile(file) for file in [options.model, *(f for _, f in options.input)]):
        raise Error(f"{target} is one of the files to read; name another with -o")
    if not options.force:
        raise Error(f"{target} exists; replace it with --force")


def record_onnxruntime(words: list[str]) -> int:
    """Returns the exit code."""
    options = _parse(words)
    _check_target(options)
    passed = {name: vars(options)[name] for name in ("keep", "device", "json", "html")}
    arrays_only = options.output.suffix.lower() == ".npz"
    if arrays_only and any(passed.values()):
        raise Error(f"{option_words(passed)[0]} is for a bundle, and {options.output} is none")
    # The arrays are as large as the bundle, so they lie where there must be room for that.
    with tempfile.TemporaryDirectory(prefix=".firstdiff-", dir=options.output.parent) as folder:
        arrays = Path(folder, "recorded.npz")
        runtime = _write_arrays(options, arrays)
        if arrays_only:
            arrays.replace(options.output)
            print(f"Wrote {options.output}, from {runtime}")
            return 0
        passed.update(output=options.output, force=options.force)
        passed.update(recorded=arrays, recorded_by=runtime)
        # They are in the recording too, but `capture` must know not to write over their files.
        passed.update(input=[f"{name}={file}" for name, file in options.input])
        command = [find_program(), "capture", path_word(options.model), *option_words(passed)]
        status = subprocess.call(command)
    return status if status >= 0 else 128 - status
