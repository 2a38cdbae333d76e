"""Replays a custom kernel, with code that --import has loaded."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, ContextManager

import torch

from firstdiff.base.channel import Message
from firstdiff.base.errors import UnsupportedError
from firstdiff.calls.call import Call
from firstdiff.calls.imported import loaded_module
from firstdiff.calls.invoke import below_autograd, find_operator, invoke
from firstdiff.custom.examination import Examination
from firstdiff.custom.functions import call_again, without_dictionaries
from firstdiff.custom.identity import TRITON, Identity, is_custom_procedure
from firstdiff.custom.inner_mode import looking_inside, run_operator_looking_inside
from firstdiff.custom.launches import find_kernel, launch
from firstdiff.custom.observation import Observation, current
from firstdiff.custom.registry import FUNCTIONS
from firstdiff.custom.triton_source import abilities_of
from firstdiff.referee.references import flash_attention, reference_for
from firstdiff.runtime.kernel_names import unnamed

_AUTOCAST_DTYPES = {str(dtype): dtype for dtype in (torch.float16, torch.bfloat16)}


def _find_function(call: Call) -> Callable[..., Any]:
    """A bundle may call only a function that has a reference, and no other of its module's."""
    identity = Identity.of_call(call)
    module = loaded_module(identity.module, f"the function {identity.name}")
    if identity.module == flash_attention.MODULE:
        flash_attention.add_functions(module)
    if identity not in FUNCTIONS:
        raise UnsupportedError(
            f"a replay calls {identity.name} only if a module of --import gives it a reference"
        )
    return FUNCTIONS[identity]


def _run_function(function: Callable[..., Any], seen: Observation, call: Call) -> Any:
    with looking_inside(seen, is_tiny=False):
        return without_dictionaries(call_again(function, call))


def _autocasting(call: Call, encoded: Message) -> ContextManager[Any]:
    dtype = _AUTOCAST_DTYPES.get(str(encoded.get("autocast")))
    device = "cuda" if call.is_on("cuda") else "cpu"
    return contextlib.nullcontext() if dtype is None else torch.autocast(device, dtype)


def invoke_custom(call: Call) -> list[torch.Tensor | None]:
    """As invoke(), for a Triton launch or a function too. Nothing here waits for the GPU."""
    if not is_custom_procedure(call):
        return invoke(call)
    with below_autograd():
        if call.name.startswith(TRITON):
            launch(find_kernel(call), call)
            return call.results(None)
        return call.results(without_dictionaries(call_again(_find_function(call), call)))


def replay_custom(call: Call, encoded: Message) -> list[torch.Tensor | None]:
    """Leaves what it has seen for the referee."""
    has_reference = reference_for(call) is not None
    with unnamed():
        examination = Examination(call, has_reference)
    seen, is_exact, is_compared = examination.seen, False, True
    run: Callable[[Call], Any]
    if call.body is None:
        operator = find_operator(call)
        run = functools.partial(
            run_operator_looking_inside, operator, seen=seen, is_tiny=not has_reference
        )
    elif call.name.startswith(TRITON):
        kernel = find_kernel(call)
        run = functools.partial(launch, kernel)
        abilities = abilities_of(kernel.fn)
        is_exact, is_compared = abilities.is_repeatable, not abilities.scatters
    else:
        run = functools.partial(_run_function, _find_function(call), seen)
    with below_autograd(), _autocasting(call, encoded):
        returned = run(call)
        with unnamed():
            examination.look_at(returned)
            results = call.results(returned)
            if is_compared:
                examination.repeat(run, is_exact)
    current.observation = seen
    return results
