"""Describes calls to the core (capture/live/descriptions.h), once for each signature."""

from __future__ import annotations

import contextlib
import json
import socket
from typing import Any, Hashable, Iterable, Sequence

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.calls import schemas
from firstdiff.calls.call import Call, encode, encode_lazy_results, gpu_number
from firstdiff.calls.operator_table import row_of
from firstdiff.core.session import CoreSession, Outcome
from firstdiff.custom.identity import custom_entry
from firstdiff.custom.observation import Observation, current
from firstdiff.recording.stream.own_work import hidden_from_sessions
from firstdiff.referee.judging.exchange import answer_with_reference
from firstdiff.runtime.settings import Settings, permissions_of, settings_key
from firstdiff.tensors.memory import ALIGNMENT, require_plain, wait_for_gpus
from firstdiff.tensors.storages import CallStorages, Storages
from firstdiff.translate import describe_translation

_MOST_SIGNATURES = 1024
_PLAIN_VALUES = frozenset(
    [bool, int, str, type(None), torch.dtype, torch.layout, torch.memory_format]
)
_HAS_LAZY_VIEWS = hasattr(torch.Tensor, "is_neg")


def _compact(message: Message) -> str:
    return json.dumps(message, separators=(",", ":"))


class _Signature:
    def __init__(
        self, call: Call, random: bool, settings: Settings, storages: CallStorages
    ) -> None:
        devices = [it for it in call.devices() if it.type == "cuda" and torch.cuda.is_available()]
        self.gpus = sorted(set(map(gpu_number, devices)))
        on_gpu = call.is_on("cuda")
        self.encoded, inputs = encode(call)
        self.encoded.update(settings=settings.switches, autocast=settings.autocast, gpu=on_gpu)
        custom = custom_entry(call)
        if custom is not None:
            self.encoded["custom"] = custom
        self.is_custom = custom is not None
        changed = [
            *call.written,
            *call.may_write,
            *call.spoiled,
            *row_of(call.name).traits.get("spoils", ()),
        ]
        begin = {
            "call": call.name,
            "arguments": _compact(self.encoded),
            "random": random,
            "permissions": permissions_of(call.operator, settings.switches, on_gpu),
            "inputs": [storages.view(tensor, name) for name, tensor in inputs],
            "written": [storages.view(tensor) for _, tensor in call.tensors(changed)],
        }
        self.begin = _compact(begin).encode()
        self.input_names = [name for name, _ in inputs]
        self.ends: dict[Hashable, bytes] = {}
        self.kernels: tuple[str, ...] | None = None
        self.has_steady_kernels = False


