"""Growing trees on the CPU: all threads share the large nodes, and small ones are dealt out."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial

import numpy as np

from gputree.backends.cpu.memory import (
    new_errands,
    new_scratch,
    new_store,
    new_table,
    new_visit,
    unbacked,
)
from gputree.backends.cpu.scoring import CpuScorer
from gputree.backends.listing import grove_of, read_shapes
from gputree.backends.protocol import Advance, Grove, Planting, Records
from gputree.backends.threads import Threads, spans
from gputree.data.columns import Block
from gputree.kernels.cpu.bags import Rooting
from gputree.kernels.cpu.bundles import Bundles
from gputree.kernels.cpu.crew import BOARD_WORDS, IS_OVER, Crew, Member
from gputree.kernels.cpu.growth import SERVE, grow_subtree
from gputree.kernels.cpu.leaves import add_steps, find_quantiles
from gputree.kernels.cpu.readout import tally_leaves
from gputree.kernels.cpu.workspace import NO_AIDS, Aids, Visit
from gputree.kernels.layout import N_LEVELS, N_NODES, UNSEARCHED, Fit, Leaves, Table, Tallies
from gputree.model.branching import Census
from gputree.model.lists import Ints
from gputree.model.tree import label_type

DEALT_ROWS = 1 << 17  # a subtree of no more rows works within a core's share of the cache
PIECE_VALUES = 1 << 16  # fewer are not worth handing to another thread
ERRAND_ROWS, _ERRAND_VALUES = 1 << 18, 1 << 23  # in the nodes that all threads expand apart
_SHORT_WORK = 1 << 30  # rows x levels x columns x classes


def read_tallies(
    fit: Fit, table: Table, nodes: Ints, deal: Callable[[Callable[[int, int], None]], None]
) -> Census:
    """Of some of a table's nodes. `deal` runs a task over spans of them."""
    n_classes, nothing = fit.rule.n_classes, np.empty(0)
    starts, rows = np.arange(len(nodes) + 1), np.empty(len(nodes), np.int32)
    if n_classes:
        tallies = Tallies(nodes, starts, rows, rows[:0], nothing, nothing, nothing)
        deal(partial(tally_leaves, fit, table, tallies))
        starts.cumsum(out=starts)
    count, small = int(starts[-1]), label_type(n_classes)
    labels, weights = np.zeros(count, np.int32), np.empty(count)
    moments = np.empty((2, 0 if n_classes else count))
    deal(partial(tally_leaves, fit, table, Tallies(nodes, starts, rows, labels, weights, *moments)))
    return Census(rows, np.diff(starts).astype(small), labels.astype(small), weights, *moments)


