"""What the tests of `matrix` share."""

from strict_stacks import CUDA_12, STRICT, play

LIBRARIES = ["--stack", STRICT / "cublas-12.1.3", "--stack", STRICT / "cudnn-8.9.7"]


def play_gpus(firstdiff, monkeypatch, count):
    play(CUDA_12, firstdiff.folder / "calls.log", monkeypatch)
    monkeypatch.setenv("FIRSTDIFF_STANDIN_GPUS", str(count))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def results_by(key, report):
    return {cell[key]: cell["result"] for cell in report["cells"]}


def notes_by(key, report):
    return {cell[key]: cell["note"] for cell in report["cells"] if cell["result"] == "skipped"}
