"""What can go wrong."""


class Error(RuntimeError):
    """The recording could not be made."""


class UnsupportedError(Exception):
    """A call cannot be written down, or cannot be run as it was written down."""


class UploadError(Exception):
    """A tensor did not arrive on the GPU as it was sent."""
