"""Grow CART with what a stand lacks: gain ratio, surrogates and oblique tests."""

import heapq
from dataclasses import replace

import numpy as np

from gputree.backends.draft import Draft, branching_of, forks_of, join_forks, take_forks
from gputree.backends.protocol import Site
from gputree.backends.variants import CartStepper
from gputree.data.problem import Problem
from gputree.growth.cart import cart_rule, tree_fields
from gputree.growth.settings import Settings
from gputree.growth.stepwise import Flags, grow_draft
from gputree.kernels.cpu.method import Method
from gputree.kernels.layout import Bags
from gputree.model.branching import TREE, Census
from gputree.model.lists import Floats, starts_of
from gputree.model.tree import Tree


class Variant:
    """The growth of one such tree."""

    def __init__(self, site: Site, problem: Problem, settings: Settings, bag: Bags) -> None:
        rule = cart_rule(problem, settings, is_sampled=len(bag.bounds) > 0)
        rule = replace(rule, skips_missing=settings.has_surrogates)
        ones, schema = np.ones(problem.schema.n_columns), problem.schema
        method = Method(ones, ones.astype(np.uint8), ones, by_ratio=settings.by_ratio)
        is_summable = ~schema.is_categorical & settings.is_oblique
        is_summable[list(schema.meanings)] = False  # a sum of dates or ranks could not be read
        self.stepper = CartStepper(site, problem, rule, method, bag, is_summable)
        self._settings, self._fields = settings, tree_fields(problem, settings, rule)

    def grow(self, cp: float = 0.0, price: float = 0.0) -> Tree:
        """Without the nodes that risk too little to outlast pruning at `cp`, or at `price`.

        It has surrogates only where its own rows needed them.
        """
        settings, root = self._settings, self.stepper.census(self.stepper.root)
        weights, costs = root.weights, self._fields["costs"]
        least = price * weights.sum()
        if len(costs):
            costs = costs.reshape(self._fields["n_labels"], -1)[root.labels]
            masses = weights / costs.sum(axis=1)
            least = price * masses.sum() + cp * (masses[:, None] * costs).sum(axis=0).min()
        else:
            least += cp * _most_risk(root)[0]
        least *= settings.max_leaf_nodes is None

        def is_open(census: Census) -> Flags:
            return (_most_risk(census) >= least) | (census.rows == root.rows[0])

        depth = min(settings.max_depth, (settings.max_leaf_nodes or 2**31) - 1)
        draft = grow_draft(self.stepper, depth, is_open, settings.max_leaf_nodes).ordered()
        if settings.max_leaf_nodes:
            draft = draft.ordered(_best_first(draft, settings.max_leaf_nodes))
        tree = draft.tree(TREE, **self._fields)
        return tree if settings.has_surrogates or settings.is_oblique else _plain(tree)

    def completed(self, tree: Tree) -> Tree:
        """The grown tree, or a pruned form of it, with surrogates at all its splits."""
        stepper, forks = self.stepper, forks_of(tree)
        if not self._settings.has_surrogates or tree.n_leaves == 1:
            return tree
        frontier, nodes, levels, visited = stepper.root, np.zeros(1, np.intp), [], []
        while len(nodes):
            own = take_forks(forks, nodes)
            lacking = np.flatnonzero(own.tests["saw_missing"][own.nodes["first_test"]] == 0)
            levels.append(stepper.with_surrogates(frontier, own, lacking))
            visited.append(nodes)
            split = np.flatnonzero(tree.n_children[own.children])
            if len(nodes := own.children[split]):
                frontier = stepper.deal(frontier, levels[-1])[0].take(split)
        forks = take_forks(join_forks(levels), np.concatenate(visited).argsort())
        fallbacks = forks.nodes["fallback"].copy()
        return replace(tree, branching=branching_of(forks, TREE), split_missing_children=fallbacks)


def _most_risk(census: Census) -> Floats:
    """Each node's risk or, with costs, a bound: a row's weight holds those of all its errors."""
    return census.variances * census.totals() if len(census.means) else census.errors()


def _best_first(draft: Draft, n_leaves: int) -> Flags:
    """The splits that growth by the highest gain would have made."""
    nodes, children = draft.forks.nodes, draft.forks.children
    is_split, waiting = np.zeros(len(nodes), bool), [(0.0, 0, 0)] * bool(len(children))
    for turn in range(min(n_leaves - 1, len(children) // 2)):
        node = heapq.heappop(waiting)[2]
        is_split[node] = True
        for child in children[nodes["first_child"][node] :][:2].tolist():
            if nodes["n_children"][child]:
                gain = draft.forks.tests["credit"][nodes["first_test"][child]]
                heapq.heappush(waiting, (-gain, turn, child))
    return is_split


def _plain(tree: Tree) -> Tree:
    tests, sides = tree.tests, tree.split_missing_children
    counts = tests.tests["count"]
    is_listed = tests.places != sides.repeat(counts)
    return replace(
        tree,
        n_children=tree.n_children.astype(np.uint8),
        split_missing_children=sides.astype(np.uint8),
        level_counts=np.diff(starts_of(is_listed)[starts_of(counts)])[counts > 0].astype(np.int32),
        levels=tests.values[is_listed],
        branching=None,
    )
