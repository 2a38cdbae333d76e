"""`doctor`, on stand-in GPUs with one defect at a time (tests/standins/strict/cards.h)."""

import json

import pytest
from strict_stacks import STRICT, Machine, needs_cuda

pytestmark = needs_cuda

HARDWARE = "copies,memory,arithmetic,links"
PRODUCT = {
    "inputs": {"a": "4x24", "b": "24x5"},
    "layers": [
        {"name": "control", "op": "relu", "inputs": "a"},
        {"name": "product", "op": "matmul", "inputs": ["a", "b"]},
    ],
}
PROBE = {
    **PRODUCT,
    "doctor": {"fault": "It is known.", "advice": "Do this.", "controls": ["control"]},
}


def doctor(firstdiff, only, *options, status):
    return firstdiff.report("doctor", "--minutes", 0, "--only", only, *options, status=status)


def with_result(report, result):
    return [test for test in report["tests"] if test["result"] == result]


def failures(report):
    return [(it["device"], it["group"], it["name"]) for it in with_result(report, "failed")]


def write_model(firstdiff, model, name="mine.json"):
    (firstdiff.folder / name).write_text(json.dumps(model))
    return "--probes", name


def test_without_a_gpu_nothing_passes(firstdiff, cards):
    cards(gpus=0)
    report = firstdiff.report("doctor", status=125)
    assert (report["verdict"], report["hardware"]) == ("incomplete", "unknown")
    assert [test["result"] for test in report["tests"]] == ["not_run"]
    assert "sees no GPU" in report["findings"][0]


def test_healthy_cards_pass_and_every_ordered_pair_is_tried(firstdiff, cards):
    stack = cards(gpus=3, megabytes=64)
    report = doctor(firstdiff, f"{HARDWARE},libraries,counters,tiny_linear", *stack, status=0)
    assert (report["verdict"], report["hardware"]) == ("rounding", "healthy")
    assert with_result(report, "passed") == report["tests"]
    links = [(it["device"], it["peer"], it["name"]) for it in report["tests"] if it["peer"]]
    assert len(set(links)) == 3 * 2 * 2
    assert report["gpus"][2]["counters"]["pcie_width"] == 16
    assert "--only" in report["findings"][-1]


@pytest.mark.parametrize(
    ("defect", "damage"),
    [
        ("peer_zeros", "zeros"),
        pytest.param("peer_junk", "junk", marks=pytest.mark.slow),
        ("peer_nothing", "never written"),
    ],
)
def test_gpu_to_gpu_names_the_direction_and_the_way_round(firstdiff, cards, defect, damage):
    cards(gpus=2, card=1, defect=defect)
    report = doctor(firstdiff, "links", status=1)
    (failed,) = with_result(report, "failed")
    assert (failed["device"], failed["peer"], failed["name"]) == ("cuda:1", "cuda:0", "direct")
    assert f"copying 4 bytes: 1 of 1 word wrong ({damage})" in failed["detail"]
    assert report["findings"][0] == (
        "cuda:1 to cuda:0: direct copies fail; hardware suspected. The other direction is right. "
        "Staged through the host, they are right."
    )
    assert "through the host" in report["advice"][0]


@pytest.mark.parametrize(
    ("defect", "names"),
    [
        ("upload", ["from pinned host memory", "from pageable host memory"]),
        ("download", ["to pinned host memory", "to pageable host memory"]),
        ("inner_copy", ["within the GPU"]),
    ],
)
def test_a_faulty_copy_is_laid_to_its_own_direction(firstdiff, cards, defect, names):
    cards(defect=defect)
    report = doctor(firstdiff, "copies", status=1)
    assert failures(report) == [("cuda:0", "copies", name) for name in names]
    assert "1.05 MB: 1 of 262145 words wrong (never written)" in str(report["tests"])


