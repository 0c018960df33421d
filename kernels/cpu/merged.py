"""Search nodes whose entries lie elsewhere, from what `pieces.py` has found in each partition."""

import math
from typing import Any

from gputree.kernels.cpu.binning import is_range
from gputree.kernels.cpu.categories import impurity_from, is_better
from gputree.kernels.cpu.columns import key_value, ordered_key
from gputree.kernels.cpu.criteria import NO_GAIN
from gputree.kernels.cpu.draws import draw_column
from gputree.kernels.cpu.entries import choose_scales, moments_from, squared_slopes
from gputree.kernels.cpu.groups import Found, by_rank, scan_in_order, take_found
from gputree.kernels.cpu.growth import keep_levels
from gputree.kernels.cpu.histogram import set_plane
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.opening import may_split, total_node
from gputree.kernels.cpu.partition import make_children
from gputree.kernels.cpu.pieces import N_COUNTS, N_LIMBS, Measures, bounds_at
from gputree.kernels.cpu.ranking import rank_keys
from gputree.kernels.cpu.refine import find_threshold, threshold_between, write_split
from gputree.kernels.cpu.split import bin_groups, search_groups, survey_bins
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import AMOUNT, COUNT, LEAF, N_NODES, NEWTON, WEIGHT, Fit, Table
from gputree.kernels.struct import Bytes, Float64s, Int32s, Int64s, Struct

CLOSED, OPEN, RESCALED = range(3)
UNASKED, WANTED = -1, -2  # in place of an answer's number


class Verdicts(Struct):
    """What follows from `Measures`."""

    states: Bytes  # by node
    moments: Float64s  # by node and class: weight, mean and variance; or `squared_slopes` last


class Inquiry(Struct):
    """Nodes to search, and the raw values that have been fetched for them so far."""

    places: Int32s  # in the table
    cells: Int64s  # a histogram for each
    size: int
    spreads: Float64s  # by node, or empty: see `impurity_from`
    is_waiting: Bytes  # by node, from ones
    answers: Int32s  # by node and column, from `UNASKED`
    windows: Int32s  # for each of those: its first and last bin
    starts: Int64s  # by answer and class
    values: Float64s  # as in `pieces.Listed`
    weights: Int64s
    amounts: Int64s


@kernel
def open_nodes(fit: Fit, measures: Measures, verdicts: Verdicts) -> None:
    """Count each node's rows, and do as `split.open_node` does."""
    width = max(fit.rule.n_classes, 1)
    for i in range(len(measures.nodes)):
        node, heaviest, total, n_rows, n_present = measures.nodes[i], 0.0, 0, 0, 0
        for cell in range(i * width, (i + 1) * width):
            counts = measures.counts[N_COUNTS * cell :]
            n_rows, total, n_present = (
                n_rows + counts[0],
                total + counts[1],
                n_present + (counts[0] > 0),
            )
            heaviest = max(heaviest, bounds_at(measures, cell)[2])
        node.n_rows, (low, high, _) = n_rows, bounds_at(measures, i * width)
        verdicts.states[i] = OPEN * may_split(fit.rule, node)
        if verdicts.states[i] and fit.rule.criterion != NEWTON:
            is_new = choose_scales(fit, node, low, high, heaviest, total)
            is_pure = n_present == 1 if fit.rule.n_classes else low == high
            verdicts.states[i] = CLOSED if is_pure else RESCALED if is_new else OPEN


