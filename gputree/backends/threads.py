"""The threads of one fit or prediction. Kernels release the GIL, so they run side by side."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from copy import copy
from itertools import pairwise
from queue import Empty, SimpleQueue
from types import TracebackType
from typing import Any, Self

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from gputree.data.cores import usable_cores

WORK_PER_THREAD = 50_000  # values; waking a thread for fewer costs more than it saves

# A child that was forked while another thread compiled or loaded a kernel would wait for ever.
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def thread_count(n_jobs: int | None, work: int) -> int:
    """How many threads to use on `work` values."""
    useful = work // WORK_PER_THREAD
    return 1 if useful < 2 else min(usable_cores(n_jobs), useful)


def spans(start: int, stop: int, longest: int) -> list[tuple[int, int]]:
    """Cut a range into the fewest nearly equal pieces that are no longer than `longest`."""
    count = -(-(stop - start) // max(longest, 1))
    cuts = [start + (stop - start) * i // max(count, 1) for i in range(count + 1)]
    return list(pairwise(cuts))


class Threads:
    """A pool that lives as long as its `with` block, so that a forked child inherits none.

    Unlike `ThreadPoolExecutor`, it lets the caller take a share of short tasks, and does not keep
    an interrupted program from ending. Kernels that may run long watch `cancelled`.
    """

    def __init__(self, count: int) -> None:
        self.count, self.is_inline = count, False
        self.cancelled = np.zeros(1, np.uint8)
        self._inboxes: list[SimpleQueue[Callable[[int], None] | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: Any, traceback: TracebackType | None) -> None:
        self.cancelled[0] = 1
        for inbox in self._inboxes:
            inbox.put(None)

    def share(self, n_items: int) -> int:
        """How many items to put in a task, so that each thread gets a few and all end together."""
        return -(-n_items // (4 * self.count)) if self.count > 1 else n_items

    def at_most(self, count: int) -> "Threads":
        """The first of these threads, and at least one."""
        fewer = copy(self)
        fewer.count = max(min(self.count, count), 1)
        return fewer

    def inline(self) -> "Threads":
        """A pool for use inside a task: it runs all on the caller, and is cancelled with this."""
        inner = Threads(1)
        inner.is_inline, inner.cancelled = True, self.cancelled
        return inner

    def map[Item, Result](
        self,
        task: Callable[[int, Item], Result],
        items: Sequence[Item],
        is_long: bool = False,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> list[Result]:
        """Run `task(thread, item)` on each item, in turn as threads come free.

        If a task `is_long`, the caller only waits, and so stays able to answer Ctrl-C. As it
        waits, it calls `meanwhile` now and then.
        """
        is_long = is_long and not self.is_inline
        if len(items) == 1 and not (is_long or self.cancelled[0]):
            return [task(0, items[0])]
        results: list[Any] = [None] * len(items)
        turns: Iterator[int] = iter(range(len(items)))
        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

        def take_turns(thread: int) -> None:
            for turn in turns:
                if self.cancelled[0]:
                    raise CancelledError
                results[turn] = task(thread, items[turn])

        def report(thread: int) -> None:
            try:
                take_turns(thread)
            except BaseException as error:
                outcomes.put(error)
            else:
                outcomes.put(None)

        helpers = range(0 if is_long else 1, min(self.count, len(items)))
        for thread in helpers:
            self._inbox(thread).put(report)
        if not is_long:
            take_turns(0)
        for _ in helpers:
            if (error := _await(outcomes, meanwhile)) is not None:
                raise error
        return results

    def _inbox(self, thread: int) -> SimpleQueue[Callable[[int], None] | None]:
        while len(self._inboxes) <= thread:
            self._inboxes.append(SimpleQueue())
            arguments = self._inboxes[-1], len(self._inboxes) - 1
            threading.Thread(target=_serve, args=arguments, name="gputree", daemon=True).start()
        return self._inboxes[thread]


def _await(
    outcomes: SimpleQueue[BaseException | None], meanwhile: Callable[[], None]
) -> BaseException | None:
    while True:
        with suppress(Empty):  # an endless wait can miss a signal, and on Windows always does
            return outcomes.get(timeout=0.1)
        meanwhile()


def _serve(inbox: SimpleQueue[Callable[[int], None] | None], thread: int) -> None:
    while (job := inbox.get()) is not None:
        job(thread)
        del job  # it holds the fit's arrays
