"""Run stages of the search on the fit's threads."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cpu.memory import new_scratch
from gputree.backends.threads import Threads
from gputree.data.features import Block
from gputree.kernels.cpu.stages import Cells, run_stage
from gputree.kernels.cpu.subtree import Batch
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import Fit

NO_CELLS = Cells(np.empty(0, np.int64))
_NOTHING: dict[str, Any] = {
    name: 0 if item is None else np.empty(0, item) for name, item in Batch.item_types().items()
}
_NO_BATCH = Batch(**_NOTHING)


class Task(NamedTuple):
    """The arguments of `run_stage` that vary."""

    visit: Visit
    stage: int
    start: int = 0
    stop: int = 0
    extra: int = 0
    table: Cells = NO_CELLS
    batch: Batch = _NO_BATCH


@dataclass
class Room:
    """What one thread keeps from task to task, and from tree to tree."""

    # Kernels know the raw columns by address, and an interrupted fit's thread may still be reading.
    blocks: list[Block]
    scratch: Scratch | None = None
    histograms: NDArray[np.int64] | None = None


class Runner:
    """Runs the tasks of one stand."""

    def __init__(self, fit: Fit, threads: Threads, rooms: list[Room]) -> None:
        self.fit, self.threads, self.rooms = fit, threads, rooms

    def run(self, thread: int, task: Task) -> tuple[bool, bool]:
        """Run one task, on the thread of that number."""
        room = self.rooms[thread]
        room.scratch = room.scratch or new_scratch(self.fit, self.threads.cancelled)
        return run_stage(self.fit, room.scratch, *task)

    def run_all(self, tasks: list[Task], is_long: bool = False) -> list[tuple[bool, bool]]:
        """Share tasks among the threads."""
        return self.threads.map(self.run, tasks, is_long)
