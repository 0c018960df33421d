"""Trees that grow together on a card, sharing every launch. Their nodes stay there."""

from dataclasses import replace

import numpy as np

from gputree.backends.cuda import rounds
from gputree.backends.cuda.best_first import BestFirst
from gputree.backends.cuda.launch import launch, launch_threads
from gputree.backends.cuda.memory import empty, upload
from gputree.backends.cuda.readout import read_grove
from gputree.backends.cuda.room import Room
from gputree.backends.cuda.scoring import CudaScorer
from gputree.backends.protocol import Advance, Grove, Planting, Records
from gputree.backends.threads import Threads
from gputree.kernels.cuda.workspace import CLAIM_BITS, Flags, Round
from gputree.kernels.layout import N_LEVELS, N_SLOTS, NODE, Fit, Leaves, Table

_FIRST_NODES = 1 << 18  # a table starts with no more room than this


class CudaStand:
    """See `Stand`. It keeps its memory for the next trees."""

    def __init__(
        self, fit: Fit, binnings: Records, scorer: CudaScorer | None, threads: Threads
    ) -> None:
        self._threads = threads
        self.fit, self._scorer, n_trees = fit, scorer, len(fit.roots)
        self._room = Room(fit.rule, binnings, n_trees, len(fit.entries.marks) // n_trees)
        n_leaves = min(len(fit.entries.marks), n_trees << min(fit.rule.max_depth, 31))
        nodes = empty(max(min(2 * n_leaves, _FIRST_NODES), n_trees), NODE)
        self._table = Table(nodes, empty(0, np.float64), self._room.words.part(0, N_SLOTS + 1))
        self._everything = Flags(empty(0, np.uint8))

    def start(self, planting: Planting, trees: range, roots: Records) -> "CudaStand":
        """Begin some trees, once `fit` holds their entries."""
        self.trees, self._n_entries = trees, int(roots["n_rows"].sum())
        self.fit.roots.part(0, len(trees)).set(roots)
        self._table.nodes.part(0, len(trees)).set(planting.root_nodes(roots))
        self._table.counts.memory.fill(0)
        return self

    def grow(self, advance: Advance) -> None:
        fit, room, wanted = self.fit, self._room, self._everything
        best_first = BestFirst(fit, len(self.trees)) if fit.rule.max_leaves else None
        self._ends, first, n_cleared = [len(self.trees)], 0, 0
        for _ in range(fit.rule.max_depth):
            last, lists = self._ends[-1], (room.frontier, room.search, wanted)
            room.frontier.census.memory.fill(0)
            launch_threads("enlist_nodes", last - first, fit, self._table, *lists, first, last)
            _, n_levels, n_slots, large, builds, *others = room.words.get().tolist()
            n_middle, n_modest, n_small, n_middle_rows, n_rows, _ = others
            n_large, n_tiles = divmod(large, 1 << CLAIM_BITS)
            if (n_nodes := n_large + n_middle + n_modest + n_small) == 0:
                break
            self._ends.append(last + 2 * n_nodes)
            self._widen(last, n_levels, min(n_rows, n_nodes * room.most_levels))
            if n_slots > n_cleared:
                size = room.slot_cells
                room.store.cells.part(n_cleared * size, n_slots * size).memory.fill(0)
            n_shares = max(min(room.n_large_warps // max(n_large, 1), fit.rule.max_features), 1)
            n_builds, n_build_tiles = divmod(builds, 1 << CLAIM_BITS)
            counts = n_large, n_tiles, n_builds, n_build_tiles, n_middle, n_modest, n_small
            census = Round(*counts, last, n_shares)
            rounds.grow_round(fit, self._table, room, census, n_middle_rows)
            advance(n_rows)
            if best_first:
                chosen = best_first.choose(self._table.nodes, first, last, self._ends[-1])
                if chosen is None:
                    break
                wanted = chosen
            first, n_cleared = last, n_slots
        if best_first:
            best_first.prune(self._table.nodes)

    def read(self) -> Grove:
        return read_grove(self.fit, self._table, self._ends, self._n_levels(), self._threads)

    def table(self) -> Table:
        nodes, n_levels = self._table.nodes.part(0, self._ends[-1]).get(), self._n_levels()
        levels = self._table.levels.part(0, n_levels).get() if n_levels else np.empty(0)
        return Table(nodes, levels, np.array([len(nodes)]))

    def find_quantiles(self, leaves: Records) -> None:
        assert self._scorer is not None
        there = Leaves(upload(leaves), self.trees.start)
        arguments = self.fit, self._scorer.scores, there
        launch("find_quantiles", (len(leaves),), rounds.WIDE_THREADS, *arguments)
        leaves[:] = there.nodes.get()

    def add_steps(self, leaves: Records) -> None:
        assert self._scorer is not None
        there = Leaves(upload(leaves), self.trees.start)
        launch_threads("add_steps", self._n_entries, self.fit, self._scorer.scores, there)

    def _n_levels(self) -> int:
        return int(self._table.counts.get()[N_LEVELS]) if self._room.most_levels else 0

    def _widen(self, n_nodes: int, n_levels: int, n_more_levels: int) -> None:
        """Make room for all that the coming round could add to the table."""
        table = self._table
        if self._ends[-1] >= 2**31:
            raise MemoryError("the trees have 2**31 nodes")
        nodes = table.nodes.widened(n_nodes, self._ends[-1], 2 * len(self.fit.entries.marks))
        levels = table.levels.widened(n_levels, n_levels + n_more_levels, 2**62)
        if nodes is not table.nodes or levels is not table.levels:
            self._table = replace(table, nodes=nodes, levels=levels)
