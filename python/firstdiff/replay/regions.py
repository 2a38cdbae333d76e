"""Runs a bundle's regions: compiles a source graph afresh, or captures a CUDA graph again."""

from __future__ import annotations

import dataclasses
import functools
import json
from typing import Any, Sequence

import torch

from firstdiff.calls.call import Call
from firstdiff.calls.invoke import invoke_unchecked
from firstdiff.referee.regions.tracing import traced
from firstdiff.regions import back_ends
from firstdiff.regions.compiled_call import body_of, run_region
from firstdiff.regions.graph_call import CUDA_GRAPH, run_tape
from firstdiff.regions.playing import Device
from firstdiff.regions.source_graph import graph_module
from firstdiff.regions.tape import Step
from firstdiff.replay.custom_calls import invoke_custom
from firstdiff.runtime.settings import apply_settings

Results = Sequence[Any]


@functools.lru_cache(maxsize=64)
def _compiled(body: str, cpu: torch.device, gpu: torch.device) -> Any:
    data = json.loads(body)
    graph = graph_module(data["graph"], lambda kind: gpu if kind == "cuda" else cpu)
    return back_ends.compiled(graph.forward, data["back_end"], bool(data["dynamic"]))


def run_compiled(call: Call, device: Device) -> Results:
    body = body_of(call)
    function = _compiled(json.dumps(body), device("cpu"), device("cuda"))

    def run(*operands: Any) -> Any:
        for operand, axis in body["dynamic"]:
            torch._dynamo.maybe_mark_dynamic(operands[operand], axis)
        return function(*operands)

    return run_region(call, run, device)


def _run_cuda_graph(call: Call, device: Device) -> Results:
    def perform(_: Step, inner: Call) -> Results:
        if inner.name.startswith("region::"):
            return run_compiled(inner, device)
        return invoke_unchecked(inner) if inner.name.startswith("aten::") else invoke_custom(inner)

    apply_settings(body_of(call)["settings"])
    if device("cuda").type != "cuda":
        return run_tape(call, perform, device)
    copies = {name: operand.clone() for name, operand in call.arguments.items()}
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):  # Libraries set themselves up at their first call.
        run_tape(dataclasses.replace(call, arguments=copies), perform, device)
    with torch.cuda.graph(graph, stream=stream):
        results = run_tape(call, perform, device)
    graph.replay()
    torch.cuda.synchronize()
    return results


def run_region_again(call: Call, device: Device) -> Results:
    """The trace refuses whatever a bundle may not call, and indices that point outside."""
    traced(call, device)
    if call.name == CUDA_GRAPH:
        return _run_cuda_graph(call, device)
    return run_compiled(call, device)
