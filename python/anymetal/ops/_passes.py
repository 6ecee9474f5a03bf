"""Plans a reduction as passes, each along one axis: see metal/kernels/reduce.h."""

from __future__ import annotations

import functools
import math

from ._layout import SIMD_WIDTH, Layout, groups_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .._arrays.frameworks import Shape

# A long chain of float additions loses its small terms, and leaves other cores idle.
_STEPS = 64
_BATCH = 2048  # elements, which make up for the time that a threadgroup takes to find its place
_FEW_LANES = SIMD_WIDTH // 4


class Axis:
    """`stride` is that of what the next pass reads, and `out` that of what it writes."""

    __slots__ = ("extent", "out", "scale", "stride")

    def __init__(self, extent: int, stride: int, out: int = 0, scale: int = 0) -> None:
        self.extent, self.stride, self.out = extent, stride, out
        self.scale = scale  # what a position counts for in the index of an element


class Pass:
    """One launch. Unless it is the last, it writes `size` partial results for the next."""

    __slots__ = ("_arguments", "_batches", "is_first", "is_last", "scale", "size")

    def __init__(
        self,
        axis: Axis,
        kept: Sequence[Axis],
        later: list[Axis],
        outs: list[int],
        strip: int,
        is_first: bool,
    ) -> None:
        """Gives the axes the strides of its results, and adds one to `later` for the parts."""
        others = sorted([*kept, *later], key=_memory_order)
        across = _axis_for_lanes(axis, others)
        part = _STEPS if across else _STEPS * strip
        if across and across.extent > strip:  # the next job goes on in the same pages of memory
            part //= 2
        parts = Axis(-(-axis.extent // part) or 1, axis.stride * part)
        if parts.extent > 1:
            others = sorted([*others, parts], key=_memory_order)
            later.append(parts)
        self.is_first, self.is_last, self.scale = is_first, not later, axis.scale

        self.size = 1
        for each in sorted(others, key=lambda each: (each is not across, abs(each.stride))):
            each.out = self.size
            self.size *= each.extent
        for each, out in zip(kept, outs if self.is_last else (), strict=False):
            each.out = out

        jobs = [
            (-(-each.extent // strip), each.out * strip, each.stride * strip, 0, strip)
            if each is across
            else (each.extent, each.out, each.stride, part * (each is parts), 0)
            for each in others
        ]
        layout = Layout(*zip(*jobs or [(1, 0, 0, 0, 0)], strict=True))
        lanes = (across.extent, across.stride, across.out) if across else (0, axis.stride, 1)
        elements = min(axis.extent, part) * (min(across.extent, strip) if across else 1)
        size, last = max(_BATCH // max(elements, SIMD_WIDTH), 1), layout.shape[-1]
        per_row = -(-last // size)
        self._batches = layout.size // last * per_row
        batches = (layout.strides[-1], last, size, per_row, self._batches)
        numbers = (batches, axis.extent, part, axis.stride, *lanes)
        self._arguments = (layout.shape, layout.strides, len(layout.shape) - 1, numbers)
        for each in others:
            each.stride = each.out

    def launch(self, kernel: Any, out: object, x: object, *rest: object) -> None:
        groups = groups_for(self._batches, SIMD_WIDTH)
        kernel(out, x, *self._arguments, *rest, groups=groups, group_size=SIMD_WIDTH)


def _memory_order(axis: Axis) -> int:
    return -abs(axis.stride)


def _axis_for_lanes(reduced: Axis, others: Sequence[Axis]) -> Axis | None:
    """The one of `others` that the lanes go across, if that is better than going along."""
    if not others:
        return None
    wide = [each for each in others if each.extent >= _FEW_LANES]
    if reduced.extent < SIMD_WIDTH:
        best = wide[-1] if wide else max(others, key=lambda each: each.extent)
        return best if best.extent > reduced.extent or best.stride == 1 else None
    return wide[-1] if wide and abs(wide[-1].stride) < abs(reduced.stride) else None


@functools.lru_cache(maxsize=256)
def passes(
    shape: Shape, strides: Shape, out_strides: Shape, numbered: bool, state_bytes: int
) -> Sequence[Pass]:
    """Reduce the axes that follow those of `out_strides`.

    If the elements are `numbered`, later axes go first, so that the first of equals can be found.
    """
    strip = SIMD_WIDTH * max(16 // state_bytes, 4)  # the elements that a SIMD group reads in a step
    count = len(out_strides)
    order = sorted(range(count), key=lambda each: -abs(strides[each]))
    outer = Layout(*[[of[each] for each in order] for of in (shape, strides, out_strides)])
    kept = [Axis(n, stride) for n, (stride, _) in zip(outer.shape, outer.strides, strict=True)]
    outs = [out for _, out in outer.strides]

    order = list(range(count, len(shape)))
    if not numbered:
        order.sort(key=lambda each: -abs(strides[each]))
    inner = Layout(*[[of[each] for each in order] for of in (shape, strides)])
    later = [
        Axis(inner.shape[each], stride, scale=math.prod(inner.shape[each + 1 :]))
        for each, (stride,) in enumerate(inner.strides)
    ]
    if inner.size == 0:
        later = [Axis(0, 1)]
    elif not numbered:  # the longest goes first, which leaves the least for the others
        later.sort(key=lambda each: each.extent)

    planned: list[Pass] = []
    while later:
        planned.append(Pass(later.pop(), kept, later, outs, strip, is_first=not planned))
    return planned
