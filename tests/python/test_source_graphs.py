"""A source graph from a bundle can choose only among tensor functions and plain values."""

import pytest
import torch

from firstdiff.base.errors import UnsupportedError
from firstdiff.regions import back_ends
from firstdiff.regions.source_graph import graph_module

X = {"input": 0}


def module_of(target, args=(X,), kwargs=None):
    data = {"inputs": 1, "nodes": [[target, list(args), kwargs or {}]], "outputs": {"node": 0}}
    return graph_module(data, torch.device)


def test_functions_methods_and_attributes_run():
    x = torch.tensor([[1.0, -2.0]])
    assert module_of("torch.nn.functional.relu")(x).tolist() == [[1, 0]]
    assert module_of("Tensor.sum", kwargs={"dim": {"tuple": [1]}})(x).tolist() == [-1]
    assert module_of("attribute.T")(x).shape == (2, 1)


@pytest.mark.parametrize(
    "node",
    [
        ["os.getcwd"],
        ["torch.load"],
        ["torch.save"],
        ["torch.ops.aten.from_file.default"],
        ["torch.ops.aten.add.__class__"],
        ["Tensor.set_"],
        ["Tensor.numpy"],
        ["attribute.__class__"],
        ["operator.attrgetter"],
        ["torch.add", [X], {"other=print(1), alpha": 1}],
        ["torch.einsum", ["'); print(1); ('"]],
        [{"foreign": "getcwd#1", "module": "os"}],
        ["torch.add", [X, {"foreign": "environ#1", "module": "os"}]],
    ],
    ids=str,
)
def test_anything_else_is_refused(node):
    with pytest.raises(UnsupportedError):
        module_of(*node)


@pytest.mark.parametrize("back_end", [{"name": "tvm"}, {"name": "getcwd", "module": "os"}])
def test_a_back_end_must_be_pytorchs_own_or_imported(back_end):
    with pytest.raises(UnsupportedError):
        back_ends.compiled(torch.sin, {**back_end, "options": {}}, False)


def test_no_option_names_a_program_or_writes_files(monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda _, options, **__: options)
    options = {"cpp.cxx": "my-compiler", "trace.enabled": True, "max_autotune": True, "gone": 1}
    given = back_ends.compiled(torch.sin, {"name": "inductor", "options": options}, False)
    assert given == {"max_autotune": True}
