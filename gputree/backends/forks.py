"""Predict by a tree with tests of any kind, on the side where the rows lie."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from gputree.backends.cpu import predict as cpu
from gputree.backends.draft import forks_of
from gputree.backends.runs import runs_of
from gputree.backends.switch import at_home
from gputree.data.arrays import Array, beside, look_up, to_host
from gputree.data.features import Features
from gputree.kernels.layout import NO_BAGS, Bags, Ballots, Forks, Poll
from gputree.model.lists import Floats
from gputree.model.tree import TIED_SHARES, Tree, cheapest_classes


class _Layout(NamedTuple):
    forks: Forks
    ballots: dict[tuple[bool, float], Ballots]


_LAYOUTS: WeakKeyDictionary[Tree, _Layout] = WeakKeyDictionary()


def side_of(features: Features) -> Any:
    """The module that predicts where the rows lie."""
    return import_module("gputree.backends.cuda.predict") if features.is_on_device else cpu


def walk(
    tree: Tree, features: Features, n_jobs: int | None, start: Array = None, n_steps: int = 0
) -> Array:
    """The node at which each row ends, or is after so many steps from its `start`.

    A row that is divided on the way takes the heaviest branch, and is given as `~node`.
    """
    forks = _layout(tree).forks
    return side_of(features).walk(forks, features, start, n_steps or tree.node_count, n_jobs)


def shares_reaching(tree: Tree, node: int, features: Features, n_jobs: int | None) -> Floats:
    """How much of each row passes a node. The rows are on the host."""
    if tree.is_graph:
        return graph_paths(tree, features, n_jobs)[:, node].toarray()[:, 0].astype(float)
    shares, parts = np.ones(features.n_rows), _layout(tree).forks.nodes["share"]
    while node:
        parent = int(tree.parents[node])
        reached = walk(tree, features, n_jobs, np.full(features.n_rows, parent), 1)
        shares *= np.where(reached < 0, parts[node], reached == node)
        node = parent
    return shares


def graph_paths(tree: Tree, features: Features, n_jobs: int | None) -> sparse.csr_matrix:
    """See `routing.paths_of`."""
    nodes, steps = None, [(np.arange(features.n_rows), np.zeros(features.n_rows, np.int64))]
    before = steps[0][1]
    while len(steps[-1][0]):
        after = to_host(nodes := walk(tree, features, n_jobs, nodes, 1))
        moved, before = np.flatnonzero(after != before), after
        steps.append((moved, after[moved]))
    rows, passed = map(np.concatenate, zip(*steps, strict=True))
    return sparse.csr_matrix(
        (np.ones_like(rows), (rows, passed)), (features.n_rows, tree.node_count)
    )


def shares_of(tree: Tree, features: Features, n_jobs: int | None) -> Array:
    """(n_rows, n_labels): the class shares where each row ends, or where its parts do."""
    sums = poll([tree], NO_BAGS, np.zeros(tree.n_labels), features, n_jobs).sums
    return sums.reshape(-1, tree.n_labels)


def classify(tree: Tree, features: Features, n_jobs: int | None) -> Array:
    """The place of each row's class."""
    nodes = walk(tree, features, n_jobs)
    places, divided = look_up(tree.node_outcomes, np.where(nodes < 0, 0, nodes)), nodes < 0
    if len(rows := np.flatnonzero(divided)):
        some = features if len(rows) == len(nodes) else features.take(rows)
        for run in runs_of(some, tree.n_labels, [tree]):
            shares, costs = to_host(shares_of(tree, some.take(run), n_jobs)), tree.costs
            found = cheapest_classes(shares, costs) if len(costs) else shares.argmax(axis=1)
            places[rows[run]] = beside(found, places)
    return places


def poll(
    trees: Sequence[Tree],
    bags: Bags,
    start: Floats,
    features: Features,
    n_jobs: int | None,
    is_hard: bool = False,
    scale: float = 1.0,
) -> Poll:
    """Each row's sums over the trees, in order. `scale` multiplies a regression's means."""
    side = side_of(features)
    found = side.new_poll(bags, start, features)
    for number, tree in enumerate(trees):
        forks, kinds = _layout(tree)
        if (is_hard, scale) not in kinds:
            kinds[is_hard, scale] = _ballots(tree, is_hard, scale)
        bag = replace(bags, keys=bags.keys[number : number + 1])
        side.poll_by_forks(forks, kinds[is_hard, scale], bag, found, features, n_jobs)
    if trees[0].divides_rows:  # or rounding would choose between equal classes
        with at_home(found.sums):
            sums = found.sums.reshape(-1, len(start))
            tops = sums.max(axis=1)[:, None]
            sums[:] = np.where(sums >= tops * TIED_SHARES, tops, sums)
    return found


def _layout(tree: Tree) -> _Layout:
    return _LAYOUTS.get(tree) or _LAYOUTS.setdefault(tree, _Layout(forks_of(tree), {}))


def _ballots(tree: Tree, is_hard: bool, scale: float) -> Ballots:
    votes = tree.node_votes(is_hard)
    lists = votes.indptr.astype(np.int64), votes.indices.astype(np.int32), votes.data * scale
    return Ballots(0, 1, *lists)
