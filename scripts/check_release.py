"""Checks one machine's archive and wheel from scripts/release, in a temporary folder.

Run it with a Python that has PyTorch and ONNX. It installs nothing there. The ordinary build is for
x86-64, so an aarch64 release exchanges its bundles with the other architecture.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests/cli/bundles"
EXACT_MODEL = FIXTURES / "exact_model.json"
GPU_BUNDLES = ROOT / "tests/cli/gpu_bundles"
NEWEST_GLIBC = (2, 17)
OLDEST_HDF5 = (1, 14, 6)
GLIBC_LIBRARY = re.compile(r"(ld-linux-(x86-64|aarch64)|lib(c|m|dl|rt|pthread))\.so\.\d")
ELF_MACHINES = {"x86_64": "X86-64", "aarch64": "AArch64"}
# The kernels of GH200 machines have pages of 64 KiB.
LARGEST_PAGES = {"x86_64": 4 << 10, "aarch64": 64 << 10}

ONNX_MODEL = """
import onnx.parser
onnx.save(onnx.parser.parse_model('''
    <ir_version: 8, opset_import: ["": 17]>
    net (float[8, 16] x, float[16, 4] w) => (float[8, 4] y) { p = MatMul(x, w)  y = Relu(p) }
'''), "model.onnx")
"""


def require(condition: object, fault: str) -> None:
    if not condition:
        sys.exit(f"check_release: {fault}")


def run(*command: str | Path, status: int = 0, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
    require(
        done.returncode == status,
        f"{' '.join(map(str, command))} exited with {done.returncode}, not {status}\n"
        f"{done.stdout}{done.stderr}",
    )
    return done.stdout


def expect(verdicts: str, *command: str | Path) -> None:
    """The command must give one of the verdicts, which are separated by |."""
    report = json.loads(run(*command, "--json", "-", status=1 if verdicts == "wrong" else 0))
    require(
        report["verdict"] in verdicts.split("|"),
        f"{' '.join(map(str, command))} says {report['verdict']}, not {verdicts}",
    )


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def portability_faults(file: Path, machine: str) -> list[str]:
    """What an ELF file asks for that a bare system with glibc 2.17 may lack."""
    listing = run("readelf", "--wide", "--headers", "--dynamic", "--version-info", file)
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", listing)
    versions = set(re.findall(r"Name: (\S+) +Flags:", listing))
    require(libraries and versions, f"readelf shows no libraries or no versions in {file}")
    faults = [name for name in libraries if not GLIBC_LIBRARY.fullmatch(name)]
    for version in sorted(versions):
        glibc = re.fullmatch(r"GLIBC_([\d.]+)", version)
        if not glibc or numbers(glibc[1]) > NEWEST_GLIBC:
            faults.append(version)
    faults += [f"run path {path}" for path in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", listing)]
    if not re.search(rf"Machine: .*{ELF_MACHINES[machine]}", listing):
        faults.append(f"another processor than {machine}")
    alignment = min(int(it, 16) for it in re.findall(r"^ +LOAD .* (0x\w+)$", listing, re.MULTILINE))
    if alignment < LARGEST_PAGES[machine]:
        faults.append(f"pages of at most {alignment} bytes")
    return faults


def check_elf_files(folder: Path, machine: str) -> Path:
    """Returns the program among them."""
    files = [f for f in folder.rglob("*") if f.is_file() and f.read_bytes().startswith(b"\x7fELF")]
    for file in files:
        faults = portability_faults(file, machine)
        require(not faults, f"{file} needs {', '.join(faults)}")
    programs = [file for file in files if file.name == "firstdiff"]
    require(len(programs) == 1, f"the {folder.name} holds {len(programs)} programs")
    return programs[0]


def check_core(core: Path) -> None:
    """It is loaded beside PyTorch, which must not get its OpenBLAS or its C++ runtime."""
    require(core.is_file(), f"the wheel lacks {core.name}")
    names = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", core).split()
    others = [name for name in names if not name.startswith("firstdiff_")]
    require(names, f"{core.name} exports nothing")
    require(not others, f"{core.name} exports {', '.join(others[:10])}")
    require(os.fsencode(ROOT / "build") not in core.read_bytes(), "the core names its build folder")


def check_contents(program: Path, command: Path) -> None:
    data = program.read_bytes()
    modules = len(list(ROOT.glob("kernels/ops/*.cpp"))) + 1
    require(
        "CPU only" not in run(command, "--version") and data.count(b".target sm_35") >= modules,
        "the program lacks the CUDA back end, or some of its kernels",
    )
    hdf5 = re.search(rb"HDF5 library version: (\d+\.\d+\.\d+)", data)
    require(hdf5 and numbers(hdf5[1].decode()) >= OLDEST_HDF5, "HDF5 is too old, or not linked in")
    require(os.fsencode(ROOT / "build") not in data, "the program names the folder of its build")


def check_bundles(writer: Path, reader: Path, samples: Path) -> None:
    """Leaves its files in the current folder."""
    run(sys.executable, "-c", ONNX_MODEL)
    for name, model, keep in (
        ("full", samples / "small_net.json", "full"),
        ("digest", samples / "small_net.json", "digest"),
        ("onnx", Path("model.onnx"), "full"),
        ("onnx_digest", Path("model.onnx"), "digest"),
    ):
        run(writer, "capture", model, "-o", f"{name}.h5", "--keep", keep, "--device", "cpu")
        run(writer, "pack", f"{name}.h5", "-o", f"{name}.zip")
        expect("identical", writer, "compare", f"{name}.zip", "--device", "cpu")
        expect("rounding", reader, "check", f"{name}.h5")
        for bundle in (f"{name}.h5", f"{name}.zip"):
            # The other build has another OpenBLAS, which may sum in another order.
            expect("identical|rounding", reader, "compare", bundle, "--device", "cpu")
    # IEEE 754 or firstdiff defines every bit of this model, so values and digests must agree.
    for keep in ("full", "digest"):
        bundle = f"exact_{keep}.h5"
        run(writer, "capture", EXACT_MODEL, "-o", bundle, "--keep", keep, "--device", "cpu")
        expect("identical", reader, "compare", bundle, "--device", "cpu")


def check_main_job(program: Path, samples: Path, ordinary: Path) -> None:
    folder = Path.cwd()
    for writer, reader in ((program, ordinary), (ordinary, program)):
        enter(folder / ("from the release" if writer == program else "from the ordinary build"))
        check_bundles(writer, reader, samples)
    # The demo provokes a fault, and fails unless that is found.
    run("bash", samples / "demo.sh", env={**os.environ, "FIRSTDIFF": str(program)})


def check_fixtures(program: Path, ordinary: Path) -> None:
    bundles = [*FIXTURES.glob("*.h5"), *FIXTURES.glob("*.zip")]
    require(bundles, f"there are no bundles in {FIXTURES}")
    for bundle in bundles:
        same = run(program, "inspect", bundle) == run(ordinary, "inspect", bundle)
        require(same, f"the release and the ordinary build see different things in {bundle}")
    run(program, "inspect", FIXTURES / "v1_full.h5", "--extract", "scale", "-o", "scale.npy")
    for version in ("v1", "v2"):
        expect("wrong", program, "compare", FIXTURES / f"{version}_full.h5")
        expect("wrong", program, "compare", FIXTURES / f"{version}_digest.h5")
        packed = FIXTURES / f"{version}_packed.zip"
        expect("wrong", program, "compare", packed, "--weights", "scale.npy")
        expect("rounding", program, "check", FIXTURES / f"{version}_pytorch.h5")


def check_gpu_bundles(program: Path, ordinary: Path) -> None:
    """The referee must judge an H100's results alike on every machine."""
    bundles = sorted(GPU_BUNDLES.glob("*.h5"))
    require(bundles, f"there are no bundles in {GPU_BUNDLES}")
    for bundle in bundles:
        status = 0 if bundle.name.startswith("conv_") else 1
        ours, theirs = (
            [
                (row["layer"], row["verdict"], row["capture"]["precision"], row["capture"]["note"])
                for row in json.loads(run(it, "check", bundle, "--json", "-", status=status))[
                    "layers"
                ]
            ]
            for it in (program, ordinary)
        )
        require(ours == theirs, f"the release and the ordinary build judge {bundle} differently")


