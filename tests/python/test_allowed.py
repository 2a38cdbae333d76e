"""A bundle can call tensor computations, and nothing else."""

import pytest
import torch

from firstdiff.calls import Call
from firstdiff.errors import UnsupportedError
from firstdiff.invoke import invoke


def test_a_computation_runs():
    (result,) = invoke(Call("aten::add_.Tensor", {"self": torch.ones(2), "other": torch.ones(2)}))
    assert result.tolist() == [2, 2]


@pytest.mark.parametrize(
    "name",
    ["aten::from_file", "aten::save", "aten::_print", "aten::set_.source_Tensor", "c10d::add_"],
)
def test_anything_else_is_refused(name):
    with pytest.raises(UnsupportedError, match="not among the operators that a bundle may call"):
        invoke(Call(name, {}))
