"""Route a single row with no array made on the way."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gputree.backends.columns import column_table
from gputree.backends.cpu.sending import new_block
from gputree.backends.cpu.tiles import NO_TILING
from gputree.data.columns import Block
from gputree.data.schema import BOOLEANS, NOTHING, TEXT, Schema
from gputree.kernels.cpu import predict
from gputree.kernels.layout import NO_BAGS, Ballots, Journey, Poll, Router
from gputree.kernels.struct import address_of
from gputree.model.lists import Floats

_NO_VOTERS = np.empty(0, np.int32)


class RowRouter:
    """Any thread may use it."""

    def __init__(self, router: Router, schema: Schema) -> None:
        self._router, self._n_columns = router, schema.n_columns
        self._pack_into = struct.Struct(f"{self._n_columns}d").pack_into
        self._codes = {
            column: meaning.codes if meaning.kind == TEXT else None
            for column, meaning in schema.meanings.items()
            if meaning.kind not in (BOOLEANS, NOTHING)
        }
        self._idle: list[predict.OneRow] = []

    def sums(self, row: Sequence[Any], ballots: Ballots, start: Floats) -> Floats | None:
        """(1, len(start)): the row's sums over the trees. None where `leaf` would give -1."""
        poll = Poll(NO_BAGS, start.copy(), 0, 1, _NO_VOTERS)
        return None if self.leaf(row, partial(predict.poll_one, ballots, poll)) else poll.sums[None]

    def leaf(self, row: Sequence[Any], kernel: Callable[[Any], int] = predict.route_one) -> int:
        """The row's leaf, or -1 if it holds anything but plain numbers and text where expected."""
        if self._codes and len(row) == self._n_columns:
            row = list(row)
            for column, codes in self._codes.items():
                row[column] = codes[row[column]] if codes and type(row[column]) is str else None
        try:
            room = self._idle.pop()
        except IndexError:
            room = self._new_room()
        try:
            self._pack_into(room.values, 0, *row)
            return kernel(room)
        except struct.error:
            return -1
        finally:
            self._idle.append(room)

    def _new_room(self) -> predict.OneRow:
        values = np.empty(self._n_columns)
        journey = Journey(column_table([Block(values[None])]), 1, 1, address_of(values), 0, 8)
        return predict.OneRow(self._router, journey, new_block(NO_TILING, 0), values)
