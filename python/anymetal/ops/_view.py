"""One description for the arrays of every library, and how to make another of the same kind.

No array library is imported here: if the caller has one of its arrays, it is loaded already.
"""

from __future__ import annotations

import math
import sys

from .. import _core
from .._arrays import contiguous_strides, of_array
from .._frameworks import needs_gradient
from ._dtypes import ITEM_BYTES, checked_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    Shape = tuple[int, ...]

_FORMATS = {"float32": "f", "float16": "e", "bool": "?"}
_FORMATS |= {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
_FORMATS |= {"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"}

_dtype_names: dict[object, str] = {}  # printing a NumPy dtype takes longer than a small kernel


class View:
    """An array, or a number that stands for one, seen with some shape. Strides count elements."""

    __slots__ = ("array", "dtype", "shape", "strides")

    def __init__(self, array: Any, dtype: str, shape: Shape, strides: Shape) -> None:
        self.array = array
        self.dtype = dtype
        self.shape = shape
        self.strides = strides

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_value(self) -> bool:
        return isinstance(self.array, int | float | list)

    @property
    def argument(self) -> object:
        """What to pass to a kernel."""
        return self.array if self.is_value else _core.Strided(self.array)

    def is_contiguous_from(self, axis: int) -> bool:
        expected = 1
        for extent, stride in zip(self.shape[axis:][::-1], self.strides[axis:][::-1], strict=True):
            if extent != 1 and stride != expected:
                return self.size == 0
            expected *= extent
        return True

    def with_axes(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple([of[axis] for axis in axes]) for of in (self.shape, self.strides))
        return View(self.array, self.dtype, shape, strides)

    def broadcast_to(self, shape: Shape) -> View:
        """The caller has checked that the shapes agree."""
        if shape == self.shape:
            return self
        own = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return View(self.array, self.dtype, shape, (0,) * (len(shape) - len(own)) + tuple(own))

    def overlaps(self, other: View) -> bool:
        """Whether the stretches of memory that the two span have a byte in common."""
        if self.is_value or other.is_value or not self.size or not other.size:
            return False
        (start, end), (other_start, other_end) = self._span(), other._span()
        return start < other_end and other_start < end

    def has_elements_of(self, other: View) -> bool:
        """Whether each index leads to the same memory in both."""
        layout = (self.dtype, self.shape, self.strides)
        return layout == (other.dtype, other.shape, other.strides) and (
            self.array is other.array or self._address() == other._address()
        )

    def may_repeat_elements(self) -> bool:
        reach = 0
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride <= reach:
                return self.size > 0
            reach += stride * (extent - 1)
        return False

    def _span(self) -> tuple[int, int]:
        reaches = [stride * (n - 1) for n, stride in zip(self.shape, self.strides, strict=True)]
        first, last = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        address, item = self._address(), ITEM_BYTES[self.dtype]
        return address + first * item, address + (last + 1) * item

    def _address(self) -> int:
        if _is_instance(self.array, "numpy", "ndarray"):
            return int(self.array.__array_interface__["data"][0])
        if _is_instance(self.array, "torch", "Tensor"):
            return int(self.array.data_ptr())
        if _is_instance(self.array, "cupy", "ndarray"):
            return int(self.array.data.ptr)
        from ._foreign import describe

        description = describe(self.array)
        return description.address if description else 0


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_number(value: object) -> bool:
    return isinstance(value, int | float | complex) or _is_instance(value, "numpy", "generic")


def _dtype_name(dtype: object) -> str:
    if dtype not in _dtype_names:
        _dtype_names[dtype] = str(dtype).removeprefix("torch.")
    return _dtype_names[dtype]


def view_of(operation: str, name: str, array: Any, dtypes: Sequence[str]) -> View:
    """Describe the argument `name`, which must be an array of one of `dtypes`."""
    if _is_instance(array, "torch", "Tensor"):
        dtype = _dtype_name(array.dtype)
        _require_dtype(operation, name, dtype, dtypes)
        if needs_gradient(array) and not operation.startswith("arg"):  # an index has none
            raise ValueError(
                f"{operation}(): {name} needs a gradient, and ops has none: use torch's own "
                "operation, or pass a detached tensor, or call it under torch.no_grad()"
            )
        if array.is_neg():
            array = array.resolve_neg()
        return View(array, dtype, tuple(array.shape), array.stride())
    if _is_instance(array, "numpy", "ndarray") or _is_instance(array, "cupy", "ndarray"):
        if type(array).__name__ != "ndarray" and _is_instance(array, "numpy.ma", "MaskedArray"):
            raise TypeError(
                f"{operation}(): {name} expects a plain array, got a masked one: "
                "pass x.filled(value), or x.data"
            )
        dtype, shape, byte_strides = _dtype_name(array.dtype), array.shape, array.strides
    else:
        from ._foreign import describe

        description = None if is_number(array) else describe(array)
        if description is None:
            raise TypeError(f"{operation}(): {name} expects an array, got {type(array).__name__}")
        dtype, shape, byte_strides = description[:3]
    _require_dtype(operation, name, dtype, dtypes)
    if byte_strides is None:
        return View(array, dtype, shape, contiguous_strides(shape))
    item = ITEM_BYTES[dtype]
    if math.gcd(*byte_strides) % item:
        raise ValueError(
            f"{operation}(): {name} expects strides that are multiples of {item} bytes, "
            f"got {byte_strides}"
        )
    return View(array, dtype, shape, tuple([stride // item for stride in byte_strides]))


def operand_of(operation: str, name: str, value: object, dtype: str) -> View:
    """Describe an array of `dtype`, or a number as one of no dimensions."""
    if is_number(value):
        return View(checked_number(operation, name, value, dtype), dtype, (), ())
    return view_of(operation, name, value, (dtype,))


def _require_dtype(operation: str, name: str, dtype: str, dtypes: Sequence[str]) -> None:
    if dtype not in dtypes:
        listed = " or ".join(filter(None, (", ".join(dtypes[:-1]), dtypes[-1])))
        raise TypeError(f"{operation}(): {name} expects an array of {listed}, got {dtype}")


def allocate(like: View, shape: Shape, dtype: str) -> View:
    """A contiguous array of the same library as `like`, and on its device."""
    model = like.array
    if library := of_array(model.__class__):
        array = library.allocate(shape, dtype, None, model)
    elif hasattr(model, "__array_namespace__"):
        array = _from_namespace(model, shape, dtype)
    else:
        array = _plain_memory(model, shape, dtype)
    return View(array, dtype, shape, contiguous_strides(shape))


def _from_namespace(model: Any, shape: Shape, dtype: str) -> object:
    from ._foreign import describe

    library = model.__array_namespace__()
    place = {"device": model.device} if hasattr(model, "device") else {}
    array = library.zeros(shape, dtype=getattr(library, dtype), **place)
    description = describe(array)
    if description and not description.read_only:
        return array
    numpy = sys.modules.get("numpy")  # for libraries whose arrays never change
    return numpy.empty(shape, dtype) if numpy else _plain_memory(model, shape, dtype)


def _plain_memory(model: object, shape: Shape, dtype: str) -> object:
    memory: Any = memoryview(bytearray(math.prod(shape) * ITEM_BYTES[dtype]))
    try:
        return memory.cast(_FORMATS[dtype], shape)
    except (KeyError, TypeError, ValueError):
        raise TypeError(
            f"cannot make an array of {dtype} with the shape {shape} for a {type(model).__name__}: "
            "pass a NumPy array or a torch tensor as out"
        ) from None
