"""Pieces of an expression, of which some get names so that none is repeated or nested too far."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from gputree.export.sql.dialects import Dialect

MOST_NAMES = 1600  # PostgreSQL selects 1,664 columns at most, and SQLite 2,000
_MOST_ADDED = 200  # in a row; SQLite and DuckDB stop at a depth of 1,000


class Term(NamedTuple):
    """Some SQL."""

    text: str
    nesting: int = 0  # of CASE within CASE, or its like
    stage: int = 0  # how many layers of names it rests on


class Choice:
    """A CASE that can still gain earlier branches, and so takes a chain of splits unnested."""

    def __init__(self, otherwise: Term) -> None:
        self._branches, self._otherwise = deque[str](), otherwise
        self.nesting, self.stage = otherwise.nesting, otherwise.stage

    def is_same(self, other: "Choice") -> bool:
        """Whether both are one constant or name."""
        return not (self._branches or other._branches) and self._otherwise == other._otherwise

    def put_first(self, condition: str, then: Term) -> None:
        """Add a branch."""
        self._branches.appendleft(f"WHEN {condition} THEN {then.text}")
        self.nesting = max(self.nesting, 1 + then.nesting, 1 + self._otherwise.nesting)
        self.stage = max(self.stage, then.stage)

    def closed(self) -> Term:
        """As it stands."""
        if not self._branches:
            return self._otherwise
        text = f"CASE {' '.join(self._branches)} ELSE {self._otherwise.text} END"
        return Term(text, self.nesting, self.stage)


class Scope:
    """The named values of one subquery. `taken` are the columns, which no name may hide."""

    def __init__(self, dialect: Dialect, taken: Sequence[str]) -> None:
        self._dialect, self._prefix, self._count = dialect, "tree_", 0
        self._stages: list[list[str]] = []
        while any(name.lower().startswith(self._prefix) for name in taken):
            self._prefix += "_"

    def named(self, term: Term) -> Term:
        """A name that stands for it."""
        if (count := self._count + 1) > MOST_NAMES:
            raise ValueError(
                f"The model needs more than {MOST_NAMES:,} named values, which is more than one "
                f"{self._dialect.title} expression holds. Fit a smaller one."
            )
        self._count, name = count, f"{self._prefix}{count}"
        self._stages += [[] for _ in range(term.stage + 1 - len(self._stages))]
        self._stages[term.stage].append(f"{term.text} AS {name}")
        return Term(name, 0, term.stage + 1)

    def nestable(self, term: Term) -> Term:
        """Itself, or its name if it could not be nested again."""
        return self.named(term) if term.nesting >= self._dialect.most_nesting else term

    def total(self, terms: Sequence[Term]) -> Term:
        """Added from the first to the last, as predict adds them."""
        so_far = terms[0]
        for start in range(1, len(terms), _MOST_ADDED):
            parts = [self.named(so_far) if start > 1 else so_far, *terms[start:][:_MOST_ADDED]]
            so_far = formula(f"({' + '.join(['{}'] * len(parts))})", *parts)
        return so_far

    def around(self, body: Term) -> str:
        """The body, in a subquery if it uses any name."""
        tables, source = [], ""
        for stage, values in enumerate(self._stages):
            listed, table = ", ".join(["*"] * bool(stage) + values), f"{self._prefix}step{stage}"
            tables.append(f"{table} AS (SELECT {listed}{source}{self._dialect.fence})")
            source = f" FROM {table}"
        return f"(WITH {', '.join(tables)} SELECT {body.text}{source})" if tables else body.text


def formula(pattern: str, *terms: Term) -> Term:
    """The terms in the braces of a pattern, which holds none of the user's text."""
    text = pattern.format(*(term.text for term in terms))
    return Term(text, max(term.nesting for term in terms), max(term.stage for term in terms))
