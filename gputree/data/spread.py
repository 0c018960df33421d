"""Vectors that stay in their partitions, on a cluster's workers.

A `Spread` takes enough of NumPy for the code that weighs rows and sets scales to run on it as it
is. Each step is only noted. A reduction has every partition follow the notes, and merges answers.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray


def is_dask(given: Any) -> bool:
    """Whether something is one of Dask's lazy collections."""
    return type(given).__module__.partition(".")[0] == "dask"


class Lazy(NamedTuple):
    """A Dask table, and the columns to leave out of it."""

    table: Any
    ignore: Any = ()


class Recipe(NamedTuple):
    """A call. An argument may be another recipe, or `...` for the partition."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = (...,)


def follow(recipe: Any, partition: Any) -> Any:
    """A recipe's value in one partition. Anything else is its own value."""
    if not isinstance(recipe, Recipe):
        return partition if recipe is ... else recipe
    return recipe.function(*(follow(argument, partition) for argument in recipe.arguments))


class Host(ABC):
    """What holds the partitions."""

    @abstractmethod
    def read(self, target_of: Any, categorical: Any) -> tuple[Any, Any, Any, Any]:
        """The features, their schema, the target and any weights."""

    @abstractmethod
    def each(self, recipe: Recipe) -> list[Any]:
        """Its value in each partition, in the order of the rows."""

    @abstractmethod
    def keep(self, parts: Sequence[Any]) -> Recipe:
        """Give each partition its part, which the recipe then stands for."""


@dataclass(frozen=True, eq=False)
class Spread(NDArrayOperatorsMixin):
    """Its length is that of the table, even once a mask has been applied."""

    host: Host
    recipe: Recipe
    length: int
    dtype: np.dtype[Any] = np.dtype(float)  # noqa: RUF009 (a dtype is immutable)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the recipe alone."""
        return Recipe, tuple(self.recipe)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, int):
            return self.apply(operator.getitem, self, key)
        found = self.host.each(Recipe(_item, (self, key, ...)))
        return np.concatenate(found)[0]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return (
            self.apply(ufunc, *inputs) if method == "__call__" and not options else NotImplemented
        )

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:
            return self.apply(function, *arguments)
        if function is np.bincount:
            given = dict(zip(("x", "weights", "minlength"), arguments, strict=False)) | options
            listed = given["x"], given.get("weights"), given["minlength"]
            return np.sum(self.host.each(Recipe(function, listed)), axis=0)
        if function is np.count_nonzero:
            return sum(self.host.each(Recipe(function, arguments)))
        if function in (np.flatnonzero, np.argmax):  # the second, of flags
            count = 1 if function is np.argmax else (self != 0).sum()
            rows = self.nonzero_rows(np.arange(count))
            return rows[0] if function is np.argmax else rows
        return NotImplemented

    def apply(self, function: Callable[..., Any], *arguments: Any) -> "Spread":
        """A call in each partition, on its part of any argument that is spread."""
        return Spread(self.host, Recipe(function, arguments), self.length)

    def astype(self, dtype: Any, **_: Any) -> "Spread":
        """As NumPy's, like the reductions below."""
        return self.apply(np.asarray, self, dtype)

    def max(self, axis: int | None = None) -> Any:
        return self._reduced(np.max, axis)

    def min(self) -> Any:
        return self._reduced(np.min, None)

    def sum(self, axis: int | None = None) -> Any:
        return self._reduced(np.sum, axis)

    def all(self) -> Any:
        return self._reduced(np.all, None)

    def any(self) -> Any:
        return self._reduced(np.any, None)

    def nonzero_rows(self, ranks: NDArray[Any]) -> NDArray[np.int64]:
        """`np.flatnonzero(self)[ranks]`, for rising ranks."""
        ends = np.cumsum(self.host.each(Recipe(np.count_nonzero, (self,))))
        parts = np.split(ranks, ranks.searchsorted(ends[:-1]))
        own = self.host.keep([part - first for part, first in zip(parts, [0, *ends], strict=False)])
        return np.concatenate(self.host.each(Recipe(_nonzero_rows, (self, own, ...))))

    def _reduced(self, function: Any, axis: int | None) -> Any:
        found = self.host.each(Recipe(partial(_reduce, function, axis), (self,)))
        return function([part for part in found if part is not None], axis=0)


def _reduce(function: Any, axis: int | None, values: NDArray[Any]) -> Any:
    return function(values, axis=axis) if values.size else None


def _item(values: NDArray[Any], row: int, partition: Any) -> NDArray[Any]:
    return values[row - partition.first_row :][: int(row >= partition.first_row)]


def _nonzero_rows(values: NDArray[Any], ranks: NDArray[Any], partition: Any) -> NDArray[Any]:
    return np.flatnonzero(values)[ranks] + partition.first_row
