"""Writing to elements that arrays of indices choose: metal/kernels/index_put.metal."""

from __future__ import annotations

import math

from .._arrays.dtypes import ALL, ITEM_BYTES, checked_number
from .._arrays.view import View, is_number, operand_of, view_of
from ._kernels import kernel, runs_on_cpu
from ._layout import Layout, broadcast
from ._memory import allocate
from ._output import as_signed, contiguous_copy, copy_into, writable_view

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_NO_OFFSETS, _WRITE_OFFSETS, _ADD_OFFSETS = range(3)  # as in the kernel's enum
_CACHE_BYTES = 1 << 22  # in a larger array, a CPU's cores seldom want the same line
_LONG_ROW = 8


def index_put(x: object, indices: object, values: object, *, accumulate: bool = False) -> Any:
    """x[indices] = values, in place, and return x.

    Args:
        indices: One index for the first axis, or a tuple of them for the first few. Each is an
            array of int32 or int64, a list of integers or an integer. They broadcast together.
        values: An array of x's dtype, or a number. It broadcasts to the shape of x[indices].
        accumulate: Add the values, each time that an element is chosen. Without this, it is
            not defined which of an element's values it ends up with.

    Raises:
        IndexError: An index is out of range. Then x is unchanged.
    """
    target = writable_view("index_put", "x", x, ALL)
    listed = indices if isinstance(indices, tuple) else (indices,)
    count = len(listed)
    if not 1 <= count <= len(target.shape):
        raise IndexError(
            f"index_put(): x has {len(target.shape)} dimensions, but got {count} indices"
        )
    chosen = [_index_of(f"indices[{axis}]", index) for axis, index in enumerate(listed)]
    outer = broadcast("index_put", *[index.shape for index in chosen])
    shape = outer + target.shape[count:]
    source = as_signed(operand_of("index_put", "values", values, target.dtype))
    if broadcast("index_put", shape, source.shape) != shape:
        raise ValueError(
            f"index_put(): values has the shape {source.shape}, which does not broadcast to {shape}"
        )
    if 0 in outer:
        return x
    if source.overlaps(target):
        source = contiguous_copy(source, like=target)

    places, axis = _checked(target, [index.broadcast_to(outer) for index in chosen])
    layout = Layout(
        shape,
        (0,) * len(outer) + target.strides[count:],
        places.strides + (0,) * (len(shape) - len(outer)),
        source.broadcast_to(shape).strides,
    )
    arrays, dtype = (target, places, source), target.dtype.removeprefix("u")
    if runs_on_cpu(target) and _is_quicker_alone(
        target, math.prod(target.shape[count:]), accumulate
    ):
        if layout.shape[-1] < _LONG_ROW:
            layout.put_longest_last()
        arguments = (*[view.argument for view in arrays], *layout.arguments, axis, bool(accumulate))
        kernel("index_put_in_order", dtype)(*arguments, threads=1)
    else:
        layout.launch(kernel("index_put", dtype), arrays, axis, bool(accumulate))
    return x


def _is_quicker_alone(target: View, row: int, accumulate: bool) -> bool:
    """Whether one of a CPU's cores is quicker than all of them."""
    return accumulate or (
        row < _LONG_ROW and target.size * ITEM_BYTES[target.dtype] <= _CACHE_BYTES
    )


def _index_of(name: str, index: object) -> View:
    if isinstance(index, list):
        return View([_integer(name, item) for item in index], "int64", (len(index),), (1,))
    if is_number(index):
        return View(_integer(name, index), "int64", (), ())
    return view_of("index_put", name, index, ("int32", "int64"))


def _integer(name: str, value: object) -> int | float:
    if type(value).__name__ in ("bool", "bool_"):  # to NumPy and torch it would be a mask
        raise TypeError(f"index_put(): {name} expects integers, got bool")
    return checked_number("index_put", name, value, "int64")


def _checked(target: View, indices: Sequence[View]) -> tuple[View, tuple[int, int, bool]]:
    """One array of indices that stands for all of these, and the kernel's `IndexedAxis` for it."""
    first = indices[0]
    is_enough = len(indices) == 1 and not first.overlaps(target)
    # How many elements past the first of `target` each chosen one lies.
    offsets = allocate(target, (1,) if is_enough else first.shape, "int64")
    found = allocate(target, (2,), "int32")  # whether any is outside, and whether any is negative
    copy_into(found, View(0, "int32", (2,), (0,)))
    for number, index in enumerate(indices):
        extent = target.shape[number]
        axis = (extent, target.strides[number], index.dtype == "int64")
        wanted = _NO_OFFSETS if is_enough else _ADD_OFFSETS if number else _WRITE_OFFSETS
        Layout(index.shape, (index if is_enough else offsets).strides, index.strides).launch(
            kernel("check_indices"), (offsets, index), axis, wanted, found.argument
        )
        if found.array[0]:
            raise IndexError(
                f"index_put(): indices[{number}] has an index outside axis {number} of x, "
                f"whose size is {extent}"
            )
    if not is_enough:
        return offsets, (0, 1, True)
    return first, axis if found.array[1] else (0, *axis[1:])
