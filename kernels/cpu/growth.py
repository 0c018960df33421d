"""Grow a tree node by node: depth-first, or best-first where its leaves are limited."""

from numba import int64

from gputree.kernels.cpu.atomics import fetch, fetch_add, linger
from gputree.kernels.cpu.crew import (
    IS_OVER,
    Crew,
    Member,
    build_histogram,
    mark_node,
    partition_node,
    search_columns,
    take_piece,
)
from gputree.kernels.cpu.errands import (
    N_AWAY,
    NEWS,
    NO_ERRAND,
    find_errand,
    finish_errand,
    is_under_way,
    offer,
    take_turn,
)
from gputree.kernels.cpu.histogram import lay_planes
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.meshes import has_outgrown
from gputree.kernels.cpu.opening import may_split, open_node, total_node
from gputree.kernels.cpu.partition import make_children
from gputree.kernels.cpu.refine import settle_split
from gputree.kernels.cpu.store import meshes_at, saving, stored_at
from gputree.kernels.cpu.workspace import END_NODE, N_FREE, NEXT_NODE, Scratch, Visit
from gputree.kernels.layout import LEAF, N_LEVELS, N_NODES, N_SLOTS, NO_SLOT, UNSEARCHED, Fit, Table

SERVE = -1  # in place of a node
CLAIMED_NODES = 64  # at a time, so that threads seldom meet at the table's count
_SHALLOW = 3  # a subtree of so few levels is not worth dealing out


@inline
def _take_slot(table: Table, crew: Crew, scratch: Scratch) -> int:
    if scratch.holdings[N_FREE]:
        scratch.holdings[N_FREE] -= 1
        return scratch.free_slots[scratch.holdings[N_FREE]]
    slot = fetch_add(table.counts, N_SLOTS, 1)
    return slot if (slot + 1) * crew.store.size <= len(crew.store.cells) else NO_SLOT


@inline
def _free_slot(scratch: Scratch, slot: int) -> int:
    if slot != NO_SLOT:
        scratch.free_slots[scratch.holdings[N_FREE]] = slot
        scratch.holdings[N_FREE] += 1
    return NO_SLOT


@inline
def _take_pair(table: Table, scratch: Scratch) -> int:
    holdings = scratch.holdings
    if holdings[NEXT_NODE] == holdings[END_NODE]:
        holdings[NEXT_NODE] = fetch_add(table.counts, N_NODES, CLAIMED_NODES)
        holdings[END_NODE] = holdings[NEXT_NODE] + CLAIMED_NODES
        for index in range(holdings[NEXT_NODE], holdings[END_NODE]):
            table.nodes[index].column = LEAF
    holdings[NEXT_NODE] += 2
    return holdings[NEXT_NODE] - 2


@inline
def keep_levels(table: Table, visit: Visit) -> None:
    """Copy any categories of the visited node's split to the table."""
    node = visit.node[0]
    if node.n_levels:
        node.threshold = first = fetch_add(table.counts, N_LEVELS, node.n_levels)
        for i in range(node.n_levels):
            table.levels[first + i] = visit.levels[i]


