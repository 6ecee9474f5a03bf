"""Matrix products: metal/kernels/matmul.metal."""

from __future__ import annotations

import math

from .._arrays.dtypes import FLOATS
from .._arrays.view import View, allocate, view_of
from ._kernels import kernel, runs_on_cpu
from ._layout import GROUP_SIZE, SIMD_WIDTH, Layout, broadcast, groups_for, line_of
from ._output import Output, contiguous_copy
from ._reduce import total_into

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The rows and columns that a threadgroup of each kernel makes.
_BLOCKS = {"matmul": (128, 64), "thin_products": (16, 64), "dot_products": (1, 16)}
_LONG_ROW = (1, 256)
_SHORT = 16
_FEW = 8
_ENOUGH_GROUPS = 64
_LEAST_PARTS = {"matmul": 512, "thin_products": 64, "dot_products": 8192}  # of the depth


def matmul(x: object, y: object, *, out: object = None) -> Any:
    """x @ y, with NumPy's rules for vectors and batches. Sums are kept in float32."""
    left = view_of("matmul", "x", x, FLOATS)
    right = view_of("matmul", "y", y, (left.dtype,))
    if not left.shape or not right.shape or left.shape[-1] != right.shape[-2:][0]:
        raise ValueError(f"matmul(): the shapes {left.shape} and {right.shape} do not multiply")
    batch = broadcast("matmul", left.shape[:-2], right.shape[:-2])
    shape = batch + left.shape[-2:-1] + right.shape[1:][-1:]
    result = Output("matmul", out, shape, left.dtype, (left, right))
    if len(right.shape) > 1:
        result.make_contiguous(range(len(shape)), len(shape) - 1)

    product = result.view
    if len(right.shape) == 1:
        right, product = _with_unit_axis(right, 0), _with_unit_axis(product, 0)
    if len(left.shape) == 1:
        left, product = _with_unit_axis(left, 1), _with_unit_axis(product, 1)
    if product.size:
        _multiply(product, left, right)
    return result.finish()


def _with_unit_axis(view: View, before_last: int) -> View:
    at = len(view.shape) - before_last
    shape, strides = ((*of[:at], 1, *of[at:]) for of in (view.shape, view.strides))
    return View(view.array, view.dtype, shape, strides)


def _has_contiguous_rows(view: View) -> bool:
    return view.is_contiguous_from(len(view.shape) - 1)


def _transposed(view: View) -> View:
    rank = len(view.shape)
    return view.with_axes([*range(rank - 2), rank - 1, rank - 2])


def _with_contiguous_rows(view: View, like: View) -> View:
    return view if _has_contiguous_rows(view) else contiguous_copy(view, like)


def _has_short_rows(product: View, left: View, right: View) -> bool:
    """Whether many of them meet one small matrix."""
    is_small = len(right.shape) == 2 and right.size > 0 and max(right.shape) <= _SHORT
    is_small = is_small and (right.shape[1] > 1 or right.shape[0] <= _FEW)  # or dots are quicker
    are_many = product.size >= SIMD_WIDTH * right.shape[-1]
    return is_small and are_many and product.is_contiguous_from(0) and left.is_contiguous_from(0)


def _multiply_short_rows(product: View, left: View, right: View) -> None:
    rows, together = left.size // right.shape[0], SIMD_WIDTH // max(right.shape)
    # A threadgroup first gathers the matrix, which takes a CPU as long as dozens of steps.
    steps = -(-rows // together)
    groups = groups_for(-(-steps // (512 if runs_on_cpu(product) else 16)), SIMD_WIDTH)
    size = (right.strides, rows, -(-steps // groups) * together, *right.shape)
    arguments = (product.argument, left.argument, right.argument, size)
    kernel("short_products", product.dtype)(*arguments, groups=groups, group_size=SIMD_WIDTH)


def _multiply(product: View, left: View, right: View) -> None:
    (rows, columns), depth = product.shape[-2:], left.shape[-1]
    if _has_short_rows(product, left, right):
        _multiply_short_rows(product, left, right)
        return
    # A thin product reads its larger factor once, so that one's layout chooses the kernel.
    flipped = _transposed(product), _transposed(right), _transposed(left)
    out, short, long = flipped if rows > columns else (product, left, right)
    fills_lanes = depth >= (_FEW if min(rows, columns) == 1 else SIMD_WIDTH)
    if min(rows, columns) < _FEW and fills_lanes and _has_contiguous_rows(_transposed(long)):
        _launch("dot_products", out, _with_contiguous_rows(short, product), long)
    elif columns < _FEW and rows >= SIMD_WIDTH:
        _launch("thin_products", *flipped)
    elif rows <= 2 * _FEW or columns <= SIMD_WIDTH:
        if rows > _FEW:
            right = _with_contiguous_rows(right, product)
        _launch("thin_products", product, left, right)
    else:
        _launch(
            "matmul", product, *[_with_contiguous_rows(view, product) for view in (left, right)]
        )


def _launch(name: str, product: View, left: View, right: View) -> None:
    batch, (rows, columns), depth = product.shape[:-2], product.shape[-2:], left.shape[-1]
    left, right = (view.broadcast_to(batch + view.shape[-2:]) for view in (left, right))
    height, width = _LONG_ROW if name == "thin_products" and rows == 1 else _BLOCKS[name]
    down, across = -(-rows // height), -(-columns // width)

    # With few results, threadgroups share the depth.
    wanted = -(-_ENOUGH_GROUPS // (math.prod(batch) * down * across))
    if name == "dot_products" or (name == "thin_products" and rows <= 2 * _FEW):
        wanted = depth  # these only read their larger factor, and short parts keep to few pages
    part = max(-(-depth // wanted // _FEW) * _FEW if depth else 0, _LEAST_PARTS[name])
    parts = max(-(-depth // part), 1)
    out, part_stride = product, 0
    if parts > 1:
        order = [
            *range(len(batch)),
            *sorted((-2, -1), key=lambda axis: -abs(product.strides[axis])),
        ]
        order = [axis % len(product.shape) for axis in order]  # which is its own inverse
        partial = allocate(product, (parts, *product.with_axes(order).shape), "float32")
        partial = partial.with_axes([*(axis + 1 for axis in order), 0])
        out = View(partial.array, "float32", product.shape, partial.strides[:-1])
        part_stride = partial.strides[-1]

    views = (out, left, right)
    axes = [(n, *[view.strides[axis] for view in views], 0) for axis, n in enumerate(batch)]
    axes.append((parts, part_stride, part * left.strides[-1], part * right.strides[-2], part))
    layout = Layout(*zip(*axes, strict=True))
    blocks = layout.size * (1 if name == "matmul" else down * across)
    kernel(name, product.dtype)(
        *[view.argument for view in views],
        *layout.arguments,
        (
            *[[view.strides[axis] for view in views] for axis in (-2, -1)],
            rows,
            columns,
            depth,
            part,
        ),
        groups=(across, down, blocks) if name == "matmul" else line_of(blocks, SIMD_WIDTH),
        group_size=(GROUP_SIZE, 1, 1) if name == "matmul" else (SIMD_WIDTH, 1),
    )
    if parts > 1:
        total_into(product, partial)