def test_a_stuck_bit_is_named(firstdiff, cards):
    cards(gpus=2, card=1, defect="stuck_bit")
    report = doctor(firstdiff, "memory,arithmetic", status=1)
    assert failures(report) == [("cuda:1", "memory", "patterns")]
    # Bit 5 of the word's third byte.
    assert "bit 21 stays 1" in with_result(report, "failed")[0]["diagnosis"][1]
    assert report["hardware"] == "suspected"
    assert report["findings"][0].startswith("cuda:1: hardware suspected.")
    assert "PCI 0000:01:00.0" in report["advice"][0]


@pytest.mark.parametrize("unit", ["integer", "fp32", "fp64", "tensor"])
def test_a_faulty_multiprocessor_is_named_though_it_errs_repeatably(firstdiff, cards, unit):
    cards(defect=unit)
    report = doctor(firstdiff, "arithmetic", status=1)
    (failed,) = with_result(report, "failed")
    assert failed["name"].startswith(unit)
    assert (failed["multiprocessors"], failed["suspect"]) == ([2], "hardware")
    assert failed["detail"].startswith("multiprocessor 2 of 4")


@pytest.mark.parametrize(
    ("defect", "reason"), [("idle", "only 3 of 4"), ("no_ptx", "refuses firstdiff's kernels")]
)
def test_what_could_not_run_is_no_pass(firstdiff, cards, defect, reason):
    cards(defect=defect)
    report = doctor(firstdiff, HARDWARE, status=125)
    assert report["hardware"] == "unknown"
    assert reason in with_result(report, "not_run")[0]["detail"]


# The sanitized build has no machine code.
@pytest.mark.parametrize(
    "defect", ["no_machine_code", pytest.param("no_compiler", marks=pytest.mark.slow)]
)
def test_either_form_of_the_kernels_is_enough(firstdiff, cards, defect):
    cards(gpu=90, defect=defect)
    report = doctor(firstdiff, "arithmetic", status=0)
    assert with_result(report, "passed") == report["tests"] != []


@pytest.mark.parametrize(("defect", "reason"), [("hang", "it hung"), ("lost", "719")])
def test_a_card_that_hangs_or_dies_does_not_stop_the_others(firstdiff, cards, defect, reason):
    cards(gpus=2, defect=defect)
    report = doctor(firstdiff, "memory", "--timeout", 3, status=1)
    assert [test["result"] for test in report["tests"]] == ["failed", "passed"]
    assert report["verdict"] == "crashed"
    assert reason in report["tests"][0]["detail"]


def test_the_bad_card_is_unstable_alone(firstdiff, cards):
    stack = cards(gpus=2, megabytes=64, erratic=1)
    report = doctor(firstdiff, "tiny_linear", *stack, status=1)
    assert (report["verdict"], report["hardware"]) == ("unstable", "suspected")
    assert report["findings"][0] == (
        "cuda:1: hardware suspected. On that card alone, tiny_linear is unstable."
    )


def test_one_unstable_card_without_a_twin_is_not_cleared_or_blamed(firstdiff, cards):
    stack = cards(megabytes=64, erratic=0)
    report = doctor(firstdiff, f"{HARDWARE},mine", *stack, *write_model(firstdiff, PROBE), status=1)
    assert (report["verdict"], report["hardware"]) == ("unstable", "unknown")
    assert with_result(report, "failed")[0]["suspect"] == "unknown"
    assert "It is known." not in str(report["findings"])


def test_a_probe_is_a_data_file_and_its_fault_the_librarys(firstdiff, cards):
    stack = cards(megabytes=64)
    words = [f"{HARDWARE},mine", *stack, *write_model(firstdiff, PROBE)]
    assert doctor(firstdiff, *words, status=0)["hardware"] == "healthy"
    cards(megabytes=64, short_sums=8)
    report = doctor(firstdiff, *words, status=1)
    assert (report["verdict"], report["hardware"]) == ("wrong", "healthy")
    assert report["findings"][1] == "Library fault: mine is wrong on cuda:0. It is known."
    assert report["advice"][0] == "Do this."


