"""Make the sieve of a small table: see `kernels/cpu/sieve.py`."""

import math

import numpy as np

from gputree.backends.threads import WORK_PER_THREAD, Threads, spans
from gputree.kernels.cpu.binning import AHEAD
from gputree.kernels.cpu.lanes import LANES
from gputree.kernels.cpu.meshes import MOST_ROWS, Room, Weaving, weave
from gputree.kernels.cpu.workspace import NO_SIEVE, Sieve
from gputree.kernels.layout import GINI, NEWTON, SQUARED_ERROR, Bins, Rule

LEAST_BINS = 128  # in the mean column: with fewer, histograms are as quick
_MESHES_PER_ROOT, _MOST_MESHES = 2, 248  # for the square root of the rows; and for one byte


def make_sieve(bins: Bins, rule: Rule, n_rows: int, n_trees: int, threads: Threads) -> Sieve:
    """One that is empty unless every value has a bin, and the trees will repay making it."""
    n_bins, n_columns = bins.binnings["n_bins"], len(bins.binnings)
    is_bounded = rule.criterion in (GINI, SQUARED_ERROR, NEWTON) and rule.n_classes <= 2
    is_repaid = rule.criterion == NEWTON or n_trees * rule.max_features >= n_columns
    is_fine = n_rows < MOST_ROWS and n_bins.sum() >= LEAST_BINS * n_columns
    if not (is_bounded and is_repaid and is_fine) or bins.is_range.any():
        return NO_SIEVE
    n_meshes = min(math.ceil(_MESHES_PER_ROOT * n_rows**0.5 / LANES) * LANES, _MOST_MESHES)
    # A cut near either end gains by chance from few rows, so meshes are finest there.
    angles = np.arcsin(np.sqrt(np.arange(n_rows) / n_rows))
    size, n_values = n_meshes + LANES, n_rows * n_columns
    sieve = Sieve(
        size,
        meshes=np.empty(n_values, np.uint8),
        order=np.empty(n_values, np.uint16),
        walks=np.zeros(2 * size * n_columns, np.uint16),
    )
    rows = np.arange(n_rows + AHEAD, dtype=np.int32)
    lanes, steps = np.divmod((angles * (2 * n_meshes / np.pi)).astype(np.int32), n_meshes // LANES)
    weaving = Weaving(bins, sieve, rows, steps * LANES + lanes)

    def weave_span(_: int, span: tuple[int, int]) -> None:
        weave(
            weaving,
            Room(np.empty(n_rows, np.int32), *np.empty((2, n_bins.max() + 1), np.int32)),
            *span,
        )

    threads.map(
        weave_span,
        spans(0, n_columns, max(threads.share(n_columns), 8 * WORK_PER_THREAD // n_rows)),
    )
    return sieve
