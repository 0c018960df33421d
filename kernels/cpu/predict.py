"""Route rows to their leaves.

A block of rows takes each step together, so the loads of many rows are in flight at once.
"""

from typing import Any

from gputree.kernels.cpu.columns import read_plain, read_value
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.layout import (
    BY_CATEGORY,
    FLOAT32,
    FLOAT64,
    LINK_SHIFT,
    MISSING_RIGHT,
    Journey,
    Router,
)
from gputree.kernels.struct import Int64s, Struct

BLOCK_ROWS = 256
_STEPS_PER_SWEEP = 4  # between droppings of the rows that have arrived


class Block(Struct):
    """A thread's room for the rows under way."""

    rows: Int64s
    places: Int64s
    ends: Int64s  # by row of the block


@inline
def _next_place(step: Any, value: float) -> int:
    is_right = (value > step.threshold) | ((value != value) & (step.link & MISSING_RIGHT != 0))
    return (step.link >> LINK_SHIFT) + is_right


@helper
def _is_listed(router: Router, place: int, value: float) -> bool:
    first = router.level_starts[place]
    span = router.level_starts[place + 1] - first
    while span > 1:
        half = span >> 1
        first += half * (router.levels[first + half] <= value)
        span -= half
    return router.levels[first] == value


@inline
def _step_matrix(router: Router, journey: Journey, block: Block, count: int, storage: int) -> None:
    base, row_stride = journey.columns[0].address, journey.columns[0].stride
    for i in range(count):
        step = router.steps[block.places[i]]
        where = base + block.rows[i] * row_stride + step.column * journey.column_stride
        block.places[i] = _next_place(step, read_plain(where, storage))


@inline
def _step_columns(router: Router, journey: Journey, block: Block, count: int) -> None:
    for i in range(count):
        place = block.places[i]
        step = router.steps[place]
        value = read_value(journey.columns[step.column], block.rows[i])
        if step.link & BY_CATEGORY:
            is_right = _is_listed(router, place, value) != (step.link & MISSING_RIGHT != 0)
            block.places[i] = (step.link >> LINK_SHIFT) + is_right
        else:
            block.places[i] = _next_place(step, value)


@kernel
def route_rows(router: Router, journey: Journey, block: Block, start: int, stop: int) -> None:
    """Write the answers of rows `start` to `stop`."""
    storage = journey.columns[0].storage
    is_matrix = journey.column_stride != 0 and len(router.levels) == 0
    for first in range(start, stop, BLOCK_ROWS):
        count, depth = min(BLOCK_ROWS, stop - first), 0
        for i in range(count):
            block.rows[i], block.places[i] = first + i, 0
        while count:
            for _ in range(min(_STEPS_PER_SWEEP, router.depth - depth)):
                if is_matrix and storage == FLOAT32:
                    _step_matrix(router, journey, block, count, FLOAT32)
                elif is_matrix and storage == FLOAT64:
                    _step_matrix(router, journey, block, count, FLOAT64)
                else:
                    _step_columns(router, journey, block, count)
            depth, n_left = depth + _STEPS_PER_SWEEP, 0
            for i in range(count):
                row, place = block.rows[i], block.places[i]
                block.ends[row - first] = place
                block.rows[n_left], block.places[n_left] = row, place
                n_left += router.steps[place].link >> LINK_SHIFT != place
            count = n_left
        for row in range(first, min(first + BLOCK_ROWS, stop)):
            leaf = router.nodes[block.ends[row - first]]
            journey.answers[row] = journey.outcomes[leaf] if len(journey.outcomes) else leaf
