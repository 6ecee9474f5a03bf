"""How to read the arrays of each framework, order work with its own, and make results of its kind.

On Metal, Python can reach the command queue of neither torch nor MLX, so their work is waited for
before ours is encoded, and ours has ended when the call returns. On CUDA ours joins their stream.
"""

from __future__ import annotations

import functools
import importlib
import sys
from abc import ABC, abstractmethod
from contextvars import ContextVar

from .. import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

Shape = tuple[int, ...]


class Framework(ABC):
    module_name: str
    array_class: str  # these two are names in its module
    dtype_class = ""  # if it has its own

    @property
    def module(self) -> Any:
        return sys.modules.get(self.module_name) or importlib.import_module(self.module_name)

    def loaded_class(self, name: str) -> Any:
        """For `isinstance`. It matches nothing if the framework has not been imported."""
        return getattr(sys.modules.get(self.module_name), name, ())

    def resolved(self, array: Any) -> Any:
        """The array, or a copy if its memory does not hold its values."""
        return array

    def needs_gradient(self, array: Any) -> bool:
        """Whether an operation on the array would be recorded now, in either direction."""
        return False

    def is_traced(self, array: Any) -> bool:
        """Whether it only stands for an array while a function is traced, and has no memory."""
        return False

    def cuda_stream(self, ordinal: int) -> int | None:
        """The stream that it works on now, if it shows one."""
        return None

    def prepare_for_metal(self, array: Any) -> int:
        """Before binding an MTLBuffer. Returns the offset in bytes that DLPack may leave out."""
        return 0

    def wait_for_metal(self) -> None:  # noqa: B027
        """Wait for its work that may still read or write an MTLBuffer."""

    @abstractmethod
    def readable(self, array: Any, contiguous: bool) -> Any:
        """The array, or a copy of it, in a form that a kernel can read."""

    @abstractmethod
    def allocate(self, shape: Shape, dtype: str, value: float | None, like: Any) -> Any:
        """A contiguous array, full of `value` if there is one, on the device of `like`."""

    def is_on_cuda(self, array: Any) -> bool:
        return False

    def finish(self, outputs: list[Any], inputs: Sequence[Any]) -> list[Any]:
        """What the caller gets, once kernels have been dispatched to write `outputs`."""
        return outputs


class NumPy(Framework):
    module_name, array_class, dtype_class = "numpy", "ndarray", "dtype"

    def readable(self, array: Any, contiguous: bool) -> Any:
        flags = array.flags
        if flags.aligned and flags.c_contiguous:
            return array
        # A field of a record can have strides that are no whole number of elements.
        if contiguous or not flags.aligned or any(s % array.itemsize for s in array.strides):
            return array.copy()
        return array

    def allocate(self, shape: Shape, dtype: str, value: float | None, like: Any) -> Any:
        kind = self._bfloat16() if dtype == "bfloat16" else dtype
        if value is None:
            return self.module.empty(shape, kind)
        return self.module.full(shape, value, kind)

    @staticmethod
    def _bfloat16() -> Any:
        try:
            return importlib.import_module("ml_dtypes").bfloat16
        except ImportError:
            raise TypeError("a NumPy array of bfloat16 needs the package ml_dtypes") from None


class CuPy(NumPy):
    module_name, dtype_class = "cupy", ""

    def cuda_stream(self, ordinal: int) -> int:
        return int(self.module.cuda.get_current_stream(ordinal).ptr)

    def readable(self, array: Any, contiguous: bool) -> Any:
        if contiguous and not array.flags.c_contiguous:
            with array.device:
                return array.copy()
        return array

    def allocate(self, shape: Shape, dtype: str, value: float | None, like: Any) -> Any:
        with like.device:
            return super().allocate(shape, dtype, value, like)

    def is_on_cuda(self, array: Any) -> bool:
        return True


class Unfinished:
    """A new array of JAX's. Nobody else has seen it, so a kernel may still write it."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class Jax(Framework):
    """Its arrays never change, so on the host the results are NumPy's."""

    module_name, array_class = "jax", "Array"

    def readable(self, array: Any, contiguous: bool) -> Any:
        return array

    def allocate(self, shape: Shape, dtype: str, value: float | None, like: Any) -> Any:
        like = like.array if isinstance(like, Unfinished) else like
        if not self.is_on_cuda(like):
            return NUMPY.allocate(shape, dtype, value, None)
        jax = self.module
        (device,) = like.devices()
        wide = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
        with wide(True):  # or 64-bit integers would silently be 32-bit ones
            return Unfinished(jax.numpy.full(shape, value or 0, dtype, device=device))

    def is_on_cuda(self, array: Any) -> bool:
        if isinstance(array, Unfinished):
            return True
        return any(device.platform in ("gpu", "cuda") for device in array.devices())

    def finish(self, outputs: list[Any], inputs: Sequence[Any]) -> list[Any]:
        if not any(isinstance(output, Unfinished) for output in outputs):
            return outputs
        _core.synchronize()  # JAX shows no stream that could wait for the kernel in our place
        return [output.array for output in outputs]


