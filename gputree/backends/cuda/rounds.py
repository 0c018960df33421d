"""One round on a card: search a frontier's nodes, write their children, and move their entries.

Nodes fall into four tiers by size. The largest get a stored histogram, built by many blocks. A
middling one has a block to itself. So has a modest one, whose entries fit in shared memory, and a
small one has a warp. Those last two tiers know nothing of categories.
"""

from itertools import pairwise

import numpy as np

from gputree.backends.cuda.histograms import MOST_GRID_ROWS, build_histograms
from gputree.backends.cuda.launch import BLOCK_THREADS, launch, launch_threads, launch_warps, limits
from gputree.backends.cuda.memory import carve, upload
from gputree.backends.cuda.room import Room
from gputree.backends.protocol import Records
from gputree.kernels.cuda.workspace import (
    ITEM_WORDS,
    JOB,
    MOST_TEAM_WARPS,
    NARROW_WORDS,
    RUN_ITEMS,
    SEARCH_WARPS,
    SPARE_GROUPS,
    WARP,
    WINDOW_TURN,
    Frontier,
    Round,
    Search,
    Sorting,
    modest_words,
)
from gputree.kernels.layout import SQUARED_ERROR, Fit, Table
from gputree.model.lists import starts_of

WIDE_THREADS = 512  # in a block whose work is a long, simple loop
_WARP_ROWS = 256  # of a middling node, for each warp of its block
_SHORT_ROWS = (128,)  # where modest nodes are many, these go apart, so that more fit at once
_ITEM_BYTES = 8 * ITEM_WORDS + 24

type Common = tuple[Fit, Table, Frontier, Search, Round]


def grow_round(fit: Fit, table: Table, room: Room, census: Round, n_middle_rows: int) -> None:
    """Launch it all. Only where large nodes may need sorting does this wait for the card."""
    common = fit, table, room.frontier, room.search, census
    if census.n_large:
        _grow_large(common, room)
    if census.n_middle:
        # Several warps share a node's columns where nodes are few or long.
        wanted = max(room.n_warps, n_middle_rows // _WARP_ROWS) // census.n_middle
        most = min(
            MOST_TEAM_WARPS, limits().shared_bytes // (8 * NARROW_WORDS), fit.rule.max_features
        )
        n_warps = max(n for n in (1, 2, 3, 4, 6, 12) if n <= max(min(wanted, most), 1))
        n_blocks = min(census.n_middle, room.n_warps // n_warps, room.n_middle_blocks)
        launch(
            "grow_middle", (n_blocks,), n_warps * WARP, *common, shared=8 * NARROW_WORDS * n_warps
        )
    if census.n_modest:
        _grow_modest(common, room)
    launch("grow_small", (-(-census.n_small // SEARCH_WARPS),), SEARCH_WARPS * WARP, *common)


def _grow_modest(common: Common, room: Room) -> None:
    fit, _, frontier, _, census = common
    wanted = min(4 * room.n_warps // census.n_modest, MOST_TEAM_WARPS, fit.rule.max_features)
    cuts = [] if wanted else [n for n in _SHORT_ROWS if n < frontier.modest_rows]
    for fewer, most in pairwise([0, *cuts, frontier.modest_rows]):
        of_node, of_warp = modest_words(most, fit.rule.n_classes)
        n_warps = max(min(wanted, (limits().shared_bytes // 8 - of_node) // of_warp), 1)
        grid, shared = (census.n_modest,), 8 * (of_node + n_warps * of_warp)
        launch("grow_modest", grid, n_warps * WARP, *common, fewer, most, shared=shared)


def _grow_large(common: Common, room: Room) -> None:
    fit, _, frontier, search, census = common
    rule, n_large, n_tiles = fit.rule, census.n_large, census.n_tiles
    may_rescale = rule.criterion == SQUARED_ERROR or (rule.n_classes and rule.has_fractions)
    build_histograms(common, room.store, census.n_build_tiles, is_again=False)
    if may_rescale:
        launch_warps("find_large_extremes", n_tiles, *common)
    if search.needs_scatter:
        launch_warps("sum_large_moments", n_tiles, *common)
    launch_warps("open_large", n_large, *common)
    if may_rescale:
        grid = n_large, min(-(-room.slot_cells // (64 * BLOCK_THREADS)), MOST_GRID_ROWS)
        launch("clear_rescaled", grid, BLOCK_THREADS, frontier, search, room.store)
        build_histograms(common, room.store, n_tiles, is_again=True)
    n_blocks = -(-min(n_large * census.n_shares, room.n_large_warps) // SEARCH_WARPS)
    launch("search_large", (n_blocks,), SEARCH_WARPS * WARP, *common, room.store)
    launch_warps("choose_offers", n_large, *common)
    launch_warps("mark_large", n_tiles, *common)
    if room.may_sort:
        _run_jobs(common, room)
    launch_warps("count_large", n_tiles, *common)
    threads = WIDE_THREADS if n_tiles > 64 * n_large else WARP
    launch("settle_large", (n_large,), threads, *common)
    launch_warps("partition_large", n_tiles, *common)


def _run_jobs(common: Common, room: Room) -> None:
    """Read back what is to be sorted, and take it in batches that fit."""
    n_large, width = common[-1].n_large, 2 + common[0].rule.n_tree_columns
    requests = room.search.requests.part(0, n_large * width).get().reshape(n_large, width)
    owners, kinds = np.nonzero(requests[:, 1:])
    if len(owners) == 0:
        return
    jobs, n_rows = np.zeros(len(owners), JOB), requests[owners, 0]
    jobs["owner"], jobs["turn"] = owners, np.where(kinds, kinds - 1, WINDOW_TURN)
    jobs["n_items"] = np.where(kinds, n_rows, requests[owners, 1])
    ends, start = starts_of(jobs["n_items"] + 2 * SPARE_GROUPS) * _ITEM_BYTES, 0
    while start < len(jobs):
        stop = max(int(ends.searchsorted(ends[start] + room.spare_bytes, "right")) - 1, start + 1)
        _sort_and_search(common, jobs[start:stop], n_rows[start:stop])
        start = stop


def _sort_and_search(common: Common, jobs: Records, n_rows: Records) -> None:
    sizes, totals = jobs["n_items"], []
    for name, counts in (
        ("first_item", sizes),
        ("first_tile", -(-n_rows // common[2].tile_rows)),
        ("first_run", -(-sizes // RUN_ITEMS)),
    ):
        starts = starts_of(counts)
        jobs[name] = starts[:-1]
        totals.append(int(starts[-1]))
    (n_items, n_tiles, n_runs), longest = totals, int(sizes.max())
    n_words = ITEM_WORDS * (n_items + SPARE_GROUPS * len(jobs))
    arrays = carve(Sorting, keys=2 * n_items, places=2 * n_items, offers=len(jobs), work=n_words)
    sorting = Sorting(upload(jobs), n_tiles, **arrays)
    threads = min(-(-longest // (2 * WARP)) * WARP, WIDE_THREADS)
    launch_warps("gather_jobs", n_tiles, *common, sorting)
    launch("sort_runs", (n_runs,), threads, sorting)
    width, half = RUN_ITEMS, 0
    while width < longest:
        launch("merge_runs", (n_runs,), threads, sorting, width, half)
        width, half = 2 * width, 1 - half
    launch(
        "search_jobs", (len(jobs),), min(threads, MOST_TEAM_WARPS * WARP), *common, sorting, half
    )
    launch_threads("choose_jobs", len(jobs), common[3], sorting)
    launch("commit_jobs", (len(jobs),), threads, *common, sorting, half)
