"""Find the tests that best mimic a node's own (Breiman et al. 1984, section 5.3).

They are the best splits by misclassification in a second fit, whose classes are the two branches.
"""

import math
from typing import Any

from gputree.kernels.cpu.choice import Choosing, best_turn, score_columns, write_test
from gputree.kernels.cpu.criteria import NO_GAIN
from gputree.kernels.cpu.dealing import mark_branches
from gputree.kernels.cpu.jit import inline, kernel
from gputree.kernels.cpu.method import Desk, Method
from gputree.kernels.cpu.opening import open_node
from gputree.kernels.cpu.workspace import Scratch
from gputree.kernels.layout import NO_SLOT, Entries, Fit, Forks
from gputree.kernels.struct import Float64s, Struct

MOST_SURROGATES = 5
_LEAD = 1 + 2.0**-36  # over the majority


class Mimicry(Struct):
    """The second fit, whose entries are filled in here, node by node."""

    fit: Fit
    method: Method
    source: Entries
    discounts: Float64s  # by class, or empty: they take priors and costs out of the weights


@inline
def _sort_by_branch(mimicry: Mimicry, forks: Forks, fork: Any, node: Any, scratch: Scratch) -> int:
    """Returns how many of the node's entries have a branch."""
    source, entries, factors = mimicry.source, mimicry.fit.entries, mimicry.discounts
    rows, branches, left = source.rows[node.start :], scratch.codes[0 : node.n_rows], node.start
    mark_branches(forks, fork, mimicry.fit.bins, scratch.level_groups, rows, branches)
    right = left
    for i in range(len(branches)):
        right += branches[i] == 0
    for i in range(len(branches)):
        if branches[i] < 0:
            continue
        place = left + (right - left) * branches[i]
        left, right = left + 1 - branches[i], right + branches[i]
        entries.rows[place], entries.labels[rows[i]] = rows[i], branches[i]
        if len(entries.weights):
            weight = source.weights[node.start + i] if len(source.weights) else 1.0
            entries.weights[place] = weight * (
                factors[source.labels[rows[i]]] if len(factors) else 1
            )
    return right - node.start


@kernel
def find_surrogates(
    mimicry: Mimicry, choosing: Choosing, desk: Desk, start: int, stop: int
) -> None:
    """Add to the tests of nodes `start` to `stop` those that do better than the majority."""
    fit, method, forks, visit = mimicry.fit, mimicry.method, choosing.forks, desk.visit
    nothing = choosing.cells[0:0]
    for i in range(start, stop):
        fork = forks.nodes[i]
        if not fork.n_children:
            continue
        visit.node[0] = choosing.nodes[i]
        node, own = visit.node[0], forks.tests[fork.first_test]
        node.n_rows = _sort_by_branch(mimicry, forks, fork, node, desk.scratch)
        node.depth, node.slot = 0, NO_SLOT
        if not open_node(fit, visit)[0]:
            continue
        is_linear = own.count > 0 and not math.isnan(own.threshold)
        n_turns = score_columns(fit, method, desk, nothing, -1 if is_linear else own.column)
        firsts, seconds = desk.plane_totals[0], desk.plane_totals[1]
        fork.fallback, majority = seconds > firsts, max(firsts, seconds) / (firsts + seconds)
        while fork.n_tests <= MOST_SURROGATES and not desk.scratch.cancelled[0]:
            turn = best_turn(fit, method, desk, n_turns)
            if turn < 0 or desk.gains[turn] <= majority * _LEAD:
                break
            test, desk.gains[turn] = forks.tests[fork.first_test + fork.n_tests], NO_GAIN
            write_test(fit, method, desk, nothing, turn, forks, test)
            cut = visit.cut[0]
            test.is_reversed = not test.count and 2 * cut.left_amount > cut.left_weight
            test.agreement = min((cut.gain + visit.totals[0].base) / (firsts + seconds), 1.0)
            test.adjusted = (test.agreement - majority) / (1 - majority)
            test.credit, fork.n_tests = test.adjusted * own.credit, fork.n_tests + 1
