"""The values of a bundle's tensors, which are read when they are asked for."""

from __future__ import annotations

import difflib
import tempfile
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

from firstdiff.base.errors import Error
from firstdiff.commands.fields import Fields
from firstdiff.commands.invocation import Invocation


class UnknownName(Error, KeyError):
    def __init__(self, what: str, name: object, known: Iterable[str]) -> None:
        super().__init__(what, name, list(known))

    def __str__(self) -> str:
        """Near names are sought only now, since that is slow and `get` does not show them."""
        what, name, known = self.args
        within = [it for it in known if str(name) in it]
        near = within[:5] or difflib.get_close_matches(str(name), known, n=5)
        hint = "near names are" if near else "the names begin with"
        return f"there is no {what} {name!r}; {hint} {', '.join(map(repr, near or known[:5]))}"


class Reader:
    def __init__(self, inspection: Invocation, framework: str) -> None:
        if framework not in ("numpy", "torch"):
            raise ValueError(f"framework is {framework!r}; expected 'numpy' or 'torch'")
        self._inspection, self._framework = inspection, framework
        self.is_closed = False

    def read(self, tensor: Fields) -> Any:
        if self.is_closed:
            raise Error("the bundle has been closed")
        import numpy

        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "values.npy")
            self._inspection.run(extract=tensor.tensor, output=file)
            array = numpy.load(file)
        return array if self._framework == "numpy" else _as_tensor(array, tensor.dtype)


def _as_tensor(array: Any, dtype_name: str) -> Any:
    """An npy file has bfloat16 and float8 as float32, and float4 as its bytes."""
    import torch

    from firstdiff.tensors.dtypes import DTYPES, FLOAT4_PAIRS

    if dtype_name not in DTYPES:
        raise Error(f"PyTorch {torch.__version__} has no {dtype_name}; use framework='numpy'")
    tensor, dtype = torch.from_numpy(array), DTYPES[dtype_name]
    return tensor.view(dtype) if dtype in FLOAT4_PAIRS else tensor.to(dtype)


class Values(Sequence[Any]):
    """Arrays or tensors, by position or by name. Each use of one reads it from the bundle.

    `info` has the `tensor` name, `dtype` and `shape` of each, and reads nothing. An operand that
    was left out is None in both.
    """

    def __init__(
        self, reader: Reader, info: list[Fields | None], arguments: dict[str, int] | None = None
    ) -> None:
        """`arguments` gives further names for some positions."""
        self._reader, self.info = reader, info
        self._arguments = arguments or {}
        self._positions = {it.tensor: i for i, it in enumerate(info) if it is not None}
        self._positions.update(self._arguments)

    def __getitem__(self, key: int | str | slice) -> Any:
        if isinstance(key, slice):
            return [self[i] for i in range(len(self))[key]]
        if isinstance(key, str) and key not in self._positions:
            raise UnknownName("tensor", key, self._positions)
        tensor = self.info[self._positions[key] if isinstance(key, str) else key]
        return None if tensor is None else self._reader.read(tensor)

    def __len__(self) -> int:
        return len(self.info)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __repr__(self) -> str:
        labels = {position: f"{name}=" for name, position in self._arguments.items()}
        items = (labels.get(i, "") + _type_text(it) for i, it in enumerate(self.info))
        return f"[{', '.join(items)}]"


def _type_text(tensor: Fields | None) -> str:
    return "None" if tensor is None else f"<{tensor.tensor!r}: {tensor.dtype} {tensor.shape}>"
