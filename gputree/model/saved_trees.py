"""Trees in a saved file. Kernels trust a tree, so here each index and size is checked."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.schema import DATES, DURATIONS, Schema
from gputree.data.times import FURTHEST
from gputree.model.container import Joined, require, vector
from gputree.model.lists import Floats, Ints, starts_of
from gputree.model.tree import Tree, label_type

_CRITERIA = {"gini", "entropy", "misclassification", "squared_error"}
_HUGE = sys.float_info.max

type Arrays = dict[str, NDArray[Any]]


def _fields(n_features: int, n_labels: int) -> dict[str, tuple[Any, float | None, float]]:
    """The arrays of `Tree`, in its order, with their types and the bounds of their values."""
    width = max(n_labels, 1)
    return {
        "n_children": (np.uint8, 0, 2),
        "split_features": (np.int32, 0, n_features - 1),
        "split_thresholds": (np.float64, None, 0),
        "split_margins": (np.float32, 0, _HUGE),
        "split_gains": (np.float64, None, 0),
        "split_missing_children": (np.uint8, 0, 1),
        "split_saw_missing": (np.bool_, None, 0),
        "level_counts": (np.int32, 1, math.inf),
        "levels": (np.float64, -math.inf, math.inf),
        "leaf_rows": (np.int32, 1, math.inf),
        "tally_counts": (label_type(n_labels), 1, width),
        "tally_labels": (label_type(n_labels), 0, width - 1),
        "tally_weights": (np.float64, 0, _HUGE),
        "tally_means": (np.float64, -_HUGE, _HUGE),
        "tally_variances": (np.float64, None, 0),
    }


def describe_trees(trees: Sequence[Tree]) -> dict[str, Any]:
    """Each field of all the trees, end to end, with each tree's share of it."""
    fields = {name: [getattr(tree, name) for tree in trees] for name in _fields(0, 0)}
    return describe_common(trees) | {
        "lengths": {name: np.fromiter(map(len, parts), np.int64) for name, parts in fields.items()},
        "fields": {name: Joined(parts) for name, parts in fields.items()},
    }


def describe_common(trees: Sequence[Tree]) -> dict[str, Any]:
    """What trees of any kind have."""
    return {
        "criteria": [tree.criterion for tree in trees],
        "weight_units": np.array([tree.weight_unit for tree in trees], float),
        "target_units": np.array([tree.target_unit for tree in trees], float),
        "costs": trees[0].costs,
    }


def restore_common(saved: dict[str, Any], n_labels: int) -> tuple[list[str], Floats, list[Floats]]:
    """The criteria, the costs, and the units of weight and of the target."""
    criteria = saved["criteria"]
    require(
        type(criteria) is list and criteria and set(criteria) <= _CRITERIA, "no known criterion"
    )
    units = [vector(saved[n], float, len(criteria), n) for n in ("weight_units", "target_units")]
    require(all(lie_within(unit, math.ulp(0), _HUGE) for unit in units), "units out of range")
    costs = vector(saved["costs"], float, None, "costs")
    require(len(costs) in (0, n_labels**2) and lie_within(costs, 0, 1e100), "costs out of range")
    require((costs.reshape(-1, n_labels or 1).sum(axis=1) > 1e-100).all(), "a class of no cost")
    return criteria, costs, units


def restore_trees(saved: dict[str, Any], schema: Schema, n_labels: int) -> tuple[Tree, ...]:
    """The reverse of `describe_trees`."""
    (criteria, costs, units), fields, lengths = restore_common(saved, n_labels), {}, {}
    for name, (dtype, low, high) in _fields(schema.n_columns, n_labels).items():
        values = fields[name] = vector(saved["fields"][name], dtype, None, name)
        counts = lengths[name] = vector(saved["lengths"][name], np.int64, len(criteria), name)
        is_whole = lie_within(counts, 0, len(values)) and counts.sum() == len(values)
        require(is_whole, f"{name} of the wrong length")
        require(low is None or lie_within(values, low, high), f"{name} out of range")
    _check_sizes(fields, lengths, n_labels)
    check_shapes(fields["n_children"], lengths["n_children"])
    _check_tests(fields, lengths, schema)
    parts = (_cut(fields[name], lengths[name]) for name in fields)
    by_tree = zip(
        criteria, *parts, [costs] * len(criteria), *(unit.tolist() for unit in units), strict=True
    )
    return tuple(Tree.of_read_only((schema.n_columns, n_labels, *own, None)) for own in by_tree)


