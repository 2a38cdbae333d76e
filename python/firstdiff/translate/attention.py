"""Fused attention without dropout, and its gradients."""

from __future__ import annotations

from typing import Any

import torch

from firstdiff.calls.call import Call
from firstdiff.translate.arguments import leading, optional, require
from firstdiff.translate.registry import Results, Translation, gradients, translates

_FLASH = "_scaled_dot_product_flash_attention"
_KERNELS = [
    _FLASH,
    f"{_FLASH}_for_cpu",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_cudnn_attention",
]


def _attributes(call: Call) -> dict[str, Any]:
    given = call.arguments
    require(given["dropout_p"] == 0 and "q_descale" not in given and given["query"].dim() == 4)
    attributes: dict[str, Any] = {"causal": given["is_causal"]}
    if given.get("scale") is not None:
        attributes["scale"] = float(given["scale"])
    # FlashAttention aligns the last query with the last key. The others align the first ones.
    if given["is_causal"] and call.operator in (_FLASH, f"{_FLASH}_backward"):
        require(given["query"].is_cuda)
        attributes["causal_offset"] = given["key"].shape[2] - given["query"].shape[2]
    return attributes


def _mask(call: Call) -> torch.Tensor | None:
    mask = optional(call.arguments.get("attn_bias", call.arguments.get("attn_mask")))
    # cuDNN takes the first of three axes for the batch, where broadcasting takes it for the heads.
    require(mask is None or (mask.dim() != 3 and mask.is_floating_point()))
    return mask


def _per_query(logsumexp: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    """Removes cuDNN's extra axis, and the memory-efficient kernel's padding of the queries."""
    if logsumexp.dim() == 4:
        logsumexp = logsumexp.squeeze(3)
    return logsumexp.narrow(2, 0, query.shape[2])


@translates(*_KERNELS)
def _attention(call: Call, results: Results) -> Translation:
    q, k, v = leading(call, 3)
    outputs = [results[0]]
    if call.arguments.get("compute_log_sumexp", True):
        outputs.append(_per_query(results[1], q))
    attributes = {**_attributes(call), "logsumexp": len(outputs) > 1}
    return Translation("attention", [q, k, v, _mask(call)], outputs, attributes, ["y", "logsumexp"])


@translates(*[f"{kernel}_backward" for kernel in _KERNELS])
def _attention_backward(call: Call, results: Results) -> Translation:
    given = call.arguments
    logsumexp = _per_query(given["logsumexp"], given["query"])
    inputs = [*leading(call, 4), given["out"], logsumexp, _mask(call)]
    flags = given.get("grad_input_mask", [True, True, True, False])
    wanted = dict(zip(("dq", "dk", "dv", "dmask"), flags))
    return gradients("attention_backward", inputs, [*results, None], wanted, _attributes(call))
