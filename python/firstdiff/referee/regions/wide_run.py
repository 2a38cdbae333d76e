"""Runs a trace in float64, exactly or with roundings."""

from __future__ import annotations

from typing import Any, Sequence

import torch
from torch.utils import _pytree

from firstdiff.calls.call import Call
from firstdiff.calls.invoke import invoke
from firstdiff.referee.core.case import with_defaults
from firstdiff.referee.core.widened import widen_dtypes, wider
from firstdiff.referee.low_bit.products import exact_product, is_low_bit_product, product_error
from firstdiff.referee.regions.rounding import OPEN_TIES, Rounding
from firstdiff.referee.regions.stand_ins import STAND_INS
from firstdiff.referee.regions.tracing import Trace
from firstdiff.referee.regions.widening import WIDENED, WideMemory
from firstdiff.regions.playing import Device, play
from firstdiff.regions.tape import Slot, Step
from firstdiff.tensors.dtypes import DTYPES, LOW_BIT_FLOATS
from firstdiff.tensors.pieces import CPU

_INDICES = frozenset(["index", "indices", "target", "offsets", "repeats", "source"])


def _is_low_bit_dtype(value: Any) -> bool:
    return isinstance(value, torch.dtype) and value in LOW_BIT_FLOATS


class _Run(WideMemory):
    def __init__(
        self, trace: Trace, device: Device, rounding: Rounding | None, fresh_byte: int
    ) -> None:
        super().__init__(trace.tape, trace.given, device, fresh_byte)
        self._rounding = rounding
        self._from_floats: set[int] = set()  # The storages of integers that depend on them.

    def call_of(self, step: Step) -> Call:
        on_gpu = self.device("cuda") != CPU and "cuda" in (
            self.tape.storages[it.storage][1] for it in step.inputs
        )

        def read(slot: Slot) -> torch.Tensor:
            own, values = DTYPES[slot.dtype], self.read(slot)
            return values.to(wider(step.name, own, on_gpu)) if own in WIDENED else values

        self.prepare_writes(step)
        call = step.call(read, self.device)
        low_bit = {k: it for k, it in call.arguments.items() if _is_low_bit_dtype(it)}
        if not is_low_bit_product(step.name):
            widen_dtypes(call)
        call.arguments.update(low_bit)
        if "state_steps" in call.arguments:  # A fused optimiser reads them as float32.
            call.arguments["state_steps"] = [it.float() for it in call.arguments["state_steps"]]
        return call

    def perform(self, step: Step, call: Call) -> Sequence[Any]:
        if self._rounding is not None:
            self._rounding.before(step, call)
        if self._may_be_refused(step, call):
            # The CPU raises an error where a GPU would end the script's context.
            call.arguments = _pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, call.arguments)
        results = self._results(step, call)
        return results if self._rounding is None else self._rounding.after(step, call, results)

    def _results(self, step: Step, call: Call) -> Sequence[Any]:
        if is_low_bit_product(step.name):
            given = with_defaults(call)
            value = exact_product(step.name, given)
            if self._rounding is not None:
                value = self._rounding.off_by(value, product_error(step.name, given))
            return [value]
        stand_in = STAND_INS.get(call.operator)
        return invoke(call) if stand_in is None else stand_in(step, with_defaults(call))

    def _may_be_refused(self, step: Step, call: Call) -> bool:
        """Another rounding may take a probability, or an index made from floats, out of range."""
        reads_derived = any(it.storage in self._from_floats for it in step.inputs)
        reads_floats = any(DTYPES[it.dtype].is_floating_point for it in step.inputs)
        if (reads_derived or reads_floats) and not OPEN_TIES.fullmatch(call.operator):
            made = (it for it in step.results if it and not DTYPES[it.dtype].is_floating_point)
            self._from_floats.update(it.storage for it in made)
        takes_indices = not _INDICES.isdisjoint(call.arguments)
        return (reads_derived and takes_indices) or call.operator == "binary_cross_entropy"


def run_wide(
    trace: Trace, device: Device, rounding: Rounding | None = None, fresh_byte: int = 0
) -> list[torch.Tensor | None]:
    """Memory that nothing has written holds `fresh_byte`."""
    run = _Run(trace, device, rounding, fresh_byte)
    return play(run, run.perform, trace.results)
