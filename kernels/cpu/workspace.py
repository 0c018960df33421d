"""The memory that a thread searches in."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from gputree.kernels.layout import Cuts, Nodes
from gputree.kernels.struct import Bytes, Float64s, Int32s, Int64s, Shorts, Struct

TILE_ENTRIES = 2040  # words are quantised this many at a time; a count fits in 11 bits
BLOCK_COLUMNS = 64  # a histogram is built this many columns at a time, to stay in the cache

# One word of the entries `start` to `stop` of a node, summed by bin: a class's weight, say.
PLANE = np.dtype(
    [(name, np.int64) for name in ("start", "stop", "word", "slot", "total")]
    # How many planes are built when this one is: in regression, all go with the weights.
    + [("n_built", np.int64)]
    # What lies outside the window, during refinement.
    + [(name, np.int64) for name in ("below", "above", "missing")]
)

# Planes of weight come first. Impurities are summed over the node, in its quantised units.
TOTALS = np.dtype(
    [(name, np.int64) for name in ("n_planes", "n_weight_planes", "weight", "min_weight")]
    + [("n_rows", np.int64)]  # that are being scored
    + [("base", np.float64), ("impurity", np.float64)]
    # The node's bounds and the rule's `l2`, in the same units.
    + [(name, np.float64) for name in ("lower", "upper", "l2")]
)

Planes = Annotated[Any, PLANE]
Totals = Annotated[Any, TOTALS]


class Visit(Struct):
    """A node that is being searched. `node`, `totals` and `cut` hold one record each."""

    node: Nodes
    totals: Totals
    planes: Planes
    cut: Cuts
    level_marks: Bytes  # by code, if the cut is on categories
    levels: Float64s  # those that go against the missing values


class Sieve(Struct):
    """A small table's columns in order, and cut into meshes: see `meshes.py`.

    A mesh's number is `LANES` above that of the one before, so that each lane sums a run of them.
    """

    size: int  # a column's meshes, then its missing values, padded to whole lanes; 0 if none
    meshes: Bytes  # (n_columns, n_rows): each row's
    order: Shorts  # (n_columns, n_rows): the rows, by value
    walks: Shorts  # (n_columns, size, 2): in that order, a mesh's start and its last value's


class CellLists(Struct):
    """In each block of columns, each row's cells but for the usual ones: see `sparse.py`."""

    block_starts: Int64s  # in `cells`
    starts: Int32s  # (blocks, rows + 1)
    cells: Shorts  # counted from the block's first. Its first column is listed in full
    usual_codes: Int32s  # by column


NO_SIEVE, NO_LISTS = Sieve.blank(), CellLists.blank()


class Aids(NamedTuple):
    """What a fit makes once, where it speeds the search."""

    sieve: Sieve = NO_SIEVE
    lists: CellLists = NO_LISTS
    n_sparse_rows: int = 0  # those of the matrix, if it is sparse


NO_AIDS = Aids()


class Scratch(Struct):
    """A thread's own arrays. Most are far longer than a fit ever touches."""

    cancelled: Bytes  # shared by all threads, as are the next two
    sieve: Sieve
    lists: CellLists
    has_words: Bytes  # 1 if `words` holds the visited node's, and 2 if `entry_by_row` does too
    entry_by_row: Int32s  # empty unless the matrix is sparse

    # By entry of the visited node.
    words: Int64s  # (3, entries): its WEIGHT, AMOUNT and COUNT
    codes: Int32s
    marks: Bytes
    keys: Int64s
    ranks: Int64s
    sort_keys: Int64s  # (2, entries)
    sort_places: Int32s  # (2, entries)
    sort_ranges: Int32s
    buckets: Int32s

    # By cut.
    sums: Int64s
    left_weight: Int64s
    left_amount: Int64s
    left_count: Int64s
    left_terms: Float64s
    right_terms: Float64s

    # By category that the node holds.
    level_groups: Int32s
    level_weights: Int64s
    level_order: Int32s
    level_ranks: Int64s
    arranged: Int64s

    tile: Int64s  # (2, TILE_ENTRIES)
    paired: Int64s  # two planes of a block in one
    window_planes: Planes
    drawn: Int32s  # a block of columns
    places: Int64s  # where each has its bins in `block`, or -1
    block_columns: Int32s  # those that have a place
    block_offsets: Int32s
    block: Int64s  # a passing histogram of one block of columns
    partial: Int64s  # this thread's share of the planes that are built together

    pairs: Int64s  # of words, by entry of a node that is being sifted
    members: Shorts  # by row: one more than its entry in that node, or 0
    sifted: Int32s  # a block of columns
    sifted_turns: Int32s  # at which the node draws them
    mesh_cells: Int64s  # their pairs, summed by mesh
    lane_starts: Int64s  # (columns, 2, LANES)
    mesh_ends: Int64s  # of one column: the sums up to each mesh's end
    mesh_flags: Int64s  # and the meshes that are to be walked

    holdings: Int64s  # see below; zeros at the start of a tree
    free_slots: Int32s
    waiting: Int64s  # nodes to come back to
    forgone: Int64s  # for each, as `growth._search` takes it
    n_searched: Int64s  # the rows of all the nodes that it has searched


# The places of `Scratch.holdings`: its free slots, and the run of the table that it has claimed.
N_FREE, NEXT_NODE, END_NODE = range(3)
