"""The memory that the CUDA kernels work in, and the sizes that they are compiled for."""

from typing import Annotated, Any

import numpy as np

from gputree.kernels.layout import record
from gputree.kernels.struct import Bytes, Float64s, Int32s, Int64s, Struct

WARP = 32
NARROW_BINS = 256  # a column of more bins cannot be scored in shared memory
NARROW_CELLS = 264  # with the missing bin, rounded up
WORK_HALF_WORDS = 11  # of 32 bits, that scoring takes for each group
NARROW_WORDS = WORK_HALF_WORDS * NARROW_CELLS // 2
ITEM_WORDS = 7  # of 64 bits, that the search of a sorted item takes
SPARE_GROUPS = 3  # beyond one for each item: below the window, above it, and missing
SEARCH_WARPS = 4  # in a block that searches stored histograms or small nodes
MOST_TEAM_WARPS = 12  # in a block that searches one node: any more would have too few registers
BID_WORDS = 7  # of 64 bits, in a `Bid`
BIN_START_WORDS = 144  # for the counts of `NARROW_BINS` and one more, in an odd run for each lane
RUN_ITEMS = 1024  # that a block sorts
STAGED_BYTES = 24  # of shared memory, for each thread that builds histograms
SOLO_ROWS = 64  # a leaf of more is tallied by a block
RUN_CELLS = 4104  # of a column that `add_runs` sums in shared memory

# The words of `Frontier.census`. The first two count claims above `CLAIM_BITS`, and tiles below.
LARGE, BUILDS, N_MIDDLE, N_MODEST, N_SMALL, N_MIDDLE_ROWS, N_ROWS, N_TAKEN, CENSUS_WORDS = range(9)
CLAIM_BITS = 32

# A node's run of tiles among those of a list. Its entries are summed into `slot` and taken out of
# `parent_slot`.
CLAIM = record(first_tile=np.int32, node=np.int32, slot=np.int32, parent_slot=np.int32)

# One word of a node's entries `start` to `stop`. `slot` is its place in a stored histogram.
PLANE = record(start=np.int32, stop=np.int32, word=np.int32, slot=np.int32)

# What is gathered about a node, from all zeros.
STATE = record(
    highest=np.uint64,  # these three are keys with the sign bit flipped
    not_lowest=np.uint64,
    heaviest=np.uint64,
    weight=np.int64,  # at the scale that the node inherited
    limbs=(np.int64, 6),  # of `moments`
    scatter=np.float64,  # of its targets or gradients, from which chance gains follow
    n_planes=np.int32,  # 0 unless it is to be searched
    is_rescaled=np.int32,
)

# A column's best cut, as `layout.CUT`, with the raw values beside it once they are known.
OFFER = record(
    merit=np.float64,
    gain=np.float64,
    low=np.float64,
    high=np.float64,  # NaN if the cut has no threshold between two values
    left_value=np.float64,  # of the children, in boosting and on a monotone column
    right_value=np.float64,
    column=np.int32,
    lateness=np.int32,  # how many turns past `max_features` drew it; the earliest wins
    precedence=np.int32,
    low_bin=np.int32,
    high_bin=np.int32,
    missing_left=np.int32,
    n_levels=np.int32,
    is_raw=np.int32,  # its column was searched on raw values
    source=np.int32,  # the offer or job that has its marks
)

# Entries of one large node to sort by one column: all of them, or the window of its best cut.
JOB = record(
    first_item=np.int64,
    first_tile=np.int64,  # of its node's entries
    first_run=np.int64,
    n_items=np.int32,
    owner=np.int32,  # the node's place among the large ones
    turn=np.int32,
    filled=np.int32,
)
WINDOW_TURN = -1

# Columns whose cells lie in shared memory together, as `height` rows of `pitch` cells.
GROUP = record(first=np.int32, count=np.int32, height=np.int32, pitch=np.int32)

Claims = Annotated[Any, CLAIM]
Planes = Annotated[Any, PLANE]
States = Annotated[Any, STATE]
Offers = Annotated[Any, OFFER]
Jobs = Annotated[Any, JOB]
Groups = Annotated[Any, GROUP]


def modest_words(n_rows: int, n_classes: int) -> tuple[int, int]:
    """The shared memory that a block of `grow_modest` takes for its node, and for each warp."""
    both = n_rows // 2 + 1 + min(n_classes, n_rows)
    return 2 * n_rows + both, n_rows + both + BID_WORDS + BIN_START_WORDS


class Frontier(Struct):
    """The nodes that a round searches, by size."""

    large: Claims
    middle: Int32s
    modest: Int32s
    small: Int32s
    builds: Claims  # the nodes whose entries make the large ones' histograms
    census: Int64s
    large_rows: int  # a large node has more
    modest_rows: int  # a modest node has no more
    small_rows: int  # nor has a small one
    tile_rows: int


class Round(Struct):
    """A frontier's census. Its nodes have their children from `first_child`, in its order."""

    n_large: int
    n_tiles: int
    n_builds: int
    n_build_tiles: int
    n_middle: int
    n_modest: int
    n_small: int
    first_child: int
    n_shares: int  # warps that search each large node


class Histograms(Struct):
    """Stored histograms: (slots, planes, `plane_size`)."""

    cells: Int64s
    places: Int32s  # by column: its offset in a plane, or -1
    placed: Int32s  # the columns that have a place
    groups: Groups  # of `placed`
    plane_size: int
    n_planes: int
    shared_words: int  # of 32 bits, that the largest group takes


class Search(Struct):
    """Room to search a frontier. Arrays are by large node unless they say otherwise."""

    states: States
    planes: Planes
    best: Offers
    outside: Int64s  # (planes, 3): sums below the window, above it, and missing
    requests: Int32s  # its rows, those in its window, then a flag for each turn to sort
    offers: Offers  # by share
    offer_levels: Bytes  # `NARROW_CELLS` marks for each offer, if any column is categorical
    tile_counts: Int64s  # by tile, as `count_marks` gives them
    wide_work: Int64s  # by warp: `ITEM_WORDS * wide_cells`
    wide_cells: int  # room for the widest placed column, if any is wider than `NARROW_BINS`
    listed: Float64s  # from each node's start: the categories against its missing values
    middle_work: Int64s  # by block
    middle_words: int
    n_planes: int
    needs_scatter: bool


class Sorting(Struct):
    """Jobs in the order of their nodes, and their items end to end."""

    jobs: Jobs
    n_tiles: int
    keys: Int64s  # (2, items): merging goes from one half to the other
    places: Int32s  # likewise: the item's entry within its node
    offers: Offers  # by job
    work: Int64s


class Drawing(Struct):
    """The bags of some trees."""

    rows: Int32s  # those of positive weight, sorted by class
    copies: Bytes  # (trees, rows)


class Ranks(Struct):
    """By node of a table."""

    n_leaves: Int32s  # in its subtree
    leaves_before: Int32s  # in pre-order; -1 unless it is in a tree
    splits_before: Int32s


class Shortlist(Struct):
    """Things picked out by atomics."""

    items: Int32s
    count: Int32s  # one


class Flags(Struct):
    """A flag for each of some things. Where there are none, all count as set."""

    flags: Bytes


class Findings(Struct):
    """What a pass adds up or finds the largest of."""

    words: Int64s
