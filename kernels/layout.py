"""The constants, records and structs that both languages share.

`cuda/source.py` declares every one of them to CUDA, so they are written down here alone.
"""

from typing import Annotated, Any

import numpy as np

from gputree.kernels.struct import Bytes, Float64s, Int32s, Int64s, Struct

GINI, ENTROPY, MISCLASSIFICATION, SQUARED_ERROR = range(4)

# How a column's values are stored. The first five are native and have no mask: the quick paths.
FLOAT32, FLOAT64, UINT8, INT32, INT64, FLOATING, SIGNED, UNSIGNED = range(8)

# An entry's mark says where the node's split sends it. WINDOW awaits refinement.
LEFT, RIGHT, MISSING, WINDOW = range(4)

# What a plane of a histogram adds up.
WEIGHT, AMOUNT, COUNT = range(3)

# A node's `column`, where it has none.
UNSEARCHED, LEAF = -1, -2

RAW_SEARCH_BINS = 8  # a column in which a node occupies this many bins or fewer is read raw
EXHAUSTIVE_LEVELS = 12  # with three or more classes, every subset of this many levels is tried
ORDERING_CLASSES = 8  # past that, levels are ordered by the share of each of the heaviest classes
CHANCE_LEVELS = 32  # the gain of a column with more levels is reduced by what chance would give
SHRINK_BITS = 12  # a node whose range has shrunk by this many bits gets a scale of its own
SUM_BITS = 62  # no fixed-point sum passes this many bits
LEAST_FRACTION = 1024  # no fractional weight is quantised to less, or its target would round away
LOWEST_EXPONENT = -960  # keeps every scale finite
LIMB_BITS = 30  # `moments` keeps each sum as two integers, with this many bits of a term in each
ENTROPY_BITS = 40  # entropy gains are rounded to this many, which makes equal gains equal
DRAW_ROUNDS = 4  # of the permutation that draws columns
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD  # the square root of 1/2, as a float64
TWO_OVER_LN2 = 2.8853900817779268
HALF_NAT = 0.7213475204444817  # in bits
LEAST_MERIT = 1e-9  # of the impurity: a gain that beats chance by less does so by rounding
GAIN_SLACK = 1 + 2.0**-36  # a gain that equals `min_gain` but for rounding is enough
MISSING_KEY = 2**63 - 1  # sorts after the key of every value


def record(**fields: Any) -> np.dtype:
    """A record type, padded as C would pad it."""
    return np.dtype(list(fields.items()), align=True)


COLUMN = record(
    address=np.int64,
    stride=np.int64,
    mask_address=np.int64,  # 0, or bytes that are non-zero where the value is missing
    mask_stride=np.int64,
    storage=np.int16,
    size=np.int16,  # of a value, in bytes
    is_swapped=np.int16,  # big-endian
)

BINNING = record(
    offset=np.int64,  # of the column's first bin in `edges` and in a plane; a multiple of 8
    table_offset=np.int64,
    stray_offset=np.int64,
    knee=np.float64,  # if positive, values beyond it are first squeezed like a logarithm
    origin=np.float64,  # a value's cell in the look-up table is (value - origin) * scale
    scale=np.float64,
    table_size=np.int32,
    n_strays=np.int32,
    n_bins=np.int32,  # also the code of a missing value
    is_discrete=np.int16,  # every bin holds one value, and any other value is a stray
    is_categorical=np.int16,
)

NODE = record(
    start=np.int64,  # of its segment, in the half of `Entries` that the parity of `depth` picks
    key=np.int64,  # seeds its random choices
    centre=np.float64,  # targets are quantised as (target - centre) / 2**target_exponent
    threshold=np.float64,
    margin=np.float64,  # from the threshold to the nearest training value
    gain=np.float64,  # per unit of the root's weight, in squares of the root's target unit
    n_rows=np.int32,
    tree=np.int32,  # its place in `Fit.roots`
    depth=np.int32,
    column=np.int32,
    n_left=np.int32,
    first_child=np.int32,  # the other child follows it
    n_levels=np.int32,  # how many categories go against the missing values
    target_exponent=np.int16,
    weight_exponent=np.int16,  # fractional weights are quantised as weight / 2**weight_exponent
    missing_left=np.int16,
    saw_missing=np.int16,  # in a column of numbers
)

# One of the trees that grow together.
ROOT = record(
    key=np.int64,  # the root node's; two more streams from it draw the tree's columns and its bag
    weight=np.float64,
    n_rows=np.int64,
)
COLUMN_STREAM, BAG_STREAM = -2, -3  # counters that no node uses
MOST_COPIES = 16  # of one row in a bag

# The best split so far: between two occupied bins, or inside one.
CUT = record(
    merit=np.float64,  # the gain, less what chance would give; negative while there is no cut
    gain=np.float64,
    column=np.int32,
    precedence=np.int32,  # of equal merits, the lowest wins
    low_bin=np.int32,
    high_bin=np.int32,
    missing_left=np.int32,
    n_levels=np.int32,
)

