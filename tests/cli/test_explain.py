"""check --explain."""

import re
from pathlib import Path

import numpy as np

BUNDLES = Path(__file__).with_name("gpu_bundles")


def explanation(firstdiff, bundle, layer, *options, status=1):
    output = firstdiff.run("check", bundle, "--explain", layer, *options, status=status)
    return output[output.index("Explanation of layer") :]


def rows_of(text):
    return dict(re.findall(r"^    (\S.*?)  +(\S.*)$", text, re.MULTILINE))


def test_the_first_row_that_fits_decides(firstdiff):
    text = explanation(firstdiff, BUNDLES / "pytorch_bf16.h5", "cumsum_line-healthy/cumsum")
    assert "cumsum_line-healthy/cumsum (cumsum): rounding" in text
    rows = rows_of(text)
    assert re.fullmatch(
        r"does not fit: its bounds leave out \d+ of 1024 elements", rows["rounding"]
    )
    assert rows["a scan in 16 bits"] == "fits"
    assert rows["float32 results"] == "does not apply: only to float64"
    assert rows["never written"] == "not needed"


def test_a_fault_is_a_row(firstdiff):
    rows = rows_of(explanation(firstdiff, BUNDLES / "fault_split_k_tail.h5", "mm"))
    fitting = {name: found for name, found in rows.items() if found.startswith("fits")}
    assert list(fitting) == ["missing terms"]
    assert "the last 8 of its 11528 terms" in fitting["missing terms"]


def test_a_precision_that_is_not_permitted_says_so(firstdiff):
    model = (BUNDLES / "conv_tf32.json").read_text().replace("true", "false")
    (firstdiff.folder / "strict.json").write_text(model)
    firstdiff.run("inspect", BUNDLES / "conv_tf32.h5", "--extract", "conv_out", "-o", "y.npy")
    np.savez(firstdiff.folder / "y.npz", conv_out=np.load(firstdiff.folder / "y.npy"))
    firstdiff.capture("b.h5", "--recorded", "y.npz", model="strict.json")
    assert (
        "fits, but is not permitted: tf32" in rows_of(explanation(firstdiff, "b.h5", "1")).values()
    )


def test_each_output_has_its_rows(firstdiff):
    text = explanation(firstdiff, BUNDLES / "pytorch_fp32.h5", "layer_norm-moved/native_layer_norm")
    outputs = text.split("  Output ")[1:]
    assert [rows_of(output)["rounding"] == "fits" for output in outputs] == [False, True, True]


def test_a_tolerance_replaces_the_table(firstdiff):
    text = explanation(firstdiff, BUNDLES / "conv_fft.h5", "conv", "--atol", "1", status=0)
    assert rows_of(text) == {"the given tolerance": "fits", "missing terms": "not needed"}


def test_a_layer_that_is_not_recomputed_shows_its_stored_finding(firstdiff):
    released = BUNDLES.with_name("bundles")
    text = explanation(firstdiff, released / "v2_pytorch.h5", "special_erfcx", status=0)
    assert "special_erfcx: rounding" in text
    assert "stored finding" in text
    assert "cannot be recomputed" in explanation(firstdiff, released / "v2_digest.h5", "conv")


def test_an_unknown_layer_gets_a_suggestion(firstdiff):
    errors = firstdiff.run("check", BUNDLES / "conv_fft.h5", "--explain", "cnov", status=2)
    assert "--explain is 'cnov'" in errors
    assert "conv" in errors.split(";")[-1]
