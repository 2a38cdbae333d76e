"""The flags with which the build in build/ compiles each source, for the linters."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"

Flags = tuple[str, ...]


def flags_of(command: str) -> Flags:
    """A compile command without the compiler, its input and output, and GCC's warnings."""
    words = shlex.split(command)
    return tuple(word for word in words[1 : words.index("-o")] if not word.startswith("-W"))


def sources_of(file: Path) -> list[Path]:
    """The files that one of CMake's unity sources includes, or else the file itself."""
    if file.parent.name != "Unity":
        return [file.resolve()]
    return [Path(name).resolve() for name in re.findall(r'#include "(.+)"', file.read_text())]


def flags_by_source(names: list[str]) -> dict[Path, Flags]:
    """Covers the .cpp files among `names`. A build for the CPU alone leaves some out, so one that
    is not compiled is an error only in CI."""
    compiled: dict[Path, Flags] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        for source in sources_of(Path(entry["file"])):
            compiled.setdefault(source, flags_of(entry["command"]))
    sources = sorted(Path(name).resolve() for name in names if name.endswith(".cpp"))
    if missing := [str(source.relative_to(ROOT)) for source in sources if source not in compiled]:
        print(f"Not checked, since build/ does not compile them: {', '.join(missing)}")
        if os.environ.get("CI"):
            sys.exit(1)
    return {source: compiled[source] for source in sources if source in compiled}
