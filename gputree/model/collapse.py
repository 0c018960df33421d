"""Make a smaller tree by turning subtrees into leaves."""

from dataclasses import replace
from typing import Any

import numpy as np

from gputree.model.tree import UNDEFINED, Ints, Tree, owners_of, starts_of


def keep_splits(tree: Tree, splits: Ints) -> Tree:
    """The tree with these splits alone. They must include all of their ancestors."""
    is_split = np.zeros(tree.node_count, bool)
    is_split[splits] = True
    is_kept = is_split[tree.parents]
    is_kept[0] = True
    numbers = np.cumsum(is_kept) - 1  # in pre-order, also that of a dropped node's new leaf
    still_splits = is_split[is_kept]

    width = max(tree.n_labels, 1)
    keys = numbers[owners_of(tree.tally_starts)] * width + tree.tally_labels
    merged, firsts, into = np.unique(keys, return_index=True, return_inverse=True)
    weights: Any = np.bincount(into, tree.tally_weights)
    means, variances = tree.tally_means, tree.tally_variances
    if not tree.n_labels:
        shares, unit = tree.tally_weights / weights[into], tree.target_unit
        offsets = means / unit - means[firsts][into] / unit
        shifts = np.bincount(into, shares * offsets)
        spreads = shares * (variances + (offsets - shifts[into]) ** 2)
        variances = np.bincount(into, spreads).astype(float)
        means = means[firsts] + shifts * unit

    return replace(
        tree,
        depth=tree.depth[is_kept],
        n_node_samples=tree.n_node_samples[is_kept],
        child_starts=starts_of(np.diff(tree.child_starts)[is_kept] * still_splits),
        children=numbers[tree.children[is_split[owners_of(tree.child_starts)]]].astype(np.int32),
        feature=np.where(still_splits, tree.feature[is_kept], UNDEFINED),
        threshold=np.where(still_splits, tree.threshold[is_kept], UNDEFINED),
        margin=np.where(still_splits, tree.margin[is_kept], 0),
        missing_child=tree.missing_child[is_kept] * still_splits,
        saw_missing=tree.saw_missing[is_kept] & still_splits,
        level_starts=starts_of(np.diff(tree.level_starts)[is_kept] * still_splits),
        levels=tree.levels[is_split[owners_of(tree.level_starts)]],
        gain=tree.gain[is_kept] * still_splits,
        tally_starts=starts_of(np.bincount(merged // width, minlength=len(still_splits))),
        tally_labels=(merged % width).astype(np.int32),
        tally_weights=weights,
        tally_means=means,
        tally_variances=variances,
    )
