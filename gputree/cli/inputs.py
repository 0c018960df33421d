"""From options to rows and columns."""

import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from gputree.cli.messages import tell
from gputree.data.columns import Coded
from gputree.data.examples import Examples, read_examples
from gputree.data.files.options import File
from gputree.data.schema import Name, Schema
from gputree.data.sources import open_table
from gputree.data.tables import Loaded, Table
from gputree.estimators.front import tell_dropped
from gputree.kernels.layout import CHANCE_LEVELS

_NUMBER = re.compile(r"-?[0-9]{1,9}")

type Options = dict[str, Any]


def open_data(
    options: Options, keys: Sequence[str | None], schema: Schema | None, has_target: bool
) -> Table:
    """Takes the data's path and its options out of `options`. `keys` are columns to look for."""
    given = {field.name: options.pop(field.name) for field in fields(File)[1:]}
    given["missing"] = given["missing"] or None
    given["separator"] = {"\\t": "\t", "tab": "\t"}.get(given["separator"], given["separator"])
    given["text"] = [int(key) if _NUMBER.fullmatch(key) else key for key in given["text"]]
    names = [key for key in keys if key is not None and not _NUMBER.fullmatch(key)]
    return open_table(
        File(options.pop("data"), **given), options["n_jobs"], schema, names, has_target
    )


def key_in(table: Table, key: str | None) -> Name | None:
    """Digits are a column's number, unless they are some column's name."""
    is_number = key is not None and _NUMBER.fullmatch(key) and table.place_named(key) is None
    return int(key) if key and is_number else key


def with_targets(examples: Examples, may_drop: bool) -> Examples:
    """Without the rows that have no target, if that is allowed."""
    kept = examples.with_targets() if may_drop else examples
    tell_dropped(examples, kept)
    return kept


def training_examples(options: Options) -> Examples:
    """Takes all that concerns the data out of `options`."""
    target, weight, ignore, keep = map(options.pop, ("target", "weight", "ignore", "keep"))
    table = open_data(options, [target, weight, *ignore], None, has_target=True)
    ignored, kept = _places(table, ignore, "--ignore"), _places(table, keep, "--keep")
    table, key = table.without(ignored), key_in(table, target)
    if key is None:
        others = table.without(_places(table, [weight] if weight else [], "--weight"))
        if not others.feature_places:
            raise ValueError("No column is left to be the target.")
        place = others.feature_places[-1]
        key = place if table.names is None else table.names[place]
        tell(f"the target is the last column, {key!r}. --target picks another.")
    examples = read_examples(table, key, key_in(table, weight), options["n_jobs"])
    examples = with_targets(examples, options.pop("drop_missing_target"))
    loaded = Loaded(examples.table)
    unique = [p for p, own in loaded.columns.items() if p not in kept and _is_identifier(own)]
    if 0 < len(unique) < len(loaded.columns):
        names = ", ".join(repr(p if table.names is None else table.names[p]) for p in unique)
        tell(f"left out {names}, where most values occur only once. --keep puts a column back.")
        loaded = loaded.without(unique)
    return examples._replace(table=loaded)


def _places(table: Table, keys: Sequence[str], asker: str) -> list[int]:
    """A key with commas lists several columns, unless it is the name of one."""
    parts = ([key] if table.place_named(key) is not None else key.split(",") for key in keys)
    return [table.find(key_in(table, key), asker) for part in parts for key in part]


def _is_identifier(column: Any) -> bool:
    """A tree could only list such a column's values, which says nothing to a reader."""
    if not isinstance(column, Coded) or len(column.levels) <= CHANCE_LEVELS:
        return False
    n_single = np.count_nonzero(np.bincount(column.codes[column.codes >= 0]) == 1)
    is_sparse = 2 * len(column.levels) > np.count_nonzero(column.codes >= 0)
    return bool(
        isinstance(column.levels[0], str) and is_sparse and 2 * n_single > len(column.levels)
    )
