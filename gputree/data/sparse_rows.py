"""A CSR matrix at prediction, which reads its rows as they lie."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gputree.data.columns import Block, compressed, require_places_within
from gputree.data.features import Features
from gputree.data.schema import Schema
from gputree.data.tables import MAX_ROWS


class SparseRows(Features):
    """Its columns are made only when they are asked for."""

    matrix: Any

    def __init__(self, matrix: Any) -> None:
        require_places_within(matrix)
        vars(self)["matrix"] = matrix

    @staticmethod
    def suits(given: Any, schema: Schema) -> bool:
        """Whether this is such a matrix, which needs no converting and no error."""
        if not (sparse.issparse(given) and given.format == "csr" and given.ndim == 2):
            return False
        is_plain = schema.names is None and not schema.meanings and not schema.left_out
        is_alike = given.shape[1] == schema.n_columns and 0 < given.shape[0] <= MAX_ROWS
        kinds = given.indptr.dtype, given.indices.dtype
        is_usual = given.dtype in (np.float32, np.float64) and kinds == (np.int32, np.int32)
        return is_plain and is_alike and is_usual

    @cached_property
    def blocks(self) -> Sequence[Block]:
        """The one block."""
        return [Block(compressed(self.matrix))]

    @property
    def n_rows(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def n_columns(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def matrices(self) -> list[Any]:
        return [self.matrix]

    @property
    def is_on_device(self) -> bool:
        return False

    def take(self, rows: Any) -> Features:
        return SparseRows(self.matrix[rows])
