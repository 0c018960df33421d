"""Pick a backend, and fall back to the CPU where CUDA cannot be used."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from importlib import import_module
from typing import Any

from gputree.backends.cpu.backend import CpuBackend
from gputree.backends.protocol import Backend, CardReport, Unusable
from gputree.backends.threads import Threads
from gputree.data.arrays import is_on_device
from gputree.data.features import SpreadFeatures
from gputree.data.notices import warn
from gputree.data.problem import Problem

AUTO_CUDA_VALUES = 50_000_000  # rows x columns x trees from which "auto" tries the GPU
BACKEND_NAME = re.compile(r"auto|cpu|cuda(:[0-9]{1,4})?")


class BackendFallbackWarning(UserWarning):
    """CUDA was asked for but cannot be used, so the same model was fitted on the CPU."""


def adopt(given: Any) -> Any:
    """Any library's GPU array as a CuPy view that is ready to read. Other input is left alone."""
    return _cuda().adopt(given) if is_on_device(given) else given


def at_home(*given: Any) -> AbstractContextManager[Any]:
    """A context in which the card of the first GPU array, if there is one, is the current one."""
    return next((_cuda().home_of(array) for array in given if is_on_device(array)), nullcontext())


def run_on_backend[Result](
    choice: str, problem: Problem, n_values: int, threads: Threads, job: Callable[[Backend], Result]
) -> Result:
    """Run a job on the backend that `choice` leads to. A fault in a kernel is not caught."""
    if isinstance(problem.features, SpreadFeatures):
        return import_module("gputree.backends.dask.backend").run(choice, problem, job)
    is_large = problem.features.is_on_device or n_values >= AUTO_CUDA_VALUES
    if choice.startswith("cuda") or (choice == "auto" and is_large):
        try:
            card = choice.partition(":")[2]
            return _cuda().run(problem, int(card) if card else None, threads, job)
        except Unusable as reason:
            if choice != "auto":
                warn_of_fallback(choice, reason)
    with closing(CpuBackend(problem, threads)) as backend:
        return job(backend)


def warn_of_fallback(choice: str, reason: object) -> None:
    """Once for each fit."""
    message = f"backend={choice!r} cannot be used, so the fit runs on the CPU. {reason}"
    warn(message, BackendFallbackWarning)


def open_cuda(problem: Problem) -> Backend:
    """One that outlives a call, on the current card. It may raise `Unusable`."""
    return _cuda().opened(problem)


def cuda_report() -> list[CardReport]:
    """For each card, or else for CUDA as a whole: whether it runs a kernel, and why."""
    try:
        return _cuda().report()
    except Unusable as reason:
        return [CardReport("cuda", False, str(reason))]


def _cuda() -> Any:
    try:
        import_module("cupy")
    except ImportError as error:
        raise Unusable(
            f"CuPy cannot be imported ({error}). Install gputree with its extra 'cuda13' or "
            "'cuda12', whichever `nvidia-smi` reports."
        ) from None
    return import_module("gputree.backends.cuda.device")
