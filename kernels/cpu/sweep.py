"""Route a block of rows through a small tree by making every test on all of them.

From the leaves up, each split picks for each row one of its children's leaves. A leaf's number is a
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
from gputree.kernels.struct import Bytes, Float32s, Float64s, Int32s, Struct

BLOCK_ROWS = 64
MOST_LEAVES = 256

# A split's step, and its children's places in `Sweep.leaves`.
PICK = record(step=np.int32, first=np.int16, second=np.int16)
Picks = Annotated[Any, PICK]


class Sweep(Struct):
    """A thread's room, which is empty if trees are not to be swept."""

    picks: Picks  # tree by tree, in pre-order
    columns: Int32s  # those that the trees test
    doubles: Float64s  # (all columns, `BLOCK_ROWS`)
    singles: Float32s  # the same, if they can hold the values
    leaves: Bytes  # a block for each leaf's number, then one for each split: its rows' leaves


@intrinsic
def _pick(
    _: Any, values: Any, sign: Any, bound: Any, leaves: Any, first: Any, second: Any, own: Any
) -> Any:
    """Make a step's test on a block of values, and fill in the leaves below it."""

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
        low, high, own = (block(leaves, args[3], number, BYTE) for number in args[4:])
        picked = builder.select(passes, builder.load(high, align=1), builder.load(low, align=1))
        builder.store(picked, own, align=1)

    word = types.int64
    return types.void(values, bound, bound, leaves, word, word, word), emit


@helper
def load_block(journey: Journey, sweep: Sweep, first: int, count: int) -> None:
    """Read the tested columns of some rows."""
    for listed in range(len(sweep.columns)):
        start = sweep.columns[listed] * BLOCK_ROWS
        read_run(
            journey.columns[sweep.columns[listed]], first, sweep.doubles[start : start + count]
        )
        for i in range(start, start + count if len(sweep.singles) else 0):
            sweep.singles[i] = sweep.doubles[i]


@helper
def sweep_tree(router: Router, sweep: Sweep, tree: int) -> Bytes:
    """The leaf, within the tree, of each row that is loaded."""
    end = router.roots[tree + 1] if tree + 1 < len(router.roots) else len(router.steps)
    picks, leaves = sweep.picks[(router.roots[tree] - tree) >> 1 : (end - tree) >> 1], sweep.leaves
    for split in range(len(picks) - 1 if len(sweep.singles) else -1, -1, -1):
        pick, step = picks[split], router.steps[picks[split].step]
        values = sweep.singles[step.column * BLOCK_ROWS :]
        _pick(values, step.sign, step.bound, leaves, pick.first, pick.second, MOST_LEAVES + split)
    for split in range(-1 if len(sweep.singles) else len(picks) - 1, -1, -1):
        pick, step = picks[split], router.steps[picks[split].step]
        doubles, bound = sweep.doubles[step.column * BLOCK_ROWS :], router.bounds[pick.step]
        _pick(doubles, step.sign, bound, leaves, pick.first, pick.second, MOST_LEAVES + split)
    return leaves[MOST_LEAVES * BLOCK_ROWS if len(picks) else 0 :]


@inline
def _place_of(router: Router, tree: int, place: int) -> int:
    root, link = router.roots[tree], router.steps[place].link
    if link == place:
        return int(router.bounds[place]) - ((root + tree) >> 1)
    return MOST_LEAVES + ((link - root - 1) >> 1)


@kernel
def lay_picks(router: Router, sweep: Sweep) -> None:
    """Fill in `sweep.picks`."""
    tree = -1
    for place in range(len(router.steps)):
        tree += tree + 1 < len(router.roots) and router.roots[tree + 1] == place
        link = router.steps[place].link
        if link != place:
            pick = sweep.picks[(link - tree - 1) >> 1]
            pick.step, pick.first = place, _place_of(router, tree, link)
            pick.second = _place_of(router, tree, link + 1)
