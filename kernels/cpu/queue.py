"""The order of best-first growth: the greatest gain, and of equal gains the oldest node."""

from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.layout import LEAF, Nodes, Table
from gputree.kernels.struct import Bytes, Int32s, Int64s, Struct

NODE_MASK = (1 << 32) - 1  # an item of the heap is a node, below the turn at which it arrived


class Replay(Struct):
    """Room to go through the order on the nodes that are known so far."""

    heap: Int64s  # as many as a tree may have leaves
    is_chosen: Bytes  # by node, from zeros
    halves: Int32s  # by node, from -1: the half of the entries where its rows are wanted


@inline
def precedes(nodes: Nodes, item: int, other: int) -> bool:
    """Of two items of the heap."""
    gain, other_gain = nodes[item & NODE_MASK].gain, nodes[other & NODE_MASK].gain
    return gain > other_gain or (gain == other_gain and item < other)


@helper
def push(nodes: Nodes, heap: Int64s, count: int, node: int, turn: int) -> int:
    """Add a node to a heap of `count`, if it has a split. Returns the new count."""
    if nodes[node].column < 0:
        return count
    item, place = turn << 32 | node, count
    while place and precedes(nodes, item, heap[(place - 1) >> 1]):
        heap[place], place = heap[(place - 1) >> 1], (place - 1) >> 1
    heap[place] = item
    return count + 1


@helper
def pop(nodes: Nodes, heap: Int64s, count: int) -> int:
    """Take out the first node, which leaves `count`."""
    first, item, place = heap[0], heap[count], 0
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += child + 1 < count and precedes(nodes, heap[child + 1], heap[child])
        if not precedes(nodes, heap[child], item):
            break
        heap[place], place = heap[child], child
    heap[place] = item
    return first & NODE_MASK


@kernel
def choose_splits(table: Table, replay: Replay, n_trees: int) -> None:
    """Mark the splits that come in time, as if `UNSEARCHED` nodes were leaves.

    Searching those can only delay the others, so a split that is left out is never wanted.
    """
    nodes, heap = table.nodes, replay.heap
    for root in range(n_trees):
        count = push(nodes, heap, 0, root, 0)
        for turn in range(len(heap) - 1):
            if count == 0:
                break
            count -= 1
            node = pop(nodes, heap, count)
            replay.is_chosen[node] = 1
            for side in range(2):
                count = push(nodes, heap, count, nodes[node].first_child + side, 2 * turn + side)


@kernel
def drop_unchosen(table: Table, replay: Replay) -> None:
    """Make a leaf of each split that was not chosen.

    Where its children were split too, its entries have been overwritten. `halves` is left at 0 or 1
    for the nodes whose entries must be copied to that half to restore them, and at -1 for others.
    """
    nodes, halves = table.nodes, replay.halves
    for index in range(len(halves)):
        node, first = nodes[index], nodes[index].first_child
        if node.column >= 0 and not replay.is_chosen[index]:
            if halves[index] < 0 and max(nodes[first].column, nodes[first + 1].column) >= 0:
                halves[index] = node.depth & 1
            halves[first] = halves[first + 1] = halves[index]
            node.column, halves[index] = LEAF, -1
        elif halves[index] == node.depth & 1:
            halves[index] = -1
