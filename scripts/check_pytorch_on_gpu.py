"""Records and replays samples/pytorch/ on a GPU, and checks each report.

Run it with the Python of a PyTorch that has cuDNN 9.19, on a Hopper card, after scripts/build. The
faults are those of PyTorch 2.11 and cuBLAS 13.1.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "samples/pytorch"
PROGRAMS = ROOT / "tests/gpu/programs"
SEARCH_PATH = [str(ROOT / "python"), *filter(None, [os.environ.get("PYTHONPATH")])]
REGIONS = [
    "resnet50",
    "transformer",
    "frozen_batch_norm",
    "dynamic",
    "flex",
    "reduce_overhead",
    "graphed_training",
    "graphed_attention",
    "graphed_callables",
]
Report = dict[str, Any]


class Check:
    """One scenario, which runs in a folder of its own."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.log = ""
        self.failures = 0

    def python(self, *words: str | Path) -> str:
        start = time.monotonic()
        done = subprocess.run(
            [sys.executable, *words],
            cwd=self.folder,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(SEARCH_PATH)},
            capture_output=True,
            text=True,
        )
        shown = " ".join(map(str, words)).replace(f"{ROOT}/", "")
        self.log += f"\n$ python {shown}\n{done.stderr}[{time.monotonic() - start:.0f} s]\n"
        return done.stdout

    def record(self, bundle: str, sample: str, *words: str, stack: str = "") -> str:
        options = ["--stack", stack] if stack else []
        self.python("-m", "firstdiff", "record", "-o", bundle, *options, SAMPLES / sample, *words)
        return bundle

    def report(self, *words: str) -> Report:
        """An error counts as a verdict of its own."""
        output = self.python("-m", "firstdiff", *words, "--json", "-")
        report: Report = json.loads(output) if output else {"verdict": "error"}
        return report

    def compare(self, bundle: str, *words: str) -> Report:
        python = [] if "--native" in words else ["--python", sys.executable]
        return self.report("compare", bundle, *python, *words)

    def expect(self, holds: bool, what: str) -> None:
        self.log += "" if holds else f"FAILED: expected {what}\n"
        self.failures += not holds

    def healthy(self, report: Report) -> None:
        passed = report["verdict"] in ("identical", "rounding")
        self.expect(passed and all(row["judged"] for row in report["layers"]), "all judged right")

    def wrong(self, report: Report, side: str, tensor: str, index: list[int] | None) -> None:
        first = report.get("first_divergence") or {"tensor": ""}
        found = (first.get("verdict"), first.get("side"), first.get("index"))
        named = re.search(tensor, first["tensor"]) is not None
        self.expect(named and found == ("wrong", side, index), f"{side} wrong at {tensor} {index}")


def attention_dq(old_stack: str, check: Check) -> None:
    old = check.record("attention.h5", "attention_dq.py", stack=old_stack)
    check.wrong(check.compare(old), "replay", "cudnn_attention_backward:dq", [0, 0, 0, 0])
    check.healthy(check.compare(old, "--stack", old_stack))
    check.healthy(check.compare(old, "--native", "--cudnn-api", "legacy"))
    new = check.record("new.h5", "attention_dq.py", "192")
    report = check.compare(new, "--stack", old_stack)
    check.wrong(report, "capture", "cudnn_attention_backward:dq", [0, 0, 0, 0])


def attachment(old_stack: str, check: Check) -> None:
    bundle = check.record("step.h5", "transformer_dq.py", stack=old_stack)
    python = ("--python", sys.executable)
    report = check.report("reduce", bundle, "-o", "small.h5", *python)
    ops = [row["op"] for row in report.get("layers", [])]
    check.expect(ops == ["attention_backward"], "one op")
    check.expect(report.get("reduction", {"bytes": 1e6})["bytes"] < 1e6, "under 1 MB")
    check.healthy(check.compare("small.h5", "--stack", old_stack, "--judge", "replay"))
    check.report("pack", "small.h5", "-o", "small.zip", *python)
    packed = check.compare("small.zip", "--judge", "replay")
    check.wrong(packed, "replay", "dq", [0, 0, 9, 0])
    check.python("-m", "zipfile", "-e", "small.zip", "small")
    shown = check.python("small/repro.py")
    check.log += shown
    check.expect("WRONG" in shown and "is nan" in shown, "the script to show the NaN")


