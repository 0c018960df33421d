"""Prune a draft as C4.5 and C5.0 do: by the errors that each node is estimated to make."""

import math
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from gputree.backends.cpu.memory import unbacked
from gputree.backends.draft import Draft, packed
from gputree.backends.frontier import Stepper
from gputree.backends.protocol import Records
from gputree.kernels.cpu import raising
from gputree.kernels.cpu.dealing import Dealing
from gputree.kernels.layout import Forks
from gputree.model.branching import Census
from gputree.model.lists import Ints, last_descendants, owners_of, spread_ranges, starts_of
from gputree.pruning.sequence import SLACK, price_nodes

EXACT_ENTRIES = 2048
_LEAST_SAVING = 1e-3  # in cases
_LONG_ROWS = 1 << 18


def pessimism(confidence: float, case: float) -> raising.Pessimism:
    """Rounded, since libraries differ in the last place."""
    figures = math.log(confidence), -NormalDist().inv_cdf(confidence)
    return raising.Pessimism(case, *(round(figure, 12) for figure in figures))


def collapsed(draft: Draft, case: float) -> Draft:
    """An ordered draft without the subtrees that save no training error."""
    savings = draft.savings(draft.census.errors())
    savings *= savings > _LEAST_SAVING * case
    return draft.ordered(_prices(draft, savings) > 0)


def pruned_globally(draft: Draft, case: float) -> Draft:
    """Cut the weakest links that fit, while the training errors rise by one standard error."""
    errors, n_children = draft.census.errors(), draft.forks.nodes["n_children"]
    wrong = float(errors[n_children == 0].sum())
    spare = math.sqrt(case * wrong * (1 - wrong / draft.census.totals()[0]))
    prices = _prices(draft, savings := draft.savings(errors))
    steps, places = np.unique(prices, return_inverse=True)
    n_cut = np.count_nonzero(np.bincount(places, savings).cumsum() <= spare)
    # The next link of the sequence may hold too much, where a smaller one still fits.
    is_split, ends = prices > steps[n_cut - 1], last_descendants(draft.parents) + 1
    spare -= savings[~is_split].sum()
    while True:
        totals = (np.append(0, (own * is_split).cumsum()) for own in (savings, n_children - 1))
        costs, n_added = (total[ends] - total[:-1] for total in totals)
        if len(fitting := np.flatnonzero(is_split & (costs <= spare))) == 0:
            break
        rates = costs[fitting] / n_added[fitting]
        weakest, is_cut = fitting[rates <= rates.min() * SLACK], np.zeros(len(ends), bool)
        is_cut[spread_ranges(weakest, ends[weakest] - weakest)] = True
        spare -= savings[is_cut & is_split].sum()
        if spare < 0:
            break
        is_split &= ~is_cut
    return draft.ordered(is_split)


def within_size(draft: Draft, n_nodes: int) -> Draft:
    """Cut the weakest links until at most so many nodes are left."""
    if len(draft.parents) <= n_nodes:
        return draft
    prices = _prices(draft, draft.savings(draft.census.errors()))
    return draft.ordered(prices > np.sort(prices[draft.parents[1:]])[-n_nodes])


def _prices(draft: Draft, savings: Records) -> Records:
    return price_nodes(draft.parents, savings, (draft.forks.nodes["n_children"] - 1).clip(min=0))


def pruned_by_errors(
    draft: Draft, stepper: Stepper, confidence: float, least_share: float
) -> Draft:
    """`least_share` of a node's weight is what a branch must have to be raised."""
    room, is_long = 3, len(stepper.root.entries.marks) > _LONG_ROWS
    while True:
        tree = _lay_out(
            draft, stepper, room, pessimism(confidence, stepper.method.case), least_share
        )
        stepper.threads.map(lambda _, own: raising.prune_errors(own), [tree], is_long)
        if not tree.used[raising.IS_FULL]:
            break
        room *= 4
    states = tree.states[: tree.used[raising.NODES]]
    counts = states["n_tallies"].copy()
    places = spread_ranges(states["first_tally"], counts)
    census = Census(states["n_rows"], counts, tree.tally_labels[places], tree.tally_weights[places])
    census = census.merged(np.arange(len(states)), len(states))  # which sorts the classes
    pruned = Draft(replace(tree.forks, nodes=tree.forks.nodes[: len(states)]), census).ordered()
    return regrouped(pruned, np.where(pruned.census.counts > 0, np.arange(len(pruned.parents)), -1))


