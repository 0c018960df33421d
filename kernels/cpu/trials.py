"""Make each of a model's distinct tests on a group of rows, which gives a bit for each row.

A long run of bounds on one column is cut into eight *stretches*. Once a row's stretch is known, one
comparison makes a test of every stretch: the row passes all of the earlier ones and none later.
"""

from typing import Any

import numpy as np
from numba import int32, types
from numba.extending import intrinsic

from gputree.kernels.cpu.columns import read_run
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import LANES, load, permuted, shuffle, spread, store
from gputree.kernels.cpu.machine import peek
from gputree.kernels.cpu.spans import WORD, vector_at
from gputree.kernels.layout import FLOAT32, Journey, Router
from gputree.kernels.struct import Float32s, Float64s, Int32s, Int64s, Struct

BLOCK_ROWS = 64  # the bits of a word
GROUP_ROWS = LANES * BLOCK_ROWS
MOST_PLAIN_TESTS = 2 * LANES  # in a run without stretches


class Trials(Struct):
    """The distinct tests, in runs of one column and sign: see `layout.STEP`.

    A run in stretches has the first bound of each, then the second, and so on, padded with NaN.
    """

    starts: Int64s
    columns: Int32s
    signs: Float32s
    bounds: Float64s
    single_bounds: Float32s


class Bench(Struct):
    """A thread's room to make the tests in."""

    tests: Trials
    doubles: Float64s  # one column of one group
    singles: Float32s  # the same; empty unless they can hold the values
    stretches: Int32s  # by row of the group
    level_rows: Int64s  # (categories, blocks of a group), from zeros: a bit for each row of it
    passes: Int64s  # (groups, tests, blocks of a group): a bit for each row


@intrinsic
def _reach(_: Any, values: Any, bound: Any) -> Any:
    """A bit for each of a block of values that is at least the bound."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        given = builder.load(vector_at(context, builder, values, args[0], 0, BLOCK_ROWS), align=4)
        first = builder.insert_element(given.type(None), args[1], WORD(0))
        bounds = shuffle(builder, first, first, [0] * BLOCK_ROWS)
        return builder.bitcast(builder.fcmp_ordered(">=", given, bounds), WORD)

    return types.int64(values, bound), emit


@intrinsic
def _reach_own(_: Any, values: Any, stretches: Any, bounds: Any) -> Any:
    """As `_reach`, where each row has its own among eight bounds."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def eight(kind: Any, span: Any, start: int) -> Any:
            return builder.load(vector_at(context, builder, kind, span, start, LANES), align=4)

        table = eight(bounds, args[2], 0)
        parts = [
            permuted(builder, table, eight(stretches, args[1], start))
            for start in range(0, BLOCK_ROWS, LANES)
        ]
        while len(parts) > 1:
            both = list(range(2 * parts[0].type.count))
            parts = [
                shuffle(builder, parts[i], parts[i + 1], both) for i in range(0, len(parts), 2)
            ]
        given = builder.load(vector_at(context, builder, values, args[0], 0, BLOCK_ROWS), align=4)
        return builder.bitcast(builder.fcmp_ordered(">=", given, parts[0]), WORD)

    return types.int64(values, stretches, bounds), emit


@inline
def _test_stretches(stretches: Int32s, values: Any, bounds: Any, passes: Int64s) -> None:
    """Given each stretch's first test."""
    for i in range(len(values)):
        stretch = 0
        for later in range(1, LANES):
            stretch += values[i] >= bounds[later]
        stretches[i] = stretch
    for block in range(len(values) // BLOCK_ROWS):
        own, own_stretches = values[block * BLOCK_ROWS :], stretches[block * BLOCK_ROWS :]
        for test in range(LANES, len(bounds), LANES):
            passes[test * LANES + block] = _reach_own(own, own_stretches, bounds[test:])
    for test in range(LANES, len(bounds), LANES):
        within, beyond = load(passes, test * LANES), spread(0)
        for stretch in range(LANES - 1, -1, -1):
            reached = load(passes, stretch * LANES)
            store(passes, (test + stretch) * LANES, beyond | (reached & within))
            beyond = reached


@inline
def _test_run(bench: Bench, factor: Any, values: Any, bounds: Any, passes: Int64s) -> None:
    for i in range(len(values)):
        values[i] *= factor
    is_plain = len(bounds) <= MOST_PLAIN_TESTS
    for block in range(len(values) // BLOCK_ROWS):
        for test in range(len(bounds) if is_plain else LANES):
            passes[test * LANES + block] = _reach(values[block * BLOCK_ROWS :], bounds[test])
    if not is_plain:
        _test_stretches(bench.stretches, values, bounds, passes)


@inline
def _read_group(column: Any, first: int, count: int, bench: Bench) -> None:
    if len(bench.singles) and column.storage == FLOAT32:
        address, stride = column.address, column.stride
        for i in range(count):
            bench.singles[i] = peek(address + (first + i) * stride, np.float32)
        return
    read_run(column, first, bench.doubles[0:count])
    for i in range(count if len(bench.singles) else 0):
        bench.singles[i] = bench.doubles[i]


@inline
def level_place(value: float, n_levels: int) -> int:
    """A category's place among so many, of which the last is for all that no test lists."""
    is_listable = (value >= 0) & (value < n_levels) & (value == np.floor(value))
    return int32(value if is_listable else n_levels - 1.0)


@inline
def _test_lists(router: Router, bench: Bench, count: int, bounds: Float64s, passes: Int64s) -> None:
    level_rows, places = bench.level_rows, bench.stretches
    for i in range(count):
        places[i] = level_place(bench.doubles[i], len(level_rows) // LANES)
    for i in range(count):
        level_rows[places[i] * LANES + (i >> 6)] |= 1 << (i & 63)
    for test in range(len(bounds)):
        listing, rows = int(bounds[test]), spread(0)
        for item in range(router.level_starts[listing], router.level_starts[listing + 1]):
            rows = rows | load(level_rows, int(router.levels[item]) * LANES)
        store(passes, test * LANES, rows)
    for i in range(count):
        level_rows[places[i] * LANES + (i >> 6)] = 0


@inline
def passes_of(bench: Bench, group: int) -> Int64s:
    """Those of one group of rows."""
    return bench.passes[group * LANES * len(bench.tests.bounds) :]


@helper
def make_tests(router: Router, journey: Journey, bench: Bench, start: int, stop: int) -> None:
    """Make every test on rows `start` to `stop`."""
    tests = bench.tests
    for first in range(start, stop, GROUP_ROWS):
        count = min(GROUP_ROWS, stop - first)
        padded = (count + BLOCK_ROWS - 1) & -BLOCK_ROWS
        for run in range(len(tests.columns)):
            column, own = tests.columns[run], slice(tests.starts[run], tests.starts[run + 1])
            passes = passes_of(bench, (first - start) // GROUP_ROWS)[own.start * LANES :]
            if tests.signs[run] == 0:
                read_run(journey.columns[column], first, bench.doubles[0:count])
                _test_lists(router, bench, count, tests.bounds[own], passes)
                continue
            factor = np.float32(-1)  # the run before left this column here, with the other sign
            if run == 0 or tests.columns[run - 1] != column or tests.signs[run - 1] == 0:
                _read_group(journey.columns[column], first, count, bench)
                factor = tests.signs[run]
            if len(bench.singles):
                _test_run(bench, factor, bench.singles[0:padded], tests.single_bounds[own], passes)
            else:
                _test_run(bench, factor, bench.doubles[0:padded], tests.bounds[own], passes)
