"""Search and partition large nodes, with every thread working on pieces of them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cpu.memory import aligned_words, new_visit
from gputree.backends.cpu.tasks import NO_CELLS, Runner, Task
from gputree.backends.protocol import Records
from gputree.backends.threads import spans
from gputree.kernels.cpu.stages import (
    LAY,
    MARK,
    OPEN,
    PARTITION,
    SEARCH,
    SETTLE,
    SUM,
    Cells,
)
from gputree.kernels.cpu.workspace import Visit
from gputree.kernels.layout import plane_count

Words = NDArray[np.int64]

_MOST_UPDATES_PER_TASK = 1 << 27  # short enough for Ctrl-C
_CACHED_CELLS = 1 << 16  # a histogram up to this size stays in a core's cache
_MOST_STORED_CELLS = 1 << 23


class LargeNodes:
    """Keeps the histograms that let a child's be found by subtraction."""

    def __init__(self, runner: Runner, least_rows: int) -> None:
        fit = self._fit = runner.fit
        self._threads, self._run = runner.threads, runner.run_all
        self._histograms: dict[tuple[int, int], Words] = {}
        self._n_columns = len(fit.bins.binnings)
        self.histogram_size = plane_count(fit.rule) * len(fit.bins.edges)
        # Subtraction pays once a node's updates outweigh a few passes over its cells.
        cost = 0.25 if self.histogram_size <= _CACHED_CELLS else 5
        self.min_stored_rows = int(cost * self.histogram_size / self._n_columns) + 16
        if fit.rule.max_features < self._n_columns or self.histogram_size > _MOST_STORED_CELLS:
            self.min_stored_rows = len(fit.entries.marks) + 1
        self._min_kept_rows = max(self.min_stored_rows, least_rows // 8)

    def take_histogram(self, node: Records) -> Words:
        """Hand over a node's histogram, or an empty one."""
        return self._histograms.pop(_name(node), NO_CELLS.cells)

    def search(self, nodes: Records) -> list[Visit]:
        """A finished visit for each node."""
        visits = [new_visit(self._fit, nodes[i : i + 1]) for i in range(len(nodes))]
        open_visits, unbuilt = [], []
        states = self._run([Task(visit, OPEN) for visit in visits])
        for visit, (is_open, is_rescaled) in zip(visits, states, strict=True):
            if is_rescaled or not is_open:
                self.take_histogram(visit.node)
            if is_open:
                open_visits.append(visit)
                is_worth_storing = _n_rows(visit) >= self.min_stored_rows
                if is_worth_storing and _name(visit.node) not in self._histograms:
                    unbuilt.append(visit)
        for visit, histogram in zip(unbuilt, self._build(unbuilt), strict=True):
            self._histograms[_name(visit.node)] = histogram

        visits_with_cuts = self._choose_cuts(open_visits)
        self._run([Task(visit, MARK, *span) for visit, span in self._tiles(visits_with_cuts)])
        self._run([Task(visit, SETTLE) for visit in visits_with_cuts])
        for visit in open_visits:
            if visit.node["column"][0] < 0:
                self.take_histogram(visit.node)
        return visits

    def partition(self, parents: Records, children: Records) -> None:
        """Move the entries, and pass each parent's histogram on."""
        visits = [new_visit(self._fit, parents[i : i + 1]) for i in range(len(parents))]
        tasks, n_right = [], 0
        for visit, (start, stop) in self._tiles(visits):
            n_right = n_right if start else 0
            tasks.append(Task(visit, PARTITION, start, stop, n_right))
            marks = self._fit.entries.marks[visit.node["start"][0] :]
            n_right += int(np.count_nonzero(marks[start:stop])) if stop < _n_rows(visit) else 0
        self._run(tasks)

        smaller, remainders = [], []
        for visit, pair in zip(visits, children.reshape(-1, 2, 1), strict=True):
            histogram = self.take_histogram(visit.node)
            small, large = pair[np.argsort(pair["n_rows"][:, 0])]
            is_searched = large["depth"][0] < self._fit.rule.max_depth
            if len(histogram) and is_searched and large["n_rows"][0] >= self._min_kept_rows:
                visit.node[:] = small
                smaller.append(visit)
                remainders.append(histogram)
                self._histograms[_name(large)] = histogram
        self._run([Task(visit, LAY) for visit in smaller])
        for visit, own, remainder in zip(smaller, self._build(smaller), remainders, strict=True):
            for plane in _planes(visit):
                self._cells(remainder, plane)[:] -= self._cells(own, plane)
            if _n_rows(visit) >= self._min_kept_rows:
                self._histograms[_name(visit.node)] = own

    def _tile_rows(self, visits: list[Visit]) -> int:
        share = -(-sum(map(_n_rows, visits)) // (2 * self._threads.count))
        return max(min(share, _MOST_UPDATES_PER_TASK // self._n_columns), self.min_stored_rows // 8)

    def _tiles(self, visits: list[Visit]) -> list[tuple[Visit, tuple[int, int]]]:
        longest = self._tile_rows(visits)
        return [(visit, span) for visit in visits for span in spans(0, _n_rows(visit), longest)]

    def _cells(self, histogram: Words, plane: Records) -> Words:
        size = len(self._fit.bins.edges)
        return histogram[plane["slot"] * size : (plane["slot"] + plane["n_built"]) * size]

    def _build(self, visits: list[Visit]) -> list[Words]:
        histograms = [aligned_words(self.histogram_size) for _ in visits]
        tasks, merges, longest = [], [], self._tile_rows(visits)
        for visit, histogram in zip(visits, histograms, strict=True):
            for p, plane in enumerate(_planes(visit)):
                if not plane["n_built"]:
                    continue
                cells = whole = self._cells(histogram, plane)
                for start, stop in spans(int(plane["start"]), int(plane["stop"]), longest):
                    if start > plane["start"]:
                        cells = aligned_words(len(whole))
                        merges.append((whole, cells))
                    tasks.append(Task(visit, SUM, start, stop, p, Cells(cells)))
        self._run(sorted(tasks, key=lambda task: task.start - task.stop))
        for whole, cells in merges:
            whole += cells
        return histograms

    def _choose_cuts(self, visits: list[Visit]) -> list[Visit]:
        """Search columns side by side, and return the visits that found a cut."""
        n_drawn, tasks, owners = self._fit.rule.max_features, [], []
        longest = -(-n_drawn * len(visits) // self._threads.count)
        for visit in visits:
            table = Cells(self._histograms.get(_name(visit.node), NO_CELLS.cells))
            for span in spans(0, n_drawn, longest):
                own = {
                    name: getattr(visit, name).copy() for name in ("cut", "level_marks", "levels")
                }
                tasks.append(Task(replace(visit, **own), SEARCH, *span, table=table))
                owners.append(visit)
        self._run(tasks, is_long=True)
        for owner, task in zip(owners, tasks, strict=True):
            found, best = task.visit.cut[0], owner.cut[0]
            if (found["merit"], best["precedence"]) > (best["merit"], found["precedence"]):
                for name in ("cut", "level_marks", "levels"):
                    getattr(owner, name)[:] = getattr(task.visit, name)
        if n_drawn < (n_columns := self._fit.rule.n_tree_columns):
            self._run([Task(visit, SEARCH, n_drawn, n_columns) for visit in visits], True)
        return [visit for visit in visits if visit.cut["merit"][0] >= 0]


def _name(node: Records) -> tuple[int, int]:
    return int(node["start"][0]), int(node["depth"][0])


def _n_rows(visit: Visit) -> int:
    return int(visit.node["n_rows"][0])


def _planes(visit: Visit) -> Records:
    return visit.planes[: visit.totals["n_planes"][0]]
