"""The names of what a source graph calls, and which of them a bundle may choose."""

from __future__ import annotations

import collections
import functools
import importlib
import pkgutil
import sys
import weakref
from typing import Any, ClassVar

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.imported import require_imported
from firstdiff.calls.operator_table import OPERATORS, row_of
from firstdiff.regions import flex_attention

METHODS, ATTRIBUTES = "Tensor", "attribute"
_OPERATORS = "torch.ops.aten"


def _read() -> dict[str, list[str]]:
    text = (pkgutil.get_data("firstdiff.regions", "functions.tsv") or b"").decode()
    table: dict[str, list[str]] = collections.defaultdict(list)
    for line in text.splitlines():
        if not line.startswith("#"):
            kind, *names = line.split()
            table[kind] += names
    return table


TABLE = _read()
_FUNCTIONS = frozenset(TABLE["function"])


def is_allowed(target: str) -> bool:
    """Takes a name such as "torch.nn.functional.relu", "Tensor.view" or "attribute.T"."""
    space, _, name = target.rpartition(".")
    if not name.isidentifier():
        return False
    if space.rpartition(".")[0] == _OPERATORS:  # The name is that of an overload.
        return not name.startswith("_") and is_allowed(space)
    if space == ATTRIBUTES:
        return name in TABLE["attribute"]
    if space not in TABLE["namespace"]:
        return target in TABLE["whole"]
    stem = name[:-1] if name.endswith("_") else name
    return stem in _FUNCTIONS or any(row_of(f"aten::{it}").replayable for it in (name, stem))


def _look_up(name: str) -> Any:
    first, *rest = name.split(".")
    return functools.reduce(getattr, rest, importlib.import_module(first))


def function_named(target: str) -> Any:
    if target == flex_attention.TARGET:
        return flex_attention.flex_attention
    try:
        return _look_up(target)
    except AttributeError:
        raise UnsupportedError(f"PyTorch {torch.__version__} has no {target}") from None


def names_of_functions() -> dict[int, str]:
    """By id. A program may replace a function at any time, so the result must not be kept."""
    operators = {name[len("aten::") :].partition(".")[0] for name in OPERATORS}
    stems = sorted(_FUNCTIONS | operators)
    found: dict[int, str] = {}
    for space in TABLE["namespace"]:
        members = {} if space in (METHODS, _OPERATORS) else vars(_look_up(space))
        for name in (it for stem in stems for it in (stem, f"{stem}_") if it in members):
            if is_allowed(f"{space}.{name}"):
                found.setdefault(id(members[name]), f"{space}.{name}")
    for name in TABLE["whole"]:
        if not name.startswith("torch.ops."):
            found[id(_look_up(name))] = name
    return found


def name_of_operator(target: Any) -> str:
    """Empty unless it is one of those in torch.ops."""
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"torch.ops.higher_order.{target.name()}"
    is_operator = isinstance(target, (torch._ops.OpOverload, torch._ops.OpOverloadPacket))
    return f"torch.ops.{target}" if is_operator else ""


class Foreign:
    """Something in a graph that is neither plain data nor an allowed function. A bundle holds only
    its name. The process that recorded it finds it again for as long as this object lives."""

    _counts: ClassVar[collections.Counter[str]] = collections.Counter()
    _living: ClassVar[weakref.WeakValueDictionary[str, Foreign]] = weakref.WeakValueDictionary()

    def __init__(self, value: Any) -> None:
        self.value = value
        owner = getattr(value, "__self__", None)  # As for the `apply` of an autograd function.
        named = owner if isinstance(owner, type) else value
        name = name_of_operator(value) or getattr(named, "__qualname__", type(value).__name__)
        self._counts[name] += 1
        key = f"{name}#{self._counts[name]}"
        self._living[key] = self
        self.data = {"foreign": key, "module": str(getattr(named, "__module__", ""))}

    @classmethod
    def find(cls, data: Message) -> Any:
        if data["foreign"] in cls._living:
            return cls._living[data["foreign"]].value
        name, module = data["foreign"].rpartition("#")[0], data["module"]
        if not name.startswith("torch.ops."):
            found = getattr(sys.modules.get(module), name, None)
            if not module.startswith(("torch.", "builtins", "firstdiff.")):
                require_imported(module, f"its graph's {name}")
                if _is_function_of(module, found):
                    return found.apply  # type: ignore[union-attr]
        raise UnsupportedError(f"its graph holds {name}, which a bundle may not call")


def _is_function_of(module: str, found: Any) -> bool:
    is_class = isinstance(found, type) and found.__module__ == module
    return is_class and issubclass(found, torch.autograd.Function)
