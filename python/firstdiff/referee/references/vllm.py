"""vLLM's operators. Its builds for GPUs and for CPUs have two names for an output."""

from __future__ import annotations

from torch import Tensor

from firstdiff.referee.references.formulas import inverse_rms, rotate, silu
from firstdiff.referee.references.shipped import require, ships


def _put(values: Tensor, *outputs: Tensor | None) -> None:
    given = [it for it in outputs if it is not None]
    require(len(given) == 1 and given[0].numel() == values.numel(), "an output of another size")
    given[0].copy_(values.reshape(given[0].shape))


def _normalised(x: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    require(weight is None or weight.shape == x.shape[-1:], "a weight of that shape")
    return x * inverse_rms(x, epsilon) * (1 if weight is None else weight)


@ships("_C::rms_norm")
def _rms_norm(
    input: Tensor,
    weight: Tensor | None,
    epsilon: float,
    out: Tensor | None = None,
    result: Tensor | None = None,
) -> None:
    _put(_normalised(input, weight, epsilon), out, result)


@ships("_C::fused_add_rms_norm")
def _add_and_rms_norm(
    input: Tensor, residual: Tensor, weight: Tensor | None, epsilon: float
) -> None:
    residual += input
    input.copy_(_normalised(residual, weight, epsilon))


@ships("_C::silu_and_mul")
def _silu_and_mul(input: Tensor, out: Tensor | None = None, result: Tensor | None = None) -> None:
    gate, up = input.chunk(2, -1)
    _put(silu(gate) * up, out, result)


@ships("_C::mul_and_silu")
def _mul_and_silu(input: Tensor, out: Tensor | None = None, result: Tensor | None = None) -> None:
    up, gate = input.chunk(2, -1)
    _put(silu(gate) * up, out, result)


@ships("_C::rotary_embedding")
def _rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool,
) -> None:
    cosine, sine = cos_sin_cache[positions].unsqueeze(-2).chunk(2, -1)
    for tensor in (query, key):
        if tensor is not None:
            turned = tensor.view(*positions.shape, -1, head_size)[..., : cos_sin_cache.shape[1]]
            first, second = (
                turned.chunk(2, -1) if is_neox else (turned[..., ::2], turned[..., 1::2])
            )
            rotate(first, second, cosine, sine)
