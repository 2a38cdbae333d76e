"""Streams operators to a firstdiff process, which judges and stores them.

An operator's inputs are sent before it runs, so that they survive if it crashes this process. No
error here reaches the script: the operator is listed as not recorded, or the recording ends.
"""

from __future__ import annotations

import contextlib
import json
import os
import threading
from typing import Any, Callable, Iterable, Iterator

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError, error_text
from firstdiff.calls import schemas
from firstdiff.calls.call import Call, encode, encode_lazy_results, gpu_number
from firstdiff.recording.stream.connection import Connection
from firstdiff.recording.stream.interrupts import interrupts_deferred
from firstdiff.recording.stream.module_names import ModuleNames
from firstdiff.recording.stream.script_line import script_line
from firstdiff.recording.stream.selection import Selection
from firstdiff.referee.judging.exchange import answer_with_reference
from firstdiff.runtime.kernel_names import KernelNames
from firstdiff.runtime.settings import autocast_dtype, permissions_of, read_settings
from firstdiff.runtime.stack import describe_stack
from firstdiff.tensors.memory import is_whole_storage, require_plain, tensors_in
from firstdiff.tensors.shared_memory import SharedMemory
from firstdiff.tensors.storages import Part, Storages, in_batches
from firstdiff.translate import describe_translation

_STORAGES_PER_SWEEP = 4096
_GPU_NUMBERING = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, UnsupportedError) else error_text(error)


def _compact(encoded: Message) -> str:
    return json.dumps(encoded, separators=(",", ":"))


