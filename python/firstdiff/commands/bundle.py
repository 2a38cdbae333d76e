"""firstdiff.open."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, Mapping

from firstdiff.commands.fields import Fields, read_fields
from firstdiff.commands.invocation import Invocation
from firstdiff.commands.values import Reader, UnknownName, Values

if TYPE_CHECKING:
    from firstdiff.commands.invocation import File, Files


def _operand_positions(name: str, argument: Any) -> Iterator[tuple[str, int]]:
    """`argument` is as calls/call.py encodes it."""
    if isinstance(argument, list):
        for i, item in enumerate(argument):
            yield from _operand_positions(f"{name}[{i}]", item)
    elif isinstance(argument, dict) and "input" in argument:
        yield name, argument["input"]


class Layer:
    """One call of an operator.

    operands:  its tensors as they were before the call, also by PyTorch's names for the arguments.
    outputs:   its results, without scratch memory.
    arguments: a PyTorch call's arguments other than operands.
    info:      its entry in `inspect --json`.
    """

    def __init__(self, reader: Reader, info: Fields) -> None:
        self.info = info
        self.name: str = info.layer
        self.op: str = info.op
        self.call: str | None = info.call
        self.step: int | None = info.step
        self.module: str | None = info.module
        self.source: str | None = info.source
        self.arguments: dict[str, Any] = {}
        positions: dict[str, int] = {}
        for name, argument, _ in json.loads(info.arguments or "{}").get("arguments", ()):
            operands = dict(_operand_positions(name, argument))
            positions.update(operands)
            if not operands:
                self.arguments[name] = argument
        self.operands = Values(reader, info.operands, positions)
        self.outputs = Values(reader, [it for it in info.outputs if it.role != "undefined"])

    def __repr__(self) -> str:
        return (
            f"Layer {self.name!r} ({self.call or self.op!r})\n  operands:  {self.operands}\n"
            f"  arguments: {self.arguments}\n  outputs:   {self.outputs}"
        )


class Bundle(Mapping[str, Layer]):
    """The layers of a bundle by name, in the order that they ran.

    framework: "numpy" gives values as arrays, in which bfloat16 and float8 are float32. "torch"
               gives tensors of the recorded dtype, on the CPU.
    weights:   files with the weights that the bundle leaves out.

    `sources` has the inputs and weights, and `outputs` the final outputs. `info` is what
    `inspect --json` gives.
    """

    def __init__(self, path: File, *, framework: str = "numpy", weights: Files = ()) -> None:
        self.path = os.fsdecode(path)
        inspection = Invocation("inspect", [path], {"weights": weights})
        self._reader = Reader(inspection, framework)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "contents.json")
            inspection.run(json=file)
            self.info = read_fields(file)
        self._layers = {it.layer: it for it in self.info.layers}
        self.sources = Values(self._reader, self.info.sources)
        self.outputs = Values(self._reader, self.info.outputs)

    def __getitem__(self, name: str) -> Layer:
        if name not in self._layers:
            raise UnknownName("layer", name, self._layers)
        return Layer(self._reader, self._layers[name])

    def __contains__(self, name: object) -> bool:
        return name in self._layers

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)

    def close(self) -> None:
        """No more values can be read. Those that have been read stay valid."""
        self._reader.is_closed = True

    def __enter__(self) -> Bundle:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{self.info.keep} bundle {self.path!r} with {len(self):,} layers>"


open = Bundle
