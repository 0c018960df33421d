"""Lay a model out for prediction, once, and send rows through it on the side where they lie."""

from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cpu import predict as cpu
from gputree.data.arrays import Array
from gputree.data.features import Features
from gputree.kernels.layout import STEP, Bags, Ballots, Router
from gputree.model.ensemble import Ensemble
from gputree.model.tree import UNDEFINED, Tree, spread_ranges, starts_of

_ROUTERS: WeakKeyDictionary[Tree | Ensemble, Router] = WeakKeyDictionary()
_BALLOTS: WeakKeyDictionary[Ensemble, dict[bool, Ballots]] = WeakKeyDictionary()


def route(
    tree: Tree, features: Features, outcomes: NDArray[Any] | None, n_jobs: int | None
) -> Array:
    """For each row, the 64-bit outcome of its leaf or, given none, the leaf's number."""
    router = _ROUTERS.get(tree) or _ROUTERS.setdefault(tree, _lay_out(tree))
    outcomes = np.empty(0, np.int64) if outcomes is None else outcomes
    return (
        _side(features)
        .route(router, outcomes.view(np.int64), features, n_jobs)
        .view(outcomes.dtype)
    )


def average(
    ensemble: Ensemble,
    features: Features,
    is_hard: bool,
    n_jobs: int | None,
    is_out_of_bag: bool = False,
) -> Array:
    """(n_rows, classes or 1): the trees' mean shares, votes or values. NaN where no tree voted."""
    router = _ROUTERS.get(ensemble) or _ROUTERS.setdefault(ensemble, _join(ensemble))
    kinds = _BALLOTS.setdefault(ensemble, {})
    ballots = kinds.get(is_hard) or kinds.setdefault(is_hard, _ballots(ensemble, router, is_hard))
    bags = Bags(ensemble.keys, ensemble.bag_bounds[: None if is_out_of_bag else 0], 1.0)
    width = max(ensemble.trees[0].n_labels, 1)
    poll = _side(features).poll(router, ballots, bags, width, features, n_jobs)
    sums = poll.sums.reshape(-1, width)
    with np.errstate(invalid="ignore"):
        sums /= poll.n_voters[:, None]
    return sums


def _side(features: Features) -> Any:
    return import_module("gputree.backends.cuda.predict") if features.is_on_device else cpu


def _join(ensemble: Ensemble) -> Router:
    routers = [_lay_out(tree) for tree in ensemble.trees]
    joined = {
        name: np.concatenate([getattr(r, name) for r in routers]) for name in Router.item_types()
    }
    sizes = np.array([len(router.steps) for router in routers])
    joined["roots"] = starts_of(sizes)[:-1]
    joined["steps"]["link"] += np.repeat(joined["roots"], sizes)
    joined["level_starts"] = starts_of(np.concatenate([np.diff(r.level_starts) for r in routers]))
    return Router(**joined)


def _ballots(ensemble: Ensemble, router: Router, is_hard: bool) -> Ballots:
    counts, places, amounts = [], [], []
    for tree, nodes in zip(ensemble.trees, np.split(router.nodes, router.roots[1:]), strict=True):
        if is_hard:
            counts.append(np.ones(len(nodes), np.int64))
            places.append(tree.leaf_outcomes[nodes])
            amounts.append(np.ones(len(nodes)))
        else:
            counts.append(np.diff(tree.tally_starts)[nodes])
            tallies = spread_ranges(tree.tally_starts[nodes], counts[-1])
            places.append(tree.tally_labels[tallies])
            amounts.append((tree.leaf_shares.data if tree.n_labels else tree.tally_means)[tallies])
    starts = starts_of(np.concatenate(counts))
    return Ballots(starts, np.concatenate(places, dtype=np.int32), np.concatenate(amounts))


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
    return Router(
        steps,
        bounds,
        starts_of(n_levels),
        levels,
        nodes,
        np.zeros(1, np.int64),
        np.array([tree.max_depth]),
    )
