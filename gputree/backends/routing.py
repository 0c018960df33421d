"""Send rows through a model on the side where they lie. Its layout is made once, and kept."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gputree.backends import forks
from gputree.backends.cpu.one_row import RowRouter
from gputree.backends.cpu.scoring import CpuScorer
from gputree.backends.layouts import headroom, lay_out, step_ballots, vote_ballots
from gputree.backends.protocol import Marking, Scorer
from gputree.backends.runs import runs_of
from gputree.backends.switch import at_home
from gputree.backends.threads import Threads, thread_count
from gputree.data.arrays import Array, look_up, to_host
from gputree.data.features import Features, SpreadFeatures
from gputree.data.schema import Schema
from gputree.kernels.layout import NO_BAGS, Bags, Ballots, Router
from gputree.model.ensemble import Boosted, Ensemble
from gputree.model.lists import Floats
from gputree.model.tree import Tree

Model = Tree | Ensemble | Boosted

_RUNS_PER_THREAD = 4  # with fewer, the threads share each run

_ROUTERS: WeakKeyDictionary[Model, Router] = WeakKeyDictionary()
_ROW_ROUTERS: WeakKeyDictionary[Model, RowRouter] = WeakKeyDictionary()
_BALLOTS: WeakKeyDictionary[Model, dict[bool, Ballots]] = WeakKeyDictionary()


def route(
    tree: Tree, features: Features, outcomes: NDArray[Any] | None, n_jobs: int | None
) -> Array:
    """For each row, the 64-bit outcome of its leaf or, given none, the leaf's number."""
    if tree.branching:  # in which no row may stop at a split
        by_leaf = np.arange(tree.n_leaves) if outcomes is None else outcomes
        return look_up(tree.by_node(0, by_leaf), forks.walk(tree, features, n_jobs))
    outcomes = np.empty(0, np.int64) if outcomes is None else outcomes
    found = forks.side_of(features).route(_router(tree), outcomes.view(np.int64), features, n_jobs)
    return found.view(outcomes.dtype)


def outcomes_of(tree: Tree, features: Features, n_jobs: int | None) -> Array:
    """The place of each row's class, or its mean."""
    if not tree.census:
        return route(tree, features, tree.leaf_outcomes, n_jobs)
    with at_home(features.matrices[0]):
        return forks.classify(tree, features, n_jobs)


def end_nodes(tree: Tree, features: Features, n_jobs: int | None) -> Array:
    """The node at which each row, or the heaviest part of it, ends."""
    if not tree.branching:
        return route(tree, features, tree.leaves, n_jobs)
    with at_home(features.matrices[0]):
        nodes = forks.walk(tree, features, n_jobs)
        return np.where(nodes < 0, ~nodes, nodes)


def paths_of(tree: Tree, features: Features, n_jobs: int | None) -> sparse.csr_matrix:
    """(n_rows, n_nodes): ones at the nodes that each row, or the heaviest part of it, passes."""
    if tree.is_graph:
        return forks.graph_paths(tree, features, n_jobs)
    return tree.paths_to(to_host(end_nodes(tree, features, n_jobs)))


def combine(
    model: Ensemble | Boosted,
    features: Features,
    n_jobs: int | None,
    is_hard: bool = False,
    is_out_of_bag: bool = False,
) -> Array:
    """(n_rows, outputs): boosting's scores, or the mean of the trees' shares, votes or values.

    Trees are added in order. A mean is NaN where no tree voted.
    """
    bags = NO_BAGS
    if is_out_of_bag and isinstance(model, Ensemble):
        bags = Bags(model.keys, model.bag_bounds)
    trees, start = model.trees, model.baseline
    if trees[0].branching:
        poll = forks.poll(trees, bags, start, features, n_jobs, is_hard, headroom(trees))
    else:
        ballots = _ballots(model, is_hard)
        poll = forks.side_of(features).poll(_router(model), ballots, bags, start, features, n_jobs)
    sums = poll.sums.reshape(-1, len(start))
    return _finished(model, sums, poll.n_voters[:, None] if is_out_of_bag else len(model.trees))


def decide(
    model: Ensemble | Boosted,
    features: Features,
    n_jobs: int | None,
    is_hard: bool,
    outcomes: Callable[[Array], Array],
) -> Array:
    """The `outcomes` of what `combine` gives, which is never held for all rows and many classes."""

    def decide_run(n_threads: int | None, run: slice) -> Array:
        return outcomes(combine(model, features.take(run), n_threads, is_hard))

    first, *runs = runs_of(features, len(model.baseline), model.trees)
    with at_home(features.matrices[0]):
        found = [decide_run(n_jobs, first)]  # which lays the model out for the others
        if not runs:
            return found[0]
        count = thread_count(n_jobs, features.n_rows * len(model.baseline))
        if features.is_on_device or len(runs) < _RUNS_PER_THREAD * count:
            found += [decide_run(n_jobs, run) for run in runs]
        else:
            with Threads(count) as threads:
                found += threads.map(lambda _, run: decide_run(1, run), runs)
        return np.concatenate(tuple(found))


def route_row(tree: Tree, schema: Schema, row: Sequence[Any]) -> int:
    """See `RowRouter.leaf`."""
    if tree.branching:
        return -1
    return (_ROW_ROUTERS.get(tree) or _row_router(tree, schema)).leaf(row)


def combine_row(
    model: Ensemble | Boosted, schema: Schema, row: Sequence[Any], is_hard: bool
) -> Floats | None:
    """`combine` for one row. None if it holds anything but plain numbers and text."""
    if model.trees[0].branching:
        return None
    router = _ROW_ROUTERS.get(model) or _row_router(model, schema)
    sums = router.sums(row, _ballots(model, is_hard))
    return None if sums is None else _finished(model, sums, len(model.trees))


def scorer_beside(
    features: Features, marking: Marking, baseline: Floats, threads: Threads
) -> Scorer:
    """A scorer for rows that no tree is grown on, on the side where they lie."""
    if isinstance(features, SpreadFeatures):
        return import_module("gputree.backends.dask.backend").DaskScorer(
            features.host, marking, baseline, 0
        )
    if not features.is_on_device:
        return CpuScorer(features, marking, baseline, 0, threads)
    return import_module("gputree.backends.cuda.scoring").scorer_of(features, marking, baseline)


def _finished(model: Ensemble | Boosted, sums: Array, n_voters: Any) -> Array:
    if isinstance(model, Ensemble):
        with np.errstate(invalid="ignore"):
            sums /= n_voters * headroom(model.trees)
    return sums


def _router(model: Model) -> Router:
    trees = [model] if isinstance(model, Tree) else model.trees
    return _ROUTERS.get(model) or _ROUTERS.setdefault(model, lay_out(trees))


def _row_router(model: Model, schema: Schema) -> RowRouter:
    start = np.empty(0) if isinstance(model, Tree) else model.baseline
    return _ROW_ROUTERS.setdefault(model, RowRouter(_router(model), schema, start))


def _ballots(model: Ensemble | Boosted, is_hard: bool) -> Ballots:
    kinds = _BALLOTS.setdefault(model, {})
    if is_hard not in kinds and isinstance(model, Boosted):
        kinds[is_hard] = step_ballots(model.trees, model.n_outputs)
    return kinds.get(is_hard) or kinds.setdefault(is_hard, vote_ballots(model.trees, is_hard))
