"""Loads and stores whose addresses follow a pattern: a few windows, and a shuffle."""

from __future__ import annotations

import bisect
import functools
import itertools
from typing import NamedTuple

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import I32, PTR, VOID, Type
from ...ir.values import Const, Undef, Value, zero
from ..abi import LANES
from ..lanes import Lanes, constants
from .patterns import MAX_CLASSES, Pattern

_BLOCK = 4
_LINE = 64
_FOR_READING = [Const(I32, 0), Const(I32, 3), Const(I32, 1)]
_MAX_GAP = 12  # unused bytes between two lanes of one window


class Windows(NamedTuple):
    """Lane l moves `run` units in a row, from `firsts[l]` on in all the windows end to end."""

    unit: Type
    run: int
    starts: list[Value]
    lengths: list[int]
    firsts: list[int]
    # The vectors that it moves hold one unit of every lane each. For data that is only copied they
    # are `verbatim`: end to end, they hold the first lane's units, then the second's, and so on.
    verbatim: bool = False

    @property
    def places(self) -> list[list[int]]:
        """For each vector, where its elements are in the windows."""
        if not self.verbatim:
            return [[first + unit for first in self.firsts] for unit in range(self.run)]
        order = [first + unit for first in self.firsts for unit in range(self.run)]
        return [order[start : start + LANES] for start in range(0, len(order), LANES)]

    @property
    def owners(self) -> list[int] | None:
        """For each unit, its lane or -1. None if lanes overlap."""
        found = [-1] * sum(self.lengths)
        for lane, first in enumerate(self.firsts):
            if max(found[first : first + self.run]) >= 0:
                return None
            found[first : first + self.run] = [lane] * self.run
        return found

    @property
    def is_in_lane_order(self) -> bool:
        return self.firsts == list(range(0, LANES * self.run, self.run))

    @property
    def lane_offsets(self) -> list[tuple[int, int]]:
        """For each lane, the number of its window and its offset there in bytes."""
        ends = list(itertools.accumulate(self.lengths))
        numbers = (bisect.bisect_right(ends, first) for first in self.firsts)
        return [
            (n, (first - ends[n] + self.lengths[n]) * self.unit.size)
            for n, first in zip(numbers, self.firsts, strict=True)
        ]

    def pieces(self, builder: Builder, whole: Value) -> list[Value]:
        ends = [sum(self.lengths[: i + 1]) for i in range(len(self.lengths))]
        return [
            builder.shuffle(whole, range(e - n, e)) for e, n in zip(ends, self.lengths, strict=True)
        ]


def plan(builder: Builder, pattern: Pattern, unit: Type, count: int) -> Windows | None:
    """None if the lanes are so far apart that most of the windows would be waste."""
    least = min(pattern.offsets)
    offsets = tuple(offset - least for offset in pattern.offsets)
    if not (found := _lay_out(pattern.classes, offsets, unit.size, count)):
        return None
    spans, lengths, firsts = found
    starts = [builder.gep(pattern.bases[class_], least + low) for class_, low, _ in spans]
    return Windows(unit, count, starts, lengths.copy(), firsts.copy())


