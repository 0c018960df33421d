"""Large copies between the host and a card, in pieces that threads pass through pinned memory.

The driver does the same for pageable memory, but on one thread, at a fraction of the bus's speed.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from gputree.backends.cuda.memory import Vector
from gputree.backends.threads import Threads, spans

PIECE_BYTES = 1 << 22
MOST_THREADS = 8

type Piece = tuple[NDArray[Any], Any, int, int]  # a host array, its bytes on the card, and a span


def send(
    pairs: Sequence[tuple[NDArray[Any], Any]],
    threads: Threads,
    on_arrival: Callable[[int, int], None] = lambda start, stop: None,
) -> None:
    """Copy host arrays in C order. `on_arrival(start, stop)` may queue work behind each piece."""

    def send_piece(host: NDArray[Any], there: Any, start: int, stop: int) -> None:
        staged = pinned(len(there))
        staged.view(host.dtype).reshape(host.shape)[...] = host
        there.set(staged)
        on_arrival(start, stop)
        cupy.cuda.get_current_stream().synchronize()  # before `staged` is used again

    _in_pieces(send_piece, pairs, threads)


def fetch(vectors: Mapping[str, Any], threads: Threads) -> dict[str, NDArray[Any]]:
    """Host copies of vectors, whether ours or CuPy's."""

    def fetch_piece(host: NDArray[Any], there: Any, *_: int) -> None:
        host[:] = there.get(out=pinned(len(there))).view(host.dtype)

    found, pairs = {}, []
    for name, vector in vectors.items():
        there = vector.memory if isinstance(vector, Vector) else vector.view(np.uint8)
        if len(there) < PIECE_BYTES:
            found[name] = vector.get()
        else:
            found[name] = np.empty(len(vector), vector.dtype)
            pairs.append((found[name], there))
    _in_pieces(fetch_piece, pairs, threads)
    return found


def _in_pieces(
    copy: Callable[[NDArray[Any], Any, int, int], None],
    pairs: Sequence[tuple[NDArray[Any], Any]],
    threads: Threads,
) -> None:
    """It begins after all earlier work on the current stream, and has ended when it returns."""
    pieces = [
        (host, there, *span)
        for host, there in pairs
        if host.size
        for span in spans(0, len(host), PIECE_BYTES // host[:1].nbytes)
    ]
    if not pieces:
        return
    cupy.cuda.get_current_stream().synchronize()
    threads = threads.at_most(min(MOST_THREADS, sum(len(pair[1]) for pair in pairs) // PIECE_BYTES))
    card = cupy.cuda.runtime.getDevice()
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(threads.count)]

    def take(thread: int, piece: Piece) -> None:
        host, there, start, stop = piece
        size = host[:1].nbytes
        with cupy.cuda.Device(card), streams[thread]:
            copy(host[start:stop], there[start * size : stop * size], start, stop)

    threads.map(take, pieces)


def pinned(size: int) -> NDArray[np.uint8]:
    """From CuPy's pool of pinned memory, since pinning takes longer than a copy."""
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)
