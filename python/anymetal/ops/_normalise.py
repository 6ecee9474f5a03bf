"""Softmax and layer norm: metal/kernels/normalise.metal."""

from __future__ import annotations

from .._arrays.dtypes import FLOATS, checked_number
from .._arrays.view import view_of
from ._elementwise import divide, exp, subtract
from ._kernels import kernel
from ._layout import GROUP_SIZE, SIMD_WIDTH, Layout, checked_axis, line_of
from ._memory import allocate
from ._output import Output, contiguous_copy, copy_into
from ._reduce import max as greatest
from ._reduce import sum as total

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .._arrays.view import View

_COLUMNS_PER_SIMD_GROUP = 2048  # with fewer, joining their results costs more than they save
_SHORT = 32  # as in the kernel


def _normalise(
    name: str,
    result: Output,
    source: View,
    axis: int,
    vectors: Sequence[object] = (None, None),
    eps: float = 0,
) -> Any:
    outer, columns = len(source.shape) - 1, source.shape[axis]
    axes = [*range(axis), *range(axis + 1, outer + 1), axis]
    x, given = source.with_axes(axes), [vector is not None for vector in vectors]
    if columns > _SHORT:
        result.make_contiguous(axes, outer)
    out = result.view.with_axes(axes)
    if columns > _SHORT and not x.is_contiguous_from(outer):
        # The result is the nearest place for a copy, unless it has x's own elements.
        copy = allocate(out, x.shape, x.dtype) if out.overlaps(x) else out
        copy_into(copy, x)
        x = copy
    layout = Layout(x.shape[:outer], out.strides[:outer], x.strides[:outer])
    if columns > _SHORT:
        size = min(max(columns // _COLUMNS_PER_SIMD_GROUP, 1) * SIMD_WIDTH, GROUP_SIZE)
        rest = (*vectors, *given, eps) if name == "layer_norm" else ()
        arguments = (out.argument, x.argument, *layout.arguments, columns, *rest)
        kernel(name, x.dtype)(*arguments, groups=line_of(layout.size, size), group_size=(size, 1))
    elif x.size:
        if layout.shape[-1] < SIMD_WIDTH // 4:
            layout.put_longest_last()
        rows, steps = layout.shape[-1], (out.strides[-1], x.strides[-1])
        job = (steps, layout.strides[-1], rows, columns, name == "softmax", *given, eps)
        arguments = (out.argument, x.argument, layout.shape, layout.strides, len(layout.shape) - 1)
        groups = line_of(layout.size // rows * -(-rows // SIMD_WIDTH), SIMD_WIDTH)
        kernel("short_rows", x.dtype)(
            *arguments, job, *vectors, groups=groups, group_size=(SIMD_WIDTH, 1)
        )
    return result.finish()


def softmax(x: object, axis: int = -1, *, out: object = None) -> Any:
    """exp(x) divided by its sum along `axis`."""
    source = view_of("softmax", "x", x, FLOATS)
    axis = checked_axis("softmax", axis, len(source.shape))
    result = Output("softmax", out, source.shape, source.dtype, (source,), in_place=(source,))
    is_strided = 1 not in (source.strides[axis], result.view.strides[axis])
    if source.dtype != "float32" or not is_strided or source.shape[axis] <= _SHORT:
        return _normalise("softmax", result, source, axis)
    # Five passes in the order of memory are quicker than two transpositions. Narrower floats would
    # be rounded in between.
    powers = result.view.array
    subtract(source.array, greatest(source.array, axis, keepdims=True), out=powers)
    exp(powers, out=powers)
    divide(powers, total(powers, axis, keepdims=True), out=powers)
    return result.finish()


def layer_norm(
    x: object, weight: object = None, bias: object = None, *, eps: float = 1e-5, out: object = None
) -> Any:
    """(x - mean) / sqrt(variance + eps) * weight + bias, along the last axis."""
    source = view_of("layer_norm", "x", x, FLOATS)
    axis = checked_axis("layer_norm", -1, len(source.shape))
    eps = checked_number("layer_norm", "eps", eps, "float32")
    if not eps >= 0:
        raise ValueError(f"layer_norm(): eps must be at least 0, got {eps}")
    vectors = [_vector("weight", weight, source), _vector("bias", bias, source)]
    inputs = (source, *filter(None, vectors))
    result = Output("layer_norm", out, source.shape, source.dtype, inputs, in_place=(source,))
    arguments = [
        vector
        and (vector if vector.is_contiguous_from(0) else contiguous_copy(vector, result.view))
        for vector in vectors
    ]
    buffers = [vector and vector.argument for vector in arguments]
    return _normalise("layer_norm", result, source, axis, buffers, eps)


def _vector(name: str, array: object, source: View) -> View | None:
    if array is None:
        return None
    vector = view_of("layer_norm", name, array, (source.dtype,))
    if vector.shape != source.shape[-1:]:
        raise ValueError(
            f"layer_norm(): {name} expects the shape {source.shape[-1:]}, got {vector.shape}"
        )
    return vector