class Torch(Framework):
    module_name, array_class, dtype_class = "torch", "Tensor", "dtype"

    @functools.cached_property
    def _derived(self) -> Any:
        # To autograd an output is a constant, whose gradient is 0. This makes asking for it fail.
        methods = {
            "forward": staticmethod(lambda context, outputs, *inputs: tuple(outputs)),
            "backward": staticmethod(_refuse_torch_gradient),
            "jvp": staticmethod(_refuse_torch_gradient),
        }
        return type("MetalKernel", (self.module.autograd.Function,), methods)

    def resolved(self, array: Any) -> Any:
        return array.resolve_neg() if array.is_neg() else array

    def needs_gradient(self, array: Any) -> bool:
        if array.requires_grad and self.module.is_grad_enabled():
            return True
        forward = sys.modules["torch.autograd.forward_ad"]
        return forward._current_level >= 0 and forward.unpack_dual(array).tangent is not None

    def is_traced(self, array: Any) -> bool:
        return bool(array.is_meta or self.module._subclasses.fake_tensor.is_fake(array))

    def cuda_stream(self, ordinal: int) -> int:
        return int(self.module.cuda.current_stream(ordinal).cuda_stream)

    def prepare_for_metal(self, array: Any) -> int:
        # The MTLBuffer itself always comes from DLPack, because a later torch may make the data
        # pointer of an MPS storage the buffer's contents.
        return int(array.storage_offset() * array.element_size())

    def wait_for_metal(self) -> None:
        self.module.mps.synchronize()

    def readable(self, array: Any, contiguous: bool) -> Any:
        if array.requires_grad:
            array = array.detach()
        array = array.resolve_conj().resolve_neg()
        return array.contiguous() if contiguous else array

    def allocate(self, shape: Shape, dtype: str, value: float | None, like: Any) -> Any:
        torch = self.module
        options = {"dtype": getattr(torch, dtype), "device": getattr(like, "device", None)}
        if value is None:
            return torch.empty(shape, **options)
        return torch.full(shape, value, **options)

    def is_on_cuda(self, array: Any) -> bool:
        return bool(array.is_cuda)

    def finish(self, outputs: list[Any], inputs: Sequence[Any]) -> list[Any]:
        if not inputs:
            return outputs
        kind = self.module.Tensor
        tensors = [x for x in inputs if isinstance(x, kind) and self.needs_gradient(x)]
        return list(self._derived.apply(outputs, *tensors)) if tensors else outputs


class NeedsValues(BaseException):
    """Leaves a trace of `anymetal.mlx`'s. A program's own `except Exception` lets it pass."""


class Mlx(Framework):
    module_name, array_class, dtype_class = "mlx.core", "array", "Dtype"
    is_tracing = ContextVar("is_tracing", default=False)  # for a caller that catches NeedsValues

    @functools.cached_property
    def _derived(self) -> Any:
        # To MLX an output is a constant, whose gradient is 0. This makes asking for it an error.
        derived = self.module.custom_function(lambda outputs, inputs: outputs)
        derived.vjp(_refuse_gradient)
        derived.jvp(_refuse_gradient)
        return derived

    def wait_for_metal(self) -> None:
        self.module.synchronize()

    def readable(self, array: Any, contiguous: bool) -> Any:
        self.evaluate(array)
        if contiguous and not memoryview(array).c_contiguous:
            array = self.module.contiguous(array)
            self.evaluate(array)
        return array

    def allocate(self, shape: Shape, dtype: str, value: float | None, like: Any) -> Any:
        mx = self.module
        kind = getattr(mx, "bool_" if dtype == "bool" else dtype)
        if dtype == "uint64" and value is not None and value >= 2**63:
            element = mx.array(value - 2**64, mx.int64).view(kind)  # MLX reads ints as signed
        else:
            element = mx.array(0 if value is None else value, kind)
        array = mx.full(shape, element)
        mx.eval(array)
        return array

    def finish(self, outputs: list[Any], inputs: Sequence[Any]) -> list[Any]:
        arrays = [array for array in inputs if isinstance(array, self.module.array)]
        return list(self._derived(outputs, arrays)) if arrays else outputs

    def evaluate(self, array: Any) -> None:
        try:
            self.module.eval(array)
        except ValueError as error:
            if "transformations" not in str(error):
                raise
            if self.is_tracing.get():
                raise NeedsValues from None
            raise ValueError(
                "has no values inside mx.compile, mx.vmap or mx.export_function, and the kernel "
                "runs at once: call it outside, or call anymetal.mlx.install() before mx.compile"
            ) from None


def _refuse_gradient(*_: object) -> NoReturn:
    raise ValueError("a Metal kernel has no derivative: give it one with mx.custom_function")


def _refuse_torch_gradient(*_: object) -> NoReturn:
    raise ValueError(
        "a Metal kernel has no derivative: give it one with torch.autograd.Function, "
        "or detach its inputs"
    )


MLX, NUMPY, CUPY, JAX = Mlx(), NumPy(), CuPy(), Jax()
_ALL = (MLX, Torch(), NUMPY, CUPY, JAX)


@functools.lru_cache(maxsize=64)
def of_array(kind: type) -> Framework | None:
    """The framework whose arrays have this type."""
    if kind is Unfinished:
        return JAX
    return next((f for f in _ALL if issubclass(kind, f.loaded_class(f.array_class))), None)


def of_dtype(dtype: object) -> Framework:
    """The framework that a dtype belongs to. Names count as NumPy's."""
    return next((f for f in _ALL if isinstance(dtype, f.loaded_class(f.dtype_class))), NUMPY)
