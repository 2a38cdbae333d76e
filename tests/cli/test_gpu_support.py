"""A stack that only lacks support for a GPU has not crashed. Played by tests/standins/strict."""

import shutil

import pytest
from strict_stacks import (
    CONV,
    CUDA_13,
    MATMUL,
    STRICT,
    Machine,
    bundle_of,
    needs_cuda,
    play,
    replay_on,
)

pytestmark = needs_cuda


@pytest.mark.parametrize(
    ("machine", "refused", "reason"),
    [
        (Machine("12.1.3", "9.12.0", 70), ["conv"], "begins at compute capability 7.5"),
        (Machine("13.0.0", "8.9.7", 61), ["matmul"], "7.5, and the GPU has 6.1"),
        (Machine("12.1.3", "8.9.7", 37), ["matmul"], "begins at compute capability 5.0"),
        (Machine("13.0.0", "9.12.0", 90, 12000), ["conv", "matmul"], "a driver for CUDA 13.0"),
    ],
    ids=str,
)
def test_a_library_too_new_for_the_machine_is_incomplete(
    firstdiff, monkeypatch, machine, refused, reason
):
    layers = [CONV, MATMUL]
    replay = replay_on(firstdiff, monkeypatch, machine, layers, "--cudnn-api", "legacy", status=125)
    assert list(replay.refused()) == refused
    assert all(reason in note for note in replay.refused().values())


def test_a_missing_kernel_image_is_no_crash(firstdiff, monkeypatch):
    words = "no kernel image is available for execution on the device"
    monkeypatch.setenv("FIRSTDIFF_STANDIN_LAST_ERROR", words)
    options = {"status": 125, "failing": ("cudnnConvolutionForward", 5003)}
    replay = replay_on(firstdiff, monkeypatch, CUDA_13, [CONV], "--cudnn-api", "legacy", **options)
    assert words in replay.refused()["conv"]


def test_bisect_does_not_blame_a_cudnn_that_has_dropped_the_card(firstdiff, monkeypatch):
    """On such a card the real library starts, and then fails as this stand-in is told to."""
    monkeypatch.setenv("FIRSTDIFF_CACHE", str(firstdiff.folder / "cache"))
    play(Machine("", "", 70), firstdiff.folder / "log", monkeypatch, ("cudnnBackendExecute", 5003))
    for name, cudnn in (("old", "7.6.5"), ("new", "9.12.0")):
        for library in ("cublas-12.1.3", f"cudnn-{cudnn}"):
            shutil.copytree(STRICT / library, firstdiff.folder / name, dirs_exist_ok=True)
    report = firstdiff.report("bisect", bundle_of(firstdiff, [CONV]), "old", "new", status=125)
    assert report["first_bad"] is None
    assert "has no code for this GPU" in report["stacks"][-1]["note"]


def test_a_driver_whose_file_has_no_version_is_named_by_nvml(firstdiff, monkeypatch):
    """As under WSL."""
    play(CUDA_13, firstdiff.folder / "log", monkeypatch)
    for library in ("driver", "nvml"):
        shutil.copytree(STRICT / library, firstdiff.folder / "wsl", dirs_exist_ok=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(firstdiff.folder / "wsl"))
    stack = ["--stack", STRICT / "cublas-13.0.0", "--stack", STRICT / "cudnn-9.12.0"]
    bundle = bundle_of(firstdiff, [MATMUL])
    assert "546.80" in firstdiff.run("compare", bundle, "--device", "cuda:0", *stack)
