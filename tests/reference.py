"""CART by exhaustive search in exact arithmetic: slow, and obvious."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np

TIE = 1e-11  # entropy alone is inexact


@dataclass
class Node:
    rows: list
    depth: int
    column: int = -2
    threshold: float = -2.0
    missing_left: bool = False
    gain: Fraction = Fraction(0)
    children: list = field(default_factory=list)


@dataclass
class Reference:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None

    def weight(self, rows):
        return sum(Fraction(float(self.weights[row])) for row in rows)

    def mean(self, rows):
        total = sum(Fraction(float(self.weights[r])) * Fraction(float(self.y[r])) for r in rows)
        return total / self.weight(rows)

    def impurity(self, rows):
        """Summed over the rows' weight."""
        total = self.weight(rows)
        if self.criterion == "squared_error":
            mean = self.mean(rows)
            return sum(self.weight([r]) * (Fraction(float(self.y[r])) - mean) ** 2 for r in rows)
        by_class = Counter()
        for row in rows:
            by_class[self.y[row]] += self.weight([row])
        if self.criterion == "gini":
            return total - sum(weight**2 for weight in by_class.values()) / total
        if self.criterion == "entropy":
            return -sum(weight * math.log2(weight / total) for weight in by_class.values())
        return total - max(by_class.values())

    def gain(self, left, right):
        return self.impurity(left + right) - self.impurity(left) - self.impurity(right)

    def allows(self, left, right):
        least = self.min_weight_fraction_leaf * float(self.weight(range(len(self.y))))
        return all(
            len(side) >= self.min_samples_leaf and self.weight(side) >= least
            for side in (left, right)
        )

    def candidates(self, rows):
        """In the order that breaks ties."""
        for column, values in enumerate(self.X.T.astype(float)):
            missing = [row for row in rows if math.isnan(values[row])]
            distinct = sorted({values[row] for row in rows if row not in missing})
            for threshold in [(a + b) / 2 for a, b in pairwise(distinct)] + [math.inf]:
                left = [row for row in rows if values[row] <= threshold]
                right = [row for row in rows if values[row] > threshold]
                heavier_left = not missing and self.weight(left) > self.weight(right)
                yield column, threshold, heavier_left, left, right + missing
                if missing and left:
                    yield column, threshold, True, left + missing, right

    def best_subset_gain(self, rows, column):
        """Over every subset of a column's categories, with missing as one more."""
        levels = {row: str(self.X[row, column]) for row in rows}
        distinct = sorted(set(levels.values()))
        return max(
            self.gain(
                [r for r in rows if levels[r] in subset],
                [r for r in rows if levels[r] not in subset],
            )
            for size in range(1, len(distinct))
            for subset in combinations(distinct[1:], size)
        )

    def search(self, node):
        """The node's children, if it may be split."""
        is_pure = len({self.y[row] for row in node.rows}) == 1
        if is_pure or node.depth == self.max_depth or len(node.rows) < self.min_samples_split:
            return None
        best, tie = None, TIE if self.criterion == "entropy" else 0
        for *test, left, right in self.candidates(node.rows):
            if self.allows(left, right) and (
                best is None or self.gain(left, right) > best[0] + tie
            ):
                best = self.gain(left, right), test, left, right
        total = self.weight(range(len(self.y)))
        if best is None or best[0] / total + TIE < self.min_impurity_decrease:
            return None
        return best[0] / total, *best[1:]

    def grow(self):
        """The nodes in pre-order."""
        root = Node([row for row in range(len(self.y)) if self.weights[row] > 0], 0)
        queue, fresh, n_leaves = [], [root], 1
        while True:
            for side, node in enumerate(fresh):
                if found := self.search(node):
                    heapq.heappush(queue, (-found[0], 2 * n_leaves + side, node, found))
            if not queue or n_leaves == self.max_leaf_nodes:
                break
            _, _, node, (node.gain, test, left, right) = heapq.heappop(queue)
            node.column, node.threshold, node.missing_left = test
            fresh = node.children = [Node(left, node.depth + 1), Node(right, node.depth + 1)]
            n_leaves += 1
        nodes, stack = [], [root]
        while stack:
            nodes.append(stack.pop())
            stack += reversed(nodes[-1].children)
        return nodes
