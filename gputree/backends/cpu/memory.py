"""Allocate what the CPU kernels work in."""

import math
import mmap
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gputree.kernels.cpu.bundles import Bundles
from gputree.kernels.cpu.errands import NOTE_WORDS, Errands
from gputree.kernels.cpu.growth import CLAIMED_NODES
from gputree.kernels.cpu.lanes import LANES
from gputree.kernels.cpu.meshes import HEAD_WORDS
from gputree.kernels.cpu.method import MOST_GROUPS, Desk
from gputree.kernels.cpu.ranking import BUCKET_BITS
from gputree.kernels.cpu.store import Store
from gputree.kernels.cpu.workspace import (
    BLOCK_COLUMNS,
    NO_AIDS,
    PLANE,
    TILE_ENTRIES,
    TOTALS,
    Aids,
    Scratch,
    Sieve,
    Visit,
)
from gputree.kernels.layout import CUT, EXHAUSTIVE_LEVELS, NODE, Bins, Fit, Rule, Table, plane_count
from gputree.kernels.struct import address_of

_BLOCK_CELLS = 1 << 16  # of a passing histogram: half a megabyte
_MOST_BLOCK_CELLS = 1 << 21  # where classes are so many that one column needs more
_CACHED_CELLS = 1 << 16  # a histogram up to this size stays in a core's cache
_MOST_STORED_CELLS = 1 << 23  # in one histogram; four such fit for each thread
_MOST_RATIONED_CELLS, _LOPSIDED_DEPTH = 1 << 18, 16
_CELLS_PER_MESH_WORD = 4  # a histogram with fewer is stored rather than the sieve's sums
_MOST_MESH_WORDS = 1 << 17
STORED_ROWS_PER_MESH = 2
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


def new_visit(fit: Fit) -> Visit:
    """Room to search a node in."""
    binnings = fit.bins.binnings
    n_levels = int(binnings["n_bins"][binnings["is_categorical"] != 0].max(initial=0))
    return Visit(
        node=np.zeros(1, NODE),
        totals=np.zeros(1, TOTALS),
        planes=np.empty(plane_count(fit.rule), PLANE),
        cut=np.zeros(1, CUT),
        level_marks=np.empty(n_levels + 1, np.uint8),
        levels=np.empty(n_levels),
    )


def subtracts(rule: Rule, bins: Bins) -> bool:
    """Whether histograms of all the columns are worth storing."""
    is_small = plane_count(rule) * len(bins.edges) <= _MOST_STORED_CELLS
    return is_small and 2 * rule.max_features >= len(bins.binnings)