def bisection(old_stack: str, check: Check) -> None:
    python = ("--python", sys.executable)
    wheels = str(Path(check.python("-c", "import torch; print(torch.__path__[0])").strip()).parent)
    old = check.record("old.h5", "attention_dq.py", stack=old_stack)
    for bundle, new_stack in (
        (old, wheels),
        (check.record("new.h5", "attention_dq.py"), sys.executable),
    ):
        report = check.report("bisect", bundle, new_stack, old_stack, *python)
        found = (report.get("last_good"), report.get("first_bad"), report.get("culprits"))
        check.expect(found == (old_stack, new_stack, ["cuDNN"]), "9.19 and cuDNN to be named")
    report = check.report("bisect", old, wheels, old_stack, "--native", "--cudnn-api", "graph")
    ran = [stack["result"] in ("good", "bad") for stack in report.get("stacks", [])]
    check.expect(ran == [True, True], "both stacks to run natively")


def device_fault(check: Check) -> None:
    code = "import torch; torch.ones(4).cuda().relu()[torch.tensor([9]).cuda()]"
    Path(check.folder, "fault.py").write_text(code)
    check.python("-m", "firstdiff", "record", "-o", "b.h5", "--keep", "digest", "fault.py")
    first = check.compare("b.h5").get("first_divergence") or {}
    found = (first.get("layer"), first.get("verdict"), first.get("side"))
    check.expect(found == ("index", "crashed", "both"), "a crash of index on both sides")


def fault(sample: str, tensor: str, index: list[int], check: Check) -> None:
    check.wrong(check.compare(check.record("fault.h5", sample)), "both", tensor, index)
    check.healthy(check.compare("fault.h5", "--device", "cpu", "--judge", "replay"))


def miscompile(sample: str, twin: str, operator: str, check: Check) -> None:
    report = check.compare(check.record("fault.h5", sample))
    first = report.get("first_divergence") or {"layer": ""}
    found = ("compiled" in first["layer"], first.get("verdict"), first.get("side"))
    check.expect(found == (True, "wrong", "both"), "a region that is wrong on both sides")
    check.healthy(check.report("check", check.record("twin.h5", sample, twin)))
    python = ("--python", sys.executable)
    check.report("reduce", "fault.h5", "-o", "small.h5", *python)
    check.report("pack", "small.h5", "-o", "small.zip", *python)
    check.python("-m", "zipfile", "-e", "small.zip", "small")
    script, shown = Path(check.folder, "small/repro.py"), check.python("small/repro.py")
    source = script.read_text() if script.exists() else ""
    check.log += source[source.find("def region") : source.find("def load")] + shown
    check.expect("WRONG" in shown and operator in source, f"a script that compiles {operator}")


def control(words: str, check: Check) -> None:
    check.healthy(check.compare(check.record("control.h5", *words.split())))
    if words == "attention_dq.py 768":
        check.healthy(check.compare("control.h5", "--native", "--cudnn-api", "graph"))


def unchanged(name: str, missing: list[str], check: Check) -> None:
    """The program prints the same as without a recording. The bundle lists just the unseen work."""
    alone = check.python(PROGRAMS / name)
    recorded = check.python("-m", "firstdiff", "record", "-o", "b.h5", PROGRAMS / name)
    check.expect(recorded == alone != "", f"{alone!r}, not {recorded!r}")
    report = check.compare("b.h5")
    if not missing:
        check.healthy(report)
        return
    listed = [row["layer"] for row in report.get("layers", []) if row["verdict"] == "incomplete"]
    named = all(any(part in layer for layer in listed) for part in missing)
    check.expect(report["verdict"] == "incomplete" and named, f"{missing} among {listed}")


def checks_itself(words: str, check: Check) -> None:
    name, *arguments = words.split()
    check.expect(
        check.python(PROGRAMS / name, *arguments) == "all as expected\n", "its checks to hold"
    )


