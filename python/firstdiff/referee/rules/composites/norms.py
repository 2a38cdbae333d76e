"""Normalisations that have no translation, such as an instance norm with running statistics."""

from __future__ import annotations

from typing import Any, Callable

import torch

from firstdiff.referee.core.case import Case, Ruling, judges
from firstdiff.tensors.dtypes import working_dtype


def _affine(y: torch.Tensor, given: dict[str, Any], shaped: Callable[[Any], Any]) -> torch.Tensor:
    y = y if given["weight"] is None else y * shaped(given["weight"])
    return y if given.get("bias") is None else y + shaped(given["bias"])


def _by_channel(x: torch.Tensor) -> Callable[[Any], Any]:
    return lambda values: values.reshape(-1, *[1] * (x.dim() - 2))


def _moments(x: torch.Tensor, axes: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    mean = x.mean(axes, keepdim=True)
    return mean, ((x - mean) ** 2).mean(axes, keepdim=True)


@judges("batch_norm", "instance_norm")
def _channels(case: Case) -> Ruling:
    def formula(given: dict[str, Any]) -> list[torch.Tensor]:
        x, shaped = given["input"], _by_channel(given["input"])
        running = [given["running_mean"], given["running_var"]]
        updated = []
        if given.get("training", given.get("use_input_stats")):
            axes = [0] * (case.operator == "batch_norm") + list(range(2, x.dim()))
            mean, variance = _moments(x, axes)
            count, share = x.numel() // mean.numel(), given["momentum"]
            for old, new in zip(running, (mean, variance * count / (count - 1))):
                if old is not None:
                    updated.append((1 - share) * old + share * new.mean(0).reshape(old.shape))
        else:
            mean, variance = map(shaped, running)
        return [_affine((x - mean) / (variance + given["eps"]).sqrt(), given, shaped), *updated]

    return case.by_formula(formula)


@judges("group_norm")
def _groups(case: Case) -> Ruling:
    def formula(given: dict[str, Any]) -> list[torch.Tensor]:
        x = given["input"]
        groups = x.reshape(len(x), given["num_groups"], -1)
        mean, variance = _moments(groups, [2])
        y = (groups - mean) / (variance + given["eps"]).sqrt()
        return [_affine(y.reshape(x.shape), given, _by_channel(x))]

    return case.by_formula(formula)


@judges("layer_norm", "rms_norm")
def _last_axes(case: Case) -> Ruling:
    epsilon = case.given["eps"]
    if epsilon is None:
        epsilon = torch.finfo(working_dtype(case.results[0].dtype)).eps

    def formula(given: dict[str, Any]) -> list[torch.Tensor]:
        x, axes = given["input"], list(range(-len(given["normalized_shape"]), 0))
        centred = x - x.mean(axes, keepdim=True) if case.operator == "layer_norm" else x
        y = centred / ((centred**2).mean(axes, keepdim=True) + epsilon).sqrt()
        return [_affine(y, given, lambda values: values)]

    return case.by_formula(formula)
