"""Passes over a table of nodes."""

from gputree.kernels.cpu.entries import class_end, first_entry, moments
from gputree.kernels.cpu.jit import kernel
from gputree.kernels.cpu.partition import make_children, partition_entries
from gputree.kernels.layout import Entries, Fit, Leaves, Nodes
from gputree.kernels.struct import Int32s, Struct


class Family(Struct):
    """Split nodes, and two children for each."""

    parents: Nodes
    children: Nodes


class Numbering(Struct):
    """Roots, then other nodes, each after its parent."""

    first_child: Int32s  # 0 for a leaf
    sizes: Int32s
    numbers: Int32s


@kernel
def beget(family: Family) -> None:
    """Fill in the children. This runs on the host for every backend."""
    for i in range(len(family.parents)):
        make_children(family.parents[i], family.children[2 * i :])


@kernel
def number_depth_first(tree: Numbering, n_roots: int) -> None:
    """Number the nodes in pre-order, tree by tree. This too runs on the host for every backend."""
    for i in range(len(tree.sizes) - 1, -1, -1):
        left = tree.first_child[i]
        tree.sizes[i] = 1 + tree.sizes[left] + tree.sizes[left + 1] if left else 1
    for root in range(n_roots):
        tree.numbers[root] = tree.numbers[root - 1] + tree.sizes[root - 1] if root else 0
    for i in range(len(tree.sizes)):
        left = tree.first_child[i]
        if left:
            tree.numbers[left] = tree.numbers[i] + 1
            tree.numbers[left + 1] = tree.numbers[left] + tree.sizes[left]


@kernel
def partition_nodes(entries: Entries, family: Family, start: int, stop: int) -> None:
    """Move the entries of parents `start` to `stop`."""
    for i in range(start, stop):
        partition_entries(entries, family.parents[i], 0, family.parents[i].n_rows, 0)


@kernel
def tally_leaves(fit: Fit, leaves: Leaves, start: int, stop: int) -> None:
    """Write a tally for each class of leaves `start` to `stop`."""
    entries = fit.entries
    for i in range(start, stop):
        first, slot = first_entry(entries, leaves.nodes[i]), leaves.tally_starts[i]
        last = first + leaves.nodes[i].n_rows
        while first < last:
            end, tally = class_end(entries, first, last), leaves.tallies[slot]
            found = moments(fit, first, end, fit.rule.target_exponent)
            tally.weight, tally.mean, tally.variance = found
            tally.label = entries.labels[entries.rows[first]] if fit.rule.n_classes else 0
            first, slot = end, slot + 1
