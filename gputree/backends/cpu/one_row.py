"""Route a single row with no array made on the way."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gputree.data.schema import BOOLEANS, NOTHING, TEXT, Schema
from gputree.kernels.cpu.one_row import OneRow, poll_one, route_one
from gputree.kernels.layout import NO_BAGS, Ballots, Poll, Router
from gputree.model.lists import Floats

_NO_VOTERS = np.empty(0, np.int32)


class RowRouter:
    """Any thread may use it."""

    def __init__(self, router: Router, schema: Schema, start: Floats) -> None:
        self._start = start
        self._router, self._n_columns = router, schema.n_columns
        self._pack_into = struct.Struct(f"{self._n_columns}d").pack_into
        self._codes = {
            column: meaning.codes if meaning.kind == TEXT else None
            for column, meaning in schema.meanings.items()
            if meaning.kind not in (BOOLEANS, NOTHING)
        }
        self._idle: list[OneRow] = []

    def leaf(self, row: Sequence[Any]) -> int:
        """The row's leaf, or -1 if it holds anything but plain numbers and text where expected."""
        return self._send(row, route_one, -1)

    def sums(self, row: Sequence[Any], ballots: Ballots) -> Floats | None:
        """(1, outputs): the row's sums over the trees. None where `leaf` would give -1."""

        def poll(room: OneRow) -> Floats | None:
            room.poll.sums[:] = self._start
            return room.poll.sums[None].copy() if poll_one(ballots, room) else None

        return self._send(row, poll, None)

    def _send[Answer](
        self, row: Sequence[Any], kernel: Callable[[OneRow], Answer], refusal: Answer
    ) -> Answer:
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
            return refusal
        finally:
            self._idle.append(room)

    def _new_room(self) -> OneRow:
        poll = Poll(NO_BAGS, self._start.copy(), 0, 1, _NO_VOTERS)
        by_tree = np.empty((2, len(self._router.roots)), np.int64)
        return OneRow(self._router, np.empty(self._n_columns), poll, *by_tree)
