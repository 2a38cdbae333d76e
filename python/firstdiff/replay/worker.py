"""Runs a bundle's calls for `firstdiff compare`, which carries its own copy of this package."""

from __future__ import annotations

import json
import socket
import warnings
from typing import Callable

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.base.errors import UnsupportedError, UploadError, error_text
from firstdiff.calls.call import Call
from firstdiff.calls.composites import recorded_autocast
from firstdiff.calls.imported import import_named
from firstdiff.calls.invoke import Request, below_autograd, find_operator, invoke
from firstdiff.calls.schemas import is_device_fault
from firstdiff.custom.observation import current
from firstdiff.referee.judging.custom_kernels import is_custom
from firstdiff.referee.judging.exchange import answer_with_reference, send_results_from_gpu
from firstdiff.replay.scratch import HeldScratch
from firstdiff.replay.slots import Slots
from firstdiff.runtime.kernel_names import KernelNames
from firstdiff.runtime.settings import apply_settings, with_permissions
from firstdiff.runtime.stack import describe_installed_stack, describe_stack
from firstdiff.tensors.dtypes import DTYPES
from firstdiff.tensors.memory import require_plain, type_of
from firstdiff.tensors.pieces import CPU

_MARKER = 0xFF


class Worker:
    def __init__(
        self, channel: Channel, slots: Slots, gpu: int | None, kernels: KernelNames
    ) -> None:
        self._channel = channel
        self._slots = slots
        self._gpu = gpu
        self._kernels = kernels
        self._scratch = HeldScratch()

    def serve(self) -> None:
        while True:
            message = self._channel.receive()
            if message["task"] == "describe":
                self._channel.send(describe_stack(self._gpu))
            elif message["task"] == "libraries":
                self._channel.send(describe_installed_stack())
            elif message["task"] == "reference":
                self._answer_with_reference(message)
            else:
                sizes = [block["bytes"] for block in message["blocks"]]
                answer = self._cut if message["task"] == "cut" else self._answer
                answer(Request(message, self._slots.receive(sizes)))

    def _cut(self, request: Request) -> None:
        from firstdiff.replay.region_cutting import send_cut_region  # It needs PyTorch 2.

        call = self._prepared_call(request)
        with below_autograd():
            send_cut_region(self._channel, call, request, self._device_for(request), self._gpu)

    def _answer_with_reference(self, message: Message) -> None:
        """Applies the call's recorded settings, since an earlier call may have changed them."""
        try:
            apply_settings(json.loads(message["arguments"])["settings"])
        except Exception as error:
            self._channel.send({"refusal": error_text(error)})
            return
        gpu = None if self._gpu is None else send_results_from_gpu
        message["gpu"] = -1 if self._gpu is None else self._gpu
        with below_autograd():  # As in a recording. Rules write to tensors that require gradients.
            answer_with_reference(self._channel, message, gpu)

    def _answer(self, request: Request) -> None:
        current.observation = None
        try:
            results, kernels = self._run(request)
            types = [type_of(result) for result in results]
        except Exception as error:
            kind = "fault" if is_device_fault(error) else "refusal"
            if isinstance(error, UploadError):
                kind = "corrupt_transfer"
            if "out of memory" in str(error) or isinstance(error, MemoryError):
                kind = "out_of_memory"
            is_ours = isinstance(error, (UnsupportedError, UploadError))
            self._channel.send({kind: str(error) if is_ours else error_text(error)})
            return
        self._channel.send({"results": types, "kernels": kernels})
        self._slots.send(results)

    def _device_for(self, request: Request) -> Callable[[str], torch.device]:
        all_on_gpu = request.message["all_on_gpu"]
        return lambda recorded: replay_device("cuda" if all_on_gpu else recorded, self._gpu)

    def _prepared_call(self, request: Request) -> Call:
        call = request.receive_call(self._device_for(request))
        self._scratch.restore(call)
        recorded = request.encoded["settings"]
        apply_settings(with_permissions(call.operator, recorded, request.message["permissions"]))
        return call

    def _invoke(self, call: Call, request: Request) -> list[torch.Tensor | None]:
        if not call.name.startswith("region::"):
            return _replay_custom(call, request) if is_custom(request.message) else invoke(call)
        from firstdiff.replay.regions import run_region_again  # It needs PyTorch 2.

        with below_autograd():
            return list(run_region_again(call, self._device_for(request)))

    def _run(self, request: Request) -> tuple[list[torch.Tensor], list[str]]:
        message, call = request.message, self._prepared_call(request)
        gpus = call.gpus_of_copy() or (() if self._gpu is None else (self._gpu,))
        if gpus:
            _mark_free_memory(message["outputs"], torch.device("cuda", gpus[-1]))
        autocast = recorded_autocast(request.encoded, next(iter(call.devices()), CPU))
        with self._kernels.watching(self._gpu is not None) as kernels, autocast:
            results = self._invoke(call, request)
        for gpu in gpus:
            torch.cuda.synchronize(gpu)
        return [_fitted(results, it, self._scratch) for it in message["outputs"]], kernels


