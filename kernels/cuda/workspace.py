"""The memory that the CUDA kernels work in, and the sizes that they are compiled for."""

from typing import Annotated, Any

import numpy as np

from gputree.kernels.layout import Nodes, record
from gputree.kernels.struct import Bytes, Float64s, Int32s, Int64s, Struct

WARP = 32
NARROW_BINS = 256  # a column of more bins cannot be scored in shared memory
STORED_BINS = 4096  # nor can one of more than this be summed there: its entries are sorted
NARROW_CELLS = 264  # with the missing bin, rounded up
SEARCH_WARPS = 4  # in a block that searches columns
HISTOGRAM_THREADS = 256
HISTOGRAM_WORDS = 11_264  # of 32 bits, in shared memory
MOST_SORTED_THREADS = 384  # any more would leave each too few registers
SPARE_GROUPS = 3  # beyond one for each item: below the window, above it, and missing
ITEM_WORDS = 7  # of 64 bits, that the search of a sorted item takes

# What is gathered about a node by atomics, from all zeros.
STATE = record(
    highest=np.uint64,  # these three are keys with the sign bit flipped
    not_lowest=np.uint64,
    heaviest=np.uint64,
    weight=np.int64,  # at the scale that the node inherited
    limbs=(np.int64, 6),  # of `moments`
    is_open=np.int32,
    is_rescaled=np.int32,
)

# A column's best cut, as `layout.CUT`, with the raw values beside it once they are known.
OFFER = record(
    merit=np.float64,
    gain=np.float64,
    low=np.float64,
    high=np.float64,  # NaN if the cut has no threshold between two values
    column=np.int32,
    lateness=np.int32,  # how many turns past `max_features` drew it; the earliest wins
    precedence=np.int32,
    low_bin=np.int32,
    high_bin=np.int32,
    missing_left=np.int32,
    source=np.int32,  # the offer or job that has its marks
)

# Entries of one node to sort by one column: all of them, or the window of its best cut.
JOB = record(first_item=np.int64, n_items=np.int32, node=np.int32, turn=np.int32, filled=np.int32)
WINDOW_TURN = -1

States = Annotated[Any, STATE]
Offers = Annotated[Any, OFFER]
Jobs = Annotated[Any, JOB]


class Tiles(Struct):
    """Owners, which are nodes or jobs, cut into runs of `size` entries."""

    starts: Int64s  # each owner's first tile, and then the number of tiles
    size: int


class Frontier(Struct):
    """A batch of nodes."""

    nodes: Nodes
    states: States
    tiles: Tiles


class Histograms(Struct):
    """Stored histograms: (slots, planes, `plane_size`)."""

    cells: Int64s
    places: Int32s  # by column: its offset in a plane, or -1
    placed: Int32s  # the columns that have a place
    group_starts: Int32s  # runs of `placed` that fit in shared memory together
    plane_size: int
    n_planes: int
    wide_cells: int  # room for the widest placed column, if any is wider than `NARROW_BINS`


class Building(Struct):
    """By node: where its histogram goes."""

    slots: Int32s
    is_built: Bytes  # by subtraction, which holds unless the node is rescaled
    parent_slots: Int32s  # for subtraction alone


class Drawing(Struct):
    """The bags of some trees."""

    rows: Int32s  # those of positive weight, sorted by class
    weights: Float64s  # by row, or empty
    drawn: Float64s  # (trees, rows): weight times copies


class Counts(Struct):
    """A zero, then how many entries of each tile go right."""

    by_tile: Int64s


class Listing(Struct):
    """A word for each entry of some nodes."""

    starts: Int64s
    found: Int64s


class Search(Struct):
    """One search of a frontier, whose nodes come largest first."""

    n_dense: int  # the nodes that are not left to a single warp
    first_turn: int
    last_turn: int
    slots: Int32s  # by dense node: its stored histogram, or -1
    offers: Offers  # (n_dense, warps for each)
    offer_levels: Bytes  # `NARROW_CELLS` marks for each offer, if any column is categorical
    wide_work: Int64s  # `ITEM_WORDS * wide_cells` for each offer of a node with a slot
    best: Offers  # by node
    outside: Int64s  # (n_dense, planes, 3): sums below the window, above it, and missing
    requests: Int32s  # (n_dense, 1 + turns): entries in the window, then the turns to sort


class Sorting(Struct):
    """Jobs in the order of their nodes, and their items end to end."""

    jobs: Jobs
    tiles: Tiles
    keys: Int64s  # (2, items): the value's key, and the job
    places: Int32s  # the item's entry within its node
    marks: Bytes  # by item in sorted order
    offers: Offers  # by job
    work: Int64s
