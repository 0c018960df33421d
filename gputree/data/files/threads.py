"""Share out the reading of a file. Arrow's own pool is the process's, and would ignore `n_jobs`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_THREADED_CELLS = 100_000


def threads_for(n_rows: int, n_columns: int, n_threads: int) -> int:
    """How many are worth starting to read so many columns."""
    return 1 if n_rows * n_columns < _THREADED_CELLS else min(n_threads, n_columns)


def mapped[Part, Result](
    work: Callable[[Part], Result], parts: Iterable[Part], n_threads: int
) -> Iterator[Result]:
    """As `map`. Only a few parts are drawn ahead, so a file's text is never all in memory."""
    if n_threads == 1:
        yield from map(work, parts)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        pending: deque[Future[Result]] = deque()
        for part in parts:
            pending.append(pool.submit(work, part))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
