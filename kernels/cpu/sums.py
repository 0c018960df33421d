"""Sum the large nodes of a frontier into stored histograms."""

from gputree.kernels.cpu.entries import fill_words, rows_from
from gputree.kernels.cpu.histogram import add_to_block, lay_planes, stored_planes
from gputree.kernels.cpu.jit import kernel
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, Scratch, Visit
from gputree.kernels.layout import Fit, Nodes, Runs
from gputree.kernels.struct import Int32s, Int64s, Struct


class Summing(Struct):
    """Nodes to add to the histograms at their slots, or to take out of them."""

    nodes: Nodes
    signs: Int32s
    cells: Int64s
    size: int  # of a histogram


@kernel
def sum_nodes(
    fit: Fit, summing: Summing, visit: Visit, scratch: Scratch, start: int, stop: int
) -> None:
    """In the columns `start` to `stop`."""
    for i in range(len(summing.nodes)):
        visit.node[0] = summing.nodes[i]
        node, sign = visit.node[0], summing.signs[i]
        lay_planes(fit, visit)
        for p in range(visit.totals[0].n_planes):
            plane = visit.planes[p]
            cells = stored_planes(fit, summing.cells[node.slot * summing.size :], plane)
            for first in range(start, stop if plane.n_built else 0, BLOCK_COLUMNS):
                if not scratch.cancelled[0]:
                    add_to_block(fit, fit.bins, node, plane, sign, scratch, first, stop, cells)


@kernel
def list_runs(fit: Fit, summing: Summing, visit: Visit, runs: Runs, longest: int) -> int:
    """The same work as runs, for a card to do. Returns how many they are."""
    n_runs = n_entries = 0
    for i in range(len(summing.nodes)):
        visit.node[0] = summing.nodes[i]
        node = visit.node[0]
        rows = rows_from(fit, node)
        lay_planes(fit, visit)
        for p in range(visit.totals[0].n_planes):
            plane = visit.planes[p]
            for start in range(plane.start, plane.stop, longest):
                count, run = min(longest, plane.stop - start), runs.runs[n_runs]
                words = runs.words[n_entries:]
                fill_words(fit, node, plane.word, start, start + count, words)
                for j in range(count):
                    runs.rows[n_entries + j], words[j] = (
                        rows[start + j],
                        words[j] * summing.signs[i],
                    )
                run.start, run.stop = n_entries, n_entries + count
                run.cell = node.slot * summing.size + plane.slot * len(fit.bins.edges)
                n_runs, n_entries = n_runs + 1, n_entries + count
    return n_runs
