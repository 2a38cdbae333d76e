"""Answers the program's request for the right results of an operator that has no translation.

This side leads: it asks for pieces of the operands, and sends pieces of the right results with
their allowed errors (capture/pytorch/reference.cpp).
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import json
import warnings
from typing import Callable, Iterator

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.base.errors import UnsupportedError, error_text
from firstdiff.calls.call import operands_of
from firstdiff.calls.operator_table import row_of
from firstdiff.custom.observation import current
from firstdiff.referee.core.case import UndecidedError
from firstdiff.referee.core.sections import WHOLE_CALL, Section, Splitter, splitter_for
from firstdiff.referee.core.widened import wider
from firstdiff.referee.judging import custom_kernels
from firstdiff.referee.judging.lists import requests_by_place
from firstdiff.referee.judging.outputs import OutputSender, StopRequestedError, outputs_of
from firstdiff.referee.judging.own_process import in_own_process
from firstdiff.referee.judging.slices import written_slice
from firstdiff.referee.references import reference_for
from firstdiff.tensors.pieces import CPU, count_of, pieces_of

HOST_BYTES = 2 << 30  # For the operands of one call in float64.
_MOST_THREADS = 16


def _refusal(error: Exception) -> Message:
    is_ours = isinstance(error, (UnsupportedError, UndecidedError))
    return {"refusal": str(error) if is_ours else error_text(error)}


def _send_with(
    outputs: OutputSender,
    device: torch.device,
    cut: Splitter | Section | None = None,
    threads: int = 1,
) -> Message:
    """Returns the last message, which the caller must send."""
    last: Message = {"right": outputs.right, "on_gpu": device != CPU}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if cut is None:
                outputs.send(WHOLE_CALL)
            elif isinstance(cut, Section):
                outputs.send_slice(cut)
            else:
                outputs.send_in_sections(cut, threads)
    except StopRequestedError:
        pass
    except Exception as error:
        last.update(_refusal(error))
    return {**last, "is_ruled": outputs.is_ruled}


def _send_results(
    channel: Channel,
    request: Message,
    device: torch.device,
    cut: Splitter | Section | None = None,
    threads: int = 1,
) -> Message:
    return _send_with(OutputSender(channel, request, device), device, cut, threads)


def send_results_from_gpu(channel: Channel, request: Message) -> Message:
    """Computes on the current GPU. Returns the last message, which the caller must send."""
    last = _send_results(channel, request, torch.device("cuda", torch.cuda.current_device()))
    torch.cuda.empty_cache()
    return last


def _host_bytes(request: Message, section: Section = WHOLE_CALL) -> int:
    """An input is held twice: as it came, and in float64."""
    inputs = [section.part(view["type"]["shape"]).sizes for view in request["inputs"]]
    outputs = [section.part(it["view"]["type"]["shape"]).sizes for it in request["outputs"]]
    return 12 * sum(map(count_of, inputs)) + 8 * sum(map(count_of, outputs))


GpuReference = Callable[[Channel, Message], Message]


def _joined(lasts: list[Message]) -> Message:
    counts = itertools.zip_longest(*(last.get("right", []) for last in lasts), fillvalue=0)
    return {**collections.ChainMap(*lasts), "right": list(map(sum, counts))}


def _send_for_custom_kernel(channel: Channel, request: Message) -> Message:
    call, seen = custom_kernels.outline_of(request), current.observation
    current.observation = None
    reference = reference_for(call)
    if reference is None:
        return custom_kernels.observed(request, call, seen)
    if request["random"] or (seen is not None and seen.has_drawn):
        return {"refusal": "it draws random numbers, which its reference cannot know"}
    if custom_kernels.writes_to_twin(request):
        return {
            "refusal": "it writes to a tensor that it takes twice, and its reference takes copies"
        }
    if _host_bytes(request) > HOST_BYTES:
        return {"refusal": _too_large(request)}
    request = custom_kernels.with_own_permissions(request, call)
    sender = custom_kernels.ReferenceSender(channel, request, reference)
    whose = "firstdiff's reference for it" if reference.is_shipped else "its reference"
    return {**_send_with(sender, CPU), "method": f"against {whose} in float64"}


def _too_large(request: Message) -> str:
    return f"that would take {_host_bytes(request) / 2**30:.1f} GiB of host memory"


def _send_from_best_place(channel: Channel, request: Message, gpu: GpuReference | None) -> Message:
    if request["call"].startswith("region::"):
        from firstdiff.referee.judging.regions import send_region_results  # It needs PyTorch 2.

        return send_region_results(channel, request, request["gpu"])
    if custom_kernels.is_custom(request):
        return _send_for_custom_kernel(channel, request)
    written = written_slice(channel, request)
    if written is not None and _host_bytes(request, written) <= HOST_BYTES:
        return _send_results(channel, request, CPU, written)
    needed = _host_bytes(request)
    if needed <= HOST_BYTES:
        return _send_results(channel, request, CPU)
    row = row_of(request["call"])
    if "lists" in row.traits and len(json.loads(request["arguments"])["arguments"][0][1]) > 1:
        return _joined(
            [_send_from_best_place(channel, it, gpu) for it in requests_by_place(request)]
        )
    encoded = json.loads(request["arguments"])
    outputs = [output for output in outputs_of(request) if not output.is_scratch]
    call = custom_kernels.outline_of(request)
    floats = all(output.dtype.is_floating_point for output in outputs)
    is_complex = any(plain.get("complex") for plain in operands_of(encoded))
    cut = None if is_complex else splitter_for(call, [output.shape for output in outputs], floats)
    if cut is not None:
        shape = outputs[0].shape
        largest = count_of(next(pieces_of(shape, cut.kept)).sizes)
        fitting = HOST_BYTES * count_of(shape) // (needed * largest)
        if fitting > 0:
            threads = min(fitting, torch.get_num_threads(), _MOST_THREADS)
            # Threads screen against PyTorch's float64, which allows more error than a formula does.
            return _send_results(
                channel, request, CPU, cut, 1 if row.kind == "formula" else threads
            )
    too_large = _too_large(request)
    widens = floats and all(wider(call.name, it.dtype, True) != it.dtype for it in outputs)
    widens = widens or "any_device" in row.traits  # Its rule widens integers too.
    if gpu is None or request["random"] or not widens or not encoded.get("gpu"):
        return {"refusal": too_large}
    last = gpu(channel, request)
    if "refusal" in last:
        last["refusal"] = f"{too_large}; on the GPU: {last['refusal']}"
    return last


@contextlib.contextmanager
def _keeping_subnormals(request: Message) -> Iterator[None]:
    """With flush_denormal on, widening would lose subnormals that the kernel may have kept."""
    flushes = request["permissions"].get("flush_denormal")
    if flushes:
        torch.set_flush_denormal(False)
    try:
        yield
    finally:
        if flushes:
            torch.set_flush_denormal(True)


def answer_with_reference(
    channel: Channel, request: Message, gpu: GpuReference | None = in_own_process
) -> None:
    """`gpu` computes the reference of a call that is too large for the host and cannot be split."""
    for operands in (request["inputs"], request["outputs"]):
        for number, operand in enumerate(operands):
            operand["number"] = number
    try:
        with _keeping_subnormals(request):
            last = _send_from_best_place(channel, request, gpu)
    except Exception as error:
        last = _refusal(error)
    channel.send(last)