def switches(check: Check) -> None:
    """A replay that failed to set one of the switches would give other bits."""
    check.python("-m", "firstdiff", "record", "-o", "b.h5", PROGRAMS / "switches.py")
    check.healthy(check.report("check", "b.h5"))
    check.expect(check.compare("b.h5")["verdict"] == "identical", "the same bits")


def training_step(name: str, precision: str, check: Check) -> None:
    check.python(SAMPLES / "training_step.py", name, precision, "step.h5")
    check.healthy(check.compare("step.h5"))
    check.healthy(check.compare("step.h5", "--native"))
    check.healthy(check.compare("step.h5", "--device", "cpu", "--chained"))


def judged_alone(words: str, check: Check) -> None:
    """The program prints the same as without a recording, and every layer passes."""
    program, argument = words.split()
    alone = check.python(PROGRAMS / program, argument)
    recorded = check.python("-m", "firstdiff", "record", "-o", "b.h5", PROGRAMS / program, argument)
    check.expect(recorded == alone != "", f"{alone!r}, not {recorded!r}")
    check.healthy(check.report("check", "b.h5"))


def all_judged(words: str, check: Check) -> None:
    """They pass in a replay too."""
    judged_alone(words, check)
    check.healthy(check.compare("b.h5"))


def strided_statistics(check: Check) -> None:
    sample, python = SAMPLES / "strided_statistics.py", ("--python", sys.executable)
    check.wrong(check.compare(check.record("b.h5", sample.name)), "both", "running_mean", [0])
    check.python("-m", "firstdiff", "watch", "-o", "watched.h5", sample)
    check.wrong(check.report("check", "watched.h5"), "capture", "running_mean", [0])
    check.report("reduce", "b.h5", "-o", "small.h5", *python)
    check.report("pack", "small.h5", "-o", "small.zip", *python)
    check.python("-m", "zipfile", "-e", "small.zip", "small")
    shown = check.python("small/repro.py")
    check.log += shown
    check.expect("WRONG" in shown and "running_" in shown, "the script to show the statistics")


def two_draws(check: Check) -> None:
    """Over packed sequences, the memory-efficient kernel's two passes drop different weights."""
    program = PROGRAMS / "fused_kernels.py"
    check.python("-m", "firstdiff", "record", "-o", "b.h5", program, "two_draws")
    first = check.report("check", "b.h5").get("first_divergence") or {}
    found = (first.get("layer"), first.get("verdict"))
    check.expect(found == ("_efficient_attention_forward", "wrong"), "the forward pass to be wrong")


def dropped_result_scale(check: Check) -> None:
    """_scaled_mm ignores the scale of a float8 result, which does no harm only if that is 1."""
    program = PROGRAMS / "fp8_result_scale.py"
    for bundle, scale in (("fault.h5", "0.25"), ("twin.h5", "1")):
        check.python("-m", "firstdiff", "record", "-o", bundle, program, scale)
    check.wrong(check.compare("fault.h5"), "both", "_scaled_mm", [0, 0])
    check.healthy(check.compare("twin.h5"))


