"""firstdiff matrix on one machine, with stand-in GPUs or with the CPU in their place."""

import signal
import socket
import time
from pathlib import Path

import pytest
from matrix_tools import LIBRARIES, notes_by, play_gpus, results_by
from stack_tools import make_stack
from strict_stacks import CONV, MATMUL, STRICT, bundle_of, layer, needs_cuda

TRAINING_STEP = [CONV, MATMUL, layer("gradient", "gradient")]


@pytest.fixture
def two_gpus(firstdiff, monkeypatch):
    bundle_of(firstdiff, TRAINING_STEP)
    play_gpus(firstdiff, monkeypatch, 2)


@pytest.fixture
def no_gpu(firstdiff, small_input, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    firstdiff.capture("b.h5")


@needs_cuda
@pytest.mark.usefixtures("two_gpus")
class TestOnGpus:
    def test_healthy_cards_agree(self, firstdiff):
        report = firstdiff.report("matrix", "b.h5", *LIBRARIES)
        assert (report["schema"], report["verdict"], report["follows"]) == (1, "rounding", None)
        assert results_by("device", report) == {"cuda:0": "good", "cuda:1": "good"}
        assert [group["cells"] for group in report["groups"]] == [[0, 1]]
        assert report["cells"][0]["node"] == socket.gethostname()

    @pytest.mark.parametrize("card", [0, 1])
    def test_a_bad_card_is_suspected(self, firstdiff, monkeypatch, card):
        monkeypatch.setenv("FIRSTDIFF_STANDIN_ERRATIC", str(card))
        text = firstdiff.run("matrix", "b.h5", *LIBRARIES, "--markdown", "m.md", status=1)
        assert f"cuda:{card}: unstable, on that card alone: hardware suspected\n" in text
        assert text.endswith(f"Next: firstdiff doctor --device cuda:{card}\n")
        assert text in (firstdiff.folder / "m.md").read_text()

    def test_a_bundle_from_the_bad_card_serves_too(self, firstdiff, monkeypatch):
        monkeypatch.setenv("FIRSTDIFF_STANDIN_ERRATIC", "1")
        firstdiff.capture("bad.h5", "--device", "cuda:1", *LIBRARIES, model="model.json")
        report = firstdiff.report("matrix", "bad.h5", *LIBRARIES, status=1)
        assert results_by("device", report) == {"cuda:0": "good", "cuda:1": "bad"}
        assert (report["verdict"], report["follows"]) == ("unstable", "card")

    def test_a_bad_card_fails_with_every_stack(self, firstdiff, monkeypatch):
        monkeypatch.setenv("FIRSTDIFF_STANDIN_ERRATIC", "1")
        stacks = [STRICT / "cublas-12.1.3", STRICT / "cublas-11.11.3"]
        report = firstdiff.report("matrix", "b.h5", *stacks, *LIBRARIES, status=1)
        assert [cell["result"] for cell in report["cells"]] == ["good", "good", "bad", "bad"]
        assert [(it["pattern"], it["cells"]) for it in report["findings"]] == [("card", [2, 3])]

    @pytest.mark.parametrize("others", [[], ["--device", "cpu"], ["--device", "cuda:5"]])
    def test_one_card_by_itself_is_not_blamed(self, firstdiff, monkeypatch, others):
        monkeypatch.setenv("FIRSTDIFF_STANDIN_ERRATIC", "1")
        words = ["matrix", "b.h5", *LIBRARIES, "--device", "cuda:1", *others]
        report = firstdiff.report(*words, status=1)
        assert report["follows"] == "unknown"
        assert not report["findings"][0]["hardware_suspected"]

    def test_a_device_that_is_not_there_is_no_pass(self, firstdiff):
        devices = ["--device", "cuda", "--device", "cuda:0", "--device", "cuda:2"]
        report = firstdiff.report("matrix", "b.h5", *LIBRARIES, *devices, status=125)
        assert [cell["result"] for cell in report["cells"]] == ["good", "skipped"]
        assert report["verdict"] == "incomplete"

    def test_gpus_that_cannot_be_listed_are_no_pass(self, firstdiff, monkeypatch):
        # Loading a library that was cut short kills the worker that lists them.
        whole = (STRICT / "nvml/libnvidia-ml.so.1").read_bytes()
        (firstdiff.folder / "libnvidia-ml.so.1").write_bytes(whole[:2048])
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{firstdiff.folder}:{STRICT / 'driver'}")
        report = firstdiff.report("matrix", "b.h5", *LIBRARIES, status=125)
        assert results_by("device", report) == {None: "skipped", "cuda:0": "good"}

    def test_cards_keep_their_numbers_on_the_machine(self, firstdiff, monkeypatch):
        monkeypatch.setenv("FIRSTDIFF_STANDIN_ERRATIC", "1")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
        text = firstdiff.run("matrix", "b.h5", *LIBRARIES, status=1)
        assert "Next: CUDA_VISIBLE_DEVICES=6 firstdiff doctor --device cuda:0" in text

    def test_a_bundle_from_a_gpu_does_not_pass_without_one(self, firstdiff, monkeypatch):
        firstdiff.capture("gpu.h5", "--device", "cuda:0", *LIBRARIES, model="model.json")
        monkeypatch.setenv("FIRSTDIFF_STANDIN_GPUS", "0")
        assert "the bundle is from a GPU" in firstdiff.run("matrix", "gpu.h5", status=125)
        firstdiff.run("matrix", "gpu.h5", "--device", "cpu")
        firstdiff.run("compare", "gpu.h5", "--device", "auto", "--json", "stopped.json", status=125)
        assert "from a GPU" in firstdiff.run("matrix", "--merge", "stopped.json", status=125)

    def test_devices_run_at_once_and_an_interruption_ends_them_all(self, firstdiff):
        process = firstdiff.start("matrix", "b.h5", *LIBRARIES, fault="hang matmul")
        # Each card computes one convolution and then hangs, so in turn they would log just one.
        log = firstdiff.folder / "calls.log"
        while log.read_text().count("cudnnBackendExecute") < 2 and process.poll() is None:
            time.sleep(0.02)
        lists = Path(f"/proc/{process.pid}/task").glob("*/children")
        workers = [int(pid) for file in lists for pid in file.read_text().split()]
        assert len(workers) == 2
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == ""
        assert process.returncode == 130
        assert not [pid for pid in workers if Path(f"/proc/{pid}").exists()]


@pytest.mark.usefixtures("no_gpu")
class TestWithoutGpus:
    def test_the_cpu_runs_and_a_note_says_why(self, firstdiff):
        report = firstdiff.report("matrix", "b.h5")
        assert (report["verdict"], results_by("device", report)) == ("identical", {"cpu": "good"})
        assert report["notes"][0].startswith("ran on the CPU, since")

    def test_a_fault_can_follow_the_stack(self, firstdiff):
        names = [make_stack(firstdiff.folder / f"v{n}", f"9.{n}.0").name for n in (1, 2, 3, 4)]
        rules = "cuDNN 9.2.*:element conv2 70;cuDNN 9.3.*:no_stack"
        report = firstdiff.report("matrix", "b.h5", *names, fault=rules, status=1)
        assert list(results_by("stack", report).values()) == ["good", "bad", "skipped", "good"]
        assert (report["verdict"], report["follows"]) == ("wrong", "stack")
        assert (report["cells"][1]["layer"], report["cells"][1]["index"]) == ("conv2", [0, 0, 2, 6])
        assert "does not load" in notes_by("stack", report)["v3"]

    def test_a_package_that_cannot_be_fetched_is_listed(self, firstdiff, monkeypatch):
        monkeypatch.setenv("FIRSTDIFF_CACHE", "cache")
        monkeypatch.setenv("MAMBA_EXE", "/bin/false")
        report = firstdiff.report("matrix", "b.h5", "cudnn=9.1", status=125)
        assert "could not be fetched" in notes_by("stack", report)["cudnn=9.1"]

    @pytest.mark.parametrize(
        ("fault", "words", "verdict", "status"),
        [
            ("abort conv2", [], "crashed", 1),
            ("unsupported conv2", [], "incomplete", 125),
            ("out_of_memory conv2", [], "incomplete", 125),
            ("tf32 conv1", [], "precision", 1),
            ("tf32 conv1", ["--fail-on", "wrong"], "precision", 0),
        ],
    )
    def test_exit_codes_are_those_of_compare(self, firstdiff, fault, words, verdict, status):
        report = firstdiff.report("matrix", "b.h5", *words, fault=fault, status=status)
        assert report["verdict"] == verdict

    @pytest.mark.parametrize(
        ("words", "message"),
        [
            (["none.h5"], "none.h5"),
            (["b.h5", "nowhere"], "'nowhere' is no folder"),
            (["b.h5", "--device", "gpu1"], "expected auto, cpu or cuda:N"),
            (["b.h5", ".", "--device", "cpu"], "would never call"),
            (["b.h5", "--python", "python3"], "recorded from PyTorch"),
            (["b.h5", "--json", "b.h5"], "would destroy it"),
            (["b.h5", "--nodes", "n1"], "--nodes needs --slurm"),
            (["b.h5", "--slurm", "--merge"], "not both"),
            (["b.h5", "--slurm", "--node-timeout", "0"], "expected 1 to"),
            (["b.h5", "--slurm", "--srun", "account=ml"], "one option of srun"),
            (["--merge", "r.json", "--repeat", "2"], "--repeat is for a replay"),
        ],
    )
    def test_bad_usage_is_refused(self, firstdiff, words, message):
        assert message in firstdiff.run("matrix", *words, status=2)

    def test_slurm_must_be_installed(self, firstdiff, monkeypatch):
        monkeypatch.setenv("PATH", str(firstdiff.folder))
        assert "not on the path" in firstdiff.run("matrix", "b.h5", "--slurm", status=2)
