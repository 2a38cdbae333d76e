"""Installs real CUDA stacks and checks how they load. scripts/check_real_stacks calls this.

real_stacks.py BUILD_FOLDER STACKS_FOLDER PIP_ENVIRONMENT
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# The folder, the versions that cuBLAS and cuDNN give for themselves, and the packages.
CONDA_STACKS = [
    ("cuda10.0-cudnn7.6", "10.0.0", "7.6.5", "cudatoolkit=10.0.130 cudnn=7.6.5.32"),
    ("cuda10.2-cudnn7.6", "10.2.2", "7.6.5", "cudatoolkit=10.2.89 cudnn=7.6.5.32"),
    ("cuda11.0-cudnn8.0", "11.2.0", "8.0.5", "cudatoolkit=11.0.3 cudnn=8.0.5.39"),
    ("cuda11.8-cudnn8.9", "11.11.3", "8.9.7", "cudatoolkit=11.8.0 cudnn=8.9.7.29"),
    (
        "cuda12.1-cudnn8.9",
        "12.1.3",
        "8.9.7",
        "cuda-version=12.1 cudnn=8.9.7.29 libcublas=12.1.3.1 cuda-nvrtc=12.1.105",
    ),
    (
        "cuda13.0-cudnn9.12",
        "13.0.0",
        "9.12.0",
        "cuda-version=13.0 cudnn=9.12.0.46 libcublas=13.0.0.19 cuda-nvrtc=13.0.48",
    ),
]
CUDA_LIBRARY = re.compile(r"lib(cublas|cudnn|nvrtc|cudart)")


@dataclass
class Stack:
    folder: Path
    cublas: str
    cudnn: str
    from_conda: bool

    def library_folders(self) -> list[Path]:
        pattern = "lib" if self.from_conda else "lib/python*/site-packages/nvidia/*/lib"
        return sorted(self.folder.glob(pattern))

    def holds(self, file: str) -> bool:
        return Path(file).expanduser().resolve().is_relative_to(self.folder)


def conda_stack(folder: Path, cublas: str, cudnn: str, packages: str) -> Stack:
    done = folder / "conda-meta/firstdiff-installed"
    if not done.exists():
        if shutil.which("micromamba") is None:
            sys.exit(f"{folder} is not installed, and micromamba is not on the path.")
        print(f"Installing {packages} into {folder}", file=sys.stderr)
        verb = "install" if done.parent.exists() else "create"
        options = ["--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]
        command = ["micromamba", verb, *options, "--prefix", str(folder), *packages.split()]
        subprocess.run(command, check=True)
        done.touch()
    return Stack(folder, cublas, cudnn, from_conda=True)


def pip_stack(folder: Path) -> Stack:
    def version(wheel: str) -> str:
        for record in folder.glob(f"lib/python*/site-packages/{wheel}*.dist-info"):
            if found := re.fullmatch(rf"{wheel}(_cu\d+)?-(\d+\.\d+\.\d+).*", record.name):
                return found[2]
        sys.exit(f"{folder} has no {wheel} wheel. Name another environment in PIP_STACK.")

    return Stack(folder, version("nvidia_cublas"), version("nvidia_cudnn"), from_conda=False)


def output_of(*command: str | Path, library_path: str = "") -> str:
    """Raises CalledProcessError if the command fails."""
    environment = {**os.environ, "LD_LIBRARY_PATH": library_path}
    return subprocess.check_output(command, env=environment, text=True)


def report_faults(build: Path, stack: Stack, library_path: str) -> Iterator[str]:
    """What is wrong in the answer of `firstdiff stacks`."""
    command = (build / "firstdiff", "stacks", stack.folder, "--json", "-")
    (entry,) = json.loads(output_of(*command, library_path=library_path))["stacks"]
    if not entry["usable"]:
        yield f"it is called unusable: {entry['problem']}"
    if entry["mixed"]:
        yield "it is called mixed"
    yield from (f"warning: {warning}" for warning in entry["warnings"])
    expected = {"cuBLAS": stack.cublas, "cuDNN": stack.cudnn}
    if not stack.cublas.startswith("10."):
        expected["cuBLASLt"] = stack.cublas
    reported = {library["name"]: library["version"] for library in entry["libraries"]}
    for name, version in expected.items():
        if reported.get(name) != version:
            yield f"{name} is reported as {reported.get(name)}, and should be {version}"
    for library in entry["libraries"]:
        if not stack.holds(library["path"]):
            yield f"{library['name']} is reported from {library['path']}"


def probe(build: Path, stack: Stack, library_path: str) -> tuple[dict[str, str], list[str]]:
    """The file that defines each of the back end's functions, or "-", and the mapped files."""
    program = build / "standins/firstdiff_probe_stack"
    lines = output_of(program, stack.folder, library_path=library_path).splitlines()
    pairs = [line.split(" ", 1) for line in lines]
    definers = {word: file for word, file in pairs if word != "mapped"}
    return definers, [file for word, file in pairs if word == "mapped"]


def exports(library: Path) -> set[str]:
    lines = output_of("nm", "--dynamic", "--defined-only", library).splitlines()
    names = {line.split()[-1].partition("@")[0] for line in lines}
    return {name for name in names if name.startswith(("cublas", "cudnn"))}


def standin_faults(build: Path, stack: Stack) -> Iterator[str]:
    """Each stand-in must export a function of any stand-in exactly if its real release does."""
    strict = build / "standins/strict"
    for folder, stem in [
        (f"cublas-{stack.cublas}", "libcublas"),
        (f"cublas-{stack.cublas}", "libcublasLt"),
        (f"cudnn-{stack.cudnn}", "libcudnn"),
    ]:
        known = set().union(*map(exports, strict.glob(f"*/{stem}.so.*")))
        real = set().union(*map(exports, stack.folder.glob(f"lib/{stem}.so.*"))) & known
        played = set().union(*map(exports, strict.glob(f"{folder}/{stem}.so.*")))
        if real != played:
            yield f"the stand-in {folder}/{stem} differs in {', '.join(sorted(real ^ played))}"


def check(build: Path, stack: Stack, others: list[Stack]) -> bool:
    library_path = ":".join(str(folder) for other in others for folder in other.library_folders())
    try:
        faults = list(report_faults(build, stack, library_path))
        definers, mapped = probe(build, stack, library_path)
    except subprocess.CalledProcessError as error:
        print(f"{stack.folder.name:20} FAILED: {error}\n{error.output}")
        return False
    absent = [name for name, file in definers.items() if file == "-" or not stack.holds(file)]
    faults += [f"{name} does not resolve within the stack" for name in absent]
    for file in mapped:
        is_ours = stack.holds(file) or not CUDA_LIBRARY.match(Path(file).name)
        if not is_ours or any(other.holds(file) for other in others):
            faults.append(f"{file} is mapped")
    if stack.from_conda:
        faults += standin_faults(build, stack)
    print(
        f"{stack.folder.name:20} cuBLAS {stack.cublas:8} cuDNN {stack.cudnn:7} "
        f"{len(definers) - len(absent)} of {len(definers)} functions  "
        + ("FAILED" if faults else "ok")
    )
    for fault in faults:
        print(f"  {fault}")
    return not faults


def main() -> int:
    build, folder, environment = (Path(word).resolve() for word in sys.argv[1:])
    stacks = [pip_stack(environment)]
    stacks[:0] = [conda_stack(folder / name, *rest) for name, *rest in CONDA_STACKS]
    passed = [check(build, it, [other for other in stacks if other is not it]) for it in stacks]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
