"""Prediction on the CPU's cores."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table
from gputree.backends.threads import Threads, spans, thread_count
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
    _run(partial(route_rows, router, answers), router, features, n_jobs)
    return answers.by_row


def poll(
    router: Router, ballots: Ballots, bags: Bags, width: int, features: Features, n_jobs: int | None
) -> Poll:
    """Each row's sums over the trees."""
    found = Poll(bags, np.zeros(features.n_rows * width), np.zeros(features.n_rows, np.int32))
    _run(partial(poll_trees, router, ballots, found), router, features, n_jobs)
    return found


def _run(
    kernel: Callable[..., None], router: Router, features: Features, n_jobs: int | None
) -> None:
    n_rows, blocks, n_steps = features.n_rows, features.blocks, int(router.depths.sum()) + 1
    matrix = (address_of(blocks[0].values), *blocks[0].values.strides) if len(blocks) == 1 else ()
    journey = Journey(column_table(blocks), n_rows, *matrix)

    def run_span(_: int, span: tuple[int, int]) -> None:
        _keep_alive = blocks  # if the caller is interrupted, this thread may still be reading
        kernel(journey, Block(*np.empty((4, BLOCK_ROWS), np.int64)), *span)

    with Threads(
        thread_count(n_jobs, n_rows * min(n_steps, 16 * len(router.roots)) // 4)
    ) as threads:
        share = threads.share(n_rows)
        threads.map(run_span, spans(0, n_rows, min(share, _MOST_STEPS_PER_TASK // n_steps)))
