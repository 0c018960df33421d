"""Search a frontier on the card, in batches that fit the workspace.

Nodes fall into three tiers by size. The largest get a stored histogram, built by many blocks. The
middle ones are summed in one block's shared memory. The smallest are sorted by one warp. What bins
cannot settle becomes a job, and all of a batch's jobs are sorted together.
"""

from collections.abc import Iterator
from dataclasses import replace

import cupy
import numpy as np
from numpy.typing import NDArray

from gputree.backends.cuda import memory
from gputree.backends.cuda.histograms import HistogramStore
from gputree.backends.cuda.launch import RESIDENT_THREADS, launch, launch_threads, launch_warps
from gputree.backends.cuda.memory import Tiled, Workspace
from gputree.backends.protocol import Edges, Grown, Records
from gputree.kernels.cuda.workspace import (
    ITEM_WORDS,
    JOB,
    MOST_SORTED_THREADS,
    NARROW_CELLS,
    OFFER,
    SEARCH_WARPS,
    SPARE_GROUPS,
    WARP,
    WINDOW_TURN,
    Listing,
    Search,
    Sorting,
)
from gputree.kernels.layout import CHANCE_LEVELS, LEAF, UNSEARCHED, Fit, plane_count
from gputree.model.tree import starts_of

SMALL_ROWS = WARP
NODE_BYTES = 256  # of workspace, for a node of any tier
ITEM_BYTES = 8 * ITEM_WORDS + 24
_MOST_SHARES = 64  # of a node's columns


