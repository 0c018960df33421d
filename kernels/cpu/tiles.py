"""Copy rows to a tile of 32-bit keys, through which a step takes half the instructions.

A column of numbers has two *strips* there: the keys of its values, and of their negatives. A key
sorts as its value does, rounded down to float32. So only a key that equals a step's own leaves any
doubt, and the raw value then decides. A column of categories has one strip, of their numbers.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import int64

from gputree.kernels.cpu.columns import read_run
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.lanes import LANES, load, store
from gputree.kernels.cpu.machine import address, peek
from gputree.kernels.cpu.trials import level_place
from gputree.kernels.layout import Journey, Router, record
from gputree.kernels.struct import Float64s, Int32s, Int64s, Struct

RUN_ROWS = 512  # of one column are read at a time, which lets the processor fetch ahead
STRIP_ROWS = 2 * LANES  # a cache line. So many rows have all their strips together
WORD_BITS = 3  # a strip is eight words long, so a hop can hold its place as an address takes it
_ZERO_KEY, _MOST_KEY = 2**31, 2**32 - 1  # without a sign, which spares an instruction. NaN has 0

# A step again. `word` has its link, counted from its tree's root, above its strip's place. A row
# goes past the link if its key exceeds `test`. For a list, `test` is where its bits start, or 0 if
# it has none. A leaf has one more than its number. Those last two read the strip of zeros.
HOP = record(test=np.uint32, word=np.uint32)
Hops = Annotated[Any, HOP]


class Tiling(Struct):
    """A model laid out for tiles. The strips are those of categories, of numbers, and of zeros."""

    hops: Hops
    link_shift: int
    n_strips: int
    columns: Int32s
    widths: Int32s  # by column of categories: its numbers, of which the last is in no list
    bits: Int64s  # the first, which numbers read, is 0


class Tile(Struct):
    """A thread's own. It has no keys if rows are read where they lie."""

    tiling: Tiling
    keys: Int64s  # (groups of rows, strips, `LANES`), two to a word, from zeros
    values: Float64s  # `RUN_ROWS` of one column
    run_keys: Int32s  # their keys, then their negatives'
    run_words: Int64s  # the same memory
    state: Int64s


FIRST_ROW, IS_ROUNDED = range(2)  # the places of `Tile.state`


class Course(NamedTuple):
    """All that a hop reads, which then stays in registers."""

    hops: Hops
    link_shift: int
    bits: Int64s
    first_of_numbers: int  # the place of that strip


class Hopping(Struct):
    """What making the hops takes."""

    strips: Int32s  # by column: its first
    list_tests: Int32s


@inline
def _keys_of(value: float) -> tuple[int, int, bool]:
    """Of a value and its negative, and whether they are rounded. Zero has a key to itself."""
    single: Any = np.float32(value)
    size: Any = np.float32(abs(single)).view(np.int32)
    key = -size if value < 0 else size
    own = _ZERO_KEY + key - (single > value) + (value > 0)
    negative = _ZERO_KEY - key - (single < value) + (value < 0)
    if value != value:
        own = negative = 0
    return own, negative, (single > value) | (single < value)


@kernel
def lay_hops(router: Router, hopping: Hopping, tiling: Tiling) -> None:
    """Fill in `tiling.hops`."""
    tree = 0
    for place in range(len(router.steps)):
        tree += tree + 1 < len(router.roots) and place == router.roots[tree + 1]
        step, bound, strip = router.steps[place], router.bounds[place], tiling.n_strips - 1
        if step.link == place:
            test = int(bound) + 1
        elif step.sign == 0:
            test = hopping.list_tests[int(bound)]
            strip = hopping.strips[step.column] if test else strip
        else:
            key, _, is_rounded = _keys_of(bound)
            test = _MOST_KEY if math.isnan(bound) else key - (not is_rounded)
            strip = hopping.strips[step.column] + (step.sign < 0)
        hop, link = tiling.hops[place], step.link - router.roots[tree]
        hop.test, hop.word = test, link << tiling.link_shift | strip << WORD_BITS


@inline
def _place_run(tile: Tile, half: int, strip: int, first: int, count: int) -> None:
    for row in range(0, count, STRIP_ROWS):
        keys = load(tile.run_words, (half * RUN_ROWS + row) >> 1)
        store(tile.keys, ((first + row) * tile.tiling.n_strips >> 1) + strip * LANES, keys)


@helper
def fill_tile(journey: Journey, tile: Tile, start: int, stop: int) -> None:
    """With rows `start` to `stop`."""
    tiling, n_coded, keys = tile.tiling, len(tile.tiling.widths), tile.run_keys
    tile.state[FIRST_ROW], is_rounded = start, False
    for run in range(start, stop, RUN_ROWS):
        values = tile.values[0 : stop - run]
        for c in range(len(tiling.columns)):
            read_run(journey.columns[tiling.columns[c]], run, values)
            if c < n_coded:
                width = tiling.widths[c]
                for i in range(len(values)):
                    keys[i] = level_place(values[i], width)
                _place_run(tile, 0, c, run - start, len(values))
                continue
            for i in range(len(values)):
                keys[i], keys[RUN_ROWS + i], is_own_rounded = _keys_of(values[i])
                is_rounded |= is_own_rounded
            for half in range(2):
                _place_run(tile, half, 2 * c - n_coded + half, run - start, len(values))
    tile.state[IS_ROUNDED] = is_rounded


@inline
def row_in_tile(tile: Tile, row: int) -> int:
    """The address of a row's key in the first strip."""
    place = row - tile.state[FIRST_ROW]
    within = place & (STRIP_ROWS - 1)
    return address(tile.keys, 0) + 4 * ((place - within) * tile.tiling.n_strips + within)


@inline
def course_from(tiling: Tiling, root: int) -> Course:
    """That of one tree."""
    limit = len(tiling.widths) << WORD_BITS
    return Course(tiling.hops[root:], tiling.link_shift, tiling.bits, limit)


@inline
def take_hop(course: Course, place: int, row: int, has_lists: bool) -> tuple[int, bool]:
    """Where a row goes, and whether that is in doubt."""
    word, test = int64(course.hops[place].word), int64(course.hops[place].test)
    strip = word & ((1 << course.link_shift) - 1)
    key = int64(peek(row + 8 * strip, np.uint32))
    place = (word >> course.link_shift) + (key > test)
    if has_lists:  # both kinds of test are made: a list's bits start above any category
        bit = (test + key) & (strip - course.first_of_numbers) >> 63
        place += course.bits[bit >> 6] >> (bit & 63) & 1
    return place, key == test
