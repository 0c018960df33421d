"""Prediction on the CPU's cores."""

import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table
from gputree.backends.threads import Threads, spans, thread_count
from gputree.data.features import Features
from gputree.kernels.cpu.predict import BLOCK_ROWS, Block, route_rows
from gputree.kernels.layout import Journey, Router
from gputree.kernels.struct import address_of

_MOST_STEPS_PER_TASK = 1 << 26  # short enough for Ctrl-C


def route(
    router: Router, features: Features, outcomes: NDArray[np.int64], n_jobs: int | None
) -> NDArray[np.int64]:
    """The outcome of each row's leaf."""
    n_rows, blocks = features.n_rows, features.blocks
    matrix = (address_of(blocks[0].values), *blocks[0].values.strides) if len(blocks) == 1 else ()
    journey = Journey(column_table(blocks), outcomes, np.empty(n_rows, np.int64), *matrix)

    def route_span(_: int, span: tuple[int, int]) -> None:
        _keep_alive = blocks  # if the caller is interrupted, this thread may still be reading
        route_rows(router, journey, Block(*np.empty((3, BLOCK_ROWS), np.int64)), *span)

    with Threads(thread_count(n_jobs, n_rows * min(router.depth, 16) // 4)) as threads:
        share = -(-n_rows // (4 * threads.count)) if threads.count > 1 else n_rows
        threads.map(
            route_span, spans(0, n_rows, min(share, _MOST_STEPS_PER_TASK // (router.depth + 1)))
        )
    return journey.answers
