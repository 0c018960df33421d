"""Draw the rows that each tree of an ensemble sees."""

from gputree.kernels.cpu.draws import mix
from gputree.kernels.cpu.jit import inline, kernel
from gputree.kernels.cpu.lanes import LANES, flag_bits, load
from gputree.kernels.cpu.machine import count_ones
from gputree.kernels.layout import BAG_STREAM, MOST_COPIES, Bags, Entries


@inline
def count_copies(bags: Bags, tree: int, row: int) -> int:
    """How often a tree sees a row. Only the tree's key and the row's number decide."""
    draw, copies = mix(mix(bags.keys[tree], BAG_STREAM), row), 0
    for first in range(0, MOST_COPIES, LANES):
        copies += count_ones(flag_bits(load(bags.bounds, first) < draw))
    return copies


@kernel
def draw_bag(source: Entries, bags: Bags, tree: int, bag: Entries, first_row: int) -> int:
    """Fill `bag` from the entries of the rows from `first_row`, and return how many it has."""
    count = 0
    for i in range(len(source.marks)):
        copies = count_copies(bags, tree, first_row + source.rows[i])
        bag.rows[count] = source.rows[i]
        if len(bag.weights):
            bag.weights[count] = (source.weights[i] if len(source.weights) else 1.0) * copies
        if len(source.targets):
            bag.targets[count] = source.targets[i]
        count += copies > 0
    return count
