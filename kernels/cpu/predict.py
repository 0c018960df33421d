"""Route rows to their leaves.

A block of rows takes each step together, so the loads of many rows are in flight at once.
"""

from typing import Any

import numpy as np
from numba import int64

from gputree.kernels.cpu.bags import count_copies
from gputree.kernels.cpu.columns import read_plain, read_value
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.machine import (
    add_floats,
    bit_length,
    peek,
    prefetch,
    seldom,
)
from gputree.kernels.cpu.stored import StoredRows, clear_rows, spread_rows
from gputree.kernels.cpu.sweep import TOP_DEPTH, Sweep, count_steps, is_whole, sweep_tree
from gputree.kernels.cpu.tiles import (
    IS_ROUNDED,
    Tile,
    course_from,
    fill_tile,
    row_in_tile,
    take_hop,
)
from gputree.kernels.cpu.trials import BLOCK_ROWS, GROUP_ROWS, make_tests
from gputree.kernels.layout import (
    FLOAT32,
    FLOAT64,
    FLOATING,
    Answers,
    Ballots,
    Journey,
    Poll,
    Router,
)
from gputree.kernels.struct import Float64s, Int64s, Struct

_STEPS_PER_DROP = 5  # between droppings of the rows that have arrived
_PREFETCHED_BYTES = 512  # a longer row is mostly never read
_ANY_COLUMNS, _TILE, _ROUNDED_TILE, _LISTED_TILE = -1, -2, -3, -4  # in place of a storage

Way = tuple[int, int, int, int]  # a root, a first row, a storage, and the stride between columns


class Block(Struct):
    """A thread's room for the rows under way."""

    rows: Int64s  # each one's address in a tile or a plain matrix, and otherwise its number
    slots: Int64s  # its place in the block
    places: Int64s  # the step that it has reached; in a tile, counted from the root
    leaves: Int64s  # by slot
    tile: Tile
    stored: StoredRows


@helper
def _is_listed(router: Router, place: int, value: float) -> bool:
    listing = int(router.bounds[place])
    first = router.level_starts[listing]
    span = router.level_starts[listing + 1] - first
    while span > 1:
        half = span >> 1
        first += half * (router.levels[first + half] <= value)
        span -= half
    return router.levels[first] == value


@inline
def step_by(router: Router, place: int, value: float) -> int:
    """Where a step of any kind leads, given the value in its column."""
    step = router.steps[place]
    if step.sign == 0:
        return step.link + _is_listed(router, place, value)
    return step.link + (value * step.sign >= router.bounds[place])


@inline
def _step_anywhere(router: Router, journey: Journey, place: int, row: int) -> int:
    return step_by(router, place, read_value(journey.columns[router.steps[place].column], row))


@inline
def _next_place(router: Router, journey: Journey, way: Way, place: int, row: int) -> int:
    storage, stride = way[2:]
    if storage == _ANY_COLUMNS:
        return _step_anywhere(router, journey, place, row)
    step = router.steps[place]
    if storage == FLOAT32:
        return step.link + (peek(row + step.column * stride, np.float32) * step.sign >= step.bound)
    value = read_plain(row + step.column * stride, storage)
    return step.link + (value * step.sign >= router.bounds[place])


