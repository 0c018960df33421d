"""Prediction on the CPU's cores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table
from gputree.backends.cpu.sweeps import NO_SWEEP, Plan, plan_sweeps
from gputree.backends.cpu.tiles import NO_TILING, new_tile, tested_columns, tiling_of
from gputree.backends.threads import WORK_PER_THREAD, Threads, spans, thread_count
from gputree.data import columns
from gputree.data.features import Features
from gputree.data.sparse_rows import SparseRows
from gputree.kernels.cpu.forks import poll_forks, walk_rows
from gputree.kernels.cpu.predict import Block, poll_trees, route_rows
from gputree.kernels.cpu.stored import StoredRows
from gputree.kernels.cpu.sweep import BLOCK_ROWS, TOP_DEPTH
from gputree.kernels.cpu.tiles import RUN_ROWS, Tiling
from gputree.kernels.layout import Answers, Bags, Ballots, Forks, Journey, Poll, Router
from gputree.kernels.struct import address_of

_MOST_STEPS_PER_TASK = 1 << 27  # short enough for Ctrl-C
_MOST_FORKED_ROWS = 1 << 15
_LONG_ROW_BYTES = 512
_LEAST_SWEPT_ROWS = 32
_MOST_TEST_WORDS = 1 << 16  # that a thread holds
_CACHED_COPY_BYTES, _MOST_COPY_BYTES = 1 << 19, 1 << 25  # of a thread's rows
# Columns that can be copied in the time that a tile saves on one step: through a plain matrix,
# separate columns, and sparse ones.
_COPIES_PER_STEP = 0.5, 4, 24

_NOT_STORED = StoredRows.blank()


def route(
    router: Router, outcomes: NDArray[np.int64], features: Features, n_jobs: int | None
) -> NDArray[np.int64]:
    """The outcome of each row's leaf."""
    answers = Answers(outcomes, np.empty(features.n_rows, np.int64))
    with _threads(router, features, None, n_jobs) as threads:
        _send_rows(partial(route_rows, router, answers), router, features, None, threads)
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
    found = new_poll(bags, start, features)
    with _threads(router, features, _plan_for(router, features), n_jobs) as threads:
        add_ballots(router, ballots, found, features, threads)
    return found


def new_poll(bags: Bags, start: NDArray[np.float64], features: Features) -> Poll:
    """Each row's sums, at `start`."""
    n_voters = np.zeros(features.n_rows if len(bags.bounds) else 0, np.int32)
    sums = np.empty((features.n_rows, len(start)))
    sums[:] = start
    return Poll(bags, sums.ravel(), len(start), 1, n_voters)


def walk(
    forks: Forks, features: Features, start: Any, n_steps: int, n_jobs: int | None
) -> NDArray[np.int64]:
    """See `backends.forks.walk`."""
    nodes = np.zeros(features.n_rows, np.int64) if start is None else start.copy()
    answers = Answers(nodes[:0], nodes)
    _share_rows(
        lambda journey, *span: walk_rows(forks, answers, journey, n_steps, *span), features, n_jobs
    )
    return nodes


def poll_by_forks(
    forks: Forks, ballots: Ballots, bag: Bags, poll: Poll, features: Features, n_jobs: int | None
) -> None:
    """Add one tree's ballots to the poll."""
    _share_rows(partial(poll_forks, forks, ballots, replace(poll, bags=bag)), features, n_jobs)


def _share_rows(kernel: Callable[..., None], features: Features, n_jobs: int | None) -> None:
    n_rows, blocks = features.n_rows, features.blocks
    journey = Journey(column_table(blocks), n_rows)

    def run_span(_: int, span: tuple[int, int]) -> None:
        _keep_alive = blocks  # if the caller is interrupted, this thread may still be reading
        kernel(journey, *span)

    with Threads(thread_count(n_jobs, 16 * n_rows)) as threads:
        threads.map(run_span, spans(0, n_rows, min(threads.share(n_rows), _MOST_FORKED_ROWS)))


def add_ballots(
    router: Router, ballots: Ballots, poll: Poll, features: Features, threads: Threads
) -> None:
    """Add to the poll's sums."""
    plan = _plan_for(router, features)
    is_single = all(np.can_cast(values.dtype, np.float32) for values in features.matrices)

    def poll_span(journey: Journey, *arguments: Any) -> None:
        sweep = plan.new_sweep(journey.n_together, is_single) if plan else NO_SWEEP
        poll_trees(router, ballots, poll, sweep, journey, *arguments)

    _send_rows(poll_span, router, features, plan, threads)


def new_block(tiling: Tiling, n_together: int, stored: StoredRows = _NOT_STORED) -> Block:
    """A thread's room for so many rows at a time."""
    rows, slots, places, leaves = np.empty((4, BLOCK_ROWS), np.int64)
    return Block(rows, slots, places, leaves, new_tile(tiling, n_together), stored)


def _plan_for(router: Router, features: Features) -> Plan | None:
    return plan_sweeps(router) if features.n_rows >= _LEAST_SWEPT_ROWS else None


