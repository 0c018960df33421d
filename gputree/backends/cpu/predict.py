"""Prediction on the CPU's cores."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table
from gputree.backends.cpu.memory import aligned_words
from gputree.backends.threads import WORK_PER_THREAD, Threads, spans, thread_count
from gputree.data.features import Features
from gputree.kernels.cpu.predict import Block, poll_trees, route_rows
from gputree.kernels.cpu.sweep import BLOCK_ROWS, MOST_LEAVES, PICK, Sweep, lay_picks
from gputree.kernels.layout import Answers, Bags, Ballots, Journey, Poll, Router
from gputree.kernels.struct import address_of

_MOST_STEPS_PER_TASK = 1 << 27  # short enough for Ctrl-C
_LONG_ROW_BYTES = 512
_LEAST_SWEPT_ROWS = 32
_LEAF_NUMBERS = np.arange(MOST_LEAVES).astype(np.uint8)[:, None]
_SWEEPS: WeakKeyDictionary[Router, Sweep] = WeakKeyDictionary()
_NO_SWEEP = Sweep(*(np.empty(0, item) for item in Sweep.item_types().values()))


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
    n_columns = features.n_columns
    shared = _plan_sweep(router, n_columns) if features.n_rows >= _LEAST_SWEPT_ROWS else _NO_SWEEP
    if shared is _NO_SWEEP:
        _send_rows(partial(poll_trees, router, ballots, poll, shared), router, features, threads)
        return
    is_single = all(np.can_cast(block.values.dtype, np.float32) for block in features.blocks)

    def sweep_rows(*arguments: Any) -> None:
        size = n_columns * BLOCK_ROWS
        leaves = aligned_words(2 * MOST_LEAVES * BLOCK_ROWS // 8).view(np.uint8)
        leaves.reshape(2, MOST_LEAVES, -1)[0] = _LEAF_NUMBERS
        singles = aligned_words(size // 2 if is_single else 0).view(np.float32)
        sweep = Sweep(
            shared.picks, shared.columns, aligned_words(size).view(np.float64), singles, leaves
        )
        poll_trees(router, ballots, poll, sweep, *arguments)

    _send_rows(sweep_rows, router, features, threads)


def _plan_sweep(router: Router, n_columns: int) -> Sweep:
    """What all threads share, or `_NO_SWEEP` if stepping is quicker."""
    if router not in _SWEEPS:
        n_splits, sweep = (len(router.steps) - len(router.roots)) // 2, _NO_SWEEP
        are_small = np.diff(router.roots, append=len(router.steps)).max() < 2 * MOST_LEAVES
        # Sweeping first copies each row, which takes a few splits for each column to repay.
        if are_small and n_splits >= 4 * n_columns and len(router.levels) == 0:
            columns = np.unique(router.steps["column"])
            sweep = replace(sweep, picks=np.empty(n_splits, PICK), columns=columns)
            lay_picks(router, sweep)
        _SWEEPS[router] = sweep
    return _SWEEPS[router]


def _send_rows(
    kernel: Callable[..., None], router: Router, features: Features, threads: Threads
) -> None:
    """Call `kernel(journey, block, start, stop)` on all the rows."""
    n_rows, blocks, n_steps = features.n_rows, features.blocks, int(router.depths.sum()) + 1
    matrix = (address_of(blocks[0].values), *blocks[0].values.strides) if len(blocks) == 1 else ()
    journey = Journey(column_table(blocks), n_rows, _count_together(router, features), *matrix)

    def run_span(_: int, span: tuple[int, int]) -> None:
        _keep_alive = blocks  # if the caller is interrupted, this thread may still be reading
        kernel(journey, Block(*np.empty((4, BLOCK_ROWS), np.int64)), *span)

    share = max(threads.share(n_rows), 2 * WORK_PER_THREAD // n_steps)
    threads.map(run_span, spans(0, n_rows, min(share, _MOST_STEPS_PER_TASK // n_steps)))


def _count_together(router: Router, features: Features) -> int:
    """Enough rows to repay fetching a tree, unless they would take more of the cache than all."""
    count = (2048 + 2 * len(router.steps) // len(router.roots)) & -BLOCK_ROWS
    row_bytes = sum(block.values[0].nbytes for block in features.blocks)
    is_heavier = row_bytes > _LONG_ROW_BYTES and count * row_bytes > router.steps.nbytes
    return 2 * BLOCK_ROWS if is_heavier else count


def _threads(router: Router, features: Features, n_jobs: int | None) -> Threads:
    n_steps = min(int(router.depths.sum()) + 1, 16 * len(router.depths))
    return Threads(thread_count(n_jobs, features.n_rows * n_steps // 4))
