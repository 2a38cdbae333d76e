"""The modules that include= and exclude= choose."""

from __future__ import annotations

import fnmatch


def _matching(module: str, patterns: list[str]) -> list[str]:
    return [pattern for pattern in patterns if fnmatch.fnmatchcase(f"{module}.", f"{pattern}.*")]


class Selection:
    def __init__(self, include: list[str], exclude: list[str]) -> None:
        self._include, self._exclude = include, exclude
        self._matched: set[str] = set()
        self._taken = self._left_out = 0
        self.takes_all = not include and not exclude

    def matches(self, module: str) -> bool:
        if self.takes_all:
            return True
        included = not self._include or bool(_matching(module, self._include))
        return included and not _matching(module, self._exclude)

    def takes(self, module: str) -> bool:
        """Like matches(), but also counts the operator as recorded or as left out."""
        if not self.matches(module):
            self._left_out += 1
            return False
        self._taken += 1
        if self._include:
            self._matched.update(_matching(module, self._include))
        return True

    def omissions(self) -> list[tuple[str, str]]:
        """What was asked for and not recorded, each with the reason."""
        unmatched = [pattern for pattern in self._include if pattern not in self._matched]
        if not self._include and self._taken == 0:
            return [("everything", "no operator ran, or exclude= left out all that did")]
        return [(pattern, "no operator ran in a module of this name") for pattern in unmatched]

    def notes(self) -> list[str]:
        note = f"include= and exclude= left out {self._left_out} operators"
        return [note] if self._left_out > 0 else []
