"""The stored histograms of the largest nodes, kept between rounds for subtraction."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cuda.launch import BLOCK_THREADS, RESIDENT_THREADS, launch
from gputree.backends.cuda.memory import Workspace, upload
from gputree.backends.protocol import Records
from gputree.kernels.cuda.workspace import (
    HISTOGRAM_THREADS,
    HISTOGRAM_WORDS,
    NARROW_BINS,
    STORED_BINS,
    WARP,
    Building,
    Frontier,
    Histograms,
)
from gputree.kernels.layout import Fit, plane_count
from gputree.model.tree import starts_of

LARGE_ROWS = 2048  # past this, a node's rows are shared among blocks
TILE_ROWS = (2048, 16_384)  # that a block takes: the fewest and the most
_MOST_GRID_ROWS = 65_535

Slots = NDArray[np.int32]


class HistogramStore:
    """At most half of its slots outlast a batch, so that the next batch always finds some."""

    def __init__(self, fit: Fit, binnings: Records, workspace: Workspace) -> None:
        self._fit, self._workspace = fit, workspace
        n_bins = binnings["n_bins"]
        may_be_wide = (binnings["is_categorical"] == 0) & (4 * n_bins < len(fit.entries.marks))
        placed = np.flatnonzero(n_bins <= np.where(may_be_wide, STORED_BINS, NARROW_BINS))
        offsets, widest = starts_of(n_bins[placed] + 1), int(n_bins[placed].max(initial=0))
        places = np.full(len(binnings), -1, np.int32)
        places[placed] = offsets[:-1].clip(max=2**31 - 1)  # a plane that long gets no slot
        has_only_counts = fit.rule.n_classes and not len(fit.entries.weights)
        groups = _column_groups(offsets, HISTOGRAM_WORDS // (1 if has_only_counts else 2))
        self._n_groups, self._size = len(groups) - 1, plane_count(fit.rule) * int(offsets[-1])

        wanted = 4 * (len(fit.entries.marks) // LARGE_ROWS)
        self._n_slots = min(wanted, workspace.free // (3 * 8 * self._size)) if self._size else 0
        self._free, self._kept = list(range(self._n_slots)), dict[tuple[int, int], int]()
        self.struct = Histograms(
            cells=workspace.empty(self._n_slots * self._size, np.int64),
            places=upload(places),
            placed=upload(placed.astype(np.int32)),
            group_starts=upload(groups),
            plane_size=int(offsets[-1]),
            n_planes=plane_count(fit.rule),
            wide_cells=widest + 1 if widest > NARROW_BINS else 0,
        )

    @property
    def batch_size(self) -> int:
        """How many large nodes one batch may hold."""
        return self._n_slots - self._n_slots // 2

    def is_large(self, nodes: Records) -> NDArray[np.bool_]:
        """Which nodes get a stored histogram."""
        is_searched = nodes["depth"] < self._fit.rule.max_depth
        return (nodes["n_rows"] > LARGE_ROWS) & is_searched & (self._n_slots > 0)

    def prepare(self, large: Records, frontier: Frontier) -> Slots:
        """Have a histogram for each large node; they lead the frontier, which is opened."""
        slots = self._take(large)
        is_built = slots >= 0
        slots[~is_built] = self._claim(int(np.count_nonzero(~is_built)))
        self._build(large, frontier, slots, is_built, slots[:0])
        return slots

    def keep(self, nodes: Records, slots: Slots, is_wanted: NDArray[np.bool_]) -> None:
        """Hold the wanted histograms as far as there is room, and free the others."""
        is_kept = is_wanted & (np.cumsum(is_wanted) <= self._n_slots // 2 - len(self._kept))
        self._kept.update(zip(_names(nodes[is_kept]), slots[is_kept].tolist(), strict=True))
        self._free += slots[~is_kept].tolist()

    def pass_on(self, parents: Records, children: Records) -> None:
        """Build each smaller child's histogram; the larger takes what remains of the parent's."""
        had_one = np.flatnonzero(parents["n_rows"] > LARGE_ROWS)
        slots = self._take(parents[had_one])
        smaller = 2 * had_one + (2 * parents["n_left"] > parents["n_rows"])[had_one]
        is_useful = (slots >= 0) & self.is_large(children[smaller ^ 1])
        self._free += slots[(slots >= 0) & ~is_useful].tolist()
        small, large, slots = (
            children[smaller[is_useful]],
            children[smaller[is_useful] ^ 1],
            slots[is_useful],
        )
        if len(small):
            own = self._claim(len(small))
            with self._workspace.frame():
                frontier = self._workspace.frontier(small).frontier
                self._build(small, frontier, own, np.zeros(len(small), bool), slots)
            self.keep(large, slots, self.is_large(large))
            self.keep(small, own, self.is_large(small))

    def _take(self, nodes: Records) -> Slots:
        return np.array([self._kept.pop(name, -1) for name in _names(nodes)], np.int32)

    def _claim(self, count: int) -> Slots:
        return np.array([self._free.pop() for _ in range(count)], np.int32)

    def _build(
        self,
        nodes: Records,
        frontier: Frontier,
        slots: Slots,
        is_built: NDArray[np.bool_],
        parents: Slots,
    ) -> None:
        if len(nodes) == 0:
            return
        room, store = self._workspace, self.struct
        building = Building(
            room.upload(slots), room.upload(is_built.view(np.uint8)), room.upload(parents)
        )
        # Long tiles merge less often; short ones fill the card.
        share = int(nodes["n_rows"].sum()) * self._n_groups * HISTOGRAM_THREADS // RESIDENT_THREADS
        tiles, n_tiles = room.tiles(nodes["n_rows"], min(max(share, TILE_ROWS[0]), TILE_ROWS[1]))
        parts = len(nodes), min(-(-self._size // (16 * BLOCK_THREADS)), _MOST_GRID_ROWS)
        launch("clear_histograms", parts, BLOCK_THREADS, frontier, store, building)
        grid, tiled = (
            (n_tiles, min(self._n_groups, _MOST_GRID_ROWS)),
            replace(frontier, tiles=tiles),
        )
        launch("build_histograms", grid, HISTOGRAM_THREADS, self._fit, tiled, store, building)
        if len(parents):
            launch("subtract_histograms", parts, BLOCK_THREADS, store, building)


def _names(nodes: Records) -> list[tuple[int, int]]:
    return list(zip(nodes["start"].tolist(), nodes["depth"].tolist(), strict=True))


def _column_groups(offsets: NDArray[np.int64], room: int) -> NDArray[np.int32]:
    """Where runs of columns start, each with a column for each lane and `room` cells at most."""
    starts = [0]
    while starts[-1] < len(offsets) - 1:
        fitting = int(np.searchsorted(offsets, offsets[starts[-1]] + room, "right")) - 1
        starts.append(min(fitting, starts[-1] + WARP))
    return np.array(starts, np.int32)
