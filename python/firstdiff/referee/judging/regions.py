"""Answers the program's request for the right results of a region."""

from __future__ import annotations

import json
import threading
from typing import Callable

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.calls.call import Call, decode
from firstdiff.calls.invoke import invoke
from firstdiff.referee.core.widened import fetch
from firstdiff.referee.judging.outputs import Output, OutputSender, StopRequestedError, outputs_of
from firstdiff.referee.regions.own_thread import on_own_thread
from firstdiff.referee.regions.rounding import product_bits_for
from firstdiff.referee.regions.tracing import Trace, traced
from firstdiff.referee.regions.verdict import EAGER_AGREES, RegionVerdict
from firstdiff.regions.compiled_call import FORWARD, body_of
from firstdiff.regions.graph_call import CUDA_GRAPH
from firstdiff.regions.playing import Device, Memory, play
from firstdiff.regions.tape import Slot
from firstdiff.tensors.dtypes import DTYPES, dtype_name
from firstdiff.tensors.memory import without_repeats
from firstdiff.tensors.pieces import CPU, whole


class _PresentRegion(threading.local):
    """What the referee and a recording tell each other of the region that this thread runs."""

    def __init__(self) -> None:
        self.doubt: Callable[[], str] = str
        # If its operators were as far off as it was, this calls them one by one.
        self.suspects: Callable[[], object] | None = None


PRESENT = _PresentRegion()


def _received_call(channel: Channel, request: Message, device: Device) -> Call:
    """The operands get their strides, and share memory as they did."""
    blocks: dict[int, torch.Tensor] = {}

    def tensor(plain: Message) -> torch.Tensor:
        place = device(plain["on"])
        if "blank" in plain:
            blank = plain["blank"]
            dtype = DTYPES[blank["dtype"]]
            return torch.empty_strided(blank["shape"], blank["strides"], dtype=dtype, device=place)
        view = request["inputs"][plain["input"]]
        dtype, shape, block = view["type"]["dtype"], view["type"]["shape"], view["storage"]
        if block not in blocks:
            size = request["blocks"][block]["bytes"]
            blocks[block] = torch.zeros(size, dtype=torch.uint8, device=place)
        made = Slot(0, dtype, shape, view["strides"], view["offset"]).within_bytes(blocks[block])
        once = without_repeats(made, view["strides"])
        once.copy_(fetch(channel, {"number": view["number"]}, made.dtype, whole(once.shape), place))
        return made.data.requires_grad_(bool(plain.get("requires_grad")))

    return decode(request["call"], json.loads(request["arguments"]), tensor, device)


def _other_form(output: Output, trace: Trace) -> str:
    """Empty if the result has the dtype and shape that its source gives."""
    slot = trace.results[output.result] if output.result < len(trace.results) else None
    found = f"{dtype_name(output.dtype)} {output.shape}"
    wanted = "no tensor" if slot is None else f"{slot.dtype} {list(slot.shape)}"
    if found == wanted:
        return ""
    return f"Result {output.result} is {found}, where its source gives {wanted}."


class _Answer:
    def __init__(self, channel: Channel, request: Message, gpu: torch.device) -> None:
        self._channel, self._request, self._gpu = channel, request, gpu
        self._doubt = PRESENT.doubt
        self.suspects: Callable[[], object] | None = None

    def _device(self, kind: str) -> torch.device:
        return self._gpu if kind == "cuda" or self._request["all_on_gpu"] else CPU

    def send(self) -> Message:
        request = self._request
        call = _received_call(self._channel, request, self._device)
        source = "the operators that it captured" if call.name == CUDA_GRAPH else "its source graph"
        last: Message = {"method": f"against {source} in float64"}
        trace, outputs = traced(call, self._device), outputs_of(request)
        faults = list(filter(None, (_other_form(it, trace) for it in outputs)))
        missing = {i for i, it in enumerate(trace.results) if it} - {it.result for it in outputs}
        if missing and call.name == FORWARD:
            faults.append(f"It gives no result {min(missing)}, where its source gives a tensor.")
        if faults:
            return {**last, "observed": {"verdict": "wrong", "sentence": faults[0]}}
        sender = OutputSender(self._channel, request, self._gpu)
        actual = {it.result: sender.whole_actual(it) for it in outputs}
        settings = body_of(call).get("settings") or json.loads(request["arguments"])["settings"]
        bits = product_bits_for(settings, request["permissions"], self._gpu != CPU)
        verdict = RegionVerdict(trace, self._device, bits, actual)
        doubt = self._doubt() if verdict.failing else ""
        if doubt:
            return {"refusal": doubt}
        try:
            for output in outputs:
                expected = verdict.expected(output.result)
                if expected.doubt == EAGER_AGREES:
                    self.suspects = lambda: self._run_one_by_one(trace)
                sender.send_expected(output, expected, actual[output.result])
        except StopRequestedError:
            pass
        if verdict.vague_count:
            last["method"] += (
                f"; rounding alone can change {verdict.vague_count} of its {len(outputs)} results"
                " by as much as their size"
            )
        return {**last, "right": sender.right}

    def _run_one_by_one(self, trace: Trace) -> None:
        play(Memory(trace.tape, trace.given, self._device), lambda _, call: invoke(call), [])


def send_region_results(channel: Channel, request: Message, gpu: int) -> Message:
    """Computes on that GPU, or on the CPU if it is -1. Returns the last message."""
    device = CPU if gpu < 0 else torch.device("cuda", gpu)
    answer = _Answer(channel, request, device)
    last = on_own_thread(answer.send, device)
    PRESENT.suspects = answer.suspects
    return last
