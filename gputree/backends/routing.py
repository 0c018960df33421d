"""Lay a model out for prediction, once, and send rows through it on the side where they lie."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cpu import predict as cpu
from gputree.backends.cpu.one_row import RowRouter
from gputree.data.arrays import Array
from gputree.data.features import Features, Schema
from gputree.kernels.cpu.steps import Splits, lay_steps
from gputree.kernels.layout import STEP, Bags, Ballots, Router
from gputree.model.ensemble import Ensemble
from gputree.model.tree import Tree, starts_of

_ROUTERS: WeakKeyDictionary[Tree | Ensemble, Router] = WeakKeyDictionary()
_ROW_ROUTERS: WeakKeyDictionary[Tree, RowRouter] = WeakKeyDictionary()
_BALLOTS: WeakKeyDictionary[Ensemble, dict[bool, Ballots]] = WeakKeyDictionary()


def route(
    tree: Tree, features: Features, outcomes: NDArray[Any] | None, n_jobs: int | None
) -> Array:
    """For each row, the 64-bit outcome of its leaf or, given none, the leaf's number."""
    router = _router(tree, [tree])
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
    router = _router(ensemble, ensemble.trees)
    kinds = _BALLOTS.setdefault(ensemble, {})
    ballots = kinds.get(is_hard) or kinds.setdefault(is_hard, _ballots(ensemble.trees, is_hard))
    bags = Bags(ensemble.keys, ensemble.bag_bounds[: None if is_out_of_bag else 0])
    width = max(ensemble.trees[0].n_labels, 1)
    poll = _side(features).poll(router, ballots, bags, width, features, n_jobs)
    sums = poll.sums.reshape(-1, width)
    with np.errstate(invalid="ignore"):
        sums /= poll.n_voters[:, None] * _headroom(ensemble.trees)
    return sums


def route_row(tree: Tree, schema: Schema, row: Sequence[Any]) -> int:
    """See `RowRouter.leaf`."""
    if (found := _ROW_ROUTERS.get(tree)) is None:
        found = _ROW_ROUTERS[tree] = RowRouter(_router(tree, [tree]), schema)
    return found.leaf(row)


def _router(model: Tree | Ensemble, trees: Sequence[Tree]) -> Router:
    return _ROUTERS.get(model) or _ROUTERS.setdefault(model, _lay_out(trees))


def _side(features: Features) -> Any:
    return import_module("gputree.backends.cuda.predict") if features.is_on_device else cpu


def _lay_out(trees: Sequence[Tree]) -> Router:
    sizes = np.array([(tree.node_count, tree.n_leaves, len(tree.level_counts)) for tree in trees])
    firsts, n_steps = sizes.cumsum(axis=0) - sizes, int(sizes[:, 0].sum())
    if n_steps >= 2**31:
        raise ValueError(f"The trees have {n_steps:,} nodes, but prediction takes at most 2**31.")
    router = Router(
        steps=np.empty(n_steps, STEP),
        bounds=np.empty(n_steps),
        level_starts=starts_of(np.concatenate([tree.level_counts for tree in trees])),
        levels=np.concatenate([tree.levels for tree in trees]),
        roots=firsts[:, 0].copy(),
        depths=np.array([tree.max_depth for tree in trees]),
    )
    for tree, (root, leaf, listing) in zip(trees, firsts.tolist(), strict=True):
        tests = tree.split_features, tree.split_thresholds, tree.split_missing_children
        splits = Splits(tree.n_children, *tests, np.empty(tree.max_depth + 2, np.int64))
        lay_steps(splits, root, leaf, listing, router)
    return router


def _headroom(trees: Sequence[Tree]) -> float:
    """A power of two that keeps a sum of the trees' means finite, and changes no digit."""
    return 1.0 if trees[0].n_labels else 0.5 ** len(trees).bit_length()


def _ballots(trees: Sequence[Tree], is_hard: bool) -> Ballots:
    if is_hard:
        winners = np.concatenate([tree.leaf_outcomes for tree in trees], dtype=np.int32)
        return Ballots(np.arange(len(winners) + 1), winners, np.ones(len(winners)))
    scale = _headroom(trees)
    return Ballots(
        starts_of(np.concatenate([tree.tally_counts for tree in trees])),
        np.concatenate([tree.tally_labels for tree in trees], dtype=np.int32),
        np.concatenate([t.tally_shares() if t.n_labels else t.tally_means * scale for t in trees]),
    )
