"""Arrays in the recording driver's memory, offered as torch, CuPy and JAX offer theirs."""

import contextlib
import ctypes
import sys
import types
from ctypes import CFUNCTYPE, POINTER, c_int, c_int32, c_int64, c_uint8, c_uint64, c_void_p

import numpy as np

_CUDA = 2
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_Release = CFUNCTYPE(None, c_void_p)
_Lend = CFUNCTYPE(c_int, ctypes.py_object, POINTER(c_void_p))
_CurrentStream = CFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
_VERSIONED, _EXCHANGE = b"dltensor_versioned", b"dlpack_exchange_api"

loans = {}  # that have not been given back


class _Managed(ctypes.Structure):
    _fields_ = (
        ("version", c_int32 * 2),
        ("context", c_void_p),
        ("release", _Release),
        ("flags", c_uint64),
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("dtype", c_uint8 * 4),
        ("shape", POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
    )


class _Exchange(ctypes.Structure):
    _fields_ = (
        ("version", c_int32 * 2),
        ("older_and_allocate", c_void_p * 2),
        ("lend", _Lend),
        ("adopt_and_view", c_void_p * 2),
        ("current_stream", _CurrentStream),
    )


@_Release
def _release(address):
    del loans[address]


class Array:
    """Of int32. It speaks DLPack and belongs to no framework that anymetal knows."""

    def __init__(self, driver, values, device=0, skipped=0):
        self.address = driver.new_memory(4 * len(values) + skipped, device) + skipped
        self.values = driver.memory(self.address, len(values), np.int32)
        self.values[:] = values
        self.device, self.skipped = device, skipped
        self.asked_streams = []

    def lend(self):
        managed = _Managed((1, 0), None, _release, 0, self.address - self.skipped)
        managed.device, managed.ndim, managed.dtype = (_CUDA, self.device), 1, (0, 32, 1, 0)
        managed.shape, managed.byte_offset = (c_int64 * 1)(len(self.values)), self.skipped
        loans[ctypes.addressof(managed)] = managed
        return ctypes.addressof(managed)

    def __dlpack_device__(self):
        return _CUDA, self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        self.asked_streams.append(stream)
        return _new_capsule(self.lend(), _VERSIONED, None)


@_Lend
def _lend(array, result):
    result[0] = array.lend()
    return 0


@_CurrentStream
def _current_stream(kind, device, result):
    result[0] = Tensor.streams.get(device, 0)
    return 0


_exchange = _Exchange((1, 3), lend=_lend, current_stream=_current_stream)


class Tensor(Array):
    """As torch's, its type has an exchange table."""

    streams = {}  # the current one of each device  # noqa: RUF012
    __dlpack_c_exchange_api__ = _new_capsule(ctypes.addressof(_exchange), _EXCHANGE, None)


class _CuPys(Array):
    dtype = np.dtype(np.int32)
    shape = property(lambda self: self.values.shape)
    strides = property(lambda self: self.values.strides)
    data = property(lambda self: types.SimpleNamespace(ptr=self.address, device_id=self.device))


class _Jaxs(Array):
    was_deleted = False

    def devices(self):
        return [types.SimpleNamespace(platform="gpu")]

    def platform(self):
        return "gpu"

    def is_deleted(self):
        return self.was_deleted

    def __dlpack__(self, **options):
        if self.was_deleted:
            raise RuntimeError("Array has been deleted.")
        return super().__dlpack__(**options)


def cupy_on(stream):
    """The class of arrays of a module `cupy` that works on this stream."""
    current = types.SimpleNamespace(ptr=stream)
    cuda = types.SimpleNamespace(get_current_stream=lambda device: current)
    sys.modules["cupy"] = types.SimpleNamespace(ndarray=type("ndarray", (_CuPys,), {}), cuda=cuda)
    return sys.modules["cupy"].ndarray


def jax_array(driver=None):
    """With a driver, the module can make arrays too."""
    kind = type("Array", (_Jaxs,), {})
    numpy = types.SimpleNamespace(
        full=lambda shape, value, dtype, device: kind(driver, np.full(shape, value, dtype))
    )
    sys.modules["jax"] = types.SimpleNamespace(
        Array=kind, numpy=numpy, enable_x64=contextlib.nullcontext
    )
    return kind
