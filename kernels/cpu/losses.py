"""Each row's loss in boosting, and its slopes: the negative gradient and the hessian."""

import numpy as np
from numba import int64

from gputree.kernels.cpu.elementary import SHORT_REACH, exp, log2, nearest_short
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.lanes import LANES, load, store
from gputree.kernels.cpu.machine import bits_float, float_bits
from gputree.kernels.layout import (
    GAMMA_LOSS,
    LN2,
    LOGISTIC_LOSS,
    PINBALL_LOSS,
    POISSON_LOSS,
    SOFTMAX_LOSS,
    Grading,
    Scores,
)
from gputree.kernels.struct import Float64s, Int64s, Struct

SHEET_ROWS = 512


class Sheet(Struct):
    """A thread's room for `SHEET_ROWS` rows, and what it finds."""

    losses: Float64s
    gradients: Float64s
    hessians: Float64s
    highest: Float64s
    totals: Float64s
    powers: Float64s  # (outputs, rows)
    words: Int64s  # twice as long
    found: Int64s  # see `Scorer.grade`


@inline
def _add_logarithms(sheet: Sheet, n: int) -> None:
    for i in range(0, n, LANES):
        store(sheet.losses, i, load(sheet.losses, i) + log2(load(sheet.totals, i)) * LN2)


@helper
def _grade_single(scores: Scores, sheet: Sheet, first: int, n: int) -> None:
    sums, targets, labels = scores.sums[first:], scores.targets[first:], scores.labels[first:]
    losses, gradients, hessians = sheet.losses, sheet.gradients, sheet.hessians
    if scores.loss == LOGISTIC_LOSS:
        for i in range(n):
            margin = sums[i] if labels[i] else -sums[i]
            small = exp(-abs(margin))
            share = 1.0 / (1.0 + small)
            wrong = small * share if margin > 0 else share
            gradients[i], hessians[i] = wrong if labels[i] else -wrong, small * share * share
            losses[i], sheet.totals[i] = 0.0 if margin > 0 else -margin, 1.0 + small
        _add_logarithms(sheet, n)
    elif scores.loss == POISSON_LOSS:
        for i in range(n):
            mean = hessians[i] = exp(sums[i])
            gradients[i], losses[i] = targets[i] - mean, mean - targets[i] * sums[i]
    elif scores.loss == GAMMA_LOSS:
        for i in range(n):
            ratio = hessians[i] = targets[i] * exp(-sums[i])
            gradients[i], losses[i] = ratio - 1.0, sums[i] + ratio
    elif scores.loss == PINBALL_LOSS:
        for i in range(n):
            residual = targets[i] - sums[i]
            slope = scores.quantile if residual >= 0 else scores.quantile - 1.0
            gradients[i], hessians[i], losses[i] = slope, 1.0, slope * (residual * scores.per_unit)
    else:
        for i in range(n):
            residual = gradients[i] = targets[i] - sums[i]
            relative = residual * scores.per_unit
            hessians[i], losses[i] = 1.0, 0.5 * relative * relative


@helper
def _total_classes(scores: Scores, sheet: Sheet, first: int, n: int) -> None:
    n_rows, highest, totals = len(scores.labels), sheet.highest, sheet.totals
    for i in range(n):
        highest[i], totals[i] = scores.sums[first + i], 0.0
    for start in range(first, len(scores.sums), n_rows):
        for i in range(n):
            value = scores.sums[start + i]
            highest[i] = value if value > highest[i] else highest[i]
    for output in range(len(scores.sums) // n_rows):
        sums, powers = scores.sums[output * n_rows + first :], sheet.powers[output * SHEET_ROWS :]
        for i in range(n):
            powers[i] = exp(sums[i] - highest[i])
            totals[i] += powers[i]
    for i in range(n):
        sheet.losses[i] = highest[i] - scores.sums[scores.labels[first + i] * n_rows + first + i]
    _add_logarithms(sheet, n)
    for i in range(n):
        totals[i] = 1.0 / totals[i]


@helper
def _quantise(scores: Scores, first: int, values: Float64s, scale: float, words: Int64s) -> int:
    """Returns the bits of the largest magnitude among the rows that have weight."""
    weights, largest = scores.weights[first:], 0
    if len(scores.weights) == 0:
        for i in range(len(values)):
            words[i] = nearest_short(values[i] * scale)
            largest = max(largest, float_bits(abs(values[i])))
        for i in range(0 if bits_float(largest) * scale < SHORT_REACH else len(values)):
            words[i] = int64(np.rint(values[i] * scale))
        return largest
    for i in range(len(values)):
        value = values[i] if weights[i] > 0 else 0.0
        largest = max(largest, float_bits(abs(value)))
        if scores.has_fractions:
            words[i] = int64(np.rint(value * scale * weights[i]))
        else:  # quantise first, so that a whole weight equals its copies
            words[i] = int64(np.rint(value * scale)) * int64(weights[i])
    return largest


@inline
def _write_slopes(
    scores: Scores, grading: Grading, sheet: Sheet, first: int, n: int, place: int
) -> None:
    found, amounts, weights = sheet.found, sheet.words, sheet.words[SHEET_ROWS:]
    amounts = amounts if grading.has_weights else grading.slopes[place:]
    largest = _quantise(scores, first, sheet.gradients[0:n], grading.gradient_scale, amounts)
    found[2] = max(found[2], largest)
    if grading.has_weights:
        least, hessians = 1.0 / grading.hessian_scale, sheet.hessians[0:n]
        for i in range(n):
            hessians[i] = hessians[i] if hessians[i] > least else least
        found[3] = max(found[3], _quantise(scores, first, hessians, grading.hessian_scale, weights))
        slopes = grading.slopes[2 * place :]
        for i in range(n):
            slopes[2 * i], slopes[2 * i + 1] = amounts[i], max(weights[i], 1)


@kernel
def grade_rows(scores: Scores, grading: Grading, sheet: Sheet, start: int, stop: int) -> None:
    """Add rows `start` to `stop` to `sheet.found`, and write their slopes if there is room."""
    n_rows = max(len(scores.labels), len(scores.targets))
    for first in range(start, stop, SHEET_ROWS):
        n = min(SHEET_ROWS, stop - first)
        if scores.loss == SOFTMAX_LOSS:
            _total_classes(scores, sheet, first, n)
        else:
            _grade_single(scores, sheet, first, n)
        largest, total = (
            _quantise(scores, first, sheet.losses[0:n], grading.loss_scale, sheet.words),
            0,
        )
        for i in range(n):
            total += sheet.words[i]
        sheet.found[0], sheet.found[1] = sheet.found[0] + total, max(sheet.found[1], largest)
        for output in range(len(scores.sums) // n_rows if len(grading.slopes) else 0):
            place = output * n_rows + first
            for i in range(n if scores.loss == SOFTMAX_LOSS else 0):
                share = sheet.powers[output * SHEET_ROWS + i] * sheet.totals[i]
                sheet.gradients[i] = (1.0 if scores.labels[first + i] == output else 0.0) - share
                sheet.hessians[i] = share * (1.0 - share)
            _write_slopes(scores, grading, sheet, first, n, place)
