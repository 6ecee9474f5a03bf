"""How to read the arrays of each library, and make results of the same kind on the same device.

No library is imported until it is asked for by name.
"""

from __future__ import annotations

import functools
import importlib
import sys
from abc import ABC, abstractmethod

from . import _core
from ._frameworks import needs_gradient

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

Shape = tuple[int, ...]


class Library(ABC):
    def __init__(self, module: Any) -> None:
        self.module = module

    @abstractmethod
    def readable(self, array: Any, contiguous: bool) -> Any:
        """The array, or a copy of it, in a form that a kernel can read."""

    @abstractmethod
    def strides(self, array: Any) -> Shape:
        """In elements."""

    @abstractmethod
    def allocate(self, shape: Shape, dtype: str, value: float | None, like: Any) -> Any:
        """A contiguous array, full of `value` if there is one, on the device of `like`."""

    def is_on_cuda(self, array: Any) -> bool:
        return False

    def finish(self, outputs: list[Any], inputs: Sequence[Any]) -> list[Any]:
        """What the caller gets, once kernels have been dispatched to write `outputs`."""
        return outputs


class NumPy(Library):
    def readable(self, array: Any, contiguous: bool) -> Any:
        flags = array.flags
        if flags.aligned and flags.c_contiguous:
            return array
        # A field of a record can have strides that are no whole number of elements.
        if contiguous or not flags.aligned or any(s % array.itemsize for s in array.strides):
            return array.copy()
        return array

    def strides(self, array: Any) -> Shape:
        return tuple([stride // array.itemsize for stride in array.strides])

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


class Jax(Library):
    """Its arrays never change, so on the host the results are NumPy's."""

    def readable(self, array: Any, contiguous: bool) -> Any:
        return array

    def strides(self, array: Any) -> Shape:
        return contiguous_strides(array.shape)

    def allocate(self, shape: Shape, dtype: str, value: float | None, like: Any) -> Any:
        like = like.array if isinstance(like, Unfinished) else like
        if not self.is_on_cuda(like):
            return named("numpy").allocate(shape, dtype, value, None)
        jax = self.module
        (device,) = like.devices()
        wide = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
        with wide(True):  # or 64-bit integers would silently be 32-bit ones
            return Unfinished(jax.numpy.full(shape, value or 0, dtype, device=device))

    def is_on_cuda(self, array: Any) -> bool:
        return any(device.platform in ("gpu", "cuda") for device in array.devices())

    def finish(self, outputs: list[Any], inputs: Sequence[Any]) -> list[Any]:
        if not any(isinstance(output, Unfinished) for output in outputs):
            return outputs
        _core.synchronize()  # JAX shows no stream that could wait for the kernel in our place
        return [output.array for output in outputs]


class Torch(Library):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        # To autograd an output is a constant, whose gradient is 0. This makes asking for it fail.
        methods = {
            "forward": staticmethod(lambda context, outputs, *inputs: tuple(outputs)),
            "backward": staticmethod(_refuse_torch_gradient),
            "jvp": staticmethod(_refuse_torch_gradient),
        }
        self._derived: Any = type("MetalKernel", (module.autograd.Function,), methods)

    def readable(self, array: Any, contiguous: bool) -> Any:
        if array.requires_grad:
            array = array.detach()
        array = array.resolve_conj().resolve_neg()
        return array.contiguous() if contiguous else array

    def strides(self, array: Any) -> Shape:
        return tuple(array.stride())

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
        tensors = [x for x in inputs if isinstance(x, self.module.Tensor) and needs_gradient(x)]
        return list(self._derived.apply(outputs, *tensors)) if tensors else outputs


class Mlx(Library):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        # To MLX an output is a constant, whose gradient is 0. This makes asking for it an error.
        self._derived = module.custom_function(lambda outputs, inputs: outputs)
        self._derived.vjp(_refuse_gradient)
        self._derived.jvp(_refuse_gradient)

    def readable(self, array: Any, contiguous: bool) -> Any:
        self._evaluate(array)
        if contiguous and not memoryview(array).c_contiguous:
            array = self.module.contiguous(array)
            self._evaluate(array)
        return array

    def strides(self, array: Any) -> Shape:
        return tuple([stride // array.itemsize for stride in memoryview(array).strides or ()])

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

    def _evaluate(self, array: Any) -> None:
        try:
            self.module.eval(array)
        except ValueError as error:
            if "transformations" not in str(error):
                raise
            raise ValueError(
                "has no values inside mx.compile, mx.vmap or mx.export_function, and the kernel "
                "runs at once: call it outside, or call mx.disable_compile()"
            ) from None


def contiguous_strides(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def _refuse_gradient(*_: object) -> NoReturn:
    raise ValueError("a Metal kernel has no derivative: give it one with mx.custom_function")


def _refuse_torch_gradient(*_: object) -> NoReturn:
    raise ValueError(
        "a Metal kernel has no derivative: give it one with torch.autograd.Function, "
        "or detach its inputs"
    )


# For each module: its class of arrays, its own class of dtypes if it has one, and ours.
_LIBRARIES: dict[str, tuple[str, str, type[NumPy | Torch | Mlx | Jax]]] = {
    "mlx.core": ("array", "Dtype", Mlx),
    "torch": ("Tensor", "dtype", Torch),
    "numpy": ("ndarray", "dtype", NumPy),
    "cupy": ("ndarray", "", CuPy),
    "jax": ("Array", "", Jax),
}


@functools.cache
def named(module: str) -> Library:
    return _LIBRARIES[module][2](importlib.import_module(module))


@functools.lru_cache(maxsize=64)
def of_array(kind: type) -> Library | None:
    """The library whose arrays have this type."""
    if kind is Unfinished:
        return named("jax")
    for module, (array, _, _) in _LIBRARIES.items():
        if issubclass(kind, getattr(sys.modules.get(module), array, ())):
            return named(module)
    return None


def of_dtype(dtype: object) -> Library:
    """The library that a dtype belongs to. Names count as NumPy's."""
    for module, (_, kind, _) in _LIBRARIES.items():
        if kind and isinstance(dtype, getattr(sys.modules.get(module), kind, ())):
            return named(module)
    return named("numpy")
