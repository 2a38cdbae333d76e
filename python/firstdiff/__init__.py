"""Records, watches and compares what PyTorch really runs (docs/reference/python.md).

with firstdiff.record("bug.h5", model):
    model(x).sum().backward()

with firstdiff.watch("fault.h5", model):
    train(model)

report = firstdiff.compare("old.h5", "new.h5")
layer = firstdiff.open("new.h5")[report.first_divergence.layer]

Without the word PYTEST_DONT_REWRITE here, pytest would warn if this was imported before it.
"""

import importlib
from typing import TYPE_CHECKING

# `open` is left out, since `from firstdiff import *` would hide Python's own.
__all__ = [
    "Bundle",
    "Error",
    "Layer",
    "Recording",
    "Report",
    "Watch",
    "check",
    "compare",
    "record",
    "reference",
    "watch",
]

if TYPE_CHECKING:
    from firstdiff.base.errors import Error
    from firstdiff.commands.bundle import Bundle, Layer
    from firstdiff.commands.bundle import open as open
    from firstdiff.commands.judging import check, compare
    from firstdiff.commands.report import Report
    from firstdiff.custom.front import reference
    from firstdiff.recording.session.recording import Recording, record
    from firstdiff.recording.session.watch import Watch, watch
else:
    # Every run of pytest imports this package for its plugin, so a name is loaded on first use.
    _MODULES = {
        "Error": "base.errors",
        **dict.fromkeys(["Bundle", "Layer", "open"], "commands.bundle"),
        **dict.fromkeys(["check", "compare"], "commands.judging"),
        "Report": "commands.report",
        "reference": "custom.front",
        **dict.fromkeys(["Recording", "record"], "recording.session.recording"),
        **dict.fromkeys(["Watch", "watch"], "recording.session.watch"),
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'firstdiff' has no attribute {name!r}")
        return getattr(importlib.import_module(f"firstdiff.{_MODULES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_MODULES})