@kernel
def finish_moments(fit: Fit, measures: Measures, verdicts: Verdicts) -> None:
    """Variances are in each node's own unit."""
    for cell in range(len(measures.counts) // N_LIMBS):
        own, found = measures.counts[N_LIMBS * cell :], verdicts.moments[3 * cell :]
        sums = (own[0], own[1]), (own[2], own[3]), (own[4], own[5])
        exponent = measures.nodes[cell // max(fit.rule.n_classes, 1)].target_exponent
        if fit.rule.criterion == NEWTON:
            found[2] = squared_slopes(fit.rule, sums[0])
        else:
            found[0], found[1], found[2] = moments_from(sums, bounds_at(measures, cell), exponent)


@inline
def _sum_cells(cells: Int64s, start: int, stop: int) -> int:
    total = 0
    for i in range(start, stop):
        total += cells[i]
    return total


@inline
def _lay_planes(fit: Fit, visit: Visit, histogram: Int64s) -> None:
    """As `histogram.lay_planes`. A plane's length is its count, if its words are ones."""
    rule, totals, n_rows, count = fit.rule, visit.totals[0], visit.node[0].n_rows, 0
    for label in range(max(rule.n_classes, 1)):
        cells = histogram[label * len(fit.bins.edges) :]
        weight = _sum_cells(cells, 0, fit.bins.binnings[0].n_bins + 1)
        set_plane(visit.planes[count], 0, weight, WEIGHT, label, 0)
        count += weight > 0
    totals.n_weight_planes = count
    if rule.n_classes == 0:
        set_plane(visit.planes[count], 0, n_rows, AMOUNT, 1, 0)
        count += 1
    if rule.counts_rows:
        set_plane(visit.planes[count], 0, n_rows, COUNT, rule.n_classes or 2, 0)
        count += 1
    totals.n_planes = count


@inline
def _cells(fit: Fit, histogram: Int64s, binning: Any, slot: int) -> Int64s:
    return histogram[slot * len(fit.bins.edges) + binning.offset :]


@helper
def _scan_window(
    fit: Fit, inquiry: Inquiry, visit: Visit, scratch: Scratch, histogram: Int64s, asked: int
) -> tuple[Found, float, float]:
    """The best cut among the raw values of some bins, with its threshold and margin.

    A bin of one value was not fetched. It stands as one entry in each class, with all its words.
    """
    column, totals, rule, n = asked % len(fit.bins.binnings), visit.totals[0], fit.rule, 0
    binning, keys, room = fit.bins.binnings[column], scratch.keys, len(scratch.keys)
    low, high = inquiry.windows[2 * asked], inquiry.windows[2 * asked + 1]
    weights, amounts, counts = (
        scratch.words,
        scratch.words[AMOUNT * room :],
        scratch.words[COUNT * room :],
    )
    for p in range(totals.n_planes):
        scratch.window_planes[p] = visit.planes[p]
        plane, cells = (
            scratch.window_planes[p],
            _cells(fit, histogram, binning, visit.planes[p].slot),
        )
        plane.below, plane.above = (
            _sum_cells(cells, 0, low),
            _sum_cells(cells, high + 1, binning.n_bins),
        )
        plane.start, plane.stop, plane.missing = 0, n, cells[binning.n_bins]
        if plane.word != WEIGHT:
            continue
        plane.start = n
        for code in range(low, high + 1):
            if cells[code] and not is_range(fit.bins, binning, code):
                keys[n], weights[n] = (
                    ordered_key(fit.bins.edges[binning.offset + code]),
                    cells[code],
                )
                amounts[n] = 0 if rule.n_classes else _cells(fit, histogram, binning, 1)[code]
                is_first = rule.counts_rows != 0
                for earlier in range(p):
                    is_first &= (
                        _cells(fit, histogram, binning, visit.planes[earlier].slot)[code] == 0
                    )
                counts[n] = (
                    _cells(fit, histogram, binning, rule.n_classes or 2)[code] if is_first else 0
                )
                n += 1
        listing = inquiry.answers[asked] * max(rule.n_classes, 1) + plane.slot
        for i in range(inquiry.starts[listing], inquiry.starts[listing + 1]):
            keys[n], counts[n] = ordered_key(inquiry.values[i]), 1
            weights[n] = inquiry.weights[i] if len(inquiry.weights) else 1
            amounts[n], n = inquiry.amounts[i] if len(inquiry.amounts) else 0, n + 1
        plane.stop = n
    rank_keys(scratch, n, scratch.ranks)
    for i in range(n):
        scratch.ranks[i] += 1  # group 0 is all that lies below the window
    found = scan_in_order(
        fit, visit, scratch, by_rank(scratch.window_planes, scratch, n + 2), column
    )
    lower, higher, n_right = ordered_key(-math.inf), ordered_key(math.inf), 0
    for i in range(n):
        if scratch.ranks[i] <= found.place:
            lower = max(lower, keys[i])
        else:
            higher, n_right = min(higher, keys[i]), n_right + 1
    threshold, margin = threshold_between(key_value(lower), key_value(higher))
    return found, threshold if n_right else math.inf, margin if n_right else 0.0


@inline
def _has_answer(inquiry: Inquiry, asked: int, low: int, high: int) -> bool:
    if inquiry.answers[asked] == UNASKED:
        inquiry.answers[asked] = WANTED
        inquiry.windows[2 * asked], inquiry.windows[2 * asked + 1] = low, high
    return inquiry.answers[asked] >= 0


@helper
def _search(
    fit: Fit, inquiry: Inquiry, visit: Visit, scratch: Scratch, histogram: Int64s, i: int
) -> bool:
    """Write any split into the visited node. False if it must wait for raw values."""
    node, cut, first, is_ready = visit.node[0], visit.cut[0], i * len(fit.bins.binnings), True
    for turn in range(fit.rule.n_tree_columns):
        if turn >= fit.rule.max_features and (cut.merit >= 0 or not is_ready):
            break
        column = draw_column(fit, node, turn)
        binning, precedence = fit.bins.binnings[column], turn if fit.rule.ties_by_turn else column
        groups, is_occupied, is_raw = (
            bin_groups(fit, visit, scratch, histogram, column, 0, 0),
            True,
            False,
        )
        if not binning.is_categorical:
            is_occupied, is_raw = survey_bins(fit, visit, scratch, groups, binning)
        if is_occupied and groups.size and not is_raw:
            search_groups(fit, visit, scratch, groups, column, precedence, False)
        elif is_raw and _has_answer(inquiry, first + column, 0, binning.n_bins - 1):
            gain = _scan_window(fit, inquiry, visit, scratch, histogram, first + column)[0].gain
            if is_better(gain, precedence, visit):
                cut.merit, cut.column, cut.precedence, cut.n_levels = gain, column, precedence, 0
        elif is_raw:
            is_ready = False
    if cut.merit < 0 or not is_ready:
        return is_ready
    binning, asked = fit.bins.binnings[cut.column], first + cut.column
    is_inside = inquiry.answers[asked] >= 0
    if (
        not (is_inside or binning.is_categorical)
        and cut.is_refined
        and cut.high_bin < binning.n_bins
    ):
        is_inside = is_range(fit.bins, binning, cut.low_bin) or is_range(
            fit.bins, binning, cut.high_bin
        )
    if not is_inside:
        threshold, margin = find_threshold(fit, visit, scratch, fit.entries.marks[0:0])
    elif _has_answer(inquiry, asked, cut.low_bin, cut.high_bin):
        found, threshold, margin = _scan_window(fit, inquiry, visit, scratch, histogram, asked)
        take_found(found, cut)
    else:
        return False
    write_split(fit, visit, threshold, margin)
    return True


@inline
def _describe_sides(fit: Fit, visit: Visit, histogram: Int64s) -> None:
    """Set `saw_missing`, and an estimate of `n_left`, from which the smaller child is picked."""
    node, totals = visit.node[0], visit.totals[0]
    binning, missing = fit.bins.binnings[node.column], 0
    for p in range(0 if binning.is_categorical else totals.n_weight_planes):
        missing |= _cells(fit, histogram, binning, visit.planes[p].slot)[binning.n_bins]
    node.saw_missing, count = missing > 0, node.n_rows * (visit.cut[0].left_weight / totals.weight)
    if fit.rule.counts_rows and not binning.is_categorical:  # hessians say little of rows
        counts = _cells(fit, histogram, binning, fit.rule.n_classes or 2)
        count = counts[binning.n_bins] * node.missing_left
        for code in range(binning.n_bins):
            count += counts[code] * (fit.bins.edges[binning.offset + code] <= node.threshold)
    node.n_left = int(count)


@kernel
def search_merged(fit: Fit, table: Table, inquiry: Inquiry, visit: Visit, scratch: Scratch) -> None:
    """Give each waiting node its split and children, or make it a leaf, or say what it wants."""
    for i in range(len(inquiry.places)):
        if not inquiry.is_waiting[i]:
            continue
        visit.node[0] = table.nodes[inquiry.places[i]]
        node, histogram = visit.node[0], inquiry.cells[i * inquiry.size : (i + 1) * inquiry.size]
        node.column, visit.cut[0].merit = LEAF, NO_GAIN
        _lay_planes(fit, visit, histogram)
        total_node(fit, visit, scratch, (histogram, histogram[0:0]))
        if len(inquiry.spreads):
            visit.totals[0].impurity = impurity_from(fit, visit, inquiry.spreads[i])
        if not _search(fit, inquiry, visit, scratch, histogram, i):
            continue
        if node.column >= 0:
            _describe_sides(fit, visit, histogram)
            node.first_child = table.counts[N_NODES]
            table.counts[N_NODES] += 2
            make_children(fit, visit, table.nodes[node.first_child :])
        keep_levels(table, visit)
        table.nodes[inquiry.places[i]], inquiry.is_waiting[i] = node, 0
