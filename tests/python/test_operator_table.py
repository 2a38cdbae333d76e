"""operators.tsv agrees with the code, and lets a bundle call only tensor computations."""

import re
from pathlib import Path

import pytest
import torch

import firstdiff.referee.rules
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.calls.invoke import invoke
from firstdiff.calls.operator_table import OPERATORS
from firstdiff.referee.core.case import RULES
from firstdiff.translate.registry import TRANSLATORS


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


def test_the_table_says_which_operators_are_translated():
    listed = {name for name, row in OPERATORS.items() if row.translated}
    assert listed == {f"aten::{name}" for name in TRANSLATORS} & set(OPERATORS)
    assert not [
        name
        for name in TRANSLATORS
        if hasattr(torch.ops.aten, name) and f"aten::{name}" not in listed
    ]


def test_each_kind_that_needs_a_rule_has_one():
    kinds = ("formula", "property", "adjoint", "random")
    needed = {name for name, row in OPERATORS.items() if row.kind in kinds and not row.translated}
    assert needed <= set(RULES)
    assert all(OPERATORS[name].replayable != name.startswith("collective::") for name in RULES)


def test_each_trait_is_explained_and_names_real_arguments():
    header = (
        (Path(firstdiff.__file__).parent / "calls/operators.tsv")
        .read_text()
        .partition("\naten::")[0]
    )
    explained = set(re.findall(r"\w+", header))
    for name, row in OPERATORS.items():
        assert set(row.traits) <= explained, name
        schemas = torch._C._jit_get_schemas_for_operator(name)
        arguments = {argument.name for schema in schemas for argument in schema.arguments}
        for trait in ("sums", "sums16", "stored_after", "coordinates", "spoils") if schemas else ():
            assert set(row.traits.get(trait, ())) <= arguments, name
