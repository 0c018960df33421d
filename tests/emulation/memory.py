"""The pretend card's memory: how much there is, and which addresses a kernel may be given."""

import weakref

import numpy as np

capacity = 1 << 30
pinned = {}
_allocations = {}


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


def used():
    return sum(_allocations.copy().values())


def allocate(size):
    """Bytes of garbage."""
    if used() + size > capacity:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
    block = np.full(size, 0xA5, np.uint8)
    _allocations[block.ctypes.data] = size
    weakref.finalize(block, _allocations.pop, block.ctypes.data)
    return block


def holds(address):
    ranges = _allocations | pinned
    return any(start <= address < start + size for start, size in ranges.items())
