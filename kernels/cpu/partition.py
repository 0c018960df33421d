"""Move a split node's entries to its children."""

from typing import Any

from gputree.kernels.cpu.draws import mix
from gputree.kernels.cpu.entries import first_entry
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.layout import UNSEARCHED, Entries
from gputree.kernels.struct import Bytes


@inline
def _scatter(marks: Bytes, source: Any, left: int, right: int, target: Any) -> None:
    for i in range(len(marks)):
        is_right = marks[i]
        target[left + (right - left) * is_right] = source[i]
        left, right = left + 1 - is_right, right + is_right


@helper
def partition_entries(entries: Entries, node: Any, start: int, stop: int, n_right: int) -> None:
    """Move the node's entries `start` to `stop`, given how many earlier ones go right.

    The move is stable, which keeps classes sorted and rows in the order of memory.
    """
    marks = entries.marks[node.start + start : node.start + stop]
    source = first_entry(entries, node) + start
    target = node.start + (~node.depth & 1) * len(entries.marks)
    left, right = target + start - n_right, target + node.n_left + n_right
    _scatter(marks, entries.rows[source:], left, right, entries.rows)
    if len(entries.targets):
        _scatter(marks, entries.targets[source:], left, right, entries.targets)
    if len(entries.weights):
        _scatter(marks, entries.weights[source:], left, right, entries.weights)


@helper
def make_children(node: Any, children: Any) -> None:
    """Write a split node's two children, which inherit its scales."""
    for side in range(2):
        children[side] = node
        child = children[side]
        child.start += side * node.n_left
        child.n_rows = node.n_rows - node.n_left if side else node.n_left
        child.depth, child.key = node.depth + 1, mix(node.key, side)
        child.column, child.n_levels = UNSEARCHED, 0
