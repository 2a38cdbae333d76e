"""Notices when the script loads a checkpoint, or moves a model's weights to a device."""

from __future__ import annotations

import sys
from types import FrameType

# Functions within which a copy only puts weights in place, by the start of their modules' names.
_LOADERS: dict[str, str | tuple[str, ...]] = {
    "load_state_dict": "torch.",
    "_apply": "torch.nn.",
    "load": ("torch.serialization", "torch.jit.", "torch.distributed.checkpoint"),
    "load_file": "safetensors.",
    "from_pretrained": ("transformers.", "diffusers.", "peft."),
    "load_checkpoint_in_model": "accelerate.",
}


def is_loading_checkpoint() -> bool:
    """It looks at the calling frames, since a script may have imported these functions by name."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        modules = _LOADERS.get(frame.f_code.co_name)
        if modules is not None and str(frame.f_globals.get("__name__")).startswith(modules):
            return True
        frame = frame.f_back
    return False