def _lay_out(
    draft: Draft, stepper: Stepper, room: int, doubt: raising.Pessimism, least_share: float
) -> raising.Raising:
    forks, root, n_classes = draft.forks, stepper.root.entries, stepper.rule.n_classes
    n_rows, n_nodes = len(root.marks), room * len(forks.nodes)

    def longer(values: Records, count: int) -> Records:
        wide = unbacked(count, values.dtype)
        wide[: len(values)] = values
        return wide

    n_entries = (8 if stepper.rule.skips_missing else 1) * room * n_rows + len(root.rows)
    weights = longer(root.weights, n_entries * (len(root.weights) > 0))
    entries = replace(root, rows=longer(root.rows, n_entries), weights=weights)
    lists: dict[str, Any] = {
        name: longer(getattr(forks, name), room * (len(getattr(forks, name)) + n_rows))
        for name in ("children", "values", "places")
    }
    nodes, states = np.zeros(n_nodes, forks.nodes.dtype), np.zeros(n_nodes, raising.STATE)
    nodes[: len(forks.nodes)] = forks.nodes
    states["stop"][0] = states["top"][0] = n_rows
    states["parent"][0], n_tallies = -1, room * len(draft.census.labels)
    by_branch = np.empty(n_nodes), np.empty(n_nodes, np.int64)
    marks = unbacked(n_entries, np.int32)
    return raising.Raising(
        replace(forks, nodes=nodes, tests=forks.tests.copy(), **lists),
        Dealing(stepper.bins, entries, marks, *by_branch, stepper.grain, stepper.is_coarse),
        doubt,
        states,
        np.empty(n_tallies, np.int32),
        np.empty(n_tallies),
        used=np.array([len(forks.nodes), len(forks.children), len(forks.values), 0, 0], np.int64),
        sums=np.zeros(n_classes),
        present=np.empty(n_classes + 1, np.int32),
        table=stepper.desks[0].scratch.level_groups,
        stack=np.empty(4 * n_nodes + 4, np.int64),
        least_share=least_share,
        exact_entries=EXACT_ENTRIES * stepper.rule.skips_missing,  # or newcomers change no fraction
        cancelled=stepper.threads.cancelled,
    )


def merged_leaves(draft: Draft, n_classes: int) -> Draft:
    """Sibling leaves of one class become one."""
    nodes, heirs = draft.forks.nodes, np.arange(len(draft.parents))
    leaves = np.flatnonzero(nodes["n_children"] == 0)
    keys = nodes["parent"][leaves].astype(np.int64) * n_classes + draft.census.heaviest()[leaves]
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    heirs[leaves] = leaves[firsts][groups]
    return regrouped(draft, heirs)


def regrouped(draft: Draft, heirs: Ints) -> Draft:
    """An ordered tree in which each node's branch leads to a sibling instead, or at -1 nowhere.

    The branches of a test on categories are put in the order of their first categories.
    """
    forks, census, count = draft.forks, draft.census, len(heirs)
    nodes, tests, parents = forks.nodes.copy(), forks.tests.copy(), draft.parents
    owners = np.flatnonzero(nodes["n_children"]).repeat(tests["count"])
    ends = heirs[forks.children[nodes["first_child"][owners] + forks.places]]
    is_kept, ranks = ends >= 0, np.arange(count)
    tests["count"] = np.bincount(owners_of(tests["count"])[is_kept], minlength=len(tests))
    listed, firsts = np.unique(ends[is_kept], return_index=True)
    ranks[listed], children = firsts, 1 + np.flatnonzero(heirs[1:] == np.arange(1, count))
    children = children[np.lexsort((ranks[children], parents[children]))].astype(np.int32)
    nodes["n_children"] = np.bincount(parents[children], minlength=count)
    ranks[children] = np.arange(len(children)) - starts_of(nodes["n_children"])[parents[children]]
    lists = children, tests, forks.values[is_kept], ranks[ends[is_kept]].astype(np.int32)
    merged = Draft(
        packed(Forks(nodes, *lists, forks.divides)), census.merged(heirs.clip(min=0), count)
    )
    return merged.ordered(nodes["n_children"] > 1)
