"""Each call of translated_calls.py becomes ops of firstdiff's, which pass PyTorch's results."""

import json
import subprocess
from collections import defaultdict

import pytest
import torch
from translated_calls import ON_GPU, rows

import firstdiff
from firstdiff.base.program import find_program

ROWS = list(rows())
RAISED = {}


class Caller(torch.nn.Module):
    """Gives a row's layers its name."""

    def forward(self, function, operands):
        try:
            function(*operands)
        except (RuntimeError, TypeError) as error:  # It fails its own row, and no other.
            RAISED[function] = error


def record(path, named_calls):
    model = torch.nn.ModuleDict({name: Caller() for name, _, _ in named_calls})
    with firstdiff.record(path, model, quiet=True):
        for name, function, operands in named_calls:
            model[name](function, operands)


def layers_by_row(*arguments):
    command = [find_program(), *map(str, arguments), "--json", "-"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.stdout, result.stderr
    layers = defaultdict(list)
    for layer in json.loads(result.stdout)["layers"]:
        layers[layer["layer"].partition("/")[0]].append(layer)
    return layers


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    bundle = tmp_path_factory.mktemp("translations") / "calls.h5"
    record(bundle, [(name, function, operands) for name, _, function, operands in ROWS])
    return layers_by_row("compare", bundle, "--native", "--device", "cuda:0" if ON_GPU else "cpu")


@pytest.mark.parametrize("row", ROWS, ids=[row[0] for row in ROWS])
def test_a_call_is_translated_judged_and_replayed(replayed, row):
    name, ops, function, _ = row
    assert function not in RAISED, RAISED[function]
    assert ops <= {layer["op"] for layer in replayed[name]}
    for layer in replayed[name]:
        assert layer["capture"]["verdict"] == "rounding", layer
        assert layer["replay"]["status"] == "ran", layer
        assert layer["verdict"] in ("identical", "rounding"), layer
