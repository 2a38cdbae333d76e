"""Records many small calls at once, with faults planted beneath the recorder."""

import contextlib
import json
import subprocess
import tempfile
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import firstdiff
from firstdiff.base.program import find_program
from firstdiff.calls.call import operator_of
from firstdiff.calls.kinds import resolving_lazy_views
from firstdiff.calls.schemas import bind
from firstdiff.recording import intercept

Name = TypeVar("Name")
Layer = dict[str, Any]

_ORDER = ["identical", "rounding", "incomplete", "precision", "wrong", "unstable", "crashed"]


class Spoil(NamedTuple):
    """A call with a planted fault: change(result) replaces one result of the first operator of that
    name. With `shared`, the referee's own calls of the operator have the fault too."""

    call: Callable[[], Any]
    operator: str
    change: Callable[[torch.Tensor], torch.Tensor]
    result: int = 0
    shared: bool = False


def _is_the_scripts_call() -> bool:
    """The recorder calls operators too, as when it copies from a GPU."""
    modules = (str(frame.f_globals["__name__"]) for frame, _ in traceback.walk_stack(None))
    return next(it for it in modules if it.startswith("firstdiff.")).startswith(intercept.__name__)


class _Faults(TorchDispatchMode):
    spoil: Spoil | None = None

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        with resolving_lazy_views():
            returned, spoil = func(*args, **(kwargs or {})), self.spoil
        if spoil is None or operator_of(func._schema.name) != spoil.operator:
            return returned
        if spoil.shared or _is_the_scripts_call():
            self.spoil = spoil if spoil.shared else None
            result: Any = bind(func, args, kwargs or {}).results(returned)[spoil.result]
            result.copy_(spoil.change(result.clone()))
        return returned


class Named(torch.nn.Module):
    """Gives its name to the layers of a call."""

    def forward(self, call: Callable[[], Any]) -> None:
        call()


def layers_of(calls: Mapping[Name, Callable[[], Any] | Spoil]) -> dict[Name, list[Layer]]:
    """For each name, the layers of its call as the JSON report has them."""
    model = torch.nn.ModuleList(Named() for _ in calls)
    with tempfile.TemporaryDirectory() as folder:
        bundle, faults = Path(folder) / "b.h5", _Faults()  # type: ignore[no-untyped-call]
        is_spoiled = any(isinstance(call, Spoil) for call in calls.values())
        mode = faults if is_spoiled else contextlib.nullcontext()  # It turns torch.compile off.
        with mode, firstdiff.record(bundle, model, keep="digest", quiet=True):
            for case, call in zip(model, calls.values(), strict=True):
                faults.spoil = call if isinstance(call, Spoil) else None
                case(call.call if isinstance(call, Spoil) else call)
        words = [find_program(), "check", str(bundle), "--device", "cpu", "--json", "-"]
        report = json.loads(subprocess.run(words, capture_output=True).stdout)
    layers: dict[str, list[Layer]] = {}
    for layer in report["layers"]:
        layers.setdefault(layer["layer"].partition("/")[0].split()[-1], []).append(layer)
    return {name: layers.get(str(number), []) for number, name in enumerate(calls)}


def gravest(layers: Iterable[Layer]) -> str:
    verdict: str = max((layer["verdict"] for layer in layers), key=_ORDER.index)
    return verdict


def verdicts(calls: Mapping[Name, Callable[[], Any] | Spoil]) -> dict[Name, str]:
    return {name: gravest(layers) for name, layers in layers_of(calls).items()}
