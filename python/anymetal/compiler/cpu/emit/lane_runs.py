"""Loads a run of bytes from each lane's own address, straight into registers.

Were the runs copied to the stack first, the wide loads from there would wait for the narrow stores.
"""

from __future__ import annotations

from collections.abc import Callable

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import I32, PTR, Type
from ...ir.values import Value
from ..abi import LANES
from ..addresses import windows
from ..lanes import Lanes

_BLOCK = 16  # bytes


def load_runs(
    lanes: Lanes, addresses: Value, unit: Type, count: int, verbatim: bool
) -> list[Value]:
    """As `windows.load` does. All the addresses must be readable."""
    builder, table, size = lanes.builder, lanes.buffer(1, PTR.size), unit.size * count
    builder.store(table, addresses, 64)
    starts: dict[int, Value] = {}

    def load(lane: int, offset: int, type_: Type) -> Value:
        if lane not in starts:
            starts[lane] = start = builder.load(PTR, builder.gep(table, lane, PTR.size), PTR.size)
            start.flags = ("volatile",)  # or LLVM would take it from the register, which is slower
        return builder.load(type_, builder.gep(starts[lane], offset))

    if verbatim and not size % _BLOCK:
        runs = [load(lane, 0, types.vector(unit, count)) for lane in range(LANES)]
        each = LANES // count
        return [builder.concatenate(runs[first : first + each]) for first in range(0, LANES, each)]
    units = [part for word in _words(lanes, load, size) for part in _split(builder, word, unit)]
    return windows.to_verbatim(builder, units) if verbatim else units


def _words(lanes: Lanes, load: Callable[[int, int, Type], Value], size: int) -> list[Value]:
    """Vectors of the runs' words, and then of the shorter pieces that are left."""
    builder, widths = lanes.builder, [_BLOCK] * (size // _BLOCK)
    widths += [width for width in (8, 4, 2, 1) if size & width]
    shapes = [types.vector(types.integer(8 * min(w, I32.size)), -(-w // I32.size)) for w in widths]
    pieces = [
        [load(lane, sum(widths[:number]), shape) for number, shape in enumerate(shapes)]
        for lane in range(LANES)
    ]
    words: list[Value] = []
    for width, column in zip(widths, zip(*pieces, strict=True), strict=True):
        if width == _BLOCK:
            rows = [builder.concatenate(column[row::4]) for row in range(4)]
            words += windows.transpose_blocks(builder, list(map(lanes.opaque, rows)))
        else:
            whole, step = builder.concatenate(column), column[0].type.count
            words += [builder.shuffle(whole, range(n, step * LANES, step)) for n in range(step)]
    return words


def _split(builder: Builder, word: Value, unit: Type) -> list[Value]:
    starts = range(0, word.type.element.bits, unit.bits)
    return [builder.bit_field(word, start, unit) for start in starts]
