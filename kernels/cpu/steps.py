"""Lay a tree out for prediction. This runs on the host for every backend."""

import math

import numpy as np

from gputree.kernels.cpu.columns import key_value, ordered_key
from gputree.kernels.cpu.jit import kernel
from gputree.kernels.layout import Router
from gputree.kernels.struct import Bytes, Float64s, Int32s, Int64s, Struct


class Tests(Struct):
    """The fields of a `Tree` that route rows."""

    n_children: Bytes
    features: Int32s
    thresholds: Float64s
    missing_children: Bytes
    stack: Int64s  # room for a step and a depth for each leaf


@kernel
def lay_steps(tree: Tests, root: int, leaf: int, listing: int, router: Router) -> int:
    """Write a tree's steps from `root`, numbering its leaves and lists of categories as given.

    Returns its depth.
    """
    tree.stack[0], tree.stack[1], height, split, deepest = root, 0, 2, 0, 0
    for node in range(len(tree.n_children)):
        height -= 2
        place, depth = tree.stack[height], tree.stack[height + 1]
        step = router.steps[place]
        if not tree.n_children[node]:
            step.bound, step.sign, step.column, step.link = 0, math.nan, 0, place
            router.bounds[place], leaf, deepest = leaf, leaf + 1, max(deepest, depth)
            continue
        threshold, missing_right = tree.thresholds[split], tree.missing_children[split]
        if math.isnan(threshold):
            step.sign, bound = 0, listing + 0.5  # a bound that 0 never reaches
            listing += 1
        elif missing_right:
            step.sign, bound = -1, -threshold
        else:
            step.sign, bound = 1, key_value(ordered_key(threshold) + 1)
        near = np.float32(bound)
        step.bound = np.nextafter(near, np.float32(math.inf)) if near < bound else near
        step.column, step.link = tree.features[split], root + 1 + 2 * split
        router.bounds[place] = bound
        for child in step.link + 1 - missing_right, step.link + missing_right:
            tree.stack[height], tree.stack[height + 1], height = child, depth + 1, height + 2
        split += 1
    return deepest
