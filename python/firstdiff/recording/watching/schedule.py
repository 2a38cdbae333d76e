"""Which calls the referee judges.

The first call of a signature is judged. The exception is a line of the script whose sizes keep
changing, as those of attention do with each token. Its signatures form groups by the rough size of
each axis. The first of each group is judged, and the others as far as their own share of the time
allows. Later calls of a signature are picked at random, and each group has an equal share of time.
"""

from __future__ import annotations

import random
import time
from typing import Hashable

_SHARE_OF_LATER_CALLS = 0.02
_SHARE_OF_NEW_SIZES = 0.05
_SECONDS_FOR_NEW_SIZES = 2.0  # On top of that share.
_SIZES_OF_A_LINE = 4
_LONGEST_SKIP = 64
_MOST_REMEMBERED = 1 << 14


class Group:
    __slots__ = ("is_tried", "seconds", "spent")

    def __init__(self) -> None:
        self.is_tried = False
        self.seconds = 0.0  # What judging one call last took.
        self.spent = 0.0  # On later calls.


class Turn:
    """A signature's standing with the schedule."""

    __slots__ = ("countdown", "group", "is_due", "is_tried")

    def __init__(self, group: Group, is_due: bool) -> None:
        self.group = group
        self.is_due = is_due  # Its next call is judged, whatever that costs.
        self.is_tried = False
        self.countdown = 0  # The calls that pass before the schedule is asked again.


class Schedule:
    def __init__(self, judges_all: bool) -> None:
        self._judges_all = judges_all
        self._random = random.Random()  # The script's own generator must not move.
        self._groups: dict[Hashable, Group] = {}
        self._sizes_of_line: dict[Hashable, int] = {}
        self._start = time.perf_counter()  # It moves on by the time that judging takes.
        self._spent_on_sizes = 0.0

    def turn_of_new(self, rough_key: Hashable, line: Hashable) -> Turn:
        for remembered in (self._groups, self._sizes_of_line):
            if len(remembered) >= _MOST_REMEMBERED:
                remembered.clear()
        group = self._groups.get(rough_key) or self._groups.setdefault(rough_key, Group())
        sizes = self._sizes_of_line[line] = self._sizes_of_line.get(line, 0) + 1
        return Turn(group, sizes <= _SIZES_OF_A_LINE or not group.is_tried)

    def wants(self, turn: Turn) -> bool:
        if self._judges_all or turn.is_due:
            return True
        turn.countdown = self._random.randrange(_LONGEST_SKIP)
        group, elapsed = turn.group, time.perf_counter() - self._start
        if turn.is_tried:
            share = _SHARE_OF_LATER_CALLS * elapsed / max(len(self._groups), 1)
            return group.spent + group.seconds <= share
        share = _SECONDS_FOR_NEW_SIZES + _SHARE_OF_NEW_SIZES * elapsed
        return self._spent_on_sizes + group.seconds <= share

    def note_judging(self, turn: Turn, seconds: float) -> None:
        self._start += seconds
        if turn.is_tried:
            turn.group.spent += seconds
        elif not turn.is_due:
            self._spent_on_sizes += seconds
        turn.group.seconds = seconds
        turn.is_tried = turn.group.is_tried = True
        turn.is_due = False