def collectives(backend: str, ranks: int, verdicts: dict[str, list[str]], check: Check) -> None:
    """NCCL refuses two ranks on one GPU, and gloo does not. `verdicts` has one for each rank."""
    output = check.python(PROGRAMS / "collectives.py", backend, "cuda", str(ranks), *verdicts)
    found = json.loads(output or "{}")
    for scenario, expected in verdicts.items():
        by_rank = found.get(scenario, [])
        check.log += "".join(it["report"] for it in by_rank)
        check.expect([it["verdict"] for it in by_rank] == expected, f"{scenario}: {expected}")
        check.expect(all(it.get("bits") == it.get("alone") for it in by_rank), "the same bits")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old_stack", help="a folder with cuDNN 9.14")
    parser.add_argument("--only", default="", help="a pattern for the names of the checks")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    stories: dict[str, Callable[[Check], None]] = {
        "attention dQ": partial(attention_dq, str(Path(options.old_stack).resolve())),
        "attachment": partial(attachment, str(Path(options.old_stack).resolve())),
        "bisection": partial(bisection, str(Path(options.old_stack).resolve())),
        "device fault": device_fault,
        "switches": switches,
        "lone NaNs": partial(checks_itself, "lone_nans.py"),
        "routine calls": partial(checks_itself, "routine_calls.py"),
        "split-K tail": partial(fault, "split_k_tail.py", "mm:", [0, 0]),
        "pooling": partial(fault, "pooling_backward.py", "avg_pool2d_backward", [0, 0, 0, 1]),
        "mask dtype": partial(fault, "mask_dtype.py", "cudnn_attention:y", [0, 0, 0, 0]),
    }
    for words in (
        "attention_dq.py 768",
        "attention_dq.py 704 efficient",
        "split_k_tail.py 11520",
        "pooling_backward.py nchw",
        "mask_dtype.py half",
        "strided_statistics.py contiguous",
    ):
        stories[f"control {words}"] = partial(control, words)
    for name, missing in {
        "triton_kernel.py": ["double_kernel", "unseen write before max"],
        "fused_script.py": ["fused code"],
        "ordinary.py": [],
    }.items():
        stories[f"unchanged {name}"] = partial(unchanged, name, missing)
    for name in ("resnet50", "gpt2"):
        for precision in ("fp32", "bf16"):
            stories[f"training {name} {precision}"] = partial(training_step, name, precision)
    for name in ("bert", "bert_bf16", "mixtral", "lstm_ctc", "whisper", "faster_rcnn", "llama"):
        stories[f"model {name}"] = partial(all_judged, f"everyday_model.py {name}")
    for name in ("attention", "packed", "recurrent"):
        stories[f"fused {name}"] = partial(all_judged, f"fused_kernels.py {name}")
    for name in ("operators", "launches", "arithmetic", "attention", "liger", "llama"):
        stories[f"custom {name}"] = partial(checks_itself, f"custom_kernels.py {name}")
    stories["fused two draws"] = two_draws
    for name in REGIONS:
        stories[f"region {name}"] = partial(all_judged, f"compiled.py {name}")
    for name in ("fp8_inference", "fp8_training"):  # A bundle does not hold torchao's code.
        stories[f"region {name}"] = partial(judged_alone, f"compiled.py {name}")
    stories["region faults of CUDA graphs"] = partial(checks_itself, "cuda_graphs.py")
    stories["miscompiled pooling"] = partial(miscompile, "compiled_pooling.py", "11", "avg_pool2d")
    stories["miscompiled attention"] = partial(
        miscompile, "compiled_attention.py", "transpose", "softmax"
    )
    stories["low-bit kernels"] = partial(checks_itself, "low_bit_kernels.py")
    for name in ("inference", "inference_by_rows", "training", "training_by_rows"):
        stories[f"low-bit Llama {name}"] = partial(all_judged, f"quantized_llama.py {name}")
    stories["low-bit result scale"] = dropped_result_scale
    stories["composite statistics"] = strided_statistics
    for name in ("float32", "bfloat16", "float16", "autocast"):
        stories[f"composites {name}"] = partial(all_judged, f"composites.py {name}")
    healthy = ("healthy", "training", "watched", "watched_fully")
    on_nccl = {name: ["rounding"] for name in healthy}
    on_nccl.update(spoiled=["wrong"], coalesced=["incomplete"])
    stories["collectives nccl"] = partial(collectives, "nccl", 1, on_nccl)
    on_gloo = {name: ["rounding"] * 2 for name in healthy}
    on_gloo.update(spoiled=["wrong"] * 2, late_fault=["rounding", "wrong"])
    stories["collectives gloo"] = partial(collectives, "gloo", 2, on_gloo)

    def run(name: str) -> int:
        with tempfile.TemporaryDirectory() as folder:
            check = Check(folder)
            stories[name](check)
        print(f"\n== {name}{check.log}", flush=True)
        return check.failures

    with ThreadPoolExecutor(options.jobs) as pool:
        failures = list(pool.map(run, [name for name in stories if re.search(options.only, name)]))
    print(f"{sum(failures)} failures in {len(failures)} checks")
    return 0 if failures and not any(failures) else 1


if __name__ == "__main__":
    sys.exit(main())
