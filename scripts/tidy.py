#!/usr/bin/env python3
"""Runs clang-tidy on the named .cpp files and the project's headers that they include.

clang-tidy spends most of its time in library headers, so files that are compiled with the same
flags are checked together, as one unit. A unit that has passed is not checked again until a file
that it reads, its flags or the checks change. scripts/lint calls this.
"""

import hashlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from compile_flags import BUILD, ROOT, Flags, flags_by_source

FILES_PER_UNIT = 40
TIDY = "clang-tidy-14"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "firstdiff-dev/tidy"


@dataclass
class Unit:
    flags: Flags
    sources: list[Path]

    def size(self) -> int:
        return sum(source.stat().st_size for source in self.sources)

    def is_test(self) -> bool:
        return all(source.is_relative_to(ROOT / "tests") for source in self.sources)


def must_be_alone(source: Path) -> bool:
    """One unit cannot have two main(). And a macro that comes before any include configures a
    header, which another file of the unit may have included already."""
    first = re.search(r"^#(\w+)", source.read_text(), re.M)
    return source.name.endswith("main.cpp") or (first is not None and first[1] == "define")


def plan_units(sources: dict[Path, Flags]) -> list[Unit]:
    groups: dict[tuple[Flags, Path], list[Path]] = {}
    for source, flags in sources.items():
        name = source.relative_to(ROOT)
        # Private names are unique only within a top-level folder.
        group = name if must_be_alone(source) else Path(name.parts[0])
        groups.setdefault((flags, group), []).append(source)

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
    units = plan_units(flags_by_source(sys.argv[1:]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(check, units))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
