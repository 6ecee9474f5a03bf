"""Reductions: metal/kernels/reduce.metal."""

from __future__ import annotations

import builtins
import math

from .._arrays.dtypes import ALL, FLOATS, ITEM_BYTES, SIGNED, UNSIGNED, checked_number
from .._arrays.view import view_of
from ._kernels import kernel, same_size
from ._layout import checked_axis
from ._memory import allocate
from ._output import Output
from ._passes import passes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .._arrays.view import View
    from ._passes import Pass

    Axes = int | tuple[int, ...] | None

_FORMATS = ("float32", "float16", "bfloat16", "partial")  # in the order of the kernels' enum
_INFINITIES = {"float32": 0x7F800000, "float16": 0x7C00, "bfloat16": 0x7F80}
_MOMENTS = 4  # the floats in a partial result of the variance


class _Reduction:
    """An array with the axes to reduce moved last."""

    def __init__(
        self, operation: str, x: object, dtypes: Sequence[str], axis: Axes, keepdims: bool
    ) -> None:
        source = view_of(operation, "x", x, dtypes)
        rank = len(source.shape)
        given = range(rank) if axis is None else axis if isinstance(axis, tuple) else (axis,)
        reduced = sorted(checked_axis(operation, each, rank) for each in given)
        if len(set(reduced)) < len(reduced):
            raise ValueError(f"{operation}(): axis names an axis twice: {axis}")
        self.operation = operation
        self.kept = [each for each in range(rank) if each not in reduced]
        self.keepdims = keepdims
        self.source = source.with_axes(self.kept + reduced)
        self.dtype = source.dtype
        self.count = math.prod(self.source.shape[len(self.kept) :])
        shape = [1 if each in reduced else n for each, n in enumerate(source.shape)]
        self.shape = tuple(shape) if keepdims else self.source.shape[: len(self.kept)]

    def output(self, out: object, dtype: str) -> Output:
        return Output(self.operation, out, self.shape, dtype, (self.source,))

    def view_of(self, result: Output) -> View:
        return result.view.with_axes(self.kept) if self.keepdims else result.view


def _passes(out: View, x: View, numbered: bool = False, state_bytes: int = 4) -> Sequence[Pass]:
    """The size of the kernel's `State` matters only if it is under 4 bytes."""
    return passes(x.shape, x.strides, out.strides, numbered, state_bytes) if out.size else ()


def total_into(out: View, x: View, multiply: bool = False, divisor: int = 1) -> None:
    """Reduce the axes of floats that follow those of `out`, whose dtype may be another."""
    for step in _passes(out, x):
        target = out if step.is_last else allocate(x, (step.size,), "float32")
        ending = (_FORMATS.index(target.dtype), float(divisor) if step.is_last else 1.0)
        step.launch(kernel("float_total", x.dtype), target.argument, x.argument, multiply, *ending)
        x = target


def _total(rows: _Reduction, out: object, multiply: bool = False, divisor: int = 1) -> Any:
    x = rows.source
    if x.dtype in FLOATS:
        result = rows.output(out, x.dtype)
        total_into(rows.view_of(result), x, multiply, divisor)
        return result.finish()
    result = rows.output(out, "uint64" if x.dtype in UNSIGNED else "int64")
    final = rows.view_of(result)
    for step in _passes(final, x):
        target = final if step.is_last else allocate(x, (step.size,), "int64")
        mask = (1 << (64 if x.dtype in SIGNED else 8 * ITEM_BYTES[x.dtype])) - 1
        function = kernel("integer_total", same_size(x.dtype))
        step.launch(function, target.argument, x.argument, multiply, mask)
        x = target
    return result.finish()


