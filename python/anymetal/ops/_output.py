"""Where a result goes, and the copies that fit any array to what a kernel needs."""

from __future__ import annotations

from .._arrays.dtypes import ITEM_BYTES, SIGNED, UNSIGNED, same_bits
from .._arrays.frameworks import of_array
from .._arrays.view import View, view_of
from ._kernels import kernel, same_size
from ._layout import Layout
from ._memory import allocate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .._arrays.frameworks import Shape


_COPY = (0,)  # the functor of the unary kernel that changes nothing
_TILE = 64  # as in metal/kernels/transpose.metal
_FEW = 8  # with shorter sides, most of a tile is padding


def elementwise_layout(views: Sequence[View]) -> Layout:
    """In the order of the memory of the first, which is the output."""
    out = views[0]
    if len(out.shape) > 1 and not out.is_contiguous_from(0):
        order = sorted(range(len(out.shape)), key=lambda axis: -abs(out.strides[axis]))
        views = [view.with_axes(order) for view in views]
    return Layout(views[0].shape, *[view.strides for view in views])


def transposed_axis(layout: Layout, array: int) -> int | None:
    """The axis along which an input is contiguous, if the output is so along the last."""
    last = layout.strides[-1]
    if last[0] == 1 and abs(last[array]) >= _FEW and layout.shape[-1] >= _FEW:
        for axis, strides in enumerate(layout.strides[:-1]):
            if strides[array] == 1 and layout.shape[axis] >= _FEW:
                return axis
    return None


def copy_into(target: View, source: View) -> None:
    layout = elementwise_layout((target, source))
    axis = transposed_axis(layout, 1)
    if axis is None:
        layout.launch(kernel("unary", same_bits(target.dtype)), (target, source), _COPY)
        return
    columns, (_, column_stride) = layout.shape.pop(), layout.strides.pop()
    rows, (row_stride, _) = layout.shape[axis], layout.strides[axis]
    layout.shape[axis] = 1  # what remains is the batch
    tile_rows = _TILE // 2 if ITEM_BYTES[target.dtype] == 8 else _TILE
    kernel("transposed_copy", same_size(target.dtype))(
        target.argument,
        source.argument,
        *layout.arguments,
        (rows, columns, row_stride, column_stride),
        groups=(-(-columns // _TILE), -(-rows // tile_rows), layout.size),
        group_size=(_TILE, 1, 1),
    )


def contiguous_copy(view: View, like: View) -> View:
    """Of the kind of `like`, unless its library might lack the dtype."""
    copy = allocate(like if like.dtype == view.dtype else view, view.shape, view.dtype)
    copy_into(copy, view)
    return copy


def as_signed(view: View) -> View:
    """An unsigned number as the signed one with its bits, for a kernel that serves both."""
    if not view.is_value or view.dtype not in UNSIGNED:
        return view
    half = 1 << 8 * ITEM_BYTES[view.dtype] - 1
    dtype = SIGNED[UNSIGNED.index(view.dtype)]
    return View((view.array + half) % (2 * half) - half, dtype, view.shape, view.strides)


def writable_view(operation: str, name: str, array: object, dtypes: Sequence[str]) -> View:
    view = view_of(operation, name, array, dtypes)
    if view.read_only:
        raise ValueError(f"{operation}(): {name} expects a writable array, got a read-only one")
    if view.array is not array:
        raise ValueError(
            f"{operation}(): {name} expects a tensor whose memory holds its values, "
            "got a lazily negated one"
        )
    if view.may_repeat_elements():
        raise ValueError(
            f"{operation}(): {name} expects an array whose elements do not share memory, "
            f"got the shape {view.shape} with the strides {view.strides}"
        )
    return view


class Output:
    """A result. The kernel writes to `view`, which is a temporary if `out` does not suit it."""

    __slots__ = ("_final", "view")

    def __init__(
        self,
        operation: str,
        out: object,
        shape: Shape,
        dtype: str,
        inputs: Sequence[View],
        in_place: Sequence[View] = (),
    ) -> None:
        """Of `inputs`, those also in `in_place` may be the very elements of the output."""
        if out is None:
            like = next(view for view in inputs if not view.is_value)
            self.view = self._final = allocate(like, shape, dtype)
            return
        self.view = self._final = final = writable_view(operation, "out", out, (dtype,))
        if final.shape != shape:
            raise ValueError(f"{operation}(): out expects the shape {shape}, got {final.shape}")
        for view in inputs:
            if view.is_value or (view in in_place and final.has_elements_of(view)):
                continue
            if final.overlaps(view):
                self.view = allocate(final, shape, dtype)
                break

    def make_contiguous(self, axes: Sequence[int], first: int) -> None:
        """Have `view` be contiguous from axis `first` on, when its axes are taken in this order."""
        ordered = self.view.with_axes(axes)
        if not ordered.is_contiguous_from(first):
            back = sorted(range(len(axes)), key=axes.__getitem__)
            self.view = allocate(self._final, ordered.shape, ordered.dtype).with_axes(back)

    def finish(self) -> Any:
        if self.view is not self._final:
            copy_into(self._final, self.view)
        array = self._final.array
        framework = of_array(array.__class__)
        return framework.finish([array], ())[0] if framework else array
