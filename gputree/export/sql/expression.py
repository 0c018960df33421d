"""Combine the trees' answers as predict does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gputree.export.common import plain_labels, sum_scale
from gputree.export.sql.conditions import Conditions
from gputree.export.sql.dialects import DIALECTS, Dialect
from gputree.export.sql.terms import Choice, Scope, Term, formula
from gputree.export.sql.trees import TreeWriter
from gputree.kernels.layout import MOST_LOG
from gputree.model.fitted import Fitted
from gputree.model.tree import TIED_RISKS, TIED_SHARES


def model_sql(fitted: Fitted, names: Sequence[str], dialect: str, probability_of: Any) -> str:
    """See `Model.to_sql`."""
    if not isinstance(dialect, str) or dialect.lower() not in DIALECTS:
        raise ValueError(f"dialect must be 'sqlite', 'duckdb' or 'postgresql', not {dialect!r}.")
    labels = fitted.labels
    if probability_of is not None and probability_of not in labels:
        known = f"its classes are {labels[:10]!r}" if labels else "it is a regression"
        raise ValueError(f"probability_of is {probability_of!r}, but {known}.")
    wanted = None if probability_of is None else labels.index(probability_of)
    writer = _Writer(fitted, names, DIALECTS[dialect.lower()])
    whole, lacks = writer.expression(wanted, is_divided=False), writer.lacks_any()
    if lacks is None:
        return whole
    return f"CASE WHEN {lacks} THEN {writer.expression(wanted, is_divided=True)} ELSE {whole} END"


class _Writer:
    def __init__(self, fitted: Fitted, names: Sequence[str], dialect: Dialect) -> None:
        self._fitted, self._names, self._dialect = fitted, names, dialect
        self._conditions, self._scale = Conditions(fitted, names, dialect), sum_scale(fitted)
        self._trees = [TreeWriter(replace(t), self._conditions, dialect) for t in fitted.trees]

    def lacks_any(self) -> str | None:
        """That a row may be divided, if any can be. The others are spared the longer way."""
        columns = np.unique(np.concatenate([tree.split_features for tree in self._fitted.trees]))
        if not (self._fitted.trees[0].divides_rows and len(columns)):
            return None
        return self._dialect.joined(" OR ", list(map(self._conditions.lacks, columns.tolist())))

    def expression(self, wanted: int | None, is_divided: bool) -> str:
        """The prediction, or the probability of the class at a place."""
        self._scope, self._is_divided = Scope(self._dialect, self._names), is_divided
        if self._fitted.classes is None:
            (mean,) = self._outputs([0])
            return self._scope.around(self._exp(mean) if self._fitted.is_logarithm else mean)
        return self._scope.around(self._label() if wanted is None else self._probability(wanted))

    def _outputs(self, places: Sequence[int]) -> list[Term]:
        """Boosting's scores, or the means of the trees' shares, votes or values."""
        fitted, number, scope = self._fitted, self._dialect.number, self._scope
        terms = {p: [Term(number(float(fitted.baseline[p])))] * fitted.is_boosted for p in places}
        for turn, writer in enumerate(self._trees):
            votes = sparse.csc_array(writer.tree.node_votes(fitted.is_hard))
            for place in [turn % len(fitted.baseline)] if fitted.is_boosted else places:
                own = votes[:, [0 if fitted.is_boosted else place]].toarray()[:, 0] * self._scale
                terms[place].append(writer.amount(own, scope, self._is_divided))
        sums, count = list(map(scope.total, terms.values())), len(self._trees) * self._scale
        if fitted.is_boosted or count == 1:
            return sums
        return [formula(f"({{}} / {number(count)})", total) for total in sums]

    def _label(self) -> Term:
        fitted, dialect = self._fitted, self._dialect
        labels = [Term(dialect.label(label)) for label in plain_labels(fitted, dialect.title)]
        if fitted.is_single and not self._is_divided:
            outcomes = self._trees[0].tree.node_outcomes
            return self._trees[0].outcome(lambda node: labels[outcomes[node]].text, self._scope)
        if len(labels) == 1:
            return labels[0]
        scores, slack = self._outputs(range(len(fitted.baseline))), self._slack
        if len(labels) == 2 and not len(fitted.costs):  # which needs no names
            first, second = scores if len(scores) == 2 else (Term("0"), scores[0])
            return _first_of([formula(f"{{}} >= {{}}{slack}", first, second)], labels)
        scores = list(map(self._scope.named, scores))
        if not len(fitted.costs):
            top = self._extreme(scores, is_greatest=True)
            return _first_of([formula(f"{{}} >= {{}}{slack}", s, top) for s in scores[:-1]], labels)
        risks = [
            self._scope.named(self._scope.total(list(map(self._times, costs, scores))))
            for costs in fitted.costs.reshape(len(labels), -1).T.tolist()
        ]
        least = self._times(TIED_RISKS, self._extreme(risks, is_greatest=False))
        return _first_of([formula("{} <= {}", risk, least) for risk in risks[:-1]], labels)

    def _probability(self, wanted: int) -> Term:
        fitted = self._fitted
        if not fitted.is_boosted:
            return self._outputs([wanted])[0]
        if len(fitted.labels) == 1:
            return Term(self._dialect.number(1.0))
        scores = self._outputs(range(len(fitted.baseline)))
        if len(scores) == 1:
            return formula("(1 / (1 + {}))", self._exp(self._times((1.0, -1.0)[wanted], scores[0])))
        scores = list(map(self._scope.named, scores))
        top = self._extreme(scores, is_greatest=True)
        odds = [self._exp(formula("{} - {}", score, top)) for score in scores]
        return formula("({} / {})", odds[wanted], self._scope.total(odds))

    @property
    def _slack(self) -> str:
        return f" * {self._dialect.number(TIED_SHARES)}" * self._fitted.trees[0].divides_rows

    def _times(self, factor: float, term: Term) -> Term:
        return formula(f"{self._dialect.number(factor)} * {{}}", term)

    def _extreme(self, terms: list[Term], is_greatest: bool) -> Term:
        pattern = self._dialect.extreme(["{}"] * len(terms), is_greatest)
        return self._scope.named(formula(pattern, *terms))

    def _exp(self, term: Term) -> Term:
        extreme, most = self._dialect.extreme, int(MOST_LOG)
        return formula(
            f"exp({extreme([extreme(['{}', str(most)], False), str(-most)], True)})", term
        )


def _first_of(conditions: list[Term], labels: list[Term]) -> Term:
    """The label of the first condition that holds, or else the last."""
    choice = Choice(labels[-1])
    for condition, label in zip(conditions[::-1], labels[-2::-1], strict=True):
        choice.put_first(condition.text, label)
    return choice.closed()
