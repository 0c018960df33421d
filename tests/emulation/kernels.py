"""`RawModule` and `RawKernel` on the host."""

import ctypes
import hashlib
import re
import subprocess
import tempfile
import threading
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

from gputree.kernels import layout
from gputree.kernels.cuda import workspace
from gputree.kernels.struct import SPAN
from tests.emulation import memory
from tests.emulation.arrays import DeviceArray

HEADER = Path(__file__).with_name("cuda_on_host.h")
BUILDS = Path(__file__).with_name("__pycache__")
# No contraction stands for --fmad=false.
FLAGS = "-std=c++17 -O2 -shared -fPIC -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE"
SIGNATURE = re.compile(r"__global__ void\s+(?:__launch_bounds__\([^)]*\)\s+)?(\w+)\(([^)]*)\)")
STRUCTS = vars(layout) | vars(workspace)

launches = Counter()
_one_at_a_time = threading.Lock()


@cache
def _build(code):
    entries = [
        f'extern "C" const char* launch_{name}(const unsigned* shape, void** arguments) '
        f"{{ return host::launch({name}, shape, arguments); }}"
        for name, _ in SIGNATURE.findall(code)
    ]
    anchor = "namespace { [[gnu::used]] __shared__ char anchor; }"
    text = "\n".join([HEADER.read_text(), code, anchor, *entries])
    library = BUILDS / f"{hashlib.sha256((FLAGS + text).encode()).hexdigest()[:16]}.so"
    if not library.exists():
        BUILDS.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as folder:
            built = Path(folder, "built.so")
            command = ["g++", *FLAGS.split(), "-x", "c++", "-", "-o", built]
            subprocess.run(command, input=text, text=True, check=True)
            built.replace(library)
    return ctypes.CDLL(str(library))


@cache
def _parameters(code):
    macro = re.search(r"#define ROUND_ARGUMENTS((?:.*\\\n)+.*)", code)
    common = macro[1].replace("\\", "") if macro else ""
    found = SIGNATURE.findall(code)
    return {name: text.replace("ROUND_ARGUMENTS", common).split(",") for name, text in found}


def _check_spans(record):
    for name in record.dtype.names:
        if record.dtype[name] == SPAN:
            assert not record[name]["length"] or memory.holds(record[name]["address"]), name
        elif record.dtype[name].names:
            _check_spans(record[name])


def _argument(declaration, given):
    """The bytes of an argument, if it is of the declared type."""
    kind = declaration.split()[-2]
    if kind.endswith("*"):
        assert isinstance(given, DeviceArray), declaration
        return np.array(given.data.ptr)
    if kind == "i64":
        assert type(given) is np.int64, declaration
        return np.array(given)
    assert type(given) is np.ndarray, declaration
    assert (given.size, given.base.dtype) == (1, STRUCTS[kind].layout()), declaration
    _check_spans(given.base[0])
    return given


class RawKernel:
    max_dynamic_shared_size_bytes = 48 << 10

    def __init__(self, code, name):
        self._name, self._run = name, getattr(_build(code), f"launch_{name}")
        self._run.restype = ctypes.c_char_p
        self._parameters = _parameters(code)[name]

    def __call__(self, grid, block, args, shared_mem=0):
        assert type(shared_mem) is int
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        (threads,), (x, y) = block, (*grid, 1)[:2]
        assert all(type(size) is int for size in (x, y, threads))
        assert min(x, y, threads) > 0
        assert (x < 2**31, y < 2**16, threads <= 1024) == (True, True, True)
        values = [_argument(*pair) for pair in zip(self._parameters, args, strict=True)]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with _one_at_a_time:
            launches[self._name] += 1
            fault = self._run((ctypes.c_uint * 4)(x, y, max(threads, 32), shared_mem), pointers)
        if fault:
            raise memory.CUDARuntimeError(f"{self._name}: {fault.decode()}")


class RawModule:
    def __init__(self, *, code, options):
        assert "--fmad=false" in options
        self._code = code

    def get_function(self, name):
        return RawKernel(self._code, name)
