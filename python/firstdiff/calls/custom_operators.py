"""Tells custom operators from PyTorch's own, and finds the modules that register them."""

from __future__ import annotations

import functools
import re
import sys
from pathlib import Path

import torch

from firstdiff.calls.imported import is_part_of_pytorch
from firstdiff.calls.operator_table import row_of

_OWN_SOURCES = re.compile(r"/aten/src/|/torch/csrc/|/torch/(?!library\.py|_library/)[\w/]+\.py$")


def importable_name(module: str) -> str:
    """A script is `__main__` while it runs, and has another name when it is imported."""
    if module not in ("__main__", "__mp_main__"):
        return module
    main = sys.modules.get(module)
    spec, file = getattr(main, "__spec__", None), getattr(main, "__file__", None)
    return spec.name if spec is not None else Path(file).stem if file else module


@functools.lru_cache(maxsize=None)
def module_of(name: str) -> str:
    """The module that registered an operator such as "mylib::silu", or "" if that is unknown."""
    definitions = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    function = getattr(definitions.get(name.partition(".")[0]), "_init_fn", None)
    if function is not None:
        return importable_name(str(function.__module__))
    place = re.search(r"debug: registered at (.*):\d+", torch._C._dispatch_dump(name))
    file = place.group(1) if place else ""
    if _OWN_SOURCES.search(file):
        return "torch"
    # Reading an attribute of a lazy module would import it.
    files = {
        key: getattr(it, "__dict__", {}).get("__file__") for key, it in sys.modules.copy().items()
    }
    outside = [key for key in files if not is_part_of_pytorch(key)]
    namespace = name.partition("::")[0]
    found = [key for key in outside if files[key] == file] or [
        key for key in outside if key.rpartition(".")[2] == namespace and files[key]
    ]
    return importable_name(found[0]) if len(set(map(files.get, found))) == 1 else ""


def has_own_referee(name: str) -> bool:
    return name.startswith("aten::") or row_of(name).kind != "none"


def is_custom_operator(name: str) -> bool:
    """Takes the name of an operator that is registered, with its overload."""
    return not has_own_referee(name) and not is_part_of_pytorch(module_of(name))
