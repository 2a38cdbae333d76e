"""The last few thousand calls, without their tensors. A GPU reports a NaN only later, and what
became of it can be told only later still."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence, Tuple

from firstdiff.core.library import HAS_INFINITY, HAS_NAN
from firstdiff.recording.stream.places import Place
from firstdiff.recording.watching.guard import Layout
from firstdiff.recording.watching.signatures import Signature

SIZE = 1 << 13  # As kMadeLogSize. A GPU's queue holds about a thousand launches for each stream.
FOLLOWED_CALLS = 256

_Span = Tuple[int, int]


class RecentCall(NamedTuple):
    serial: int
    signature: Signature
    layout: Layout
    addresses: Sequence[int]  # One for each of the layout's forms.
    numbers: Sequence[Any]
    on_cpu: list[Any]  # Copies of the operands that a GPU's operator took from the CPU.
    place: Place

    def spans(self) -> tuple[list[_Span], list[_Span]]:
        """The memory of its inputs, and that of its outputs."""
        spans = [(at, at + form.bytes) for at, form in zip(self.addresses, self.layout.forms)]
        return spans[: self.layout.input_count], spans[self.layout.input_count :]


def _overlap(some: list[_Span], others: list[_Span]) -> bool:
    return any(a < d and c < b for a, b in some for c, d in others)


class RecentCalls:
    def __init__(self) -> None:
        # A list for each field, since one object for each call would live long enough to bring on
        # Python's full garbage collections, which take 0.4 s with transformers loaded.
        self._serials = [0] * SIZE  # An allocation has only a negative number and an address.
        self._fields: list[list[Any]] = [[None] * SIZE for _ in RecentCall._fields[1:]]

    def add(
        self,
        serial: int,
        signature: Signature,
        layout: Layout,
        addresses: tuple[int, ...],
        numbers: list[Any],
        on_cpu: list[Any],
        place: Place,
    ) -> None:
        slot, fields = serial % SIZE, self._fields
        fields[0][slot], fields[1][slot], fields[2][slot] = signature, layout, addresses
        fields[3][slot], fields[4][slot], fields[5][slot] = tuple(numbers), on_cpu, place
        self._serials[slot] = serial

    def add_allocation(self, serial: int, address: int) -> None:
        self._fields[2][serial % SIZE], self._serials[serial % SIZE] = address, -serial

    def find(self, serial: int) -> RecentCall | None:
        slot = serial % SIZE
        if self._serials[slot] != serial:
            return None
        return RecentCall(serial, *(field[slot] for field in self._fields))

    def reads_fresh_memory(self, call: RecentCall) -> bool:
        """Whether its first input came from `empty`, and no operator has written to it since."""
        first = call.spans()[0][:1]
        for serial in range(call.serial - 1, max(call.serial - SIZE, 0), -1):
            slot = serial % SIZE
            if (self._serials[slot], self._fields[2][slot]) == (-serial, call.addresses[0]):
                return True
            earlier = self.find(serial)
            if earlier is not None and _overlap(earlier.spans()[1], first):
                break
        return False

    def is_removed(self, serial: int, is_nan: bool, made_by: Callable[[int], int]) -> bool:
        """Whether the program has done away with what that call made, as with `where` or
        `nan_to_num`: each call that holds it has a user, and no product or norm has spread it.
        compare/result/first_nan.cpp decides the same for a recording."""
        origin = self.find(serial)
        if origin is None:
            return False
        kinds = HAS_NAN if is_nan else HAS_NAN | HAS_INFINITY
        holders, unused = {serial: origin.spans()[1]}, {serial}
        for later in filter(None, map(self.find, range(serial + 1, serial + FOLLOWED_CALLS))):
            operator, (inputs, outputs) = later.signature.operator, later.spans()
            # A comparison or an argmax hides a NaN without doing away with it.
            computes = later.layout.has_floats or operator.is_cast
            read = {it for it, spans in holders.items() if computes and _overlap(spans, inputs)}
            replaced = {it for it, spans in holders.items() if _overlap(spans, outputs)}
            unused -= read | (replaced if operator.writes else set())
            # Memory that a call takes for a new result had been freed.
            holders = {it: spans for it, spans in holders.items() if it not in replaced}
            made = made_by(later.serial) if read or (replaced and operator.writes) else 0
            if made & HAS_NAN and operator.spreads_nans:
                return False
            if made & kinds:
                holders[later.serial] = outputs
                unused.add(later.serial)
        return not unused
