"""Copies between devices as layers, on stand-in GPUs."""

import json

import numpy as np
import pytest
from strict_stacks import needs_cuda

pytestmark = needs_cuda


def capture_sample(firstdiff, *options):
    model = firstdiff.samples / "gpu_to_gpu.json"
    return firstdiff.capture("b.h5", "--shape", "mask=5x1x256x256", *options, model=model)


def replay(firstdiff, *options, status=0):
    return firstdiff.report("compare", "b.h5", "--device", "cuda:0", *options, status=status)


def write_copy(firstdiff, source, ends=("cuda:0", "cuda:1"), **more):
    layer = {"name": "copy", "op": "device_copy", "from": ends[0], "to": ends[1], **more}
    (firstdiff.folder / "m.json").write_text(
        json.dumps({"inputs": {"x": source}, "layers": [layer]})
    )
    return "m.json"


@pytest.mark.parametrize("options", [[], ["--no-sync"], ["--staged-copies"]])
def test_healthy_copies_are_identical(firstdiff, cards, options):
    cards(gpus=2)
    capture_sample(firstdiff)
    report = replay(firstdiff, *options)
    assert report["verdict"] == "identical"
    route = "staged" if "--staged-copies" in options else "direct"
    assert [row["replay"]["settings"] for row in report["layers"]] == [{"route": route}] * 4
    assert "within the host's memory" in " ".join(report["notes"])


@pytest.mark.parametrize(
    ("defect", "verdict"),
    [
        ("peer_zeros", "wrong"),
        ("peer_nothing", "wrong"),
        pytest.param("peer_junk", "unstable", marks=pytest.mark.slow),
    ],
)
def test_gpu_to_gpu_names_the_direction_and_the_way_round(firstdiff, cards, defect, verdict):
    cards(gpus=2, card=1, defect=defect)
    capture_sample(firstdiff)
    report = replay(firstdiff, status=1)
    assert [row["verdict"] for row in report["layers"]] == ["identical"] * 2 + [verdict] * 2
    assert report["first_divergence"]["side"] == "replay"
    text = firstdiff.run("compare", "b.h5", "--device", "cuda:0", status=1)
    assert "copy from cuda:1 to cuda:0" in text
    assert (
        "It is right in the other direction, from cuda:0 to cuda:1, "
        "or through the host (--staged-copies)."
    ) in text
    assert replay(firstdiff, "--staged-copies")["verdict"] == "identical"


def test_one_gpu_cannot_pass_for_two(firstdiff, cards):
    cards()
    capture_sample(firstdiff)
    report = replay(firstdiff, status=125)
    assert all("there is no cuda:1" in row["replay"]["note"] for row in report["layers"])


@pytest.mark.parametrize("ends", [("cpu", "cuda:1"), ("cuda:1", "cpu"), ("cuda:2", "cuda:1")])
@pytest.mark.parametrize("more", [{}, {"out_dtype": "float16"}])
def test_any_two_devices_serve(firstdiff, cards, ends, more):
    cards(gpus=3)
    firstdiff.capture("b.h5", model=write_copy(firstdiff, "3x5", ends, **more))
    assert replay(firstdiff)["verdict"] == "identical"


def test_the_sign_of_zero_and_a_nans_payload_count(firstdiff, cards):
    sent = np.array([0x80000000, 0x7F800123, 0x3F800000], np.uint32)
    np.save(firstdiff.folder / "x.npy", sent.view(np.float32))
    model = write_copy(firstdiff, {"file": "x.npy"})
    cards(gpus=2)
    firstdiff.capture("b.h5", model=model)
    assert replay(firstdiff)["verdict"] == "identical"
    for position, bits in enumerate([0, 0x7FC00000]):
        arrived = sent.copy()
        arrived[position] = bits
        np.savez(firstdiff.folder / "y.npz", copy_out=arrived.view(np.float32))
        firstdiff.capture("r.h5", "--force", "--recorded", "y.npz", model=model)
        first = firstdiff.report("check", "r.h5", status=1)["first_divergence"]
        assert (first["verdict"], first["index"]) == ("wrong", [position])


@pytest.mark.parametrize("source", ["generated", "file"])
def test_a_faulty_upload_is_never_a_layers_fault(firstdiff, cards, source):
    np.save(firstdiff.folder / "x.npy", np.full(300_000, 3, np.float32))
    inputs = {"x": {"file": "x.npy"} if source == "file" else "300000"}
    (firstdiff.folder / "m.json").write_text(
        json.dumps({"inputs": inputs, "layers": [{"op": "relu"}]})
    )
    cards(defect="upload")
    firstdiff.capture("b.h5", model="m.json")
    report = replay(firstdiff, status=125)
    assert "between the host and a GPU: hardware suspected" in " ".join(report["notes"])


def test_a_faulty_upload_within_a_copy_leads_to_doctor(firstdiff, cards):
    firstdiff.capture("b.h5", "--device", "cpu", model=write_copy(firstdiff, "1024x512"))
    cards(gpus=2, defect="upload")
    text = firstdiff.run("compare", "b.h5", "--device", "cuda:1", status=1)
    assert text.endswith("Next: firstdiff doctor\n")


@pytest.mark.parametrize(
    ("ends", "message"),
    [(("cuda:0", "cuda:0"), "the same device"), (("gpu1", "cpu"), "expected cpu or cuda:N")],
)
def test_the_ends_must_be_two_devices(firstdiff, ends, message):
    model = write_copy(firstdiff, "3", ends)
    assert message in firstdiff.run("capture", model, "-o", "b.h5", status=2)


@pytest.mark.parametrize(
    ("defect", "link"), [("peer_zeros", "cuda:0 to cuda:1"), ("upload", "the host to a GPU")]
)
def test_matrix_names_the_link(firstdiff, cards, defect, link):
    cards(gpus=2)
    firstdiff.capture("b.h5", model=write_copy(firstdiff, "1024x512"))
    cards(gpus=2, defect=defect)
    report = firstdiff.report("matrix", "b.h5", status=1)
    assert report["follows"] == "link"
    assert report["findings"][0]["text"] == f"wrong, in a copy from {link}: hardware suspected"
    assert report["findings"][0]["next"] == "firstdiff doctor"
