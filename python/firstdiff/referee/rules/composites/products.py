"""Convolutions and attention that have no translation: complex ones, or with unusual axes."""

from __future__ import annotations

import math
from typing import Any

import torch

from firstdiff.calls.composites import convolution_geometry
from firstdiff.referee.core.case import Case, Ruling, judges


def _convolved(given: dict[str, Any]) -> list[torch.Tensor]:
    x, weight, geometry = given["input"], given["weight"], convolution_geometry(given)
    rank, is_transposed = weight.dim() - 2, "output_padding" in geometry
    begins, ends = geometry["pads"][:rank], geometry["pads"][rank:]
    x = x.reshape(-1, *x.shape[-rank - 1 :])
    surplus = [it for begin, end in zip(begins, ends) for it in (end - begin, 0)]
    y = torch.convolution(
        torch.constant_pad_nd(x, surplus[::-1]),
        weight,
        given["bias"],
        geometry["strides"],
        begins,
        geometry["dilations"],
        is_transposed,
        geometry.get("output_padding", [0] * rank),
        geometry["groups"],
    )
    return [y]


@judges(*[f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)])
def _convolution(case: Case) -> Ruling:
    def by_parts(given: dict[str, Any]) -> list[torch.Tensor]:
        def part(x: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> torch.Tensor:
            return _convolved({**given, "input": x, "weight": weight, "bias": bias})[0]

        x, weight, bias = given["input"], given["weight"], given["bias"]
        real, imaginary = (None, None) if bias is None else (bias.real, bias.imag)
        return [
            torch.complex(
                part(x.real, weight.real, real) - part(x.imag, weight.imag),
                part(x.real, weight.imag, imaginary) + part(x.imag, weight.real),
            )
        ]

    return case.by_formula(by_parts if case.given["input"].is_complex() else _convolved)


def _attended(given: dict[str, Any]) -> list[torch.Tensor]:
    q, k, v, mask = given["query"], given["key"], given["value"], given["attn_mask"]
    if given.get("enable_gqa"):
        k, v = (it.repeat_interleave(q.shape[-3] // it.shape[-3], -3) for it in (k, v))
    scale = q.shape[-1] ** -0.5 if given.get("scale") is None else given["scale"]
    scores = q @ k.transpose(-2, -1) * scale
    if given["is_causal"]:
        is_hidden = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1)
        scores = scores.masked_fill(is_hidden, -math.inf)
    if mask is not None and mask.dtype == torch.bool:
        scores = scores.masked_fill(~mask, -math.inf)
    elif mask is not None:
        # A huge mask swallows the score in float32, and then all hidden keys weigh the same.
        scores = torch.where(mask.abs() < 2**23, scores + mask, mask)
    sees_nothing = (scores == -math.inf).all(-1, keepdim=True)
    return [scores.softmax(-1).masked_fill(sees_nothing, 0) @ v]


@judges("scaled_dot_product_attention")
def _attention(case: Case) -> Ruling:
    return case.by_formula(_attended)