@helper
def _search(fit: Fit, table: Table, crew: Crew, member: Member, index: int, forgone: int) -> None:
    """Give a node its split and two children, or make it a leaf.

    `forgone` is what a stored histogram would have saved the nodes just above it.
    """
    visit, scratch = crew.visit, member.scratch
    visit.node[0] = table.nodes[index]
    node = visit.node[0]
    is_open, is_stale = open_node(fit, visit)
    if is_open:
        scratch.n_searched[0] += node.n_rows
        is_worth_storing = node.depth + 1 < fit.rule.max_depth or crew.size > 1
        if crew.store.is_rationed:
            is_worth_storing &= forgone >= 2 * node.n_rows * len(fit.bins.binnings)
        if node.slot == NO_SLOT and is_worth_storing and node.n_rows >= 2 * crew.store.min_rows:
            node.slot, is_stale = _take_slot(table, crew, scratch), True
        meshes = meshes_at(crew.store, node.slot)
        if len(meshes) > 0 and not is_stale:
            is_stale = has_outgrown(meshes, scratch.sieve, node.n_rows)
        if is_stale and node.slot != NO_SLOT:
            build_histogram(fit, crew, member, node.slot, NO_SLOT)
        if scratch.cancelled[0]:  # the histogram may be unfinished
            return
        total_node(fit, visit, scratch, stored_at(crew.store, node.slot))
        search_columns(fit, crew, member)
        if visit.cut[0].merit >= 0:
            mark_node(fit, crew, member)
            settle_split(fit, visit, scratch)
    if node.column < 0:
        node.slot = _free_slot(scratch, node.slot)
    else:
        node.first_child = _take_pair(table, scratch)
        make_children(fit, visit, table.nodes[node.first_child :])
    keep_levels(table, visit)
    table.nodes[index] = node


@helper
def _split(fit: Fit, table: Table, crew: Crew, member: Member, index: int, is_last: bool) -> int:
    """Move a node's entries and its histogram to its children. Returns the smaller child."""
    nodes, visit = table.nodes, crew.visit
    visit.node[0] = nodes[index]
    partition_node(fit, crew, member)
    node, slot = nodes[index], nodes[index].slot
    small = node.first_child + (2 * node.n_left > node.n_rows)
    large = nodes[2 * node.first_child + 1 - small]
    is_waste = is_last or (crew.store.is_rationed and saving(fit, crew.store, node) < 0)
    if is_waste or large.n_rows < crew.store.min_rows or not may_split(fit.rule, large):
        slot = _free_slot(member.scratch, slot)
    if slot != NO_SLOT:
        large.slot, nodes[small].slot = slot, _take_slot(table, crew, member.scratch)
        visit.node[0] = nodes[small]
        lay_planes(fit, visit)
        build_histogram(fit, crew, member, nodes[small].slot, slot)
    return small


@inline
def _must_stop(table: Table, member: Member, level_room: int) -> bool:
    return table.counts[N_LEVELS] > level_room or member.scratch.cancelled[0] != 0


@inline
def _grow_depth_first(
    fit: Fit, table: Table, crew: Crew, member: Member, root: int, level_room: int, dealt_rows: int
) -> None:
    stack, forgone, height = member.scratch.waiting, member.scratch.forgone, 1
    stack[0], forgone[0] = root, 0
    while height and not _must_stop(table, member, level_room):
        height -= 1
        index, node = stack[height], table.nodes[stack[height]]
        if node.n_rows <= dealt_rows and node.depth + _SHALLOW < fit.rule.max_depth:
            continue
        _search(fit, table, crew, member, index, forgone[height])
        if node.column >= 0:
            # The smaller child goes first, so the stack and the slots in use stay logarithmic.
            small = _split(fit, table, crew, member, index, False)
            stack[height], stack[height + 1] = 2 * node.first_child + 1 - small, small
            earlier = forgone[height] if node.slot == NO_SLOT else 0
            forgone[height] = max(earlier + saving(fit, crew.store, node), 0)
            forgone[height + 1], height = 0, height + 2


@helper
def _expand(fit: Fit, table: Table, crew: Crew, member: Member, index: int, is_last: bool) -> None:
    _split(fit, table, crew, member, index, is_last)
    for child in range(table.nodes[index].first_child, table.nodes[index].first_child + 2):
        table.nodes[child].column = LEAF
        if not is_last:
            _search(fit, table, crew, member, child, int64(0))


@inline
def _run_errand(fit: Fit, table: Table, crew: Crew, member: Member, level_room: int) -> bool:
    if _must_stop(table, member, level_room):
        return False
    index = find_errand(crew.errands, table.nodes, True)
    if index != NO_ERRAND:
        _expand(fit, table, member.alone, member, index, False)
        finish_errand(crew.errands, index)
    return index != NO_ERRAND


