"""LSTM, GRU and RNN: long healthy sequences pass, and small faults in them do not."""

import numpy as np
import pytest
from onnx_cases import NOT_JUDGED, RIGHT, WRONG, Cases
from onnx_tools import normal

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
# A name, its operator, and the attributes that pick the formula.
CELLS = [
    ("RNN", "RNN", {}),
    ("GRU", "GRU", {}),
    ("linear GRU", "GRU", {"linear_before_reset": 1}),
    ("LSTM", "LSTM", {}),
]


def operands(operator, steps, items=1, units=24, directions=1, gain=1):
    """x, w, r and the bias."""
    rows = GATES[operator] * units
    return [
        normal(steps, items, 19),
        normal(directions, rows, 19) / 4,
        normal(directions, rows, units) * np.float32(gain / units**0.5),
        normal(directions, 2 * rows) / 4,
    ]


def all_outputs(operator):
    return [True] * (3 if operator == "LSTM" else 2)


def variants():
    cases = Cases()
    for name, operator, formula in CELLS:
        outputs = all_outputs(operator)

        def add(kind, *given, name=name, operator=operator, formula=formula, **attributes):
            attributes = {"outputs": all_outputs(operator), **formula, **attributes}
            cases.add(f"{name} {kind}", operator, *given, hidden_size=24, **attributes)

        plain = operands(operator, 9, 3)
        both = operands(operator, 9, 3, directions=2)
        states = [normal(2, 3, 24), normal(6, 24).reshape(2, 3, 24)][: len(outputs) - 1]
        add("without a bias", *plain[:3])
        add("reverse", *plain, np.int32([9, 1, 4]), direction="reverse")
        add("both", *both, np.int32([5, 9, 2]), *states, direction="bidirectional")
        add("clipped", *plain, clip=0.4)
        add("half", *(each.astype(np.float16) for each in operands(operator, 40, 3)))
        add("last only", *both, direction="bidirectional", outputs=[False, *outputs[1:]])
        count = len(outputs) if operator != "RNN" else 1
        functions = ["HardSigmoid", "LeakyRelu", "Softsign"][:count]
        parameters = {"activation_alpha": [0.3, 0.1][:count], "activation_beta": [0.4]}
        add("activations", *plain, activations=functions, **parameters)
    lstm = operands("LSTM", 9, 3)
    options = {"hidden_size": 24, "outputs": all_outputs("LSTM")}
    cases.add("peepholes", "LSTM", *lstm, None, None, None, normal(1, 72), **options)
    cases.add("coupled", "LSTM", *lstm, input_forget=1, **options)
    return cases


def test_onnx_runtime_and_firstdiff_pass(tmp_path):
    cases = variants()
    assert cases.verdicts(tmp_path, cases.record()) == cases.all(RIGHT)
    assert cases.verdicts(tmp_path) == cases.all(RIGHT)


def test_each_output_is_judged(tmp_path):
    cases = variants()
    for position in range(3):
        tensors, expected = cases.record(), cases.all(RIGHT)
        for node in cases.nodes:
            if position < len(node.output) and node.output[position]:
                values = tensors[node.output[position]].reshape(-1)
                values[7] += 0.01 if values.dtype == np.float32 else 0.2
                expected[node.name] = WRONG
        assert cases.verdicts(tmp_path, tensors) == expected


