"""Elementwise operations: metal/kernels/elementwise.metal."""

from __future__ import annotations

from .._arrays.dtypes import ALL, FLOATS, ITEM_BYTES, NUMBERS, UNSIGNED, same_bits
from .._arrays.view import is_number, operand_of, view_of
from ._kernels import kernel
from ._layout import broadcast
from ._memory import allocate
from ._output import Output, copy_into, elementwise_layout, transposed_axis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .._arrays.view import View

# In the order of the kernels' enums.
_UNARY = (
    *("copy", "abs", "negative", "sqrt", "exp", "expm1", "log", "log1p"),
    *("sin", "cos", "tanh", "sigmoid", "erf"),
)
_BINARY = (
    *("add", "subtract", "multiply", "minimum", "maximum"),
    *("floor_divide", "remainder", "divide"),
)
_WORTH_TRANSPOSING = 1 << 16  # fewer elements stay in the cache, in whatever order they are read


def _run(function: object, views: Sequence[View], *functor: object) -> None:
    """The first view is the output."""
    layout = elementwise_layout(views)
    if len(layout.shape) > 1 and layout.size >= _WORTH_TRANSPOSING:
        out, views = views[0], list(views)
        for number in range(1, len(views)):
            if transposed_axis(layout, number) is not None:
                is_free = not any(out.overlaps(view) for view in views[1:])
                copy = out if is_free else allocate(out, out.shape, out.dtype)
                copy_into(copy, views[number])
                views[number] = copy
        layout = elementwise_layout(views)
    layout.launch(function, views, functor)


def _unary(operation: str, x: object, out: object, dtypes: Sequence[str]) -> Any:
    source = view_of(operation, "x", x, dtypes)
    result = Output(operation, out, source.shape, source.dtype, (source,), in_place=(source,))
    if operation == "copy" or (operation == "abs" and source.dtype in UNSIGNED):
        copy_into(result.view, source)
    else:
        _run(
            kernel("unary", same_bits(source.dtype)), (result.view, source), _UNARY.index(operation)
        )
    return result.finish()


def _binary(operation: str, x: object, y: object, out: object, dtypes: Sequence[str]) -> Any:
    if is_number(x):
        right = view_of(operation, "y", y, dtypes)
        left = operand_of(operation, "x", x, right.dtype)
    else:
        left = view_of(operation, "x", x, dtypes)
        right = operand_of(operation, "y", y, left.dtype)
    shape = broadcast(operation, left.shape, right.shape)
    inputs = (left.broadcast_to(shape), right.broadcast_to(shape))
    result = Output(operation, out, shape, left.dtype, inputs, in_place=inputs)
    divides = operation in ("floor_divide", "remainder") and left.dtype not in FLOATS
    if divides and right.is_value and right.array != 0:
        functor = (*_divisor(right.array, left.dtype), operation == "remainder")
        _run(kernel("by_number", same_bits(left.dtype)), (result.view, left), *functor)
    else:
        _run(kernel("binary", left.dtype), (result.view, *inputs), _BINARY.index(operation))
    return result.finish()


def _divisor(number: int, dtype: str) -> tuple[int, ...]:
    """The members of the kernel's `ByNumber`, but for the last."""
    magnitude, bits = -number if number < 0 else number, 8 * ITEM_BYTES[dtype]
    log = (magnitude - 1).bit_length()
    multiplier = ((1 << log) - magnitude << bits) // magnitude + 1
    return number % 2**64, multiplier, min(log, 1), max(log - 1, 0), dtype not in UNSIGNED


def copy(x: object, *, out: object = None) -> Any:
    """The elements of x. A new array is contiguous."""
    return _unary("copy", x, out, ALL)


def abs(x: object, *, out: object = None) -> Any:  # noqa: A001
    """|x|. The lowest signed integer stays as it is."""
    return _unary("abs", x, out, NUMBERS)


def negative(x: object, *, out: object = None) -> Any:
    """-x. Integers wrap."""
    return _unary("negative", x, out, NUMBERS)


def sqrt(x: object, *, out: object = None) -> Any:
    """The square root."""
    return _unary("sqrt", x, out, FLOATS)


def exp(x: object, *, out: object = None) -> Any:
    """e to the power of x."""
    return _unary("exp", x, out, FLOATS)


def expm1(x: object, *, out: object = None) -> Any:
    """exp(x) - 1, accurate near 0."""
    return _unary("expm1", x, out, FLOATS)


def log(x: object, *, out: object = None) -> Any:
    """The natural logarithm."""
    return _unary("log", x, out, FLOATS)


def log1p(x: object, *, out: object = None) -> Any:
    """log(1 + x), accurate near 0."""
    return _unary("log1p", x, out, FLOATS)


def sin(x: object, *, out: object = None) -> Any:
    """The sine of x in radians."""
    return _unary("sin", x, out, FLOATS)


def cos(x: object, *, out: object = None) -> Any:
    """The cosine of x in radians."""
    return _unary("cos", x, out, FLOATS)


def tanh(x: object, *, out: object = None) -> Any:
    """The hyperbolic tangent."""
    return _unary("tanh", x, out, FLOATS)


def sigmoid(x: object, *, out: object = None) -> Any:
    """1 / (1 + exp(-x))."""
    return _unary("sigmoid", x, out, FLOATS)


def erf(x: object, *, out: object = None) -> Any:
    """The error function."""
    return _unary("erf", x, out, FLOATS)


def add(x: object, y: object, *, out: object = None) -> Any:
    """x + y. Integers wrap."""
    return _binary("add", x, y, out, NUMBERS)


def subtract(x: object, y: object, *, out: object = None) -> Any:
    """x - y. Integers wrap."""
    return _binary("subtract", x, y, out, NUMBERS)


def multiply(x: object, y: object, *, out: object = None) -> Any:
    """x * y. Integers wrap."""
    return _binary("multiply", x, y, out, NUMBERS)


def divide(x: object, y: object, *, out: object = None) -> Any:
    """x / y, for floats."""
    return _binary("divide", x, y, out, FLOATS)


def floor_divide(x: object, y: object, *, out: object = None) -> Any:
    """Python's x // y. An integer divided by 0 gives 0."""
    return _binary("floor_divide", x, y, out, NUMBERS)


def remainder(x: object, y: object, *, out: object = None) -> Any:
    """Python's x % y, which has the sign of y. An integer divided by 0 leaves 0."""
    return _binary("remainder", x, y, out, NUMBERS)


def minimum(x: object, y: object, *, out: object = None) -> Any:
    """The lesser of x and y, or NaN if either is NaN."""
    return _binary("minimum", x, y, out, NUMBERS)


def maximum(x: object, y: object, *, out: object = None) -> Any:
    """The greater of x and y, or NaN if either is NaN."""
    return _binary("maximum", x, y, out, NUMBERS)
