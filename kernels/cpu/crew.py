"""Let several threads work on one node.

One thread leads: it grows the tree, and posts each long step as a number of pieces. The others
take pieces as they come, and so does the leader, which therefore never waits for an absent thread.
"""

from gputree.kernels.cpu.atomics import fetch, fetch_add, linger, lock, swap_if, unlock
from gputree.kernels.cpu.bundles import spread_bundles
from gputree.kernels.cpu.categories import is_better
from gputree.kernels.cpu.criteria import NO_GAIN
from gputree.kernels.cpu.errands import Errands
from gputree.kernels.cpu.histogram import add_cells, add_to_block, clear, stored_planes
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.meshes import choose_frame, frame_of, keep_frame, store_meshes
from gputree.kernels.cpu.partition import partition_entries
from gputree.kernels.cpu.refine import count_marks, mark_entries
from gputree.kernels.cpu.split import search_turns
from gputree.kernels.cpu.store import Store, histogram_at, meshes_at, stored_at
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, Scratch, Visit
from gputree.kernels.layout import NO_SLOT, Bins, Fit
from gputree.kernels.struct import Int64s, Struct

_SUM, _SEARCH, _MARK, _PARTITION = range(4)

# Places on the board. Words that are polled have a cache line each.
_UNTAKEN, _DONE, _LOCK, IS_OVER = range(0, 32, 8)
_STEP, _N_PIECES, _N_SHARES, _IS_MERGED, _OWN, _PARENT, _FIRST_COUNT = range(32, 39)
_MOST_MOVES = 256  # pieces of a partition
BOARD_WORDS = _FIRST_COUNT + _MOST_MOVES + 1

_MOST_PIECE_UPDATES = 1 << 26  # short enough for Ctrl-C
# What other work costs, in the time that it takes to sum one value.
_ROW_COST, _MOVE_COST, _CELL_COST, _RANK_COST = 6, 4, 16, 48


class Crew(Struct):
    """The threads that work on one node at a time."""

    size: int
    least_values: int  # summing so many is worth handing over
    board: Int64s  # zeros
    visit: Visit
    store: Store
    errands: Errands


class Member(Struct):
    """One thread of a crew."""

    scratch: Scratch
    visit: Visit  # the crew's, but with a cut of its own
    alone: Crew  # in which it works by itself


@inline
def _cut(count: int, piece: int, n_pieces: int) -> tuple[int, int]:
    return count * piece // n_pieces, count * (piece + 1) // n_pieces


@inline
def _add_block(bins: Bins, block: tuple[int, int], cells: Int64s, sign: int, sums: Int64s) -> None:
    """Add some planes to others in one block of columns or, with a sign of 0, clear those."""
    (first, last), binnings = block, bins.binnings
    start = binnings[first].offset
    stop = binnings[last].offset if last < len(binnings) else len(bins.edges)
    for base in range(0, len(sums), len(bins.edges)):
        if sign:
            add_cells(cells[base + start : base + stop], sign, sums[base + start :])
        else:
            clear(sums[base + start : base + stop])


@inline
def _is_bundled(crew: Crew) -> bool:
    bundles = crew.store.bundles
    return len(bundles.offsets) > 0 and crew.visit.node[0].n_rows >= bundles.least_rows


@inline
def _summed_bins(fit: Fit, crew: Crew) -> Bins:
    return crew.store.bundles.bins if _is_bundled(crew) else fit.bins


