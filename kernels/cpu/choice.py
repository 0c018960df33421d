"""Score each column of a frontier's node, choose among them, and write down the tests."""

import math
from typing import Any

from numba import int64

from gputree.kernels.cpu.binning import is_range
from gputree.kernels.cpu.categories import chance_gain, code_levels, list_levels
from gputree.kernels.cpu.columns import power_of_two
from gputree.kernels.cpu.criteria import NO_GAIN, measure_classes
from gputree.kernels.cpu.entries import rescale
from gputree.kernels.cpu.groups import Groups, plane_sums
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.method import Desk, Method
from gputree.kernels.cpu.multiway import bits_of, entropy_of_two, score_multiway
from gputree.kernels.cpu.opening import open_node, total_node
from gputree.kernels.cpu.refine import find_threshold, mark_entries, needs_marks, rescaled_gain
from gputree.kernels.cpu.split import (
    arrange_groups,
    bin_groups,
    count_ranked,
    draw_block,
    search_groups,
)
from gputree.kernels.layout import (
    CHANCE_LEVELS,
    MISCLASSIFICATION,
    NO_SLOT,
    SUM_BITS,
    WEIGHT,
    Fit,
    Forks,
    Nodes,
)
from gputree.kernels.struct import Int64s, Struct

_MOST_SIDE_CASES = 25  # however heavy the node
_CASE_SLACK = 1 - 2.0**-24  # fractions that add up to a limit reach it


class Choosing(Struct):
    """Nodes to split, each with its fork. A fork's tests have room for their items."""

    nodes: Nodes
    forks: Forks
    cells: Int64s  # the stored histograms
    size: int


@inline
def keep_totals(fit: Fit, desk: Desk, histogram: Int64s) -> None:
    """Total an open node, for `restore_totals`."""
    visit = desk.visit
    total_node(fit, visit, desk.scratch, (histogram, histogram[0:0]))
    desk.whole[0], desk.scratch.has_words[0] = visit.totals[0], 0
    for p in range(visit.totals[0].n_planes):
        desk.plane_totals[p] = visit.planes[p].total


@inline
def restore_totals(desk: Desk) -> None:
    """Those of all the node's entries."""
    desk.visit.totals[0] = desk.whole[0]
    for p in range(desk.whole[0].n_planes):
        desk.visit.planes[p].total = desk.plane_totals[p]


@inline
def set_missing_aside(fit: Fit, desk: Desk, groups: Groups, column: int) -> None:
    """Take the entries that lack the column out of the totals."""
    visit, scratch, totals = desk.visit, desk.scratch, desk.visit.totals[0]
    missing_code = fit.bins.binnings[column].n_bins
    for p in range(totals.n_planes):
        plane, missing = visit.planes[p], 0
        words = scratch.words[plane.word * len(scratch.keys) :]
        for i in range(plane.start, plane.start if groups.stride else plane.stop):
            missing += words[i] * (scratch.codes[i] == missing_code)
        missing += plane_sums(groups, p, scratch)[groups.size] if groups.stride else 0
        plane.total -= missing
        totals.weight -= missing * (plane.word == WEIGHT)
    if totals.weight < desk.whole[0].weight:
        totals.n_rows = int(totals.n_rows * (totals.weight / desk.whole[0].weight) + 0.5)
        if fit.rule.counts_rows:
            totals.n_rows = visit.planes[totals.n_planes - 1].total
        if fit.rule.n_classes and totals.weight:
            measure_classes(fit.rule, visit)


@inline
def _count_thresholds(
    fit: Fit, method: Method, desk: Desk, groups: Groups, column: int, is_raw: bool
) -> float:
    """How many the last scan allowed. Where bins hold several values, it is an estimate."""
    left, totals, count = desk.scratch.left_weight, desk.visit.totals[0], 0
    low, high, previous = totals.min_weight, totals.weight - totals.min_weight, 0
    for p in range(0 if fit.rule.skips_missing else totals.n_weight_planes):
        previous += plane_sums(groups, p, desk.scratch)[groups.size]  # it had these on the left
    for i in range(groups.size):
        count += (left[i] > previous) & (left[i] >= low) & (left[i] <= high)
        previous = left[i]
    if is_raw or method.values_per_bin[column] == 1:
        return float(max(count, 1))
    return max(min(count * method.values_per_bin[column], totals.n_rows - 1), 1)


@inline
def _count_gaps(fit: Fit, desk: Desk, groups: Groups, column: int, is_raw: bool) -> float:
    """How many gaps as wide as the cut's would span the node's values, or inf if unknown."""
    scratch, cut, binning = desk.scratch, desk.visit.cut[0], fit.bins.binnings[column]
    if is_range(fit.bins, binning, cut.high_bin) or cut.high_bin == binning.n_bins:
        return math.inf
    low, high, previous = int64(cut.low_bin), int64(cut.high_bin), 0
    n_ranked = count_ranked(desk.visit, groups, is_raw)
    for i in range(n_ranked or groups.size):
        code = scratch.codes[i] if n_ranked else i
        if code < binning.n_bins if n_ranked else scratch.left_weight[i] > previous:
            low, high = min(low, code), max(high, code)
        previous = scratch.left_weight[i]
    edges = fit.bins.edges[binning.offset :]
    count = (edges[high] - edges[low]) / (edges[cut.high_bin] - edges[cut.low_bin])
    return math.inf if math.isnan(count) else count


