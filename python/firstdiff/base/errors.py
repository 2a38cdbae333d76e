"""The package's errors, and what an error in the recorded script means for the recording."""

from __future__ import annotations

import re
import traceback


class Error(RuntimeError):
    """firstdiff could not do what was asked. The program exits with 2 in such a case."""


class UnsupportedError(Exception):
    """A call cannot be written down, or cannot be run as it was written down."""


class UploadError(Exception):
    """A tensor did not arrive on the GPU as it was sent."""


def error_text(error: BaseException) -> str:
    """Later lines are left out, since they may quote the user's code."""
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0][:1000]}"


def with_short_error(note: str) -> str:
    """Cuts an error_text() in the note to its first sentence, as compare/report/words.h does."""
    return re.sub(r"((?:Error|Exception): .*?\. )[A-Z].*", r"\1[--json has the rest]", note)


def reason_of(error: Exception) -> str:
    return str(error) if isinstance(error, UnsupportedError) else error_text(error)


def _is_from_library(error: BaseException) -> bool:
    """Testing libraries do not count, since they assert only what the script asks them to."""
    for frame, _ in list(traceback.walk_tb(error.__traceback__))[-1:]:
        packages = str(frame.f_globals.get("__name__")).split(".")
        is_installed = packages[0] == "torch" or "-packages/" in frame.f_code.co_filename
        return is_installed and not any("test" in package for package in packages)
    return False


def cuts_short(error: BaseException | None) -> bool:
    """Whether a script that ends with this error has left work undone.

    A script that looks for a difference often ends by failing its own assertion, and is complete.
    An assertion within a library, as for a wrong shape or a missing GPU, does cut it short.
    """
    if isinstance(error, AssertionError):
        return _is_from_library(error)
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return error is not None
