"""Share rows among threads for prediction, to be read where they lie or through a copy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gputree.backends.columns import column_table
from gputree.backends.cpu.sweeps import Plan
from gputree.backends.cpu.tiles import NO_TILING, new_tile, tested_columns, tiling_of
from gputree.backends.threads import WORK_PER_THREAD, Threads, spans, thread_count
from gputree.data import columns
from gputree.data.features import Features
from gputree.data.sparse_rows import SparseRows
from gputree.kernels.cpu.predict import Block
from gputree.kernels.cpu.stored import StoredRows
from gputree.kernels.cpu.sweep import TOP_DEPTH
from gputree.kernels.cpu.tiles import RUN_ROWS, Tiling
from gputree.kernels.cpu.trials import BLOCK_ROWS, GROUP_ROWS
from gputree.kernels.layout import Journey, Router
from gputree.kernels.struct import address_of

_MOST_STEPS_PER_TASK = 1 << 27  # short enough for Ctrl-C
_LONG_ROW_BYTES = 512
_MOST_GROUP_TESTS = 1 << 15  # whose results a thread holds, unless one group has more
_CACHED_COPY_BYTES, _MOST_COPY_BYTES = 1 << 19, 1 << 25  # of a thread's rows
_CACHED_STEPS = 1 << 20  # a larger model comes from memory, which takes more rows to repay
# Columns that can be copied in the time that a tile saves on one step: through a plain matrix,
# separate columns, and sparse ones.
_COPIES_PER_STEP = 0.5, 4, 24

_NOT_STORED = StoredRows.blank()


def _new_block(tiling: Tiling, n_together: int, stored: StoredRows = _NOT_STORED) -> Block:
    rows, slots, places, leaves = np.empty((4, BLOCK_ROWS), np.int64)
    return Block(rows, slots, places, leaves, new_tile(tiling, n_together), stored)


def _count_steps(router: Router, plan: Plan | None) -> int:
    """About how many a row takes, beyond what is swept."""
    if plan and plan.is_whole:
        return 0
    n_trees = len(router.roots)
    usual = (len(router.steps) // n_trees).bit_length() + 2
    return min(sum(router.depths.tolist()), usual * n_trees) - (TOP_DEPTH * n_trees if plan else 0)


def threads_for(
    router: Router, features: Features, plan: Plan | None, n_jobs: int | None
) -> Threads:
    """Starting one takes as long as some 200,000 steps, and a tree's sweep as long as three."""
    n_steps = _count_steps(router, plan) + (3 * len(router.roots) if plan else 1)
    return Threads(thread_count(n_jobs, features.n_rows * n_steps // 8))


def send_rows(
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
            return _journey(blocks, n_together), _new_block(tiling, n_together)
        dense = _dense_rows(matrix, n_together)
        return _journey([dense], n_together), _new_block(tiling, n_together, _stored(matrix, dense))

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
    n_trees, is_whole = len(router.roots), plan and plan.is_whole
    count = RUN_ROWS if n_trees == 1 else 1024 + len(router.steps) // n_trees
    count = GROUP_ROWS if is_whole else count
    count = min(count, n_rows + BLOCK_ROWS - 1)
    if copied_bytes:
        room = _CACHED_COPY_BYTES * (8 if len(router.steps) > _CACHED_STEPS else 1)
        count = min(count, room // copied_bytes + BLOCK_ROWS)
    elif not is_whole and row_bytes > _LONG_ROW_BYTES and count * row_bytes > router.steps.nbytes:
        return 2 * BLOCK_ROWS
    if plan and count > GROUP_ROWS:
        most = _MOST_GROUP_TESTS // len(plan.tests.bounds) + 1
        return min(count // GROUP_ROWS, most) * GROUP_ROWS
    return count // BLOCK_ROWS * BLOCK_ROWS
