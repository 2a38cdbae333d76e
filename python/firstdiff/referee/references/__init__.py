"""The references of custom kernels (docs/reference/custom-kernels.md)."""

from firstdiff.referee.references.lookup import reference_for

__all__ = ["reference_for"]
