"""Has the referee judge single calls, and keeps those that are findings."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Hashable

import torch

from firstdiff.base.errors import UnsupportedError, reason_of
from firstdiff.calls.call import Call, operator_of
from firstdiff.calls.invoke import below_autograd
from firstdiff.core.session import CoreSession, Outcome
from firstdiff.recording.stream.connection import Connection
from firstdiff.recording.stream.described_calls import DescribedCall
from firstdiff.recording.stream.places import Place, Places, layer_name, naming_of, nowhere
from firstdiff.recording.stream.recorder import stack_notice, weight_names
from firstdiff.recording.watching.findings import FindingWriter, outline_of
from firstdiff.recording.watching.saved_call import SavedCall
from firstdiff.runtime.settings import Settings
from firstdiff.tensors.memory import wait_for_streams
from firstdiff.tensors.storages import Storages


def _unjudged(error: Exception) -> Outcome:
    return Outcome("incomplete", False, reason_of(error))


class Judge:
    def __init__(
        self, path: str, places: Places, findings: FindingWriter, notes: Callable[[], list[str]]
    ) -> None:
        self._session = CoreSession({"path": path})
        self._places, self._findings, self._notes = places, findings, notes
        self._signatures: dict[Hashable, Any] = {}
        self._described: DescribedCall | None = None
        self._refusal: Outcome | None = None
        self._layer = ""
        self._place = nowhere(None)
        self.has_last_finding = False  # An infinity is not the last, since a NaN may follow.

    def close(self) -> None:
        self._session.close()

    def begin(self, call: Call, random: bool, place: Place, settings: Settings) -> None:
        self._layer, self._place = layer_name(place, call.composite or call.operator), place
        self._described = self._refusal = None
        try:
            described = DescribedCall(
                self._signatures, Storages(watching=True), call, random, settings
            )
            weights = weight_names(self._places, self._layer, described.inputs)
            described.begin(self._session, naming_of(place, self._layer, weights))
            self._described = described
        except Exception as error:
            self._refusal = _unjudged(error)

    def end(self, results: list[torch.Tensor | None]) -> Outcome:
        """The call's memory must stay as it is until drop()."""
        described = self._described
        if described is None or all(result is None for result in results):
            return self._refusal or _unjudged(UnsupportedError("it gave no tensor"))
        try:
            wait_for_streams(described.gpus)
            return described.end(self._session, described.describe_results(results, []))
        except Exception as error:
            return _unjudged(error)

    def note_writes(self) -> None:
        """Call this before end(), if the call has arguments that it may write."""
        if self._described is None:
            return
        try:
            wait_for_streams(self._described.gpus)
            self._described.note_writes(self._session)
        except Exception as error:
            self._described, self._refusal = None, _unjudged(error)

    def drop(self) -> None:
        self._described = None
        with contextlib.suppress(ConnectionError):
            self._session.drop_call()

    def keep(self, outcome: Outcome, value: str | None = None) -> None:
        """Writes the bundle of the call that has just ended."""
        gpus = self._described.gpus if self._described else []

        def add_layer(connection: Connection) -> None:
            connection.session.notice(stack_notice(gpus[0] if gpus else None))
            connection.session.adopt(self._session)

        self.has_last_finding |= outcome.is_fault
        self._findings.write(
            add_layer, self._notes(), outline_of(self._layer, self._place, outcome.verdict, value)
        )

    def judge_saved(self, saved: SavedCall) -> Outcome:
        """Call drop() and saved.release_tensors() afterwards."""
        if not saved.has_operands:
            return Outcome("incomplete", False, "its operands were too large to keep")
        try:
            with below_autograd():
                call = saved.call()
                random = saved.signature.operator.is_random(call)
                self.begin(call, random, saved.place, saved.signature.settings)
                return self.end(saved.put_results())
        except Exception as error:
            return _unjudged(error)

    def keep_without_operands(
        self, call: str, place: Place, gpu: int, value: str, reason: str
    ) -> None:
        layer = layer_name(place, operator_of(call))

        def add_layer(connection: Connection) -> None:
            connection.session.notice(stack_notice(gpu if gpu >= 0 else None))
            connection.list_missing(
                naming_of(place, layer, []), call, {"reason": reason, "nonfinite": value}
            )

        self._findings.write(
            add_layer, self._notes(), outline_of(layer, place, "incomplete", value)
        )