def test_faults_in_long_sequences_are_found(tmp_path):
    cases, faulty, expected = Cases(), Cases(), {}
    for name, operator, formula in CELLS:
        # The gain makes the layer chaotic, so that two healthy runs would not stay together.
        x, w, r, bias = healthy = operands(operator, 400, gain=4)
        swapped = np.concatenate([r[:, 12:24], r[:, :12], r[:, 24:]], 1)
        if operator != "RNN":
            swapped = np.concatenate([r[:, 24:48], r[:, :24], r[:, 48:]], 1)
        lacking = bias.copy()
        lacking[0, -1] = 0
        for fault, given in {
            "none": healthy,
            "one step": healthy,
            "swapped gates": [x, w, swapped, bias],
            "a dropped bias": [x, w, r, lacking],
        }.items():
            options = {"hidden_size": 24, "outputs": all_outputs(operator), **formula}
            cases.add(f"{name}: {fault}", operator, *healthy, **options)
            faulty.add(f"{name}: {fault}", operator, *given, **options)
            expected[f"{name}: {fault}"] = RIGHT if fault == "none" else WRONG
    tensors = faulty.record()
    for name, _, _ in CELLS:
        tensors[f"{name}: one step"][350, 0, 0, 5] += 1e-3
    assert cases.verdicts(tmp_path, tensors) == expected


def test_a_long_memory_does_not_widen_the_bound(tmp_path):
    x, w, r, bias = operands("LSTM", 2000)
    bias[0, :24] -= 5  # The input gate is nearly shut,
    bias[0, 48:72] += 12  # and nothing is forgotten.
    cases = Cases()
    for name in ("healthy", "last step", "cell"):
        cases.add(name, "LSTM", x, w, r, bias, hidden_size=24, outputs=[True] * 3)
    tensors = cases.record()
    unit = abs(tensors["cell.2"]).argmin()
    tensors["last step"][-1, 0, 0, unit] += 1e-4
    tensors["last step.1"][0, 0, unit] += 1e-4
    tensors["cell.2"][0, 0, unit] += 1e-3
    assert cases.verdicts(tmp_path, tensors) == cases.all(WRONG) | {"healthy": RIGHT}


def test_without_its_sequence_a_chaotic_layer_is_not_judged(tmp_path):
    cases = Cases()
    for name, gain in [("stable", 1), ("chaotic", 8)]:
        given = operands("LSTM", 600, units=64, gain=gain)
        cases.add(name, "LSTM", *given, hidden_size=64, outputs=[False, True])
    assert cases.verdicts(tmp_path, cases.record()) == {"stable": RIGHT, "chaotic": NOT_JUDGED}


def test_weights_rounded_to_tf32_are_a_matter_of_precision(tmp_path):
    x, w, r, bias = operands("LSTM", 50)
    narrowed = [(each.view(np.int32) + 0x1000 & ~0x1FFF).view(np.float32) for each in (w, r)]
    cases, recorded = Cases(), Cases()
    cases.add("y", "LSTM", x, w, r, bias, hidden_size=24)
    recorded.add("y", "LSTM", x, *narrowed, bias, hidden_size=24)
    assert cases.verdicts(tmp_path, recorded.record()) == {"y": ("precision", True)}


def test_pytorch_passes(tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    cases, tensors = Cases(), {}
    # For each of ONNX's gates, its place among PyTorch's.
    for operator, order in {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}.items():
        layer = getattr(torch.nn, operator)(19, 48, bidirectional=True).requires_grad_(False)
        x = normal(500, 2, 19) * 3

        def stacked(name, layer=layer, order=order):
            parts = [getattr(layer, name + end).chunk(len(order)) for end in ("_l0", "_l0_reverse")]
            return np.stack([np.concatenate([gates[i] for i in order]) for gates in parts])

        bias = np.concatenate([stacked("bias_ih"), stacked("bias_hh")], 1)
        options = {"linear_before_reset": 1} if operator == "GRU" else {}
        options |= {"hidden_size": 48, "direction": "bidirectional"}
        given = (x, stacked("weight_ih"), stacked("weight_hh"), bias)
        cases.add(operator, operator, *given, outputs=all_outputs(operator), **options)
        y, last = layer(torch.from_numpy(x))
        tensors[operator] = y.reshape(500, 2, 2, 48).transpose(1, 2).contiguous().numpy()
        for i, state in enumerate(last if operator == "LSTM" else [last]):
            tensors[f"{operator}.{i + 1}"] = state.numpy()
    assert cases.verdicts(tmp_path, tensors) == cases.all(RIGHT)
