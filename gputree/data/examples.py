"""Part a table into features, target and weights, where those name its columns."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gputree.data.arrays import as_vector, to_host
from gputree.data.columns import Block, Coded, Column, is_absent
from gputree.data.matrices import Matrix
from gputree.data.schema import Meaning, Schema
from gputree.data.sources import is_key, open_table
from gputree.data.tables import Table
from gputree.data.target import target_column


class Examples(NamedTuple):
    """What `fit` takes. Passing these again changes nothing."""

    table: Table
    y: Column
    weights: Any

    def with_targets(self) -> "Examples":
        """Without the rows whose target is missing."""
        rows = np.flatnonzero(~to_host(is_absent(self.y)))
        if len(rows) == self.table.n_rows:
            return self
        if len(rows) == 0:
            raise ValueError("y is missing in every row.")
        weights = self.weights
        if np.ndim(weights):
            weights = to_host(
                as_vector(weights, "sample_weight", self.table.n_rows, keeps_mask=True)
            )[rows]
        return Examples(self.table.with_rows(rows), self.y.take(rows), weights)


def read_examples(
    X: Any,
    y: Any,
    weights: Any,
    n_jobs: int | None,
    ignore: Any = (),
    schema: Schema | None = None,
    expected: Meaning | None = None,
    y_name: str = "y",
) -> Examples:
    """For rows that a fitted model is to read, give its `schema`, and the target `expected`."""
    ignore = list(ignore) if isinstance(ignore, Iterable) and not is_key(ignore) else [ignore]
    table = open_table(X, n_jobs, schema, [y, weights, *ignore], has_target=is_key(y))
    left_out = [table.find(key, "ignore") for key in ignore if key is not None]
    if (target := table.find(y, y_name) if is_key(y) else None) is not None:
        left_out.append(target)
        y = table.read_target(target, expected)
    # Unless columns are known by number, one number is every row's weight, as in scikit-learn.
    is_numbered = (
        not isinstance(table, Matrix) and is_key(weights) and weights in (table.names or [weights])
    )
    if isinstance(weights, str) or is_numbered:
        left_out.append(table.find(weights, "sample_weight"))
        weights = _as_array(next(table.read(left_out[-1:])))
    table = table.without(left_out, target) if left_out else table
    return Examples(table, target_column(y, y_name, table.n_rows), weights)


def _as_array(column: Column) -> Any:
    if isinstance(column, Coded):
        return column.spread(column.levels, None, object)
    if not isinstance(column, Block):
        return column.values
    values = column.dense()[:, 0]
    return values if column.mask is None else np.ma.array(values, mask=column.mask[:, 0])
