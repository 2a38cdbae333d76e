"""Running a script as `python script.py` would."""

from __future__ import annotations

import atexit
import builtins
import importlib.machinery
import importlib.util
import pkgutil
import sys
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, ContextManager


def _main_module(script: Path) -> tuple[ModuleType, CodeType]:
    """A folder or a zip is run by its __main__.py."""
    module = ModuleType("__main__")
    finder: Any = pkgutil.get_importer(str(script))
    spec = finder and finder.find_spec("__main__")
    if spec:
        sys.path[0] = str(script)
        return importlib.util.module_from_spec(spec), spec.loader.get_code("__main__")
    sys.path[0] = str(script.resolve().parent)
    module.__file__ = str(script)
    if script.suffix == ".pyc":
        module.__loader__ = importlib.machinery.SourcelessFileLoader("__main__", str(script))
        return module, module.__loader__.get_code("__main__")  # type: ignore[return-value]
    module.__loader__ = importlib.machinery.SourceFileLoader("__main__", str(script))
    return module, compile(script.read_bytes(), str(script), "exec", dont_inherit=True)


def run_script(script: str, arguments: list[str], context: ContextManager[Any]) -> None:
    """The context lasts until the script's threads have ended and its exit handlers have run."""
    module, code = _main_module(Path(script).absolute())
    vars(module)["__builtins__"] = builtins
    ending: list[Any] = [None, None, None]
    context.__enter__()
    atexit.register(lambda: context.__exit__(*ending))
    sys.argv = [script, *arguments]
    sys.modules["__main__"] = module  # Never restored: pickle finds the script's classes there.
    try:
        exec(code, vars(module))
    except BaseException:
        ending[:] = sys.exc_info()
        raise
