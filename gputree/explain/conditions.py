"""A tree's tests in words."""

import math
from collections.abc import Sequence

from gputree.data.schema import PLAIN, Meaning
from gputree.explain.values import comparisons, value_words
from gputree.explain.words import printable, rounded_words
from gputree.model.branching import FRACTIONS, RULES
from gputree.model.fitted import Fitted
from gputree.model.nodes import Question

_MOST_LISTED_LEVELS, _MOST_LISTED_CHARACTERS = 8, 60


class Wording:
    """Long lists of categories are cut short, unless it `is_full`."""

    def __init__(self, fitted: Fitted, is_full: bool) -> None:
        self._fitted, self._is_full = fitted, is_full

    def name(self, column: int) -> str:
        """What a column is called."""
        return printable(self._fitted.names[column])

    def branches(
        self, kind: str, asked: Sequence[Question], count: int, fallback: int, is_noted: bool
    ) -> list[str]:
        """What the rows of each branch have. If it `is_noted`, one also claims missing numbers."""
        first = asked[0]
        if kind == RULES:
            return [" and ".join(self.sides(question)[0] for question in asked), "otherwise"]
        if kind == FRACTIONS or len(asked) > 1:
            return self.sides(first, count)
        if first.is_listing:
            levels = first.groups(2)[1 - fallback]
            return [self.among(first.column, levels, side != fallback) for side in range(2)]
        if first.threshold == math.inf:
            name = self.name(first.column)
            return [
                f"{name} is {'missing' if side == fallback else 'present'}" for side in range(2)
            ]
        conditions = self.sides(first)
        conditions[fallback] += " or missing" * is_noted
        return conditions

    def surrogates(self, asked: Sequence[Question], fallback: int) -> list[str]:
        """Lines for all a split's surrogates, or for the best if training needed any."""
        if len(asked) == 1 or not (self._is_full or asked[0].saw_missing):
            return []
        ways = [
            f"first branch where {self.sides(question)[0]} ({question.agreement:.0%} agree)"
            for question in asked[1 : None if self._is_full else 2]
        ]
        ways += [f"the {('first', 'second')[fallback]} branch"] * self._is_full
        return [f"{'failing that' if i else 'if missing'}: {way}" for i, way in enumerate(ways)]

    def sides(self, question: Question, count: int = 2) -> list[str]:
        """What one test asks of each branch's rows."""
        if question.is_listing:
            return [self.among(question.column, levels) for levels in question.groups(count)]
        name, meaning = self.name(question.column), self._fitted.meaning(question.column)
        margin = question.margin
        if question.is_linear:
            margin /= 2  # the other half is for the rounding of the coefficients
            slack = min(margin / 5 / question.reach, 1) if question.reach > 0 else 1
            digits = math.ceil(-math.log10(max(slack, 1e-17))) or 1
            name, meaning = self._sum(question, digits), PLAIN
        elif question.threshold == math.inf:
            return [f"{name} is present", f"{name} is missing"]
        found = [f"{name} {words}" for words in comparisons(question.threshold, margin, meaning)]
        return found[::-1] if question.is_reversed else found

    def among(self, column: int, levels: Sequence[float], is_one: bool = True) -> str:
        """That a column `is_one` of some categories, or none of them."""
        name, meaning = self.name(column), self._fitted.meaning(column)
        if len(levels) == 1:
            return f"{name} is {'' if is_one else 'not '}{value_words(levels[0], meaning)}"
        return f"{name} {'in' if is_one else 'not in'} {self._listed(levels, meaning)}"

    def _sum(self, question: Question, digits: int) -> str:
        words = ""
        for coefficient, column in zip(question.values, question.places, strict=True):
            size = rounded_words(abs(coefficient), digits)
            factor = "" if size == "1" else f"{size} * "
            words += f" {'-' if coefficient < 0 else '+'} {factor}{self.name(column)}"
        return words.removeprefix(" + ").lstrip()

    def _listed(self, levels: Sequence[float], meaning: Meaning) -> str:
        most = None if self._is_full else _MOST_LISTED_LEVELS
        shown = [value_words(level, meaning) for level in levels[:most]]
        while most and len(shown) > 1 and sum(map(len, shown)) > _MOST_LISTED_CHARACTERS:
            shown.pop()
        more = f" and {len(levels) - len(shown):,} more" if len(levels) > len(shown) else ""
        return f"{{{', '.join(shown)}{more}}}"
