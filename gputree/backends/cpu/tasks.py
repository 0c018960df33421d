"""Run stages of the search on the fit's threads."""

from typing import Any, NamedTuple

import numpy as np

from gputree.backends.cpu.memory import new_scratch
from gputree.backends.threads import Threads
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


class Runner:
    """Gives each thread a scratch of its own."""

    def __init__(self, fit: Fit, threads: Threads) -> None:
        self.fit, self.threads = fit, threads
        self._scratches: dict[int, Scratch] = {}

    def run(self, thread: int, task: Task) -> tuple[bool, bool]:
        """Run one task, on the thread of that number."""
        if thread not in self._scratches:
            self._scratches[thread] = new_scratch(self.fit, self.threads.cancelled)
        return run_stage(self.fit, self._scratches[thread], *task)

    def run_all(self, tasks: list[Task], is_long: bool = False) -> list[tuple[bool, bool]]:
        """Share tasks among the threads."""
        return self.threads.map(self.run, tasks, is_long)
