"""A node's entries: their classes, and their weights and targets in fixed point."""

from typing import Any

import numpy as np
from numba import int64

from gputree.kernels.cpu.columns import power_of_two
from gputree.kernels.cpu.elementary import nearest_short
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.lanes import LANES, largest, load, spread, where
from gputree.kernels.cpu.machine import bit_length, float_bits
from gputree.kernels.cpu.workspace import TILE_ENTRIES
from gputree.kernels.layout import (
    AMOUNT,
    COUNT,
    LEAST_FRACTION,
    LIMB_BITS,
    LOWEST_EXPONENT,
    NEWTON,
    SHRINK_BITS,
    SUM_BITS,
    WEIGHT,
    Entries,
    Fit,
    Rule,
)
from gputree.kernels.struct import Float64s, Int32s, Int64s, Struct

_LIMB = 2.0**LIMB_BITS

Limbs = tuple[int, int]
# The least and greatest target, and the heaviest weight if they are fractions, or else 0.5.
Bounds = tuple[float, float, float]


class Source(Struct):
    """Targets and weights by row, each empty where there are none."""

    targets: Float64s
    weights: Float64s
    cursors: Int64s  # zeros, one more than there are classes


@kernel
def fill_entries(entries: Entries, source: Source, n_rows: int) -> None:
    """Make the root: a counting sort, by class, of the rows that have weight."""
    labels, weights, cursors = entries.labels, source.weights, source.cursors
    for row in range(len(labels)):
        if len(weights) == 0 or weights[row] > 0:
            cursors[labels[row] + 1] += 1
    for label in range(1, len(cursors)):
        cursors[label] += cursors[label - 1]
    for row in range(n_rows):
        if len(weights) == 0 or weights[row] > 0:
            label = labels[row] if len(labels) else 0
            place = cursors[label]
            cursors[label] = place + 1
            entries.rows[place] = row
            if len(entries.targets):
                entries.targets[place] = source.targets[row]
            if len(entries.weights):
                entries.weights[place] = weights[row]


@inline
def first_entry(entries: Entries, node: Any) -> int:
    """Where a node begins in `rows`, `targets` and `weights`."""
    return node.start + (node.depth & 1) * len(entries.marks)


@inline
def rows_from(fit: Fit, node: Any) -> Int32s:
    """The rows of a node's entries, and then those that follow, which may be read ahead."""
    return fit.entries.rows[first_entry(fit.entries, node) :]


@inline
def rows_of(fit: Fit, node: Any) -> Int32s:
    """The rows of a node's entries alone."""
    return rows_from(fit, node)[0 : node.n_rows]


@helper
def class_end(entries: Entries, start: int, stop: int) -> int:
    """Where the class of entry `start` ends, before `stop`."""
    rows, labels = entries.rows, entries.labels
    if len(labels) == 0 or labels[rows[start]] == labels[rows[stop - 1]]:
        return stop
    label, span = labels[rows[start]], stop - 1 - start
    while span > 1:
        half = span >> 1
        start += half * (labels[rows[start + half]] == label)
        span -= half
    return start + 1