def test_a_probe_whose_control_fails_is_not_the_known_fault(firstdiff, cards):
    stack = cards(gpus=2, megabytes=64, short_sums=8)
    probe = {**PRODUCT, "doctor": {**PROBE["doctor"], "controls": ["product"]}}
    report = doctor(firstdiff, "mine", *stack, *write_model(firstdiff, probe), status=1)
    assert report["findings"][0] == "Library fault suspected: mine is wrong on cuda:0, cuda:1."


def test_old_cards_lack_tests_and_absent_libraries_leave_them_not_run(firstdiff, cards):
    stack = cards(machine=Machine("10.0.0", "7.6.5", 60), megabytes=64)
    report = doctor(firstdiff, "arithmetic,attention_dq", *stack, status=0)
    absent = [test["name"] for test in with_result(report, "not_applicable")]
    assert absent == ["tensor cores", "attention_dq"]
    assert doctor(firstdiff, "attention_dq", *stack, status=125)["verdict"] == "incomplete"
    cards(machine=Machine("10.0.0", "7.6.5", 90), megabytes=64)  # It has no code for the card.
    report = doctor(firstdiff, "tiny_linear", *stack, status=125)
    assert "no code for this GPU" in with_result(report, "not_run")[0]["detail"]


@pytest.mark.parametrize(
    ("defect", "status", "words"), [("ecc", 1, "could not correct 1"), ("worn", 0, "4 of 16 lanes")]
)
def test_nvml_figures_are_judged(firstdiff, cards, defect, status, words):
    cards(gpus=2, card=1, defect=defect)
    first, second = doctor(firstdiff, "counters", status=status)["tests"]
    assert (first["result"], second["result"]) == ("passed", "failed" if status else "warning")
    assert words in " ".join(second["diagnosis"])


def test_mixed_libraries_are_a_finding(firstdiff, cards, monkeypatch):
    cards()
    standins = STRICT.parent
    (firstdiff.folder / "libcudnn.so.9").symlink_to(standins / "release1/libcudnn.so.9")
    folders = [STRICT / "driver", firstdiff.folder, standins / "release2"]
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(map(str, folders)))
    report = doctor(firstdiff, "libraries", status=0)
    assert report["tests"][0]["result"] == "warning"
    assert report["findings"][0].startswith("The libraries are mixed")


def test_a_soak_repeats_until_its_time_is_up(firstdiff, cards):
    cards(defect="inner_copy")
    report = firstdiff.report("doctor", "--only", "copies", "--minutes", 0.05, status=1)
    (failed,) = with_result(report, "failed")
    assert failed["failed_rounds"] == failed["rounds"] > 1


def test_the_text_ends_with_the_finding_and_what_to_try(firstdiff, cards):
    cards(gpus=2, card=1, defect="fp32")
    words = ["--only", "arithmetic", "--minutes", 0, "--device", "cuda:1"]
    text = firstdiff.run("doctor", *words, status=1)
    assert text.index("FAILED") < text.index("Finding:") < text.index("What to try:")
    assert "cuda:0" not in text.partition("Finding:")[0]
    assert "cuda:0, and copies to and from it" in text
    assert "proved" not in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--device", "cuda:5"], "the driver sees 1 GPU"),
        (["--device", "cpu"], "doctor tests GPUs"),
        (["--only", "memry"], "did you mean 'memory'"),
        (["--minutes", "-1"], "--minutes is '-1'"),
        (["--probes", "absent.json"], "absent.json"),
        (["--probes", "."], "no layer has that name"),
        (["--stack", "nowhere"], "nowhere"),
    ],
)
def test_bad_input_is_refused_before_any_test(firstdiff, cards, words, message):
    cards()
    write_model(firstdiff, {**PRODUCT, "doctor": {"controls": ["other"]}})
    assert message in firstdiff.run("doctor", *words, status=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["attention_dq", "split_k_tail"])
