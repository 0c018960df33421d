"""An array type as strict as CuPy's. It has only what CuPy has, and only what gputree uses."""

from types import MappingProxyType, SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.emulation import memory

# Each with the keywords that CuPy's own takes.
FUNCTIONS = {
    "argmax": ("axis",),
    "argsort": ("kind",),
    "bincount": ("minlength", "weights"),
    "concatenate": (),
    "count_nonzero": (),
    "cumsum": (),
    "flatnonzero": (),
    "searchsorted": (),
    "stack": ("axis",),
    "unique": ("return_inverse",),
    "where": (),
}
METHODS = {"all", "any", "clip", "copy", "fill", "max", "min", "reshape", "sum", "take", "view"}


class Device:
    compute_capability = "90"
    attributes = MappingProxyType(
        {"MultiProcessorCount": 1, "MaxSharedMemoryPerBlockOptin": 64 << 10}
    )

    def __init__(self, device=None):
        self.id = device or 0

    def __eq__(self, other):
        return self.id == other.id

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def synchronize(self):
        pass


def on_device(result):
    """Results, even single numbers, stay on the device."""
    if isinstance(result, tuple):
        return tuple(map(on_device, result))
    if result is None:
        return None
    result = np.asarray(result)
    if result.dtype.kind not in "biuf" or not result.dtype.isnative or result.itemsize > 8:
        raise TypeError(f"Unsupported dtype {result.dtype}")
    if memory.holds(result.ctypes.data):
        return DeviceArray(result)
    copy = memory.get_allocator()(result.nbytes).view(result.dtype)
    copy = copy.reshape(result.shape, order="F" if np.isfortran(result) else "C")
    copy[...] = result
    return DeviceArray(copy)


def operand(value):
    if isinstance(value, np.ndarray | list):
        raise TypeError(f"Unsupported type {type(value)}: a host array as an operand")
    if isinstance(value, tuple):
        return tuple(map(operand, value))
    return value._values if isinstance(value, DeviceArray) else value


def flushed(values):
    """CuPy compiles with -ftz, under which a float32's subnormals are zero."""
    if getattr(values, "dtype", None) != np.float32:
        return values
    return np.where(abs(values) < np.finfo(np.float32).tiny, np.copysign(0, values), values)


def call(name, *args, **kwargs):
    if name not in FUNCTIONS or not set(kwargs) <= set(FUNCTIONS[name]):
        raise TypeError(f"Check that CuPy has {name}({list(kwargs)}), then list it in FUNCTIONS")
    return on_device(
        getattr(np, name)(*operand(args), **{k: operand(v) for k, v in kwargs.items()})
    )


def asarray(given):
    if isinstance(given, DeviceArray):
        return given
    if hasattr(given, "__cuda_array_interface__"):
        return on_device(
            np.asarray(SimpleNamespace(__array_interface__=given.__cuda_array_interface__))
        )
    return on_device(np.array(given))


def empty(shape, dtype):
    dtype = np.dtype(dtype)
    return on_device(
        memory.get_allocator()(int(np.prod(shape)) * dtype.itemsize).view(dtype).reshape(shape)
    )


class DeviceArray(NDArrayOperatorsMixin):
    device = Device()

    def __init__(self, values):
        self._values = values
        self.data = SimpleNamespace(ptr=values.ctypes.data)
        self.__cuda_array_interface__ = values.__array_interface__

    def __getattr__(self, name):
        if name in {"dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"}:
            return getattr(self._values, name)
        if name == "T":
            return on_device(self._values.T)
        if name not in METHODS:
            raise AttributeError(name)
        method = getattr(self._values, name)
        return lambda *args, **kwargs: on_device(method(*operand(args), **kwargs))

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        assert method == "__call__", f"CuPy's ufuncs mostly lack {method}"
        with np.errstate(all="ignore"):
            given = map(flushed, operand(args))
            return on_device(ufunc(*given, **{k: operand(v) for k, v in kwargs.items()}))

    def __array_function__(self, function, _, args, kwargs):
        if function is np.asarray:  # by `like=`
            return asarray(*args, **kwargs)
        return call(function.__name__, *args, **kwargs)

    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        return on_device(self._values[operand(index)])

    def __setitem__(self, index, value):
        self._values[operand(index)] = operand(value)

    def __bool__(self):
        return bool(self._values)

    def __int__(self):
        return int(self._values)

    def __float__(self):
        return float(self._values)

    def astype(self, dtype, order="K", copy=True):
        values = self._values if dtype == np.float32 else flushed(self._values)
        return on_device(values.astype(dtype, order, copy=copy))

    def get(self, out=None):
        if out is None:
            return self._values.copy()
        assert (type(out), out.dtype, out.shape) == (np.ndarray, self.dtype, self.shape)
        out[...] = self._values
        return out

    def set(self, arr, stream=None):
        assert type(arr) is np.ndarray
        assert (arr.dtype, arr.shape, self.flags.c_contiguous) == (self.dtype, self.shape, True)
        self._values[...] = arr