def _extremum(rows: _Reduction, out: object, largest: bool, index: bool) -> Any:
    if rows.count == 0:
        raise ValueError(f"{rows.operation}(): x has no elements along the axes to reduce")
    result = rows.output(out, "int64" if index else rows.dtype)
    x, final, bits = rows.source, rows.view_of(result), same_size(rows.dtype)
    flip = -1 << 8 * ITEM_BYTES[x.dtype] - 1 if x.dtype in UNSIGNED else 0
    order = (flip if largest else ~flip, _INFINITIES.get(x.dtype, 0))
    earlier = None
    for step in _passes(final, x, index, 4 if index else ITEM_BYTES[x.dtype]):
        winners = final if step.is_last else allocate(x, (step.size,), bits)
        if index:
            indices = (final if step.is_last else allocate(x, (step.size,), "int64")).argument
            numbering = (step.scale, not step.is_first, step.is_last)
            rest = (order, numbering, None if step.is_last else winners.argument, earlier)
            step.launch(kernel("extreme_index", bits), indices, x.argument, *rest)
            earlier = indices
        else:
            step.launch(kernel("extreme", bits), winners.argument, x.argument, order)
        x = winners
    return result.finish()


def _one_axis(operation: str, axis: int | None) -> int | None:
    if isinstance(axis, tuple):
        raise TypeError(f"{operation}(): axis expects an integer or None, got tuple")
    return axis


def sum(x: object, axis: Axes = None, *, keepdims: bool = False, out: object = None) -> Any:  # noqa: A001
    """The sum. That of integers or bools has 64 bits, and wraps."""
    return _total(_Reduction("sum", x, ALL, axis, keepdims), out)


def prod(x: object, axis: Axes = None, *, keepdims: bool = False, out: object = None) -> Any:
    """The product. That of integers or bools has 64 bits, and wraps."""
    return _total(_Reduction("prod", x, ALL, axis, keepdims), out, multiply=True)


def mean(x: object, axis: Axes = None, *, keepdims: bool = False, out: object = None) -> Any:
    """The mean of floats."""
    rows = _Reduction("mean", x, FLOATS, axis, keepdims)
    return _total(rows, out, divisor=rows.count)


def var(
    x: object,
    axis: Axes = None,
    *,
    correction: float = 0,
    keepdims: bool = False,
    out: object = None,
) -> Any:
    """The variance of floats. The divisor is their number less `correction`."""
    rows = _Reduction("var", x, FLOATS, axis, keepdims)
    divisor = rows.count - checked_number("var", "correction", correction, "float32")
    result = rows.output(out, rows.dtype)
    source, final = rows.source, rows.view_of(result)
    for step in _passes(final, source):
        target = final if step.is_last else allocate(source, (step.size, _MOMENTS), "float32")
        function = kernel("variance", source.dtype if step.is_first else "moments")
        ending = _FORMATS.index(final.dtype if step.is_last else "partial")
        step.launch(function, target.argument, source.argument, ending, builtins.max(divisor, 0.0))
        source = target
    return result.finish()


def min(x: object, axis: Axes = None, *, keepdims: bool = False, out: object = None) -> Any:  # noqa: A001
    """The least element, or NaN if there is one. For bools: whether all are true."""
    return _extremum(_Reduction("min", x, ALL, axis, keepdims), out, largest=False, index=False)


def max(x: object, axis: Axes = None, *, keepdims: bool = False, out: object = None) -> Any:  # noqa: A001
    """The greatest element, or NaN if there is one. For bools: whether any is true."""
    return _extremum(_Reduction("max", x, ALL, axis, keepdims), out, largest=True, index=False)


def argmin(
    x: object, axis: int | None = None, *, keepdims: bool = False, out: object = None
) -> Any:
    """The position of the first NaN, or else of the first least element, as int64."""
    rows = _Reduction("argmin", x, ALL, _one_axis("argmin", axis), keepdims)
    return _extremum(rows, out, largest=False, index=True)


def argmax(
    x: object, axis: int | None = None, *, keepdims: bool = False, out: object = None
) -> Any:
    """The position of the first NaN, or else of the first greatest element, as int64."""
    rows = _Reduction("argmax", x, ALL, _one_axis("argmax", axis), keepdims)
    return _extremum(rows, out, largest=True, index=True)
