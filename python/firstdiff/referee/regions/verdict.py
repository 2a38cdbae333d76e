"""Decides what each result of a region may be."""

from __future__ import annotations

import re
from typing import Any, Callable, Sequence

import torch

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call, operator_of
from firstdiff.calls.invoke import invoke
from firstdiff.referee.core.expected import Expected
from firstdiff.referee.regions.rounding import RangeLimits, Rounding, computes
from firstdiff.referee.regions.spread import Spread
from firstdiff.referee.regions.tracing import Trace
from firstdiff.referee.regions.wide_run import run_wide
from firstdiff.regions.playing import Device, Memory, play
from firstdiff.regions.tape import Step
from firstdiff.tensors.dtypes import roundoff_of, working_dtype

_ROUNDS = (2, 6, 16, 32)  # The number of runs with roundings, for as long as a result fails.
_ROUNDINGS = 256  # As for a single operator.
_AS_FAR = 16
_NAN_BYTE = 0xFF
_OPEN_RESULTS = re.compile(r"_?linalg_(eigh?|svd|qr|lstsq|lu.*|ldl.*)|geqrf|_?unique.*")
_OVERWRITES = re.compile(r"_?(index_put(_impl)?|index_copy|put|scatter|max_unpool.d)_?")

EAGER_AGREES = "its operators are as far from float64 when they run one by one"


class RegionVerdict:
    def __init__(
        self,
        trace: Trace,
        device: Device,
        product_bits: Callable[[str], int],
        actual: dict[int, torch.Tensor],
    ) -> None:
        """`actual` has the results that are to be judged, by their positions."""
        self._trace, self._device, self._product_bits = trace, device, product_bits
        self._actual = actual
        self._doubt = ""
        exact = run_wide(trace, device)
        self._spreads = {i: self._spread(self._of(exact, i), it.dtype) for i, it in actual.items()}
        self.failing = self._failing_after_rounds()
        self._eager: list[Any] = []
        if self.failing and not self._doubt:
            self._eager = play(
                Memory(trace.tape, trace.given, device), self._eagerly, trace.results
            )

    def _of(self, results: Sequence[Any], position: int) -> torch.Tensor:
        actual = self._actual[position]
        result: torch.Tensor = results[position].reshape(actual.shape).to(actual.device)
        return result

    def _spread(self, exact: torch.Tensor, dtype: torch.dtype) -> Spread:
        if not (dtype.is_floating_point and any(map(computes, self._trace.tape.steps))):
            return Spread(exact, 0, 0)
        working = working_dtype(dtype)
        return Spread(exact, _ROUNDINGS * roundoff_of(working), torch.finfo(working).tiny)

    def _failing_after_rounds(self) -> list[int]:
        failing, done = list(self._actual), 0
        given = self._trace.given
        for count in _ROUNDS:
            if done == _ROUNDS[0]:
                self._run(failing, Spread.add, RangeLimits(-1, self._product_bits, given))
                self._run(failing, Spread.open_where_different, None, _NAN_BYTE)
            for seed in range(done, count):
                self._run(failing, Spread.add, Rounding(seed, self._product_bits, given))
            failing, done = (
                [i for i in failing if not self._spreads[i].allows(self._actual[i])],
                count,
            )
            if not failing:
                break
        return failing

    def _run(
        self,
        positions: list[int],
        take: Callable[[Spread, torch.Tensor], None],
        rounding: Rounding | None,
        fresh_byte: int = 0,
    ) -> None:
        try:
            results = run_wide(self._trace, self._device, rounding, fresh_byte)
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, IndexError, UnsupportedError):
            self._doubt = "with other roundings, its operators give other shapes or fail"
            return
        for position in positions:
            take(self._spreads[position], self._of(results, position))

    def _eagerly(self, step: Step, call: Call) -> Sequence[Any]:
        if _leaves_choice(step, call):
            self._doubt = f"it differs from float64, but {step.name} has several right results"
        return invoke(call)

    def expected(self, position: int) -> Expected:
        spread, actual = self._spreads[position], self._actual[position]
        expected = spread.expected(actual)
        if position not in self.failing or self._doubt:
            return expected._replace(doubt=self._doubt)
        eager = self._of(self._eager, position)
        if spread.allows(eager) or spread.error_of(actual) > _AS_FAR * spread.error_of(eager):
            return expected
        return expected._replace(doubt=EAGER_AGREES)

    @property
    def vague_count(self) -> int:
        return sum(it.is_vague for it in self._spreads.values())


def _leaves_choice(step: Step, call: Call) -> bool:
    operator, given = operator_of(step.name), call.arguments
    if operator in ("sort", "topk") and not given.get("stable"):
        return not given["self"].is_floating_point()  # The runs break ties only among floats.
    if _OVERWRITES.fullmatch(operator) and not (given.get("accumulate") or given.get("reduce")):
        return operator.startswith("max_unpool") or _writes_twice(call)
    return _OPEN_RESULTS.fullmatch(operator) is not None


def _writes_twice(call: Call) -> bool:
    """It makes the call with a number for each value, and sees whether any is lost."""
    name = next((it for it in ("values", "source", "src") if it in call.arguments), None)
    if name is None:
        return False
    target, values = call.arguments["self"], call.arguments[name]
    numbers = torch.arange(1, values.numel() + 1, device=values.device).view(values.shape)
    arguments = {
        **call.arguments,
        "self": torch.zeros_like(target, dtype=torch.int64),
        name: numbers,
    }
    (placed,) = invoke(Call(call.name, arguments, keywords=call.keywords))
    wanted = call.arguments["index"].numel() if name == "src" else values.numel()
    return placed is not None and placed[placed > 0].unique().numel() < wanted