def test_the_probes_are_right_on_a_cpu(firstdiff, name):
    firstdiff.capture("b.h5", model=firstdiff.samples / f"{name}.json")
    assert firstdiff.report("compare", "b.h5")["verdict"] == "identical"


@pytest.mark.slow  # Under the sanitizers, too few rounds fit into its time.
def test_a_fault_that_depends_on_the_data_is_steady_and_no_card_is_blamed(firstdiff, cards):
    # The dropped term is 0 for most seeds.
    model = {
        "inputs": {
            "x": {"shape": "1x4", "integers": [-6, 2]},
            "w": {"shape": "4x1", "constant": 1},
        },
        "layers": [
            {"name": "r", "op": "relu", "inputs": "x"},
            {"name": "product", "op": "matmul", "inputs": ["r_out", "w"]},
        ],
    }
    stack = cards(gpus=2, megabytes=64, short_sums=1)
    words = ["--minutes", 0.05, "--only", "mine", *write_model(firstdiff, model), *stack]
    report = firstdiff.report("doctor", *words, status=1)
    assert [(it["verdict"], it["suspect"]) for it in report["tests"]] == [("wrong", "library")] * 2
    assert all(it["failed_rounds"] < it["rounds"] for it in report["tests"])


def test_an_erratic_card_is_not_cleared_by_a_twin_that_fails_otherwise(firstdiff, cards):
    stack = cards(gpus=2, megabytes=64, erratic=1, short_sums=1)
    report = doctor(
        firstdiff, f"{HARDWARE},mine", *write_model(firstdiff, PRODUCT), *stack, status=1
    )
    assert [it["suspect"] for it in with_result(report, "failed")] == ["library", "unknown"]
    assert report["hardware"] == "unknown"


def test_a_crash_is_not_the_known_fault_of_a_probe(firstdiff, cards):
    stack = cards(megabytes=64, fail="cublasLtMatmul", status=13)
    report = doctor(firstdiff, f"{HARDWARE},mine", *write_model(firstdiff, PROBE), *stack, status=1)
    assert (report["verdict"], report["hardware"]) == ("crashed", "unknown")
    assert "It is known." not in " ".join(report["findings"])


def test_no_library_is_blamed_for_a_copy(firstdiff, cards):
    copy = {"name": "copy", "op": "device_copy", "from": "cuda:0", "to": "cuda:1"}
    stack = cards(gpus=2, defect="peer_zeros")
    model = write_model(firstdiff, {"inputs": {"x": "8x8"}, "layers": [copy]})
    report = doctor(firstdiff, "mine", *model, *stack, status=1)
    assert report["hardware"] == "suspected"
    assert "a copy between devices: hardware suspected" in report["findings"][0]
    assert "Library" not in " ".join(report["findings"])


def test_it_says_which_gpus_it_left_out(firstdiff, cards):
    cards(gpus=2, defect="peer_zeros")
    report = doctor(firstdiff, HARDWARE, "--device", "cuda:0", status=0)
    assert report["left_out"] == ["cuda:1"]
    assert "Not tested (--device): cuda:1, and copies to and from it." in report["findings"]


def test_the_tests_after_a_hang_are_shown_as_not_run(firstdiff, cards):
    cards(defect="hang")
    report = doctor(firstdiff, "arithmetic", "--timeout", 1, status=1)
    assert [it["name"] for it in with_result(report, "not_run")] == ["fp32", "fp64", "tensor cores"]
    assert "--timeout" in " ".join(report["advice"])


def test_a_probe_that_is_named_is_not_dropped_in_silence(firstdiff, cards):
    model = write_model(firstdiff, {**PRODUCT, "doctor": False})
    assert '"doctor": false' in firstdiff.run("doctor", *model, status=2)
