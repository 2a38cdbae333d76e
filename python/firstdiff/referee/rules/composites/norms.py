"""Normalisations that have no translation, such as an instance norm with running statistics."""

from __future__ import annotations

from typing import Any, Callable

import torch

from firstdiff.referee.core.case import Case, Ruling, judges
from firstdiff.referee.core.runs import finite_size
from firstdiff.tensors.dtypes import working_dtype

_STATISTIC_STEPS = 4  # The most roundings that a statistic goes through. A mean has only one in y.


def _affine(y: torch.Tensor, given: dict[str, Any], shaped: Callable[[Any], Any]) -> torch.Tensor:
    y = y if given["weight"] is None else y * shaped(given["weight"])
    return y if given.get("bias") is None else y + shaped(given["bias"])


def _by_channel(x: torch.Tensor) -> Callable[[Any], Any]:
    return lambda values: values.reshape(-1, *[1] * (x.dim() - 2))


def _moments(x: torch.Tensor, axes: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    mean = x.mean(axes, keepdim=True)
    return mean, ((x - mean) ** 2).mean(axes, keepdim=True)


def _by_statistics(given: dict[str, Any]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Each result of a batch or instance norm, with the sum of its terms' sizes."""
    x, shaped = given["input"], _by_channel(given["input"])
    running = [given["running_mean"], given["running_var"]]
    updated = []
    if given.get("training", given.get("use_input_stats")):
        mean, variance = _moments(x, [0] * ("training" in given) + list(range(2, x.dim())))
        count, share = x.numel() // mean.numel(), given["momentum"]
        for old, new in zip(running, (mean, variance * count / (count - 1))):
            if old is not None:
                kept, added = (1 - share) * old, share * new.reshape(-1, len(old))
                updated.append((kept + added.mean(0), kept.abs() + added.abs().mean(0)))
    else:
        mean, variance = map(shaped, running)
    gain = _affine((variance + given["eps"]) ** -0.5, {"weight": given["weight"]}, shaped)
    y = _affine((x - mean) * gain, {"weight": None, "bias": given["bias"]}, shaped)
    return [(y, gain.abs() * ((x - mean).abs() + mean.abs() / _STATISTIC_STEPS)), *updated]


@judges("batch_norm", "instance_norm")
def _channels(case: Case) -> Ruling:
    """16-bit statistics are rounded as a whole, which varying single operands does not show."""
    ruling = case.by_formula(lambda given: [value for value, _ in _by_statistics(given)])
    share = _STATISTIC_STEPS * case.roundoff
    sizes = [finite_size(size.detach()) for _, size in _by_statistics(case.wide)]
    return {i: it._replace(slack=it.slack + share * sizes[i]) for i, it in ruling.items()}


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
