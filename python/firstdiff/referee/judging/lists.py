"""Splits an operator on lists of tensors, such as an optimiser, into one call per list index."""

from __future__ import annotations

import json
from typing import Any, Iterator

from firstdiff.base.channel import Message
from firstdiff.calls.call import operands_of


def _at(argument: Any, place: int) -> Any:
    return argument[place : place + 1] if isinstance(argument, list) else argument


def requests_by_place(request: Message) -> Iterator[Message]:
    """The results are lists too, which are flattened one after another."""
    whole = json.loads(request["arguments"])
    count = len(whole["arguments"][0][1])
    for place in range(count):
        arguments = [[name, _at(value, place), how] for name, value, how in whole["arguments"]]
        encoded = json.loads(json.dumps({**whole, "arguments": arguments}))
        inputs: list[Message] = []
        for operand in operands_of(encoded):
            if "input" in operand:
                inputs.append(request["inputs"][operand["input"]])
                operand["input"] = len(inputs) - 1
        outputs = [
            {**output, "result": output["result"] // count}
            for output in request["outputs"]
            if output["result"] % count == place
        ]
        yield {**request, "arguments": json.dumps(encoded), "inputs": inputs, "outputs": outputs}
