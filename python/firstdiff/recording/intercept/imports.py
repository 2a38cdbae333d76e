"""Patches a module only when the script imports it, since the script may set variables first."""

from __future__ import annotations

import contextlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any, Callable, ContextManager, Iterator


class _ImportWatcher(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, then: Callable[[ModuleType], object]) -> None:
        self._name, self._then = name, then
        self._is_searching = False

    def find_spec(
        self, fullname: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._is_searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self._then)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, then: Callable[[ModuleType], object]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then(module)


@contextlib.contextmanager
def once_imported(name: str, context: Callable[[Any], ContextManager[Any]]) -> Iterator[None]:
    """Enters context(module) as soon as the module is imported, and leaves it with the block."""
    with contextlib.ExitStack() as stack:
        if name in sys.modules:
            stack.enter_context(context(sys.modules[name]))
        else:
            finder = _ImportWatcher(name, lambda module: stack.enter_context(context(module)))
            sys.meta_path.insert(0, finder)
            stack.callback(sys.meta_path.remove, finder)
        yield
