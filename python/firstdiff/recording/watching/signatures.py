"""What makes two calls the same to a library: the operator, the operands' layouts, the arguments
that are not floats, and the switches. This runs for every operator, so it is written for speed."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
from operator import attrgetter
from typing import Any, Hashable, Iterable, Iterator, NamedTuple

import torch

from firstdiff.base.errors import UnsupportedError
from firstdiff.calls import schemas
from firstdiff.calls.call import Call, encode, operator_of
from firstdiff.calls.kinds import OperatorKind
from firstdiff.calls.operator_table import row_of
from firstdiff.recording.watching.schedule import Turn
from firstdiff.runtime.settings import Settings, concerns_some, quick_readers
from firstdiff.tensors.dtypes import COMPLEX_DTYPES
from firstdiff.tensors.stored_form import flags_of

_Tensor = torch.Tensor
_KEY_VALUES = frozenset(
    [bool, int, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format]
)
# As spreads_nans() in kernels/run/new_nonfinite.cpp, which decides in the end.
_SPREADING = re.compile(
    r"mm_?$|mv_?$|dot$|linear$|conv|attention|(batch|layer|group|rms)_norm|softmax|loss|cross_entropy"
)
_PLAIN_TENSORS = {torch.Tensor, torch.nn.Parameter}
_COMPLEX = frozenset(COMPLEX_DTYPES.values())
_shape_of, _dtype_of = attrgetter("shape"), attrgetter("dtype")
_SUMS = ("sum", "mean")
_SMALL_NUMBER = 8  # Up to here a number may be an axis, and so is kept exactly in a rough key.


class Operator:
    """What `watch` knows of an operator."""

    def __init__(self, kind: OperatorKind) -> None:
        self.kind, self.func, self.run = kind, kind.func, kind.run
        self.name = kind.name
        self.is_plain = kind.has_schema and not (kind.is_composite or kind.is_custom)
        self.is_view = kind.is_view
        self.is_idle = kind.is_idle or kind.only_reads
        short = operator_of(self.name)
        self.switches = quick_readers(functools.partial(concerns_some, short))
        # Only these have kernels that may conjugate or negate lazily although no operand is lazy.
        self.may_be_lazy = not self.is_idle and not row_of(self.name).translated
        # PyTorch resolves a lazy negation before it calls any other operator.
        self.may_get_negated = self.may_be_lazy or short in ("copy_", "_to_copy", "clone", "neg_")
        self.is_sum = short in _SUMS
        self.spreads_nans = self.is_sum or _SPREADING.search(short) is not None
        self.is_cast = short == "_to_copy"
        self.allocates = kind.has_schema and schemas.allocates(kind.func)
        self.writes = kind.writes

    def bind(self, args: tuple[Any, ...], kwargs: Any) -> Call:
        return schemas.bind(self.func, args, kwargs)

    def is_random(self, call: Call) -> bool:
        return schemas.is_random(self.func, call)


class Procedure(Operator):
    """Presents the calls of one procedure as those of an operator. Each passes its arguments by
    position, and what does the work as the keyword `function`."""

    def __init__(self, call: Call, random: bool) -> None:
        kind = OperatorKind(lambda *_, function: function())
        kind.name, kind.writes = call.name, True  # It cannot be run twice.
        super().__init__(kind)
        self.may_be_lazy = self.may_get_negated = False
        self._names, self._random = list(call.arguments), random
        self._call = dataclasses.replace(call, arguments={})

    def bind(self, args: tuple[Any, ...], kwargs: Any) -> Call:
        return dataclasses.replace(self._call, arguments=dict(zip(self._names, args)))

    def is_random(self, call: Call) -> bool:
        return self._random


class Operands:
    """A call's key, its tensors with their addresses, and its floats."""

    __slots__ = ("addresses", "key", "numbers", "stream", "tensors")

    def __init__(self, operator: Operator, common: Hashable, args: Any, kwargs: Any) -> None:
        """Raises for a tensor without strides or memory, such as a sparse one."""
        self.key: list[Any] = [operator, common]
        self.tensors: list[Any] = []
        self.addresses: list[int] = []
        self.numbers: list[Any] = []
        self.stream = 0  # PyTorch's current one, which is set for a guarded call on a GPU.
        self._add(args)
        if kwargs:
            self.key += kwargs
            self._add(kwargs.values())
        for read in operator.switches:
            self.key.append(read())
        if operator.may_get_negated:
            self.key += map(_Tensor.is_neg, self.tensors)
        if operator.writes and len(set(self.addresses)) < len(self.addresses):
            last_at = dict(zip(self.addresses, itertools.count()))  # As in x.div_(x.data).
            self.key.append(str(list(map(last_at.get, self.addresses))))

    def _add(self, values: Iterable[Any]) -> None:
        key = self.key
        for value in values:
            kind = type(value)
            if kind in _KEY_VALUES:
                key.append(value)
            elif kind is list or kind is tuple:
                key.append(-len(value))
                self._add_list(value)
            elif isinstance(value, _Tensor):
                address, dtype = value.data_ptr(), value.dtype
                self.tensors.append(value)
                self.addresses.append(address)
                key += value.shape, value.stride(), dtype, value.get_device(), address & 15
                if dtype in _COMPLEX:
                    key += value.is_conj(), value.is_neg()
            elif isinstance(value, (list, tuple)):
                self._add([list(value)])
            else:
                key.append(kind)
                if isinstance(value, (float, complex)):
                    self.numbers.append(value)

    def _add_list(self, values: Any) -> None:
        """An optimiser's lists have hundreds of tensors, which map() takes far more quickly."""
        kinds = set(map(type, values))
        if kinds <= _KEY_VALUES:
            self.key += values
            return
        dtypes = list(map(_dtype_of, values)) if kinds <= _PLAIN_TENSORS else None
        if dtypes is not None and _COMPLEX.isdisjoint(dtypes):
            addresses = list(map(_Tensor.data_ptr, values))
            self.tensors += values
            self.addresses += addresses
            self.key += dtypes
            for read in (_shape_of, _Tensor.stride, _Tensor.get_device):
                self.key += map(read, values)
            self.key.append(functools.reduce(int.__or__, addresses) & 15)
        else:
            self._add(values)