def new_store(fit: Fit, bundles: Bundles, sieve: Sieve, n_threads: int, dealt_rows: int) -> Store:
    """Room for the histograms, or sums by mesh, that let a child's be found by subtraction."""
    rule, n_rows, n_columns = fit.rule, len(fit.entries.marks), len(fit.bins.binnings)
    size = plane_count(rule) * len(fit.bins.edges)
    # Subtraction pays once a node's updates outweigh a few passes over its cells.
    passes = 0.25 if size <= _CACHED_CELLS else 1.5 if size <= 8 * _CACHED_CELLS else 5
    min_rows = int(passes * size / n_columns) + 16
    is_dense = fit.bins.columns["n_stored"].max(initial=-1) < 0
    mesh_size = HEAD_WORDS + 2 * sieve.size * n_columns
    is_meshed = sieve.size > 0 and mesh_size <= min(size // _CELLS_PER_MESH_WORD, _MOST_MESH_WORDS)
    if is_meshed:
        size, min_rows = mesh_size, STORED_ROWS_PER_MESH * sieve.size
    is_rationed = not subtracts(rule, fit.bins)
    is_long = rule.max_depth > _LOPSIDED_DEPTH and not rule.max_leaves and not is_meshed
    if is_rationed and not (is_long and size <= _MOST_RATIONED_CELLS and is_dense):
        min_rows = n_rows + 1
    n_waiting = min(n_threads, 2) * rule.max_leaves or (
        4 * n_rows // dealt_rows if dealt_rows else 0
    )
    wanted = n_waiting + n_threads * (2 + (n_rows // min_rows).bit_length())
    n_slots = min(wanted, 2 * (n_rows // min_rows), 4 * n_threads * _MOST_STORED_CELLS // size)
    return Store(aligned_words(n_slots * size), size, min_rows, bundles, is_meshed, is_rationed)


def new_table(fit: Fit, n_threads: int, most_levels: int) -> tuple[Table, int]:
    """Room for any trees' nodes, and how many levels threads may list after a call to stop."""
    rule, n_rows = fit.rule, len(fit.entries.marks)
    n_leaves = 2 * min(n_threads, 2) * rule.max_leaves  # with those whose turn never comes
    n_leaves = min(1 << min(rule.max_depth, 31), n_leaves or n_rows) * len(fit.roots)
    n_leaves = min(n_leaves, n_rows // rule.min_samples_leaf + len(fit.roots))
    n_nodes = 2 * n_leaves + n_threads * CLAIMED_NODES + 1
    spare = 2 * n_threads * most_levels
    levels = unbacked(spare + n_rows if most_levels else 0, np.float64)
    return Table(unbacked(n_nodes, NODE), levels, np.zeros(3, np.int64)), spare


def new_errands(fit: Fit, table: Table, most_rows: int) -> Errands:
    """Room for best-first growth."""
    n_leaves = min(fit.rule.max_leaves, len(table.nodes))
    states = unbacked(len(table.nodes) if n_leaves else 0, np.int64)
    return Errands(
        np.empty(n_leaves + 1, np.int64), states, np.zeros(NOTE_WORDS, np.int64), most_rows
    )


def new_scratch(
    fit: Fit, store: Store | None, cancelled: NDArray[np.uint8], aids: Aids = NO_AIDS
) -> Scratch:
    """Room for any node. The system backs only the pages that are touched."""
    widest = int(fit.bins.binnings["n_bins"].max()) + 2 * LANES
    n_entries = (len(fit.entries.marks) + 2 * LANES) & -LANES
    n_cuts = max(n_entries, widest, 1 << EXHAUSTIVE_LEVELS) + LANES
    n_block = min(max(plane_count(fit.rule) * widest, _BLOCK_CELLS), _MOST_BLOCK_CELLS)
    n_slots = len(store.cells) // store.size if store else 0
    n_sifted = len(aids.sieve.order) // len(fit.bins.binnings)
    lengths = [
        ("has_words", 1),
        ("entry_by_row", aids.n_sparse_rows),
        ("codes marks keys ranks", n_entries),
        ("sort_keys sort_places", 2 * n_entries),
        ("words sort_ranges", 3 * n_entries),
        ("buckets", (1 << BUCKET_BITS) + 1),
        ("sums left_weight left_amount left_count left_terms right_terms", n_cuts),
        ("level_groups level_weights level_order level_ranks arranged", n_cuts),
        ("tile", 2 * TILE_ENTRIES),
        ("paired", _BLOCK_CELLS),
        ("window_planes", plane_count(fit.rule)),
        ("drawn places block_columns block_offsets", BLOCK_COLUMNS),
        ("sifted sifted_turns", BLOCK_COLUMNS),
        ("lane_starts", 2 * LANES * BLOCK_COLUMNS),
        ("mesh_ends mesh_flags", 2 * aids.sieve.size),
        ("members", n_sifted),
        ("pairs", 2 * n_sifted),
        ("mesh_cells", 2 * aids.sieve.size * BLOCK_COLUMNS),
        ("block", n_block),
        (
            "partial",
            3 * max(len(fit.bins.edges), len(store.bundles.bins.edges)) if n_slots and store else 0,
        ),
        ("holdings", 3),
        ("n_searched", 1),
        ("free_slots", n_slots),
        ("waiting forgone", 64),
    ]
    places, size = [], 0
    for names, count in lengths:
        for name in names.split():
            item: Any = Scratch.item_types()[name]
            places.append((name, item, count, size))
            size += (count * item.itemsize // _CACHE_LINE + 1) * _CACHE_LINE
    memory = aligned_words(size // 8) if size < _HUGE_PAGES else unbacked(size, np.uint8)
    arrays = {name: np.frombuffer(memory, item, n, offset) for name, item, n, offset in places}
    arrays["n_searched"][0] = arrays["members"][:] = 0
    return Scratch(cancelled, aids.sieve, aids.lists, **arrays)


def new_desk(fit: Fit, cancelled: NDArray[np.uint8]) -> Desk:
    """Room to judge any node of a frontier in."""
    n_columns, n_planes = len(fit.bins.binnings), plane_count(fit.rule)
    return Desk(
        new_visit(fit),
        new_scratch(fit, None, cancelled),
        whole=np.zeros(1, TOTALS),
        plane_totals=np.empty(n_planes, np.int64),
        columns=np.empty(n_columns, np.int32),
        gains=np.empty(n_columns),
        split_infos=np.empty(n_columns),
        stirling=_stirling_bits(),
        table=unbacked(MOST_GROUPS * (n_planes + LANES), np.float64),
        group_sums=np.empty(3 * MOST_GROUPS),
        group_links=np.empty(2 * MOST_GROUPS, np.int32),
    )


@cache
def _stirling_bits() -> NDArray[np.float64]:
    rows = [[1] + [0] * MOST_GROUPS]
    for _ in range(MOST_GROUPS):
        rows.append([0] + [k * rows[-1][k] + rows[-1][k - 1] for k in range(1, MOST_GROUPS + 1)])
    # Rounded, since libraries differ in a logarithm's last place.
    return np.array([round(math.log2(ways or 1), 6) for row in rows for ways in row])
