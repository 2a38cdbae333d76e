"""Cuts a compiled region that is wrong down to a few nodes that still are, for `reduce`."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, Callable, Iterator

import torch

from firstdiff.base.channel import Channel, Message
from firstdiff.calls.call import Body, Call, encode
from firstdiff.calls.invoke import Request
from firstdiff.referee.regions.rounding import product_bits_for
from firstdiff.referee.regions.tracing import traced
from firstdiff.referee.regions.verdict import RegionVerdict
from firstdiff.regions.compiled_call import GRADIENT, body_of, operand_names, run_region
from firstdiff.regions.playing import Device
from firstdiff.regions.source_graph import graph_module
from firstdiff.replay.regions import run_compiled
from firstdiff.tensors.memory import send_values, type_of
from firstdiff.tensors.stored_form import in_memory

_MOST_SINGLE_TRIES = 24
_STATE_CHANGES = ("torch.amp.", "torch._C._set_")  # These are never left out.


def _copy(value: Any) -> Any:
    """It keeps the strides, unless they repeat elements."""
    if not isinstance(value, torch.Tensor):
        return value
    with torch.no_grad():
        if 0 in value.stride():
            made = value.clone(memory_format=torch.contiguous_format)
        else:
            made = value.new_empty_strided(value.shape, value.stride()).copy_(value)
    return made.requires_grad_(value.requires_grad)


def _with_copies(call: Call) -> Call:
    return dataclasses.replace(call, arguments={k: _copy(it) for k, it in call.arguments.items()})


def _references(plain: Any) -> Iterator[Message]:
    if isinstance(plain, dict) and ("input" in plain or "node" in plain):
        yield plain
    elif isinstance(plain, (list, dict)) and "graph" not in plain:
        for item in plain.values() if isinstance(plain, dict) else plain:
            yield from _references(item)


def _replaced(plain: Any, replace: Callable[[Message], Any]) -> Any:
    if isinstance(plain, list):
        return [_replaced(it, replace) for it in plain]
    if not isinstance(plain, dict) or "graph" in plain:
        return plain
    if "input" in plain or "node" in plain:
        return replace(plain)
    return {key: _replaced(it, replace) for key, it in plain.items()}


class _Cutter:
    def __init__(self, call: Call, device: Device, product_bits: Callable[[str], int]) -> None:
        self._call, self._device, self._product_bits = call, device, product_bits
        self._body = body_of(call)
        self.nodes: list[Any] = self._body["graph"]["nodes"]
        self._values = self._eager_values()
        self.smallest: tuple[Call, list[Any]] | None = None  # With its results.
        self.runs = 0

    def _eager_values(self) -> list[Any]:
        graph, values = graph_module(self._body["graph"], self._device), []

        class Keeping(torch.fx.Interpreter):
            def run_node(self, node: torch.fx.Node) -> Any:
                value = super().run_node(node)
                if node.op in ("call_function", "call_method"):
                    values.append(_copy(value))
                return value

        forward = dataclasses.replace(_with_copies(self._call), name="", written=[])
        run_region(forward, Keeping(graph).run, self._device)
        return values

    def _cut(self, kept: list[int]) -> Call:
        """What the other nodes computed becomes operands. A value that no node uses is a result."""
        operands: list[Any] = []
        known: dict[str, Any] = {}
        nodes: list[Any] = []

        def replace(reference: Message) -> Any:
            if str(reference) not in known:
                ((kind, number),) = reference.items()
                is_node = kind == "node"
                value = self._values[number] if is_node else self._call.arguments[f"x{number}"]
                known[str(reference)] = {"input": len(operands)}
                operands.append(_copy(value))
            return known[str(reference)]

        for number in kept:
            parts = [
                self._values[it["node"]]
                for it in _references(self.nodes[number])
                if "node" in it and str(it) not in known
            ]
            if all(isinstance(it, (torch.Tensor, int, float)) for it in parts):
                nodes.append(_replaced(self.nodes[number], replace))
                known[str({"node": number})] = {"node": len(nodes) - 1}
        made = [it for it in kept if "node" in known.get(str({"node": it}), ())]
        used = {it.get("node") for number in made for it in _references(self.nodes[number])}
        given = {it.get("node"): i for i, it in enumerate(_outputs_of(self._body))}
        results = [
            it
            for it in made
            if isinstance(self._values[it], torch.Tensor) and (it in given or it not in used)
        ]
        outputs = {"tuple": [known[str({"node": it})] for it in results]}
        dynamic = [
            [known[str({"input": operand})]["input"], axis]
            for operand, axis in self._body["dynamic"]
            if str({"input": operand}) in known
        ]
        graph = {"inputs": len(operands), "nodes": nodes, "outputs": outputs}
        body = {**self._body, "graph": graph, "dynamic": dynamic, "computed": []}
        call = Call(
            self._call.name, dict(zip(operand_names(len(operands)), operands)), body=Body(body)
        )
        if call.name == GRADIENT:
            gradients = [self._gradient(it, given.get(it)) for it in results]
            call.arguments.update(zip(operand_names(len(results), "g"), gradients))
        return call

    def _gradient(self, node: int, position: int | None) -> torch.Tensor | None:
        value, recorded = self._values[node], self._call.arguments.get(f"g{position}")
        if recorded is not None or not value.requires_grad:
            return _copy(recorded)  # type: ignore[no-any-return]
        drawn = torch.randn(value.shape, generator=torch.Generator().manual_seed(node))
        return drawn.to(value.device, value.dtype)

    def is_wrong(self, kept: list[int]) -> bool:
        self.runs += 1
        fixed = [i for i, it in enumerate(self.nodes) if str(it[0]).startswith(_STATE_CHANGES)]
        try:
            call = self._cut(sorted({*kept, *fixed}))
            if call.name != GRADIENT:
                call.written = traced(call, self._device).written
            trace = traced(call, self._device)
            results = list(run_compiled(_with_copies(call), self._device))
            actual = {i: it.detach().clone() for i, it in enumerate(results) if it is not None}
            verdict = RegionVerdict(trace, self._device, self._product_bits, actual)
            is_wrong = any(not verdict.expected(it).doubt for it in verdict.failing)
        except Exception:  # These nodes make no graph that can be compiled and judged.
            return False
        if is_wrong:
            self.smallest = call, results
        return is_wrong

    def _shortest(self, nodes: list[int], part: Callable[[list[int], int], list[int]]) -> list[int]:
        right, wrong = 0, len(nodes)
        while wrong - right > 1:
            middle = (right + wrong) // 2
            right, wrong = (
                (right, middle) if self.is_wrong(part(nodes, middle)) else (middle, wrong)
            )
        return part(nodes, wrong)

    def search(self) -> None:
        kept = list(range(len(self.nodes)))
        if not self.is_wrong(kept):
            return
        kept = self._shortest(kept, lambda nodes, count: nodes[:count])
        kept = self._shortest(kept, lambda nodes, count: nodes[len(nodes) - count :])
        needed = {kept[-1]}
        for number in reversed(kept):
            if number in needed:
                needed |= {it.get("node", -1) for it in _references(self.nodes[number])}
        if not needed.issuperset(kept) and self.is_wrong([it for it in kept if it in needed]):
            kept = [it for it in kept if it in needed]
        for number in kept[:_MOST_SINGLE_TRIES] if len(kept) > 2 else []:
            if len(kept) > 1 and self.is_wrong([it for it in kept if it != number]):
                kept.remove(number)


def _outputs_of(body: Message) -> list[Message]:
    outputs = body["graph"]["outputs"]
    items = outputs["tuple"] if isinstance(outputs, dict) else outputs
    return [it if isinstance(it, dict) else {} for it in items]


def send_cut_region(
    channel: Channel, call: Call, request: Request, device: Device, gpu: int | None
) -> None:
    """capture/pytorch/region_cut.cpp reads the answer. The new operands' values follow it."""
    encoded = request.encoded
    bits = product_bits_for(encoded["settings"], request.message["permissions"], gpu is not None)
    cutter = _Cutter(call, device, bits)
    cutter.search()
    if cutter.smallest is None:
        channel.send({})
        return
    small, results = cutter.smallest
    arguments, inputs = encode(small)
    for _, value, _ in arguments["arguments"] if request.message["all_on_gpu"] else ():
        if isinstance(value, dict) and "on" in value:
            value["on"] = "cpu"
    operands = [in_memory(tensor) for _, tensor in inputs]
    names = [name for name, _ in inputs]
    written = dict(zip(range(len(results) - len(small.written), len(results)), small.written))
    outputs = [
        {"type": type_of(it), "result": i, "input": names.index(written[i]) if i in written else -1}
        for i, it in enumerate(results)
        if it is not None
    ]
    kept = {key: encoded[key] for key in ("settings", "autocast", "gpu")}
    channel.send(
        {
            "arguments": json.dumps({**arguments, **kept}),
            "inputs": [
                {"name": name, "type": type_of(it), "strides": it.stride()}
                for name, it in zip(names, operands)
            ],
            "outputs": outputs,
            "nodes_before": len(cutter.nodes),
            "nodes": len(body_of(small)["graph"]["nodes"]),
            "runs": cutter.runs,
        }
    )
    for operand in operands:
        send_values(channel, operand)
