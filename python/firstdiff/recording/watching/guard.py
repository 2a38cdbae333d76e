"""Has the core check results for new NaNs and infinities (capture/watch/nan_guard.h)."""

from __future__ import annotations

import ctypes
import functools
import itertools
import struct
from typing import Any, NamedTuple, Sequence

import torch

from firstdiff.calls import schemas
from firstdiff.calls.call import Call
from firstdiff.core.library import HAS_INFINITY, HAS_MASK_VALUE, HAS_NAN, checked, library
from firstdiff.tensors.dtypes import dtype_name
from firstdiff.tensors.memory import ALIGNMENT, extent, require_plain
from firstdiff.tensors.stored_form import flags_of, in_memory

_LOWEST_FLOAT16 = -65504.0
_INFINITY = float("inf")
_MOST_CATCHES = 32


class TensorForm(NamedTuple):
    """All about a tensor but its address. Sizes are those of its stored form."""

    dtype: torch.dtype
    shape: list[int]
    strides: list[int]
    device: torch.device
    flags: list[str]
    requires_grad: bool
    bytes: int  # From its first element to just past its last.

    @classmethod
    def of(cls, tensor: torch.Tensor) -> TensorForm:
        require_plain(tensor)
        memory = in_memory(tensor)
        layout = memory.dtype, list(memory.shape), list(memory.stride())
        size = extent(memory) * memory.element_size()
        return cls(*layout, tensor.device, flags_of(tensor), tensor.requires_grad, size)

    def words(self, is_scanned: bool) -> list[int]:
        """Its dtype and its axes, which are merged where they can be, and its bytes."""
        axes = [[1, 1]]
        for stride, size in sorted(zip(self.strides, self.shape)):
            if stride == axes[0][0] * axes[0][1] or size == 0:
                axes[0][0] *= size
            elif size > 1 and stride > 0:
                axes = [[size, stride], *axes] if axes != [[1, 1]] else [[size, stride]]
        if self.bytes == 0:
            axes = [[0, 1]]
        name = dtype_name(self.dtype) if is_scanned else "uint8"
        return [
            library().firstdiff_dtype_number(name.encode()),
            len(axes),
            *itertools.chain(*axes),
            self.bytes,
        ]


