"""Make a smaller tree by turning subtrees into leaves."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from gputree.model.tree import Ints, Tree, label_type


def keep_splits(tree: Tree, splits: Ints) -> Tree:
    """The tree with these splits alone. They must include all of their ancestors."""
    is_split = np.zeros(tree.node_count, bool)
    is_split[splits] = True
    is_kept = is_split[tree.parents]
    is_kept[0] = True
    numbers = np.cumsum(is_kept) - 1  # in pre-order, also that of a dropped node's new leaf
    still_splits, by_split = is_split[is_kept], is_split[tree.splits]
    by_listing = by_split[np.isnan(tree.split_thresholds)]
    new_leaves = (np.cumsum(~still_splits) - 1)[numbers[tree.leaves]]

    width, small = max(tree.n_labels, 1), label_type(tree.n_labels)
    keys = np.repeat(new_leaves, tree.tally_counts) * width + tree.tally_labels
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

    names = [field.name for field in fields(tree) if field.name.startswith("split_")]
    return replace(
        tree,
        **{name: getattr(tree, name)[by_split] for name in names},
        max_depth=int(tree.depth[is_kept].max()),
        n_children=tree.n_children[is_kept] * still_splits,
        level_counts=tree.level_counts[by_listing],
        levels=tree.levels[np.repeat(by_listing, tree.level_counts)],
        leaf_rows=np.bincount(new_leaves, tree.leaf_rows).astype(np.int32),
        tally_counts=np.bincount(merged // width).astype(small),
        tally_labels=(merged % width).astype(small),
        tally_weights=weights,
        tally_means=means,
        tally_variances=variances,
    )