@inline
def _is_left_alone(table: Table, crew: Crew, index: int) -> bool:
    """Whether a node is small, and the others have errands to run."""
    n_idle = crew.size - 1 - fetch(crew.errands.notes, N_AWAY)
    if table.nodes[index].n_rows > crew.errands.most_rows or n_idle > 1:
        return False
    return n_idle == 0 or find_errand(crew.errands, table.nodes, False) != NO_ERRAND


@inline
def _is_called_off(crew: Crew, member: Member) -> bool:
    return fetch(crew.board, IS_OVER) != 0 or member.scratch.cancelled[0] != 0


@inline
def _take_turns(fit: Fit, table: Table, crew: Crew, member: Member, level_room: int) -> bool:
    """Returns whether it came to the end without a stop."""
    errands, last_turn = crew.errands, fit.rule.max_leaves - 2
    for turn in range(last_turn + 1):
        index, is_own = take_turn(errands, table.nodes, last_turn - turn)
        if index == NO_ERRAND:
            break
        if is_own:
            if _must_stop(table, member, level_room):
                return False
            hands = member.alone if _is_left_alone(table, crew, index) else crew
            _expand(fit, table, hands, member, index, turn == last_turn)
        n_tries = 0
        while is_under_way(errands, index):
            if _is_called_off(crew, member):
                return False
            if n_tries or not _run_errand(fit, table, crew, member, level_room):
                n_tries = linger(n_tries)
        offer(errands, table.nodes, table.nodes[index].first_child, 2, turn)
    return True


@inline
def _grow_best_first(
    fit: Fit, table: Table, crew: Crew, member: Member, root: int, level_room: int
) -> None:
    """After a stop, this goes over the nodes that are already grown, and then carries on."""
    nodes, n_tries = table.nodes, 0
    if nodes[root].column == UNSEARCHED and not _must_stop(table, member, level_room):
        _search(fit, table, crew, member, root, int64(0))
    offer(crew.errands, nodes, root, 1, 0)
    is_grown = _take_turns(fit, table, crew, member, level_room)
    while True:
        index, _ = take_turn(crew.errands, nodes, 0)
        if index == NO_ERRAND:
            break
        while is_under_way(crew.errands, index) and not _is_called_off(crew, member):
            n_tries = linger(n_tries)
        if is_grown and not _is_called_off(crew, member):
            first = nodes[index].first_child
            nodes[index].column = nodes[first].column = nodes[first + 1].column = LEAF
            if crew.size == 1:  # only then may more trees follow
                _free_slot(member.scratch, nodes[index].slot)


@inline
def _serve(fit: Fit, table: Table, crew: Crew, member: Member, level_room: int) -> None:
    """Run errands, or else take pieces, until the leader is done."""
    n_tries, heard = 0, -1
    while not _is_called_off(crew, member):
        news = fetch(crew.errands.notes, NEWS)
        if news == heard:
            n_tries = 0 if take_piece(fit, crew, member) else linger(n_tries)
        elif not _run_errand(fit, table, crew, member, level_room):
            heard = news


@kernel
def grow_subtree(
    fit: Fit,
    table: Table,
    crew: Crew,
    member: Member,
    first: int,
    count: int,
    level_room: int,
    dealt_rows: int,
) -> None:
    """Lead the crew through all below `count` nodes from the first, or `SERVE` in it.

    Nodes are left `UNSEARCHED` if they have at most `dealt_rows`, or once the table's lists of
    categories pass `level_room`.
    """
    if first == SERVE:
        _serve(fit, table, crew, member, level_room)
        return
    for root in range(first, first + count):
        if fit.rule.max_leaves:
            _grow_best_first(fit, table, crew, member, root, level_room)
        else:
            _grow_depth_first(fit, table, crew, member, root, level_room, dealt_rows)
