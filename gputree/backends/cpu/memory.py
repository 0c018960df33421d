"""Allocate what the CPU kernels work in."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gputree.backends.protocol import Records
from gputree.kernels.cpu.lanes import LANES
from gputree.kernels.cpu.ranking import BUCKET_BITS
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, PLANE, TILE_ENTRIES, TOTALS, Scratch, Visit
from gputree.kernels.layout import CUT, EXHAUSTIVE_LEVELS, NODE, Fit, plane_count
from gputree.kernels.struct import address_of

_BLOCK_CELLS = 1 << 16  # of a passing histogram: half a megabyte
_MOST_BLOCK_CELLS = 1 << 21  # where classes are so many that one column needs more
_CACHE_LINE = 64
_HUGE_PAGES = 1 << 22  # bytes from which NumPy asks for them


def unbacked(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array of which little may be used.

    NumPy asks for huge pages for a long array, and then the first touch would cost two megabytes.
    """
    size = count * np.dtype(dtype).itemsize
    if size < _HUGE_PAGES:
        return np.empty(count, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


def aligned_words(count: int) -> NDArray[np.int64]:
    """Uninitialised words that start on a cache line, as each load of eight then does."""
    words = np.empty(count + LANES, np.int64)
    skip = -address_of(words) % _CACHE_LINE // 8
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
    lengths = [
        ("has_words", 1),
        ("codes keys ranks", n_entries),
        ("sort_keys sort_places", 2 * n_entries),
        ("words sort_ranges", 3 * n_entries),
        ("buckets", (1 << BUCKET_BITS) + 1),
        ("sums left_weight left_amount left_count left_terms right_terms", n_cuts),
        ("level_groups level_weights level_order level_ranks arranged", n_cuts),
        ("tile", 2 * TILE_ENTRIES),
        ("paired", _BLOCK_CELLS),
        ("window_planes", plane_count(fit.rule)),
        ("drawn places block_columns block_offsets", BLOCK_COLUMNS),
        ("block", n_block),
    ]
    places, size = [], 0
    for names, count in lengths:
        for name in names.split():
            item: Any = Scratch.item_types()[name]
            places.append((name, item, count, size))
            size += (count * item.itemsize // _CACHE_LINE + 1) * _CACHE_LINE
    memory = aligned_words(size // 8) if size < _HUGE_PAGES else unbacked(size, np.uint8)
    arrays = {name: np.frombuffer(memory, item, n, offset) for name, item, n, offset in places}
    return Scratch(cancelled=cancelled, **arrays)