@inline
def _route_block(
    router: Router, journey: Journey, block: Block, tree: int, n_rows: int, depth: int, way: Way
) -> None:
    rows, slots, places, row_stride = block.rows, block.slots, block.places, journey.row_stride
    (root, first, storage, stride), count, is_tiled = way, n_rows, way[2] <= _TILE
    ahead = row_stride if stride < row_stride <= _PREFETCHED_BYTES and not is_tiled else 0
    course = course_from(block.tile.tiling, root)
    for i in range(count):
        where = journey.origin + (first + i) * row_stride
        for offset in range(0, ahead, 64):
            prefetch(where + BLOCK_ROWS * row_stride + offset)
        where = row_in_tile(block.tile, first + i) if is_tiled else where
        rows[i], slots[i] = first + i if storage == _ANY_COLUMNS else where, i
        if is_tiled:
            places[i] = places[i] - root if depth else 0
        elif depth == 0:
            places[i] = _next_place(router, journey, way, root, rows[i])
    depth = depth if is_tiled else max(depth, 1)
    due = bit_length(count_steps(router, tree))  # few rows arrive before a balanced tree's depth
    while count:
        due = min(due, router.depths[tree])
        for _ in range(due - depth):
            for i in range(count):
                if not is_tiled:
                    places[i] = _next_place(router, journey, way, places[i], rows[i])
                    continue
                place, is_in_doubt = take_hop(course, places[i], rows[i], storage == _LISTED_TILE)
                if storage != _TILE and seldom(is_in_doubt):
                    place = (
                        _step_anywhere(router, journey, root + places[i], first + slots[i]) - root
                    )
                places[i] = place
        for i in range(count):
            block.leaves[slots[i]] = places[i]
        n_left = 0
        for i in range(count if due < router.depths[tree] else 0):
            place = places[i]
            rows[n_left], slots[n_left], places[n_left] = rows[i], slots[i], place
            if is_tiled:
                n_left += int64(course.hops[place].word) >> course.link_shift != place
            else:
                n_left += router.steps[place].link != place
        count, depth, due = n_left, due, due + _STEPS_PER_DROP
    for i in range(n_rows):
        place = block.leaves[i]
        block.leaves[i] = course.hops[place].test - 1 if is_tiled else int(router.bounds[place])


@helper
def _find_leaves(
    router: Router, journey: Journey, block: Block, tree: int, first: int, count: int, depth: int
) -> None:
    """Past a `depth` of 0, the rows go on from the block's places."""
    is_plain = journey.origin != 0 and len(router.levels) == 0
    storage = journey.columns[0].storage if is_plain else _ANY_COLUMNS
    root, stride, is_tiled = router.roots[tree], journey.column_stride, len(block.tile.keys) > 0
    common = router, journey, block, tree, count, depth
    # Constants, so that each copy is compiled for its layout.
    if is_tiled and len(router.levels):
        _route_block(*common, (root, first, _LISTED_TILE, 0))
    elif is_tiled and block.tile.state[IS_ROUNDED]:
        _route_block(*common, (root, first, _ROUNDED_TILE, 0))
    elif is_tiled:
        _route_block(*common, (root, first, _TILE, 0))
    elif storage == FLOAT32 and stride == 4:
        _route_block(*common, (root, first, FLOAT32, 4))
    elif storage == FLOAT32:
        _route_block(*common, (root, first, FLOAT32, stride))
    elif storage == FLOAT64:
        _route_block(*common, (root, first, FLOAT64, stride))
    elif 0 <= storage < FLOATING:
        _route_block(*common, (root, first, storage, stride))
    else:
        _route_block(*common, (root, first, _ANY_COLUMNS, stride))


@inline
def _bring_rows(journey: Journey, block: Block, start: int, stop: int) -> int:
    """Copy them where that is wanted. Returns how many earlier rows the journey then lacks."""
    skipped = start if block.stored.n_columns else 0
    spread_rows(block.stored, start, stop)
    if len(block.tile.keys):
        fill_tile(journey, block.tile, start - skipped, stop - skipped)
    return skipped


@inline
def _write_answers(answers: Answers, block: Block, first: int, count: int) -> None:
    for i in range(count):
        leaf = block.leaves[i]
        answers.by_row[first + i] = answers.outcomes[leaf] if len(answers.outcomes) else leaf


