"""Reads operators.tsv, whose header explains it."""

from __future__ import annotations

import pkgutil
from typing import NamedTuple


class Row(NamedTuple):
    kind: str  # How a call is judged if it is not translated.
    translated: bool
    replayable: bool
    traits: dict[str, list[str]]


def _row(judged: str, replay: str, traits: str = "") -> Row:
    parts = (trait.partition("=") for trait in traits.split())
    return Row(
        judged.rpartition("/")[2],
        judged.startswith("translated"),
        replay == "yes",
        {name: values.split(",") if values else [] for name, _, values in parts},
    )


def _read() -> dict[str, Row]:
    text = (pkgutil.get_data("firstdiff.calls", "operators.tsv") or b"").decode()
    lines = (line.split("\t") for line in text.splitlines() if not line.startswith("#"))
    return {name: _row(*columns) for name, *columns in lines}


OPERATORS = _read()
_UNKNOWN = _row("none", "no")


def row_of(name: str) -> Row:
    """Takes a name such as "aten::add_", with or without its overload."""
    return OPERATORS.get(name) or OPERATORS.get(name.partition(".")[0], _UNKNOWN)
