"""Prediction on the CPU's cores."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table
from gputree.backends.cpu.sweeps import NO_SWEEP, Plan, plan_sweeps
from gputree.backends.threads import WORK_PER_THREAD, Threads, spans, thread_count
from gputree.data.features import Features
from gputree.kernels.cpu.predict import Block, poll_trees, route_rows
from gputree.kernels.cpu.sweep import BLOCK_ROWS
from gputree.kernels.layout import Answers, Bags, Ballots, Journey, Poll, Router
from gputree.kernels.struct import address_of

_MOST_STEPS_PER_TASK = 1 << 27  # short enough for Ctrl-C
_LONG_ROW_BYTES = 512
_LEAST_SWEPT_ROWS = 32
_MOST_TEST_WORDS = 1 << 16  # that a thread holds


def route(
    router: Router, outcomes: NDArray[np.int64], features: Features, n_jobs: int | None
) -> NDArray[np.int64]:
    """The outcome of each row's leaf."""
    answers = Answers(outcomes, np.empty(features.n_rows, np.int64))
    with _threads(router, features, n_jobs) as threads:
        _send_rows(partial(route_rows, router, answers), router, features, threads)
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
        add_ballots(router, ballots, found, features, threads)
    return found


def add_ballots(
    router: Router, ballots: Ballots, poll: Poll, features: Features, threads: Threads
) -> None:
    """Add to the poll's sums."""
    is_swept = features.n_rows >= _LEAST_SWEPT_ROWS
    plan = plan_sweeps(router, features.n_columns) if is_swept else None
    n_together = _count_together(router, features, plan)
    is_single = all(np.can_cast(block.values.dtype, np.float32) for block in features.blocks)

    def poll_span(*arguments: Any) -> None:
        sweep = plan.new_sweep(n_together, is_single) if plan else NO_SWEEP
        poll_trees(router, ballots, poll, sweep, *arguments)

    _send_rows(poll_span, router, features, threads, n_together)


def _count_together(router: Router, features: Features, plan: Plan | None) -> int:
    """Enough rows to repay fetching a tree, unless they would take more of the cache than all."""
    n_steps, row_bytes = (
        len(router.steps),
        sum(b.n_bytes for b in features.blocks) // features.n_rows,
    )
    if plan and plan.n_grouped == 1:
        return BLOCK_ROWS
    count = min(1024 + n_steps // len(router.roots), features.n_rows + BLOCK_ROWS - 1)
    if row_bytes > _LONG_ROW_BYTES and count * row_bytes > router.steps.nbytes:
        return 2 * BLOCK_ROWS
    most = _MOST_TEST_WORDS // len(plan.tests.bounds) + 1 if plan else count
    return min(count // BLOCK_ROWS, most) * BLOCK_ROWS


def _send_rows(
    kernel: Callable[..., None],
    router: Router,
    features: Features,
    threads: Threads,
    n_together: int = BLOCK_ROWS,
) -> None:
    """Call `kernel(journey, block, start, stop)` on all the rows."""
    n_rows, blocks, n_steps = features.n_rows, features.blocks, int(router.depths.sum()) + 1
    is_matrix = len(blocks) == 1 and not blocks[0].is_sparse
    matrix = (address_of(blocks[0].values), *blocks[0].values.strides) if is_matrix else ()
    journey = Journey(column_table(blocks), n_rows, n_together, *matrix)

    def run_span(_: int, span: tuple[int, int]) -> None:
        _keep_alive = blocks  # if the caller is interrupted, this thread may still be reading
        kernel(journey, Block(*np.empty((4, BLOCK_ROWS), np.int64)), *span)

    share = max(threads.share(n_rows), 2 * WORK_PER_THREAD // n_steps)
    threads.map(run_span, spans(0, n_rows, min(share, _MOST_STEPS_PER_TASK // n_steps)))


def _threads(router: Router, features: Features, n_jobs: int | None) -> Threads:
    n_steps = min(int(router.depths.sum()) + 1, 16 * len(router.depths))
    return Threads(thread_count(n_jobs, features.n_rows * n_steps // 4))
