#!/usr/bin/env python3
"""Runs clang-tidy on the named .cpp files and the project's headers that they include.

clang-tidy spends most of its time in library headers, so files that are compiled with the same
flags are checked together, as one unit. A unit that has passed is not checked again until a file
that it reads, its flags or the checks change. scripts/lint calls this.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
FILES_PER_UNIT = 40
TIDY = "clang-tidy-14"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "firstdiff-dev/tidy"

Flags = tuple[str, ...]


@dataclass
class Unit:
    flags: Flags
    sources: list[Path]

    def size(self) -> int:
        return sum(source.stat().st_size for source in self.sources)

    def is_test(self) -> bool:
        return all(source.is_relative_to(ROOT / "tests") for source in self.sources)


def flags_of(command: str) -> Flags:
    """A compile command without the compiler, its input and output, and GCC's warnings."""
    words = shlex.split(command)
    return tuple(word for word in words[1 : words.index("-o")] if not word.startswith("-W"))


def sources_of(file: Path) -> list[Path]:
    """The files that one of CMake's unity sources includes, or else the file itself."""
    if file.parent.name != "Unity":
        return [file.resolve()]
    return [Path(name).resolve() for name in re.findall(r'#include "(.+)"', file.read_text())]


def compiled_sources() -> dict[Path, tuple[Flags, bool]]:
    """Each source's flags, and whether it must be a unit of its own."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    found: dict[Path, tuple[Flags, bool]] = {}
    for entry in entries:
        for source in sources_of(Path(entry["file"])):
            # A macro that comes before any include configures a header, which another file of the
            # unit may have included already.
            first = re.search(r"^#(\w+)", source.read_text(), re.M) if source.exists() else None
            alone = first is not None and first[1] == "define"
            alone |= source.name.endswith("main.cpp")  # One unit cannot have two main().
            found.setdefault(source, (flags_of(entry["command"]), alone))
    return found


def plan_units(sources: list[Path]) -> list[Unit]:
    compiled = compiled_sources()
    groups: dict[tuple[Flags, Path], list[Path]] = {}
    for source in sorted(sources):
        name = source.relative_to(ROOT)
        if source not in compiled:
            print(f"clang-tidy skips {name}: the build in build/ does not compile it")
            continue
        flags, alone = compiled[source]
        # Private names are unique only within a top-level folder.
        groups.setdefault((flags, name if alone else Path(name.parts[0])), []).append(source)

    units = []
    for (flags, _), members in groups.items():
        count = -(-len(members) // FILES_PER_UNIT)
        cuts = [len(members) * i // count for i in range(count + 1)]
        units += [Unit(flags, members[cuts[i] : cuts[i + 1]]) for i in range(count)]
    return sorted(units, key=Unit.size, reverse=True)


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=True).stdout


def fingerprint(unit: Unit, main: Path) -> str:
    """Of all that the result depends on, apart from where the checkout lies."""
    rule = output_of("c++", "-M", *unit.flags, str(main)).replace("\\\n", " ")
    files = [BUILD / name for name in shlex.split(rule)[2:]]
    words = [output_of(TIDY, "--version"), *unit.flags, *map(str, files)]
    digest = hashlib.sha256("\0".join(words).replace(str(ROOT), "").encode())
    for file in (Path(__file__), ROOT / ".clang-tidy", *unit.sources, *files):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def check(unit: Unit) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        # The static analyzer looks into included .cpp files only under this name.
        main = Path(folder) / "UnifiedSource.cpp"
        main.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in unit.sources))
        mark = PASSED / fingerprint(unit, main)
        if mark.exists():
            return True
        command = [TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        if unit.is_test():
            # Each assertion doubles the paths, so the analyzer would spend its time in GoogleTest.
            command.append("--checks=-clang-analyzer-*")
        command += [str(main), "--", *unit.flags]
        result = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        PASSED.mkdir(parents=True, exist_ok=True)
        mark.touch()
    else:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    units = plan_units([Path(name).resolve() for name in sys.argv[1:] if name.endswith(".cpp")])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(check, units))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
