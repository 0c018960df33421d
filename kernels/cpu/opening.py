"""Decide whether a node is searched at all, and total what its search will need."""

import math
from typing import Any

import numpy as np

from gputree.kernels.cpu.columns import power_of_two
from gputree.kernels.cpu.criteria import NO_GAIN, measure_classes, measure_values
from gputree.kernels.cpu.entries import fill_words, is_count, rescale
from gputree.kernels.cpu.histogram import lay_planes
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.meshes import stored_total
from gputree.kernels.cpu.store import Stored
from gputree.kernels.cpu.workspace import TILE_ENTRIES, Scratch, Visit
from gputree.kernels.layout import (
    LEAF,
    NEWTON,
    SUM_BITS,
    Fit,
    Rule,
)
from gputree.kernels.struct import Int64s


@inline
def may_split(rule: Rule, node: Any) -> bool:
    """Whether the node's depth and size allow a split."""
    least = max(rule.min_samples_split, 2 * rule.min_samples_leaf)
    return node.depth < rule.max_depth and node.n_rows >= least


@helper
def open_node(fit: Fit, visit: Visit) -> tuple[bool, bool]:
    """Prepare a search. Returns whether there is one to make, and whether the scales changed."""
    node = visit.node[0]
    node.column, visit.cut[0].merit = LEAF, NO_GAIN
    if not may_split(fit.rule, node):
        return False, False
    is_rescaled, is_pure = rescale(fit, node)
    if not is_pure:
        lay_planes(fit, visit)
    return not is_pure, is_rescaled


@inline
def _plane_total(fit: Fit, node: Any, plane: Any, stored: Stored, tile: Int64s) -> int:
    if is_count(fit.rule, plane.word):
        return plane.stop - plane.start
    (histogram, meshes), total = stored, 0
    if len(meshes):
        return stored_total(meshes, plane)
    if len(histogram):
        cells = histogram[plane.slot * len(fit.bins.edges) :]
        for i in range(fit.bins.binnings[0].n_bins + 1):
            total += cells[i]
        return total
    for start in range(plane.start, plane.stop, TILE_ENTRIES):
        stop = min(start + TILE_ENTRIES, plane.stop)
        fill_words(fit, node, plane.word, start, stop, tile)
        for i in range(stop - start):
            total += tile[i]
    return total


@helper
def total_node(fit: Fit, visit: Visit, scratch: Scratch, stored: Stored) -> None:
    """Fill in an open node's totals, from its stored sums if it has any."""
    node, totals, rule = visit.node[0], visit.totals[0], fit.rule
    totals.weight, totals.n_rows, totals.impurity = 0, node.n_rows, math.nan
    for p in range(totals.n_planes):
        visit.planes[p].total = _plane_total(fit, node, visit.planes[p], stored, scratch.tile)
        totals.weight += visit.planes[p].total if p < totals.n_weight_planes else 0
    least = rule.min_weight_fraction_leaf * fit.roots[node.tree].weight + rule.min_hessian
    least = np.ceil(least * power_of_two(-node.weight_exponent))
    least_rows = 1 if rule.has_weights else rule.min_samples_leaf
    totals.min_weight = max(int(min(least, power_of_two(SUM_BITS))), least_rows)
    if rule.n_classes:
        measure_classes(rule, visit)
    if rule.criterion == NEWTON or len(fit.signs):
        measure_values(fit, visit)
