"""Records what PyTorch really runs, for `firstdiff compare` (docs/reference/pytorch.md).

with firstdiff.record("bug.h5", model):
    model(x).sum().backward()
"""

from firstdiff.base.errors import Error
from firstdiff.recording.session.recording import Recording, record

__all__ = ["Error", "Recording", "record"]
