"""Compile the kernels once, and launch them by name on the current stream."""

from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from gputree.kernels.cuda.source import OPTIONS, cuda_source
from gputree.kernels.cuda.workspace import WARP
from gputree.kernels.struct import Struct

BLOCK_THREADS = 128
STATIC_SHARED_BYTES = 5 << 10  # no kernel that takes dynamic shared memory declares more


class Limits(NamedTuple):
    """What a card has."""

    n_processors: int
    shared_bytes: int  # of dynamic shared memory, for one block

    @property
    def n_threads(self) -> int:
        """How many threads it runs at once, at most."""
        return 2048 * self.n_processors


@cache
def _limits(card: int) -> Limits:
    found = cupy.cuda.Device(card).attributes
    shared = found["MaxSharedMemoryPerBlockOptin"] - STATIC_SHARED_BYTES
    return Limits(found["MultiProcessorCount"], shared)


def limits() -> Limits:
    """Those of the current card."""
    return _limits(cupy.cuda.runtime.getDevice())


@cache
def _module() -> Any:
    return cupy.RawModule(code=cuda_source(), options=OPTIONS)


@cache
def _kernel(name: str, card: int, takes_shared: bool) -> Any:
    kernel = _module().get_function(name)  # CuPy compiles and loads it for the current card
    if takes_shared:
        kernel.max_dynamic_shared_size_bytes = _limits(card).shared_bytes
    return kernel


def load_kernels() -> None:
    """For the current card. Threads that came to this together would each compile them all."""
    _kernel("bin_rows", cupy.cuda.runtime.getDevice(), False)


def launch(
    name: str, grid: tuple[int, ...], threads: int, *arguments: Struct | int, shared: int = 0
) -> None:
    """Launch a grid of blocks, unless it is empty. CuPy passes an array of one item by value."""
    if min(grid) > 0:
        packed = tuple([a.opaque if isinstance(a, Struct) else np.int64(a) for a in arguments])
        kernel = _kernel(name, cupy.cuda.runtime.getDevice(), shared > 0)
        kernel(tuple(map(int, grid)), (threads,), packed, shared_mem=shared)


def launch_threads(name: str, count: int, *arguments: Struct | int) -> None:
    """Launch at least `count` threads."""
    launch(name, (-(-count // BLOCK_THREADS),), BLOCK_THREADS, *arguments)


def launch_warps(name: str, count: int, *arguments: Struct | int) -> None:
    """Launch at least `count` warps."""
    launch_threads(name, count * WARP, *arguments)
