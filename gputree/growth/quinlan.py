"""Grow the trees of ID3 (Quinlan 1986), C4.5 (1993, 1996) and C5.0."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gputree.backends.draft import Draft
from gputree.backends.frontier import Stepper
from gputree.backends.protocol import Site
from gputree.data.problem import Problem
from gputree.growth.cart import cart_rule
from gputree.growth.settings import Settings
from gputree.growth.stepwise import grow_draft
from gputree.kernels.cpu.columns import Lowering, find_greatest
from gputree.kernels.cpu.method import Method
from gputree.kernels.layout import LEAST_MARGIN, MOST_MARGIN, Bags, Bins, Reading, Rule
from gputree.model.lists import Floats

_AVERAGE_SLACK, _LEAST_RATIO = 1e-3, 1e-6
_SIDE_SHARE = 0.1  # of the node's weight over the number of classes
_AVERAGED_LEVELS = 0.3  # a column with more for each case is left out of the average gain
_AMPLE_CASES = 500  # for each class. By twice as many, C5.0's floor on gains has changed wholly
_ROUNDING = 2.0**-36


@dataclass(frozen=True)
class Recipe:
    """What sets one of Quinlan's trees apart from the others."""

    prices: Floats  # as in `Method`
    min_cases: float
    confidence: float | None
    is_id3: bool = False
    is_c50: bool = False
    groups_levels: bool = False
    prunes_globally: bool = False
    makes_rules: bool = False
    most_nodes: int | None = None


def values_per_bin(bins: Bins, n_rows: int) -> Floats:
    """As in `Method`."""
    binnings = bins.binnings
    return np.where(
        binnings["is_discrete"], 1.0, (n_rows / binnings["n_bins"].clip(min=1)).clip(min=1)
    )


def quinlan_stepper(
    site: Site, problem: Problem, settings: Settings, recipe: Recipe, bag: Bags
) -> Stepper:
    """Weights become fractions only where some value is missing, since counts are quicker."""
    bins, weights = site.backend.on_host()[0], problem.weights
    rule: Rule = cart_rule(problem, settings, is_sampled=len(bag.bounds) > 0)
    rule = replace(rule, skips_missing=site.has_missing)
    if site.has_missing:
        rule = replace(rule, has_weights=True, has_fractions=True)
    n_levels = bins.binnings["n_bins"] * bins.binnings["is_categorical"]
    is_averaged = n_levels < _AVERAGED_LEVELS * problem.n_cases
    is_averaged |= not (is_averaged & (recipe.prices < math.inf)).any()
    method = Method(
        recipe.prices,
        is_averaged.astype(np.uint8),
        values_per_bin(bins, weights.n_active),
        tie_slack=_ROUNDING,
        is_multiway=True,
        groups_levels=recipe.groups_levels,
        case=problem.case_weight,
        min_cases=float(recipe.min_cases),
    )
    if not recipe.is_id3:
        method = replace(
            method,
            by_ratio=True,
            charges=True,
            side_share=_SIDE_SHARE / rule.n_classes,
            average_slack=_AVERAGE_SLACK,
            least_score=_LEAST_RATIO,
            tie_slack=_LEAST_RATIO,
        )
    if recipe.is_c50:
        naming_share = min(max(problem.n_cases / rule.n_classes / _AMPLE_CASES - 1, 0.0), 1.0)
        method = replace(method, spares_gaps=True, naming_share=naming_share)
    return Stepper(site, problem, rule, method, bag, divides=True)


def grow_quinlan(stepper: Stepper, max_depth: int) -> Draft:
    """An ordered draft."""
    least = 2 * stepper.method.min_cases * stepper.method.case * (1 - _ROUNDING)
    return grow_draft(stepper, max_depth, lambda census: census.totals() >= least).ordered()


def snap_thresholds(draft: Draft, stepper: Stepper) -> None:
    """Lower each threshold to a value of the training data, as C4.5 does."""
    tests, bins, root = draft.forks.tests, stepper.bins, stepper.root.entries
    compared = np.flatnonzero(tests["count"] == 0)
    compared = compared[tests["column"][compared].argsort(kind="stable")]
    columns, firsts = np.unique(tests["column"][compared], return_index=True)

    def snap(_: int, place: int) -> None:
        binning, own = bins.binnings[columns[place]], groups[place]
        values = bins.edges[binning["offset"] :][: binning["n_bins"]]
        thresholds = tests["threshold"][own]
        if not binning["is_discrete"]:
            ends = np.append(np.unique(thresholds), np.inf)
            values, column = np.full(len(ends), -np.inf), bins.columns[columns[[place]]]
            find_greatest(Lowering(Reading(column, root.rows[: len(root.marks)], ends), values))
            values = np.maximum.accumulate(values)
        places = values.searchsorted(thresholds, "right") - 1
        tests["threshold"][own] = values[places]
        if binning["is_discrete"]:
            with np.errstate(all="ignore"):
                gaps = np.diff(values, append=values[-1])[places]
            tests["margin"][own] = 0 - np.where(
                (gaps > LEAST_MARGIN) & (gaps < MOST_MARGIN), gaps, 0
            )

    groups, tests["margin"] = np.split(compared, firsts[1:]), 0
    stepper.threads.map(snap, range(len(columns)))
