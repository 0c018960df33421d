"""Hold a tree's leaves in the order that its columns' signs ask for. This runs on the host."""

import math

from gputree.kernels.cpu.jit import kernel
from gputree.kernels.struct import Bytes, Float64s, Int32s, Struct


class Ordering(Struct):
    """A binary tree. Every array is by node, in pre-order."""

    is_split: Bytes
    signs: Int32s  # of its split's column
    weights: Float64s  # these two are given for the leaves
    values: Float64s
    sizes: Int32s  # these three are room to work in
    lower: Float64s
    upper: Float64s


@kernel
def order_values(tree: Ordering) -> None:
    """Bound the two sides of each signed split by the point midway between their means."""
    values, weights, lower, upper = tree.values, tree.weights, tree.lower, tree.upper
    for node in range(len(values) - 1, -1, -1):
        tree.sizes[node] = 1
        if tree.is_split[node]:
            left, right = node + 1, node + 1 + tree.sizes[node + 1]
            tree.sizes[node] += tree.sizes[left] + tree.sizes[right]
            weights[node] = weights[left] + weights[right]
            share = weights[left] / weights[node]
            values[node] = values[left] * share + values[right] * (1 - share)
    lower[0], upper[0] = -math.inf, math.inf
    for node in range(len(values)):
        low, high = lower[node], upper[node]
        values[node] = min(max(values[node], low), high)
        if tree.is_split[node]:
            left, right = node + 1, node + 1 + tree.sizes[node + 1]
            lower[left], upper[left], lower[right], upper[right] = low, high, low, high
            halves = min(max(values[left], low), high) / 2, min(max(values[right], low), high) / 2
            middle = min(max(halves[0] + halves[1], low), high)
            if tree.signs[node] > 0:
                upper[left] = lower[right] = middle
            elif tree.signs[node] < 0:
                lower[left] = upper[right] = middle
