"""Prediction on the card that holds the rows."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table
from gputree.backends.cuda.launch import launch_threads
from gputree.backends.cuda.memory import upload, upload_arrays
from gputree.data.features import Features
from gputree.kernels.layout import Journey, Router


def route(router: Router, features: Features, outcomes: NDArray[np.int64]) -> Any:
    """The outcome of each row's leaf, left on the card."""
    with features.blocks[0].values.device:
        on_card = Router(
            **upload_arrays({name: getattr(router, name) for name in router.item_types()})
        )
        answers = cupy.empty(features.n_rows, np.int64)
        journey = Journey(upload(column_table(features.blocks)), upload(outcomes), answers)
        launch_threads("route_rows", len(answers), on_card, journey)
        cupy.cuda.get_current_stream().synchronize()  # the caller may now reuse X on any stream
    return answers
