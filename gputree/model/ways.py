"""Every way from a model's root to a node, as a tree. Only in a graph has a node several."""

from typing import NamedTuple

import numpy as np

from gputree.model.lists import Floats, Ints, owners_of, starts_of
from gputree.model.nodes import Nodes
from gputree.model.tree import Tree

MOST_GRAPH_WAYS = 1 << 21
_BALANCING_ROUNDS = 200


class Ways(NamedTuple):
    """In pre-order. The first is the root, which is its own parent."""

    nodes: Ints
    parents: Ints
    branches: Ints


def ways_of(tree: Tree, asker: str) -> Ways:
    """`asker` is named if there are too many."""
    if not tree.is_graph:
        branches, owners = np.zeros(tree.node_count, np.intp), owners_of(tree.n_children)
        branches[tree.children] = np.arange(len(owners)) - starts_of(tree.n_children)[owners]
        return Ways(np.arange(tree.node_count), tree.parents.clip(min=0), branches)
    nodes, counts = Nodes(tree), [1] * tree.node_count
    for node in reversed(tree.splits.tolist()):
        counts[node] = min(1 + sum(counts[c] for c in nodes.children(node)), MOST_GRAPH_WAYS + 1)
    if counts[0] > MOST_GRAPH_WAYS:
        raise ValueError(
            f"{asker} follows every way through a graph, and this one has more than "
            f"{MOST_GRAPH_WAYS:,}. Fit it with a lower max_depth."
        )
    ways: list[tuple[int, int, int]] = []
    waiting = [(0, 0, 0)]
    while waiting:
        ways.append(way := waiting.pop())
        waiting += [(c, len(ways) - 1, b) for b, c in enumerate(nodes.children(way[0]))][::-1]
    return Ways(*np.array(ways).T)


def link_shares(tree: Tree) -> Floats:
    """For each of `children`: the share of its parent's training weight that took that branch.

    A graph keeps only its nodes' weights, so its links are scaled in turn to match both their ends.
    """
    owners, children, weights = owners_of(tree.n_children), tree.children, tree.node_weights
    flows = weights[children]
    for _ in range(_BALANCING_ROUNDS * tree.is_graph):
        for ends in owners, children:
            flows = flows / np.bincount(ends, flows)[ends] * weights[ends]
    return flows / np.bincount(owners, flows)[owners]
