"""Search one node again, and keep every column's result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gputree.backends.columns import read_on_host
from gputree.backends.cpu.memory import new_desk
from gputree.backends.draft import branching_of, take_forks
from gputree.backends.entries import entries_like
from gputree.backends.frontier import Frontier, Stepper
from gputree.kernels.cpu.audit import Curve, audit_columns, audit_cuts
from gputree.kernels.cpu.choice import Choosing
from gputree.kernels.cpu.lanes import LANES
from gputree.model.branching import FRACTIONS, TREE, Branching
from gputree.model.lists import Floats, Ints


class Findings(NamedTuple):
    """By column that can split the node."""

    branching: Branching
    n_branches: Ints
    fallbacks: Ints
    gains: Floats  # the fall in the node's impurity
    scores: Floats  # what the columns compete with
    winner: int  # a column, or -1
    routes_missing: bool  # missing values were scored on the side of the fallback


class Auditor:
    """A node that holds so much of each of a stepper's rows."""

    def __init__(self, stepper: Stepper, shares: Floats) -> None:
        source, self._stepper = stepper.root.entries, stepper
        kept = np.flatnonzero(shares[source.rows[: len(source.marks)]])
        entries, self._nodes = entries_like(source, len(kept)), stepper.root.nodes.copy()
        self._rows = entries.rows[: len(kept)] = source.rows[kept]
        if len(source.targets):
            entries.targets[:] = source.targets[kept]
        if len(source.weights):
            entries.weights[:] = source.weights[kept] * shares[self._rows]
        self._nodes["n_rows"], self._fit = len(kept), stepper.fit(entries)
        self.census = stepper.census(Frontier(entries, self._nodes))
        weight = entries.weights.sum() if len(entries.weights) else len(kept)
        self._per_weight = stepper.weight / weight

    def impurity(self, criterion: str) -> float:
        """The node's own."""
        return float(self._in_own_unit(self.census.impurities(criterion) / self._per_weight)[0])

    def search(self) -> Findings:
        """Each column's best test."""
        stepper, nodes = self._stepper, self._nodes
        forks = stepper.blank_forks(nodes.repeat(stepper.n_columns), 1)
        task = self._fit, stepper.method, Choosing(nodes, forks, np.empty(0, np.int64), 0)
        (winner,) = stepper.threads.map(
            lambda _, desk: audit_columns(*task, desk), stepper.desks[:1], True
        )
        forks = take_forks(forks, np.flatnonzero(forks.nodes["n_tests"]))
        forks.tests["saw_missing"] = [
            np.isnan(self._values(c)).any() for c in forks.tests["column"]
        ]
        scores = forks.nodes["share"]
        return Findings(
            branching_of(forks, FRACTIONS if stepper.divides else TREE),
            forks.nodes["n_children"],
            forks.nodes["fallback"],
            self._in_own_unit(forks.tests["credit"]),
            scores if stepper.method.by_ratio else self._in_own_unit(scores),
            winner,
            not stepper.rule.skips_missing,
        )

    def cuts(self, column: int) -> tuple[Floats, Floats]:
        """Every threshold of a column and its gain, whatever the limits on a node's size."""
        values, gains = np.sort(self._values(column)), np.zeros(len(self._rows) + LANES)
        values = values[: values.searchsorted(np.nan)]
        lower = np.flatnonzero(values[:-1] < values[1:])
        rule = replace(self._fit.rule, min_samples_split=2, min_samples_leaf=1)
        fit, curve = replace(self._fit, rule=rule), Curve(self._nodes, column, values, gains)
        audit_cuts(
            fit, new_desk(fit, np.zeros(1, np.uint8)), curve
        )  # which turns values into thresholds
        return curve.values[lower], self._in_own_unit(gains[lower])

    def _values(self, column: int) -> Floats:
        return read_on_host(self._stepper.bins.columns[[column]], self._rows)[0]

    def _in_own_unit(self, credits: Floats) -> Floats:
        unit = 2.0**self._fit.rule.target_exponent
        with np.errstate(over="ignore"):
            return credits * self._per_weight * unit * unit
