"""Prediction on the card that holds the rows."""

from typing import Any
from weakref import WeakKeyDictionary

import cupy
import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table
from gputree.backends.cuda.launch import launch_threads
from gputree.backends.cuda.memory import upload, upload_struct
from gputree.data.features import Features
from gputree.kernels.layout import Answers, Bags, Ballots, Journey, Poll, Router
from gputree.kernels.struct import Struct

# A model's layout is sent to each card once, and leaves with the model.
_UPLOADS: WeakKeyDictionary[Struct, dict[int, Any]] = WeakKeyDictionary()


def route(router: Router, outcomes: NDArray[np.int64], features: Features, _: int | None) -> Any:
    """The outcome of each row's leaf, left on the card."""
    with features.blocks[0].values.device:
        answers = Answers(upload(outcomes), cupy.empty(features.n_rows, np.int64))
        _run("route_rows", features, _on_card(router), answers)
    return answers.by_row


def poll(
    router: Router,
    ballots: Ballots,
    bags: Bags,
    start: NDArray[np.float64],
    features: Features,
    _: int | None,
) -> Poll:
    """Each row's sums over the trees, from `start`, left on the card."""
    with features.blocks[0].values.device:
        sums = cupy.empty((features.n_rows, len(start)), np.float64)
        sums[:] = cupy.asarray(start)
        n_voters = cupy.zeros(features.n_rows if len(bags.bounds) else 0, np.int32)
        found = Poll(upload_struct(bags), sums.reshape(-1), len(start), 1, n_voters)
        _run("poll_trees", features, _on_card(router), _on_card(ballots), found)
    return found


def _on_card(struct: Struct) -> Struct:
    copies, card = _UPLOADS.setdefault(struct, {}), cupy.cuda.runtime.getDevice()
    if card not in copies:
        copy = upload_struct(struct)
        cupy.cuda.get_current_stream().synchronize()  # other streams may use it next
        copies[card] = copy
    return copies[card]


def _run(kernel: str, features: Features, *arguments: Struct) -> None:
    journey = Journey(upload(column_table(features.blocks)), features.n_rows)
    launch_threads(kernel, features.n_rows, *arguments, journey)
    cupy.cuda.get_current_stream().synchronize()  # the caller may now reuse X on any stream