class Searcher:
    """Runs the search kernels of one fit."""

    def __init__(self, fit: Fit, edges: Edges, workspace: Workspace, store: HistogramStore) -> None:
        self._fit, self._edges, self._workspace, self._store = fit, edges, workspace, store
        self._is_categorical = edges.binnings["is_categorical"] != 0
        has_many_levels = (edges.binnings["n_bins"][self._is_categorical] > CHANCE_LEVELS).any()
        self._needs_variance = has_many_levels and not fit.rule.n_classes

    def search(self, nodes: Records) -> Iterator[Grown]:
        """See `Stand.search`."""
        n_drawn, n_columns = self._fit.rule.max_features, self._fit.rule.n_tree_columns
        places = np.arange(len(nodes))
        for turns in range(n_drawn), range(n_drawn, n_columns):
            tiers = np.where(
                self._store.is_large(nodes[places]), 0, 1 + (nodes["n_rows"][places] <= SMALL_ROWS)
            )
            order = np.argsort(tiers.astype(np.int8), kind="stable")
            places, tiers, unsplit = places[order], tiers[order], [places[:0]]
            for batch in self._batches(tiers, len(turns)):
                with self._workspace.frame():
                    found = self._search_batch(nodes[places[batch]], tiers[batch], turns)
                draws_on = (found["column"] == UNSEARCHED) & (turns.stop < n_columns)
                found["column"][found["column"] == UNSEARCHED] = LEAF
                unsplit.append(places[batch][draws_on])
                yield self._with_levels(places[batch][~draws_on], found[~draws_on])
            places = np.concatenate(unsplit)

    def _share_bytes(self, tiers: NDArray[np.int64]) -> NDArray[np.int64]:
        """What each node needs for every block that searches its columns."""
        wide = 8 * ITEM_WORDS * self._store.struct.wide_cells * (tiers == 0)
        return SEARCH_WARPS * (OFFER.itemsize + NARROW_CELLS + wide) * (tiers < 2)

    def _batches(self, tiers: NDArray[np.int64], n_turns: int) -> Iterator[slice]:
        dense_bytes = 4 * n_turns + 24 * plane_count(self._fit.rule)
        costs = NODE_BYTES + dense_bytes * (tiers < 2) + self._share_bytes(tiers)
        n_large, most_large = np.count_nonzero(tiers == 0), self._store.batch_size
        for batch in self._workspace.batches(costs, 1 / 8):
            start = batch.start
            while min(n_large, batch.stop) - start > most_large:
                yield slice(start, start + most_large)
                start += most_large
            yield slice(start, batch.stop)

    def _search_batch(self, nodes: Records, tiers: NDArray[np.int64], turns: range) -> Records:
        fit, room = self._fit, self._workspace
        n_large, n_dense = np.count_nonzero(tiers == 0), int(np.count_nonzero(tiers < 2))
        frontier, n_tiles = tiled = room.frontier(nodes)
        # Where nodes are few, several blocks share the columns of each.
        filling = RESIDENT_THREADS // (SEARCH_WARPS * WARP * max(n_dense, 1))
        affordable = room.free // (8 * int(self._share_bytes(tiers).sum()) + 1)
        shares = max(min(filling, affordable, -(-len(turns) // SEARCH_WARPS), _MOST_SHARES), 1)
        n_offers, n_wide_offers = (n * shares * SEARCH_WARPS for n in (n_dense, int(n_large)))
        search = Search(
            n_dense=n_dense,
            first_turn=turns.start,
            last_turn=turns.stop,
            slots=room.empty(n_dense, np.int32),
            offers=room.empty(n_offers, OFFER),
            offer_levels=room.empty(n_offers * NARROW_CELLS * self._is_categorical.any(), np.uint8),
            wide_work=room.empty(
                n_wide_offers * ITEM_WORDS * self._store.struct.wide_cells, np.int64
            ),
            best=room.empty(len(nodes), OFFER),
            outside=room.zeros(n_dense * plane_count(fit.rule) * 3, np.int64),
            requests=room.zeros(n_dense * (1 + len(turns)), np.int32),
        )
        if len(fit.entries.targets) or fit.rule.has_fractions:
            launch_warps("find_extremes", n_tiles, fit, frontier)
        if self._needs_variance:
            launch_warps("sum_moments", n_tiles, fit, frontier)
        launch_threads("open_nodes", len(nodes), fit, frontier, search)

        slots = np.full(n_dense, -1, np.int32)
        slots[:n_large] = self._store.prepare(nodes[:n_large], frontier)
        search.slots.set(slots)
        threads = SEARCH_WARPS * WARP
        launch(
            "search_small",
            (-(-(len(nodes) - n_dense) // SEARCH_WARPS),),
            threads,
            fit,
            frontier,
            search,
        )
        if n_dense:
            launch(
                "search_dense",
                (n_dense, shares),
                threads,
                fit,
                frontier,
                search,
                self._store.struct,
            )
            launch_threads("choose_offers", n_dense, search)
            launch_warps("mark_entries", n_tiles, fit, frontier, search)
            self._run_jobs(nodes, tiled, search)
        launch_threads("settle_splits", len(nodes), fit, frontier, search)
        launch_warps("settle_marks", n_tiles, fit, frontier)
        found = frontier.nodes.get()
        self._store.keep(found[:n_large], slots[:n_large], found["column"][:n_large] >= 0)
        return found

    def _run_jobs(self, nodes: Records, tiled: Tiled, search: Search) -> None:
        requests = search.requests.get().reshape(search.n_dense, -1)
        owners, kinds = np.nonzero(requests)
        jobs = np.zeros(len(owners), JOB)
        jobs["node"] = owners
        jobs["turn"] = np.where(kinds, search.first_turn + kinds - 1, WINDOW_TURN)
        jobs["n_items"] = np.where(kinds, nodes["n_rows"][owners], requests[owners, 0])
        costs = (jobs["n_items"].astype(np.int64) + SPARE_GROUPS) * ITEM_BYTES + NODE_BYTES
        for batch in self._workspace.batches(costs, 3 / 4):
            with self._workspace.frame():
                self._sort_and_search(jobs[batch], nodes, tiled, search)

    def _sort_and_search(self, jobs: Records, nodes: Records, tiled: Tiled, search: Search) -> None:
        room, starts = self._workspace, starts_of(jobs["n_items"])
        jobs["first_item"], n_items = starts[:-1], int(starts[-1])
        tiles, n_tiles = room.tiles(nodes["n_rows"][jobs["node"]], memory.TILE_ROWS)
        unsorted = Sorting(
            jobs=room.upload(jobs),
            tiles=tiles,
            keys=room.empty(2 * n_items, np.int64),
            places=room.empty(n_items, np.int32),
            marks=room.empty(n_items, np.uint8),
            offers=room.empty(len(jobs), OFFER),
            work=room.empty(ITEM_WORDS * (n_items + SPARE_GROUPS * len(jobs)), np.int64),
        )
        common = self._fit, tiled.frontier, search
        launch_warps("gather_items", n_tiles, *common, unsorted)
        keys = unsorted.keys.array.reshape(2, n_items)
        order = cupy.lexsort(keys)
        sorting = replace(
            unsorted, keys=keys[0].take(order), places=unsorted.places.array.take(order)
        )
        threads = min(-(-int(jobs["n_items"].max()) // (4 * WARP)) * WARP, MOST_SORTED_THREADS)
        launch("search_sorted", (len(jobs),), threads, *common, sorting)
        launch_threads("choose_jobs", len(jobs), search, sorting)
        launch_warps("mark_items", n_tiles, *common, sorting)

    def _with_levels(self, places: NDArray[np.intp], nodes: Records) -> Grown:
        """Read back, for splits on categories, those that go against the missing values."""
        room, levels = self._workspace, [np.empty(0)]
        listed = np.flatnonzero(
            (nodes["column"] >= 0) & self._is_categorical[nodes["column"].clip(0)]
        )
        for batch in room.batches(8 * nodes["n_rows"][listed].astype(np.int64) + NODE_BYTES, 3 / 4):
            some = nodes[listed[batch]]
            with room.frame():
                frontier, n_tiles = room.frontier(some)
                starts = starts_of(some["n_rows"])
                listing = Listing(room.upload(starts), room.empty(starts[-1], np.int64))
                launch_warps("list_categories", n_tiles, self._fit, frontier, listing)
                found = listing.found.array
                owners, codes = np.divmod(cupy.unique(found[found >= 0]).get(), 1 << 32)
            nodes["n_levels"][listed[batch]] = np.bincount(owners)
            levels.append(
                self._edges.edges[self._edges.binnings["offset"][some["column"][owners]] + codes]
            )
        return Grown(places, nodes, starts_of(nodes["n_levels"])[:-1], np.concatenate(levels))
