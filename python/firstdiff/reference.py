"""PyTorch's float64 on the CPU, for an operator that firstdiff has no referee for.

The program derives the allowed error from these runs (kernels/referee/by_framework.cpp).
"""

from __future__ import annotations

import re
import warnings

import torch

from firstdiff.calls import Call
from firstdiff.channel import Channel, Message
from firstdiff.errors import error_text
from firstdiff.invoke import CPU, Request, invoke
from firstdiff.tensors import send_values, type_of

# What they give depends on the dtype by definition: through its limits, or how it rounds a bound
# or a coordinate. They are computed in their own dtype, and 16-bit sums in float32.
_NOT_WIDENED = re.compile(r"nan_to_num_?|logit(_|_backward)?|_?upsample_nearest.*")


def _wider(operator: str, dtype: torch.dtype) -> torch.dtype:
    if not _NOT_WIDENED.fullmatch(operator):
        return torch.float64
    return torch.promote_types(dtype, torch.float32) if operator.endswith("backward") else dtype


def _run(request: Request, widen: bool, jitter: float, seed: int) -> list[torch.Tensor | None]:
    generator = torch.Generator().manual_seed(seed)  # The script's own is left alone.

    def changed(tensor: torch.Tensor) -> torch.Tensor:
        dtype = tensor.dtype
        if widen and tensor.is_floating_point():
            dtype = _wider(Call(request.message["call"], {}).operator, dtype)
        copy = torch.empty(tensor.shape, dtype=dtype, device=CPU).copy_(tensor)
        if jitter > 0 and dtype.is_floating_point:
            noise = torch.empty_like(copy).uniform_(-jitter, jitter, generator=generator)
            # Whole numbers are often counts or masks, which no rounding touches.
            copy *= 1 + noise * (copy != copy.round())
        return copy

    call = request.call(lambda _: CPU, changed)
    if widen:
        _widen_dtypes(call)
    return invoke(call)


def _is_scale(call: Call, name: str) -> bool:
    """A gradient scaler's numbers must be float32."""
    return name in ("inv_scale", "grad_scale", "found_inf") or call.operator == "_amp_update_scale_"


def _widen_dtypes(call: Call) -> None:
    for name, value in call.arguments.items():
        if isinstance(value, torch.dtype) and value.is_floating_point:
            call.arguments[name] = torch.float64
        elif (
            isinstance(value, torch.Tensor) and value.is_floating_point() and _is_scale(call, name)
        ):
            call.arguments[name] = value.float()
        elif name == "half_to_float":
            call.arguments[name] = False


def _references(request: Request) -> list[torch.Tensor]:
    """For each output: the result; and for floats, two more from inputs that are slightly off."""
    wanted = request.message["outputs"]
    floats = ["float" in output["view"]["type"]["dtype"] for output in wanted]
    # Widening changes what a comparison means, so other results come from the operands' own dtypes.
    exact = [] if all(floats) else [_run(request, False, 0, 0)]
    jitters = (0, request.message["jitter"], request.message["jitter"]) if any(floats) else ()
    wide = [_run(request, True, jitter, seed) for seed, jitter in enumerate(jitters)]
    references = []
    for output, is_float in zip(wanted, floats):
        for results in wide if is_float else exact:
            result = results[output["result"]]
            if result is None:
                raise ValueError(f"the CPU gives no result {output['result']}")
            references.append(result.double() if is_float else result)
    return references


def answer_with_reference(channel: Channel, message: Message) -> None:
    request = Request(channel, message)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            references = _references(request)
        types = [type_of(reference) for reference in references]
    except Exception as error:
        channel.send({"refusal": error_text(error)})
        return
    channel.send({"results": types})
    for reference in references:
        send_values(channel, reference)
