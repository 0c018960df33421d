"""Allocate what the CPU kernels work in."""

import numpy as np
from numpy.typing import NDArray

from gputree.backends.protocol import Records
from gputree.kernels.cpu.lanes import LANES
from gputree.kernels.cpu.ranking import BUCKET_BITS
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, PLANE, TILE_ENTRIES, TOTALS, Scratch, Visit
from gputree.kernels.layout import CUT, EXHAUSTIVE_LEVELS, NODE, Fit, plane_count

_BLOCK_CELLS = 1 << 16  # of a passing histogram: half a megabyte
_MOST_BLOCK_CELLS = 1 << 21  # where classes are so many that one column needs more
_CACHE_LINE = 64


def aligned_words(count: int) -> NDArray[np.int64]:
    """Uninitialised words that start on a cache line, as each load of eight then does."""
    words = np.empty(count + LANES, np.int64)
    skip = -words.ctypes.data % _CACHE_LINE // 8
    return words[skip : skip + count]


def new_visit(fit: Fit, node: Records | None = None) -> Visit:
    """Room to search a node in."""
    binnings = fit.bins.binnings
    n_levels = int(binnings["n_bins"][binnings["is_categorical"] != 0].max(initial=0))
    return Visit(
        node=np.zeros(1, NODE) if node is None else node.copy(),
        totals=np.zeros(1, TOTALS),
        planes=np.empty(plane_count(fit.rule), PLANE),
        cut=np.zeros(1, CUT),
        level_marks=np.empty(n_levels + 1, np.uint8),
        levels=np.empty(n_levels),
    )


def new_scratch(fit: Fit, cancelled: NDArray[np.uint8]) -> Scratch:
    """Room for any node. The system backs only the pages that are touched."""
    widest = int(fit.bins.binnings["n_bins"].max()) + 2 * LANES
    n_entries = (len(fit.entries.marks) + 2 * LANES) & -LANES
    n_cuts = max(n_entries, widest, 1 << EXHAUSTIVE_LEVELS) + LANES
    n_block = min(max(plane_count(fit.rule) * widest, _BLOCK_CELLS), _MOST_BLOCK_CELLS)
    return Scratch(
        cancelled=cancelled,
        has_words=np.zeros(1, np.uint8),
        words=aligned_words(3 * n_entries),
        codes=np.empty(n_entries, np.int32),
        keys=aligned_words(n_entries),
        ranks=aligned_words(n_entries),
        sort_keys=aligned_words(2 * n_entries),
        sort_places=np.empty(2 * n_entries, np.int32),
        sort_ranges=np.empty(3 * n_entries, np.int32),
        buckets=np.empty((1 << BUCKET_BITS) + 1, np.int32),
        sums=aligned_words(n_cuts),
        left_weight=aligned_words(n_cuts),
        left_amount=aligned_words(n_cuts),
        left_count=aligned_words(n_cuts),
        left_terms=aligned_words(n_cuts).view(np.float64),
        right_terms=aligned_words(n_cuts).view(np.float64),
        level_groups=np.empty(n_cuts, np.int32),
        level_weights=aligned_words(n_cuts),
        level_order=np.empty(n_cuts, np.int32),
        level_ranks=aligned_words(n_cuts),
        arranged=aligned_words(n_cuts),
        tile=aligned_words(TILE_ENTRIES),
        window_planes=np.empty(plane_count(fit.rule), PLANE),
        drawn=np.empty(BLOCK_COLUMNS, np.int32),
        places=np.empty(BLOCK_COLUMNS, np.int64),
        block_columns=np.empty(BLOCK_COLUMNS, np.int32),
        block_offsets=np.empty(BLOCK_COLUMNS, np.int32),
        block=aligned_words(n_block),
    )
