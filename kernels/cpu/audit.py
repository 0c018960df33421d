"""Keep what the search of one node would throw away: every column's test, and every cut's gain."""

from gputree.kernels.cpu.binning import gather_codes
from gputree.kernels.cpu.choice import (
    Choosing,
    best_turn,
    keep_totals,
    score_columns,
    set_missing_aside,
    write_test,
)
from gputree.kernels.cpu.columns import ordered_key, read_value
from gputree.kernels.cpu.criteria import gains_from
from gputree.kernels.cpu.groups import add_planes, by_rank, fill_all_words
from gputree.kernels.cpu.jit import kernel
from gputree.kernels.cpu.lanes import LANES, load, store, where
from gputree.kernels.cpu.method import Desk, Method
from gputree.kernels.cpu.opening import open_node
from gputree.kernels.cpu.ranking import rank_keys
from gputree.kernels.cpu.refine import midpoint, rescaled_gain
from gputree.kernels.layout import Fit, Nodes
from gputree.kernels.struct import Float64s, Struct


@kernel
def audit_columns(fit: Fit, method: Method, choosing: Choosing, desk: Desk) -> int:
    """Give each column's fork its best test, and as its `share` the score that it competes with.

    Returns the column that wins, or -1.
    """
    visit, forks, histogram = desk.visit, choosing.forks, choosing.cells
    visit.node[0] = choosing.nodes[0]
    if not open_node(fit, visit)[0]:
        return -1
    n_turns = score_columns(fit, method, desk, histogram, -1)
    for turn in range(n_turns):
        fork, gain = forks.nodes[desk.columns[turn]], desk.gains[turn]
        if gain < 0 or desk.scratch.cancelled[0]:
            continue
        test, fork.n_tests = forks.tests[fork.first_test], 1
        fork.n_children, fork.fallback = write_test(fit, method, desk, histogram, turn, forks, test)
        whole = gain * desk.whole[0].weight
        fork.share = rescaled_gain(fit, visit.node[0], whole, fit.rule.target_exponent)
        if method.by_ratio:
            fork.share = gain / desk.split_infos[turn]
    best = best_turn(fit, method, desk, n_turns)
    return desk.columns[best] if best >= 0 else -1


class Curve(Struct):
    """One column of one node."""

    nodes: Nodes
    column: int
    values: Float64s  # those present, in rising order; each becomes the threshold above it
    gains: Float64s  # from zeros: of the cuts at those


@kernel
def audit_cuts(fit: Fit, desk: Desk, curve: Curve) -> None:
    """Fill `gains`, as a test's `credit`. Missing values take the side that gains more."""
    visit, scratch, gains = desk.visit, desk.scratch, curve.gains
    for i in range(len(curve.values) - 1):
        curve.values[i] = midpoint(curve.values[i], curve.values[i + 1])
    visit.node[0] = curve.nodes[0]
    if not open_node(fit, visit)[0]:
        return
    keep_totals(fit, desk, scratch.sums[0:0])
    node, count = visit.node[0], len(curve.values)
    rows = fit.entries.rows[node.start :]
    fill_all_words(fit, visit, scratch)
    gather_codes(fit.bins, curve.column, rows, scratch.codes[0 : node.n_rows])
    for i in range(node.n_rows):
        scratch.keys[i] = ordered_key(read_value(fit.bins.columns[curve.column], rows[i]))
    rank_keys(scratch, node.n_rows, scratch.ranks)
    groups = by_rank(visit.planes, scratch, count)
    if count and fit.rule.skips_missing:
        set_missing_aside(fit, desk, groups, curve.column)
    for side in range((2 - fit.rule.skips_missing) * (count > 0)):
        add_planes(fit, visit, scratch, groups, side)
        for i in range(0, count, LANES):
            found, best = gains_from(fit, visit, scratch, i), load(gains, i)
            store(gains, i, where(found > best, found, best))
    for i in range(count):
        gains[i] = rescaled_gain(fit, node, gains[i], fit.rule.target_exponent)
