"""What a model remembers of its columns."""

import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Name = str | int

# What a column holds. Each is also the word for it in a message.
NUMBERS, BOOLEANS, DATES, DURATIONS, NOTHING = (
    "numbers",
    "booleans",
    "dates",
    "durations",
    "nothing",
)
TEXT, RANKED_NUMBERS = "text", "ranked numbers"  # these two have levels
KINDS = NUMBERS, BOOLEANS, DATES, DURATIONS, NOTHING, TEXT, RANKED_NUMBERS


def tidied(text: str) -> str:
    """With no padding, composed accents and plain line ends: as files are read."""
    return unicodedata.normalize("NFC", text.strip().replace("\r\n", "\n"))


class LevelCodes(dict[Any, float]):
    """Each level's number. Text also matches but for `tidied`; any other value is missing."""

    def __init__(self, levels: Iterable[Any]) -> None:
        super().__init__(zip(levels, count(0.0), strict=False))

    @cached_property
    def _by_tidied(self) -> dict[str, float]:
        return {tidied(key): code for key, code in reversed(self.items()) if isinstance(key, str)}

    def __missing__(self, key: Any) -> float:
        return self._by_tidied.get(tidied(key), math.nan) if isinstance(key, str) else math.nan


@dataclass(frozen=True)
class Meaning:
    """How a column's values become the numbers that trees test."""

    kind: str
    levels: tuple[Any, ...] = ()  # a level's number is its place here
    origin: int = 0  # times are microseconds from this many past 1970
    is_zoned: bool = False
    date_format: str | None = None  # that of the training file

    @cached_property
    def codes(self) -> LevelCodes:
        """The number of each level."""
        return LevelCodes(self.levels)

    @property
    def code_type(self) -> str:
        """The narrowest float that holds every level's number exactly."""
        return "f4" if len(self.levels) < 2**24 else "f8"

    def __reduce__(self) -> tuple[Any, ...]:
        return Meaning, (self.kind, self.levels, self.origin, self.is_zoned, self.date_format)


PLAIN = Meaning(NUMBERS)


class Spelling(NamedTuple):
    """How a text file writes its values."""

    decimal: str = "."
    thousands: str = ""
    missing: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Schema:
    """Columns are numbered as the trees number them, without the target and those ignored."""

    is_categorical: NDArray[np.bool_]
    meanings: dict[int, Meaning]  # of the columns that are not `PLAIN`
    names: tuple[Name, ...] | None
    left_out: tuple[int, ...] = ()  # the places, in the training table, of its other columns
    spelling: Spelling = field(default_factory=Spelling)
    target: Name | None = None  # its name or place, if it was a column of the training table

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return len(self.is_categorical)

    @property
    def titles(self) -> list[str]:
        """What each column is called in print."""
        return [f"x[{n}]" if isinstance(n, int) else n for n in self.names or self.places]

    @cached_property
    def places(self) -> list[int]:
        """Where each column was in the training table."""
        return np.delete(np.arange(self.n_columns + len(self.left_out)), self.left_out).tolist()
