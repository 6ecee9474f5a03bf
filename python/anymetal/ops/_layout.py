"""Turns shapes and strides into the arguments and the grid of a kernel."""

from __future__ import annotations

import math

from ._kernels import runs_on_cpu

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .._arrays.frameworks import Shape
    from .._arrays.view import View

SIMD_WIDTH = 32
GROUP_SIZE = 256  # kernels that depend on it name it as their limit
_PATCH = 4096  # the most elements in a patch of <anymetal/indexing.h>
_MAX_THREADS = 1 << 30  # along one axis of a grid; kernels loop over the rest


class Layout:
    """The strides of several arrays of one shape, with as few axes as describe them all."""

    __slots__ = ("shape", "strides")

    def __init__(self, shape: Sequence[int], *strides: Sequence[int]) -> None:
        self.shape: list[int] = []
        self.strides: list[tuple[int, ...]] = []  # for each axis, that of each array
        for extent, steps in zip(shape, zip(*strides, strict=True), strict=True):
            if extent == 1:
                continue
            if self.shape and self.strides[-1] == tuple([step * extent for step in steps]):
                self.shape[-1] *= extent
                self.strides[-1] = steps
            else:
                self.shape.append(extent)
                self.strides.append(steps)
        if not self.shape:
            self.shape, self.strides = [1], [(1,) * len(strides)]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def arguments(self) -> tuple[object, ...]:
        """For a kernel's `shape`, `strides` and `rank`."""
        return self.shape, self.strides, len(self.shape)

    def put_longest_last(self) -> None:
        longest = self.shape.index(max(self.shape))
        self.shape.append(self.shape.pop(longest))
        self.strides.append(self.strides.pop(longest))

    def launch(self, kernel: Any, arrays: Sequence[View], *rest: object) -> None:
        """Run a kernel that gives a threadgroup to each patch. The first array is its output."""
        if math.prod(self.shape[-2:]) < SIMD_WIDTH:  # or most threads would idle
            self.put_longest_last()
        rows, columns = [1, *self.shape][-2:]
        down = -(-rows // max(_PATCH // max(columns, 1), 1))
        patches = math.prod(self.shape[:-2]) * down * -(-columns // _PATCH)
        # A CPU does best to go through a patch from end to end. A GPU needs many loads at once.
        size = SIMD_WIDTH if runs_on_cpu(arrays[0]) else GROUP_SIZE
        size = min(size, kernel.max_threads_per_threadgroup)
        arguments = (*[view.argument for view in arrays], *self.arguments, *rest)
        kernel(*arguments, groups=groups_for(patches, size), group_size=size)


def groups_for(count: int, size: int) -> int:
    """For a kernel whose threadgroups of `size` loop until they have done `count` things."""
    return min(count, _MAX_THREADS // size)


def line_of(count: int, size: int) -> tuple[int, int]:
    """Threadgroups of `size`. Along x they start sooner on a CPU, but along y there can be more."""
    return (count, 1) if count * size <= _MAX_THREADS else (1, count)


def threads_for(count: int) -> int:
    """Whole SIMD groups, for a kernel that loops until it has done `count` things."""
    return min(-(-count // SIMD_WIDTH) * SIMD_WIDTH, _MAX_THREADS)


def broadcast(operation: str, *shapes: Shape) -> Shape:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if extent != 1 and result[axis] not in (1, extent):
                listed = " and ".join(map(str, shapes))
                raise ValueError(f"{operation}(): the shapes {listed} do not broadcast")
            result[axis] = result[axis] if extent == 1 else extent
    return tuple(result)


def checked_axis(operation: str, axis: Any, rank: int) -> int:
    """Counted from the front."""
    if not hasattr(axis, "__index__") or isinstance(axis, bool):
        raise TypeError(f"{operation}(): axis expects an integer, got {type(axis).__name__}")
    if not -rank <= axis < rank:
        raise ValueError(f"{operation}(): an array of {rank} dimensions has no axis {axis}")
    return int(axis) % rank