def rough_key(key: Iterable[Any]) -> Hashable:
    """The same for signatures whose sizes are within a factor of two, and alike in whether 8
    divides them, since libraries choose their kernels by that."""
    return tuple(
        rough_key(it)
        if isinstance(it, tuple)
        else (it.bit_length(), it % 8 == 0)
        if type(it) is int and it > _SMALL_NUMBER
        else it
        for it in key
    )


class Slot(NamedTuple):
    """Stands for a tensor or a float among a call's arguments."""

    is_tensor: bool
    position: int  # Among those that Operands lists.


def _with_slots(value: Any, tensors: Iterator[int], numbers: Iterator[int]) -> Any:
    if isinstance(value, (list, tuple)):
        return [_with_slots(item, tensors, numbers) for item in value]
    if isinstance(value, (_Tensor, float, complex)):
        is_tensor = isinstance(value, _Tensor)
        return Slot(is_tensor, next(tensors if is_tensor else numbers))
    return value if type(value) in _KEY_VALUES else None


class Signature:
    """It holds no tensor, and raises UnsupportedError for a call that a bundle cannot hold."""

    def __init__(
        self, operator: Operator, call: Call, args: tuple[Any, ...], kwargs: Any, turn: Turn
    ) -> None:
        encode(call)
        if call.is_on("meta"):
            raise UnsupportedError("it computes nothing")
        self.operator, self.turn = operator, turn
        self.settings = Settings()
        self.keywords = list(kwargs)
        self.arguments = _with_slots(
            [*args, *kwargs.values()], itertools.count(), itertools.count()
        )
        self.is_judged = False
        # The kinds that it is known to make at a place in the script, where they do no harm.
        self.harmless: dict[Hashable, int] = {}
        self.guarded: Any = None  # A GuardedSignature, unless its results need no check.
        self.is_lazy = operator.may_be_lazy or any(flags_of(it) for _, it in call.tensors())
