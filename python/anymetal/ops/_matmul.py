"""Matrix products: metal/kernels/matmul.metal."""

from __future__ import annotations

import functools
import math

from .._arrays.dtypes import FLOATS
from .._arrays.view import View, contiguous_strides, view_of
from ._kernels import kernel, runs_on_cpu
from ._layout import GROUP_SIZE, SIMD_WIDTH, Layout, broadcast, groups_for, line_of
from ._memory import allocate
from ._output import Output, contiguous_copy
from ._reduce import total_into

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .._arrays.frameworks import Shape

_SHORT = 16
_FEW = 8
_THIN = 24  # rows, up to which copying tiles costs more than it saves
_LEAST_DOT = 6  # with a shorter depth, too many lanes of a dot product idle
_SHORT_DOT = 128  # as in the kernel
_ENOUGH_GROUPS = 64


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
    shape, strides = [(*of[:at], 1, *of[at:]) for of in (view.shape, view.strides)]
    return View(view.array, view.dtype, shape, strides)


def _has_contiguous_rows(view: View) -> bool:
    return view.is_contiguous_from(len(view.shape) - 1)


def _transposed(view: View) -> View:
    shape, strides = view.shape, view.strides
    return View(view.array, view.dtype, shape[:-2] + shape[:-3:-1], strides[:-2] + strides[:-3:-1])


def _with_contiguous_rows(view: View, like: View) -> View:
    return view if _has_contiguous_rows(view) else contiguous_copy(view, like)


def _has_short_rows(product: View, left: View, right: View) -> bool:
    """Whether many of them meet one small matrix."""
    is_small = len(right.shape) == 2 and right.size > 0 and max(right.shape) <= _SHORT
    are_many = product.size >= SIMD_WIDTH * right.shape[-1]
    if not is_small or not are_many or _suits_dots(right.shape[1], right.shape[0]):
        return False
    return product.is_contiguous_from(0) and left.is_contiguous_from(0)


def _multiply_short_rows(product: View, left: View, right: View) -> None:
    rows, together = left.size // right.shape[0], SIMD_WIDTH // max(right.shape)
    # A threadgroup first gathers the matrix, which takes a CPU as long as dozens of steps.
    steps = -(-rows // together)
    groups = groups_for(-(-steps // (512 if runs_on_cpu(product) else 16)), SIMD_WIDTH)
    size = (right.strides, rows, -(-steps // groups) * together, *right.shape)
    arguments = (product.argument, left.argument, right.argument, size)
    kernel("short_products", product.dtype)(*arguments, groups=groups, group_size=SIMD_WIDTH)


def _suits_dots(vectors: int, depth: int) -> bool:
    """A dot product ends in a sum over the lanes. The more vectors, the more depth that needs."""
    if vectors < _FEW:
        return depth >= (_LEAST_DOT if vectors == 1 else SIMD_WIDTH)
    return vectors <= 10 and depth >= 256


def _multiply(product: View, left: View, right: View) -> None:
    (rows, columns), depth = product.shape[-2:], left.shape[-1]
    if _has_short_rows(product, left, right):
        _multiply_short_rows(product, left, right)
        return
    # A thin product reads its larger factor once, so that one's layout chooses the kernel.
    flipped = _transposed(product), _transposed(right), _transposed(left)
    out, short, long = flipped if rows > columns else (product, left, right)
    if _suits_dots(min(rows, columns), depth) and _has_contiguous_rows(_transposed(long)):
        _launch("dot_products", out, _with_contiguous_rows(short, product), long)
    elif min(rows, columns) == 1 and _has_contiguous_rows(long):
        _launch("row_products", out, short, long)
    elif columns < _FEW and rows >= SIMD_WIDTH:
        _launch("thin_products", *flipped)
    elif rows <= _THIN or columns <= SIMD_WIDTH:
        if rows > _FEW:
            right = _with_contiguous_rows(right, product)
        _launch("thin_products", product, left, right)
    else:
        _launch(
            "matmul", product, *[_with_contiguous_rows(view, product) for view in (left, right)]
        )


def _launch(name: str, product: View, left: View, right: View) -> None:
    batch = product.shape[:-2]
    left, right = [view.broadcast_to(batch + view.shape[-2:]) for view in (left, right)]
    strides = (product.strides, left.strides, right.strides)
    plan = _plan(name, product.shape, left.shape[-1], strides, runs_on_cpu(product))
    out = product
    if plan.parts > 1:
        memory = allocate(product, (plan.parts * product.size,), "float32")
        out = View(memory.array, "float32", (*product.shape, plan.parts), plan.part_strides)
    arguments = (out.argument, left.argument, right.argument, *plan.arguments)
    kernel(name, product.dtype)(*arguments, groups=plan.groups, group_size=plan.group_size)
    if plan.parts > 1:
        total_into(product, out)


class _Plan:
    """A launch. If it cuts the depth into `parts`, their products have `part_strides`."""

    __slots__ = ("arguments", "group_size", "groups", "part_strides", "parts")

    def __init__(
        self, name: str, shape: Shape, depth: int, strides: tuple[Shape, Shape, Shape], on_cpu: bool
    ) -> None:
        """`shape` is the product's, and `strides` has its own and those of the factors."""
        (*batch, rows, columns), (out, left, right) = shape, strides
        height, width, part = _block(name, columns, depth, on_cpu)
        down, across = -(-rows // height), -(-columns // width)
        # Thin products only read their larger factor, and short parts keep to few pages. The others
        # share the depth only as far as they have too few blocks.
        if name == "matmul" or (name == "thin_products" and rows > _THIN):
            wanted = -(-_ENOUGH_GROUPS // (math.prod(batch) * down * across))
            part = max(-(-depth // wanted // _FEW) * _FEW, part)
        self.parts, size = max(-(-depth // part), 1), math.prod(shape)
        if self.parts > 1:  # in the order of the product's memory
            matrix = (columns, 1) if abs(out[-2]) >= abs(out[-1]) else (1, rows)
            out = contiguous_strides(shape)[:-2] + matrix
        self.part_strides = (*out, size)

        axes = [(n, out[axis], left[axis], right[axis], 0) for axis, n in enumerate(batch)]
        axes.append((self.parts, size, part * left[-1], part * right[-2], part))
        layout = Layout(*zip(*axes, strict=True))
        steps = [(out[axis], left[axis], right[axis]) for axis in (-2, -1)]
        sizes = (*steps, rows, columns, depth, part, (height, width), down, across)
        self.arguments = (*layout.arguments, sizes)
        self.groups: Shape = line_of(layout.size * down * across, SIMD_WIDTH)
        self.group_size: Shape = (SIMD_WIDTH, 1)
        if name == "matmul":
            self.groups, self.group_size = (across, down, layout.size), (GROUP_SIZE, 1, 1)


_plan = functools.lru_cache(maxsize=256)(_Plan)


def _block(name: str, columns: int, depth: int, on_cpu: bool) -> tuple[int, int, int]:
    """The rows and columns that a threadgroup of this kernel makes, and its least depth."""
    if name == "row_products":
        # A CPU reads long runs best, and a GPU needs many threadgroups. The sums are the same.
        return 1, 1024 if on_cpu else 64, max(256, 4096 // columns)
    if name == "dot_products":
        return 1, 256 if depth <= _SHORT_DOT else 16, 8192
    return (128, 64, 512) if name == "matmul" else (16, 64, 256)
