"""What `import cupy` gives on the pretend card."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np

from tests.emulation import arrays, kernels, memory


class Stream(nullcontext):
    """Everything runs at once here, so there is nothing to wait for."""

    def __init__(self, non_blocking=False):
        super().__init__(self)

    def synchronize(self):
        pass


asarray, empty = arrays.asarray, arrays.empty
argsort, cumsum, flatnonzero, searchsorted = (
    partial(arrays.call, name) for name in ("argsort", "cumsum", "flatnonzero", "searchsorted")
)
RawKernel, RawModule = kernels.RawKernel, kernels.RawModule


def arange(stop, dtype=None):
    return asarray(np.arange(stop, dtype=dtype))


def zeros(shape, dtype):
    return asarray(np.zeros(shape, dtype))


def get_default_memory_pool():
    return memory.default_pool


cuda = SimpleNamespace(
    Device=arrays.Device,
    MemoryPool=memory.MemoryPool,
    Stream=Stream,
    alloc_pinned_memory=lambda size: bytearray(b"\xa5" * (size + 512)),  # CuPy rounds it up
    get_current_stream=Stream,
    using_allocator=memory.using_allocator,
    get_allocator=memory.get_allocator,
    runtime=SimpleNamespace(
        CUDARuntimeError=memory.CUDARuntimeError,
        getDevice=lambda: 0,
        getDeviceCount=lambda: 1,
        hostRegister=memory.pin,
        hostUnregister=memory.pinned.pop,
        memGetInfo=lambda: (memory.capacity - memory.used(), memory.capacity),
        pointerGetAttributes=lambda ptr: SimpleNamespace(device=0, devicePointer=ptr),
    ),
)
