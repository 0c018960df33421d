"""Route a block of rows through a small tree, or the top of a large one, by making every test.

Each distinct test is made once, and gives a bit for each row. Then, from the bottom up, each split
picks for each row one of its children's exits. An exit's number is a byte, so that is one vector
instruction however many rows reach the split.
"""

from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import int32, types
from numba.extending import intrinsic

from gputree.kernels.cpu.columns import read_run
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.machine import peek
from gputree.kernels.cpu.spans import WORD, item_pointer
from gputree.kernels.layout import FLOAT32, Journey, Router, record
from gputree.kernels.struct import Bytes, Float32s, Float64s, Int32s, Int64s, Struct

BLOCK_ROWS = 64
MOST_EXITS = 256  # a tree of no more leaves is swept whole, and they are its exits
TOP_DEPTH = 6  # of a larger tree

# Where a split's test lies in a group of `Sweep.passes`, and its children's blocks in `found`.
PICK = record(test=np.int32, first=np.uint16, second=np.uint16)
Picks = Annotated[Any, PICK]


class Tops(Struct):
    """The splits that are swept, if any are."""

    starts: Int64s  # by tree, in the last two: room for each of its exits
    counts: Int32s  # by tree: its picks
    picks: Picks  # level by level
    exits: Int32s  # below the top of a large tree: the step of each


class Trials(Struct):
    """The distinct tests, in runs of one column and sign: see `layout.STEP`."""

    starts: Int64s
    columns: Int32s
    signs: Float32s
    bounds: Float64s
    single_bounds: Float32s


class Sweep(Struct):
    """A thread's room."""

    tops: Tops
    tests: Trials
    doubles: Float64s  # one column of one block
    singles: Float32s  # the same; empty unless they can hold the values
    level_rows: Int64s  # by category, from zeros: a bit for each row that has it
    passes: Int64s  # (groups, tests, blocks of a group): a bit for each row
    n_grouped: int  # blocks. Where trees take turns on many rows, a group fills a cache line
    found: Bytes  # a block of each exit's number, then one for each split: its rows' exits


def _block(context: Any, builder: Any, kind: Any, span: Any, start: Any) -> Any:
    """Emit the address of one block of a span, as a vector."""
    pointer = item_pointer(context, builder, kind, span, start, BLOCK_ROWS)
    return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, BLOCK_ROWS).as_pointer())


@intrinsic
def _reach(_: Any, values: Any, bound: Any) -> Any:
    """A bit for each of a block of values that is at least the bound."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        given = builder.load(_block(context, builder, values, args[0], WORD(0)), align=4)
        first = builder.insert_element(given.type(None), args[1], WORD(0))
        bounds = builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), BLOCK_ROWS)(None)
        )
        return builder.bitcast(builder.fcmp_ordered(">=", given, bounds), WORD)

    return types.int64(values, bound), emit


@intrinsic
def _pick(_: Any, found: Any, passes: Any, first: Any, second: Any, own: Any) -> Any:
    """Fill one block from `second` where a row's bit is set, and otherwise from `first`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        low, high, own = (_block(context, builder, found, args[0], start) for start in args[2:])
        flags = builder.bitcast(args[1], ir.VectorType(ir.IntType(1), BLOCK_ROWS))
        picked = builder.select(flags, builder.load(high, align=1), builder.load(low, align=1))
        builder.store(picked, own, align=1)

    return types.void(found, *[types.int64] * 4), emit


@inline
def _passes_of(sweep: Sweep, block: int) -> Int64s:
    within = block & (sweep.n_grouped - 1)
    return sweep.passes[(block - within) * len(sweep.tests.bounds) + within :]


@inline
def _test_run(
    sweep: Sweep, run: int, factor: Any, values: Any, bounds: Any, passes: Int64s
) -> None:
    for i in range(BLOCK_ROWS):
        values[i] *= factor
    for test in range(sweep.tests.starts[run], sweep.tests.starts[run + 1]):
        passes[test * sweep.n_grouped] = _reach(values, bounds[test])


@inline
def _read_block(column: Any, first: int, count: int, sweep: Sweep) -> None:
    if len(sweep.singles) and column.storage == FLOAT32:
        for i in range(count):
            sweep.singles[i] = peek(column.address + (first + i) * column.stride, np.float32)
        return
    read_run(column, first, sweep.doubles[0:count])
    for i in range(len(sweep.singles)):
        sweep.singles[i] = sweep.doubles[i]


