"""The scores of boosting on the CPU."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cpu.predict import add_ballots
from gputree.backends.protocol import Allocate, Marking
from gputree.backends.threads import WORK_PER_THREAD, Threads, spans
from gputree.data.arrays import to_host
from gputree.data.features import Features
from gputree.kernels.cpu.losses import SHEET_ROWS, Sheet, grade_rows
from gputree.kernels.layout import NO_BAGS, Ballots, Grading, Poll, Router, Scores

_MOST_TASK_SCORES = 1 << 24  # short enough for Ctrl-C


def merged_grades(parts: NDArray[np.int64]) -> NDArray[np.int64]:
    """What `Scorer.grade` gives, from a row of the same for each part of the rows."""
    losses, *largest = zip(*parts.tolist(), strict=True)
    return np.array([sum(losses), *map(max, largest)])


class CpuScorer:
    """See `Scorer`. Each score has `n_words` slopes."""

    def __init__(
        self,
        features: Features,
        marking: Marking,
        baseline: NDArray[np.float64],
        n_words: int,
        threads: Threads,
        empty: Allocate = np.empty,
    ) -> None:
        self._features, self._threads, self._n_rows = features, threads, features.n_rows
        given: dict[str, Any] = {name: to_host(value) for name, value in marking._asdict().items()}
        self.scores = Scores(sums=empty(len(baseline) * features.n_rows, np.float64), **given)
        self.scores.sums.reshape(len(baseline), -1)[:] = baseline[:, None]
        self.slopes = empty(n_words * len(self.scores.sums), np.int64)
        # Scales seldom move, so the last is kept.
        self._grading = lru_cache(1)(partial(Grading, self.slopes, n_words == 2))
        self._owed: Callable[[int, int], None] | None = None
        share = max(-(-self._n_rows // threads.count), WORK_PER_THREAD // len(baseline))
        most = _MOST_TASK_SCORES // len(baseline)
        # For one thread, and for all.
        self._spans = [spans(0, self._n_rows, min(n, most)) for n in (self._n_rows, share)]
        self._found = np.empty((threads.count, 16), np.int64)  # a thread's own cache lines
        by_row = "losses", "gradients", "hessians", "highest", "totals"
        self._sheets = [
            Sheet(
                **{name: np.ones(SHEET_ROWS) for name in by_row},
                powers=np.empty(len(baseline) * SHEET_ROWS),
                words=np.empty(2 * SHEET_ROWS, np.int64),
                found=found,
            )
            for found in self._found
        ]

    def grade(self, loss_scale: float, *slope_scales: float) -> NDArray[np.int64]:
        found, grading = self._found, self._grading(loss_scale, *slope_scales)
        owed, self._owed = self._owed, None
        found.fill(0)

        def grade_span(thread: int, span: tuple[int, int]) -> None:
            if owed:
                owed(*span)
            grade_rows(self.scores, grading, self._sheets[thread], *span)

        self._threads.map(grade_span, self._spans[self._threads.count > 1])
        return merged_grades(found[:, :4])

    def add_trees(self, router: Router, ballots: Ballots) -> None:
        poll = Poll(NO_BAGS, self.scores.sums, 1, self._features.n_rows, np.empty(0, np.int32))
        add_ballots(router, ballots, poll, self._features, self._threads)

    def add_steps(self, add: Callable[[int, int], None], threads: Threads) -> None:
        """Have `add(start, stop)` called on all the rows.

        A round's only tree keeps its entries until the next grading, whose threads can do it.
        """
        if len(self.scores.sums) == self._n_rows:
            self._owed = add
        else:
            threads.map(lambda _, span: add(*span), self._spans[threads.count > 1])