def emulated(program: Path) -> Path:
    """A script that starts an aarch64 program."""
    script = Path(f"{program.name}-emulated").resolve()
    words = shlex.join([str(ROOT / "scripts/on_aarch64"), str(program)])
    script.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
    script.chmod(0o755)
    return script


def on_old_glibc(program: Path, toolchain: Path) -> Path:
    """A copy that starts under the toolchain's glibc, and so do its workers.

    `ld.so PROGRAM` would not do: a worker is started as /proc/self/exe.
    """
    folder = toolchain / "x86_64-conda-linux-gnu/sysroot/lib64"
    copy = Path(shutil.copy(program, Path("firstdiff-on-2.17").resolve()))
    patchelf = toolchain / "bin/patchelf"
    run(patchelf, "--set-interpreter", folder / "ld-2.17.so", copy)
    run(patchelf, "--force-rpath", "--set-rpath", folder, copy)
    loaded = re.findall(r"(/\S+) \(0x", run(copy, env={"LD_TRACE_LOADED_OBJECTS": "1"}))
    require(
        loaded and all(Path(file).resolve().name.endswith("-2.17.so") for file in loaded),
        f"the copy for glibc 2.17 loads {loaded}",
    )
    return copy


def check_wheel(wheel: Path, ordinary: Path, base_python: Path, emulator: list[Path]) -> None:
    """`base_python` is for the wheel's machine, and has PyTorch."""
    environment = Path("venv").resolve()
    python, command = environment / "bin/python", [*emulator, environment / "bin/firstdiff"]
    base = [*emulator, base_python]
    run(*base, "-m", "venv", "--without-pip", environment)
    run(*base, "-m", "pip", "--python", python, "install", "--no-index", wheel)
    packages = next(environment.glob("lib/python*/site-packages"))
    borrowed = run(*base, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))")
    (packages / "borrowed.pth").write_text(borrowed)
    finding = "from firstdiff.base.program import *; print(find_program(), end='')"
    found = run(*emulator, python, "-c", finding)
    require(Path(found) == packages / "firstdiff/bin/firstdiff", f"the wheel runs {found}")

    shutil.copy(FIXTURES / "record_pytorch.py", "step.py")
    run(*command, "record", "-o", "step.h5", "step.py")
    run(*command, "pack", "step.h5", "-o", "step.zip", "--python", python)
    expect("identical", *command, "compare", "step.zip", "--python", python)
    expect("rounding", ordinary, "check", "step.h5")
    expect("identical|rounding", ordinary, "compare", "step.zip", "--python", sys.executable)
    recorded = FIXTURES / "v2_pytorch.h5"
    expect("identical|rounding", *command, "compare", recorded, "--python", python)

    Path("root.py").write_text("import torch\ntorch.tensor([-1.0]).sqrt()\n")
    report = json.loads(run(*command, "watch", "-o", "nan.h5", "--json", "-", "root.py", status=1))
    require((report["first_nan"] or {}).get("layer") == "sqrt", "watch does not name the NaN")