@inline
def level_place(value: float, n_levels: int) -> int:
    """A category's place among so many, of which the last is for all that no test lists."""
    is_listable = (value >= 0) & (value < n_levels) & (value == np.floor(value))
    return int32(value if is_listable else n_levels - 1.0)


@inline
def _test_lists(router: Router, sweep: Sweep, run: int, count: int, passes: Int64s) -> None:
    level_rows = sweep.level_rows
    for i in range(count):
        level_rows[level_place(sweep.doubles[i], len(level_rows))] |= 1 << i
    for test in range(sweep.tests.starts[run], sweep.tests.starts[run + 1]):
        listing, rows = int(sweep.tests.bounds[test]), 0
        for item in range(router.level_starts[listing], router.level_starts[listing + 1]):
            rows |= level_rows[int(router.levels[item])]
        passes[test * sweep.n_grouped] = rows
    for i in range(count):
        level_rows[level_place(sweep.doubles[i], len(level_rows))] = 0


@helper
def make_tests(router: Router, journey: Journey, sweep: Sweep, start: int, stop: int) -> None:
    """Make every test on rows `start` to `stop`."""
    tests, doubles, singles = sweep.tests, sweep.doubles, sweep.singles
    for first in range(start, stop, BLOCK_ROWS):
        passes = _passes_of(sweep, (first - start) // BLOCK_ROWS)
        for run in range(len(tests.columns)):
            column, count = tests.columns[run], min(BLOCK_ROWS, stop - first)
            if tests.signs[run] == 0:
                read_run(journey.columns[column], first, doubles[0:count])
                _test_lists(router, sweep, run, count, passes)
                continue
            factor = np.float32(-1)  # the run before left this column here, with the other sign
            if run == 0 or tests.columns[run - 1] != column or tests.signs[run - 1] == 0:
                _read_block(journey.columns[column], first, count, sweep)
                factor = tests.signs[run]
            if len(singles):
                _test_run(sweep, run, factor, singles, tests.single_bounds, passes)
            else:
                _test_run(sweep, run, factor, doubles, tests.bounds, passes)


@inline
def is_whole(router: Router, tree: int) -> bool:
    """Whether all of a tree is swept."""
    return count_steps(router, tree) < 2 * MOST_EXITS


@inline
def count_steps(router: Router, tree: int) -> int:
    """How many nodes a tree has."""
    end = router.roots[tree + 1] if tree + 1 < len(router.roots) else len(router.steps)
    return end - router.roots[tree]


@inline
def sweep_tree(sweep: Sweep, tree: int, block: int) -> Bytes:
    """The exit of each row of a block."""
    picks, count = sweep.tops.picks[sweep.tops.starts[tree] :], sweep.tops.counts[tree]
    passes = _passes_of(sweep, block)
    for split in range(count - 1, -1, -1):
        pick = picks[split]
        _pick(
            sweep.found,
            passes[pick.test],
            pick.first,
            pick.second,
            (MOST_EXITS + split) * BLOCK_ROWS,
        )
    return sweep.found[MOST_EXITS * BLOCK_ROWS if count else 0 :]


@kernel
def lay_picks(router: Router, tops: Tops) -> None:
    """Fill in the tops, given their `starts`. Each pick gets its step in place of a test."""
    for tree in range(len(router.roots)):
        picks, exits = tops.picks[tops.starts[tree] :], tops.exits[tops.starts[tree] :]
        root, count, n_exits, done = router.roots[tree], 0, 0, 0
        if router.steps[root].link != root:
            picks[0].test, count = root, 1
        for depth in range(1, router.depths[tree] + 1):
            level, done = range(done, count), count
            for split in level:
                for side in range(2):
                    child = router.steps[picks[split].test].link + side
                    is_split = router.steps[child].link != child
                    if is_split and (is_whole(router, tree) or depth < TOP_DEPTH):
                        picks[count].test, block, count = child, MOST_EXITS + count, count + 1
                    elif is_whole(router, tree):
                        block = int(router.bounds[child]) - ((root + tree) >> 1)
                    else:
                        exits[n_exits], block, n_exits = child, n_exits, n_exits + 1
                    picks[split].first, picks[split].second = (
                        picks[split].second,
                        block * BLOCK_ROWS,
                    )
        tops.counts[tree] = count
