"""Lists of different lengths, laid end to end in one array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Ints = NDArray[np.integer[Any]]
type Floats = NDArray[np.float64]


def starts_of(counts: NDArray[Any]) -> NDArray[np.int64]:
    """Where each of some lists starts when they are laid end to end, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:], dtype=np.int64)
    return starts


def spread_ranges(firsts: Ints, counts: Ints) -> Ints:
    """`range(first, first + count)` for each pair, end to end."""
    starts = starts_of(counts)
    return np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])


def owners_of(counts: Ints) -> Ints:
    """For lists of these lengths laid end to end, the list that each item belongs to."""
    return np.repeat(np.arange(len(counts)), counts)


def items_of(counts: Ints, chosen: NDArray[Any]) -> Ints:
    """The places of the items of some of the lists, picked by number or by flag."""
    return spread_ranges(starts_of(counts)[:-1][chosen], counts[chosen])


def first_largest(counts: Ints, sizes: Floats) -> Ints:
    """The place of the first of the largest items of each list. No list is empty."""
    owners = owners_of(counts)
    winners = np.flatnonzero(sizes == np.maximum.reduceat(sizes, starts_of(counts)[:-1])[owners])
    return winners[np.diff(owners[winners], prepend=-1) > 0]


def chain_ends(links: Ints) -> Ints:
    """Where each place leads in the end, if each links to another and the last to itself."""
    while ((further := links[links]) != links).any():  # each pass goes twice as far
        links = further
    return links


def last_descendants(parents: Ints) -> Ints:
    """For nodes in pre-order: the last one under each, or itself."""
    last_children = np.arange(len(parents))
    np.maximum.at(last_children, parents[1:], np.arange(1, len(parents)))
    return chain_ends(last_children)
