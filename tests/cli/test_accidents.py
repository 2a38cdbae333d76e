"""Seeded accidents: bundles that are cut short or have a byte changed, and killed captures.

FIRSTDIFF_TRIALS sets the number of each; with pytest's -s, the outcomes are counted.
"""

import json
import os
import random
import shutil
import signal
import time
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

BUNDLES = Path(__file__).with_name("bundles")
TRIALS = int(os.environ.get("FIRSTDIFF_TRIALS", "30"))
HANG_SECONDS = 120

# A healthy model, whose last output has three chunks and so an index of them.
MODEL = {
    "inputs": {"x": {"shape": "1x64", "integers": [0, 3]}},
    "layers": [
        {"op": "gemm", "weights": {"weight": "64x64"}},
        {"op": "arg_max", "axis": 1},
        {"op": "expand", "shape": [300000, 1]},
    ],
}


def write_model(firstdiff):
    (firstdiff.folder / "model.json").write_text(json.dumps(MODEL))
    return "model.json"


def intact_files(firstdiff):
    firstdiff.capture("healthy.h5", model=write_model(firstdiff))
    for name in ("v1_full.h5", "v1_digest.h5", "v1_pytorch.h5"):
        shutil.copy(BUNDLES / name, firstdiff.folder)
    with zipfile.ZipFile(firstdiff.folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("report.md"), "# Report")
        archive.write(BUNDLES / "v1_digest.h5", "bug/bundle.h5")
    return ["healthy.h5", "v1_full.h5", "v1_digest.h5", "v1_pytorch.h5", "a.zip"]


def outcome(firstdiff, *arguments):
    """The exit code, the JSON report, and the text or the error."""
    process = firstdiff.start(*arguments, "--json", "-")
    try:
        report, words = process.communicate(timeout=HANG_SECONDS)
    finally:
        process.kill()
    return process.returncode, report, words


def spoil(contents, chance):
    at = chance.randrange(len(contents))
    if chance.random() < 0.25:
        return "truncation", at, contents[:at]
    bits = chance.choice([1 << chance.randrange(8), chance.randrange(1, 256)])
    return "flip", at, contents[:at] + bytes([contents[at] ^ bits]) + contents[at + 1 :]


def test_damage_gives_the_intact_result_or_a_refusal(firstdiff):
    files, victim = intact_files(firstdiff), firstdiff.folder / "victim"
    expected, counts = {}, Counter()
    for trial in range(TRIALS):
        chance = random.Random(trial)
        file = files[trial % len(files)]
        replay = ("compare", victim.name, "--native")
        command = chance.choice(
            [replay, replay, ("check", victim.name), ("compare", file, victim.name)]
        )
        contents = (firstdiff.folder / file).read_bytes()
        if (file, command) not in expected:
            victim.write_bytes(contents)
            expected[file, command] = outcome(firstdiff, *command)
            assert expected[file, command][0] in (0, 1, 125), expected[file, command]

        kind, at, spoilt = spoil(contents, chance)
        victim.write_bytes(spoilt)
        status, report, words = result = outcome(firstdiff, *command)
        story = f"trial {trial}: {kind} at byte {at} of {file}, then {command}: {words}"
        if status == 2:
            # The supervisor gives a crash of the parser exit code 2 as well.
            assert report == "" and "victim" in words and "the worker" not in words, story
        else:
            assert kind == "flip" and result == expected[file, command], story
        counts[kind, "refused" if status == 2 else "intact"] += 1
    print(f"\n{TRIALS} damaged bundles: {dict(sorted(counts.items()))}")
    assert counts["flip", "refused"] > 0


def kill_at(process, seconds, whom):
    """`process` leads a group of its own."""
    time.sleep(seconds)
    with suppress(ProcessLookupError):
        if whom == "both":
            os.killpg(process.pid, signal.SIGKILL)
        elif whom == "worker":
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
            for child in children.split():
                os.kill(int(child), signal.SIGKILL)
        else:
            os.kill(process.pid, signal.SIGKILL if whom == "supervisor" else signal.SIGTERM)
    process.communicate(timeout=HANG_SECONDS)  # The worker holds the pipes too.


def test_a_killed_capture_leaves_the_earlier_bundle_or_the_whole_new_one(firstdiff):
    model, target = write_model(firstdiff), firstdiff.folder / "b.h5"
    earlier = (BUNDLES / "v1_full.h5").read_bytes()
    start = time.monotonic()
    firstdiff.capture("whole.h5", model=model)
    seconds = time.monotonic() - start
    target.write_bytes((firstdiff.folder / "whole.h5").read_bytes())
    whole = outcome(firstdiff, "compare", "whole.h5", target.name)
    counts = Counter()
    for trial in range(TRIALS):
        chance = random.Random(trial)
        before = chance.choice([earlier, None])
        target.unlink(missing_ok=True)
        if before:
            target.write_bytes(before)
        arguments = ("capture", model, "-o", target.name, *(["--force"] if before else []))
        process = firstdiff.start(*arguments, start_new_session=True)
        whom = chance.choice(["supervisor", "worker", "both", "politely"])
        kill_at(process, seconds * chance.random(), whom)
        # Whatever the machine's load, the moments then reach a little past a capture's end.
        seconds *= 0.9 if process.returncode == 0 else 1.02

        changed = (target.read_bytes() if target.exists() else None) != before
        assert changed or process.returncode != 0, f"trial {trial}: exit 0, but no new bundle"
        if changed:
            assert outcome(firstdiff, "compare", "whole.h5", target.name) == whole, trial
        counts["the whole new bundle" if changed else "as before"] += 1
        # A kill between the two steps of publishing leaves the whole bundle under a hidden name.
        for name in set(firstdiff.files()) - {model, "whole.h5", target.name}:
            result = outcome(firstdiff, "compare", "whole.h5", name)
            assert name.endswith(".partial") and (result[:2] == whole[:2] or result[0] == 2), trial
            (firstdiff.folder / name).unlink()
            counts["and a hidden file"] += 1
    print(f"\n{TRIALS} killed captures: {dict(counts)}")
    assert counts["as before"] > 0
