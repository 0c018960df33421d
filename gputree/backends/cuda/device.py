"""Find a working card, and run a job on it with memory of its own."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import cupy

from gputree.backends.cuda.backend import CudaBackend
from gputree.backends.cuda.raw import card_of
from gputree.backends.protocol import Backend, CardReport, Unusable
from gputree.backends.threads import Threads
from gputree.data.problem import Problem

_PROBE = 'extern "C" __global__ void probe(int* flag) { atomicAdd(flag, 1); }'
_OLDEST_CAPABILITY = 75
_OUT_OF_MEMORY = 2  # the status of a driver that has no room to load or launch a kernel


def home_of(given: Any) -> Any:
    """The card that holds a GPU array. CuPy would copy the array to use it on another."""
    address = given.__cuda_array_interface__["data"][0]
    card = cupy.cuda.runtime.pointerGetAttributes(address).device if address else -1
    return cupy.cuda.Device(card if card >= 0 else None)  # no card owns the system's own memory


def adopt(given: Any) -> Any:
    """A CuPy view of a GPU array, once every stream has finished writing it."""
    with home_of(given) as device:
        device.synchronize()  # a CuPy array does not remember the stream that filled it
        return cupy.asarray(given)


def run[Result](
    problem: Problem, card: int | None, threads: Threads, job: Callable[[Backend], Result]
) -> Result:
    """Run a job on a card: by default, the one that holds the data, or else the current one."""
    if card is None and problem.features.is_on_device:
        card = card_of(problem.features).id
    with _working_device(card):
        try:
            allocator = cupy.cuda.using_allocator(_own_pool().malloc)
            with allocator, closing(CudaBackend(problem, threads)) as backend:
                return job(backend)
        except (MemoryError, RuntimeError) as error:  # CuPy's sorts raise a plain MemoryError
            if isinstance(error, RuntimeError) and getattr(error, "status", 0) != _OUT_OF_MEMORY:
                raise
            raise Unusable(
                f"The job does not fit in GPU memory ({error}). Free some, or use a larger card."
            ) from None


def _own_pool() -> Any:
    """It keeps within any limit that the caller has set on CuPy's default pool."""
    pool, shared = cupy.cuda.MemoryPool(), cupy.get_default_memory_pool()
    limit = shared.get_limit()
    if limit or shared.free_bytes() > cupy.cuda.runtime.memGetInfo()[0] // 4:
        shared.free_all_blocks()  # what the caller has freed, but CuPy still holds
    pool.set_limit(size=limit and max(limit - shared.used_bytes(), 1))  # 0 is no limit
    return pool


def opened(problem: Problem) -> Backend:
    """See `switch.open_cuda`."""
    with _working_device(None):
        return CudaBackend(problem, Threads(1))


def report() -> list[CardReport]:
    """See `switch.cuda_report`."""
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError:  # there is no driver, as the probe goes on to say
        count = 0
    return [_report(card) for card in range(max(count, 1))]


def _report(card: int) -> CardReport:
    try:
        with _working_device(card) as device:
            free, total = (size / 2**30 for size in cupy.cuda.runtime.memGetInfo())
    except Unusable as reason:
        return CardReport(f"cuda:{card}", False, str(reason))
    kind = f"compute capability {int(device.compute_capability) / 10}"
    words = f"It ran a kernel, and has {kind} and {free:.1f} of {total:.1f} GiB free."
    return CardReport(f"cuda:{card}", True, words)


def _working_device(card: int | None) -> Any:
    """CuPy imports without a driver or a compiler, so only running a kernel tells."""
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        if (card or 0) >= count:
            raise Unusable(f"There is no card {card or 0}: CUDA sees {count}, numbered from 0.")
        with cupy.cuda.Device(card) as device:
            if int(device.compute_capability) < _OLDEST_CAPABILITY:
                raise Unusable("The card is too old: it needs compute capability 7.5 or later.")
            flag = cupy.zeros(1, "int32")
            cupy.RawKernel(_PROBE, "probe")((1,), (1,), (flag,))
            flag.get()
    except Unusable:
        raise
    except Exception as error:  # drivers, loaders and NVRTC each raise their own kinds
        raise Unusable(
            f"CuPy cannot run a kernel ({type(error).__name__}: {error}). Check that `nvidia-smi` "
            "shows a card, and that the extra 'cuda13' or 'cuda12' matches its CUDA version."
        ) from None
    return device
