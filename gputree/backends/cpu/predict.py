"""Prediction on the CPU's cores."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table
from gputree.backends.threads import WORK_PER_THREAD, Threads, spans, thread_count
from gputree.data.features import Features
from gputree.kernels.cpu.predict import BLOCK_ROWS, Block, poll_trees, route_rows
from gputree.kernels.layout import Answers, Bags, Ballots, Journey, Poll, Router
from gputree.kernels.struct import address_of

_MOST_STEPS_PER_TASK = 1 << 27  # short enough for Ctrl-C


def route(
    router: Router, outcomes: NDArray[np.int64], features: Features, n_jobs: int | None
) -> NDArray[np.int64]:
    """The outcome of each row's leaf."""
    answers = Answers(outcomes, np.empty(features.n_rows, np.int64))
    with _threads(router, features, n_jobs) as threads:
        send_rows(partial(route_rows, router, answers), router, features, threads)
    return answers.by_row


def poll(
    router: Router,
    ballots: Ballots,
    bags: Bags,
    start: NDArray[np.float64],
    features: Features,
    n_jobs: int | None,
) -> Poll:
    """Each row's sums over the trees, from `start`."""
    n_voters = np.zeros(features.n_rows if len(bags.bounds) else 0, np.int32)
    sums = np.empty((features.n_rows, len(start)))
    sums[:] = start
    found = Poll(bags, sums.ravel(), len(start), 1, n_voters)
    with _threads(router, features, n_jobs) as threads:
        send_rows(partial(poll_trees, router, ballots, found), router, features, threads)
    return found


def send_rows(
    kernel: Callable[..., None], router: Router, features: Features, threads: Threads
) -> None:
    """Call `kernel(journey, block, start, stop)` on all the rows."""
    n_rows, blocks, n_steps = features.n_rows, features.blocks, int(router.depths.sum()) + 1
    matrix = (address_of(blocks[0].values), *blocks[0].values.strides) if len(blocks) == 1 else ()
    journey = Journey(column_table(blocks), n_rows, *matrix)

    def run_span(_: int, span: tuple[int, int]) -> None:
        _keep_alive = blocks  # if the caller is interrupted, this thread may still be reading
        kernel(journey, Block(*np.empty((4, BLOCK_ROWS), np.int64)), *span)

    share = max(threads.share(n_rows), 2 * WORK_PER_THREAD // n_steps)
    threads.map(run_span, spans(0, n_rows, min(share, _MOST_STEPS_PER_TASK // n_steps)))


def _threads(router: Router, features: Features, n_jobs: int | None) -> Threads:
    n_steps = min(int(router.depths.sum()) + 1, 16 * len(router.roots))
    return Threads(thread_count(n_jobs, features.n_rows * n_steps // 4))
