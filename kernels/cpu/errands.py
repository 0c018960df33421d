"""Let threads expand the next few nodes of best-first growth before their turns come.

A node is offered once its parent's turn has come. Expanding it writes only to its children's half
of the entries, so if its own turn never comes it is still a whole leaf.
"""

from gputree.kernels.cpu.atomics import fetch, fetch_add, lock, unlock
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.queue import NODE_MASK, pop, precedes, push
from gputree.kernels.layout import UNSEARCHED, Nodes
from gputree.kernels.struct import Int64s, Struct

_OPEN, _TAKEN, _DONE = range(3)
NO_ERRAND = -1

# Places among the notes. Words that are polled have a cache line each.
NEWS, N_AWAY, _LOCK, _COUNT, _TURNS_LEFT = 0, 8, 16, 17, 18
NOTE_WORDS = 24

_LOOKED_AT = 15  # the top of the heap
_TURNS_PER_PLACE = 2  # newer nodes push in, so one this far from the front may never have its turn


class Errands(Struct):
    """The nodes that wait for their turn."""

    heap: Int64s
    states: Int64s  # by node
    notes: Int64s  # zeros
    most_rows: int  # a larger node is better shared


@helper
def offer(errands: Errands, nodes: Nodes, first: int, count: int, turn: int) -> None:
    """Queue those of some searched siblings that have a split."""
    notes = errands.notes
    lock(notes, _LOCK)
    for node in range(first, first + count):
        is_open = nodes[node].column >= 0 and nodes[nodes[node].first_child].column == UNSEARCHED
        errands.states[node] = _OPEN if is_open else _DONE
        notes[_COUNT] = push(nodes, errands.heap, notes[_COUNT], node, 2 * turn + node - first)
    unlock(notes, _LOCK)


@helper
def take_turn(errands: Errands, nodes: Nodes, turns_left: int) -> tuple[int, bool]:
    """The first node, if any, and whether the caller is to expand it. More turns may follow."""
    notes, node, is_own = errands.notes, NO_ERRAND, False
    lock(notes, _LOCK)
    notes[_TURNS_LEFT] = turns_left
    if notes[_COUNT]:
        notes[_COUNT] -= 1
        node = pop(nodes, errands.heap, notes[_COUNT])
        is_own = errands.states[node] == _OPEN
    unlock(notes, _LOCK)
    fetch_add(notes, NEWS, 1)
    return node, is_own


@inline
def _likeliest(errands: Errands, nodes: Nodes) -> int:
    items, best, place = errands.heap[0 : min(errands.notes[_COUNT], _LOOKED_AT)], NO_ERRAND, 1
    for i in range(len(items)):
        node = items[i] & NODE_MASK
        is_fit = errands.states[node] == _OPEN and nodes[node].n_rows <= errands.most_rows
        best = items[i] if is_fit and (best < 0 or precedes(nodes, items[i], best)) else best
    if best < 0:
        return NO_ERRAND
    for i in range(len(items)):
        place += precedes(nodes, items[i], best)
    return best & NODE_MASK if _TURNS_PER_PLACE * place <= errands.notes[_TURNS_LEFT] else NO_ERRAND


@helper
def find_errand(errands: Errands, nodes: Nodes, is_taking: bool) -> int:
    """A node whose turn is likely to come, or `NO_ERRAND`. Who takes it must `finish_errand`."""
    lock(errands.notes, _LOCK)
    node = _likeliest(errands, nodes)
    if is_taking and node != NO_ERRAND:
        errands.states[node] = _TAKEN
        fetch_add(errands.notes, N_AWAY, 1)
    unlock(errands.notes, _LOCK)
    return node


@inline
def finish_errand(errands: Errands, node: int) -> None:
    """Its children have been searched."""
    fetch_add(errands.states, node, _DONE - _TAKEN)
    fetch_add(errands.notes, N_AWAY, -1)


@inline
def is_under_way(errands: Errands, node: int) -> bool:
    """Whether another thread is expanding the node."""
    return fetch(errands.states, node) == _TAKEN
