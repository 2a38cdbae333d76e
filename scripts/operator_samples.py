"""The samples that the installed PyTorch tests its own operators with (`op_db`)."""

import contextlib
import functools
import random
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from firstdiff.calls import schemas
from firstdiff.calls.kinds import resolving_lazy_views
from firstdiff.tensors.memory import tensors_in


class Entry(NamedTuple):
    """One of `op_db`'s functions in one dtype."""

    name: str
    dtype: str

    def __str__(self) -> str:
        return f"{self.name} in {self.dtype}"


class OperatorCall(NamedTuple):
    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@functools.cache
def functions() -> dict[str, Any]:
    """By name. The import takes seconds, and changes PyTorch's default generator."""
    from torch.testing._internal.common_methods_invocations import op_db

    return {function.full_name: function for function in op_db}


def entries(device: str, dtypes: list[str]) -> list[Entry]:
    return [
        Entry(name, dtype)
        for name, function in functions().items()
        for dtype in dtypes
        if getattr(torch, dtype) in function.supported_dtypes(torch.device(device).type)
    ]


def _weights_like(result: torch.Tensor) -> torch.Tensor:
    """A gradient for a result. It is varied, and made without an operator that a recording sees."""
    generator = random.Random(result.numel())
    pattern = [generator.gauss(0, 1) for _ in range(min(result.numel(), 997))]
    values = (pattern * (result.numel() // 997 + 1))[: result.numel()]
    return torch.tensor(values, dtype=result.dtype, device=result.device).view(result.shape)


def run_sample(function: Any, sample: Any, backward: bool) -> None:
    returned = function(sample.input, *sample.args, **sample.kwargs)
    if not backward:
        return
    leaves = _pytree.tree_leaves((sample.input, sample.args, sample.kwargs))
    wanted = [it for it in leaves if isinstance(it, torch.Tensor) and it.requires_grad]
    results = tensors_in(sample.output_process_fn_grad(returned))
    results_with_gradients = [it for it in results if it is not None and it.requires_grad]
    if wanted and results_with_gradients:
        weights = list(map(_weights_like, results_with_gradients))
        torch.autograd.grad(results_with_gradients, wanted, weights, allow_unused=True)


class _Collector(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[OperatorCall] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if not schemas.is_idle(func):
            self.calls.append(with_own_targets(OperatorCall(func, args, kwargs or {})))
        with resolving_lazy_views():
            return func(*args, **(kwargs or {}))


def with_own_targets(call: OperatorCall) -> OperatorCall:
    """The same call with detached tensors, and with copies of those that it writes."""
    bound = schemas.bind(*call)
    written = {id(tensor) for _, tensor in bound.tensors(bound.written)}

    def own(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach().clone() if id(tensor) in written else tensor.detach()

    args, kwargs = _pytree.tree_map_only(torch.Tensor, own, (call.args, call.kwargs))
    return OperatorCall(call.operator, args, kwargs)


def chosen_samples(entry: Entry, device: str, most: int, seed: int) -> tuple[list[Any], bool]:
    """Also returns whether the function has a gradient, which the samples then require."""
    function, dtype = functions()[entry.name], getattr(torch, entry.dtype)
    backward = function.supports_autograd and function.supports_dtype(dtype, device)
    backward = backward and dtype in function.supported_backward_dtypes(torch.device(device).type)
    warnings.simplefilter("ignore")
    torch.manual_seed(seed)
    made = list(function.sample_inputs(device, dtype, requires_grad=backward, set_seed=False))
    return random.Random(f"{entry} {seed}").sample(made, min(most, len(made))), backward


def samples(
    entry: Entry, device: str, most: int, seed: int
) -> Iterator[tuple[Callable[[], None], list[OperatorCall]]]:
    """Returns a limited number of samples, each as a function that runs it forward and backward,
    with the operators that it calls. Samples for which PyTorch itself raises are left out."""
    function, (chosen, backward) = (
        functions()[entry.name],
        chosen_samples(entry, device, most, seed),
    )
    for sample in chosen:
        run, collector = functools.partial(run_sample, function, sample, backward), _Collector()
        with contextlib.suppress(RuntimeError, AssertionError):
            with collector:
                run()
            yield run, collector.calls
