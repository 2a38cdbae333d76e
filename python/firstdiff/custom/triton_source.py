"""Reads from a Triton kernel's source what it may do, which its signature does not say."""

from __future__ import annotations

import ast
import functools
import inspect
import textwrap
import types
from typing import Any, Iterable, NamedTuple

from firstdiff.custom.identity import bare_kernel

_LOADED = "a loaded value"  # It stands among the parameters that an expression depends on.
# With one of these a kernel may reach other memory than its operands, wait for another rank, add
# in any order, or print.
_UNREPEATABLE = (
    "atomic_",
    "pointer_type",
    "pi32_t",
    "inline_asm",
    "extern",
    "volatile",
    "device_print",
    "print",
)
_TYPES = ("dtype", "type", "shape")


class Abilities(NamedTuple):
    stores: frozenset[str]  # The parameters through which it may write.
    is_repeatable: bool  # It can run on copies of its operands, and must give the same results.
    allows_tf32: bool

    @property
    def scatters(self) -> bool:
        """Loaded indices choose the places that it writes, so two threads may rightly write one."""
        return _LOADED in self.stores


_UNKNOWN = Abilities(frozenset(), False, True)


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", None) or getattr(node, "arg", ""))


class _Reader:
    """Follows assignments without regard to their order, so it may find too much."""

    def __init__(self, function: types.FunctionType, callers: tuple[Any, ...]) -> None:
        self._scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        self._callers = (*callers, function)
        tree: Any = ast.parse(textwrap.dedent(inspect.getsource(function)))
        self._nodes = [node for line in tree.body[0].body for node in ast.walk(line)]
        self._origins = {name: {name} for name in inspect.signature(function).parameters}
        while self._follow_assignments():
            pass

    def _origins_of(self, node: ast.AST) -> set[str]:
        if isinstance(node, ast.Name):
            return self._origins.get(node.id, set())
        if isinstance(node, ast.Attribute) and node.attr in _TYPES:
            return set()
        if isinstance(node, ast.Call) and _last_name(node.func).startswith(("load", "atomic_")):
            return {_LOADED}
        return {it for child in ast.iter_child_nodes(node) for it in self._origins_of(child)}

    def _assignments(self) -> Iterable[tuple[ast.AST, ast.AST]]:
        for node in self._nodes:
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                        yield from zip(target.elts, node.value.elts)
                    else:
                        yield target, node.value
            elif isinstance(node, (ast.AugAssign, ast.AnnAssign)) and node.value is not None:
                yield node.target, node.value

    def _follow_assignments(self) -> bool:
        """Returns whether it has found anything new."""
        before = sum(map(len, self._origins.values()))
        for target, value in self._assignments():
            for name in ast.walk(target):
                if isinstance(name, ast.Name):
                    self._origins.setdefault(name.id, set()).update(self._origins_of(value))
        return sum(map(len, self._origins.values())) > before

    def _value_of(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(self._value_of(node.value), "__dict__", {}).get(node.attr)
        return self._scope.get(node.id) if isinstance(node, ast.Name) else None

    def _of_call(self, call: ast.Call) -> Abilities:
        name, callee = _last_name(call.func), self._value_of(call.func)
        keywords = {it.arg: it.value for it in call.keywords}
        kernel = bare_kernel(callee)
        if kernel is not None and not kernel.fn.__module__.startswith("triton."):
            inner = _read(kernel.fn, self._callers)
            given = {**dict(zip(kernel.arg_names, call.args)), **keywords}
            stores = [self._origins_of(given[it]) for it in inner.stores if it in given]
            return inner._replace(stores=frozenset(inner.stores & {_LOADED}).union(*stores))
        pointer: set[str] = set()
        if name.startswith(("store", "atomic_", "scatter")):
            # A descriptor is written by a method of its own.
            first = keywords.get("pointer") or next(iter(call.args), call.func)
            pointer = self._origins_of(call.func) or self._origins_of(first)
        words = {
            str(getattr(keywords.get(it), "value", "")) for it in ("input_precision", "allow_tf32")
        }
        is_foreign = callable(callee) and not str(getattr(callee, "__module__", "")).startswith(
            "triton"
        )
        is_argument = isinstance(call.func, ast.Name) and name in self._origins
        return Abilities(
            frozenset(pointer),
            not (is_foreign or is_argument),
            name == "dot" and not words & {"ieee", "False"},
        )

    def abilities(self) -> Abilities:
        calls = [self._of_call(node) for node in self._nodes if isinstance(node, ast.Call)]
        has_risk = any(
            isinstance(node, ast.While) or _last_name(node).startswith(_UNREPEATABLE)
            for node in self._nodes
        )
        return Abilities(
            frozenset(name for call in calls for name in call.stores),
            not has_risk and all(call.is_repeatable for call in calls),
            any(call.allows_tf32 for call in calls),
        )


def _read(function: types.FunctionType, callers: tuple[Any, ...]) -> Abilities:
    if function in callers:
        return Abilities(frozenset(), True, False)
    try:
        return _Reader(function, callers).abilities()
    except (OSError, SyntaxError, ValueError):  # Its file has gone, or has changed.
        return _UNKNOWN


@functools.lru_cache(maxsize=None)
def abilities_of(function: types.FunctionType) -> Abilities:
    found = _read(function, ())
    return found._replace(is_repeatable=found.is_repeatable and not found.scatters)
