"""Bundles that released versions wrote. They must open for ever: add files, never replace them."""

from pathlib import Path

import numpy as np
import pytest

BUNDLES = Path(__file__).with_name("bundles")


@pytest.mark.parametrize("keep", ["full", "digest"])
def test_version_1_opens_whole(firstdiff, keep):
    """bundles/model.json, with element 1000 of `conv` spoilt at capture."""
    bundle = BUNDLES / f"v1_{keep}.h5"
    for command in ("check", "compare"):
        report = firstdiff.report(command, bundle, status=1)
        first = report["first_divergence"]
        assert (first["layer"], first["index"], first["side"]) == ("conv", [0, 6, 11, 4], "capture")
        assert [row["verdict"] == "wrong" for row in report["layers"]] == [
            True,
            False,
            False,
            False,
        ]
        assert all(row["judged"] for row in report["layers"])
    assert firstdiff.report("compare", bundle, "--judge", "replay")["verdict"] == "rounding"
    firstdiff.run("inspect", bundle, "--extract", "scale", "-o", "scale.npy")
    assert np.load(firstdiff.folder / "scale.npy").tolist() == [1.5]