# One class in one leaf, or a whole leaf of a regression.
TALLY = record(weight=np.float64, mean=np.float64, variance=np.float64, label=np.int64)

# A node laid out for prediction. A row goes on to `link`, where missing values go, or to the next
# step if `value * sign >= bound`. A sign of 0 asks instead whether the value is a listed category.
# A leaf links to itself, and its sign is NaN. This bound is rounded up, for float32 values alone.
STEP = record(bound=np.float32, sign=np.float32, column=np.int32, link=np.int32)

Columns = Annotated[Any, COLUMN]
Binnings = Annotated[Any, BINNING]
Nodes = Annotated[Any, NODE]
Roots = Annotated[Any, ROOT]
Cuts = Annotated[Any, CUT]
Tallies = Annotated[Any, TALLY]
Steps = Annotated[Any, STEP]


class Reading(Struct):
    """Some rows of some columns."""

    columns: Columns
    rows: Int32s
    values: Float64s  # (n_columns, n_rows)


class Bins(Struct):
    """Every value's bin, and the raw columns that they came from."""

    columns: Columns
    binnings: Binnings
    edges: Float64s  # the largest value of each bin, at its column's offset
    is_range: Bytes  # a bit per edge: the bin may hold more than one value
    table: Int32s  # for each cell of a column's range, the first bin that reaches into it
    codes: Bytes  # (n_rows, n_columns), of `code_size` bytes each
    code_size: int


class Survey(Struct):
    """The columns that a pass of binning covers, and what it finds that the sample did not show."""

    columns: Int32s
    weights: Float64s  # by row, or empty; a row of no weight has no strays
    has_missing: Bytes  # by column
    strays: Float64s  # hashed into each column's slots, where one may overwrite another


class Entries(Struct):
    """The rows of positive weight. A node is a segment, in which rows are sorted by class.

    `rows`, `targets` and `weights` have two halves; partition moves a node to the other one.
    """

    rows: Int32s
    targets: Float64s  # empty for classes
    weights: Float64s  # empty if all are equal
    labels: Int32s  # by row; empty for regression
    marks: Bytes  # one half long


class Rule(Struct):
    """What makes a split good and when growth stops."""

    criterion: int
    n_classes: int  # 0 for regression
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    n_tree_columns: int  # that each tree draws
    max_features: int  # that each node draws from its tree's
    ties_by_turn: bool  # rather than by column, which would favour early columns in every tree
    min_weight_fraction_leaf: float
    min_gain: float
    row_bits: int  # enough to count any tree's rows
    has_fractions: bool  # weights are not whole numbers
    counts_rows: bool  # `min_samples_leaf` cannot be read off the weights
    target_bits: int  # a quantised target has this many, before its weight multiplies it
    target_exponent: int  # the root's


def column_cells(n_bins: Any) -> Any:
    """The room for a column's bins and its missing bin, in `edges` and in a plane on the CPU.

    It is an odd number of cache lines, or the same bin of every column would share a cache set.
    """
    return ((n_bins >> 3) + 1 | 1) << 3


def plane_count(rule: Rule) -> int:
    """The most planes that a node's histogram can have."""
    return (rule.n_classes or 2) + rule.counts_rows


class Fit(Struct):
    """All that growing a tree reads."""

    bins: Bins
    entries: Entries
    roots: Roots
    rule: Rule


class Bags(Struct):
    """Which rows some trees see. A row has a copy for each bound that its random draw reaches."""

    keys: Int64s  # by tree
    bounds: Int64s  # `MOST_COPIES` of them; empty if each tree sees each row once


class Leaves(Struct):
    """Leaves, and room for a tally of each class that they could hold."""

    nodes: Nodes
    tally_starts: Int64s
    tallies: Tallies  # zeros


class Router(Struct):
    """Trees laid out for prediction, end to end."""

    steps: Steps
    bounds: Float64s  # by step: the exact bound, or the number of the leaf or the list
    level_starts: Int64s  # by list of categories
    levels: Float64s  # those that go against the missing values
    roots: Int64s  # by tree: its first step
    depths: Int64s


class Journey(Struct):
    """Rows to route."""

    columns: Columns
    n_rows: int
    # If the columns are one matrix, where it lies. The CPU then skips their table.
    origin: int = 0
    row_stride: int = 0
    column_stride: int = 0


class Answers(Struct):
    """What rows find in one tree."""

    outcomes: Int64s  # by leaf: any 64 bits; if empty, its number
    by_row: Int64s


class Ballots(Struct):
    """What each leaf adds to a row's sums."""

    starts: Int64s  # by leaf
    places: Int32s  # a class, or 0 in regression
    amounts: Float64s


class Poll(Struct):
    """Sums over trees, taken in the trees' order."""

    bags: Bags  # if it has bounds, a tree votes only on rows that it never saw
    sums: Float64s  # (n_rows, classes or 1), from zeros
    n_voters: Int32s  # by row, from zeros
