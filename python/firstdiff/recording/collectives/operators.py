"""PyTorch's collective operators: what each rank gives to a call, and what it gets from it."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import torch
from torch import distributed

from firstdiff.base.errors import UnsupportedError
from firstdiff.tensors.dtypes import DTYPES, LOW_BIT_FLOATS, dtype_name
from firstdiff.tensors.memory import tensors_in
from firstdiff.tensors.pieces import CPU


class Kind(NamedTuple):
    name: str
    scatters: bool = False  # What a rank gives has a part for each rank.
    gathers: bool = False  # What a rank gets has a part from each rank.
    only_root_gives: bool = False
    only_root_gets: bool = False


class Form(NamedTuple):
    """An operator's kind, and the names of its arguments."""

    kind: Kind
    given: str
    result: str = ""  # Empty for a functional operator, which returns its result.
    sized_by: str = ""  # An argument that has one size on all ranks, if `given` may not.


_ALL_REDUCE = Kind("all_reduce")
_REDUCE = Kind("reduce", only_root_gets=True)
_BROADCAST = Kind("broadcast", only_root_gives=True)
_ALL_GATHER = Kind("all_gather", gathers=True)
_GATHER = Kind("gather", gathers=True, only_root_gets=True)
_REDUCE_SCATTER = Kind("reduce_scatter", scatters=True)
_SCATTER = Kind("scatter", scatters=True, only_root_gives=True)
_ALL_TO_ALL = Kind("all_to_all", scatters=True, gathers=True)

FORMS = {
    "c10d::allreduce_": Form(_ALL_REDUCE, "tensors", "tensors"),
    "c10d::allreduce_coalesced_": Form(_ALL_REDUCE, "tensors", "tensors"),
    "c10d::reduce_": Form(_REDUCE, "tensors", "tensors"),
    "c10d::broadcast_": Form(_BROADCAST, "tensors", "tensors"),
    "c10d::allgather_": Form(_ALL_GATHER, "input_tensors", "output_tensors", "output_tensors"),
    "c10d::_allgather_base_": Form(_ALL_GATHER, "input_tensor", "output_tensor"),
    "c10d::allgather_into_tensor_coalesced_": Form(_ALL_GATHER, "inputs", "outputs"),
    "c10d::gather_": Form(_GATHER, "input_tensors", "output_tensors"),
    "c10d::reduce_scatter_": Form(_REDUCE_SCATTER, "input_tensors", "output_tensors"),
    "c10d::_reduce_scatter_base_": Form(_REDUCE_SCATTER, "input_tensor", "output_tensor"),
    "c10d::reduce_scatter_tensor_coalesced_": Form(_REDUCE_SCATTER, "inputs", "outputs"),
    "c10d::scatter_": Form(_SCATTER, "input_tensors", "output_tensors", "output_tensors"),
    "c10d::alltoall_": Form(_ALL_TO_ALL, "input_tensors", "output_tensors"),
    "c10d::alltoall_base_": Form(_ALL_TO_ALL, "input", "output"),
    "_c10d_functional::all_reduce": Form(_ALL_REDUCE, "input"),
    "_c10d_functional::all_reduce_": Form(_ALL_REDUCE, "input"),
    "_c10d_functional::all_reduce_coalesced": Form(_ALL_REDUCE, "inputs"),
    "_c10d_functional::all_reduce_coalesced_": Form(_ALL_REDUCE, "inputs"),
    "_c10d_functional::reduce": Form(_REDUCE, "input"),
    "_c10d_functional::broadcast": Form(_BROADCAST, "input"),
    "_c10d_functional::broadcast_": Form(_BROADCAST, "input"),
    "_c10d_functional::all_gather_into_tensor": Form(_ALL_GATHER, "input"),
    "_c10d_functional::all_gather_into_tensor_out": Form(_ALL_GATHER, "input"),
    "_c10d_functional::all_gather_into_tensor_coalesced": Form(_ALL_GATHER, "inputs"),
    "_c10d_functional::reduce_scatter_tensor": Form(_REDUCE_SCATTER, "input"),
    "_c10d_functional::reduce_scatter_tensor_out": Form(_REDUCE_SCATTER, "input"),
    "_c10d_functional::reduce_scatter_tensor_coalesced": Form(_REDUCE_SCATTER, "inputs"),
    "_c10d_functional::all_to_all_single": Form(_ALL_TO_ALL, "input"),
}


@functools.lru_cache(maxsize=None)
def _argument_names(func: Any) -> list[str]:
    return [argument.name for argument in func._schema.arguments]


def tensors_of(value: Any) -> list[torch.Tensor]:
    return [tensor for tensor in tensors_in(value) if tensor is not None]


def _unboxed(kind: Any, value: Any) -> Any:
    return kind.unbox(value) if isinstance(value, torch.ScriptObject) else value