@functools.lru_cache(maxsize=1024)  # the accesses of an unrolled loop differ only in their bases
def _lay_out(
    classes: tuple[int, ...], offsets: tuple[int, ...], size: int, count: int
) -> tuple[list[tuple[int, int, int]], list[int], list[int]] | None:
    """The spans, and the `lengths` and `firsts` of windows over them."""
    places = list(zip(classes, offsets, strict=True))
    spans = _spans(places, size * count + _MAX_GAP)
    if len(spans) > MAX_CLASSES:
        spans = _spans(places, max(offsets))  # one for each class
    lengths = [(high - low) // size + count for _, low, high in spans]
    if sum(lengths) > LANES * max(4, 2 * count):
        return None
    firsts = []
    for class_, offset in places:
        number = max(i for i, (c, low, _) in enumerate(spans) if c == class_ and low <= offset)
        position, excess = divmod(offset - spans[number][1], size)
        if excess:
            return None
        firsts.append(sum(lengths[:number]) + position)
    return spans, lengths, firsts


def _spans(places: list[tuple[int, int]], reach: int) -> list[tuple[int, int, int]]:
    """The class, and the least and greatest offset, of each cluster of lanes."""
    spans: list[tuple[int, int, int]] = []
    for class_, offset in sorted(places):
        if spans and spans[-1][0] == class_ and offset - spans[-1][2] <= reach:
            spans[-1] = (class_, spans[-1][1], offset)
        else:
            spans.append((class_, offset, offset))
    return spans


def packed(start: Value, unit: Type, count: int, verbatim: bool = False) -> Windows:
    """One window in which each lane follows the one before."""
    firsts = list(range(0, LANES * count, count))
    return Windows(unit, count, [start], [LANES * count], firsts, verbatim)


def to_verbatim(builder: Builder, units: list[Value]) -> list[Value]:
    whole, count = builder.concatenate(units), len(units)
    order = [unit * LANES + lane for lane in range(LANES) for unit in range(count)]
    return [builder.shuffle(whole, order[n * LANES :][:LANES]) for n in range(count)]


def from_verbatim(lanes: Lanes, vectors: list[Value]) -> list[Value]:
    layout = packed(Undef(PTR), vectors[0].type.element, len(vectors))
    return _take_apart(lanes, layout, lanes.builder.concatenate(vectors))


def load(
    lanes: Lanes, windows: Windows, invariant: bool = False, mask: Value | None = None
) -> list[Value]:
    """As many vectors as a lane has units. A mask needs lanes that do not overlap."""
    builder = lanes.builder
    if not mask and _has_long_runs_apart(windows):
        windows = _window_for_each_lane(builder, windows)
    parts: list[Value] = []
    masks = _unit_masks(builder, windows, mask) if mask else None
    for i, (start, length) in enumerate(zip(windows.starts, windows.lengths, strict=True)):
        type_ = types.vector(windows.unit, length)
        if masks:
            name = f"llvm.masked.load.{types.mangled(type_)}.p0"
            parts.append(builder.call(name, type_, start, masks[i], zero(type_)))
        else:
            parts.append(part := builder.load(type_, start))
            part.flags = ("invariant",) if invariant else ()
    return _take_apart(lanes, windows, builder.concatenate(parts))


def touch(builder: Builder, start: Value, size: int) -> None:
    """Prefetch these bytes into the first cache."""
    for offset in range(0, size, _LINE):
        builder.call("llvm.prefetch.p0", VOID, builder.gep(start, offset), *_FOR_READING)


def _has_long_runs_apart(windows: Windows) -> bool:
    """LLVM would pick such runs out of one large vector an element at a time."""
    size = windows.run * windows.unit.size
    return size in (16, 32) and sum(windows.lengths) > LANES * windows.run


def _window_for_each_lane(builder: Builder, windows: Windows) -> Windows:
    starts = [
        builder.gep(windows.starts[window], offset) for window, offset in windows.lane_offsets
    ]
    whole = packed(starts[0], windows.unit, windows.run, windows.verbatim)
    return whole._replace(starts=starts, lengths=[windows.run] * LANES)


def _take_apart(lanes: Lanes, windows: Windows, whole: Value) -> list[Value]:
    builder = lanes.builder
    if _goes_by_blocks(lanes, windows):
        rows = [builder.shuffle(whole, places) for places in _block_rows(windows.run)]
        return transpose_blocks(builder, list(map(lanes.opaque, rows)))
    if windows.is_in_lane_order and not windows.verbatim and not windows.run & windows.run - 1:
        return _deinterleave(builder, whole, windows.run)
    return [builder.shuffle(whole, places) for places in windows.places]


def _deinterleave(builder: Builder, whole: Value, count: int) -> list[Value]:
    """In stages of even and odd, which takes fewer instructions than picking each result alone."""
    if count == 1:
        return [whole]
    even, odd = (
        _deinterleave(
            builder, builder.shuffle(whole, range(first, whole.type.count, 2)), count // 2
        )
        for first in (0, 1)
    )
    return [vector for pair in zip(even, odd, strict=True) for vector in pair]


def _goes_by_blocks(lanes: Lanes, windows: Windows) -> bool:
    """Before AVX-512, shuffles are cheap only if they move whole 16 bytes, or stay inside them."""
    fits = windows.unit.size == _BLOCK and windows.run % _BLOCK == 0 and windows.is_in_lane_order
    return fits and not windows.verbatim and not lanes.target.mask_registers


def _block_rows(run: int) -> list[list[int]]:
    """Where in memory each vector comes from, so that transposing its blocks sorts the units."""
    return [
        [(lane - lane % _BLOCK + row) * run + start + lane % _BLOCK for lane in range(LANES)]
        for start in range(0, run, _BLOCK)
        for row in range(_BLOCK)
    ]


def transpose_blocks(builder: Builder, vectors: list[Value]) -> list[Value]:
    """Of each four vectors, transpose the 4 x 4 blocks that lie on top of each other."""

    def mix(first: Value, second: Value, block: tuple[int, ...]) -> Value:
        order = [start + i for start in range(0, LANES, _BLOCK) for i in block]
        return builder.shuffle(first, order, second)

    result = []
    for start in range(0, len(vectors), _BLOCK):
        a, b, c, d = vectors[start : start + _BLOCK]
        for half in (0, 2):
            zipped = (half, LANES + half, half + 1, LANES + half + 1)
            upper, lower = mix(a, b, zipped), mix(c, d, zipped)
            result += [mix(upper, lower, (i, i + 1, LANES + i, LANES + i + 1)) for i in (0, 2)]
    return result


def arrange(lanes: Lanes, windows: Windows, units: list[Value]) -> list[Value]:
    """What each window is to hold."""
    builder, order = lanes.builder, [-1] * sum(windows.lengths)
    places = windows.places
    if _goes_by_blocks(lanes, windows):
        units = list(map(lanes.opaque, transpose_blocks(builder, units)))
        places = _block_rows(windows.run)
    for source, place in enumerate(itertools.chain(*places)):
        order[place] = source
    return windows.pieces(builder, builder.shuffle(builder.concatenate(units), order))


def store(
    lanes: Lanes,
    windows: Windows,
    units: list[Value],
    mask: Value | None = None,
    blend: bool = False,
) -> None:
    """Lanes must not overlap. With `blend`, what the mask leaves out is read and written back."""
    builder, parts = lanes.builder, arrange(lanes, windows, units)
    masks = _unit_masks(builder, windows, mask) if mask else None
    for i, (start, part) in enumerate(zip(windows.starts, parts, strict=True)):
        if not masks:
            builder.store(start, part)
        elif blend:
            builder.store(start, builder.select(masks[i], part, builder.load(part.type, start)))
        else:
            builder.call(
                f"llvm.masked.store.{types.mangled(part.type)}.p0", VOID, part, start, masks[i]
            )


def _unit_masks(builder: Builder, windows: Windows, mask: Value) -> list[Value]:
    order = [LANES if lane < 0 else lane for lane in windows.owners or ()]
    return windows.pieces(builder, builder.shuffle(mask, order, constants(types.I1, [0] * LANES)))
