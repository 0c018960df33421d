"""Turn a table of grown nodes into a `Tree`, numbered the same however it was grown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.protocol import Backend
from gputree.data.problem import Problem
from gputree.growth.table import NodeTable
from gputree.kernels.cpu.nodes import Numbering, number_depth_first
from gputree.kernels.layout import Rule
from gputree.model.tree import UNDEFINED, Tree, starts_of


def read_tree(
    backend: Backend, table: NodeTable, problem: Problem, criterion: str, rule: Rule
) -> tuple[Tree, NDArray[np.int32]]:
    """The tree, and the number in it of each node of the table."""
    nodes = table.nodes
    first_child = nodes["first_child"].copy()
    numbers, order = np.empty_like(first_child), np.empty(len(nodes), np.intp)
    number_depth_first(Numbering(first_child, np.empty_like(numbers), numbers))
    order[numbers] = np.arange(len(nodes))
    is_split = first_child[order] > 0
    split_ids, leaves = order[is_split], nodes.take(order[~is_split])

    room = starts_of(np.minimum(leaves["n_rows"], max(rule.n_classes, 1)))
    tallies = backend.tally(leaves, room)
    backend.close()  # so that the tree is built in the memory that the bins held
    splits, left = nodes.take(split_ids), first_child[split_ids]
    is_used = tallies["weight"] > 0
    is_mean = is_used & (rule.n_classes == 0)
    split_places, leaf_places = np.flatnonzero(is_split), np.flatnonzero(~is_split)

    def by_node(at_splits: NDArray[Any], at_leaves: object = 0) -> NDArray[Any]:
        values = np.empty(len(nodes), at_splits.dtype)
        values[split_places], values[leaf_places] = at_splits, at_leaves
        return values

    tree = Tree(
        n_features=problem.features.n_columns,
        n_labels=rule.n_classes,
        criterion=criterion,
        depth=by_node(splits["depth"], leaves["depth"]),
        n_node_samples=by_node(splits["n_rows"], leaves["n_rows"]),
        child_starts=starts_of(2 * is_split),
        children=np.stack([numbers[left], numbers[left + 1]], axis=1).ravel(),
        feature=by_node(splits["column"], UNDEFINED),
        threshold=by_node(np.where(splits["n_levels"], np.nan, splits["threshold"]), UNDEFINED),
        margin=by_node(splits["margin"]),
        missing_child=by_node((splits["missing_left"] == 0).view(np.int8)),
        saw_missing=by_node(splits["saw_missing"] != 0),
        level_starts=starts_of(by_node(splits["n_levels"])),
        levels=table.levels_of(split_ids[splits["n_levels"] > 0]),
        gain=by_node(splits["gain"]),
        tally_starts=starts_of(by_node(np.zeros_like(left), np.diff(starts_of(is_used)[room]))),
        tally_labels=tallies["label"][is_used].astype(np.int32),
        tally_weights=tallies["weight"][is_used],
        tally_means=tallies["mean"][is_mean],
        tally_variances=tallies["variance"][is_mean],
        weight_unit=problem.weights.unit,
        target_unit=2.0**rule.target_exponent,
    )
    return tree, numbers
