"""Grow a tree a level at a time, for as long as its nodes are open."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gputree.backends.draft import Draft, join_forks, spread_forks, take_forks
from gputree.backends.frontier import Stepper
from gputree.kernels.layout import GAIN_SLACK, Forks
from gputree.model.branching import Census

type Flags = NDArray[np.bool_]


def grow_draft(
    stepper: Stepper,
    max_depth: int,
    is_open: Callable[[Census], Flags],
    max_leaves: int | None = None,
) -> Draft:
    """Its nodes are in the order of their levels.

    Given `max_leaves`, it leaves out splits that growth by the highest gain could not reach.
    """
    bottlenecks, best = np.full(1, np.inf), np.empty(0)  # the least gains on the way to nodes
    frontier, rule, censuses = stepper.root, stepper.rule, []
    levels: list[Forks] = []
    least_credit = rule.min_gain / 2.0**rule.target_exponent / 2.0**rule.target_exponent
    while len(frontier.nodes):
        censuses.append(census := stepper.census(frontier))
        is_mixed = census.counts > 1 if rule.n_classes else census.rows > 1
        opened = np.flatnonzero(is_mixed & is_open(census) & (len(levels) < max_depth))
        frontier, forks = stepper.choose(frontier, opened)
        is_enough = forks.tests["credit"] * GAIN_SLACK >= least_credit
        split = np.flatnonzero((forks.nodes["n_children"] > 0) & is_enough)
        if max_leaves:
            bottlenecks = np.minimum(bottlenecks[opened[split]], forks.tests["credit"][split])
            best = np.sort(np.append(best, bottlenecks))[1 - max_leaves :]
            is_reached = bottlenecks >= best.min(initial=np.inf)
            split, bottlenecks = split[is_reached], bottlenecks[is_reached].repeat(2)
        frontier, forks = frontier.take(split), take_forks(forks, split)
        if len(split):
            frontier, forks = stepper.deal(frontier, forks)
        levels.append(spread_forks(forks, opened[split], len(census.rows)))
    forks = join_forks(levels)
    children = np.arange(1, len(forks.nodes), dtype=np.int32)
    return Draft(replace(forks, children=children), Census.joined(censuses))