def lie_within(values: NDArray[Any], low: float, high: float) -> bool:
    """NaN does not."""
    return len(values) == 0 or low <= values.min().item() <= values.max().item() <= high


def rise_within(values: NDArray[Any], starts: Ints) -> bool:
    """Whether each of some lists, of which none is empty, rises strictly."""
    is_rising = values[1:] > values[:-1]
    is_rising[starts[1:-1] - 1] = True
    return bool(is_rising.all())


def _cut(values: NDArray[Any], lengths: NDArray[Any]) -> list[NDArray[Any]]:
    if len(values) == 0:
        return [values] * len(lengths)
    ends = lengths.cumsum().tolist()
    return [values[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]


def _check_sizes(fields: Arrays, lengths: Arrays, n_labels: int) -> None:
    n_splits, n_tallies = lengths["split_features"], lengths["tally_labels"]
    expected = {name: n_splits for name in fields if name.startswith("split_")} | {
        "n_children": 2 * n_splits + 1,
        "leaf_rows": n_splits + 1,
        "tally_counts": n_splits + 1,
        "tally_weights": n_tallies,
        "tally_means": n_tallies * (lengths["tally_means"] > 0 if n_labels else 1),
        "tally_variances": n_tallies * (not n_labels),
    }
    for name, counts in expected.items():
        require((lengths[name] == counts).all(), f"{name} of the wrong length")
    totals = np.add.reduceat(fields["tally_counts"], starts_of(n_splits + 1)[:-1], dtype=np.int64)
    require((totals == n_tallies).all(), "leaves with the wrong number of tallies")
    require(
        rise_within(fields["tally_labels"], starts_of(fields["tally_counts"])),
        "classes out of order",
    )
    if not (weights := fields["tally_weights"]).all():  # a constraint lists absent classes too
        heaviest = np.maximum.reduceat(weights, starts_of(fields["tally_counts"])[:-1])
        require(heaviest.all(), "a leaf of no weight")


def check_shapes(n_children: NDArray[Any], n_nodes: NDArray[Any]) -> None:
    """In pre-order, subtrees are still awaited after each node of a tree but its last."""
    starts, changes = starts_of(n_nodes), n_children.astype(np.int32) - 1
    require(changes.all() and len(changes) < 2**31, "a node with one child")
    changes[starts[:-1]] += 1
    awaited = changes.cumsum(dtype=np.int32)
    is_closed = not awaited[starts[1:] - 1].any()
    require(is_closed and np.count_nonzero(awaited > 0) == len(changes) - len(n_nodes), "no tree")


def _check_tests(fields: Arrays, lengths: Arrays, schema: Schema) -> None:
    columns, thresholds = fields["split_features"], fields["split_thresholds"]
    listed, counts, levels = (
        np.flatnonzero(np.isnan(thresholds)),
        fields["level_counts"],
        fields["levels"],
    )
    list_starts = listed.searchsorted(starts_of(lengths["split_features"]))
    require((list_starts == starts_of(lengths["level_counts"])).all(), "splits without categories")
    level_starts = starts_of(counts)
    require((level_starts[list_starts] == starts_of(lengths["levels"])).all(), "stray categories")
    check_values(columns, thresholds, level_starts, levels, schema)


def check_values(
    columns: NDArray[Any], thresholds: Floats, level_starts: Ints, levels: Floats, schema: Schema
) -> None:
    """Each test with no threshold has a list of categories."""
    listed = np.isnan(thresholds)
    require(rise_within(levels, level_starts), "categories out of order")
    require(schema.is_categorical[columns[listed]].all(), "categories in a column of numbers")
    if not schema.meanings:
        return
    # These are looked up or turned into dates when they are printed.
    low, high = np.full(schema.n_columns, -math.inf), np.full(schema.n_columns, math.inf)
    for column, meaning in schema.meanings.items():
        if meaning.levels:
            low[column], high[column] = 0, len(meaning.levels) - 1
        elif meaning.kind in (DATES, DURATIONS):
            low[column], high[column] = -2.0 * FURTHEST, 2.0 * FURTHEST
    is_stray = (thresholds < low[columns]) | (
        (thresholds > high[columns]) & (thresholds < math.inf)
    )
    require(not is_stray.any(), "thresholds out of range")
    firsts, lasts = levels[level_starts[:-1]], levels[level_starts[1:] - 1]
    is_stray = (firsts < low[columns[listed]]) | (lasts > high[columns[listed]])
    require(not is_stray.any(), "categories out of range")
