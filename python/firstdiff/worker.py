"""Runs a bundle's calls for `firstdiff compare`, which brings this package along."""

from __future__ import annotations

import socket
import warnings

import torch

from firstdiff.channel import Channel, Message
from firstdiff.errors import UnsupportedError
from firstdiff.invoke import CPU, Request, invoke
from firstdiff.kernels import KernelNames
from firstdiff.operators import error_text, is_device_fault
from firstdiff.reference import answer_with_reference
from firstdiff.settings import apply_settings, with_permissions
from firstdiff.stack import describe_stack, survey_stack
from firstdiff.tensors import DTYPES, require_plain, send_values, type_of

_MARKER = 0xFF


class Worker:
    def __init__(self, channel: Channel, gpu: int | None) -> None:
        self._channel = channel
        self._gpu = gpu
        self._kernels = KernelNames()

    def serve(self) -> None:
        while True:
            message = self._channel.receive()
            if message["task"] == "describe":
                self._channel.send(describe_stack(self._gpu))
            elif message["task"] == "survey":
                self._channel.send(survey_stack())
            elif message["task"] == "reference":
                answer_with_reference(self._channel, message)
            else:
                self._answer(Request(self._channel, message))

    def _answer(self, request: Request) -> None:
        try:
            results, kernels = self._run(request)
            types = [type_of(result) for result in results]
        except Exception as error:
            kind = "fault" if is_device_fault(error) else "refusal"
            if "out of memory" in str(error) or isinstance(error, MemoryError):
                kind = "out_of_memory"
            is_ours = isinstance(error, UnsupportedError)
            self._channel.send({kind: str(error) if is_ours else error_text(error)})
            return
        self._channel.send({"results": types, "kernels": kernels})
        for result in results:
            send_values(self._channel, result)

    def _run(self, request: Request) -> tuple[list[torch.Tensor], list[str]]:
        message = request.message

        def device(kind: str) -> torch.device:
            on_gpu = kind == "cuda" or message["all_on_gpu"]
            return torch.device("cuda", self._gpu) if on_gpu and self._gpu is not None else CPU

        call = request.call(device)
        recorded = request.encoded["settings"]
        apply_settings(with_permissions(call.operator, recorded, message["permissions"]))
        if self._gpu is not None:
            _mark_free_memory(message["outputs"], device("cuda"))
        with self._kernels.watching(self._gpu is not None) as kernels:
            results = invoke(call)
        if self._gpu is not None:
            torch.cuda.synchronize()
        return [_fitted(results, output) for output in message["outputs"]], kernels


def _mark_free_memory(outputs: list[Message], device: torch.device) -> None:
    """The allocator hands out next what was freed last, so an unwritten result is likely NaN."""
    types = [output["view"]["type"] for output in outputs]
    held = [torch.empty(t["shape"], dtype=DTYPES[t["dtype"]], device=device) for t in types]
    sizes = [tensor.numel() * tensor.element_size() for tensor in held]
    del held
    marked = [torch.full([size], _MARKER, dtype=torch.uint8, device=device) for size in sizes]
    del marked


def _fitted(results: list[torch.Tensor | None], output: Message) -> torch.Tensor:
    """A result as the layer has it, which may lack axes of size 1, or padding."""
    shape, position = torch.Size(output["view"]["type"]["shape"]), output["result"]
    result = results[position] if 0 <= position < len(results) else None
    if output["role"] == "undefined" and (result is None or result.numel() != shape.numel()):
        return torch.zeros(shape, dtype=DTYPES[output["view"]["type"]["dtype"]], device=CPU)
    if result is None:
        raise UnsupportedError(f"it gives no result {position} here")
    require_plain(result)
    if [size for size in result.shape if size != 1] == [size for size in shape if size != 1]:
        return result.reshape(shape)
    if output["padded"] and result.dim() == len(shape):
        return result[tuple(slice(size) for size in shape)]
    return result


def main(descriptor: int) -> None:
    warnings.simplefilter("ignore")
    channel = Channel(socket.socket(fileno=descriptor))
    channel.send({"gpus": torch.cuda.device_count() if torch.cuda.is_available() else 0})
    gpu = channel.receive()["gpu"]
    if gpu >= 0:
        torch.cuda.set_device(gpu)
    try:
        Worker(channel, gpu if gpu >= 0 else None).serve()
    except (EOFError, ConnectionError):
        return
