"""Turns the ranks' data for one collective into layers, a window at a time.

With N windows, every part is cut into N blocks, and a window holds one block of each part.
"""

from __future__ import annotations

import collections
import ctypes
import json
import zlib
from typing import Any, Dict, NamedTuple

import torch

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.recording.collectives.meeting import Meeting
from firstdiff.tensors.pieces import CPU

# The most that a rank reads of what the ranks gave. A TCPStore refuses values of over 8 MiB.
WINDOW_BYTES = 6 << 20

Parts = Dict[str, torch.Tensor]


class Share(NamedTuple):
    """One rank's share in a collective. The tensors are contiguous, and on the host."""

    given: Parts
    result: Parts
    factor: float
    is_unsettled: bool  # Whether an earlier collective may still have been writing `given`.
    wants_all: bool  # Whether this rank judges every window.


class Windows:
    """All ranks of the meeting must make it, and then ask it for the same layers."""

    def __init__(self, meeting: Meeting, kind: str, reduction: str, share: Share) -> None:
        self._meeting, self._kind, self._reduction, self._share = meeting, kind, reduction, share
        described = share._replace(given=_types(share.given), result=_types(share.result))
        self._shares = [Share(*fields) for fields in self._from_all(described)]
        self._senders = _ranks_by_part([it.given for it in self._shares])
        self._receivers = _ranks_by_part([it.result for it in self._shares])
        self._require_same_types()
        self.count = max(1, -(-max(map(self._bytes_read, self._shares)) // WINDOW_BYTES))
        self.all_are_wanted = all(it.wants_all for it in self._shares)
        self._disputed = self._find_disputed()

    def disputed(self) -> list[int]:
        """The windows in which ranks have other bits for a block that should be the same."""
        return sorted({window for _, window in self._disputed})

    def layer(self, window: int) -> tuple[Call, list[torch.Tensor]] | None:
        """The call and this rank's results. None if this rank gets nothing in the window."""
        given, result = (self._blocks(parts, window) for parts in self._share[:2])
        disputed = {part for part in result if (part, window) in self._disputed}
        shown = disputed if self._reduction != "copy" else set()
        posts = {f"given/{part}": _bytes(block) for part, block in given.items()}
        posts.update({f"result/{part}": _bytes(result[part]) for part in shown})
        wanted = [(rank, f"given/{part}") for part in result for rank in self._senders[part]]
        wanted += [(rank, f"result/{part}") for part in shown for rank in self._receivers[part]]
        values = dict(zip(wanted, self._meeting.swap(posts, wanted)))
        if not result:
            return None

        def blocks(side: str, part: str, ranks: list[int]) -> list[torch.Tensor]:
            return [_tensor(values.pop((rank, f"{side}/{part}")), result[part]) for rank in ranks]

        arguments = {
            "given": [blocks("given", part, self._senders[part]) for part in result],
            "results": [
                blocks("result", part, self._receivers[part]) if part in shown else []
                for part in result
            ],
            "reduction": self._reduction,
            "factors": [it.factor for it in self._shares],
            "rank": self._meeting.rank,
            "window": [window, self.count],
            "unsettled": any(it.is_unsettled for it in self._shares),
        }
        call = Call(f"collective::{self._kind}", arguments)
        return call, [block.clone() for block in result.values()]

    def _from_all(self, value: Any) -> list[Any]:
        wanted = [(rank, "json") for rank in range(self._meeting.size)]
        answers = self._meeting.swap({"json": json.dumps(value).encode()}, wanted)
        return [json.loads(answer) for answer in answers]

    def _require_same_types(self) -> None:
        types: dict[str, Any] = {}
        sides = (side for share in self._shares for side in share[:2])
        fits = all(types.setdefault(part, it) == it for side in sides for part, it in side.items())
        if not fits or self._senders.keys() != self._receivers.keys():
            raise UnsupportedError("the ranks' tensors differ in size or dtype")

    def _bytes_read(self, share: Any) -> int:
        return sum(size * len(self._senders[part]) for part, (_, size) in share.result.items())

    def _blocks(self, parts: Parts, window: int) -> Parts:
        """Leaves out empty blocks. A part that is not cut keeps its shape, for the report."""
        blocks = {}
        for part, values in parts.items():
            step = -(-values.numel() // self.count)
            block = values if self.count == 1 else values.view(-1)[window * step :][:step]
            if block.numel() > 0:
                blocks[part] = block
        return blocks

    def _find_disputed(self) -> set[tuple[str, int]]:
        """A copy must also have the bits that were given."""
        sides = [self._share.result] + [self._share.given] * (self._reduction == "copy")
        own = [
            (part, window, zlib.crc32(_bytes(block)))
            for parts in sides
            for window in range(self.count)
            for part, block in self._blocks(parts, window).items()
        ]
        distinct = {tuple(digest) for digests in self._from_all(own) for digest in digests}
        counts = collections.Counter((part, window) for part, window, _ in distinct)
        return {block for block, count in counts.items() if count > 1}


def _types(parts: Parts) -> dict[str, Any]:
    return {part: (str(it.dtype), it.numel() * it.element_size()) for part, it in parts.items()}


def _ranks_by_part(parts_by_rank: list[Parts]) -> dict[str, list[int]]:
    ranks = collections.defaultdict(list)
    for rank, parts in enumerate(parts_by_rank):
        for part in parts:
            ranks[part].append(rank)
    return ranks


def _bytes(block: torch.Tensor) -> bytes:
    return ctypes.string_at(block.data_ptr(), block.numel() * block.element_size())


def _tensor(data: bytes, like: torch.Tensor) -> torch.Tensor:
    made = torch.empty(like.shape, dtype=like.dtype, device=CPU)
    if len(data) != made.numel() * made.element_size():
        raise UnsupportedError("the group's store gave a value of the wrong size")
    ctypes.memmove(made.data_ptr(), data, len(data))
    return made
