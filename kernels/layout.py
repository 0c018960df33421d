"""The constants, records and structs that both languages share.

`cuda/source.py` declares every one of them to CUDA, so they are written down here alone.
"""

from typing import Annotated, Any

import numpy as np

from gputree.kernels.struct import Bytes, Float32s, Float64s, Int32s, Int64s, Struct

GINI, ENTROPY, MISCLASSIFICATION, SQUARED_ERROR, NEWTON = range(5)
SQUARED_LOSS, PINBALL_LOSS, POISSON_LOSS, GAMMA_LOSS, LOGISTIC_LOSS, SOFTMAX_LOSS = range(6)

# How a column's values are stored. The first five are native and have no mask: the quick paths.
FLOAT32, FLOAT64, UINT8, INT32, INT64, FLOATING, SIGNED, UNSIGNED = range(8)

# An entry's mark says where the node's split sends it. WINDOW awaits refinement.
LEFT, RIGHT, MISSING, WINDOW = range(4)

# What a plane of a histogram adds up. In boosting, the hessian and the negative gradient.
WEIGHT, AMOUNT, COUNT = range(3)

# A node's `column`, where it has none.
UNSEARCHED, LEAF = -1, -2
NO_SLOT = -1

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
LN2 = 0.6931471805599453
MOST_LOG = 700.0  # an exponential's argument is held within this
HALF_NAT = 0.7213475204444817  # in bits
LEAST_MERIT = 1e-9  # of the impurity: a gain that beats chance by less does so by rounding
LEAST_STEP_GAIN = 2.0**-44  # of the node's own score: a smaller gain in boosting is rounding
GAIN_SLACK = 1 + 2.0**-36  # a gain that equals `min_gain` but for rounding is enough
MISSING_KEY = 2**63 - 1  # sorts after the key of every value
LEAST_MARGIN, MOST_MARGIN = 1e-37, 1e38  # within float32's normal range


def record(**fields: Any) -> np.dtype:
    """A record type, padded as C would pad it."""
    return np.dtype(list(fields.items()), align=True)


COLUMN = record(
    address=np.int64,
    stride=np.int64,
    mask_address=np.int64,  # 0, or bytes that are non-zero where the value is missing
    mask_stride=np.int64,
    rows_address=np.int64,  # if it is sparse: the rising int32 rows of the values that it stores
    n_stored=np.int32,  # or -1 if it is dense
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
    key=np.int64,  # seeds its random choices
    # Targets are quantised as (target - centre) / 2**target_exponent. In boosting: the node's step.
    centre=np.float64,
    threshold=np.float64,  # for a split on categories, where its list starts in `Table.levels`
    gain=np.float64,  # per unit of the root's weight, in squares of the root's target unit
    lower=np.float64,  # the bounds that monotone splits above put on its value
    upper=np.float64,
    margin=np.float32,  # from the threshold to the nearest training value, or less
    start=np.int32,  # of its segment, in the half of `Entries` that the parity of `depth` picks
    n_rows=np.int32,
    tree=np.int32,  # its place in `Fit.roots`
    depth=np.int32,
    column=np.int32,
    n_left=np.int32,
    first_child=np.int32,  # the other child follows it
    n_levels=np.int32,  # how many categories go against the missing values
    slot=np.int32,  # of its stored histogram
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
    first_slope=np.int64,  # in boosting: where its output starts in `Entries.slopes`
)
COLUMN_STREAM, BAG_STREAM = -2, -3  # counters that no node uses
MOST_COPIES = 16  # of one row in a bag

# The best split so far: between two occupied bins, or inside one.
CUT = record(
    merit=np.float64,  # the gain, less what chance would give; negative while there is no cut
    gain=np.float64,
    left_weight=np.int64,
    left_amount=np.int64,  # of two classes under a monotone constraint, the second one's weight
    column=np.int32,
    precedence=np.int32,  # of equal merits, the lowest wins
    low_bin=np.int32,
    high_bin=np.int32,
    missing_left=np.int32,
    n_levels=np.int32,
    is_refined=np.int32,  # its threshold is to be found among the raw values
)

# A node laid out for prediction. A row goes on to `link`, where missing values go, or to the next
# step if `value * sign >= bound`. A sign of 0 asks instead whether the value is a listed category.
# A leaf links to itself, and its sign is NaN. This bound is rounded up, for float32 values alone.
STEP = record(bound=np.float32, sign=np.float32, column=np.int32, link=np.int32)

# A test of any kind. With a `count` of 0, it compares a column with its threshold. Otherwise it has
# so many items: categories with their branches if the threshold is NaN, or else the coefficients
# and columns of a sum to compare. The rest is as in `model.branching.TEST_FIELDS`.
TEST = record(
    threshold=np.float64,
    first=np.int64,  # of its items
    count=np.int32,
    column=np.int32,
    is_reversed=np.uint8,  # values up to the threshold take the second branch
    saw_missing=np.uint8,
    margin=np.float32,
    reach=np.float64,
    credit=np.float64,
    agreement=np.float64,
    adjusted=np.float64,
)
ABSENT, UNLISTED = -1, -2  # in place of a branch

# A node with any number of children. The first of its tests that gives a branch decides.
FORK = record(
    share=np.float64,  # of its parent's weight
    first_test=np.int32,
    n_tests=np.int32,
    first_child=np.int32,  # in `Forks.children`
    n_children=np.int32,
    fallback=np.int32,  # the branch to take if no test gives one
    parent=np.int32,
    branch=np.int32,  # which of its parent's leads to it
)

# Entries of one plane, and the cell at which they are to be added to a stored histogram.
RUN = record(start=np.int64, stop=np.int64, cell=np.int64)

