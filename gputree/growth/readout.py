"""Turn a table of grown nodes into trees, numbered the same however they were grown."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.protocol import Records, Stand
from gputree.data.problem import Problem
from gputree.growth.table import Ids, NodeTable
from gputree.kernels.cpu.nodes import Numbering, number_depth_first
from gputree.kernels.layout import Rule
from gputree.model.tree import UNDEFINED, Tree, starts_of


def read_trees(
    stand: Stand, table: NodeTable, problem: Problem, criterion: str, rule: Rule
) -> tuple[list[Tree], NDArray[np.int32]]:
    """The trees, and the number of each node of the table if theirs are counted end to end."""
    nodes, n_trees = table.nodes, len(stand.roots)
    first_child = nodes["first_child"].copy()
    numbers, order = np.empty_like(first_child), np.empty(len(nodes), np.intp)
    number_depth_first(Numbering(first_child, np.empty_like(numbers), numbers), n_trees)
    order[numbers] = np.arange(len(nodes))
    leaves = nodes.take(order[first_child[order] == 0])
    room = starts_of(np.minimum(leaves["n_rows"], max(rule.n_classes, 1)))
    tallies = stand.tally(leaves, room)
    stand.close()  # so that the trees are built in the memory that it held

    common: dict[str, Any] = {
        "n_features": problem.features.n_columns,
        "n_labels": rule.n_classes,
        "criterion": criterion,
        "weight_unit": problem.weights.unit,
        "target_unit": 2.0**rule.target_exponent,
    }
    trees, first_leaf = [], 0
    for first, last in pairwise([*numbers[:n_trees].tolist(), len(nodes)]):
        is_split = first_child[order[first:last]] > 0
        split_ids, last_leaf = order[first:last][is_split], first_leaf + (last - first + 1) // 2
        left, starts = first_child[split_ids], room[first_leaf : last_leaf + 1]
        children = np.stack([numbers[left], numbers[left + 1]], axis=1).ravel() - first
        own = leaves[first_leaf:last_leaf], tallies[starts[0] : starts[-1]], starts - starts[0]
        trees.append(_tree(table, is_split, split_ids, children, *own, common))
        first_leaf = last_leaf
    return trees, numbers


def _tree(
    table: NodeTable,
    is_split: NDArray[np.bool_],
    split_ids: Ids,
    children: NDArray[np.int32],
    leaves: Records,
    tallies: Records,
    room: NDArray[np.int64],
    common: dict[str, Any],
) -> Tree:
    splits, is_used = table.nodes.take(split_ids), tallies["weight"] > 0
    is_mean = is_used & (common["n_labels"] == 0)
    split_places, leaf_places = np.flatnonzero(is_split), np.flatnonzero(~is_split)

    def by_node(at_splits: NDArray[Any], at_leaves: object = 0) -> NDArray[Any]:
        values = np.empty(len(is_split), at_splits.dtype)
        values[split_places], values[leaf_places] = at_splits, at_leaves
        return values

    return Tree(
        depth=by_node(splits["depth"], leaves["depth"]),
        n_node_samples=by_node(splits["n_rows"], leaves["n_rows"]),
        child_starts=starts_of(2 * is_split),
        children=children,
        feature=by_node(splits["column"], UNDEFINED),
        threshold=by_node(np.where(splits["n_levels"], np.nan, splits["threshold"]), UNDEFINED),
        margin=by_node(splits["margin"]),
        missing_child=by_node((splits["missing_left"] == 0).view(np.int8)),
        saw_missing=by_node(splits["saw_missing"] != 0),
        level_starts=starts_of(by_node(splits["n_levels"])),
        levels=table.levels_of(split_ids[splits["n_levels"] > 0]),
        gain=by_node(splits["gain"]),
        tally_starts=starts_of(
            by_node(np.zeros_like(split_ids), np.diff(starts_of(is_used)[room]))
        ),
        tally_labels=tallies["label"][is_used].astype(np.int32),
        tally_weights=tallies["weight"][is_used],
        tally_means=tallies["mean"][is_mean],
        tally_variances=tallies["variance"][is_mean],
        **common,
    )
