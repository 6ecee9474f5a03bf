"""The register-blocked loop of a matrix product, and the shuffles that bring numbers into rows.

A tile's sums stay in registers, each of which holds a piece of one row. A step loads one row of B,
and adds its product with each number of a column of A, which is broadcast from memory. The loop is
a function of its own: if LLVM saw a kernel's tiles together it would share their loads, and spill.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from ...ir import types
from ...ir.builder import Builder
from ...ir.products import Cell
from ...ir.types import FLOAT, I64, PTR
from ...ir.values import Argument, Block, Function, Undef, Value, zero
from ..abi import LANES
from ..lanes import wide
from ..targets import Target

# The positions of a vector's numbers. Each is a row and a column in one integer.
Places = tuple[int, ...]
_ROW = 1 << 16
_LEAST_STEPS = 4  # in one round of the loop


def places(cells: Sequence[Cell], length: int) -> list[Places]:
    """For a vector of all lanes, in pieces of that length."""
    whole = tuple(row * _ROW + column for row, column in cells)
    return [whole[start : start + length] for start in range(0, LANES, length)]


def cell(place: int) -> Cell:
    return divmod(place, _ROW)


def row_places(row: int, column: int, length: int) -> Places:
    return tuple(range(row * _ROW + column, row * _ROW + column + length))


def _varying_bits(of: Places) -> int:
    return max(of) ^ min(of)


def _bits(number: int) -> list[int]:
    return [1 << place for place in range(number.bit_length()) if number >> place & 1]


def are_alike(vectors: Sequence[Places]) -> bool:
    """Whether in each the same bits of the position take all their values, as `regroup` needs."""
    masks = {functools.reduce(operator.or_, (place ^ v[0] for place in v)) for v in vectors}
    return len(masks) == 1 and 1 << masks.pop().bit_count() == len(vectors[0])


def regroup(builder: Builder, given: dict[Places, Value], wanted: Sequence[Places]) -> list[Value]:
    """The same numbers in other vectors. Each round of shuffles between pairs of vectors trades a
    bit of the position that differs inside a vector for one that differs between them."""
    had, needed = _varying_bits(next(iter(given))), _varying_bits(wanted[0])
    trades = list(zip(_bits(needed & ~had), _bits(had & ~needed), strict=True))
    final = {min(each): each for each in wanted}
    vectors = {min(each): (each, vector) for each, vector in given.items()}
    for trade in trades:
        (gained, lost), before, vectors = trade, vectors, {}
        for start in (start for start in before if not start & gained):
            (low, first), (high, second) = before[start], before[start | gained]
            for side in (0, lost):
                new = tuple(place & ~lost | side | (gained if place & lost else 0) for place in low)
                new = final[start | side] if trade is trades[-1] else new
                order = [(low + high).index(place) for place in new]
                vectors[start | side] = new, builder.shuffle(first, order, second)
    found = [(each, *vectors[min(each)]) for each in wanted]
    return [builder.shuffle(v, [held.index(place) for place in each]) for each, held, v in found]


class Tile(NamedTuple):
    """All positions count from the tile's corner."""

    length: int  # of the vectors that it computes with
    width: int
    offsets: tuple[tuple[int, ...], ...]  # of A's numbers in bytes, by step and by row
    sums: tuple[tuple[Cell, ...], ...]  # for each element, its position in each lane

    @property
    def height(self) -> int:
        return len(self.offsets[0])

    @property
    def name(self) -> str:
        import hashlib  # slow to import, and most kernels have no product

        return "multiply_" + hashlib.sha256(repr(self).encode()).hexdigest()[:16]

    def round(self) -> tuple[int, int]:
        """The steps that one round of the loop takes, and the bytes by which it moves in A."""
        offsets, steps = self.offsets, _LEAST_STEPS
        while steps < len(offsets):
            pairs = zip(offsets, offsets[steps:], strict=False)
            moves = {b - a for pair in pairs for a, b in zip(*pair, strict=True)}
            if len(moves) == 1 and len(offsets) % steps == 0:
                return steps, moves.pop()
            steps *= 2
        return len(offsets), 0


