"""Plan the sweeps of an ensemble's trees: see `kernels/cpu/sweep.py`."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gputree.backends.cpu.memory import aligned_words
from gputree.backends.cpu.tiles import tested_columns
from gputree.kernels.cpu.lanes import LANES
from gputree.kernels.cpu.sweep import (
    BLOCK_ROWS,
    MOST_EXITS,
    PICK,
    TOP_DEPTH,
    Sweep,
    Tops,
    Trials,
    lay_picks,
)
from gputree.kernels.layout import Router
from gputree.model.lists import starts_of

_MOST_LEAVES = 8192  # in larger trees the top is cheap beside the cache misses below it
_SPLITS_PER_COLUMN = 4  # a sweep copies each column that is tested, which takes so many to repay
_MOST_LEVELS = 1 << 16
_LEVELS_PER_TREE = 1000  # going through more in its lists takes longer than stepping the rows
_EXIT_BLOCKS = np.arange(MOST_EXITS).astype(np.uint8).repeat(BLOCK_ROWS)


class Plan(NamedTuple):
    """What all threads share."""

    tops: Tops
    tests: Trials
    n_grouped: int  # 1 if all the trees are swept whole
    n_levels: int  # one more than any category that is listed

    def new_sweep(self, n_rows: int, is_single: bool) -> Sweep:
        """A thread's room for so many rows."""
        found = aligned_words(2 * MOST_EXITS * BLOCK_ROWS // 8).view(np.uint8)
        found[: len(_EXIT_BLOCKS)] = _EXIT_BLOCKS
        values = aligned_words(2 * BLOCK_ROWS).view(np.float64)
        values[:] = 0
        singles = values[BLOCK_ROWS:].view(np.float32)[: BLOCK_ROWS * is_single]
        passes = aligned_words((n_rows // BLOCK_ROWS + self.n_grouped - 1) * len(self.tests.bounds))
        doubles = values[:BLOCK_ROWS]
        level_rows = np.zeros(self.n_levels + 1, np.int64)
        return Sweep(
            self.tops, self.tests, doubles, singles, level_rows, passes, self.n_grouped, found
        )


NO_SWEEP = Sweep.blank()
_PLANS: WeakKeyDictionary[Router, Plan | None] = WeakKeyDictionary()


def _lists_codes(router: Router) -> bool:
    """Whether every category that is listed is a small whole number."""
    levels = router.levels
    return bool(((levels == np.floor(levels)) & (levels >= 0) & (levels < _MOST_LEVELS)).all())


def plan_sweeps(router: Router) -> Plan | None:
    """None if stepping all the way is quicker."""
    if router not in _PLANS:
        n_leaves = (np.diff(router.roots, append=len(router.steps)) + 1) // 2
        starts = starts_of(np.where(n_leaves > MOST_EXITS, 1 << TOP_DEPTH, n_leaves))
        is_repaid = starts[-1] - len(n_leaves) >= _SPLITS_PER_COLUMN * max(
            sum(map(len, tested_columns(router))), 1
        )
        is_repaid &= n_leaves.mean() <= _MOST_LEAVES
        is_possible = _lists_codes(router)
        _PLANS[router] = _plan(router, starts) if is_repaid and is_possible else None
    return _PLANS[router]


def _plan(router: Router, starts: Any) -> Plan | None:
    picks, counts = np.zeros(starts[-1], PICK), np.empty(len(router.roots), np.int32)
    picks["test"] = -1
    tops = Tops(starts, counts, picks, np.empty(len(picks), np.int32))
    lay_picks(router, tops)
    used = np.flatnonzero(picks["test"] >= 0)
    steps, bounds = router.steps[picks["test"][used]], router.bounds[picks["test"][used]]
    n_listed = np.diff(router.level_starts)[bounds[steps["sign"] == 0].astype(np.intp)].sum()
    if n_listed > _LEVELS_PER_TREE * len(counts):
        return None
    order = np.lexsort((bounds, steps["sign"], steps["column"]))
    steps, bounds = steps[order], bounds[order]
    is_first = np.append(True, (np.diff(steps["column"]) != 0) | (np.diff(steps["sign"]) != 0))
    is_new = is_first | np.append(True, bounds[1:] != bounds[:-1])
    numbers, n_grouped = np.cumsum(is_new) - 1, 1 if 2 * len(picks) > len(router.steps) else LANES
    picks["test"][used[order]] = numbers * n_grouped
    tests = Trials(
        starts=np.append(numbers[is_first], numbers[-1] + 1),
        columns=steps["column"][is_first],
        signs=steps["sign"][is_first],
        bounds=bounds[is_new],
        single_bounds=steps["bound"][is_new],
    )
    return Plan(tops, tests, n_grouped, int(router.levels.max(initial=-1)) + 1)
