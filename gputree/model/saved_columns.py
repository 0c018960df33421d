"""A model's schema and classes in a saved file."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.files.options import File
from gputree.data.schema import KINDS, RANKED_NUMBERS, TEXT, Meaning, Schema, Spelling
from gputree.data.times import FURTHEST
from gputree.model.container import require, vector, whole

_LABEL_TYPES = str, int, float, bool


def describe_schema(schema: Schema) -> dict[str, Any]:
    """As JSON and arrays."""
    return {
        "is_categorical": schema.is_categorical,
        "meanings": [
            {"column": c, **_fields_of(meaning)} for c, meaning in schema.meanings.items()
        ],
        "names": schema.names,
        "left_out": schema.left_out,
        "spelling": schema.spelling._asdict(),
        "target": schema.target,
    }


def _fields_of(meaning: Meaning) -> dict[str, Any]:
    return {field.name: getattr(meaning, field.name) for field in fields(meaning)}


def restore_schema(saved: dict[str, Any]) -> Schema:
    """The reverse of `describe_schema`."""
    is_categorical = vector(saved["is_categorical"], bool, None, "is_categorical").view("u1") > 0
    n_columns, names, left_out = len(is_categorical), saved["names"], saved["left_out"]
    require(n_columns, "no columns")
    if names is not None:
        names = _listed(names, (str, int), "column names")
        require(len(names) == n_columns, "the wrong number of column names")
    left_out = _listed(left_out, (int,), "columns left out")
    for place in left_out:
        whole(place, 0, n_columns + len(left_out) - 1, "columns left out")
    meanings = {
        whole(item["column"], 0, n_columns - 1, "a column"): _meaning(item)
        for item in saved["meanings"]
    }
    spelling = File("", **saved["spelling"]).spelling(Spelling())  # which checks the marks
    require(isinstance(target := saved.get("target"), str | int | None), "a target with no name")
    return Schema(is_categorical, meanings, names, left_out, spelling, target)


def _meaning(saved: dict[str, Any]) -> Meaning:
    kind, date_format = saved["kind"], saved["date_format"]
    require(kind in KINDS and isinstance(date_format, str | None), "a column of an unknown kind")
    levels = _listed(saved["levels"], (str if kind == TEXT else float,), "levels")
    require(bool(levels) == (kind in (TEXT, RANKED_NUMBERS)), f"the wrong levels for {kind}")
    origin = whole(saved["origin"], -FURTHEST, FURTHEST, "an origin")
    return Meaning(kind, levels, origin, saved["is_zoned"] is True, date_format)


def describe_classes(classes: NDArray[Any]) -> Any:
    """An array, or a list where the labels are objects."""
    if classes.dtype.kind not in "OT":
        return classes
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    labels = [str.__str__(label) if isinstance(label, str) else label for label in labels]
    for label in labels:
        if type(label) not in _LABEL_TYPES:
            raise TypeError(
                f"The class {label!r} is a {type(label).__name__}, but a file holds only labels "
                "that are text, numbers or booleans. Fit on those, such as y.astype(str)."
            )
    return labels


def restore_classes(saved: Any) -> NDArray[Any]:
    """The reverse of `describe_classes`."""
    require(len(saved), "no classes")
    if not isinstance(saved, np.ndarray):
        return np.array(_listed(saved, _LABEL_TYPES, "classes"), object)
    require(saved.dtype.kind != "U" or saved.view("u4").max() <= 0x10FFFF, "unreadable classes")
    return saved.copy()


def _listed(saved: Any, types: tuple[type, ...], what: str) -> tuple[Any, ...]:
    """Distinct items of these types."""
    require(type(saved) is list and set(map(type, saved)).issubset(types), f"strange {what}")
    require(len(set(saved)) == len(saved), f"repeated {what}")
    return tuple(saved)
