"""What a waiting user sees on standard error: a bar, and a word about compilation."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

QUIET_SECONDS = 1.0  # a fit that ends sooner shows no bar
_BAR_FORMAT = "gputree: growing {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def expected_steps(n_rows: int, max_depth: int, n_trees: float) -> int:
    """A row counts once for each level, down to the depth that a tree is expected to reach."""
    return math.ceil(n_rows * min(max_depth, math.ceil(math.log2(n_rows)) + 1) * n_trees)


class Progress:
    """Counts steps up to a total."""

    def __init__(self, is_shown: bool, total: int) -> None:
        self._is_shown, self._total, self._done = is_shown, total, 0
        self._began = time.monotonic()
        self._bar: Any = None
        self._lock = threading.Lock()

    def close(self) -> None:
        """Take the bar away."""
        with self._lock:
            self._is_shown = False
            if self._bar is not None:
                self._bar.close()

    def advance(self, steps: int) -> None:
        """Count more steps. Any thread may call this."""
        with self._lock:
            self._done = min(self._done + steps, self._total)
            if self._bar is not None:
                self._bar.update(self._done - self._bar.n)
            elif self._is_shown and time.monotonic() - self._began >= QUIET_SECONDS:
                from tqdm import tqdm

                self._bar = tqdm(
                    total=self._total, initial=self._done, leave=False, bar_format=_BAR_FORMAT
                )


class _CompileNotice(event.Listener):
    is_given = False

    def on_start(self, happening: event.Event) -> None:
        is_ours = happening.data["dispatcher"].py_func.__module__.startswith("gputree.")
        if is_ours and not _CompileNotice.is_given:
            _CompileNotice.is_given = True
            print("gputree: compiling kernels, once; later runs reuse them.", file=sys.stderr)

    def on_end(self, happening: event.Event) -> None:
        """Only the start is told."""


@contextmanager
def reporting(verbose: Any, total: int) -> Iterator[Progress]:
    """Report on a fit: always if `verbose` is true, and at a terminal if it is "auto"."""
    at_terminal = sys.stderr is not None and sys.stderr.isatty()
    progress = Progress(at_terminal if verbose == "auto" else bool(verbose), total)
    try:
        if verbose and sys.stderr is not None:
            with event.install_listener("numba:compile", _CompileNotice()):
                yield progress
        else:
            yield progress
    finally:
        progress.close()
