"""Decide which columns are summed together: see `kernels/cpu/bundles.py`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputree.kernels.cpu.adding import BYTE_CELLS
from gputree.kernels.cpu.bundles import MOST_COMBINATIONS, Bundles, Joining, join_column
from gputree.kernels.layout import Bins
from gputree.model.lists import starts_of

_FEW_BINS = 32  # a column of more is left alone
_MOST_KEPT = 0.75  # of the columns: with more bundles than that, a third copy of the codes is waste
_SPREADING_COST = 3  # of a cell or a move, in all its planes, where summing a code costs 1

type Codes = NDArray[np.uint8]

NO_BUNDLES = Bundles.blank()


class _Bundle(NamedTuple):
    columns: list[int]
    codes: Codes  # by row
    members: Codes  # (columns, combinations): each column's code in each


def bundle_columns(bins: Bins, is_wanted: bool) -> Bundles:
    """Bundles, or none if they would not help. Each column joins the last bundle if it can."""
    n_bins, found = bins.binnings["n_bins"], list[_Bundle]()
    most = _MOST_KEPT * len(n_bins)
    has_bytes = bins.code_size == 1 and len(bins.codes_by_column)
    if is_wanted and has_bytes and np.count_nonzero(n_bins > _FEW_BINS) < most:
        by_column = bins.codes_by_column.reshape(len(n_bins), -1)
        for column in np.argsort(n_bins > _FEW_BINS, kind="stable").tolist():
            codes, width = by_column[column], min(n_bins[column] + 1, MOST_COMBINATIONS)
            may_join = found and n_bins[column] <= _FEW_BINS
            if may_join and (joined := _joined(found[-1], column, codes)):
                found[-1] = joined
            else:
                found.append(_Bundle([column], codes, np.arange(width).astype(np.uint8)[None]))
    return _lay_out(bins, found) if 0 < len(found) <= most else NO_BUNDLES


def _joined(bundle: _Bundle, column: int, codes: Codes) -> _Bundle | None:
    numbers = np.full(bundle.members.shape[1] << 8, -1, np.int32)
    pairs = np.empty(MOST_COMBINATIONS, np.int32)
    joining = Joining(bundle.codes, codes, np.empty_like(codes), numbers, pairs)
    if (count := join_column(joining)) == 0:
        return None
    members = np.vstack([bundle.members[:, pairs[:count] >> 8], pairs[:count].astype(np.uint8)])
    return _Bundle([*bundle.columns, column], joining.joined_codes, members)


def _lay_out(bins: Bins, found: list[_Bundle]) -> Bundles:
    binnings = bins.binnings[[column for bundle in found for column in bundle.columns]]
    usual_codes, moves = [], [np.empty((0, 2), np.uint8)]
    for codes in (codes for bundle in found for codes in bundle.members):
        usual_codes.append(np.bincount(codes).argmax())
        others = np.flatnonzero(codes != usual_codes[-1])
        moves.append(np.column_stack([others.astype(np.uint8), codes[others]]))
    own = np.zeros(len(found), binnings.dtype)
    own["offset"], own["n_bins"] = np.arange(len(own)) * BYTE_CELLS, MOST_COMBINATIONS
    codes = np.column_stack([bundle.codes for bundle in found]).ravel()
    edges = np.empty(len(own) * BYTE_CELLS)  # whose length is that of a plane
    spreading = _SPREADING_COST * (len(edges) + sum(map(len, moves)))
    return Bundles(
        bins=replace(bins, binnings=own, edges=edges, codes=codes, codes_by_column=codes[:0]),
        least_rows=spreading // (len(binnings) - len(own)),
        column_starts=starts_of(np.array([len(bundle.columns) for bundle in found], np.int64)),
        offsets=binnings["offset"].copy(),
        widths=binnings["n_bins"].astype(np.int64) + 1,
        usual_codes=np.array(usual_codes, np.int64),
        move_starts=starts_of(np.array([len(some) for some in moves[1:]], np.int64)),
        moves=np.concatenate(moves).ravel(),
    )