class CpuStand:
    """See `Stand`. It holds a tree for each root, and keeps its memory for the next ones."""

    def __init__(
        self,
        fit: Fit,
        bundles: Bundles,
        threads: Threads,
        blocks: list[Block],
        scorer: CpuScorer | None,
        aids: Aids = NO_AIDS,
    ) -> None:
        self.fit, self._scorer = fit, scorer
        # Kernels know the raw columns by address, and an interrupted thread may still be reading.
        self._blocks = blocks
        n_rows, n_columns, rule = len(fit.entries.marks), len(fit.bins.binnings), fit.rule
        threads = self._threads = threads.at_most(2 * n_rows * n_columns // PIECE_VALUES)
        n_threads = threads.count
        is_dealt = n_threads > 1 and not rule.max_leaves
        self._dealt_rows = min(threads.share(n_rows), DEALT_ROWS) if is_dealt else 0
        depth = min(rule.max_depth, rule.max_leaves or n_rows)
        self._is_long = n_rows * depth * n_columns * max(rule.n_classes, 8) > _SHORT_WORK

        store = new_store(fit, bundles, aids.sieve, n_threads, self._dealt_rows)
        visit = new_visit(fit)
        self._table, self._spare_levels = new_table(fit, n_threads, len(visit.levels))
        self._rooting = Rooting(fit.roots, self._table.nodes)
        errand_rows = min(ERRAND_ROWS, _ERRAND_VALUES // n_columns) // n_threads
        errands = new_errands(fit, self._table, errand_rows)

        def new_crew(size: int, visit: Visit) -> Crew:
            return Crew(size, PIECE_VALUES, np.zeros(BOARD_WORDS, np.int64), visit, store, errands)

        def new_member(own: Visit) -> Member:
            shared = replace(own, node=visit.node, totals=visit.totals, planes=visit.planes)
            return Member(
                new_scratch(fit, store, threads.cancelled, aids), shared, new_crew(1, own)
            )

        self._crew = new_crew(n_threads, visit)
        self._members = [new_member(new_visit(fit)) for _ in range(n_threads)]
        self._n_reported = 0

    def start(self, planting: Planting, trees: range) -> "CpuStand":
        """Begin trees, once `fit` holds their entries and their roots."""
        self.trees = trees
        planting.lay_roots(self._rooting, len(trees))
        return self._begin(len(trees))

    def start_from(self, nodes: Records) -> "CpuStand":
        """Begin subtrees, whose entries `fit` holds."""
        self._table.nodes[: len(nodes)] = nodes
        return self._begin(len(nodes))

    def _begin(self, n_roots: int) -> "CpuStand":
        self._n_roots, self._table.counts[:] = n_roots, (n_roots, 0, 0)
        for member in self._members:
            member.scratch.holdings.fill(0)
        return self

    def grow(self, advance: Advance) -> None:
        def report() -> None:
            total = sum(int(member.scratch.n_searched[0]) for member in self._members)
            advance(total - self._n_reported)
            self._n_reported = total

        self._grow_together(report)
        is_unfinished = self._dealt_rows > 0
        while self._widen_levels() or is_unfinished:
            if self.fit.rule.max_leaves:
                self._grow_together(report)
            else:
                nodes = self._table.nodes[: self._table.counts[N_NODES]]
                waiting = np.flatnonzero(nodes["column"] == UNSEARCHED)
                largest_first = waiting[np.argsort(-nodes["n_rows"][waiting])].tolist()
                self._threads.map(self._grow_alone, largest_first, self._is_long, report)
            is_unfinished = False
        if self._threads.cancelled[0]:  # a node may have children that never got its entries
            raise CancelledError
        report()

    def table(self) -> Table:
        return self._table

    def read(self) -> Grove:
        shapes = read_shapes(self._table, self._n_roots)
        return grove_of(shapes, self.tally(shapes.leaves))

    def tally(self, leaves: Ints) -> Census:
        """Of some nodes of the table."""
        return read_tallies(
            self.fit,
            self._table,
            leaves,
            lambda task: self._deal(len(leaves), lambda _, s: task(*s)),
        )

    def find_quantiles(self, leaves: Records) -> None:
        assert self._scorer is not None
        common = self.fit, self._scorer.scores, Leaves(leaves, self.trees.start)
        self._deal(len(leaves), lambda t, s: find_quantiles(*common, self._members[t].scratch, *s))

    def add_steps(self, leaves: Records) -> None:
        assert self._scorer is not None
        common = self.fit, self._scorer.scores, Leaves(leaves, self.trees.start)
        self._scorer.add_steps(partial(add_steps, *common), self._threads)

    def _deal(self, count: int, task: Callable[[int, tuple[int, int]], None]) -> None:
        self._threads.map(task, spans(0, count, -(-count // (8 * self._crew.size - 7))))

    def _level_room(self) -> int:
        return len(self._table.levels) - self._spare_levels

    def _widen_levels(self) -> bool:
        """Make more room for lists of categories, if growth has stopped for want of it."""
        used = self._table.counts[N_LEVELS]
        if is_full := bool(used > self._level_room()):
            levels = unbacked(4 * len(self._table.levels), np.float64)
            levels[:used] = self._table.levels[:used]
            self._table = replace(self._table, levels=levels)
        return is_full

    def _grow_together(self, report: Callable[[], None]) -> None:
        crew, limits = self._crew, (self._n_roots, self._level_room(), self._dealt_rows)
        crew.board[IS_OVER] = 0

        def work(thread: int, root: int) -> None:
            try:
                grow_subtree(self.fit, self._table, crew, self._members[thread], root, *limits)
            finally:
                crew.board[IS_OVER] = 1

        self._threads.map(work, [0] + [SERVE] * (crew.size - 1), self._is_long, report)

    def _grow_alone(self, thread: int, root: int) -> None:
        member = self._members[thread]
        grow_subtree(self.fit, self._table, member.alone, member, root, 1, self._level_room(), 0)
