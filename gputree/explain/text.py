"""A tree as indented text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.schema import PLAIN, Meaning, Schema
from gputree.explain.values import comparison, number_words, printable, value_words
from gputree.model.tree import UNDEFINED, Tree, cheapest_classes, starts_of

_MOST_LISTED_LEVELS, _MOST_LISTED_CHARACTERS = 8, 60


def counted(count: int, one: str, many: str) -> str:
    """A number with its noun."""
    return f"{count:,} {one if count == 1 else many}"


def pruned_to_root(tree: Tree) -> str:
    """What to tell the user of a tree that has lost all its splits."""
    hint = " If a rare class matters more than its rows suggest, set priors= or costs=."
    return "The tree was pruned to its root: no split repays its price." + hint * (
        tree.n_labels > 0
    )


@dataclass(frozen=True)
class TreeText:
    """A tree with the words for its columns, categories and classes."""

    tree: Tree
    schema: Schema
    names: Sequence[str]
    classes: NDArray[Any] | None

    def render(self, title: str, max_depth: int | None) -> str:
        """A line for each node down to `max_depth`."""
        tree = self.tree
        lines = [f"{title}: {counted(tree.n_leaves, 'leaf', 'leaves')}, depth {tree.max_depth}"]
        stack = [(0, "all", "")]
        while stack:
            node, head, indent = stack.pop()
            is_split = tree.feature[node] != UNDEFINED
            is_cut = is_split and tree.depth[node] == max_depth
            lines.append(f"{head}: {self._outcome(node)}{' ...' if is_cut else ''}")
            if is_split and not is_cut:
                left, right = tree.children_left[node], tree.children_right[node]
                stack.append((right, f"{indent}`-- {self._condition(node, 1)}", indent + "    "))
                stack.append((left, f"{indent}|-- {self._condition(node, 0)}", indent + "|   "))
        if max_depth is not None and tree.max_depth > max_depth:
            lines.append(f"Cut at depth {max_depth}; to_text(max_depth=None) shows it all.")
        return "\n".join(lines)

    @cached_property
    def _tally_starts(self) -> NDArray[np.int64]:
        return starts_of(self.tree.tally_counts)

    @cached_property
    def _level_starts(self) -> NDArray[np.int64]:
        return starts_of(self.tree.level_counts)[starts_of(np.isnan(self.tree.split_thresholds))]

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        return self.tree.tally_masses()

    def _outcome(self, node: int) -> str:
        tree, last = self.tree, node
        while tree.n_children[last]:
            last = tree.children_right[last]
        first_leaf, last_leaf = tree.leaves.searchsorted(
            [node, last]
        )  # pre-order keeps them together
        under = slice(self._tally_starts[first_leaf], self._tally_starts[last_leaf + 1])
        rows = counted(int(tree.n_node_samples[node]), "row", "rows")
        shares = self._weights[under] / self._weights[under].sum()
        if self.classes is None:
            means = tree.tally_means[under]
            mean = float(2 * np.sum(shares * means / 2).clip(means.min() / 2, means.max() / 2))
            # Enough digits to show the targets' spread, however far from zero they lie.
            digits = 4 + int(np.log10(np.clip(abs(mean) / tree.target_unit, 1, 1e13)))
            return f"{number_words(float(f'{mean:.{digits}g}'))} ({rows})"
        by_class = np.bincount(tree.tally_labels[under], shares, tree.n_labels)
        chosen = (
            cheapest_classes(by_class[None], tree.costs)[0]
            if len(tree.costs)
            else by_class.argmax()
        )
        return f"{printable(self.classes[chosen])} ({by_class[chosen]:.1%} of {rows})"

    def _condition(self, node: int, side: int) -> str:
        tree, column, split = (
            self.tree,
            int(self.tree.feature[node]),
            self.tree.splits.searchsorted(node),
        )
        name, takes_missing = (
            printable(self.names[column]),
            tree.split_missing_children[split] == side,
        )
        levels = tree.levels[self._level_starts[split] : self._level_starts[split + 1]]
        meaning = self.schema.meanings.get(column, PLAIN)
        if len(levels):
            listed = _listed(levels, meaning)
            return f"{name} {'not in' if takes_missing else 'in'} {listed}"
        threshold, margin = float(tree.threshold[node]), float(tree.split_margins[split])
        if threshold == np.inf:
            return f"{name} is {'missing' if takes_missing else 'present'}"
        or_missing = " or missing" if takes_missing and tree.split_saw_missing[split] else ""
        return f"{name} {comparison(threshold, margin, side, meaning)}{or_missing}"


def _listed(levels: NDArray[np.float64], meaning: Meaning) -> str:
    shown = [value_words(level, meaning) for level in levels[:_MOST_LISTED_LEVELS].tolist()]
    while len(shown) > 1 and sum(map(len, shown)) > _MOST_LISTED_CHARACTERS:
        shown.pop()
    more = f" and {len(levels) - len(shown):,} more" if len(levels) > len(shown) else ""
    return f"{{{', '.join(shown)}{more}}}"