@inline
def _score_agreement(fit: Fit, desk: Desk, groups: Groups, column: int, n_levels: int) -> float:
    """Each category goes the way of most of its weight or, at a tie, of most of the node's."""
    scratch, totals, agreeing = desk.scratch, desk.visit.totals[0], 0
    firsts, usual = plane_sums(groups, 0, scratch), desk.plane_totals[1] > desk.plane_totals[0]
    for level in range(n_levels):
        first = firsts[scratch.level_groups[level]]
        second = scratch.level_weights[level] - first
        scratch.level_ranks[level] = usual if first == second else second > first
        agreeing += max(first, second)
    desk.visit.cut[0].gain = gain = agreeing - totals.base
    if fit.bins.binnings[column].n_bins > CHANCE_LEVELS:
        freedom = (n_levels - 1) / max(totals.n_rows - 1, 1)
        gain -= chance_gain(MISCLASSIFICATION, totals.impurity, totals.weight, freedom)
    return gain if gain > 0 else NO_GAIN


@helper
def _score_column(
    fit: Fit, method: Method, desk: Desk, bins: Groups, column: int
) -> tuple[float, float, Groups, int]:
    """The gain, the split information the groups and the number of levels."""
    visit, scratch, cut = desk.visit, desk.scratch, desk.visit.cut[0]
    restore_totals(desk)
    cut.merit, cut.column = NO_GAIN, column
    totals, is_listed = visit.totals[0], fit.bins.binnings[column].is_categorical
    groups, is_raw = arrange_groups(fit, visit, scratch, bins, column)
    if groups.size and fit.rule.skips_missing:
        set_missing_aside(fit, desk, groups, column)
    if not (groups.size and totals.weight):
        return NO_GAIN, 0.0, groups, 0
    case = method.case * power_of_two(-visit.node[0].weight_exponent) * _CASE_SLACK
    n_levels = list_levels(fit, visit, scratch, groups) if is_listed else 0
    if is_listed and (method.is_multiway or method.finds_surrogates):
        if method.is_multiway:
            gain, info = score_multiway(fit, method, desk, groups, column, n_levels, case)
            cut.gain = gain
        else:
            gain, info = _score_agreement(fit, desk, groups, column, n_levels), 0.0
        return gain, info, groups, n_levels

    side = min(method.side_share * totals.weight, _MOST_SIDE_CASES * case) * _CASE_SLACK
    least = min(max(method.min_cases * case, side), power_of_two(SUM_BITS))
    totals.min_weight = max(totals.min_weight, int64(math.ceil(least)))
    search_groups(fit, visit, scratch, groups, column, 0, is_raw)
    if cut.merit < 0:
        return NO_GAIN, 0.0, groups, 0
    gain, info = cut.merit, 0.0
    if method.charges:
        count = 1.0 if is_listed else _count_thresholds(fit, method, desk, groups, column, is_raw)
        if method.spares_gaps and not is_listed:
            count = min(count, _count_gaps(fit, desk, groups, column, is_raw))
        gain -= (bits_of(count) + max(n_levels - 2, 0)) * case
        gain = gain if gain > 0 else NO_GAIN
    if method.by_ratio and gain >= 0:
        info = entropy_of_two(float(cut.left_weight), float(totals.weight - cut.left_weight))
        if totals.weight < desk.whole[0].weight:
            unknown = desk.whole[0].weight - totals.weight
            info += entropy_of_two(float(totals.weight), float(unknown))
    return gain, info, groups, n_levels


@helper
def score_columns(fit: Fit, method: Method, desk: Desk, histogram: Int64s, barred: int) -> int:
    """Total an open node, score the columns that it draws, and return how many those are."""
    visit, scratch, rule = desk.visit, desk.scratch, fit.rule
    keep_totals(fit, desk, histogram)
    first, has_any = 0, False
    while first < (rule.max_features if has_any else rule.n_tree_columns):
        stop = max(first + 1, rule.max_features)
        count, stride = draw_block(fit, visit, scratch, first, stop, len(histogram) > 0)
        for turn in range(count):
            column, place, gain, info = scratch.drawn[turn], scratch.places[turn], NO_GAIN, 0.0
            if method.prices[column] < math.inf and column != barred and not scratch.cancelled[0]:
                bins = bin_groups(fit, visit, scratch, histogram, column, place, stride)
                gain, info, _, _ = _score_column(fit, method, desk, bins, column)
            if gain >= 0:
                gain += visit.totals[0].base if method.finds_surrogates else 0.0
                gain, has_any = gain / desk.whole[0].weight / method.prices[column], True
            desk.columns[first + turn], desk.gains[first + turn] = column, gain
            desk.split_infos[first + turn] = info / desk.whole[0].weight
        first += count
    return first


