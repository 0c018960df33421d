"""Lay a model out for tiles: see `kernels/cpu/tiles.py`."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cpu.memory import aligned_words
from gputree.kernels.cpu.tiles import HOP, RUN_ROWS, WORD_BITS, Hopping, Tile, Tiling, lay_hops
from gputree.kernels.layout import Router
from gputree.model.lists import starts_of

_BITS_PER_ITEM = 256  # that lists may take, for each of a model's steps and listed levels

_NO_TILE = Tile.blank()
NO_TILING = _NO_TILE.tiling
_COLUMNS: WeakKeyDictionary[Router, tuple[Any, Any]] = WeakKeyDictionary()
_TILINGS: WeakKeyDictionary[Router, Tiling] = WeakKeyDictionary()


def new_tile(tiling: Tiling, n_rows: int) -> Tile:
    """A thread's room for so many rows, in whole blocks."""
    if tiling is NO_TILING:
        return _NO_TILE
    keys, run = aligned_words(n_rows * tiling.n_strips // 2), aligned_words(RUN_ROWS)
    keys.fill(0)
    return Tile(tiling, keys, np.empty(RUN_ROWS), run.view(np.int32), run, np.zeros(2, np.int64))


def tested_columns(router: Router) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Those of categories, and those of numbers."""
    if router not in _COLUMNS:
        columns, signs = router.steps["column"], router.steps["sign"]
        coded, compared = (np.bincount(columns[kind]) for kind in (signs == 0, abs(signs) == 1))
        _COLUMNS[router] = np.flatnonzero(coded), np.flatnonzero(compared)
    return _COLUMNS[router]


def tiling_of(router: Router) -> Tiling:
    """`NO_TILING` if a hop has no room for its trees' links beside their strips."""
    return _TILINGS.get(router) or _TILINGS.setdefault(router, _lay_out(router))


def _lay_out(router: Router) -> Tiling:
    coded, compared = tested_columns(router)
    columns, n_strips = np.concatenate([coded, compared]), len(coded) + 2 * len(compared) + 1
    link_shift = (n_strips - 1).bit_length() + WORD_BITS
    is_large = np.diff(router.roots, append=len(router.steps)).max() > 1 << 32 >> link_shift
    if is_large or np.isin(coded, compared).any():
        return NO_TILING
    strips = np.zeros(columns.max(initial=0) + 1, np.int32)
    strips[coded], strips[compared] = np.arange(len(coded)), np.arange(len(coded), n_strips - 1, 2)
    widths, tests, bits = _as_bits(router, strips, len(coded))
    hops = np.empty(len(router.steps), HOP)
    tiling = Tiling(hops, link_shift, n_strips, columns.astype(np.int32), widths, bits)
    lay_hops(router, Hopping(strips, tests), tiling)
    return tiling


def _as_bits(router: Router, strips: NDArray[np.int32], n_coded: int) -> tuple[Any, Any, Any]:
    """Each column's width, each list's `test`, and the bits of those for which there is room."""
    levels, starts, widths = router.levels, router.level_starts, np.ones(n_coded, np.int32)
    if not n_coded:
        return widths, widths, np.zeros(1, np.int64)
    places, counts = np.flatnonzero(router.steps["sign"] == 0), np.diff(starts)
    owners = np.empty(len(counts), np.intp)
    owners[router.bounds[places].astype(np.intp)] = strips[router.steps["column"][places]]
    room = min(_BITS_PER_ITEM * (len(router.steps) + len(levels)), 2**30)
    highest = levels[starts[1:] - 1]
    fits = np.logical_and.reduceat((levels == np.floor(levels)) & (levels >= 0), starts[:-1])
    fits &= highest < room
    np.maximum.at(widths, owners[fits], highest[fits].astype(np.int32) + 2)
    densest_first = np.argsort(widths[owners] / counts)
    fits[densest_first] &= (widths[owners] * fits)[densest_first].cumsum() <= room
    firsts = int(widths.max()) + starts_of(widths[owners] * fits)
    is_marked = fits.repeat(counts)
    marked = firsts[:-1].repeat(counts)[is_marked] + levels[is_marked].astype(np.int64)
    bits = np.zeros(firsts[-1] // 64 + 1, np.int64)
    np.bitwise_or.at(bits, marked >> 6, 1 << (marked & 63))
    return widths, (firsts[:-1] * fits).astype(np.int32), bits
