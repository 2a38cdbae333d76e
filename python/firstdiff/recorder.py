"""Streams operators to a firstdiff process, which judges and stores them.

That process gets each operator's inputs first, and writes the bundle even if this one dies.
"""

from __future__ import annotations

import contextlib
import fnmatch
import json
import os
import socket
import subprocess
import threading
from typing import Any, Callable, Iterator

import torch

from firstdiff import operators
from firstdiff.calls import Call, encode
from firstdiff.channel import Channel, Message
from firstdiff.errors import Error, UnsupportedError
from firstdiff.interrupts import interrupts_deferred
from firstdiff.kernels import KernelNames
from firstdiff.names import ModuleNames
from firstdiff.program import find_program
from firstdiff.reference import answer_with_reference
from firstdiff.settings import autocast_dtype, permissions_of, read_settings
from firstdiff.shared_memory import SharedMemory
from firstdiff.stack import describe_stack
from firstdiff.storages import Storages
from firstdiff.tensors import is_whole_storage, require_plain
from firstdiff.translate import describe_translation

_STORAGES_PER_SWEEP = 4096


def _matches(module: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(f"{module}.", f"{pattern}.*") for pattern in patterns)


class Recorder:
    def __init__(
        self, opening: Message, names: ModuleNames, include: list[str], exclude: list[str]
    ) -> None:
        self._names = names
        self._include, self._exclude = include, exclude
        self._storages = Storages()
        self._kernels = KernelNames()
        self._lock = threading.RLock()  # Autograd has a thread for each device.
        self._process_id = os.getpid()
        self._gpu: int | None = None
        self._count = self._left_out = 0
        self._stopped = False
        self.notes: list[str] = []

        ours, theirs = socket.socketpair()
        with theirs:
            program = find_program()
            try:
                # In a session of its own, it outlives Ctrl-C and finishes the bundle.
                self._process = subprocess.Popen(
                    [program, "--recorder"], stdin=theirs.fileno(), start_new_session=True
                )
            except OSError as error:
                ours.close()
                raise Error(f"cannot start {program}: {error.strerror}") from None
        self._channel = Channel(ours)
        with self._talking():
            self._channel.send({"opening": opening, **describe_stack(None)})
            reply = self._reply()
        self._shared = SharedMemory(reply.get("shared_memory", ""), reply.get("shared_label", ""))

    def run(self, call: Call, function: Callable[[], Any], random: bool = False) -> Any:
        """Records function(), which makes the call."""
        with self.around(call, random) as returned:
            returned.append(function())
        return returned[0]

    @contextlib.contextmanager
    def around(self, call: Call, random: bool = False) -> Iterator[list[Any]]:
        """Records the call that the block makes. The block appends what that returned."""
        returned: list[Any] = []
        with self._lock, interrupts_deferred():
            module, backward = self._names.current()
            if not self._wants(call, module):
                yield returned
                return
            name = "/".join(filter(None, [module, "backward" * backward, call.operator]))
            with self._talking():
                begun = self._begin(call, name, random)
            try:
                with self._kernels.watching(self._gpu is not None) as kernels:
                    yield returned
                results = call.results(returned[0])
                self._wait_for(results)
            except BaseException as error:
                self._fail(error)
                raise
            with self._talking():
                self._end(call, results if begun else [], kernels)

    def list_unseen(self, what: str, reason: str, always: bool = False) -> None:
        """Lists work that was not recorded; with `always`, whatever include= and exclude= say."""
        call = Call(f"unseen::{what}", {})
        with self._lock:
            module, _ = self._names.current()
            if not (self._is_live() if always else self._wants(call, module)):
                return
            begin = {"name": f"{module}/{what}".lstrip("/"), "call": call.name, "random": False}
            permissions = permissions_of(call.operator, read_settings(), on_gpu=False)
            with self._talking():
                self._channel.send(
                    {"begin": {**begin, "permissions": permissions, "refusal": reason}}
                )
                self._end(call, [], [])

    def finish(self, error: BaseException | None) -> tuple[str | None, str]:
        """The verdict and the report."""
        if not self._is_live():
            return None, ""
        self._kernels.close()
        if self._left_out > 0:
            self.notes.append(f"include= and exclude= left out {self._left_out} operators")
        if isinstance(error, Exception):
            self.notes.append(f"the script raised {operators.error_text(error)}")
        with self._talking():
            ending = {"notes": self.notes, "cut_short": operators.cuts_short(error)}
            closing = {"closing": ending, "ended": self._storages.take_ended()}
            self._channel.send({**closing, **describe_stack(self._gpu)})
            reply = self._reply()
        self._stop()
        return reply["verdict"], reply["report"]

    def _is_live(self) -> bool:
        """Not in a data loader's fork, say."""
        return not self._stopped and os.getpid() == self._process_id

    def _wants(self, call: Call, module: str) -> bool:
        if not self._is_live():
            return False
        devices = [tensor.device for _, tensor in call.tensors()] + [call.arguments.get("device")]
        if any(getattr(device, "type", "") == "meta" for device in devices):
            return False
        if (self._include and not _matches(module, self._include)) or _matches(
            module, self._exclude
        ):
            self._left_out += 1
            return False
        return True

    def _begin(self, call: Call, name: str, random: bool) -> bool:
        """False if the operator cannot be written down, and is only listed."""
        devices = [tensor.device for _, tensor in call.tensors()] + [call.arguments.get("device")]
        gpus = [d for d in devices if isinstance(d, torch.device) and d.type == "cuda"]
        settings = read_settings()
        begin: Message = {"name": name, "call": call.name, "random": random}
        begin["permissions"] = permissions_of(call.operator, settings, bool(gpus))
        try:
            encoded, inputs = encode(call)
        except UnsupportedError as error:
            self._channel.send({"begin": {**begin, "refusal": str(error)}})
            return False
        encoded.update(settings=settings, autocast=autocast_dtype(), gpu=bool(gpus))
        begin["arguments"] = json.dumps(encoded, separators=(",", ":"))
        begin["inputs"] = [self._input(name, argument, tensor) for argument, tensor in inputs]
        # The rest of a storage that is written in part may have changed unseen.
        partial = [t for _, t in call.tensors(call.written) if not is_whole_storage(t)]
        parts = self._storages.parts([*(tensor for _, tensor in inputs), *partial])
        message: Message = {"begin": begin}

        self._count += 1
        first_on_gpu = bool(gpus) and self._gpu is None
        if first_on_gpu:
            self._gpu = gpus[0].index or 0
        # Libraries load late, and a crash would lose the last word on them.
        if first_on_gpu or self._count & (self._count - 1) == 0:
            message.update(describe_stack(self._gpu))
        if self._count % _STORAGES_PER_SWEEP == 0:
            message["ended"] = self._storages.take_ended()
        self._storages.send(self._channel, self._shared, message, parts)
        return True

    def _input(self, layer: str, argument: str, tensor: torch.Tensor) -> Message:
        weight = self._names.of_tensor(tensor)
        view = self._storages.view(tensor, weight or f"{layer}:{argument}")
        return {"view": view, "kind": "weight" if weight else "input"}

    def _wait_for(self, results: list[torch.Tensor | None]) -> None:
        for device in {result.device for result in results if result is not None}:
            if device.type == "cuda":
                torch.cuda.synchronize(device)

    def _end(self, call: Call, results: list[torch.Tensor | None], kernels: list[str]) -> None:
        present = {i: result for i, result in enumerate(results) if result is not None}
        try:
            for result in present.values():
                require_plain(result)
        except UnsupportedError as error:
            self._channel.send({"failure": {"reason": str(error)}})
            return
        undefined = operators.undefined_results(call)
        end: Message = {"kernels": kernels}
        end["outputs"] = [
            {
                "view": self._storages.view(result, "".join(call.result_names[i : i + 1])),
                "role": "undefined" if i in undefined else "value",
                "result": i,
            }
            for i, result in present.items()
        ]
        end["translation"] = describe_translation(call, results, self._storages)
        parts = self._storages.parts(present.values())
        self._storages.send(self._channel, self._shared, {"end": end}, parts)
        reply = self._reply()
        self._shared.turn()
        if reply["request"] is not None:
            answer_with_reference(self._channel, reply["request"])

    def _fail(self, error: BaseException) -> None:
        reason = f"it raised {operators.error_text(error)}"
        fault = operators.is_device_fault(error)
        with self._talking():
            self._channel.send({"failure": {"reason": reason, "crashed": fault}})

    def _reply(self) -> Message:
        reply = self._channel.receive()
        if reply["error"]:
            raise Error(reply["error"])
        return reply

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        """A message that breaks off ends the recording. The program keeps what it has."""
        try:
            yield
        except (OSError, EOFError):
            message = "the firstdiff process has ended, and wrote no bundle"
            with contextlib.suppress(OSError, EOFError):
                message = self._channel.receive()["error"] or message
            self._stop()
            raise Error(message) from None
        except BaseException:
            self._stop()
            raise

    def _stop(self) -> None:
        self._stopped = True
        self._kernels.close()
        self._shared = SharedMemory()
        self._channel.close()
        self._process.wait()
