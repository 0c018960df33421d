"""The sums that are kept for nodes, so that a child's can be found by subtraction."""

from typing import Any

from gputree.kernels.cpu.bundles import Bundles
from gputree.kernels.cpu.jit import inline
from gputree.kernels.layout import NO_SLOT, Fit
from gputree.kernels.struct import Int64s, Struct

_ROW_COST = 2  # of fetching a row and its words, where summing a value costs 1

Stored = tuple[Int64s, Int64s]  # a node's histogram and its sums by mesh; one at least is empty


class Store(Struct):
    """Stored histograms, by slot, or a sieve's sums in their place."""

    cells: Int64s
    size: int
    min_rows: int  # a smaller node gains nothing from subtraction
    bundles: Bundles
    is_meshed: bool
    is_rationed: bool  # nodes draw few columns, so only a run of lopsided splits repays a histogram


@inline
def saving(fit: Fit, store: Store, node: Any) -> int:
    """In values summed: what subtraction spares a split node's larger child, less what it costs."""
    n_drawn, small = fit.rule.max_features, min(node.n_left, node.n_rows - node.n_left)
    cost = small * (len(fit.bins.binnings) - n_drawn) + store.size
    return (node.n_rows - small) * (n_drawn + _ROW_COST) - cost


@inline
def _cells_at(store: Store, slot: int) -> Int64s:
    return store.cells[max(slot, 0) * store.size : (slot + 1) * store.size]


@inline
def histogram_at(store: Store, slot: int) -> Int64s:
    """A stored histogram, which is empty for `NO_SLOT`."""
    return _cells_at(store, NO_SLOT if store.is_meshed else slot)


@inline
def meshes_at(store: Store, slot: int) -> Int64s:
    """Likewise, stored sums by mesh."""
    return _cells_at(store, slot if store.is_meshed else NO_SLOT)


@inline
def stored_at(store: Store, slot: int) -> Stored:
    """Both of those."""
    return histogram_at(store, slot), meshes_at(store, slot)