@kernel
def route_rows(
    router: Router, answers: Answers, journey: Journey, block: Block, start: int, stop: int
) -> None:
    """Write the answers of rows `start` to `stop`."""
    for chunk in range(start, stop, journey.n_together):
        end = min(chunk + journey.n_together, stop)
        skipped = _bring_rows(journey, block, chunk, end)
        for first in range(chunk, end, BLOCK_ROWS):
            count = min(BLOCK_ROWS, end - first)
            _find_leaves(router, journey, block, 0, first - skipped, count, 0)
            _write_answers(answers, block, first, count)
        clear_rows(block.stored, chunk, end)


@inline
def _add_shares(sums: Float64s, shares: Float64s, width: int) -> None:
    """LLVM's own vectors for such a loop take longer to set up than to use."""
    for first in range(0, width - 3, 4):
        add_floats(sums[first:], shares[first:], 4)
    if width & 2:
        add_floats(sums[width & -4 :], shares[width & -4 :], 2)
    if width & 1:
        sums[width - 1] += shares[width - 1]


@inline
def add_ballots(
    ballots: Ballots, poll: Poll, leaves: Any, start: int, tree: int, first: int
) -> None:
    """`leaves` are numbered from `start`."""
    row_stride, stride, width = poll.row_stride, poll.place_stride, ballots.width
    sums = poll.sums[first * row_stride + tree % ballots.n_outputs * stride :]
    amounts, is_filtered = ballots.amounts[start * width :], len(poll.bags.bounds) > 0
    if width == 1 and not is_filtered:
        for i in range(len(leaves)):
            sums[i * row_stride] += amounts[leaves[i]]
    elif width == row_stride == 2 and not is_filtered:
        for i in range(len(leaves)):
            add_floats(sums[2 * i :], amounts[2 * leaves[i] :], 2)
    else:
        for i in range(len(leaves)):
            own, leaf = sums[i * row_stride :], start + leaves[i]
            if is_filtered:
                if count_copies(poll.bags, tree, first + i):
                    continue
                poll.n_voters[first + i] += 1
            if width:
                _add_shares(own, amounts[leaves[i] * width :], width)
            elif len(ballots.starts):
                for j in range(ballots.starts[leaf], ballots.starts[leaf + 1]):
                    own[ballots.places[j] * stride] += amounts[j]
            else:
                own[ballots.places[leaf] * stride] += 1.0


@helper
def _add_found(ballots: Ballots, poll: Poll, block: Block, tree: int, first: int, n: int) -> None:
    add_ballots(ballots, poll, block.leaves[0:n], 0, tree, first)


@kernel
def poll_trees(
    router: Router,
    ballots: Ballots,
    poll: Poll,
    sweep: Sweep,
    journey: Journey,
    block: Block,
    start: int,
    stop: int,
) -> None:
    """Add every tree's ballots to the sums of rows `start` to `stop`."""
    tops = sweep.tops
    for chunk in range(start, stop, journey.n_together):
        end = min(chunk + journey.n_together, stop)
        skipped = _bring_rows(journey, block, chunk, end)
        make_tests(router, journey, sweep.bench, chunk - skipped, end - skipped)
        for tree in range(len(router.roots)):
            for group in range(chunk, end, GROUP_ROWS):
                found, depth = sweep.found[0 : end - group], TOP_DEPTH if len(tops.picks) else 0
                if depth:
                    sweep_tree(sweep, tree, (group - chunk) // GROUP_ROWS, len(found))
                    if is_whole(router, tree):
                        leaf = (router.roots[tree] + tree) >> 1
                        add_ballots(ballots, poll, found, leaf, tree, group)
                        continue
                for first in range(group, min(group + GROUP_ROWS, end), BLOCK_ROWS):
                    count = min(BLOCK_ROWS, end - first)
                    for i in range(count if depth else 0):
                        block.places[i] = tops.exits[tops.starts[tree] + found[first - group + i]]
                    _find_leaves(router, journey, block, tree, first - skipped, count, depth)
                    _add_found(ballots, poll, block, tree, first, count)
        clear_rows(block.stored, chunk, end)
