"""Lay a tree out for prediction, once, and send rows through it on the side where they lie."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cpu import predict as cpu
from gputree.data.arrays import Array
from gputree.data.features import Features
from gputree.kernels.layout import STEP, Router
from gputree.model.tree import UNDEFINED, Tree, spread_ranges, starts_of

_ROUTERS: WeakKeyDictionary[Tree, Router] = WeakKeyDictionary()


def route(
    tree: Tree, features: Features, outcomes: NDArray[Any] | None, n_jobs: int | None
) -> Array:
    """For each row, the 64-bit outcome of its leaf or, given none, the leaf's number."""
    router = _ROUTERS.get(tree) or _ROUTERS.setdefault(tree, _lay_out(tree))
    outcomes = np.empty(0, np.int64) if outcomes is None else outcomes
    if features.is_on_device:
        from gputree.backends.cuda.predict import route as route_on_card

        answers = route_on_card(router, features, outcomes.view(np.int64))
    else:
        answers = cpu.route(router, features, outcomes.view(np.int64), n_jobs)
    return answers.view(outcomes.dtype)


def _lay_out(tree: Tree) -> Router:
    nodes = np.concatenate([[0], tree.children]).astype(np.int32)
    pairs = nodes[1:].reshape(-1, 2)
    is_swapped = tree.missing_child[tree.feature != UNDEFINED] == 1
    pairs[is_swapped] = pairs[is_swapped, ::-1]  # the child that takes missing values comes first
    is_split, thresholds = tree.feature[nodes] != UNDEFINED, tree.threshold[nodes]
    n_levels, missing_right = np.diff(tree.level_starts)[nodes], tree.missing_child[nodes] == 1
    steps = np.empty(len(nodes), STEP)
    with np.errstate(all="ignore"):
        bounds = np.where(missing_right, -thresholds, np.nextafter(thresholds, np.inf))
        bounds[~is_split] = np.nan
        near = bounds.astype(np.float32)
        steps["bound"] = np.where(near < bounds, np.nextafter(near, np.inf), near)
    steps["sign"] = np.where(missing_right, -1, 1) * (n_levels == 0)
    steps["column"] = np.maximum(tree.feature[nodes], 0)
    steps["link"] = np.where(is_split, 1 + tree.child_starts[nodes], np.arange(len(nodes)))
    levels = tree.levels[spread_ranges(tree.level_starts[nodes], n_levels)]
    return Router(steps, bounds, starts_of(n_levels), levels, nodes, tree.max_depth)
