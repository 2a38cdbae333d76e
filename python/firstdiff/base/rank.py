"""Which process of a job this is."""

from __future__ import annotations

import os
import sys


def own_rank() -> int | None:
    distributed = sys.modules.get("torch.distributed")
    if getattr(distributed, "is_initialized", bool)():
        return int(distributed.get_rank())  # type: ignore[union-attr]
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else None
