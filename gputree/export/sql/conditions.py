"""A tree's tests as SQL. A condition is true where it holds, and false or NULL elsewhere."""

import math
from collections.abc import Sequence
from functools import cache

from gputree.data.schema import BOOLEANS, DATES, DURATIONS, TEXT
from gputree.export.common import by_level, require_microseconds
from gputree.export.sql.dialects import Dialect
from gputree.model.branching import RULES
from gputree.model.fitted import Fitted
from gputree.model.nodes import Question

_FEW_LEAVES = 2000


class Conditions:
    """A column that the target cannot express is refused when it is first tested."""

    def __init__(self, fitted: Fitted, names: Sequence[str], dialect: Dialect) -> None:
        self._fitted, self._names, self._dialect = fitted, names, dialect
        self._value, self._levels = cache(self._value_of), cache(self._levels_of)
        self._is_large = sum(tree.n_leaves for tree in fitted.trees) > _FEW_LEAVES
        self._known: dict[bytes, list[str]] = {}
        for name in names:
            self._known.setdefault(dialect.identity(name), []).append(name)

    def takes(self, kind: str, asked: Sequence[Question], fallback: int, branch: int) -> str:
        """That a row takes one of a split's two branches."""
        if kind == RULES:
            holds = self._dialect.joined(" AND ", [self.gives(question, 0) for question in asked])
            return self._dialect.unless(holds) if branch else holds
        if len(asked) > 1:
            cases = (f"WHEN {self.gives(q, side)} THEN {side}" for q in asked for side in range(2))
            return f"CASE {' '.join(cases)} ELSE {fallback} END = {branch}"
        other = self.gives(asked[0], 1 - fallback)
        return self._dialect.unless(other) if branch == fallback else other

    def gives(self, question: Question, branch: int) -> str:
        """That one test gives a branch."""
        number, meaning = self._dialect.number, self._fitted.meaning(question.column)
        if meaning.levels or question.is_listing:
            pairs = zip(*by_level(question, meaning)[-2:], strict=True)
            return self.among(question.column, [value for value, own in pairs if own == branch])
        value = self._value(question.column)
        if question.is_linear:
            terms = zip(question.values, question.places, strict=True)
            value = " + ".join(f"{number(factor)} * {self._value(c)}" for factor, c in terms)
        bound = number(question.threshold)
        if self._is_large:
            bound = self._dialect.unhoisted(
                bound, self._dialect.identifier(self._names[question.column])
            )
        if branch == question.is_reversed:
            return f"{value} <= {bound}"
        above = f"{value} > {bound}"
        if not self._may_be_nan(question.column):
            return above
        return f"{above} AND {value} <= {number(math.inf)}"

    def among(self, column: int, values: Sequence[float]) -> str:
        """That a column has one of some categories."""
        if levels := self._levels(column):
            return self._dialect.among(self._value(column), [levels[int(code)] for code in values])
        return self._dialect.among(self._value(column), list(map(self._dialect.number, values)))

    def lacks(self, column: int) -> str:
        """That a column's value is missing, as a rank that training never saw also is."""
        dialect, value, levels = self._dialect, self._value(column), self._levels(column)
        if levels and not self._fitted.schema.is_categorical[column]:
            return dialect.unless(dialect.among(value, levels))
        if self._may_be_nan(column):
            return dialect.unless(f"{value} <= {dialect.number(math.inf)}")
        return f"{value} IS NULL"

    def _may_be_nan(self, column: int) -> bool:
        kind = self._fitted.meaning(column).kind
        return self._dialect.has_nan and kind not in (TEXT, BOOLEANS, DATES, DURATIONS)

    def _levels_of(self, column: int) -> list[str]:
        levels, dialect = self._fitted.meaning(column).levels, self._dialect
        return [dialect.text(x) if isinstance(x, str) else dialect.number(float(x)) for x in levels]

    def _value_of(self, column: int) -> str:
        dialect, name, meaning = self._dialect, self._names[column], self._fitted.meaning(column)
        if len(alike := self._known[dialect.identity(name)]) > 1:
            raise ValueError(
                f"{dialect.title} takes the columns {alike[0]!r} and {alike[1]!r} for one. Pass "
                "feature_names=."
            )
        value = dialect.identifier(name)
        if meaning.kind == TEXT:  # padding does not count in predict either
            is_tidy = all(level == level.strip() for level in meaning.levels)
            return f"trim({dialect.as_text(value)})" if is_tidy else dialect.as_text(value)
        if meaning.kind not in (DATES, DURATIONS):
            return dialect.as_number(value) if meaning.kind == BOOLEANS else value
        require_microseconds(self._fitted, column, dialect.title)
        if (time := dialect.microseconds(value, meaning)) is None:
            raise ValueError(
                f"Column {name!r} holds durations, for which {dialect.title} has no type. Fit on "
                "them as numbers."
            )
        return time
