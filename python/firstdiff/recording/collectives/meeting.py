"""The ranks of a group meet in its store, to show each other their data for one collective.

The store reaches every node, and using it cannot disturb the order of the program's collectives.
A meeting has a counter, to which each rank adds 1 at each stage. A rank that gives up makes it
negative. No rank asks for a key before the counter shows that it is there, so nothing blocks.
"""

from __future__ import annotations

import collections
import contextlib
import time
from typing import Any, Callable, Iterator, Sequence

from firstdiff.base.errors import UnsupportedError, error_text

# A rank waits for the others to arrive for half of its patience. A wait in vain is taken off the
# patience, which grows back by a share of the time that passes. So a rank that never comes costs
# at most that share of a long run.
PATIENCE_SECONDS = 20.0
_PATIENCE_REGAINED = 0.02
_STAGE_SECONDS = 30.0  # Once all have arrived, each has only copying and judging to do.
_LONGEST_SLEEP_SECONDS = 0.02
_GIVEN_UP = -(1 << 40)
_MOST_ABANDONED = 256


class MeetingPlace:
    """One rank's use of one group's store."""

    def __init__(self, store: Any, rank: int, size: int) -> None:
        self._store, self.rank, self.size = store, rank, size
        # An earlier recording, or an earlier start of the job, may have left keys in this store.
        self._prefix = f"firstdiff/{store.add(f'firstdiff/uses/{rank}', 1)}"
        self._patience, self._patience_at = PATIENCE_SECONDS, time.monotonic()
        # The keys of meetings that were given up. A slower rank may still need them.
        self._abandoned: collections.deque[list[str]] = collections.deque()
        self._closed_because = ""

    @contextlib.contextmanager
    def meeting(self, name: str) -> Iterator[Meeting]:
        """Arrives at a meeting, and tells the other ranks if the block ends before the meeting."""
        if self._closed_because:
            raise UnsupportedError(self._closed_because)
        meeting = Meeting(self, f"{self._prefix}/{name}")
        meeting.advance()
        try:
            yield meeting
        finally:
            if not meeting.has_ended and not self._closed_because:
                self._abandoned.append(meeting.give_up())
                self.delete_abandoned(_MOST_ABANDONED)

    def leave(self) -> None:
        """Tells the other ranks not to wait for this one again."""
        if not self._closed_because:
            self.ask("set", f"{self._prefix}/left", b"1")

    def require_all_present(self) -> None:
        if self.ask("check", [f"{self._prefix}/left"]):
            raise self.close("another rank is no longer being watched")

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the store, whose host may have exited."""
        try:
            return getattr(self._store, method)(*arguments)
        except RuntimeError as error:
            raise self.close(f"the group's store failed with {error_text(error)}") from None

    def close(self, reason: str) -> UnsupportedError:
        """Ends all meetings of this rank in this group. Returns the error to raise."""
        self._closed_because = reason
        return UnsupportedError(reason)

    def wait_patiently(self, is_over: Callable[[], bool]) -> bool:
        start = time.monotonic()
        regained = (start - self._patience_at) * _PATIENCE_REGAINED
        self._patience, self._patience_at = min(PATIENCE_SECONDS, self._patience + regained), start
        if _poll(is_over, self._patience / 2):
            return True
        self._patience /= 2
        return False

    def delete_abandoned(self, kept: int) -> None:
        while len(self._abandoned) > kept:
            for key in self._abandoned.popleft():
                self.ask("delete_key", key)


class Meeting:
    def __init__(self, place: MeetingPlace, counter: str) -> None:
        self._place, self._counter = place, counter
        self.rank, self.size = place.rank, place.size
        self._stage = 0
        self._posted: list[str] = []
        self.has_ended = False

    def advance(self) -> None:
        self._place.ask("add", self._counter, 1)
        self._stage += 1

    def await_arrivals(self, all_have_passed: Callable[[], bool]) -> None:
        """`all_have_passed` says that every rank has made the call, so that no more will arrive."""

        def is_over() -> bool:
            self._place.require_all_present()
            return all_have_passed() or self._have_all_advanced()

        self._place.wait_patiently(is_over)
        if not self._have_all_advanced():
            raise UnsupportedError("another rank came to it too late, or without firstdiff")

    def swap(self, posts: dict[str, bytes], wanted: Sequence[tuple[int, str]]) -> list[bytes]:
        """Posts values by name, and returns those that the wanted ranks posted by these names."""
        stage, earlier = self._stage, list(self._posted)
        for name, value in posts.items():
            self._posted.append(f"{self._counter}/{stage}/{self.rank}/{name}")
            self._place.ask("set", self._posted[-1], value)
        self.advance()
        self._await_stage()
        for key in earlier:
            self._place.ask("delete_key", key)
        del self._posted[: len(earlier)]
        return [
            posts[name]
            if rank == self.rank
            else self._place.ask("get", f"{self._counter}/{stage}/{rank}/{name}")
            for rank, name in wanted
        ]

    def end(self) -> None:
        """The first rank leaves last, because it may host the store and be about to exit."""
        self.swap({}, [])
        self._place.delete_abandoned(0)  # All ranks are past those meetings.
        self.advance()
        if self.rank == 0:
            self._await_stage()
            self._place.ask("delete_key", self._counter)
        self.has_ended = True

    def give_up(self) -> list[str]:
        """Returns the keys that are left in the store."""
        self._place.ask("add", self._counter, _GIVEN_UP)
        return [self._counter, *self._posted]

    def _have_all_advanced(self) -> bool:
        count = self._place.ask("add", self._counter, 0)
        if count < 0:
            raise UnsupportedError("another rank could not judge it, or had stopped waiting")
        return bool(count >= self._stage * self.size)

    def _await_stage(self) -> None:
        if not _poll(self._have_all_advanced, _STAGE_SECONDS):
            self.give_up()
            raise self._place.close("another rank stopped answering")


def _poll(is_over: Callable[[], bool], seconds: float) -> bool:
    start = time.monotonic()
    while not is_over():
        waited = time.monotonic() - start
        if waited > seconds:
            return False
        time.sleep(min(waited / 4, _LONGEST_SLEEP_SECONDS))
    return True
