"""Move a split node's entries to its children."""

from typing import Any

import numpy as np
from numba import int64

from gputree.kernels.cpu.criteria import value_scale
from gputree.kernels.cpu.draws import mix
from gputree.kernels.cpu.entries import first_entry
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import LANES, store_chosen
from gputree.kernels.cpu.machine import address, count_ones, peek
from gputree.kernels.cpu.workspace import Visit
from gputree.kernels.layout import NEWTON, NO_SLOT, UNSEARCHED, Entries, Fit, Nodes
from gputree.kernels.struct import Bytes

_LONG_TAIL = 32
_GATHER_BITS = 0x0102040810204080  # multiplying by it brings each byte's low bit to the top byte


@inline
def _flags_at(marks: Bytes, first: int) -> int:
    return (peek(address(marks, first), np.int64) * _GATHER_BITS >> 56) & 255


@inline
def _scatter(marks: Bytes, n_right: int, source: Any, left: int, right: int, target: Any) -> None:
    first, last_left, last_right = 0, left + len(marks) - n_right - LANES, right + n_right - LANES
    while left <= last_left and right <= last_right:  # each side has room for a whole vector
        flags = _flags_at(marks, first)
        store_chosen(target, left, source, first, flags ^ 255)
        store_chosen(target, right, source, first, flags)
        count = count_ones(flags)
        first, left, right = first + LANES, left + LANES - count, right + count
    # After a lopsided split much is left, and nearly all of it goes one way.
    way = int64(left > last_left)
    while first < len(marks):
        while first + _LONG_TAIL <= len(marks) and _flags_at(marks, first) == 255 * way:
            store_chosen(target, right if way else left, source, first, 255)
            first, left, right = first + LANES, left + LANES * (1 - way), right + LANES * way
        stop = first + LANES if first + _LONG_TAIL <= len(marks) else len(marks)
        for i in range(first, stop):
            is_right = marks[i]
            target[left + (right - left) * is_right] = source[i]
            left, right = left + 1 - is_right, right + is_right
        first = stop


@helper
def partition_entries(
    entries: Entries, node: Any, start: int, stop: int, n_earlier: int, n_right: int
) -> None:
    """Move the node's entries `start` to `stop`, given how many go right before and among them.

    The move is stable, which keeps classes sorted and rows in the order of memory.
    """
    marks = entries.marks[node.start + start : node.start + stop]
    source = first_entry(entries, node) + start
    target = node.start + (~node.depth & 1) * len(entries.marks)
    left, right = target + start - n_earlier, target + node.n_left + n_earlier
    _scatter(marks, n_right, entries.rows[source:], left, right, entries.rows)
    if len(entries.targets):
        _scatter(marks, n_right, entries.targets[source:], left, right, entries.targets)
    if len(entries.weights):
        _scatter(marks, n_right, entries.weights[source:], left, right, entries.weights)


@inline
def _pass_on_bounds(fit: Fit, visit: Visit, children: Nodes) -> None:
    node, totals, cut = visit.node[0], visit.totals[0], visit.cut[0]
    origin, unit = value_scale(fit.rule, node)
    left = cut.left_amount / (cut.left_weight + totals.l2)
    right = (visit.planes[1].total - cut.left_amount) / (
        totals.weight - cut.left_weight + totals.l2
    )
    left = min(max(origin + left * unit, node.lower), node.upper)
    right = min(max(origin + right * unit, node.lower), node.upper)
    if fit.rule.criterion == NEWTON:
        children[0].centre, children[1].centre = left, right
    if len(fit.signs) and fit.signs[node.column]:
        lower_child = fit.signs[node.column] < 0
        children[int64(lower_child)].upper = children[1 - lower_child].lower = left / 2 + right / 2


@helper
def make_children(fit: Fit, visit: Visit, children: Nodes) -> None:
    """Write a split node's two children, which inherit its scales and bounds."""
    node = visit.node[0]
    for side in range(2):
        children[side] = node
        child = children[side]
        child.start += side * node.n_left
        child.n_rows = node.n_rows - node.n_left if side else node.n_left
        child.depth, child.key = node.depth + 1, mix(node.key, side)
        child.column, child.n_levels, child.slot = UNSEARCHED, 0, NO_SLOT
    if fit.rule.criterion == NEWTON or len(fit.signs):
        _pass_on_bounds(fit, visit, children)
