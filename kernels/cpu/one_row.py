"""Route a single row. Many trees take each step together, so their loads overlap."""

import math

from gputree.kernels.cpu.jit import inline, kernel
from gputree.kernels.cpu.predict import add_ballots, step_by
from gputree.kernels.layout import Ballots, Poll, Router
from gputree.kernels.struct import Float64s, Int64s, Struct

_STEPS_PER_DROP = 3  # between droppings of the trees in which the row has arrived


class OneRow(Struct):
    """All that routing one row takes, as one argument, since each costs time to pass."""

    router: Router
    values: Float64s
    poll: Poll
    trees: Int64s  # those under way
    leaves: Int64s  # by tree; until it arrives, the step that the row has reached


@inline
def _may_be_rounded(values: Float64s) -> bool:
    """Whether any is so large that it may have been an integer with more digits."""
    is_large = False
    for column in range(len(values)):
        is_large |= 2.0**53 <= abs(values[column]) < math.inf
    return is_large


@inline
def _find_leaves(row: OneRow) -> None:
    router, values, trees, places = row.router, row.values, row.trees, row.leaves
    count = len(trees)
    for tree in range(count):
        trees[tree], places[tree] = tree, router.roots[tree]
    while count:
        for _ in range(_STEPS_PER_DROP):
            for i in range(count):
                place = places[trees[i]]
                places[trees[i]] = step_by(router, place, values[router.steps[place].column])
        n_left = 0
        for i in range(count):
            tree = trees[n_left] = trees[i]
            n_left += router.steps[places[tree]].link != places[tree]
        count = n_left
    for tree in range(len(places)):
        places[tree] = int(router.bounds[places[tree]])


@kernel
def route_one(row: OneRow) -> int:
    """The row's leaf, or -1 if a value may be rounded."""
    _find_leaves(row)
    return -1 if _may_be_rounded(row.values) else row.leaves[0]


@kernel
def poll_one(ballots: Ballots, row: OneRow) -> bool:
    """Add every tree's ballot to the row's sums, unless a value may be rounded. Returns which."""
    if _may_be_rounded(row.values):
        return False
    _find_leaves(row)
    for tree in range(len(row.leaves)):
        add_ballots(ballots, row.poll, row.leaves[tree : tree + 1], 0, tree, 0)
    return True
