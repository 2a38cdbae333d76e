"""The modules that the user has named with --import. A bundle may call their code, and no other."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import importlib.util
import re
import sys
from pathlib import Path
from types import FrameType
from typing import Any, Iterator

import torch

from firstdiff.base.errors import UnsupportedError

_NAMED: list[str] = []
_LOADED: set[str] = set()  # The modules that those have imported in turn.
_REGISTERED: set[str] = set()  # The operators that all of them have registered.
_REGISTRARS = ("torch.library", "torch._library", "torch._custom_op", "functools", __name__)


def is_part_of_pytorch(module: str) -> bool:
    return module.partition(".")[0] == "torch"


def is_imported(module: str) -> bool:
    """Whether the user has named this module, or a package above it."""
    return any(module == name or module.startswith(f"{name}.") for name in _NAMED)


def import_advice(module: object) -> str:
    """The name comes from a bundle, so anything but a module's name is left out."""
    is_name = isinstance(module, str) and re.fullmatch(r"\w[\w.-]*", module)
    return f"give --import {module}" if is_name else "give --import with the module that has it"


def require_imported(module: str, what: str) -> None:
    """`what` is the code that is needed, such as "the Triton kernel add"."""
    if not is_imported(module):
        raise UnsupportedError(f"{what} is the program's own code; {import_advice(module)}")


def loaded_module(module: str, what: str) -> Any:
    """One that --import has loaded. A bundle never chooses what is imported."""
    if module in sys.modules and (module in _LOADED or is_imported(module)):
        return sys.modules[module]
    raise UnsupportedError(f"{what} is the program's own code; {import_advice(module)}")


def is_imported_operator(name: str) -> bool:
    """Takes a name such as "mylib::silu", with or without its overload."""
    return name.partition(".")[0] in _REGISTERED


def _operators() -> set[str]:
    return {schema.name for schema in torch._C._jit_get_all_schemas()}


@contextlib.contextmanager
def _noting_own_operators(own: set[str]) -> Iterator[None]:
    """Some of PyTorch's modules register operators when they are imported, and one of those reads
    files. They are told apart by the code that defines them."""
    library: Any = getattr(getattr(torch, "library", None), "Library", None)
    if library is None:
        yield
        return
    define = library.define

    def noting(self: Any, schema: str, *args: Any, **kwargs: Any) -> Any:
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame.f_globals.get("__name__", "").startswith(_REGISTRARS):
            frame = frame.f_back
        if frame is None or is_part_of_pytorch(frame.f_globals.get("__name__", "")):
            operator = re.split(r"[.(]", schema)[0].rpartition("::")[2].strip()
            own.add(f"{self.ns}::{operator}")
        return define(self, schema, *args, **kwargs)

    library.define = noting
    try:
        yield
    finally:
        library.define = define


def _import_file(path: Path) -> str:
    """Its folder comes first on the path, as a script's does."""
    earlier = sys.modules.get(path.stem)
    if earlier is not None:
        if Path(getattr(earlier, "__file__", None) or "").resolve() != path:
            raise ImportError(f"another module is called {path.stem} already")
        return path.stem
    sys.path.insert(0, str(path.parent))
    spec: Any = importlib.util.spec_from_file_location(path.stem, path)
    sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[path.stem])
    return path.stem


def _import_module(name: str) -> str:
    """The current folder joins the path only if it has the module, since it may hold the files
    that came with a stranger's bundle."""
    package, here = name.partition(".")[0], str(Path.cwd())
    if importlib.machinery.PathFinder.find_spec(package, [here]) is not None:
        sys.path.append(here)
    importlib.import_module(name)
    return name


def import_named(word: str) -> None:
    """Takes a module's name or a .py file. Raises whatever importing it raises."""
    modules, operators = set(sys.modules), _operators()
    sys.argv = [word]
    with _noting_own_operators(operators):
        is_file = word.endswith(".py")
        _NAMED.append(_import_file(Path(word).resolve()) if is_file else _import_module(word))
    _LOADED.update(name for name in set(sys.modules) - modules if not is_part_of_pytorch(name))
    _REGISTERED.update(_operators() - operators)
