"""python run_script.py SCRIPT [ARGUMENT...] runs a script as `python SCRIPT` would.

The difference is that exit handlers can see a SystemExit, which Python itself does not keep.
"""

from __future__ import annotations

import builtins
import importlib.machinery
import importlib.util
import pkgutil
import sys
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


def _main_module(script: Path) -> tuple[ModuleType, CodeType]:
    """A folder or a zip is run by its __main__.py."""
    module = ModuleType("__main__")
    finder: Any = pkgutil.get_importer(str(script))
    spec = finder and finder.find_spec("__main__")
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    if spec:
        sys.path.insert(0, str(script))
        return importlib.util.module_from_spec(spec), spec.loader.get_code("__main__")
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, str(script.resolve().parent))
    module.__file__ = str(script)
    if script.suffix == ".pyc":
        module.__loader__ = importlib.machinery.SourcelessFileLoader("__main__", str(script))
        return module, module.__loader__.get_code("__main__")  # type: ignore[return-value]
    module.__loader__ = importlib.machinery.SourceFileLoader("__main__", str(script))
    return module, compile(script.read_bytes(), str(script), "exec", dont_inherit=True)


if __name__ == "__main__":
    del sys.argv[0]
    main, code = _main_module(Path(sys.argv[0]).absolute())
    vars(main)["__builtins__"] = builtins
    sys.modules["__main__"] = main  # Never restored: pickle finds the script's classes there.
    try:
        exec(code, vars(main))
    except SystemExit as ending:
        sys.last_value = ending
        raise