def _replay_custom(call: Call, request: Request) -> list[torch.Tensor | None]:
    if call.body is None:
        find_operator(call)
    from firstdiff.replay.custom_calls import replay_custom  # It needs PyTorch 1.13.

    return replay_custom(call, request.encoded)


def _import_all(words: list[str]) -> Message:
    for word in words:
        try:
            import_named(word)
        except (Exception, SystemExit) as error:
            return {"refusal": f"--import {word} failed with {error_text(error)}"}
    return {}


def replay_device(recorded: str, gpu: int | None) -> torch.device:
    """Only the two ends of a copy between GPUs have numbers, which they keep."""
    kind, _, number = recorded.partition(":")
    if kind != "cuda" or gpu is None:
        return CPU
    if number and not 0 <= int(number) < torch.cuda.device_count():
        raise UnsupportedError(f"this PyTorch sees no {recorded}")
    return torch.device("cuda", int(number) if number else gpu)


def _mark_free_memory(outputs: list[Message], device: torch.device) -> None:
    """Fills and frees memory that the allocator will reuse, so that an unwritten result is NaN."""
    types = [output["view"]["type"] for output in outputs]
    held = [torch.empty(t["shape"], dtype=DTYPES[t["dtype"]], device=device) for t in types]
    sizes = [tensor.numel() * tensor.element_size() for tensor in held]
    del held
    marked = [torch.full([size], _MARKER, dtype=torch.uint8, device=device) for size in sizes]
    del marked


def _fitted(
    results: list[torch.Tensor | None], output: Message, scratch: HeldScratch
) -> torch.Tensor:
    """Gives a result the layer's shape, which may lack the result's padding or axes of size 1."""
    shape, position = torch.Size(output["view"]["type"]["shape"]), output["result"]
    result = results[position] if 0 <= position < len(results) else None
    if output["role"] == "undefined" and (result is None or result.numel() != shape.numel()):
        placeholder = torch.zeros(shape, dtype=DTYPES[output["view"]["type"]["dtype"]], device=CPU)
        if result is not None:
            scratch.hold(result, placeholder)
        return placeholder
    if result is None:
        raise UnsupportedError(f"it gives no result {position} here")
    require_plain(result)
    if [size for size in result.shape if size != 1] == [size for size in shape if size != 1]:
        return result.reshape(shape)
    if output["padded"] and result.dim() == len(shape):
        return result[tuple(slice(size) for size in shape)]
    return result


def main(descriptor: int, slots: int, kernels: KernelNames | None = None) -> None:
    warnings.simplefilter("ignore")
    channel = Channel(socket.socket(fileno=descriptor))
    try:
        channel.send({"gpus": torch.cuda.device_count() if torch.cuda.is_available() else 0})
        opening = channel.receive()
        gpu = opening["gpu"] if opening["gpu"] >= 0 else None
        if gpu is not None:
            torch.cuda.set_device(gpu)
        if opening["imports"]:
            channel.send(_import_all(opening["imports"]))
        Worker(channel, Slots(channel, slots), gpu, kernels or KernelNames()).serve()
    except (EOFError, ConnectionError):
        return