class Collective:
    """One rank's call of an operator that has a form.

    Its data is cut into parts, which have the same names on all ranks. The ranks that get a part
    must get the reduction of what the ranks gave for that part.
    """

    def __init__(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.name: str = func._schema.name
        self._form = FORMS[self.name]
        self.kind = self._form.kind
        self._arguments = {**dict(zip(_argument_names(func), args)), **kwargs}
        group = _unboxed(distributed.ProcessGroup, self._first_of("process_group", "group_name"))
        c10d: Any = torch._C._distributed_c10d
        self.group: Any = c10d._resolve_process_group(group) if isinstance(group, str) else group
        self.given = tensors_of(self._arguments[self._form.given])
        self._sized = tensors_of(self._arguments[self._form.sized_by or self._form.given])
        self.reduction = self._reduction()

    def signature(self) -> tuple[Any, ...]:
        """The same on all ranks. Sizes count by their power of two, so there are few signatures."""
        size = 0 if self.kind is _ALL_TO_ALL else sum(tensor.numel() for tensor in self._sized)
        first = self._sized[0]
        return self.name, self.reduction, first.dtype, first.is_cuda, size.bit_length()

    def backend(self) -> Any:
        return self.group._get_backend(self._sized[0].device)

    def has_root(self) -> bool:
        """Such a call may end on one rank before it has begun on another."""
        return self.kind.only_root_gives or self.kind.only_root_gets

    def may_be_left_running(self) -> bool:
        """Whether the program may pass the result to another collective without waiting for it."""
        return bool(self._form.result and self._arguments.get("async_op", True))

    def factor(self) -> float:
        """What this rank's values are multiplied by."""
        if self.reduction != "premul_sum":
            return 1.0
        if not hasattr(distributed.ReduceOp, "unbox"):
            raise UnsupportedError("this PyTorch does not show the factor of a PREMUL_SUM")
        return float(_unboxed(distributed.ReduceOp, self._arguments["reduce_op"]).__getstate__()[1])

    def written(self, returned: Any) -> list[torch.Tensor]:
        return tensors_of(self._result(returned))

    def has_begun_everywhere(self, returned: Any) -> bool:
        """True if its end on this rank shows that all ranks have made the call."""
        if self.has_root() or self.kind is _ALL_TO_ALL or not all(map(torch.numel, self.given)):
            return False
        work = self._work(returned)
        return work is not None and bool(work.is_completed())

    def wait(self, returned: Any) -> bool:
        """Returns False for a failure that the program's own wait will raise again. A functional
        operator's failure is raised only once, so it is raised from here."""
        if not self._form.result:
            for tensor in tensors_of(returned):
                torch.ops._c10d_functional.wait_tensor(tensor)
        try:
            work = self._work(returned)
            if work is not None:
                work.wait()
        except RuntimeError:
            return False
        return True

    def copy_given(self) -> dict[str, torch.Tensor]:
        """Copies the parts that this rank gives to the host."""
        if self.kind.only_root_gives and not self._is_root():
            return {}
        value, rank = self._arguments[self._form.given], self.group.rank()
        return {
            self._part_name(number, rank, receiver): part
            for number, entry in enumerate(self._entries(value))
            for receiver, part in enumerate(self._parts(entry, self.kind.scatters, "input"))
        }

    def copy_result(self, returned: Any) -> dict[str, torch.Tensor]:
        """Copies the parts that this rank got to the host."""
        if self.kind.only_root_gets and not self._is_root():
            return {}
        return {
            self._part_name(number, sender, self.group.rank()): part
            for number, entry in enumerate(self._entries(self._result(returned)))
            for sender, part in enumerate(self._parts(entry, self.kind.gathers, "output"))
        }

    def _first_of(self, *names: str) -> Any:
        return next((self._arguments[name] for name in names if name in self._arguments), None)

    def _is_root(self) -> bool:
        return bool(self._first_of("root_rank", "src", "dst") == self.group.rank())

    def _reduction(self) -> str:
        op = self._arguments.get("reduce_op", "copy")
        if isinstance(op, str):
            return op
        kind = getattr(op, "op", op)  # It is a method where the dispatcher has boxed the object.
        kind = kind() if isinstance(op, torch.ScriptObject) else kind
        return str(distributed.ReduceOp.RedOpType(kind).name).lower()

    def _result(self, returned: Any) -> Any:
        return self._arguments[self._form.result] if self._form.result else returned

    def _work(self, returned: Any) -> Any:
        """None for a functional operator, and for a call that NCCL ran on the current stream."""
        if not self._form.result:
            return None
        return _unboxed(distributed.Work, returned[-1] if isinstance(returned, tuple) else returned)

    def _entries(self, value: Any) -> list[Any]:
        """One entry for each coalesced call: a tensor, or a list with one for each rank."""
        if isinstance(value, torch.Tensor) or self.kind is _ALL_TO_ALL:
            return [value]
        if len(value) > 1 and "coalesced" not in self.name:
            raise UnsupportedError("one rank gave it tensors for several devices")
        return list(value)

    def _parts(self, entry: Any, is_split: bool, side: str) -> list[torch.Tensor]:
        if not isinstance(entry, torch.Tensor):
            return [self._on_host(tensor) for tensor in entry]
        values, rows = self._on_host(entry), self._arguments.get(f"{side}_split_sizes")
        if not is_split:
            return [values]
        if rows:
            return list(values.split(rows))
        return list(values.view(self.group.size(), values.numel() // self.group.size()))

    def _part_name(self, number: int, sender: int, receiver: int) -> str:
        return f"{number}-{sender * self.kind.gathers}-{receiver * self.kind.scatters}"

    def _on_host(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout != torch.strided:
            raise UnsupportedError("firstdiff has no sparse tensors")
        values = torch.empty(tensor.shape, dtype=tensor.dtype, device=CPU).copy_(tensor.detach())
        if values.is_complex():
            values = torch.view_as_real(values)
        if values.dtype == torch.bool:  # A back end may add bools as bytes.
            return values.view(torch.uint8) != 0
        if self.reduction == "copy" and (
            values.dtype not in DTYPES.values() or values.dtype in LOW_BIT_FLOATS
        ):
            return values.view(values.shape or [1]).view(torch.uint8)
        dtype_name(values.dtype)
        return values
