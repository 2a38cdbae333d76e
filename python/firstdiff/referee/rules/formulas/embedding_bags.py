"""Embedding bags and their gradients. Parts of the tables that pass between them are undefined."""

from __future__ import annotations

import functools
import math
from typing import Any, Callable

import torch

from firstdiff.referee.core.case import Case, Ruling, UndecidedError, judges
from firstdiff.referee.rules.common.ties import counting, exactly, nearest_ruling, same

SUM, MEAN, MAX = range(3)


class _Bags:
    """The entries before `end`, without those that are padding."""

    def __init__(self, given: dict[str, Any], count: int, end: int) -> None:
        rows, self.count = given["indices"].long().reshape(-1), count
        if "offsets" in given:
            starts = torch.bincount(given["offsets"][1:count].long(), minlength=len(rows) + 1)
            self.of_entries = starts.cumsum(0)[:end]
        else:
            self.of_entries = given["offset2bag"].long()
        self.entries = counting(end)[rows[:end] != given.get("padding_idx", -1)]
        self.rows, self.bags = rows[self.entries], self.of_entries[self.entries]
        self.sizes = torch.bincount(self.bags, minlength=self.count)

    def total(self, terms: torch.Tensor) -> torch.Tensor:
        """Sums the entries' rows of terms within each bag."""
        return terms.new_zeros([self.count, terms.shape[1]]).index_add_(0, self.bags, terms)

    def reduced(self, given: dict[str, Any]) -> torch.Tensor:
        terms = given["weight"][self.rows].double()
        if given["mode"] == MAX:
            return self._largest(terms)
        if given["per_sample_weights"] is not None:
            terms = terms * given["per_sample_weights"].reshape(-1, 1)[self.entries].double()
        return self.total(terms) / (self.sizes.clamp(min=1)[:, None] if given["mode"] else 1)

    def _largest(self, terms: torch.Tensor) -> torch.Tensor:
        """Ignores NaN. Each pass doubles how far back in its bag an entry has seen."""
        terms, reach = terms.masked_fill(terms != terms, -math.inf), 1
        while reach < self.sizes.max():
            apart = (self.bags[reach:] != self.bags[:-reach])[:, None]
            terms[reach:] = torch.max(terms[reach:], terms[:-reach].masked_fill(apart, -math.inf))
            reach *= 2
        largest, filled = terms.new_zeros([self.count, terms.shape[1]]), self.sizes > 0
        largest[filled] = terms[self.sizes.cumsum(0)[filled] - 1]
        return largest


def _possible_bags(given: dict[str, Any], count: int) -> list[_Bags]:
    """Some kernels end the last bag at the last offset, and others at the last index."""
    offsets, length = given.get("offsets"), given["indices"].numel()
    if offsets is None:
        if ((given["offset2bag"] < 0) | (given["offset2bag"] >= count)).any():
            raise UndecidedError("some of its indices belong to no bag")
        return [_Bags(given, count, length)]
    if offsets[0] != 0 or offsets[-1] > length or (offsets[1:] < offsets[:-1]).any():
        raise UndecidedError("its offsets do not divide its indices into bags")
    ends = {length, int(offsets[-1]) if len(offsets) > count else length}
    return [_Bags(given, count, end) for end in sorted(ends)]


def _by_best_bags(case: Case, count: int, rule: Callable[[Case, _Bags], Ruling]) -> Ruling:
    rulings = [rule(case, bags) for bags in _possible_bags(case.given, count)]
    return nearest_ruling(case, rulings)


def _beginning_with(known: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    """Overlays the known values on the start of the result, whose rest is undefined."""
    return torch.cat([known[: len(result)], result[len(known) :].long()])


def _maxima(
    case: Case, bags: _Bags, output: torch.Tensor, indices: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    terms = case.given["weight"][bags.rows].double()
    # Whether a NaN wins depends on where in its bag it stands.
    has_nan = bags.total((terms != terms).long())
    is_nan = (has_nan > 0) & ((output != output) | (has_nan == bags.sizes[:, None]))
    largest = bags.reduced(case.given).masked_fill(is_nan, math.nan)
    if indices.shape != largest.shape:
        return largest, indices
    found, rows = indices.long(), bags.rows[:, None].expand(terms.shape)
    wins = same(terms, largest[bags.bags])
    entries, columns = wins.nonzero(as_tuple=True)
    right = found.clone()  # An empty bag's index is undefined.
    right[bags.bags[entries], columns] = bags.rows[entries]
    ties = bags.total((wins & (rows == found[bags.bags])).long()) > 0
    return largest, torch.where(ties, found, right)


def _any_results(case: Case) -> Ruling:
    return {at: exactly(it, it) for at, it in enumerate(case.results)}


def _forward(case: Case, bags: _Bags) -> Ruling:
    output, of_entries, sizes, indices = case.results
    ruling, mode = _any_results(case), case.given["mode"]
    if mode == MAX:
        largest, right = _maxima(case, bags, output, indices)
        ruling[0] = exactly(largest, output)
        ruling[3] = exactly(right, indices, "any row of the bag with an equal value is right")
    else:
        ruling[0] = case.by_formula(lambda given: [bags.reduced(given)])[0]
    if case.operator == "_embedding_bag":  # No gradient reads the forward-only tables.
        ruling[1] = exactly(_beginning_with(bags.of_entries, of_entries), of_entries)
        if mode != SUM:
            ruling[2] = exactly(_beginning_with(bags.sizes, sizes), sizes)
    return ruling


@judges("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(case: Case) -> Ruling:
    output = case.results[0]
    return _by_best_bags(case, len(output), _forward) if output.numel() else _any_results(case)


def _gradient_of_maxima(bags: _Bags, given: dict[str, Any]) -> list[torch.Tensor]:
    filled = bags.sizes > 0
    sums = given["grad"].new_zeros([given["num_weights"], given["grad"].shape[1]])
    return [sums.scatter_add_(0, given["maximum_indices"][filled].long(), given["grad"][filled])]


def _gradient_of_sums(bags: _Bags, given: dict[str, Any]) -> list[torch.Tensor]:
    terms = given["grad"][bags.bags]
    if given["per_sample_weights"] is not None:
        terms = terms * given["per_sample_weights"].reshape(-1, 1)[bags.entries]
    if given["mode"] == MEAN:
        terms = terms / bags.sizes[bags.bags, None]
    if given["scale_grad_by_freq"]:
        _, kinds, uses = torch.unique(bags.rows, return_inverse=True, return_counts=True)
        terms = terms / uses[kinds, None]
    return [terms.new_zeros([given["num_weights"], terms.shape[1]]).index_add_(0, bags.rows, terms)]


def _gradient_of_sample_weights(bags: _Bags, given: dict[str, Any]) -> list[torch.Tensor]:
    products = (given["grad"][bags.bags] * given["weight"][bags.rows]).sum(1)
    return [products.new_zeros([given["indices"].numel()]).index_add_(0, bags.entries, products)]


def _backward(case: Case, bags: _Bags) -> Ruling:
    formula = _gradient_of_maxima if case.given["mode"] == MAX else _gradient_of_sums
    if "per_sample_weights" in case.operator:
        formula = _gradient_of_sample_weights
    return case.by_formula(functools.partial(formula, bags))


@judges(
    "_embedding_bag_backward",
    "_embedding_bag_dense_backward",
    "_embedding_bag_per_sample_weights_backward",
)
def _gradient(case: Case) -> Ruling:
    weights = case.given["grad"]
    return _by_best_bags(case, len(weights), _backward) if weights.numel() else {}