def enter(folder: Path) -> None:
    folder.mkdir()
    os.chdir(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("machine", choices=ELF_MACHINES)
    parser.add_argument("archive", type=os.path.abspath)
    parser.add_argument("wheel", type=os.path.abspath)
    parser.add_argument("--ordinary", type=os.path.abspath, default=ROOT / "build/firstdiff")
    arguments = parser.parse_args()
    machine, ordinary = arguments.machine, Path(arguments.ordinary)
    work = ROOT / "build-release" / machine
    for name in ("FIRSTDIFF", "PYTHONPATH", "LD_LIBRARY_PATH"):
        os.environ.pop(name, None)
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", LC_ALL="C")

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        enter(folder / "archive")
        run("tar", "-xf", arguments.archive)
        with zipfile.ZipFile(arguments.wheel) as wheel:
            wheel.extractall(folder / "wheel")
        program = check_elf_files(folder / "archive", machine)
        twin = check_elf_files(folder / "wheel", machine)
        require(program.read_bytes() == twin.read_bytes(), "the wheel holds another program")
        print("Every ELF file needs only glibc 2.17.", flush=True)

        check_core(twin.with_name("libfirstdiff_core.so"))
        print("The core library exports only its own functions.", flush=True)

        os.chdir(folder)
        if machine == "aarch64":
            commands = {"glibc 2.17, under emulation": emulated(program)}
            python, emulator = work / "python/bin/python", [ROOT / "scripts/on_aarch64"]
        else:
            old = on_old_glibc(program, work / "prefix")
            commands = {"this system's glibc": program, "glibc 2.17": old}
            python, emulator = Path(sys.executable), []
        command = next(iter(commands.values()))

        check_contents(program, command)
        licences = [f for f in (program.parent / "licenses").rglob("*") if f.is_file()]
        in_wheel = {f.read_bytes() for f in folder.glob("wheel/*.dist-info/**/*") if f.is_file()}
        require(
            licences and all(file.read_bytes() in in_wheel for file in licences),
            "licences are missing",
        )
        print("The CUDA back end, HDF5 and the licences are there.", flush=True)

        for glibc, copy in commands.items():
            enter(folder / f"job of {copy.name}")
            check_main_job(copy, program.parent / "samples", ordinary)
            check_fixtures(copy, ordinary)
            print(f"The main job runs, and the fixtures open, on {glibc}.", flush=True)

        check_gpu_bundles(command, ordinary)
        print("The bundles from an H100 get the same findings.", flush=True)

        enter(folder / "pytorch")
        check_wheel(Path(arguments.wheel), ordinary, python, emulator)
        print("The installed wheel records, packs, replays and watches PyTorch.")


if __name__ == "__main__":
    main()
