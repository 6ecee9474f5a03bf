"""An array of any framework with a shape and strides, and how to make another of the same kind."""

from __future__ import annotations

import math
import sys

from .. import _core
from .dtypes import FORMATS, ITEM_BYTES, checked_number
from .frameworks import NUMPY, of_array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .frameworks import Shape


class View:
    """An array, or a number that stands for one, seen with some shape. Strides count elements."""

    __slots__ = ("_start", "array", "dtype", "read_only", "shape", "strides")

    def __init__(
        self,
        array: Any,
        dtype: str,
        shape: Shape,
        strides: Shape,
        address: int | None = None,
        read_only: bool = False,
    ) -> None:
        self.array = array
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self._start = address  # None until it is needed
        self.read_only = read_only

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
        return View(self.array, self.dtype, shape, strides, self._start, self.read_only)

    def broadcast_to(self, shape: Shape) -> View:
        """The caller has checked that the shapes agree."""
        if shape == self.shape:
            return self
        own = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)]
        strides = (0,) * (len(shape) - len(own)) + tuple(own)
        return View(self.array, self.dtype, shape, strides, self._start, self.read_only)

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
        spanned = 0
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride <= spanned:
                return self.size > 0
            spanned += stride * (extent - 1)
        return False

    def _span(self) -> tuple[int, int]:
        steps = [stride * (n - 1) for n, stride in zip(self.shape, self.strides, strict=True)]
        first, last = sum(r for r in steps if r < 0), sum(r for r in steps if r > 0)
        address, item = self._address(), ITEM_BYTES[self.dtype]
        return address + first * item, address + (last + 1) * item

    def _address(self) -> int:
        if self._start is None:
            description = _core.describe(self.array, "", "")
            self._start = description[3] if description else 0
        return self._start


def is_number(value: object) -> bool:
    return isinstance(value, (int, float, complex, NUMPY.loaded_class("generic")))


def view_of(operation: str, name: str, array: Any, dtypes: Sequence[str]) -> View:
    """Describe the argument `name`, which must be an array of one of `dtypes`."""
    if framework := of_array(array.__class__):
        if framework.needs_gradient(array) and not operation.startswith("arg"):  # an index has none
            raise ValueError(
                f"{operation}(): {name} needs a gradient, and ops has none: use torch's own "
                "operation, or pass a detached tensor, or call it under torch.no_grad()"
            )
        array = framework.resolved(array)
    description = (
        _core.describe(array, operation, name) if framework or not is_number(array) else None
    )
    if description is None:
        raise TypeError(f"{operation}(): {name} expects an array, got {type(array).__name__}")
    view = View(array, *description)
    if view.dtype not in dtypes:
        listed = " or ".join(filter(None, (", ".join(dtypes[:-1]), dtypes[-1])))
        raise TypeError(f"{operation}(): {name} expects an array of {listed}, got {view.dtype}")
    if view._address() % ITEM_BYTES[view.dtype] and view.size:
        raise ValueError(
            f"{operation}(): {name} expects an address that is a multiple of "
            f"{ITEM_BYTES[view.dtype]} bytes"
        )
    return view


def operand_of(operation: str, name: str, value: object, dtype: str) -> View:
    """Describe an array of `dtype`, or a number as one of no dimensions."""
    if is_number(value):
        return View(checked_number(operation, name, value, dtype), dtype, (), ())
    return view_of(operation, name, value, (dtype,))


def contiguous_strides(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def allocate(like: View, shape: Shape, dtype: str) -> View:
    """A contiguous array of the same framework as `like`, and on its device."""
    model = like.array
    if framework := of_array(model.__class__):
        array = framework.allocate(shape, dtype, None, model)
    elif hasattr(model, "__array_namespace__"):
        array = _from_namespace(model, shape, dtype)
    else:
        array = _plain_memory(model, shape, dtype)
    return View(array, dtype, shape, contiguous_strides(shape))


def _from_namespace(model: Any, shape: Shape, dtype: str) -> object:
    library = model.__array_namespace__()
    place = {"device": model.device} if hasattr(model, "device") else {}
    array = library.zeros(shape, dtype=getattr(library, dtype), **place)
    description = _core.describe(array, "allocate", "the result")
    if description and not View(array, *description).read_only:
        return array
    numpy = sys.modules.get("numpy")  # for libraries whose arrays never change
    return numpy.empty(shape, dtype) if numpy else _plain_memory(model, shape, dtype)


def _plain_memory(model: object, shape: Shape, dtype: str) -> object:
    memory: Any = memoryview(bytearray(math.prod(shape) * ITEM_BYTES[dtype]))
    try:
        return memory.cast(FORMATS[dtype], shape)
    except (KeyError, TypeError, ValueError):
        raise TypeError(
            f"cannot make an array of {dtype} with the shape {shape} for a {type(model).__name__}: "
            "pass a NumPy array or a torch tensor as out"
        ) from None