def tile_function(tile: Tile, target: Target) -> Function:
    """From the addresses of A and of B's rows, and the lanes' elements of C, to those of D."""
    a, b = Argument(PTR, "a"), Argument(PTR, "b")
    given = [Argument(wide(FLOAT), f"sum{n}") for n in range(len(tile.sums))]
    returned = types.struct((wide(FLOAT),) * len(given), False)
    function = Function(tile.name, returned, [a, b, *given])
    function.attributes = "noinline nounwind " + target.attributes
    if target.architecture == "x86_64":  # 16 vector registers each way, not 8 and 2
        function.convention = "x86_regcallcc"
    builder, length = Builder(function), tile.length
    builder.start(Block())

    in_lanes = [piece for cells in tile.sums for piece in places(cells, length)]
    starts = range(0, LANES, length)
    pieces = [builder.shuffle(total, range(n, n + length)) for total in given for n in starts]
    columns = range(0, tile.width, length)
    in_rows = [row_places(row, column, length) for row in range(tile.height) for column in columns]
    sums = regroup(builder, dict(zip(in_lanes, pieces, strict=True)), in_rows)
    together = min(tile.height, max(1, target.sums_in_registers // tile.width))
    if together < tile.height:
        sums = _in_turns(builder, tile, together, sums)
    else:
        sums = _loop(builder, tile, range(together), sums)
    pieces = regroup(builder, dict(zip(in_rows, sums, strict=True)), in_lanes)

    result: Value = Undef(function.result)
    for number in range(len(given)):
        total = builder.concatenate(pieces[number * len(starts) :][: len(starts)])
        result = inserted = builder.emit("insertvalue", function.result, result, total)
        inserted.indices = [number]
    builder.emit("ret", types.VOID, result)
    return function


def _in_turns(builder: Builder, tile: Tile, rows: int, sums: list[Value]) -> list[Value]:
    """Some rows at a time. The others wait in memory, or LLVM would spill those of the loop."""
    type_, count = sums[0].type, len(sums) * rows // tile.height
    places = [builder.alloca(type_) for _ in sums]

    def put(values: list[Value], first: int) -> None:
        for place, value in zip(places[first:], values, strict=False):
            builder.store(place, value, type_.align).flags = ("volatile",)

    def take(first: int, end: int) -> list[Value]:
        loads = [builder.load(type_, place, type_.align) for place in places[first:end]]
        for load in loads:
            load.flags = ("volatile",)
        return list(loads)

    put(sums[count:], count)
    current = sums[:count]
    for top, first in zip(range(0, tile.height, rows), range(0, len(sums), count), strict=True):
        if first:
            put(current, first - count)
            current = take(first, first + count)
        current = _loop(builder, tile, range(top, top + rows), current)
    return take(0, len(sums) - count) + current


def _loop(builder: Builder, tile: Tile, rows: range, sums: list[Value]) -> list[Value]:
    (steps, move), vector = tile.round(), types.vector(FLOAT, tile.length)
    row_bytes = tile.width * FLOAT.size
    before, body, after = builder.block, Block(), Block()
    builder.jump(body)
    builder.start(body)
    counter = builder.phi((zero(I64), before))
    carried = [builder.phi((total, before)) for total in sums]
    a, b, *_ = builder.function.arguments
    left, right = builder.gep(a, counter, move), builder.gep(b, counter, steps * row_bytes)
    sums = list(carried)
    for step in range(steps):
        starts = range(step * row_bytes, (step + 1) * row_bytes, vector.size)
        pieces = [builder.load(vector, builder.gep(right, n), vector.size) for n in starts]
        for number, row in enumerate(rows):
            factor = builder.load(FLOAT, builder.gep(left, tile.offsets[step][row]), FLOAT.size)
            factors = builder.splat(factor, tile.length)
            for place, piece in enumerate(pieces, number * len(pieces)):
                sums[place] = builder.intrinsic("fmuladd", factors, piece, sums[place])
    following = builder.binary("add", counter, 1)
    for phi, value in zip([counter, *carried], [following, *sums], strict=True):
        phi.add_incoming(value, body)
    builder.branch(builder.compare("ne", following, len(tile.offsets) // steps), body, after)
    builder.start(after)
    return sums
