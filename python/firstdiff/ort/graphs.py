"""The graphs that nodes hold, treated as formats/import/onnx/branches.h treats them."""

from __future__ import annotations

import onnx
from onnx import helper


def reads_of(node: onnx.NodeProto) -> set[str]:
    """With what the graphs in it read, which may be any tensor around them."""
    names = set(node.input)
    for attribute in node.attribute:
        names.update(output.name for output in attribute.g.output)
        names.update(name for inner in attribute.g.node for name in reads_of(inner))
    return names


def _rename_within(graph: onnx.GraphProto, renamed: dict[str, str]) -> None:
    for values in (graph.output, graph.initializer):
        for value in values:
            value.name = renamed.get(value.name, value.name)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
        for attribute in node.attribute:
            _rename_within(attribute.g, renamed)


def taken_branch(node: onnx.NodeProto, condition: bool, outside: set[str]) -> list[onnx.NodeProto]:
    """The nodes that take the place of an If. `outside` has the names that other tensors have."""
    branch = onnx.GraphProto()
    branch.CopyFrom(helper.get_node_attr_value(node, "then_branch" if condition else "else_branch"))
    own = {name for inner in branch.node for name in inner.output if name}
    own.update(tensor.name for tensor in branch.initializer)
    _rename_within(branch, {name: f"{node.output[0]}/{name}" for name in own & outside})
    weights = [helper.make_node("Constant", [], [t.name], value=t) for t in branch.initializer]
    copies = [
        helper.make_node("Identity", [inner.name], [outer])
        for inner, outer in zip(branch.output, node.output)
        if outer
    ]
    return [*weights, *branch.node, *copies]