@helper
def best_turn(fit: Fit, method: Method, desk: Desk, n_turns: int) -> int:
    """The turn of the column that wins, or -1."""
    total, count = 0.0, 0
    for turn in range(n_turns if method.by_ratio else 0):
        if desk.gains[turn] >= 0 and method.is_averaged[desk.columns[turn]]:
            total, count = total + desk.gains[turn], count + 1
    case = method.case * power_of_two(-desk.visit.node[0].weight_exponent) / desk.whole[0].weight
    floor = max(total / max(count, 1) - method.average_slack, 0.0)
    floor += method.naming_share * (bits_of(float(max(count, 1))) * case - floor)
    best, best_score, slack = -1, method.least_score, method.tie_slack
    for turn in range(n_turns):
        score = desk.gains[turn]
        if score < floor or (method.by_ratio and not count):
            continue
        score = score / desk.split_infos[turn] if method.by_ratio else score
        is_earlier = not fit.rule.ties_by_turn and desk.columns[turn] < desk.columns[max(best, 0)]
        if score > best_score + slack * (best >= 0) or (score == best_score and is_earlier):
            best, best_score = turn, score
    return best


@helper
def write_test(
    fit: Fit, method: Method, desk: Desk, histogram: Int64s, turn: int, forks: Forks, test: Any
) -> tuple[int, int]:
    """Score a turn's column again, and write its test. Returns the branches, and the fallback."""
    visit, scratch, cut = desk.visit, desk.scratch, desk.visit.cut[0]
    node, column = visit.node[0], desk.columns[turn]
    binning = fit.bins.binnings[column]
    stride = draw_block(fit, visit, scratch, turn, turn + 1, len(histogram) > 0)[1]
    bins = bin_groups(fit, visit, scratch, histogram, column, scratch.places[0], stride)
    _, _, groups, n_levels = _score_column(fit, method, desk, bins, column)
    if n_levels:
        code_levels(visit, scratch, groups, n_levels)
    is_binary, n_branches = not (method.is_multiway or method.finds_surrogates), 2
    test.column, test.threshold, test.count = column, math.nan, 0
    for level in range(n_levels):
        code, item = scratch.keys[level], test.first + test.count
        if code < binning.n_bins:
            branch = visit.level_marks[code] if is_binary else scratch.level_ranks[level]
            forks.values[item], forks.places[item] = fit.bins.edges[binning.offset + code], branch
            test.count, n_branches = test.count + 1, max(n_branches, branch + 1)
    if not binning.is_categorical:
        if needs_marks(fit, cut):
            mark_entries(fit, visit, scratch, 0, node.n_rows)
        marks = fit.entries.marks[node.start : node.start + node.n_rows]
        test.threshold, test.margin = find_threshold(fit, visit, scratch, marks)
        scratch.has_words[0] = 0
    test.credit = rescaled_gain(fit, node, cut.gain, fit.rule.target_exponent)
    return n_branches, int64(not cut.missing_left)


@helper
def choose_test(fit: Fit, method: Method, choosing: Choosing, desk: Desk, i: int) -> int:
    """Give a node its first test. Returns how many columns it drew, or 0 if none will do."""
    visit, forks, fork = desk.visit, choosing.forks, choosing.forks.nodes[i]
    visit.node[0] = choosing.nodes[i]
    node = visit.node[0]
    is_open, is_rescaled = open_node(fit, visit)
    node.slot = NO_SLOT if is_rescaled and node.depth else node.slot
    choosing.nodes[i] = node
    if not is_open:
        return 0
    histogram = choosing.cells[max(node.slot, 0) * choosing.size : (node.slot + 1) * choosing.size]
    n_turns = score_columns(fit, method, desk, histogram, -1)
    turn = best_turn(fit, method, desk, n_turns)
    if turn < 0 or desk.scratch.cancelled[0]:
        return 0
    test, fork.n_tests, fork.share = forks.tests[fork.first_test], 1, desk.gains[turn]
    fork.n_children, fork.fallback = write_test(fit, method, desk, histogram, turn, forks, test)
    return n_turns


@kernel
def choose_tests(
    fit: Fit, method: Method, choosing: Choosing, desk: Desk, start: int, stop: int
) -> None:
    """For nodes `start` to `stop`. A fork's `share` is left as the gain for each unit of weight."""
    for i in range(start, stop):
        choose_test(fit, method, choosing, desk, i)


@kernel
def scale_nodes(fit: Fit, choosing: Choosing) -> None:
    """Give the nodes of depth 0 their scales, which their histograms will need."""
    for i in range(len(choosing.nodes)):
        if choosing.nodes[i].depth == 0:
            rescale(fit, choosing.nodes[i])
