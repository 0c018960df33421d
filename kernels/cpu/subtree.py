"""Work that one thread does on whole nodes: a subtree depth-first, or a step for many nodes."""

from gputree.kernels.cpu.histogram import add_cells, add_to_stored, clear, lay_planes, stored_planes
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.partition import make_children, partition_entries
from gputree.kernels.cpu.refine import mark_entries, settle_split
from gputree.kernels.cpu.split import may_split, open_node, search_turns
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import Fit, Nodes
from gputree.kernels.struct import Float64s, Int32s, Int64s, Struct

_NONE, _INHERITED = -2, -1  # other slots are in `Batch.histograms`


class Batch(Struct):
    """Nodes to search, followed by room for their descendants."""

    nodes: Nodes
    level_starts: Int64s  # by node, into `levels`
    levels: Float64s
    counts: Int64s  # the nodes and the levels written so far
    stack: Int32s  # (node, its histogram's slot, the first free slot)
    inherited: Int64s  # the first node's histogram, or empty
    histograms: Int64s
    histogram_size: int
    min_stored_rows: int  # a smaller node gains nothing from subtraction


@inline
def _histogram(batch: Batch, slot: int) -> Int64s:
    if slot >= 0:
        return batch.histograms[slot * batch.histogram_size : (slot + 1) * batch.histogram_size]
    return batch.inherited if slot == _INHERITED else batch.inherited[0:0]


@helper
def _build(fit: Fit, visit: Visit, scratch: Scratch, own: Int64s, parent: Int64s) -> None:
    """Build the node's histogram in `own` and take it out of `parent`. Either may be empty."""
    for p in range(visit.totals[0].n_planes):
        plane = visit.planes[p]
        cells = stored_planes(fit, own if len(own) else parent, plane)
        if len(own):
            clear(cells)
        add_to_stored(fit, visit.node[0], plane, 1 if len(own) else -1, scratch, cells)
        if len(own) and len(parent):
            add_cells(cells, -1, stored_planes(fit, parent, plane))


@inline
def _push(batch: Batch, height: int, index: int, slot: int, free: int) -> int:
    batch.stack[height], batch.stack[height + 1], batch.stack[height + 2] = index, slot, free
    return height + 3


@helper
def grow_batch(fit: Fit, batch: Batch, visit: Visit, scratch: Scratch, descends: bool) -> None:
    """Search the batch's nodes and, if `descends`, all their descendants.

    A node is left unsearched if `levels` has no room for what it might add.
    """
    nodes, node, height = batch.nodes, visit.node[0], 0
    n_slots = len(batch.histograms) // batch.histogram_size if descends else 0
    for index in range(batch.counts[0] - 1, -1, -1):
        height = _push(batch, height, index, _INHERITED if len(batch.inherited) else _NONE, 0)
    while height and not scratch.cancelled[0]:
        height -= 3
        index, slot, free = batch.stack[height], batch.stack[height + 1], batch.stack[height + 2]
        if batch.counts[1] + min(nodes[index].n_rows, len(visit.levels)) > len(batch.levels):
            continue
        visit.node[0] = nodes[index]
        is_open, is_stale = open_node(fit, visit, scratch)
        if is_open:
            has_grandchildren = node.depth + 1 < fit.rule.max_depth
            wants_slot = has_grandchildren and node.n_rows >= 2 * batch.min_stored_rows
            if slot == _NONE and wants_slot and free < n_slots:
                slot, free, is_stale = free, free + 1, True
            histogram = _histogram(batch, slot)
            if is_stale and slot != _NONE:
                _build(fit, visit, scratch, histogram, histogram[0:0])
            search_turns(fit, visit, scratch, histogram, 0, fit.rule.n_tree_columns)
            if visit.cut[0].merit >= 0:
                mark_entries(fit, visit, scratch, 0, node.n_rows)
                settle_split(fit, visit, scratch)
        batch.level_starts[index] = batch.counts[1]
        for i in range(node.n_levels):
            batch.levels[batch.counts[1] + i] = visit.levels[i]
        batch.counts[1] += node.n_levels
        node.first_child = left = batch.counts[0]
        nodes[index] = node
        if node.column < 0 or not descends:
            continue

        partition_entries(fit.entries, node, 0, node.n_rows, 0)
        make_children(node, nodes[left:])
        batch.counts[0] += 2
        small = left + (2 * node.n_left > node.n_rows)
        large, small_slot = 2 * left + 1 - small, _NONE
        if nodes[large].n_rows < batch.min_stored_rows or not may_split(fit.rule, nodes[large]):
            slot = _NONE
        if slot != _NONE:
            visit.node[0] = nodes[small]
            if node.n_rows >= batch.min_stored_rows and free < n_slots:
                small_slot = free
            lay_planes(fit, visit)
            _build(fit, visit, scratch, _histogram(batch, small_slot), _histogram(batch, slot))
        # The smaller child goes first, so the stack and the slots in use stay logarithmic.
        height = _push(batch, height, large, slot, free)
        height = _push(batch, height, small, small_slot, free + (small_slot != _NONE))
