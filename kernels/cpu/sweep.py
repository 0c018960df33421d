"""Route a block of rows through a small tree, or the top of a large one, by making every test.

From the bottom up, each split picks for each row one of its children's exits. An exit's number is a
byte, so a split takes a few vector instructions however many rows reach it.
"""

from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gputree.kernels.cpu.columns import read_run
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.spans import BYTE, WORD, item_pointer
from gputree.kernels.layout import Journey, Router, record
from gputree.kernels.struct import Bytes, Float32s, Float64s, Int32s, Int64s, Struct

BLOCK_ROWS = 64
MOST_EXITS = 256  # a tree of no more leaves is swept whole, and they are its exits
TOP_DEPTH = 6  # of a larger tree

# A split's step, and its children's blocks in `Sweep.found`.
PICK = record(step=np.int32, first=np.int16, second=np.int16)
Picks = Annotated[Any, PICK]


class Plan(Struct):
    """The splits that are swept. It is empty if there are none."""

    starts: Int64s  # by tree, in the next two
    picks: Picks  # level by level; one that is not needed has a step of -1
    exits: Int32s  # below the top of a large tree: the step of each
    columns: Int32s  # those that are tested


class Sweep(Struct):
    """A thread's room. Values are (blocks of rows, all columns, `BLOCK_ROWS`)."""

    plan: Plan
    doubles: Float64s  # one column of one block, if there are singles
    singles: Float32s  # empty unless they can hold the values
    found: Bytes  # a block of each exit's number, then one for each split: its rows' exits


@intrinsic
def _pick(
    _: Any, values: Any, sign: Any, bound: Any, found: Any, first: Any, second: Any, own: Any
) -> Any:
    """Make a step's test on a block of values, and fill in its own block of exits."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def block(kind: Any, span: Any, number: Any, item: Any) -> Any:
            index = builder.mul(number, WORD(BLOCK_ROWS))
            pointer = item_pointer(context, builder, kind, span, index, BLOCK_ROWS)
            return builder.bitcast(pointer, ir.VectorType(item, BLOCK_ROWS).as_pointer())

        def spread(value: Any) -> Any:
            empty = ir.VectorType(value.type, BLOCK_ROWS)(None)
            zeros = ir.VectorType(ir.IntType(32), BLOCK_ROWS)(None)
            return builder.shuffle_vector(
                builder.insert_element(empty, value, WORD(0)), empty, zeros
            )

        given = builder.load(block(values, args[0], WORD(0), args[2].type), align=4)
        passes = builder.fcmp_ordered(">=", builder.fmul(given, spread(args[1])), spread(args[2]))
        low, high, own = (block(found, args[3], number, BYTE) for number in args[4:])
        picked = builder.select(passes, builder.load(high, align=1), builder.load(low, align=1))
        builder.store(picked, own, align=1)

    word = types.int64
    return types.void(values, bound, bound, found, word, word, word), emit


@helper
def load_rows(journey: Journey, sweep: Sweep, start: int, stop: int) -> None:
    """Read the tested columns of rows `start` to `stop`."""
    columns, is_single = sweep.plan.columns, len(sweep.singles) > 0
    for first in range(start, stop, BLOCK_ROWS):
        count = min(BLOCK_ROWS, stop - first)
        for listed in range(len(columns)):
            place = (first - start) * len(journey.columns) + columns[listed] * BLOCK_ROWS
            doubles = sweep.doubles[0 if is_single else place :]
            read_run(journey.columns[columns[listed]], first, doubles[0:count])
            for i in range(count if is_single else 0):
                sweep.singles[place + i] = doubles[i]


@inline
def is_whole(router: Router, tree: int) -> bool:
    """Whether all of a tree is swept."""
    return count_steps(router, tree) < 2 * MOST_EXITS


@inline
def count_steps(router: Router, tree: int) -> int:
    """How many nodes a tree has."""
    end = router.roots[tree + 1] if tree + 1 < len(router.roots) else len(router.steps)
    return end - router.roots[tree]


@helper
def sweep_tree(router: Router, sweep: Sweep, tree: int, place: int) -> Bytes:
    """The exit of each row of the block whose values start at `place`."""
    picks, found = sweep.plan.picks[sweep.plan.starts[tree] :], sweep.found
    last = sweep.plan.starts[tree + 1] - sweep.plan.starts[tree] - 2
    while last >= 0 and picks[last].step < 0:
        last -= 1
    for split in range(last if len(sweep.singles) else -1, -1, -1):
        pick, step = picks[split], router.steps[picks[split].step]
        values = sweep.singles[place + step.column * BLOCK_ROWS :]
        _pick(values, step.sign, step.bound, found, pick.first, pick.second, MOST_EXITS + split)
    for split in range(-1 if len(sweep.singles) else last, -1, -1):
        pick, step = picks[split], router.steps[picks[split].step]
        doubles, bound = sweep.doubles[place + step.column * BLOCK_ROWS :], router.bounds[pick.step]
        _pick(doubles, step.sign, bound, found, pick.first, pick.second, MOST_EXITS + split)
    return found[MOST_EXITS * BLOCK_ROWS if last >= 0 else 0 :]


@kernel
def lay_picks(router: Router, plan: Plan) -> None:
    """Fill in `picks`, whose steps are -1, and `exits`. Each tree has room for all its exits."""
    for tree in range(len(router.roots)):
        picks, exits = plan.picks[plan.starts[tree] :], plan.exits[plan.starts[tree] :]
        root, count, n_exits, done = router.roots[tree], 0, 0, 0
        if router.steps[root].link != root:
            picks[0].step, count = root, 1
        for depth in range(1, router.depths[tree] + 1):
            level, done = range(done, count), count
            for split in level:
                for side in range(2):
                    child = router.steps[picks[split].step].link + side
                    is_split = router.steps[child].link != child
                    if is_split and (is_whole(router, tree) or depth < TOP_DEPTH):
                        picks[count].step, block, count = child, MOST_EXITS + count, count + 1
                    elif is_whole(router, tree):
                        block = int(router.bounds[child]) - ((root + tree) >> 1)
                    else:
                        exits[n_exits], block, n_exits = child, n_exits, n_exits + 1
                    picks[split].first, picks[split].second = picks[split].second, block
