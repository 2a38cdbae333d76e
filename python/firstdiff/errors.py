"""What can go wrong."""

from __future__ import annotations


class Error(RuntimeError):
    """The recording could not be made."""


class UnsupportedError(Exception):
    """A call cannot be written down, or cannot be run as it was written down."""


class UploadError(Exception):
    """A tensor did not arrive on the GPU as it was sent."""


def error_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0][:300]}"


def cuts_short(error: BaseException | None) -> bool:
    """Whether a script that ends so has left work undone.

    A failed assertion is how a script ends that looks for a difference; but not PyTorch's own,
    for want of CUDA.
    """
    if isinstance(error, AssertionError):
        return "CUDA enabled" in str(error)
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return error is not None
