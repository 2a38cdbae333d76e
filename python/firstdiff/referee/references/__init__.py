"""The references of custom kernels (docs/reference/custom-kernels.md)."""

from firstdiff.referee.references import flash_attention, liger, vllm
from firstdiff.referee.references.lookup import Reference, reference_for

# Importing the libraries' modules registers their references.
__all__ = ["Reference", "flash_attention", "liger", "reference_for", "vllm"]
