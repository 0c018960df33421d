"""The one way in to the search kernels. Each further way in would compile them all again."""

from gputree.kernels.cpu.histogram import add_to_stored, clear, lay_planes
from gputree.kernels.cpu.jit import kernel
from gputree.kernels.cpu.partition import partition_entries
from gputree.kernels.cpu.refine import mark_entries, settle_split
from gputree.kernels.cpu.split import open_node, search_turns
from gputree.kernels.cpu.subtree import Batch, grow_batch
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import Fit
from gputree.kernels.struct import Int64s, Struct

# Pieces of one large node's work, which many threads share; then work on whole small nodes.
OPEN, LAY, SUM, SEARCH, MARK, SETTLE, PARTITION, SEARCH_BATCH, FINISH_BATCH = range(9)


class Cells(Struct):
    """A histogram, or one plane of it."""

    cells: Int64s


@kernel
def run_stage(
    fit: Fit,
    scratch: Scratch,
    visit: Visit,
    stage: int,
    start: int,
    stop: int,
    extra: int,
    table: Cells,
    batch: Batch,
) -> tuple[bool, bool]:
    """Do one stage for a batch, or for a node's entries or turns from `start` to `stop`.

    `extra` is the plane to sum, or how many earlier entries go right.
    """
    if stage == OPEN:
        return open_node(fit, visit, scratch)
    if stage == LAY:
        lay_planes(fit, visit)
    elif stage == SUM:
        scratch.window_planes[0] = visit.planes[extra]
        piece = scratch.window_planes[0]
        piece.start, piece.stop = start, stop
        clear(table.cells)
        add_to_stored(fit, visit.node[0], piece, 1, scratch, table.cells)
    elif stage == SEARCH:
        search_turns(fit, visit, scratch, table.cells, start, stop)
    elif stage == MARK:
        mark_entries(fit, visit, scratch, start, stop)
    elif stage == SETTLE:
        settle_split(fit, visit, scratch)
    elif stage == PARTITION:
        partition_entries(fit.entries, visit.node[0], start, stop, extra)
    else:
        grow_batch(fit, batch, visit, scratch, stage == FINISH_BATCH)
    return True, False
