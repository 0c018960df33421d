"""The sums that are kept for nodes, so that a child's can be found by subtraction."""

from gputree.kernels.cpu.bundles import Bundles
from gputree.kernels.cpu.jit import inline
from gputree.kernels.layout import NO_SLOT
from gputree.kernels.struct import Int64s, Struct

Stored = tuple[Int64s, Int64s]  # a node's histogram and its sums by mesh; one at least is empty


class Store(Struct):
    """Stored histograms, by slot, or a sieve's sums in their place."""

    cells: Int64s
    size: int
    min_rows: int  # a smaller node gains nothing from subtraction
    bundles: Bundles
    is_meshed: bool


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