class Layout:
    """The words that the calls of one signature share, and where each operand's copy will lie."""

    def __init__(
        self,
        gpu: int,
        inputs: Sequence[TensorForm],
        overwritten: int,
        outputs: Sequence[tuple[TensorForm, bool]],
        spreads_nans: bool,
    ) -> None:
        """The first `overwritten` inputs are that. Each output says whether it is scanned."""
        self.forms = [*inputs, *(form for form, _ in outputs)]
        self.has_work = any(
            scanned and form.dtype.is_floating_point and form.bytes for form, scanned in outputs
        )
        # A copy keeps its address modulo ALIGNMENT, and is made in pieces of 16 bytes.
        rooms = [(form.bytes // ALIGNMENT + 3) * ALIGNMENT for form in self.forms]
        self.places = [0, *itertools.accumulate(rooms)]
        header = [
            gpu,
            self.places[-1],
            self.places[overwritten],
            len(inputs),
            len(self.forms),
        ]
        scanned = [*[True] * len(inputs), *(it for _, it in outputs)]
        operands = [
            word
            for i, form in enumerate(self.forms)
            for word in (self.places[i], i < overwritten, *form.words(scanned[i]))
        ]
        words = [*header, spreads_nans, *operands]
        self.words = struct.pack(f"<{len(words)}q", *words)
        self.input_count = len(inputs)
        self.has_floats = any(form.dtype.is_floating_point for form, _ in outputs)
        # The stream, lease and serial number, the kinds asked for and ignored, and the addresses.
        self.memory = struct.Struct(f"<Qqqqq{len(self.forms)}Q")
        self.results: list[TensorForm | None] = []
        self.on_device: list[int] = []  # The positions of the results that are among `forms`.
        self.arguments: list[int | None] = []  # For each result, the tensor argument that it is.


class GuardedSignature:
    """Positions are those of `tensors`, the call's tensors in the order of its arguments."""

    def __init__(self, call: Call, device: torch.device, spreads_nans: bool) -> None:
        self.gpu = device.index if device.type == "cuda" else -1
        named = call.tensors()
        self.forms = [TensorForm.of(tensor) for _, tensor in named]
        self.written = [i for i, (name, _) in enumerate(named) if name in call.written]
        read = [i for i, (name, _) in enumerate(named) if name not in call.unread]
        # A GPU's operator may take indices and single numbers from the CPU.
        self.on_cpu = [i for i in read if self.forms[i].device != device]
        targets = {named[i][1].data_ptr() for i in self.written}
        here = [i for i in read if self.forms[i].device == device]
        overwritten = [i for i in here if named[i][1].data_ptr() in targets]
        self.inputs = overwritten + [i for i in here if named[i][1].data_ptr() not in targets]
        self.reorders = self.inputs != list(range(len(named)))
        self.has_floats = any(form.dtype.is_floating_point for form in self.forms)
        self.keeps_written = call.keywords.isdisjoint(call.written)  # An `out=` may be resized.
        self._spreads_nans = spreads_nans
        self._overwritten = len(overwritten)
        self.early = self._layout([]) if overwritten else None
        self._undefined = schemas.undefined_results(call)
        self._call = Call(call.name, {})
        self._device = device
        self.returns_one = len(call.result_names) == 1 and len(self.written) <= 1
        # The shapes, strides and dtypes of the last results, and the layout for them.
        self.laid_out: tuple[Any, Layout] = (None, self._layout([]))

    def _layout(self, outputs: list[tuple[TensorForm, bool]]) -> Layout:
        return Layout(
            self.gpu,
            [self.forms[i] for i in self.inputs],
            self._overwritten,
            outputs,
            self._spreads_nans,
        )

    def lay_out(self, results: list[Any], tensors: list[torch.Tensor]) -> Layout:
        forms = [None if result is None else TensorForm.of(result) for result in results]
        here = {i: it for i, it in enumerate(forms) if it is not None and it.device == self._device}
        unused = self._undefined | {
            i for i in here if schemas.is_attention_statistic(self._call, i)
        }
        layout = self._layout([(form, i not in unused) for i, form in here.items()])
        layout.results, layout.on_device = forms, list(here)
        written = {id(tensors[i]): i for i in reversed(self.written)}
        layout.arguments = [written.get(id(result)) for result in results]
        return layout


def kinds_asked_for(numbers: list[Any]) -> int:
    """As kinds_asked_for() in kernels/run/new_nonfinite.cpp."""
    kinds = 0
    for number in numbers:
        for part in (number.real, number.imag):
            if not _LOWEST_FLOAT16 < part < _INFINITY:
                kinds |= (
                    HAS_NAN
                    if part != part
                    else HAS_INFINITY
                    if abs(part) == _INFINITY
                    else HAS_MASK_VALUE
                )
    return kinds


class Catch(ctypes.Structure):
    """A GuardCatch of kernels/cuda/gpu_kernels/guard_arguments.h."""

    _fields_ = [(name, ctypes.c_int64) for name in ("serial", "made", "had", "operands")]


class Guard:
    def __init__(self) -> None:
        self._library = library()
        handle = ctypes.c_void_p()
        checked(self._library.firstdiff_guard_open(ctypes.byref(handle)))
        self._handle = handle.value
        # They take a layout's words and a call's memory, and return a status.
        self.prepare = functools.partial(self._library.firstdiff_guard_prepare, self._handle)
        self.check = functools.partial(self._library.firstdiff_guard_check, self._handle)

    def has_catch(self) -> bool:
        return bool(checked(self._library.firstdiff_guard_has_catch(self._handle)))

    def catches(self) -> list[Catch]:
        """Waits for the checks that are under way. The operands stay valid until rearm()."""
        room = (Catch * _MOST_CATCHES)()
        return list(
            room[: checked(self._library.firstdiff_guard_catches(self._handle, room, len(room)))]
        )

    def rearm(self) -> bool:
        """False if another thread has added a catch, so that they must be taken again."""
        return bool(checked(self._library.firstdiff_guard_rearm(self._handle)))

    def made_by(self, serial: int) -> int:
        """The kinds among a recent call's results, if catches() has been called since."""
        return checked(self._library.firstdiff_guard_made_by(self._handle, serial))

    def step_back(self) -> bool:
        """Gives its GPU memory to the script. Returns whether it had any."""
        return bool(self._library.firstdiff_guard_step_back(self._handle) > 0)

    def close(self) -> None:
        """Another thread may still call the guard, so only its memory goes."""
        checked(self._library.firstdiff_guard_close(self._handle))
