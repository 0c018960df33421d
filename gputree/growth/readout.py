"""Turn a table of grown nodes into trees, numbered the same however they were grown."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gputree.backends.protocol import Stand
from gputree.data.problem import Problem
from gputree.growth.table import NodeTable
from gputree.kernels.cpu.nodes import Numbering, number_depth_first
from gputree.kernels.layout import Rule
from gputree.model.tree import Tree, label_type, starts_of


def read_trees(
    stand: Stand, table: NodeTable, problem: Problem, criterion: str, rule: Rule
) -> tuple[list[Tree], NDArray[np.int32]]:
    """The trees, and the number of each node of the table if theirs are counted end to end."""
    nodes, n_trees = table.nodes, len(stand.roots)
    first_child = nodes["first_child"].copy()
    numbers, order = np.empty_like(first_child), np.empty(len(nodes), np.intp)
    number_depth_first(Numbering(first_child, np.empty_like(numbers), numbers), n_trees)
    order[numbers] = np.arange(len(nodes))
    is_split = first_child[order] > 0
    leaves = nodes.take(order[~is_split])
    room = starts_of(np.minimum(leaves["n_rows"], max(rule.n_classes, 1)))
    tallies = stand.tally(leaves, room)
    stand.close()  # so that the trees are built in the memory that it held

    trees, first_leaf, small = [], 0, label_type(rule.n_classes)
    for first, last in pairwise([*numbers[:n_trees].tolist(), len(nodes)]):
        ids, last_leaf = (
            order[first:last][is_split[first:last]],
            first_leaf + (last - first + 1) // 2,
        )
        splits, own_leaves, starts = (
            nodes.take(ids),
            leaves[first_leaf:last_leaf],
            room[first_leaf : last_leaf + 1],
        )
        is_used = tallies["weight"][starts[0] : starts[-1]] > 0
        used = tallies.take(starts[0] + np.flatnonzero(is_used))
        n_means, has_levels = 0 if rule.n_classes else len(used), splits["n_levels"] > 0
        trees.append(
            Tree(
                n_features=problem.features.n_columns,
                n_labels=rule.n_classes,
                criterion=criterion,
                max_depth=int(own_leaves["depth"].max()),
                n_children=2 * is_split[first:last].view(np.uint8),
                split_features=splits["column"].copy(),
                split_thresholds=np.where(has_levels, np.nan, splits["threshold"]),
                split_margins=_narrowed(splits["margin"]),
                split_gains=splits["gain"].copy(),
                split_missing_children=(splits["missing_left"] == 0).view(np.uint8),
                split_saw_missing=splits["saw_missing"] != 0,
                level_counts=splits["n_levels"][has_levels],
                levels=table.levels_of(ids[has_levels]),
                leaf_rows=own_leaves["n_rows"].copy(),
                tally_counts=np.add.reduceat(is_used, starts[:-1] - starts[0], dtype=small),
                tally_labels=used["label"].astype(small),
                tally_weights=used["weight"].copy(),
                tally_means=used["mean"][:n_means].copy(),
                tally_variances=used["variance"][:n_means].copy(),
                weight_unit=problem.weights.unit,
                target_unit=2.0**rule.target_exponent,
            )
        )
        first_leaf = last_leaf
    return trees, numbers


def _narrowed(margins: NDArray[np.float64]) -> NDArray[np.float32]:
    """Outside float32's normal range a margin shrinks, and a threshold prints with more digits."""
    return (margins.clip(max=1e38) * (margins > 1e-37)).astype(np.float32)
