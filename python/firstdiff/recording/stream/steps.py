"""Counts the calls of the model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

_GIVEN, _WITH_PARAMETERS, _ANY = 3, 2, 1
_MOST_CALLS_IN_A_STEP = 3  # As of a discriminator.


class StepCounter:
    """Without a given model, the model is the first outermost module that has parameters. Until
    that one is called, any other stands in for it, and the count then starts again. One that is
    called only once, as the encoder of a prompt is, gives way to one that is called often."""

    def __init__(self, model: torch.nn.Module | None) -> None:
        self.given = model
        self.step: int | None = None
        self._model: torch.nn.Module | None = None
        self._standing = 0
        self._rivals: dict[int, int] = {}  # The calls of others within step 0, by id.

    def counts(self, module: torch.nn.Module) -> bool:
        return module is self._model

    def count(self, module: torch.nn.Module) -> bool:
        """Takes an outermost module or the given one. Returns whether a step begins."""
        if module is self._model:
            self.step = (self.step or 0) + 1
            return True
        if module is self.given:
            standing = _GIVEN
        elif self._standing < _WITH_PARAMETERS:
            standing = _ANY if next(module.parameters(), None) is None else _WITH_PARAMETERS
        else:
            return self.step == 0 and self._standing < _GIVEN and self._takes_over(module)
        if standing <= self._standing:
            return False
        self._model, self._standing, self.step = module, standing, 0
        return True

    def _takes_over(self, module: torch.nn.Module) -> bool:
        if next(module.parameters(), None) is None:
            return False
        calls = self._rivals[id(module)] = self._rivals.get(id(module), 0) + 1
        if calls > _MOST_CALLS_IN_A_STEP:
            self._model, self.step = module, calls - 1
        return module is self._model


def chosen_steps(steps: Any) -> range | None:
    """Takes "3:5", "3:", ":5", "3", a number, a range or a slice. The end is not included."""
    if steps is None:
        return None
    ends: list[Any] = [steps]
    if isinstance(steps, str):
        parts = [part.strip() for part in steps.split(":")]
        ends = [int(part) if part.isdecimal() else part or None for part in parts]
    elif isinstance(steps, (range, slice)) and steps.step in (None, 1):
        ends = [steps.start, steps.stop]
    if len(ends) == 1 and isinstance(ends[0], int):
        ends.append(ends[0] + 1)
    if len(ends) == 2 and all(it is None or (isinstance(it, int) and it >= 0) for it in ends):
        chosen = range(ends[0] or 0, 2**62 if ends[1] is None else ends[1])
        if chosen:
            return chosen
    raise ValueError(f"steps is {steps!r}; expected 3, 3: or 3:5, which means steps 3 and 4")
