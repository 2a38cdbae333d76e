"""The program's JSON, with keys as attributes."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Dict


class Fields(Dict[str, Any]):
    """A JSON object. `it.layer` is `it["layer"]`."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"there is no key {key!r}; the keys are {', '.join(self)}")
        return self[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


def read_fields(file: Path) -> Fields:
    fields: Fields = json.loads(file.read_bytes(), object_hook=Fields)
    return fields