@inline
def _sum_piece(fit: Fit, crew: Crew, scratch: Scratch, piece: int) -> None:
    """One share of the entries, in one block of columns or bundles."""
    board, visit, store, bins = crew.board, crew.visit, crew.store, _summed_bins(fit, crew)
    n_shares, is_merged, is_own = board[_N_SHARES], board[_IS_MERGED], board[_OWN] != NO_SLOT
    start, stop = _cut(visit.node[0].n_rows, piece % n_shares, n_shares)
    block = _cut(len(bins.binnings), piece // n_shares, board[_N_PIECES] // n_shares)
    (first, last), size = block, len(bins.edges)
    for p in range(visit.totals[0].n_planes):
        scratch.window_planes[0] = visit.planes[p]
        plane = scratch.window_planes[0]
        plane.start, plane.stop = max(plane.start, start), min(plane.stop, stop)
        if plane.start >= plane.stop or not plane.n_built:
            continue
        whole = stored_planes(fit, histogram_at(store, board[_OWN if is_own else _PARENT]), plane)
        cells = scratch.partial[0 : plane.n_built * size] if is_merged else whole
        if is_own or is_merged:
            _add_block(bins, block, cells, 0, cells)
        sign = 1 if is_own else -1
        add_to_block(fit, bins, visit.node[0], plane, sign, scratch, first, last, cells)
        if is_merged:
            lock(board, _LOCK)
            for word in range(plane.n_built if _is_bundled(crew) else 0):
                sums = whole[word * len(fit.bins.edges) :]
                spread_bundles(store.bundles, first, last, cells[word * size :], sums)
            if not _is_bundled(crew):
                _add_block(bins, block, cells, 1, whole)
            unlock(board, _LOCK)
        elif is_own and board[_PARENT] != NO_SLOT:
            parent = stored_planes(fit, histogram_at(store, board[_PARENT]), plane)
            _add_block(bins, block, cells, -1, parent)


@inline
def _search_piece(fit: Fit, crew: Crew, member: Member, piece: int, n_pieces: int) -> None:
    """Some of the turns or, in stored sums, the columns that this piece has summed."""
    own, shared, n_columns = member.visit, crew.visit, len(fit.bins.binnings)
    own.cut[0].merit, slot = NO_GAIN, own.node[0].slot
    stored = stored_at(crew.store, slot)
    turns, columns = _cut(fit.rule.max_features, piece, n_pieces), (0, n_columns)
    if slot != NO_SLOT:
        turns, columns = (0, fit.rule.max_features), _cut(n_columns, piece, n_pieces)
    search_turns(fit, own, member.scratch, stored, turns, columns)
    lock(crew.board, _LOCK)
    if is_better(own.cut[0].merit, own.cut[0].precedence, shared):
        shared.cut[0] = own.cut[0]
        binning = fit.bins.binnings[own.cut[0].column]
        for code in range(binning.n_bins + 1 if binning.is_categorical else 0):
            shared.level_marks[code] = own.level_marks[code]
        for i in range(own.cut[0].n_levels):
            shared.levels[i] = own.levels[i]
    unlock(crew.board, _LOCK)


@helper
def _do_piece(fit: Fit, crew: Crew, member: Member, piece: int) -> None:
    step, n_pieces, node = crew.board[_STEP], crew.board[_N_PIECES], crew.visit.node[0]
    start, stop = _cut(node.n_rows, piece, n_pieces)
    if step == _SUM and crew.store.is_meshed:
        own, parent = (
            meshes_at(crew.store, crew.board[_OWN]),
            meshes_at(crew.store, crew.board[_PARENT]),
        )
        first, last = _cut(len(fit.bins.binnings), piece, n_pieces)
        store_meshes(fit, crew.visit, member.scratch, own, parent, first, last)
    elif step == _SUM and not member.scratch.cancelled[0]:
        _sum_piece(fit, crew, member.scratch, piece)
    elif step == _SEARCH:
        _search_piece(fit, crew, member, piece, n_pieces)
    elif step == _MARK:
        mark_entries(fit, crew.visit, member.scratch, start, stop)
    elif step == _PARTITION:
        counts = crew.board[_FIRST_COUNT + piece :]
        partition_entries(fit.entries, node, start, stop, counts[0], counts[1] - counts[0])


@inline
def take_piece(fit: Fit, crew: Crew, member: Member) -> bool:
    """Do one, if any is posted."""
    untaken = fetch(crew.board, _UNTAKEN)
    if untaken == 0 or not swap_if(crew.board, _UNTAKEN, untaken, untaken - 1):
        return False
    _do_piece(fit, crew, member, crew.board[_N_PIECES] - untaken)
    fetch_add(crew.board, _DONE, 1)
    return True


@helper
def _run(fit: Fit, crew: Crew, member: Member, step: int, n_pieces: int) -> None:
    board = crew.board
    board[_STEP], board[_N_PIECES] = step, n_pieces
    if n_pieces == 1 or crew.size == 1:
        for piece in range(n_pieces):
            _do_piece(fit, crew, member, piece)
        return
    board[_DONE] = n_tries = 0
    fetch_add(board, _UNTAKEN, n_pieces)
    while fetch(board, _DONE) < n_pieces:
        n_tries = 0 if take_piece(fit, crew, member) else linger(n_tries)


@inline
def _count_pieces(crew: Crew, n_values: int) -> int:
    """One for each thread, or a few where they are long, so that a slow thread takes fewer."""
    wanted = n_values // crew.least_values
    if wanted < 2 or crew.size == 1:
        return 1
    return min(wanted, crew.size * min(1 + wanted // (32 * crew.size), 4), _MOST_MOVES)


@inline
def _count_strips(fit: Fit, crew: Crew) -> int:
    """Threads among which a stored histogram's columns are divided."""
    worth = _CELL_COST * crew.store.size // crew.least_values
    return max(min(crew.size, len(fit.bins.binnings), worth), 1)


@inline
def _count_searchers(fit: Fit, crew: Crew) -> int:
    """Threads among which the columns of a node without a histogram are divided."""
    worth = _RANK_COST * crew.visit.node[0].n_rows * fit.rule.max_features // crew.least_values
    return min(fit.rule.max_features, crew.size, worth)


@inline
def _build_meshes(fit: Fit, crew: Crew, member: Member, own: int, parent: int) -> None:
    if parent == NO_SLOT:
        member.scratch.has_words[0] = 0
        keep_frame(meshes_at(crew.store, own), choose_frame(fit, crew.visit, member.scratch))
    elif own != NO_SLOT:
        keep_frame(meshes_at(crew.store, own), frame_of(meshes_at(crew.store, parent)))
    _run(fit, crew, member, _SUM, max(_count_searchers(fit, crew), _count_strips(fit, crew)))


@helper
def build_histogram(fit: Fit, crew: Crew, member: Member, own: int, parent: int) -> None:
    """Build the visited node's histogram in one slot and take it out of another, where given."""
    crew.board[_OWN], crew.board[_PARENT] = own, parent
    if crew.store.is_meshed:
        _build_meshes(fit, crew, member, own, parent)
        return
    visit, n_columns = crew.visit, len(_summed_bins(fit, crew).binnings)
    n_rows, n_blocks = visit.node[0].n_rows, -(-n_columns // BLOCK_COLUMNS)
    n_shares = 1 + n_rows * min(n_columns, BLOCK_COLUMNS) // _MOST_PIECE_UPDATES
    # Merging shares of the rows sends every cell between cores. A strip stays in its thread's
    # cache from one node to the next, but each thread then fetches every row.
    has_fixed_blocks = _is_bundled(crew) or len(member.scratch.lists.starts) > 0
    n_strips = 1 if has_fixed_blocks else _count_strips(fit, crew)
    if n_strips > 1 and 2 * n_rows < crew.store.size:
        n_blocks = min(-(-n_blocks // n_strips) * n_strips, n_columns)
    elif n_blocks < 2 * crew.size:
        n_shares = max(n_shares, _count_pieces(crew, n_rows * (n_columns + _ROW_COST)))
    crew.board[_N_SHARES] = n_shares
    is_merged = crew.board[_IS_MERGED] = n_shares > 1 or _is_bundled(crew)
    n_merged = visit.totals[0].n_planes if is_merged and own != NO_SLOT else 0
    for p in range(n_merged):
        clear(stored_planes(fit, histogram_at(crew.store, own), visit.planes[p]))
    _run(fit, crew, member, _SUM, n_shares * n_blocks)
    for p in range(n_merged if parent != NO_SLOT else 0):
        cells = stored_planes(fit, histogram_at(crew.store, own), visit.planes[p])
        add_cells(cells, -1, stored_planes(fit, histogram_at(crew.store, parent), visit.planes[p]))


@inline
def search_columns(fit: Fit, crew: Crew, member: Member) -> None:
    """Find the visited node's best cut."""
    slot, first = crew.visit.node[0].slot, 0
    stored = stored_at(crew.store, slot)
    if crew.size > 1:
        n_pieces = _count_strips(fit, crew) if len(stored[0]) else _count_searchers(fit, crew)
        if n_pieces > 1:
            _run(fit, crew, member, _SEARCH, n_pieces)
            first = fit.rule.max_features
    turns, columns = (first, fit.rule.n_tree_columns), (0, len(fit.bins.binnings))
    search_turns(fit, crew.visit, member.scratch, stored, turns, columns)


@inline
def mark_node(fit: Fit, crew: Crew, member: Member) -> None:
    """Mark all of the visited node's entries."""
    n_rows = crew.visit.node[0].n_rows
    n_pieces = _count_pieces(crew, _MOVE_COST * n_rows)
    if n_pieces > 1:
        _run(fit, crew, member, _MARK, n_pieces)
    else:
        mark_entries(fit, crew.visit, member.scratch, 0, n_rows)


@inline
def partition_node(fit: Fit, crew: Crew, member: Member) -> None:
    """Move all of the visited node's entries."""
    node = crew.visit.node[0]
    n_pieces = _count_pieces(crew, _MOVE_COST * node.n_rows)
    if n_pieces == 1:
        partition_entries(fit.entries, node, 0, node.n_rows, 0, node.n_rows - node.n_left)
        return
    n_right = crew.board[_FIRST_COUNT] = 0
    for piece in range(n_pieces - 1):
        start, stop = _cut(node.n_rows, piece, n_pieces)
        n_right += count_marks(fit.entries.marks[node.start + start : node.start + stop])[0]
        crew.board[_FIRST_COUNT + piece + 1] = n_right
    crew.board[_FIRST_COUNT + n_pieces] = node.n_rows - node.n_left
    _run(fit, crew, member, _PARTITION, n_pieces)
