"""Prediction on the card that holds the rows."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table
from gputree.backends.cuda.launch import launch_threads
from gputree.backends.cuda.memory import upload, upload_struct
from gputree.data.features import Features
from gputree.kernels.layout import Answers, Bags, Ballots, Journey, Poll, Router
from gputree.kernels.struct import Struct


def route(router: Router, outcomes: NDArray[np.int64], features: Features, _: int | None) -> Any:
    """The outcome of each row's leaf, left on the card."""
    with features.blocks[0].values.device:
        answers = Answers(upload(outcomes), cupy.empty(features.n_rows, np.int64))
        _run("route_rows", features, upload_struct(router), answers)
    return answers.by_row


def poll(
    router: Router, ballots: Ballots, bags: Bags, width: int, features: Features, _: int | None
) -> Poll:
    """Each row's sums over the trees, left on the card."""
    with features.blocks[0].values.device:
        sums = cupy.zeros(features.n_rows * width, np.float64)
        found = Poll(upload_struct(bags), sums, cupy.zeros(features.n_rows, np.int32))
        _run("poll_trees", features, upload_struct(router), upload_struct(ballots), found)
    return found


def _run(kernel: str, features: Features, *arguments: Struct) -> None:
    journey = Journey(upload(column_table(features.blocks)), features.n_rows)
    launch_threads(kernel, features.n_rows, *arguments, journey)
    cupy.cuda.get_current_stream().synchronize()  # the caller may now reuse X on any stream
