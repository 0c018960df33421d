"""Lay a model out for prediction, once, and send rows through it on the side where they lie."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cpu import predict as cpu
from gputree.backends.cpu.one_row import RowRouter
from gputree.backends.cpu.scoring import CpuScorer
from gputree.backends.protocol import Marking, Scorer
from gputree.backends.threads import Threads
from gputree.data.arrays import Array
from gputree.data.features import Features, Schema
from gputree.kernels.cpu.steps import Tests, lay_steps
from gputree.kernels.layout import NO_BAGS, STEP, Bags, Ballots, Router
from gputree.model.ensemble import Boosted, Ensemble
from gputree.model.tree import Tree, starts_of

_ROUTERS: WeakKeyDictionary[Tree | Ensemble | Boosted, Router] = WeakKeyDictionary()
_ROW_ROUTERS: WeakKeyDictionary[Tree, RowRouter] = WeakKeyDictionary()
_BALLOTS: WeakKeyDictionary[Ensemble | Boosted, dict[bool, Ballots]] = WeakKeyDictionary()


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
    router, trees = _router(ensemble, ensemble.trees), ensemble.trees
    kinds = _BALLOTS.setdefault(ensemble, {})
    ballots = kinds.get(is_hard) or kinds.setdefault(is_hard, _ballots(trees, is_hard))
    bags = Bags(ensemble.keys, ensemble.bag_bounds) if is_out_of_bag else NO_BAGS
    start = np.zeros(max(trees[0].n_labels, 1))
    poll = _side(features).poll(router, ballots, bags, start, features, n_jobs)
    sums = poll.sums.reshape(-1, len(start))
    with np.errstate(invalid="ignore"):
        sums /= (poll.n_voters[:, None] if is_out_of_bag else len(trees)) * _headroom(trees)
    return sums


def add_up(model: Boosted, features: Features, n_jobs: int | None) -> Array:
    """(n_rows, outputs): the baseline and every tree's step, added in order."""
    kinds = _BALLOTS.setdefault(model, {})
    ballots = kinds.get(False) or kinds.setdefault(
        False, step_ballots(model.trees, model.n_outputs)
    )
    router = _router(model, model.trees)
    poll = _side(features).poll(router, ballots, NO_BAGS, model.baseline, features, n_jobs)
    return poll.sums.reshape(-1, model.n_outputs)


def step_ballots(trees: Sequence[Tree], n_outputs: int) -> Ballots:
    """Boosted trees' steps. The trees serve the outputs in turn."""
    outputs = np.arange(len(trees), dtype=np.int32) % np.int32(n_outputs)
    places = outputs.repeat([tree.n_leaves for tree in trees])
    steps = np.concatenate([tree.tally_means for tree in trees])
    return Ballots(np.arange(len(steps) + 1), places, steps)


def scorer_beside(
    features: Features, marking: Marking, baseline: NDArray[np.float64], threads: Threads
) -> Scorer:
    """A scorer for rows that no tree is grown on, on the side where they lie."""
    if not features.is_on_device:
        return CpuScorer(features, marking, baseline, 0, threads)
    return import_module("gputree.backends.cuda.scoring").scorer_of(features, marking, baseline)


def route_row(tree: Tree, schema: Schema, row: Sequence[Any]) -> int:
    """See `RowRouter.leaf`."""
    if (found := _ROW_ROUTERS.get(tree)) is None:
        found = _ROW_ROUTERS[tree] = RowRouter(_router(tree, [tree]), schema)
    return found.leaf(row)


def _router(model: Tree | Ensemble | Boosted, trees: Sequence[Tree]) -> Router:
    return _ROUTERS.get(model) or _ROUTERS.setdefault(model, lay_out(trees))


def _side(features: Features) -> Any:
    return import_module("gputree.backends.cuda.predict") if features.is_on_device else cpu


def lay_out(trees: Sequence[Tree]) -> Router:
    """The trees' steps, end to end."""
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
        splits = Tests(tree.n_children, *tests, np.empty(tree.max_depth + 2, np.int64))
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
