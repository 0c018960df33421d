"""Divide rows into runs, so that a number for each row and class is never held for all of them."""

from collections.abc import Sequence

from scipy import sparse

from gputree.backends.threads import spans
from gputree.data.features import Features
from gputree.model.tree import Tree

HELD_SUMS = 1 << 20  # rows x classes
CARD_FACTOR = 128  # a card needs longer runs to be kept busy


def runs_of(features: Features, n_outputs: int, trees: Sequence[Tree]) -> list[slice]:
    """Of rows that are to pass through these trees."""
    most = HELD_SUMS * (CARD_FACTOR if features.is_on_device else 1)
    if n_outputs <= 2 or features.n_rows * n_outputs <= most:
        return [slice(0, features.n_rows)]
    # Each run goes through the model and any sparse columns again, and must repay that.
    n_stored = sum(matrix.nnz for matrix in features.matrices if sparse.issparse(matrix))
    most = max(most, sum(tree.node_count for tree in trees), n_stored, n_outputs)
    return [slice(*span) for span in spans(0, features.n_rows, most // n_outputs)]
