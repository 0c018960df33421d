"""Read trees off a table on the card, so that only their own fields cross the bus."""

from itertools import pairwise
from typing import Any

import cupy
import numpy as np

from gputree.backends.cuda.launch import launch, launch_threads, limits
from gputree.backends.cuda.memory import Vector, carve, empty
from gputree.backends.cuda.transfer import fetch
from gputree.backends.listing import list_levels, split_lengths
from gputree.backends.protocol import Grove
from gputree.backends.threads import Threads
from gputree.kernels.cuda.workspace import Ranks, Shortlist
from gputree.kernels.layout import NODE, Fit, Listing, Splits, Table, Tallies
from gputree.model.lists import starts_of
from gputree.model.tree import label_type

_TALLY_THREADS = 256


def read_grove(fit: Fit, table: Table, ends: list[int], n_levels: int, threads: Threads) -> Grove:
    """`ends` are those of the roots and of each round's children."""
    n_trees, n_nodes, rounds = ends[0], ends[-1], list(pairwise([0, *ends]))
    ranks = Ranks(**carve(Ranks, **dict.fromkeys(Ranks.item_types(), n_nodes)))
    for first, last in reversed(rounds):
        launch_threads("count_leaves", last - first, table, ranks, first, last)
    leaf_starts = starts_of(ranks.n_leaves.part(0, n_trees).get())
    n_leaves, firsts = int(leaf_starts[-1]), leaf_starts[:-1].astype(np.int32)
    ranks.leaves_before.array.fill(-1)
    ranks.leaves_before.part(0, n_trees).set(firsts)
    ranks.splits_before.part(0, n_trees).set(firsts - np.arange(n_trees, dtype=np.int32))
    listing = Listing(**carve(Listing, splits=n_leaves - n_trees, leaves=n_leaves))
    found = carve(Splits, **split_lengths(n_leaves - n_trees, n_trees))
    splits = Splits(**found)
    for first, last in rounds:
        launch_threads("list_nodes", last - first, table, ranks, listing, splits, first, last)

    tallied, tally_starts = _tally(fit, table, listing.leaves)
    fields = fetch(found | tallied, threads)
    listed = np.empty(0, NODE)
    if n_levels:
        places = listing.splits.array[np.isnan(splits.split_thresholds.array)]
        listed = table.nodes.memory.reshape(-1, NODE.itemsize).take(places, axis=0).get().view(NODE)
    fields |= list_levels(listed.ravel(), table.levels.part(0, n_levels).get())
    n_tallies = np.diff(tally_starts.take(cupy.asarray(leaf_starts)).get())
    return Grove(fields, np.diff(leaf_starts) - 1, n_tallies)


def _tally(fit: Fit, table: Table, leaves: Vector) -> tuple[dict[str, Any], Any]:
    """The fields of the leaves and their tallies, and where each leaf's tallies start."""
    n_leaves, n_classes = len(leaves), fit.rule.n_classes
    counts, rows = cupy.zeros(n_leaves + 1, np.int64), empty(n_leaves, np.int32)
    shortlist = Shortlist(empty(n_leaves, np.int32), cupy.zeros(1, np.int32))

    def tally(starts: Any, count: int) -> Tallies:
        n_means = 0 if n_classes else count
        arrays = carve(Tallies, labels=count, weights=count, means=n_means, variances=n_means)
        tallies = Tallies(leaves, starts, rows, **arrays)
        launch_threads("tally_leaves", n_leaves, fit, table, tallies, shortlist)
        return tallies

    tally(counts, 0)
    starts, small = cupy.cumsum(counts), label_type(n_classes)
    tallies = tally(starts, int(starts[-1]))
    grid = (min(n_leaves, 4 * limits().n_processors),)
    launch("tally_long_leaves", grid, _TALLY_THREADS, fit, table, tallies, shortlist)
    return {
        "leaf_rows": rows,
        "tally_counts": counts[1:].astype(small),
        "tally_labels": tallies.labels.array.astype(small),
        "tally_weights": tallies.weights,
        "tally_means": tallies.means,
        "tally_variances": tallies.variances,
    }, starts