TestRecords = Annotated[Any, TEST]
ForkRecords = Annotated[Any, FORK]
RunRecords = Annotated[Any, RUN]
Columns = Annotated[Any, COLUMN]
Binnings = Annotated[Any, BINNING]
Nodes = Annotated[Any, NODE]
Roots = Annotated[Any, ROOT]
Cuts = Annotated[Any, CUT]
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
    codes_by_column: Bytes  # the same, transposed; or empty
    column_size: int  # in bytes, there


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
    slopes: Int64s  # in boosting, (outputs, rows, 1 or 2): each row's AMOUNT, then any WEIGHT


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
    has_weights: bool  # a WEIGHT need not be 1
    has_fractions: bool  # nor come from whole numbers, whose sum has 31 bits
    counts_rows: bool  # `min_samples_leaf` cannot be read off the weights
    target_bits: int  # a quantised target has this many, before its weight multiplies it
    target_exponent: int  # the root's
    max_leaves: int  # 0 if trees do not grow best-first
    # Boosting alone sets these.
    raw_bins: int = 8  # a column in which a node occupies this many bins or fewer is read raw
    refines: bool = True  # and so are the two bins beside any other best cut
    l2: float = 0.0  # added to each sum of hessians
    min_hessian: float = 0.0
    slope_bits: int = 0  # no row's AMOUNT has more
    skips_missing: bool = False  # on the host alone: a column is scored on the rows that have it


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
    signs: Int32s  # by column: 1 or -1 if values must rise or fall with it. Empty if none must


class Table(Struct):
    """Roots, then other nodes, each after its parent. Some places hold no node of any tree."""

    nodes: Nodes
    levels: Float64s  # lists of categories
    counts: Int64s  # how many of each have been handed out, and how many histograms


N_NODES, N_LEVELS, N_SLOTS = range(3)  # the places of `Table.counts`


class Bags(Struct):
    """Which rows some trees see. A row has a copy for each bound that its random draw reaches."""

    keys: Int64s  # by tree
    bounds: Int64s  # `MOST_COPIES` of them; empty if each tree sees each row once


NO_BAGS = Bags.blank()


class Splits(Struct):
    """The shapes and tests of some trees, end to end, as the fields of `Tree` with these names."""

    n_children: Bytes
    split_features: Int32s
    split_thresholds: Float64s
    split_margins: Float32s
    split_gains: Float64s
    split_missing_children: Bytes
    split_saw_missing: Bytes


class Listing(Struct):
    """Which nodes of a table are the trees' splits and leaves, in pre-order."""

    splits: Int32s
    leaves: Int32s


class Tallies(Struct):
    """A tally for each class in each leaf, or one for each leaf of a regression."""

    leaves: Int32s  # in the table
    starts: Int64s  # by leaf; counting the classes leaves its count at the next place
    rows: Int32s  # by leaf
    labels: Int32s
    weights: Float64s
    means: Float64s  # empty for classes
    variances: Float64s


class Scores(Struct):
    """Rows under boosting."""

    sums: Float64s  # (outputs, rows)
    targets: Float64s  # empty for classes
    labels: Int32s
    weights: Float64s  # or empty
    has_fractions: bool
    loss: int
    quantile: float
    per_unit: float  # multiplies a residual in its loss, which keeps a square finite


class Grading(Struct):
    """One pass over scores, which quantises each row's loss and slopes at these scales."""

    slopes: Int64s  # as in `Entries`, or empty
    has_weights: bool  # they include a WEIGHT
    loss_scale: float
    gradient_scale: float = 1.0
    hessian_scale: float = 1.0


class Leaves(Struct):
    """The leaves of one round of boosting. Each has its step as its `centre`."""

    nodes: Nodes
    first_output: int  # that of the stand's first tree


class Router(Struct):
    """Trees laid out for prediction, end to end."""

    steps: Steps
    bounds: Float64s  # by step: the exact bound, or the number of the leaf or the list
    level_starts: Int64s  # by list of categories
    levels: Float64s  # those that go against the missing values
    roots: Int64s  # by tree: its first step
    depths: Int64s


class Forks(Struct):
    """Nodes with tests of any kind, each after all that lead to it."""

    nodes: ForkRecords
    children: Int32s
    tests: TestRecords
    values: Float64s  # by item: a category, in rising order, or a coefficient
    places: Int32s  # by item: a branch, or a column
    divides: bool = False  # a missing value takes every branch, and an unlisted one none
    conjoins: bool = False  # a row takes the first branch only if every test gives it


class Runs(Struct):
    """Entries to sum by bin."""

    runs: RunRecords
    rows: Int32s
    words: Int64s
    cells: Int64s


class Journey(Struct):
    """Rows to route."""

    columns: Columns
    n_rows: int
    n_together: int = 1  # rows that visit one tree before the next, on the CPU
    # If the columns are one matrix, where it lies. The CPU then skips their table.
    origin: int = 0
    row_stride: int = 0
    column_stride: int = 0


class Answers(Struct):
    """What rows find in one tree."""

    outcomes: Int64s  # by leaf: any 64 bits; if empty, its number
    by_row: Int64s


class Ballots(Struct):
    """What each leaf adds to a row's sums.

    Given a `width`, each has so many amounts, for the places from its tree's output. Otherwise it
    has a list of places and amounts or, if there are no lists, one place to add 1 to.
    """

    width: int
    n_outputs: int  # which the trees serve in turn
    starts: Int64s  # by leaf
    places: Int32s
    amounts: Float64s


class Poll(Struct):
    """Sums over trees, taken in the trees' order."""

    bags: Bags  # if it has bounds, a tree votes only on rows that it never saw
    sums: Float64s  # by row and place, at these strides
    row_stride: int
    place_stride: int  # 1 where ballots have a `width` above 1
    n_voters: Int32s  # by row, from zeros, if `bags` has bounds
