"""Real outputs of an H100, judged without a GPU. scripts/make_gpu_bundles.py made them.

gpu_bundles/findings.tsv pins each finding. Change a line only if the new finding is more right.
"""

from pathlib import Path

import numpy as np
import pytest

BUNDLES = Path(__file__).with_name("gpu_bundles")
CONVOLUTIONS = sorted(model.stem for model in BUNDLES.glob("conv_*.json"))


def pinned(case):
    lines = (BUNDLES / "findings.tsv").read_text().splitlines()
    return [line.split("\t")[1:] for line in lines if line.startswith(f"{case}\t")]


def findings(report):
    rows = []
    for row in report["layers"]:
        finding = row["capture"]
        first = str(finding["first_failures"][0]["index"]) if finding["first_failures"] else "-"
        precision, note = finding["precision"] or "-", finding["note"] or "-"
        rows.append([row["layer"], row["verdict"], precision, first, note])
    return rows


def checked(firstdiff, name):
    fails = not name.startswith("conv_")
    report = firstdiff.report("check", BUNDLES / f"{name}.h5", status=int(fails))
    assert not [note for note in report["notes"] if "could not be recomputed" in note]
    return report


def as_recordings(firstdiff, name):
    """The findings on a convolution's output, as it is and spoilt, with its algorithm unknown."""
    firstdiff.run("inspect", BUNDLES / f"{name}.h5", "--extract", "conv_out", "-o", f"{name}.npy")
    healthy = np.load(firstdiff.folder / f"{name}.npy")
    wide = healthy.astype(np.float64)
    zeroed, moved = wide.copy(), wide.copy()
    zeroed[-1, -1, -1] = 0
    moved.flat[wide.size // 3] += np.sqrt(np.mean(wide**2)) / 10
    rows = []
    for how, y in {
        "healthy": wide,
        "scaled": wide * 1.04,
        "zeroed": zeroed,
        "moved": moved,
    }.items():
        np.savez(firstdiff.folder / "y.npz", conv_out=y.astype(healthy.dtype))
        words = (
            "capture",
            BUNDLES / f"{name}.json",
            "--recorded",
            "y.npz",
            "-o",
            "y.h5",
            "--force",
        )
        rows.append([how, *findings(firstdiff.report(*words))[0][1:]])
    return rows


@pytest.mark.parametrize("name", sorted(bundle.stem for bundle in BUNDLES.glob("*.h5")))
def test_a_bundle_has_its_pinned_findings(firstdiff, name):
    found = findings(checked(firstdiff, name))
    assert found == pinned(name)
    assert all(verdict == "rounding" for layer, verdict, *_ in found if "-healthy/" in layer)


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_has_its_pinned_findings_as_a_recording(firstdiff, name):
    found = as_recordings(firstdiff, name)
    assert found == pinned(f"{name} recorded")
    assert found[0][:2] == ["healthy", "rounding"]


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("attention_dq", "attention_backward"),
        ("mask_dtype", "attention"),
        ("pooling_backward", "avg_pool_backward"),
        ("split_k_tail", "matmul"),
    ],
)
def test_a_real_fault_is_named(firstdiff, name, op):
    first = checked(firstdiff, f"fault_{name}")["first_divergence"]
    assert (first["op"], first["verdict"]) == (op, "wrong")
