"""Findings of another referee must not pass for this one's."""

import re
import shutil

import pytest
from model_tools import ROOT
from referee_version import FINGERPRINT, HEADER, is_current, update


def test_the_version_was_raised_when_the_referee_changed():
    assert is_current(ROOT), (
        "References, allowed errors or explanations have changed, so older findings must not be "
        "inherited. Run scripts/referee_version.py, which raises kRefereeVersion, and commit that."
    )


@pytest.mark.parametrize(
    ("addition", "raised"), [("constexpr double kMargin = 2;\n", 1), ("\n// A remark.\n", 0)]
)
def test_only_a_change_of_code_raises_it(tmp_path, addition, raised):
    def version():
        return int(re.search(r"kRefereeVersion = (\d+)", (tmp_path / HEADER).read_text())[1])

    shutil.copytree(ROOT / "kernels", tmp_path / "kernels")
    (tmp_path / FINGERPRINT).parent.mkdir(parents=True)
    (tmp_path / FINGERPRINT).touch()
    update(tmp_path)
    before = version()
    with (tmp_path / "kernels/ops/softmax.cpp").open("a") as source:
        source.write(addition)
    assert is_current(tmp_path) == (raised == 0)
    update(tmp_path)
    assert is_current(tmp_path)
    assert version() == before + raised
