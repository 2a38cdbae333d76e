"""Every Python below `firstdiff record` or `watch` runs this, since its folder is on PYTHONPATH.

It imports the package only once the process looks for PyTorch. Any release of Python may read this
file, so its types are in comments.
"""

import atexit
import mmap
import os
import sys

TYPE_CHECKING = False  # Importing `typing` takes longer than all the rest.
if TYPE_CHECKING:
    from typing import Any, Callable  # noqa: F401

_FILE = __file__
_FOLDER = os.path.dirname(_FILE)
_PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(_FOLDER)))


class _Finder:
    """Finds the command's own copy of firstdiff, and none of the packages that lie beside it."""

    def __init__(self):
        # type: () -> None
        self._at_exit = []  # type: list[Callable[[], None]]
        self._is_following = False
        # The command looks for this file among a process's mappings, to see that it was reached.
        with open(_FILE, "rb") as file:
            self._mark = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name == "firstdiff":
            from importlib.machinery import PathFinder

            return PathFinder.find_spec(name, [_PACKAGES])
        if name == "torch" and not self._is_following:
            from importlib.util import find_spec

            self.follow()
            return find_spec(name)  # Again, with the finder that follow() has added.
        return None

    def follow(self):
        # type: () -> None
        self._is_following = True
        from firstdiff.launch.process.following import follow

        self._at_exit.append(follow())

    def end(self):
        # type: () -> None
        for function in self._at_exit:
            function()


def _run_other_sitecustomize():
    # type: () -> None
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


def _start():
    # type: () -> None
    finder = _Finder()
    atexit.register(finder.end)  # The first to be registered is the last to run.
    try:
        _run_other_sitecustomize()
    finally:
        # A session begins after that, so that it also sees what that module did to PyTorch.
        if os.environ.get("FIRSTDIFF_LAUNCH"):
            sys.meta_path.insert(0, finder)
            if "torch" in sys.modules:
                finder.follow()


if sys.version_info >= (3, 7):  # noqa: UP036
    _start()
else:
    _run_other_sitecustomize()
