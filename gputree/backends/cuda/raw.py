"""Put the raw columns where kernels can read them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import cupy
import numpy as np
from numpy.lib.array_utils import byte_bounds

from gputree.backends.columns import column_table
from gputree.backends.cuda.memory import upload
from gputree.backends.cuda.transfer import send
from gputree.backends.protocol import Records, Unusable
from gputree.backends.threads import Threads
from gputree.data.columns import Block
from gputree.data.features import Features
from gputree.kernels.layout import Journey
from gputree.kernels.struct import address_of

_MAPPED, _READ_ONLY = 0x02, 0x08  # flags of cudaHostRegister


def card_of(features: Features) -> Any:
    """The card that holds a GPU array's columns."""
    return features.blocks[0].values.device


def journey_of(features: Features) -> Journey:
    """Those columns, for kernels on that card, which is the current one."""
    return Journey(upload(column_table(features.blocks)), features.n_rows)


class Upload:
    """Copies of host blocks."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        hosts = {id(host): host for block in blocks for host in block.arrays}
        copies = {key: cupy.empty(host.nbytes, np.uint8) for key, host in hosts.items()}
        self._pairs = [(host, copies[key]) for key, host in hosts.items()]
        self._n_rows = blocks[0].values.shape[0]

        def locate(host: Any) -> tuple[int, tuple[int, ...]]:
            steps = (1, len(host)) if _is_by_column(host) else (host.shape[1], 1)
            return address_of(copies[id(host)]), tuple(host.itemsize * step for step in steps)

        self.columns = column_table(blocks, locate)

    def send(self, on_arrival: Callable[[int, int], None], threads: Threads) -> None:
        """Copy all rows, calling `on_arrival(start, stop)` to queue work on those that are in."""
        by_row = [pair for pair in self._pairs if not _is_by_column(pair[0])]
        by_row.sort(key=lambda pair: pair[0].nbytes)
        flat = [(host.T.reshape(-1), copy) for host, copy in self._pairs if _is_by_column(host)]
        send(flat + by_row[:-1], threads)
        if by_row:
            send(by_row[-1:], threads, on_arrival)
        else:
            on_arrival(0, self._n_rows)


def _is_by_column(host: Any) -> bool:
    """Or part of a sparse matrix: either must arrive whole before any row is binned."""
    return bool(host.ndim == 1 or (host.flags.f_contiguous and not host.flags.c_contiguous))


def map_in_place(blocks: Sequence[Block], cleanup: ExitStack) -> Records:
    """Pin host blocks where they lie. Kernels then read them across the bus, which is slow."""
    runtime, shifts = cupy.cuda.runtime, {}
    hosts = [host for block in blocks for host in block.arrays]
    for low, high, sharers in _regions(hosts):
        is_writeable = all(host.flags.writeable for host in sharers)
        try:
            runtime.hostRegister(low, high - low, _MAPPED | _READ_ONLY * (not is_writeable))
        except runtime.CUDARuntimeError as error:
            raise Unusable(
                f"X does not fit in GPU memory, and cannot be pinned on the host ({error}). "
                "Free some memory, or use a larger card."
            ) from None
        cleanup.callback(runtime.hostUnregister, low)
        shift = runtime.pointerGetAttributes(low).devicePointer - low
        shifts.update(dict.fromkeys(map(id, sharers), shift))
    return column_table(
        blocks, lambda host: (address_of(host) + shifts.get(id(host), 0), host.strides)
    )


def _regions(hosts: Sequence[Any]) -> list[tuple[int, int, list[Any]]]:
    """The bytes that arrays lie in, and which do. CUDA pins no byte twice, nor an empty range."""
    regions: list[tuple[int, int, list[Any]]] = []
    for host in sorted((host for host in hosts if host.size), key=byte_bounds):
        (low, high), sharers = byte_bounds(host), list[Any]()
        if regions and low < regions[-1][1]:
            low, reached, sharers = regions.pop()
            high = max(high, reached)
        sharers.append(host)
        regions.append((low, high, sharers))
    return regions