@helper
def extremes(values: Float64s) -> tuple[float, float]:
    lows, highs, n_whole = spread(values[0]), spread(values[0]), len(values) & -LANES
    for i in range(0, n_whole, LANES):
        lanes = load(values, i)
        lows, highs = where(lanes < lows, lanes, lows), where(lanes > highs, lanes, highs)
    low, high = -largest(0.0 - lows), largest(highs)
    for i in range(n_whole, len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    return low + 0.0, high + 0.0


@inline
def _exponent_above(value: float) -> int:
    return max((float_bits(value) >> 52) - 1022, LOWEST_EXPONENT)


@inline
def _target_scale(low: float, high: float) -> tuple[float, int]:
    """The point of the range nearest zero, and a power of two above any distance from it."""
    centre = min(max(0.0, low), high)
    return centre, _exponent_above(max(high - centre, centre - low))


@inline
def _weight_word(weight: float, scale: float) -> int:
    return max(int64(np.rint(weight * scale)), LEAST_FRACTION)


@inline
def sum_weight_words(node: Any, weights: Float64s) -> int:
    """Of fractions, at the scale that a node has inherited."""
    total, scale = 0, power_of_two(-node.weight_exponent)
    for i in range(len(weights) if node.depth else 0):
        total += _weight_word(weights[i], scale)
    return total


@inline
def choose_scales(
    fit: Fit, node: Any, low: float, high: float, heaviest: float, total: int
) -> bool:
    """Give the node scales of its own where its parent's have grown coarse, and say if it did.

    It takes the extremes of its targets and, for fractions, its weights and `sum_weight_words`.
    """
    is_root, is_new = node.depth == 0, False
    if not fit.rule.n_classes:
        centre, exponent = _target_scale(low, high)
        if is_root or exponent <= node.target_exponent - SHRINK_BITS:
            node.centre, node.target_exponent, is_new = centre, exponent, True
    if fit.rule.has_fractions:  # the finest at which their sum is sure to fit, by two bounds
        by_sum = node.weight_exponent + bit_length(total)
        by_sum = _exponent_above(fit.roots[node.tree].weight) if is_root else by_sum
        exponent = min(_exponent_above(heaviest) + fit.rule.row_bits, by_sum + 1) - SUM_BITS
        if is_root or exponent <= node.weight_exponent - SHRINK_BITS:
            node.weight_exponent, is_new = exponent, True
    return is_new


@helper
def rescale(fit: Fit, node: Any) -> tuple[bool, bool]:
    """`choose_scales` by the node's entries. Also returns whether it is pure."""
    if fit.rule.criterion == NEWTON:
        return False, False
    entries, low, high, heaviest, total = fit.entries, 0.0, 0.0, 0.0, 0
    start = first_entry(entries, node)
    stop = start + node.n_rows
    if fit.rule.n_classes:
        is_pure = entries.labels[entries.rows[start]] == entries.labels[entries.rows[stop - 1]]
    else:
        low, high = extremes(entries.targets[start:stop])
        is_pure = low == high
    if fit.rule.has_fractions:
        weights = entries.weights[start:stop]
        heaviest, total = extremes(weights)[1], sum_weight_words(node, weights)
    return choose_scales(fit, node, low, high, heaviest, total), is_pure


@inline
def is_count(rule: Rule, word: int) -> bool:
    """Whether this word of every entry is 1."""
    return word == COUNT or (word == WEIGHT and not rule.has_weights)


@helper
def fill_words(fit: Fit, node: Any, word: int, start: int, stop: int, words: Int64s) -> None:
    """Quantise one word of the node's entries `start` to `stop`."""
    first, n = first_entry(fit.entries, node) + start, stop - start
    weights, targets = fit.entries.weights[first:], fit.entries.targets[first:]
    if fit.rule.criterion == NEWTON and not is_count(fit.rule, word):
        slopes = fit.entries.slopes[fit.roots[node.tree].first_slope + (word == WEIGHT) :]
        rows, shift = fit.entries.rows[first:], int64(fit.rule.has_weights)
        for i in range(n):
            words[i] = slopes[rows[i] << shift]
        return
    if word == COUNT or not fit.rule.has_weights:
        for i in range(n):
            words[i] = 1
    elif fit.rule.has_fractions:
        scale = power_of_two(-node.weight_exponent)
        for i in range(n):
            words[i] = _weight_word(weights[i], scale)
    else:
        for i in range(n):
            words[i] = nearest_short(weights[i])
    if word == AMOUNT:
        centre, scale = node.centre, power_of_two(fit.rule.target_bits - node.target_exponent)
        if fit.rule.has_fractions:
            for i in range(n):
                words[i] = int64(np.rint((targets[i] - centre) * scale * words[i]))
        else:  # quantise first, so that a whole weight equals its copies
            for i in range(n):
                words[i] *= nearest_short((targets[i] - centre) * scale)


@inline
def _add_limbs(total: tuple[int, int], term: float, copies: int) -> tuple[int, int]:
    """Add a term of at most 1 to a sum kept as two integers, which holds 60 bits of it."""
    high = nearest_short(term * _LIMB)
    low = nearest_short((term * _LIMB - np.rint(term * _LIMB)) * _LIMB)
    return total[0] + high * copies, total[1] + low * copies


@inline
def _limbs_value(total: tuple[int, int]) -> float:
    return (total[0] + total[1] / _LIMB) / _LIMB


@helper
def slope_limbs(fit: Fit, node: Any, tile: Int64s) -> Limbs:
    """For `squared_slopes`."""
    scale, total = power_of_two(-fit.rule.slope_bits), (0, 0)
    for start in range(0, node.n_rows, TILE_ENTRIES):
        stop = min(start + TILE_ENTRIES, node.n_rows)
        fill_words(fit, node, AMOUNT, start, stop, tile)
        for i in range(stop - start):
            share = tile[i] * scale
            total = _add_limbs(total, share * share, 1)
    return total


@inline
def squared_slopes(rule: Rule, total: Limbs) -> float:
    """The sum of the squares of a node's AMOUNT words."""
    return _limbs_value(total) * power_of_two(2 * rule.slope_bits)


@inline
def bounds_of(fit: Fit, start: int, stop: int) -> Bounds:
    """Of some entries."""
    targets, weights = fit.entries.targets, fit.entries.weights
    low, high = extremes(targets[start:stop]) if len(targets) else (0.0, 0.0)
    return low, high, extremes(weights[start:stop])[1] if fit.rule.has_fractions else 0.5


@inline
def moment_limbs(fit: Fit, start: int, stop: int, bounds: Bounds) -> tuple[Limbs, Limbs, Limbs]:
    """For `moments_from`: the sums of some entries, at the scale of all that lie within bounds."""
    targets, weights, has_fractions = (
        fit.entries.targets,
        fit.entries.weights,
        fit.rule.has_fractions,
    )
    centre, exponent = _target_scale(bounds[0], bounds[1])
    scale, weight_scale = power_of_two(-exponent), power_of_two(-_exponent_above(bounds[2]))
    zeroth = first = second = (0, 0)
    for i in range(start, stop):
        given = weights[i] if len(weights) else 1.0
        share, copies = (given * weight_scale, 1) if has_fractions else (1.0, int64(given))
        distance = (targets[i] - centre) * scale if len(targets) else 0.0
        zeroth = _add_limbs(zeroth, share, copies)
        first = _add_limbs(first, share * distance, copies)
        second = _add_limbs(second, share * distance * distance, copies)
    return zeroth, first, second


@inline
def moments_from(
    sums: tuple[Limbs, Limbs, Limbs], bounds: Bounds, unit_exponent: int
) -> tuple[float, float, float]:
    """The weight, the mean, and the variance in squares of 2**unit_exponent."""
    low, high, heaviest = bounds
    (centre, exponent), weight = _target_scale(low, high), _limbs_value(sums[0])
    shift = _limbs_value(sums[1]) / weight
    variance = max(_limbs_value(sums[2]) / weight - shift * shift, 0.0)
    mean = min(max(centre + shift / power_of_two(-exponent), low), high)
    unit = power_of_two(exponent - unit_exponent)
    return weight / power_of_two(-_exponent_above(heaviest)), mean, variance * unit * unit


@helper
def moments(fit: Fit, start: int, stop: int, unit_exponent: int) -> tuple[float, float, float]:
    """`moments_from` some entries, at a scale of their own."""
    if len(fit.entries.targets) == 0 and len(fit.entries.weights) == 0:
        return float(stop - start), 0.0, 0.0
    if len(fit.entries.targets) == 0 and not fit.rule.has_fractions:
        total = 0
        for i in range(start, stop):
            total += nearest_short(fit.entries.weights[i])
        return float(total), 0.0, 0.0
    bounds = bounds_of(fit, start, stop)
    return moments_from(moment_limbs(fit, start, stop, bounds), bounds, unit_exponent)
