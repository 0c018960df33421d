"""Plan the sweeps of an ensemble's trees: see `kernels/cpu/sweep.py`."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gputree.backends.cpu.memory import aligned_words
from gputree.backends.cpu.tiles import tested_columns
from gputree.kernels.cpu.lanes import LANES
from gputree.kernels.cpu.sweep import MOST_EXITS, PICK, TOP_DEPTH, Sweep, Tops, lay_picks
from gputree.kernels.cpu.trials import GROUP_ROWS, MOST_PLAIN_TESTS, Bench, Trials
from gputree.kernels.layout import Router
from gputree.model.lists import starts_of

_MOST_LEAVES = 8192  # in larger trees the top is cheap beside the cache misses below it
_COLUMNS_PER_STEP = 3  # a sweep copies each tested column: so many, in the time of one step
_MOST_LEVELS = 1 << 16
_LEVELS_PER_TREE = 4000  # going through more in its lists takes longer than stepping the rows


class Plan(NamedTuple):
    """What all threads share."""

    tops: Tops
    tests: Trials
    is_whole: bool  # every tree is swept to its leaves
    n_levels: int  # one more than any category that is listed

    def new_sweep(self, n_rows: int, is_single: bool) -> Sweep:
        """A thread's room for so many rows."""
        words = aligned_words(2 * GROUP_ROWS)
        words.fill(0)
        doubles, halves = words[:GROUP_ROWS].view(np.float64), words[GROUP_ROWS:].view(np.int32)
        bench = Bench(
            self.tests,
            doubles,
            singles=halves[: GROUP_ROWS * is_single].view(np.float32),
            stretches=halves[GROUP_ROWS:],
            level_rows=np.zeros((self.n_levels + 1) * LANES, np.int64),
            passes=aligned_words(-(-n_rows // GROUP_ROWS) * LANES * len(self.tests.bounds)),
        )
        reached, digits = aligned_words(2 * MOST_EXITS * LANES), aligned_words(8 * LANES)
        return Sweep(self.tops, bench, reached, digits, np.empty(GROUP_ROWS, np.uint8))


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
        is_whole = n_leaves <= MOST_EXITS
        starts = starts_of(np.where(is_whole, n_leaves, 1 << TOP_DEPTH))
        n_spared = np.where(is_whole, router.depths, TOP_DEPTH).sum()
        is_repaid = 0 < sum(map(len, tested_columns(router))) <= _COLUMNS_PER_STEP * n_spared
        is_repaid &= n_leaves.mean() <= _MOST_LEAVES
        is_wanted = is_repaid and _lists_codes(router)
        _PLANS[router] = _plan(router, starts, bool(is_whole.all())) if is_wanted else None
    return _PLANS[router]


def _plan(router: Router, starts: Any, is_whole: bool) -> Plan | None:
    picks, counts = np.zeros(starts[-1], PICK), np.empty(len(router.roots), np.int32)
    picks["test"] = -1
    tops = Tops(starts, counts, picks, np.empty(len(picks), np.int32))
    lay_picks(router, tops)
    used = np.flatnonzero(picks["test"] >= 0)
    steps, bounds = router.steps[picks["test"][used]], router.bounds[picks["test"][used]]
    n_listed = np.diff(router.level_starts)[bounds[steps["sign"] == 0].astype(np.intp)].sum()
    if n_listed > _LEVELS_PER_TREE * len(counts):
        return None
    tests, numbers = _distinct_tests(steps, bounds)
    picks["test"][used] = numbers * LANES
    n_levels = int(router.levels.max(initial=-1)) + 1
    return Plan(tops, tests, is_whole, n_levels)


def _distinct_tests(steps: Any, bounds: Any) -> tuple[Trials, Any]:
    """Those of some steps, and each step's number among them."""
    order = np.lexsort((bounds, steps["sign"], steps["column"]))
    steps, bounds = steps[order], bounds[order]
    is_first = np.append(True, (np.diff(steps["column"]) != 0) | (np.diff(steps["sign"]) != 0))
    ranks = np.cumsum(is_first | np.append(True, bounds[1:] != bounds[:-1])) - 1
    runs, firsts, signs = np.cumsum(is_first) - 1, ranks[is_first], steps["sign"][is_first]
    counts = np.diff(firsts, append=ranks[-1] + 1)
    n_stretches = np.where((counts > MOST_PLAIN_TESTS) & (signs != 0), LANES, 1)
    lengths = -(-counts // n_stretches)
    starts = starts_of(lengths * n_stretches)
    stretches, within = np.divmod(ranks - firsts[runs], lengths[runs])
    places = starts[runs] + within * n_stretches[runs] + stretches
    doubles, singles = np.full(starts[-1], np.nan), np.full(starts[-1], np.nan, np.float32)
    doubles[places], singles[places] = bounds, steps["bound"]
    numbers = np.empty_like(places)
    numbers[order] = places
    return Trials(starts, steps["column"][is_first], signs, doubles, singles), numbers
