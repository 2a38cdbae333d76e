"""Runs an operator between the guard's checks. This is the path of nearly every call."""

from __future__ import annotations

import itertools
from typing import Any, Callable

import torch

from firstdiff.base.errors import reason_of
from firstdiff.calls.call import Call, gpu_number
from firstdiff.calls.kinds import OperatorKind, resolving_lazy_views
from firstdiff.core.library import HAS_NAN, checked
from firstdiff.recording.intercept.dispatch import run_making_room
from firstdiff.recording.stream.places import Places
from firstdiff.recording.watching.guard import Guard, GuardedSignature, Layout, kinds_asked_for
from firstdiff.recording.watching.nans import Nans, site_of
from firstdiff.recording.watching.recent_calls import RecentCalls
from firstdiff.recording.watching.signatures import Operands, Signature
from firstdiff.tensors.memory import tensors_in

_Tensor = torch.Tensor
_NO_TENSORS: list[Any] = []
_OWN_FRAMES = 3  # Those of run(), run_operator() and __torch_dispatch__().


def only_device(call: Call) -> torch.device | None:
    """None for a copy between devices, which is not checked."""
    devices = {
        tensor.device
        for _, tensor in call.tensors()
        if tensor.is_cuda
        or (tensor.dim() > 0 and (tensor.is_floating_point() or tensor.is_complex()))
    }
    given = call.arguments.get("device")
    if given is not None:
        devices.add(
            torch.device("cuda", gpu_number(given)) if given.type == "cuda" else torch.device("cpu")
        )
    if "copy" in call.operator:
        devices |= {tensor.device for _, tensor in call.tensors()}
    return None if len(devices) > 1 else next(iter(devices), torch.device("cpu"))


class GuardedCalls:
    def __init__(
        self,
        places: Places,
        guard: Guard,
        recent: RecentCalls,
        nans: Nans,
        list_unseen: Callable[[str, str], None],
    ) -> None:
        self._places, self._guard, self._nans = places, guard, nans
        self._recent, self._step_back = recent, guard.step_back
        self._list_unseen = list_unseen
        self._serials = itertools.count(1)
        self.serial = 0
        self.has_catch = False
        self.calls = self.checked = self.scaled = 0

    def note_allocation(self, tensor: torch.Tensor) -> None:
        if type(tensor) is _Tensor and tensor.layout is torch.strided:
            self._recent.add_allocation(next(self._serials), tensor.data_ptr())

    def run(
        self, signature: Signature, args: tuple[Any, ...], kwargs: Any, operands: Operands
    ) -> Any:
        self.calls += 1
        guarded, places, kind = signature.guarded, self._places, signature.operator.kind
        call = _run_resolving if signature.is_lazy else run_making_room
        if guarded is None:
            return call(self._step_back, kind, args, kwargs)
        if places.scaling and places.is_loss_scaled():
            self.scaled += 1
            return call(self._step_back, kind, args, kwargs)
        serial = self.serial = next(self._serials)
        tensors, numbers, addresses = operands.tensors, operands.numbers, operands.addresses
        if guarded.reorders:
            addresses = [addresses[i] for i in guarded.inputs]
        stream, lease = operands.stream, 0
        if guarded.early is not None:
            lease = self._guard.prepare(*_before(guarded, stream, serial, 0, addresses))
        try:
            result = call(self._step_back, kind, args, kwargs)
        except BaseException:
            self._give_back(guarded, stream, serial, lease, addresses)
            raise
        try:
            layout, outputs = _laid_out(guarded, result, tensors)
            on_cpu, asked_for = _NO_TENSORS, kinds_asked_for(numbers) if numbers else 0
            if guarded.on_cpu:
                on_cpu = [tensors[i].clone() for i in guarded.on_cpu]
                asked_for |= kinds_asked_for([it.item() for it in on_cpu if it.dim() == 0])
            if asked_for & HAS_NAN:
                self._nans.has_asked_for_nan = True
            place, all_addresses = places.here(_OWN_FRAMES), (*addresses, *outputs)
            self._recent.add(serial, signature, layout, all_addresses, numbers, on_cpu, place)
            if layout.has_work or lease:
                ignored = signature.harmless.get(site_of(place), 0) if signature.harmless else 0
                memory = layout.memory.pack(
                    stream, lease and checked(lease), serial, asked_for, ignored, *all_addresses
                )
                status = self._guard.check(layout.words, memory)
                if status:
                    self.has_catch = bool(checked(status))
            self.checked += 1
        except Exception as error:
            self._give_back(guarded, stream, serial, lease, addresses)
            self._list_unseen(f"NaNs from {signature.operator.name}", reason_of(error))
        return result

    def _give_back(
        self, guarded: GuardedSignature, stream: int, serial: int, lease: int, addresses: list[int]
    ) -> None:
        """A check without outputs only ends the lease."""
        if lease > 0:
            self._guard.check(*_before(guarded, stream, serial, lease, addresses))


def _run_resolving(
    step_back: Callable[[], bool], kind: OperatorKind, args: tuple[Any, ...], kwargs: Any
) -> Any:
    with resolving_lazy_views():
        return run_making_room(step_back, kind, args, kwargs)


def _before(
    guarded: GuardedSignature, stream: int, serial: int, lease: int, addresses: list[int]
) -> tuple[bytes, bytes]:
    early: Any = guarded.early
    return early.words, early.memory.pack(stream, lease, serial, 0, 0, *addresses)


def _laid_out(
    guarded: GuardedSignature, returned: Any, tensors: list[Any]
) -> tuple[Layout, list[int]]:
    """The layout for these results, which may depend on the data, and their addresses."""
    known, layout = guarded.laid_out
    if guarded.returns_one and type(returned) is _Tensor:
        # With floats among the operands, the signature decides all but the sizes.
        forms: Any = returned.shape if guarded.has_floats else (returned.shape, returned.dtype)
        if forms == known and layout.on_device:
            return layout, [returned.data_ptr()]
        results: list[Any] = [returned]
    else:
        results = [] if returned is None else list(tensors_in(returned))
        forms = [it if it is None else (it.shape, it.dtype, type(it)) for it in results]
        if guarded.written:
            seen = set(map(id, results))
            results += [
                it for it in map(tensors.__getitem__, guarded.written) if id(it) not in seen
            ]
            forms += (
                [len(results)]
                if guarded.keeps_written
                else [it.shape for it in results if it is not None]
            )
    if forms != known:
        layout = guarded.lay_out(results, tensors)
        guarded.laid_out = forms, layout
    return layout, [results[position].data_ptr() for position in layout.on_device]
