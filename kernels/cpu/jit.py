"""How kernels are compiled and cached. No other file sets a Numba option."""

import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

from numba import config, types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

import gputree.kernels.cpu.spans  # noqa: F401 (without it, no kernel could take a struct)

# Kernels allocate nothing, so they need no reference counts. No fastmath: CUDA must match.
_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _LabelledFiles(IndexDataCacheFile):
    """Numba writes its index before the code that it lists, and reuses the names of files.

    After a full disk, or beside another process, the index may thus point at other code.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        found = super().load(key)
        return found[2] if found and found[:2] == (self._source_stamp, key) else None


class _DigestCache(FunctionCache):
    """Numba notices a change to a function's own file only; this notices one to any kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _source_digest(), config.BOUNDSCHECK
        self._cache_file = _LabelledFiles(self._cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process time, nothing more
            super().save_overload(signature, compiled)


class _LinkOnlyLibrary(JITCodeLibrary):
    """Numba optimises and assembles each function again in every caller; this waits for the last.

    The search is six calls deep, so that cuts a first fit to a third.
    """

    def _optimize_final_module(self) -> None:
        """Left to the kernel that links this in."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LinkOnlyCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        self.state.library = _LinkOnlyLibrary(context.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        compiled = super().compile_extra(function)._replace(entry_point=object())
        context.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])
        return compiled


class _Helper(CPUDispatcher):
    def __init__(self, function: Any, **options: Any) -> None:
        options = _OPTIONS | {"no_cpython_wrapper": True} | options
        super().__init__(function, targetoptions=options, pipeline_class=_LinkOnlyCompiler)

    def add_overload(self, compiled: Any) -> None:
        self.overloads[tuple(compiled.signature.args)] = compiled  # Python cannot call it

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would otherwise compile a copy for each constant and each width of integer.
        plain = map(types.unliteral, args)
        widened = tuple(types.int64 if kind in types.signed_domain else kind for kind in plain)
        return super().get_call_template(widened, kws)


class _Kernel(CPUDispatcher):
    def _compile_for_args(self, *args: Any) -> Any:
        # On another thread, since LLVM neither returns to Python soon nor passes Ctrl-C on.
        outcome: Future[Any] = Future()

        def compile_aside() -> None:
            try:
                outcome.set_result(CPUDispatcher._compile_for_args(self, *args))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=compile_aside, daemon=True).start()
        while not outcome.done():
            wait([outcome], timeout=0.1)
        return outcome.result()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = _Kernel(function, targetoptions=_OPTIONS | {"nogil": True})
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        dispatcher._cache = _DigestCache(function)
    return cast("Function", dispatcher)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast("Function", _Helper(function, forceinline=False))  # or it takes its caller's


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper that is always copied into its callers."""
    return cast("Function", _Helper(function, forceinline=True))
