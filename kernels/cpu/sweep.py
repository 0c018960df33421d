"""Route a group of rows through a small tree, or the top of a large one, as a bit for each row.

From the top down, each split parts the bits of the rows that reach it by those that pass its test.
That takes a few vector instructions for the whole group. The exits' bits then spell a byte for each
row, which is the number of its exit.
"""

from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.lanes import LANES, load, spread, store
from gputree.kernels.cpu.machine import bit_length
from gputree.kernels.cpu.spans import BYTE, WORD, item_pointer, vector_at
from gputree.kernels.cpu.trials import BLOCK_ROWS, Bench, passes_of
from gputree.kernels.layout import Router, record
from gputree.kernels.struct import Bytes, Int32s, Int64s, Struct

MOST_EXITS = 256  # a tree of no more leaves is swept whole, and they are its exits
TOP_DEPTH = 6  # of a larger tree

# Where a split's test lies in a group of `Bench.passes`, and its children in `Sweep.reached`.
PICK = record(test=np.int32, first=np.uint16, second=np.uint16)
Picks = Annotated[Any, PICK]


class Tops(Struct):
    """The splits that are swept, if any are."""

    starts: Int64s  # by tree, in the last two: room for each of its exits
    counts: Int32s  # by tree: its picks
    picks: Picks  # level by level
    exits: Int32s  # below the top of a large tree: the step of each


class Sweep(Struct):
    """A thread's room."""

    tops: Tops
    bench: Bench
    reached: Int64s  # (exits and then splits, blocks of a group): a bit for each row
    digits: Int64s  # (bits of an exit's number, blocks of a group): the same
    found: Bytes  # by row of the group: its exit


@intrinsic
def _spell(_: Any, digits: Any, n_digits: Any, found: Any) -> Any:
    """Fill a block of bytes from a word of bits for each of their digits, the highest first."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        block, flags = ir.VectorType(BYTE, BLOCK_ROWS), ir.VectorType(ir.IntType(1), BLOCK_ROWS)
        numbers = cgutils.alloca_once(builder, block, zfill=True)
        with cgutils.for_range(builder, args[1]) as loop:
            place = builder.mul(loop.index, WORD(LANES))
            word = builder.load(item_pointer(context, builder, digits, args[0], place))
            doubled = builder.add(builder.load(numbers), builder.load(numbers))
            minus_ones = builder.sext(builder.bitcast(word, flags), block)
            builder.store(builder.sub(doubled, minus_ones), numbers)
        target = vector_at(context, builder, found, args[2], 0, BLOCK_ROWS)
        builder.store(builder.load(numbers), target, align=1)

    return types.void(digits, types.int64, found), emit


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
def sweep_tree(sweep: Sweep, tree: int, group: int, n_rows: int) -> None:
    """Fill `sweep.found` for the first rows of a group."""
    picks, count = sweep.tops.picks[sweep.tops.starts[tree] :], sweep.tops.counts[tree]
    passes, reached = passes_of(sweep.bench, group), sweep.reached
    store(reached, MOST_EXITS * LANES, spread(-1))
    for split in range(count):
        test, first, second = picks[split].test, picks[split].first, picks[split].second
        rows, passing = load(reached, (MOST_EXITS + split) * LANES), load(passes, test)
        store(reached, first, rows ^ (rows & passing))
        store(reached, second, rows & passing)
    n_digits = bit_length(count)
    for digit in range(n_digits):  # the odd exits have it; then each pair becomes one
        last, odd = count >> digit, spread(0)
        store(reached, (last + 1) * LANES, spread(0))
        for pair in range((last >> 1) + 1):
            rows = load(reached, (2 * pair + 1) * LANES)
            store(reached, pair * LANES, load(reached, 2 * pair * LANES) | rows)
            odd = odd | rows
        store(sweep.digits, (n_digits - 1 - digit) * LANES, odd)
    for first in range(0, n_rows, BLOCK_ROWS):
        _spell(sweep.digits[first // BLOCK_ROWS :], n_digits, sweep.found[first:])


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
                        picks[count].test, place, count = child, MOST_EXITS + count, count + 1
                    elif is_whole(router, tree):
                        place = int(router.bounds[child]) - ((root + tree) >> 1)
                    else:
                        exits[n_exits], place, n_exits = child, n_exits, n_exits + 1
                    picks[split].first, picks[split].second = picks[split].second, place * LANES
        tops.counts[tree] = count
