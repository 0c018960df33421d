"""Sum several columns at once, where few combinations of their bins occur.

A bundle's code numbers such a combination, so forty columns of a one-hot category cost one update.
Its sums are then spread over its columns. Other columns are bundles by themselves.
"""

from gputree.kernels.cpu.adding import BYTE_CELLS
from gputree.kernels.cpu.histogram import add_cells
from gputree.kernels.cpu.jit import helper, kernel
from gputree.kernels.layout import Bins
from gputree.kernels.struct import Bytes, Int32s, Int64s, Struct

MOST_COMBINATIONS = 256


class Bundles(Struct):
    """`bins` has a column for each bundle, or none. Columns are listed bundle by bundle."""

    bins: Bins
    least_rows: int  # a smaller node does not repay spreading the sums
    column_starts: Int64s  # by bundle
    offsets: Int64s  # by column: of its first cell in a plane
    widths: Int64s  # by column: its cells
    usual_codes: Int64s  # by column
    move_starts: Int64s  # by column
    moves: Bytes  # pairs: a combination in which the column's code is not the usual one, and that


class Joining(Struct):
    """A bundle that tries to take one more column. Codes are by row."""

    codes: Bytes
    column_codes: Bytes
    joined_codes: Bytes
    numbers: Int32s  # (bundle's code, column's code), from -1
    pairs: Int32s  # by joined code: its place in `numbers`


@kernel
def join_column(joining: Joining) -> int:
    """Number the combinations that occur. Returns how many do, or 0 if they are too many."""
    count, numbers = 0, joining.numbers
    for row in range(len(joining.codes)):
        pair = joining.codes[row] << 8 | joining.column_codes[row]
        if numbers[pair] < 0:
            if count == MOST_COMBINATIONS:
                return 0
            numbers[pair], joining.pairs[count], count = count, pair, count + 1
        joining.joined_codes[row] = numbers[pair]
    return count


@helper
def spread_bundles(bundles: Bundles, first: int, last: int, cells: Int64s, sums: Int64s) -> None:
    """Add one plane of the bundles `first` to `last` to a plane of their columns."""
    starts = bundles.column_starts
    for bundle in range(first, last):
        own, column, total = cells[bundle * BYTE_CELLS :], starts[bundle], 0
        if starts[bundle + 1] == column + 1:
            add_cells(own[0 : bundles.widths[column]], 1, sums[bundles.offsets[column] :])
            continue
        for combination in range(MOST_COMBINATIONS):
            total += own[combination]
        for column in range(starts[bundle], starts[bundle + 1]):
            target, rest = sums[bundles.offsets[column] :], total
            for move in range(bundles.move_starts[column], bundles.move_starts[column + 1]):
                amount = own[bundles.moves[2 * move]]
                target[bundles.moves[2 * move + 1]] += amount
                rest -= amount
            target[bundles.usual_codes[column]] += rest