class DescribedCall:
    """Raises UnsupportedError, or any other error, if a bundle cannot hold the call."""

    def __init__(
        self,
        known: dict[Hashable, _Signature],
        storages: Storages,
        call: Call,
        random: bool,
        settings: Settings | None = None,
    ) -> None:
        """Without `settings` it takes the present ones."""
        self._call, self.is_random = call, random
        self.storages = CallStorages(storages)
        self.inputs: list[torch.Tensor] = []
        key: list[Any] = (
            settings_key(call.name) if settings is None else [_compact(settings.switches)]
        )
        key += [call.name, random, *call.keywords]
        if call.body is not None:
            key += [call.body, *call.written, None, *call.may_write]
        given, unread = call.given, call.unread
        for name, value in call.arguments.items():
            if given is None or name in given:
                key.append(name)
                self._add_to_key(key, value, None if name in unread else self.inputs)
        signature = known.get(tuple(key))
        if signature is None:
            if len(known) >= _MOST_SIGNATURES:
                known.clear()
            signature = _Signature(call, random, settings or Settings(), self.storages)
            known[tuple(key)] = signature
        self._signature = signature
        self.gpus, self.text = signature.gpus, signature.begin
        self.generator = ""  # From generator_hash(), if the caller wants it in the bundle.
        self.is_translated = False  # It is known after end().

    def _add_to_key(self, key: list[Any], value: Any, read: list[torch.Tensor] | None) -> None:
        kind = type(value)
        if kind in _PLAIN_VALUES:
            key += kind, value
        elif isinstance(value, torch.Tensor):
            try:
                key += (
                    value.shape,
                    value.stride(),
                    value.storage_offset(),
                    value.dtype,
                    value.device,
                    value.requires_grad,
                    _HAS_LAZY_VIEWS and value.is_conj() + 2 * value.is_neg(),
                    self.storages.position(value),
                )
            except Exception:
                require_plain(value)  # It gives the better reason.
                raise
            if read is None:
                key.append(value.data_ptr() % ALIGNMENT)
            else:
                read.append(value)
        elif isinstance(value, (list, tuple)):
            key += list, len(value)
            for item in value:
                self._add_to_key(key, item, read)
        elif kind is torch.device:
            key += value, value.type == "cuda" and torch.cuda.is_available() and gpu_number(value)
        else:  # Equal numbers may differ in the sign of zero.
            key += kind, isinstance(value, (int, float, complex, str)) and repr(value)

    def wants_kernel_names(self) -> bool:
        """Later calls are taken to launch the same kernels as two in a row did, or as one that
        launched a single kernel, and so tried no others."""
        return bool(self.gpus) and not self._signature.has_steady_kernels

    def begin(self, session: CoreSession, naming: bytes) -> None:
        session.begin(self.text, naming, self.storages.packed())

    def note_writes(self, session: CoreSession) -> None:
        """Adds the arguments that have changed to the call's `written`, once it has finished."""
        call, names = self._call, self._signature.input_names
        changed = {names[i] for i in session.changed_inputs(len(names))}
        seen = current.observation
        if seen is not None and not (changed or call.written or seen.facts.get("returns")):
            changed = set(names)  # A kernel that has written nothing must be judged too.
        call.written = [*call.written, *(it for it in call.may_write if it in changed)]

    def describe_results(self, results: Sequence[torch.Tensor | None], kernels: list[str]) -> bytes:
        signature = self._signature
        if self.wants_kernel_names():
            signature.has_steady_kernels = len(kernels) == 1 or signature.kernels == tuple(kernels)
            signature.kernels = tuple(kernels)
        key: list[Any] = [signature.kernels, *self._call.written]
        seen = current.observation if signature.is_custom else None
        if seen is not None:
            key += seen.has_drawn, repr(seen.facts)
        for result in results:
            self._add_to_key(key, result, [])
            if result is not None:
                self.storages.all[key[-1]].is_result = True  # Its key ends with its position.
        # The translation of a random operator depends on what it drew.
        text = None if self.is_random else signature.ends.get(tuple(key))
        if text is None:
            if len(signature.ends) >= _MOST_SIGNATURES // 64:
                signature.ends.clear()
            text = signature.ends[tuple(key)] = _compact(self._end(list(results), seen)).encode()
        return text

    def _end(self, results: list[torch.Tensor | None], seen: Observation | None) -> Message:
        call, storages = self._call, self.storages
        present = {i: result for i, result in enumerate(results) if result is not None}
        for result in present.values():
            require_plain(result)
        undefined = schemas.undefined_results(call)
        end: Message = {"kernels": self._signature.kernels or ()}
        end["outputs"] = [
            {
                "view": storages.view(result, "".join(call.result_names[i : i + 1])),
                "role": "undefined" if i in undefined else "value",
                "result": i,
            }
            for i, result in present.items()
        ]
        lazy_results = encode_lazy_results(results)
        news: Message = {"lazy_results": lazy_results} if lazy_results else {}
        if call.written != self._signature.encoded["written"]:
            news["written"] = call.written
        if seen is not None:
            news["custom"] = {**self._signature.encoded["custom"], **seen.facts}
            end["random"] = seen.has_drawn
        if self.generator:
            news["generator"] = self.generator
        if news:
            end["arguments"] = _compact({**self._signature.encoded, **news})
        count = len(storages.all)
        translation = describe_translation(call, results, storages)
        # Later calls would lack a storage that only the translator met, as one that was resized.
        end["translation"] = translation if len(storages.all) == count else None
        return end

    def end(self, session: CoreSession, results: bytes) -> Outcome:
        """Has the call judged. `results` is what describe_results() returned."""
        self.is_translated = not session.end(results, self.storages.packed())
        if not self.is_translated:
            ours, theirs = socket.socketpair()
            with ours, contextlib.suppress(EOFError, ConnectionError):
                session.start_reference(theirs.detach())
                channel = Channel(ours)
                with hidden_from_sessions():
                    answer_with_reference(channel, channel.receive())
        return session.finish()


def look_at(
    session: CoreSession, storages: Storages, tensors: Iterable[torch.Tensor], naming: bytes
) -> None:
    """Has the core compare the digests of this memory with the last ones that it took."""
    own = CallStorages(storages)
    text = _compact({"inputs": [own.view(tensor) for tensor in tensors]}).encode()
    wait_for_gpus(own.gpus())
    session.look(text, naming, own.packed())
