"""firstdiff.record. It imports PyTorch only when it is entered."""

from __future__ import annotations

import contextlib
import os
import sys
from types import TracebackType
from typing import TYPE_CHECKING, Iterable

if TYPE_CHECKING:
    import torch


class Recording:
    """Records and judges every operator that runs in the `with` block, into the bundle `path`.

    model:    gives the layers their modules' names.
    keep:     "digest" stores digests and samples in place of the outputs.
    include:  records only these modules and those within them; names may have * and ?.
    exclude:  leaves those out.
    force:    replaces the bundle if it exists.
    quiet:    does not print the findings to stderr.

    After the block, `verdict` and `report` have the referee's findings.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: torch.nn.Module | None = None,
        *,
        keep: str = "full",
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        force: bool = False,
        quiet: bool = False,
    ) -> None:
        if keep not in ("full", "digest"):
            raise ValueError(f"keep is {keep!r}; expected 'full' or 'digest'")
        self.path = os.fspath(path)
        self.verdict: str | None = None
        self.report = ""
        self._model = model
        self._opening = {"path": self.path, "keep": keep, "force": force}
        self._patterns = [[p] if isinstance(p, str) else list(p) for p in (include, exclude)]
        self._quiet = quiet
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Recording:
        import torch

        from firstdiff.names import ModuleNames
        from firstdiff.recorder import Recorder

        if self._model is not None and not isinstance(self._model, torch.nn.Module):
            raise TypeError(f"model is a {type(self._model).__name__}; expected a torch.nn.Module")
        names = ModuleNames(self._model)
        self._recorder = Recorder(self._opening, names, *self._patterns)
        names.start()
        self._undo.callback(names.stop)
        if tuple(map(int, torch.__version__.split(".")[:2])) >= (1, 13):
            from firstdiff.dispatch import RecordingMode

            mode = RecordingMode(self._recorder)
            hook = torch.nn.modules.module.register_module_forward_pre_hook(mode.notice_module)
            self._undo.callback(hook.remove)
            self._undo.enter_context(mode)
        else:
            from firstdiff.hooks import recording_modules

            self._undo.enter_context(recording_modules(self._recorder))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._undo.close()
        self.verdict, self.report = self._recorder.finish(error)
        if not self._quiet:
            print(self.report, end="", file=sys.stderr)


record = Recording
