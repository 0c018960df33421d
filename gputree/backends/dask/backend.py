"""The backend protocol on a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cpu.scoring import merged_grades
from gputree.backends.dask import parcels
from gputree.backends.dask.piece import Piece
from gputree.backends.dask.search import Searcher
from gputree.backends.dask.session import Session
from gputree.backends.dask.shard import Shard, merged_findings
from gputree.backends.dask.stand import DaskStand
from gputree.backends.entries import new_entries
from gputree.backends.layouts import lay_out, step_ballots
from gputree.backends.protocol import Advance, Edges, Findings, Grove, Marking, Planting
from gputree.backends.switch import warn_of_fallback
from gputree.backends.threads import spans
from gputree.data.features import Features
from gputree.data.problem import Problem
from gputree.data.spread import Recipe, Spread
from gputree.data.weights import weight_totals
from gputree.kernels.layout import COLUMN, NEWTON, ROOT, Ballots, Bins, Fit, Router, Rule
from gputree.model.lists import Floats
from gputree.model.tree import Tree

COPY_ROOM = 4  # times the rows' size, which each worker must have free to take a copy of them all


def run[Result](choice: str, problem: Any, job: Callable[[Any], Result]) -> Result:
    """See `switch.run_on_backend`."""
    return job(DaskBackend(problem.features.host, problem, choice))


class DaskScorer:
    """See `Scorer`. Rows that are trained on have `n_words` slopes."""

    def __init__(self, session: Session, marking: Marking, baseline: Floats, n_words: int) -> None:
        self._session, self._is_trained = session, n_words > 0
        session.change(partial(Shard.score, marking=marking, baseline=baseline, n_words=n_words))

    def grade(self, *scales: float) -> NDArray[np.int64]:
        command = partial(Shard.grade, is_trained=self._is_trained, scales=scales)
        found = merged_grades(np.array(self._session.call(command)))
        if self._is_trained:
            self._session.latest = [command]
        return found

    def add_trees(self, router: Router, ballots: Ballots) -> None:
        self._session.change(
            partial(Shard.add_trees, is_trained=self._is_trained, router=router, ballots=ballots)
        )


class _Grown(NamedTuple):
    """As much of a `Stand` as a forest asks of one that a worker has grown."""

    grove: Grove

    def grow(self, advance: Advance) -> None:
        advance(int(self.grove.fields["leaf_rows"].sum() * np.log2(2 + self.grove.n_splits.max())))

    def read(self) -> Grove:
        return self.grove


class DaskBackend:
    """What stands need of `Backend`. Its name is that of the workers' own."""

    def __init__(self, session: Session, problem: Problem, choice: str) -> None:
        self._session, self._problem = session, problem
        self.name = "cuda" if choice == "cuda" else "cpu"
        self._searcher: Searcher | None = None
        session.change(partial(Shard.weigh, weights=problem.weights))

    def read_sorted(self, columns: NDArray[np.intp], rows: NDArray[np.int32]) -> NDArray[Any]:
        parts = self._session.call(partial(Shard.read, columns=columns, rows=rows))
        return np.sort(np.concatenate(parts, axis=1, dtype=float), axis=1)

    def bin(self, edges: Edges, columns: NDArray[np.int32]) -> Findings:
        command = partial(Shard.bin, edges=edges, columns=columns, tries_cuda=self.name == "cuda")
        findings, reason = merged_findings(
            [part for own in self._session.call(command) for part in own]
        )
        self._session.log(lambda: command)
        if reason:
            warn_of_fallback(self.name, reason)
            self.name = "cpu"
        self._edges = edges
        return findings

    def score(self, marking: Marking, baseline: Floats, rule: Rule) -> DaskScorer:
        return DaskScorer(self._session, marking, baseline, 1 + rule.has_weights)

    def plant(self, planting: Planting, grow: Callable[[Any], list[Tree]]) -> list[Tree]:
        session, numbers = self._session, range(len(planting.bags.keys))

        def grown(some: Sequence[int]) -> list[Tree]:
            return [tree for number in some for tree in grow(self._start(planting, number))]

        # The trees of a round change the scores, so they are one step.
        if planting.rule.criterion == NEWTON:
            trees = session.retrying(partial(grown, numbers))
            if not len(planting.bags.bounds):  # or else they are routed, and so logged
                session.log(partial(_adding, trees))
            return trees
        if len(numbers) > 1 and (groves := session.retrying(partial(self._divided, planting))):
            return [tree for grove in groves for tree in grow(_Grown(grove))]
        return [session.retrying(partial(grown, [number]))[0] for number in numbers]

    def _divided(self, planting: Planting) -> list[Grove]:
        """Each worker grows some of the trees, if each has room for all the rows."""
        session, problem, keys = self._session, self._problem, planting.bags.keys
        n_rows, n_columns = problem.features.n_rows, problem.features.n_columns
        size = max(session.n_bytes, 4 * n_rows * n_columns) + 32 * n_rows
        if min(session.call(Shard.free_bytes)) < COPY_ROOM * size:
            return []
        packed = [session.actors.submit(worker, parcels.pack_all, ()) for worker in session.workers]
        whole = replace(
            problem,
            features=Features([]),
            target=replace(problem.target, values=None),
            weights=replace(problem.weights, values=None),
        )
        shares, futures = spans(0, len(keys), -(-len(keys) // len(packed))), []
        for worker, span in zip(session.workers, shares, strict=False):
            own = planting._replace(bags=replace(planting.bags, keys=keys[slice(*span)]))
            futures.append(
                session.actors.submit(worker, parcels.grow_trees, (self.name, whole, own), *packed)
            )
        return [grove for groves in session.actors.gather(futures) for grove in groves]

    def _start(self, planting: Planting, tree: int) -> DaskStand:
        session, rule, weights = self._session, planting.rule, self._problem.weights
        if self._searcher is None:
            codes = np.empty(0, np.uint8)
            entries = new_entries(0, np.empty(0, np.int32), False, False)
            bins = Bins(
                np.empty(0, COLUMN), codes=codes, codes_by_column=codes, **self._edges._asdict()
            )
            self._fit = Fit(bins, entries, np.zeros(1, ROOT), rule, planting.signs)
            self._searcher = Searcher(session, self._fit)
        session.defer(partial(Shard.start, planting=planting, tree=tree))
        weight = weights.total
        if len(planting.bags.bounds) and rule.criterion != NEWTON:
            bag: Any = Spread(session, Recipe(Piece.root_weights), weights.n_active)
            (weight,) = weight_totals(bag[None], rule.has_fractions, rule.row_bits)
        self._fit.roots[0] = planting.bags.keys[tree], weight, weights.n_active, 0
        return DaskStand(session, self._searcher, self._fit, planting, tree)


def _adding(trees: Sequence[Tree]) -> Any:
    ballots = step_ballots(trees, len(trees))
    return partial(Shard.add_trees, is_trained=True, router=lay_out(trees), ballots=ballots)
