"""Arrays in a worker's own scratch file, for partitions that its memory cannot hold."""

import mmap
import os
import tempfile
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SEGMENT_BYTES = 1 << 28  # each map takes a file descriptor


class Spill:
    """The file has no name, so nothing is left of it however the worker ends."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed on the next line)
        weakref.finalize(self, self._file.close)
        self._segments: list[mmap.mmap] = []
        self._lock, self._used, self._end = threading.Lock(), 0, 0

    def empty(self, count: int, dtype: Any) -> NDArray[Any]:
        """As `np.empty`."""
        size = count * np.dtype(dtype).itemsize
        size += -size % mmap.ALLOCATIONGRANULARITY
        if size == 0:
            return np.empty(0, dtype)
        with self._lock:
            if self._used + size > self._end:
                self._used, self._end = self._end, self._end + max(size, _SEGMENT_BYTES)
                self._file.truncate(self._end)
                length = self._end - self._used
                self._segments.append(mmap.mmap(self._file.fileno(), length, offset=self._used))
            if hasattr(os, "posix_fallocate"):  # or a full disk would kill the worker later
                os.posix_fallocate(self._file.fileno(), self._used, size)
            segment, self._used = self._segments[-1], self._used + size
            return np.frombuffer(
                segment, dtype, count, len(segment) - (self._end - self._used) - size
            )

    def release(self) -> None:
        """Leave the pages to the system's cache. Dask would count them as the worker's own."""
        for segment in self._segments if hasattr(mmap, "MADV_DONTNEED") else ():
            segment.madvise(mmap.MADV_DONTNEED)
