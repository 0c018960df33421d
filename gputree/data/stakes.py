"""Priors and the costs of errors, which CART turns into weights (Breiman et al. 1984)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import look_up, to_host
from gputree.data.target import Target
from gputree.data.weights import Weights

type Floats = NDArray[np.float64]


def by_label(given: Any) -> Any:
    """A pandas series or frame as dicts, whose labels count. Anything else is left alone."""
    if not (hasattr(given, "to_dict") and hasattr(given, "index")):
        return given
    return given.to_dict("index") if given.ndim == 2 else given.to_dict()


def cost_matrix(given: Any, target: Target) -> Floats:
    """`costs[true][predicted]`, flat, or empty if none are given. A dict's other errors cost 1."""
    if given is None or target.classes is None:
        return np.empty(0)
    classes, count = target.classes.tolist(), target.n_classes
    if isinstance(given := by_label(given), Mapping):
        rows = target.by_class("costs", given, [{}] * count)
        given = [
            target.by_class("costs", row, 1.0 * (np.arange(count) != true))
            if isinstance(row, Mapping)
            else row
            for true, row in enumerate(rows)
        ]
    costs = _numbers("costs", given, (count, count))
    if costs.diagonal().any():
        raise ValueError("costs must be 0 on the diagonal: a right answer costs nothing.")
    if count > 1 and not (totals := costs.sum(axis=1)).all():
        raise ValueError(
            f"costs must charge for some error on the class {classes[totals.argmin()]!r}."
        )
    return costs.ravel() if count > 1 else np.empty(0)


def class_factors(weights: Weights, target: Target, priors: Any, costs: Floats) -> Floats:
    """Each class gets its prior's share of the weight, times the sum of its errors' costs."""
    if target.classes is None or (priors is None and not len(costs)):
        return np.empty(0)
    count = target.n_classes
    factors = costs.reshape(count, count).sum(axis=1) if len(costs) else np.ones(count)
    if priors is not None:
        if isinstance(priors := by_label(priors), Mapping):
            priors = target.by_class("priors", priors, [None] * count)
        elif isinstance(priors, str):
            priors = np.ones(count)
        shares, totals = _numbers("priors", priors, (count,)), _class_totals(target, weights)
        if not (shares := shares * (totals > 0)).any():
            raise ValueError("priors must be above 0 for some class that has weight.")
        factors = factors * (shares / shares.sum()) * totals.sum() / np.where(totals, totals, 1)
    return factors


def staked_weights(weights: Weights, target: Target, factors: Floats) -> Weights:
    """Times the `class_factors`, if there are any."""
    if not len(factors):
        return weights
    by_row = look_up(factors, target.values)
    return weights.like(by_row if weights.values is None else by_row * weights.values)


def _class_totals(target: Target, weights: Weights) -> Floats:
    """Exact, so the same in any order."""
    labels = to_host(target.values)
    if weights.values is None or not weights.has_fractions:
        given = None if weights.values is None else to_host(weights.values)
        return np.bincount(labels, given, target.n_classes).astype(float)
    counts = np.bincount(labels, minlength=target.n_classes)
    by_class = np.split(to_host(weights.values)[labels.argsort()], counts.cumsum()[:-1])
    return np.array([math.fsum(own.tolist()) for own in by_class])


def _numbers(name: str, given: Any, shape: tuple[int, ...]) -> Floats:
    try:
        numbers = np.array(given, float)
    except (TypeError, ValueError, OverflowError):
        numbers = np.empty(0)
    if (
        numbers.shape != shape
        or not ((numbers == 0) | (numbers > 1e-100) & (numbers < 1e100)).all()
    ):
        each = "pair of the" if len(shape) == 2 else "of the"
        raise ValueError(
            f"{name} must have 0 or a number from 1e-100 to 1e100 for each {each} {shape[0]} "
            f"classes, in the order of classes_ or in a dict by label, not {given!r}."
        )
    return numbers
