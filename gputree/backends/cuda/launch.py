"""Compile the kernels once, and launch them by name on the current stream."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from gputree.kernels.cuda.source import OPTIONS, cuda_source
from gputree.kernels.cuda.workspace import WARP
from gputree.kernels.struct import Struct

BLOCK_THREADS = 128
RESIDENT_THREADS = 1 << 18  # about what the largest cards run at once


@cache
def _module() -> Any:
    return cupy.RawModule(code=cuda_source(), options=OPTIONS)


@cache
def _kernel(name: str, card: int) -> Any:
    return _module().get_function(name)  # CuPy compiles and loads it for the current card


def launch(name: str, grid: tuple[int, ...], threads: int, *arguments: Struct | int) -> None:
    """Launch a grid of blocks, unless it is empty. CuPy passes an array of one record by value."""
    if min(grid) > 0:
        packed = tuple(a.packed if isinstance(a, Struct) else np.int64(a) for a in arguments)
        _kernel(name, cupy.cuda.runtime.getDevice())(tuple(map(int, grid)), (threads,), packed)


def launch_threads(name: str, count: int, *arguments: Struct | int) -> None:
    """Launch at least `count` threads."""
    launch(name, (-(-count // BLOCK_THREADS),), BLOCK_THREADS, *arguments)


def launch_warps(name: str, count: int, *arguments: Struct | int) -> None:
    """Launch at least `count` warps."""
    launch_threads(name, count * WARP, *arguments)