class Recorder:
    def __init__(
        self, connection: Connection, names: ModuleNames, selection: Selection, sees_all: bool
    ) -> None:
        """With `sees_all`, memory that changes between two operators means unseen work."""
        self._connection, self._channel = connection, connection.channel
        self.names, self._selection = names, selection
        self._storages = Storages(watching=sees_all)
        self._kernels = KernelNames()
        self._lock = threading.RLock()  # Autograd has a thread for each device.
        self._running_on: int | None = None  # The thread of the operator that is being recorded.
        self._gpu: int | None = None
        self._count = 0
        self._is_finished = False
        self._listed: set[tuple[str, str]] = set()
        self.notes = connection.notes
        opening_reply = connection.opening_reply
        self._shared = SharedMemory(opening_reply["shared_memory"], opening_reply["shared_label"])
        with connection.ending_on_error():
            self._channel.send(describe_stack(None))

    def is_live(self) -> bool:
        return self._connection.is_open() and not self._is_finished

    def is_within_operator(self) -> bool:
        """What an operator does, such as launching a Triton kernel, is part of its layer."""
        return self._running_on == threading.get_ident()

    def run(self, call: Call, function: Callable[[], Any], random: bool = False) -> Any:
        """Records function(), which makes the call."""
        with self.around(call, random) as returned:
            returned.append(function())
        return returned[0]

    @contextlib.contextmanager
    def around(self, call: Call, random: bool = False) -> Iterator[list[Any]]:
        """Records the call that the block makes. The block appends what that returned."""
        returned: list[Any] = []
        with self._locked() as is_live:
            name = self._layer_name(call.operator) if is_live and not call.is_on("meta") else None
            if name is None:
                self.expect_change(tensor for _, tensor in call.tensors(call.written))
                yield returned
                return
            encoded = None
            with self._connection.ending_on_error():
                encoded = self._begin(call, name, random)
            self._running_on = threading.get_ident()
            try:
                with self._kernels.watching(self._gpu is not None) as kernels:
                    yield returned
                results = call.raw_results(returned[0])
                # A copy to the host may still be under way, though its result is on no GPU.
                _wait_for([*results, *(tensor for _, tensor in call.tensors())])
            except BaseException as error:
                self._fail(f"it raised {error_text(error)}", schemas.is_device_fault(error))
                raise
            finally:
                self._running_on = None
            if encoded is None:
                self.expect_change(results)
            if self.is_live():
                with self._connection.ending_on_error():
                    self._end(call, encoded or {}, results if encoded else [], kernels)

    def expect_change(self, values: Iterable[Any]) -> None:
        """Marks tensors that may be written by work that is left out, or is already listed."""
        with self._locked() as is_live:
            if is_live and not self.is_within_operator():
                for tensor in tensors_in(list(values)):
                    if tensor is not None:
                        self._storages.forget(tensor)

    def watch_fresh(self, tensor: torch.Tensor) -> None:
        """Records what uninitialised memory holds, so that a later write to it can be found."""
        self._check_memory_in_module("empty", lambda: self._storages.fresh_parts(tensor))

    def check_read(self, tensor: torch.Tensor, reader: str) -> None:
        """Checks for unseen writes to a tensor whose values go to Python without a layer."""
        if not self.is_within_operator():
            self._check_memory_in_module(reader, lambda: self._storages.known_parts(tensor))

    def run_unrecorded(self, call: Call, function: Callable[[], Any]) -> Any:
        """Holds the lock, so that no operator on another thread sees the memory half written."""
        with self._locked():
            self.expect_change(tensor for _, tensor in call.tensors(call.written))
            return function()

    def enter_module(self, inputs: Iterable[Any]) -> None:
        """A module that is left out may write to its inputs, so they are no longer watched."""
        if not self._selection.matches(self.names.current()[0]):
            with self._locked() as is_live:
                for tensor in tensors_in(list(inputs)):
                    if is_live and tensor is not None:
                        self._storages.stop_watching(tensor)

    def note_work_in_fork(self) -> None:
        if self._connection.is_forked():
            self._connection.note_work_in_child()

    def list_unseen(self, what: str, reason: str, always: bool = False) -> None:
        """Lists work that was not recorded, once for each module and line of the script.

        With `always` it is listed once, whatever include= and exclude= say.
        """
        with self._locked() as is_live:
            if not is_live or self.is_within_operator() or (what, "") in self._listed:
                return
            name, line = self._layer_name(what, always), script_line()
            if name is not None and (name, line) not in self._listed:
                self._listed.add((what, "") if always else (name, line))
                self._connection.list_missing(name, what, f"{reason} ({line})" if line else reason)

    def finish(self, is_cut_short: bool) -> None:
        """Looks for unseen writes after the last operator, and sends the final state."""
        if not is_cut_short:
            self._check_memory("the end", "", self._storages.all_watched_parts)
        with self._locked() as is_live:
            self._is_finished = True  # Other threads may go on.
            self._kernels.close()
            self._shared = SharedMemory()
            self.notes += self._storages.notes()
            if is_live:
                with self._connection.ending_on_error():
                    ended = self._storages.take_ended()
                    self._channel.send({"ended": ended, **describe_stack(self._gpu)})

    @contextlib.contextmanager
    def _locked(self) -> Iterator[bool]:
        """Takes the lock on the channel, and yields whether the recording is still going on."""
        if not self.is_live():  # In a forked child, the lock may never be released.
            yield False
            return
        with interrupts_deferred(), self._lock:
            yield self.is_live()

    def _layer_name(self, operator: str, always: bool = False) -> str | None:
        """None if include= or exclude= leaves the operator out."""
        module, backward = self.names.current()
        if not (always or self._selection.takes(module)):
            return None
        return "/".join(filter(None, [module, "backward" * backward, operator]))

    def _check_memory_in_module(self, operator: str, parts: Callable[[], Iterable[Part]]) -> None:
        module, _ = self.names.current()
        if self._selection.matches(module):
            self._check_memory(f"{module}/{operator}".lstrip("/"), script_line(), parts)

    def _check_memory(self, name: str, line: str, parts: Callable[[], Iterable[Part]]) -> None:
        """Has the program compare the digests of this memory with the last ones that it took."""
        with self._locked() as is_live, self._connection.ending_on_error():
            for batch in in_batches(parts() if is_live else []):
                _wait_for(part.tensor for part in batch)
                self._send({"look": {"name": name, "source": line}}, batch)
                self._await_reply()

    def _begin(self, call: Call, name: str, random: bool) -> Message | None:
        """Returns the encoded call, or None if the call cannot be encoded and is only listed."""
        gpus = [device for device in call.devices() if device.type == "cuda"]
        settings = read_settings()
        begin: Message = {"name": name, "source": script_line(), "call": call.name}
        begin.update(random=random, permissions=permissions_of(call.operator, settings, bool(gpus)))
        try:
            encoded, inputs = encode(call)
            encoded.update(settings=settings, autocast=autocast_dtype(), gpu=bool(gpus))
            arguments = _compact(encoded)
            views = [self._input(name, argument, tensor) for argument, tensor in inputs]
            # The rest of a storage that is written in part may have changed unseen.
            partial = [t for _, t in call.tensors(call.written) if not is_whole_storage(t)]
            parts = self._storages.parts([*(tensor for _, tensor in inputs), *partial])
        except Exception as error:
            self._channel.send({"begin": {**begin, "refusal": _reason(error)}})
            return None
        message: Message = {"begin": {**begin, "arguments": arguments, "inputs": views}}

        self._count += 1
        first_on_gpu = bool(gpus) and self._gpu is None and torch.cuda.is_available()
        if first_on_gpu:
            self._gpu = gpu_number(gpus[0])
            message["gpu_numbering"] = {name: os.environ.get(name) for name in _GPU_NUMBERING}
        # Libraries load late, and the script may crash, so the stack is resent at each power of
        # two.
        if first_on_gpu or self._count & (self._count - 1) == 0:
            message.update(describe_stack(self._gpu))
        if self._count % _STORAGES_PER_SWEEP == 0:
            message["ended"] = self._storages.take_ended()
        self._send(message, parts)
        return encoded

    def _input(self, layer: str, argument: str, tensor: torch.Tensor) -> Message:
        weight = self.names.of_tensor(tensor)
        view = self._storages.view(tensor, weight or f"{layer}:{argument}")
        return {"view": view, "kind": "weight" if weight else "input"}

    def _end(
        self, call: Call, encoded: Message, results: list[torch.Tensor | None], kernels: list[str]
    ) -> None:
        present = {i: result for i, result in enumerate(results) if result is not None}
        try:
            for result in present.values():
                require_plain(result)
            undefined = schemas.undefined_results(call)
            end: Message = {"kernels": kernels}
            end["outputs"] = [
                {
                    "view": self._storages.view(result, "".join(call.result_names[i : i + 1])),
                    "role": "undefined" if i in undefined else "value",
                    "result": i,
                }
                for i, result in present.items()
            ]
            lazy_results = encode_lazy_results(results)
            if lazy_results:
                end["arguments"] = _compact({**encoded, "lazy_results": lazy_results})
            if present:
                end["translation"] = describe_translation(call, results, self._storages)
            parts = self._storages.parts(present.values())
        except Exception as error:
            self._fail(f"it was not recorded: {_reason(error)}", crashed=False)
            self.expect_change(results)
            return
        self._send({"end": end}, parts)
        request = self._await_reply()["request"]
        if request is not None:
            answer_with_reference(self._channel, request)

    def _fail(self, reason: str, crashed: bool) -> None:
        if self.is_live():
            with self._connection.ending_on_error():
                self._channel.send({"failure": {"reason": reason, "crashed": crashed}})

    def _send(self, message: Message, parts: list[Part]) -> None:
        self._storages.send(self._channel, self._shared, message, parts)

    def _await_reply(self) -> Message:
        reply = self._connection.reply()
        self._shared.swap_halves()
        return reply


def _wait_for(tensors: Iterable[torch.Tensor | None]) -> None:
    for device in {tensor.device for tensor in tensors if tensor is not None}:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
