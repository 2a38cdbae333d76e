"""Records or watches what PyTorch really runs (docs/reference/pytorch.md and watch.md).

with firstdiff.record("bug.h5", model):
    model(x).sum().backward()

with firstdiff.watch("fault.h5", model):
    train(model)
"""

from firstdiff.base.errors import Error
from firstdiff.custom.front import reference
from firstdiff.recording.session.recording import Recording, record
from firstdiff.recording.session.watch import Watch, watch

__all__ = ["Error", "Recording", "Watch", "record", "reference", "watch"]