def _count_steps(router: Router, plan: Plan | None) -> int:
    """About how many a row takes, beyond what is swept."""
    if plan and plan.n_grouped == 1:
        return 0
    n_trees = len(router.roots)
    usual = (len(router.steps) // n_trees).bit_length() + 2
    return min(sum(router.depths.tolist()), usual * n_trees) - (TOP_DEPTH * n_trees if plan else 0)


def _threads(router: Router, features: Features, plan: Plan | None, n_jobs: int | None) -> Threads:
    """Starting one takes as long as some 200,000 steps, and a tree's sweep as long as three."""
    n_steps = _count_steps(router, plan) + (3 * len(router.roots) if plan else 1)
    return Threads(thread_count(n_jobs, features.n_rows * n_steps // 8))


def _send_rows(
    kernel: Callable[..., None],
    router: Router,
    features: Features,
    plan: Plan | None,
    threads: Threads,
) -> None:
    """Call `kernel(journey, block, start, stop)` on all the rows."""
    n_rows, n_steps, matrix = features.n_rows, sum(router.depths.tolist()) + 1, _to_spread(features)
    blocks = features.blocks if matrix is None else [_dense_rows(matrix, 1)]
    tiling = _tiling_for(router, blocks, plan) if n_rows >= BLOCK_ROWS else NO_TILING
    own_bytes = sum(block.n_bytes for block in blocks) // blocks[0].values.shape[0]
    copied = 4 * tiling.n_strips + (0 if matrix is None else own_bytes)
    n_together = _count_together(router, n_rows, plan, own_bytes, copied)
    rooms: dict[int, tuple[Journey, Block]] = {}

    def new_room() -> tuple[Journey, Block]:
        if matrix is None:
            return _journey(blocks, n_together), new_block(tiling, n_together)
        dense = _dense_rows(matrix, n_together)
        return _journey([dense], n_together), new_block(tiling, n_together, _stored(matrix, dense))

    def run_span(thread: int, span: tuple[int, int]) -> None:
        # If the caller is interrupted, this thread may still be reading: `new_room` holds the rows.
        kernel(*(rooms.get(thread) or rooms.setdefault(thread, new_room())), *span)

    share = max(threads.share(n_rows), 2 * WORK_PER_THREAD // n_steps)
    threads.map(run_span, spans(0, n_rows, min(share, _MOST_STEPS_PER_TASK // n_steps)))


def _is_matrix(blocks: Sequence[columns.Block]) -> bool:
    return len(blocks) == 1 and not blocks[0].is_sparse


def _journey(blocks: Sequence[columns.Block], n_together: int) -> Journey:
    values = blocks[0].values
    matrix = (address_of(values), *values.strides) if _is_matrix(blocks) else ()
    return Journey(column_table(blocks), values.shape[0], n_together, *matrix)


def _to_spread(features: Features) -> Any:
    """A CSR matrix, if a block of its rows in full is small, beside it or beside the cache."""
    if not isinstance(features, SparseRows):
        return None
    matrix = features.matrix
    most = min(max(matrix.data.nbytes, _CACHED_COPY_BYTES), _MOST_COPY_BYTES)
    return matrix if BLOCK_ROWS * matrix.shape[1] * matrix.dtype.itemsize <= most else None


def _dense_rows(matrix: Any, n_rows: int) -> columns.Block:
    return columns.Block(np.zeros((n_rows, matrix.shape[1]), matrix.dtype))


def _stored(matrix: Any, dense: columns.Block) -> StoredRows:
    kind = "singles" if matrix.dtype == np.float32 else "doubles"
    given = {"starts": matrix.indptr, "columns": matrix.indices, kind: matrix.data}
    arrays: dict[str, Any] = {name: np.ascontiguousarray(array) for name, array in given.items()}
    arrays[f"dense_{kind}"] = dense.values.ravel()
    return replace(_NOT_STORED, n_columns=matrix.shape[1], **arrays)


def _tiling_for(router: Router, blocks: Sequence[columns.Block], plan: Plan | None) -> Tiling:
    """`NO_TILING` if copying the columns would cost more than it saves."""
    is_plain = _is_matrix(blocks) and blocks[0].mask is None and not len(router.levels)
    worth = _COPIES_PER_STEP[2 if blocks[0].is_sparse else not is_plain]
    if is_plain and len(router.roots) == 1:
        return NO_TILING
    most = min(worth * _count_steps(router, plan), _MOST_COPY_BYTES // (8 * BLOCK_ROWS))
    is_repaid = most > 0 and sum(map(len, tested_columns(router))) <= most
    return tiling_of(router) if is_repaid else NO_TILING


def _count_together(
    router: Router, n_rows: int, plan: Plan | None, row_bytes: int, copied_bytes: int
) -> int:
    """Enough rows to repay fetching a tree, unless they would take more of the cache than all."""
    if plan and plan.n_grouped == 1:
        return BLOCK_ROWS
    n_trees = len(router.roots)
    count = RUN_ROWS if n_trees == 1 else 1024 + len(router.steps) // n_trees
    count = min(count, n_rows + BLOCK_ROWS - 1)
    if copied_bytes:
        count = min(count, _CACHED_COPY_BYTES // copied_bytes + BLOCK_ROWS)
    elif row_bytes > _LONG_ROW_BYTES and count * row_bytes > router.steps.nbytes:
        return 2 * BLOCK_ROWS
    most = _MOST_TEST_WORDS // len(plan.tests.bounds) + 1 if plan else count
    return min(count // BLOCK_ROWS, most) * BLOCK_ROWS
