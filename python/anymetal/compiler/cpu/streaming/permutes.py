"""Loads registers whose lanes come from known offsets, with few loads and shuffles.

Each wanted register is the shuffle of two others, which hold its lower and its higher addresses.
Those are half empty, so neighbouring registers share them, and so on until one load has all that is
needed. For lanes with n words each, that takes log2(n) shuffles a register.

Before AVX-512, shuffles are cheap only inside 16 bytes. The plan is then made for four lanes, and
each load is repeated for the other blocks of 16 bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import FLOAT, I8, I32
from ...ir.values import Value

WORD = I32.size


class Cell(NamedTuple):
    """At most a word, which goes to the low end of a lane."""

    offset: int
    size: int


class _Load(NamedTuple):
    start: int
    size: int

    def place(self, cell: Cell) -> int:
        return cell.offset - self.start


class _Shuffle:
    def __init__(self, cells: Sequence[Cell], low: Source, high: Source, lows: list[Cell]) -> None:
        self.cells, self.low, self.high, self.lows = cells, low, high, set(lows)

    def place(self, cell: Cell) -> int:
        return WORD * self.cells.index(cell)


Source = _Load | _Shuffle


def _end(cells: Sequence[Cell]) -> int:
    return max(offset + size for offset, size in cells)


class Planner:
    def __init__(self, lanes: int, readable: range) -> None:
        self._lanes, self._readable = lanes, readable
        self._reach = min(lanes * WORD, len(readable))
        self._loads: list[_Load] = []

    def shuffles(self, wanted: Sequence[Sequence[Cell]]) -> list[Source]:
        """For each list of cells, a register that has them in that order."""
        halves = [self._halves(sorted(set(cells))) for cells in wanted]
        lows, highs = (self._holders([pair[side] for pair in halves]) for side in (0, 1))
        return [
            _Shuffle(cells, low, high, pair[0])
            for cells, low, high, pair in zip(wanted, lows, highs, halves, strict=True)
        ]

    def _fits(self, cells: Sequence[Cell]) -> bool:
        return _end(cells) - cells[0].offset <= self._reach

    def _halves(self, cells: list[Cell]) -> tuple[list[Cell], list[Cell]]:
        if self._fits(cells):
            return cells, cells
        middle = len(cells) // 2
        for cut in sorted(range(1, len(cells)), key=lambda cut: abs(cut - middle)):
            if self._fits(cells[:cut]) and self._fits(cells[cut:]):
                return cells[:cut], cells[cut:]
        return cells[:middle], cells[middle:]

    def _holders(self, wanted: list[list[Cell]]) -> list[Source]:
        """For each sorted list of cells, a register that has them in any order."""
        groups: list[list[Cell]] = []
        numbers = []
        for cells in wanted:
            number = next((n for n, g in enumerate(groups) if self._can_share(g, cells)), None)
            if number is None:
                number = len(groups)
                groups.append([])
            groups[number] = sorted({*groups[number], *cells})
            numbers.append(number)
        apart = [cells for cells in groups if not self._fits(cells)]
        shuffled = iter(self.shuffles(apart) if apart else ())
        sources = [self._load(cells) if self._fits(cells) else next(shuffled) for cells in groups]
        return [sources[number] for number in numbers]

    def _can_share(self, first: list[Cell], second: list[Cell]) -> bool:
        both = sorted({*first, *second})
        if self._fits(first) or self._fits(second):
            return self._fits(both)
        return len(both) <= self._lanes and first[0] < second[-1] and second[0] < first[-1]

    def _load(self, cells: list[Cell]) -> _Load:
        start, end = cells[0].offset, _end(cells)
        for load in self._loads:
            is_aligned = (start - load.start) % WORD == 0
            if is_aligned and load.start <= start and end <= load.start + load.size:
                return load
        size = min(1 << (max(end - start, WORD) - 1).bit_length(), self._reach)
        self._loads.append(_Load(min(start, self._readable.stop - size), size))
        return self._loads[-1]


class Reader:
    """Writes the code of a plan, each step when it is first needed."""

    def __init__(
        self, builder: Builder, address: Callable[[int], Value], lanes: int, blocks: list[int]
    ) -> None:
        """The plan is for `lanes`, and `blocks` has the distance of each repetition."""
        self._builder, self._address = builder, address
        self._bytes, self._blocks = lanes * WORD, blocks
        self._values: dict[Source, Value] = {}

    def words(self, source: Source) -> Value:
        if source not in self._values:
            value = self._load(source) if isinstance(source, _Load) else self._shuffle(source)
            self._values[source] = value
        return self._values[source]

    def _as(self, vector: Value, size: int) -> Value:
        type_ = types.vector(types.integer(8 * size), vector.type.bits // (8 * size))
        return self._builder.cast("bitcast", vector, type_)

    def _as_words(self, vector: Value) -> Value:
        """A byte that a shuffle left open is poison, which would spread to its whole word."""
        return self._as(self._builder.emit("freeze", vector.type, vector), WORD)

    def _load(self, load: _Load) -> Value:
        builder, pieces = self._builder, []
        unit = I8 if load.size % WORD else I32
        count = load.size // unit.size
        for block in self._blocks:
            piece = builder.load(types.vector(unit, count), self._address(load.start + block))
            padding = [-1] * (self._bytes // unit.size - count)
            whole = builder.shuffle(piece, [*range(count), *padding])
            pieces.append(self._as_words(whole) if unit is I8 else whole)
        return builder.concatenate(pieces)

    def _shuffle(self, shuffle: _Shuffle) -> Value:
        builder, other = self._builder, self._bytes * len(self._blocks)
        places = [
            shuffle.low.place(cell) if cell in shuffle.lows else other + shuffle.high.place(cell)
            for cell in shuffle.cells
        ]
        unit = next(size for size in (WORD, 2, 1) if not any(place % size for place in places))
        indices = []
        for block in range(0, other, self._bytes):
            for cell, place in zip(shuffle.cells, places, strict=True):
                indices += [
                    (block + place + byte) // unit if byte < cell.size else -1
                    for byte in range(0, WORD, unit)
                ]
            indices += [-1] * ((self._bytes - WORD * len(places)) // unit)
        low, high = (self._as(self.words(side), unit) for side in (shuffle.low, shuffle.high))
        is_first_only = max(indices) < low.type.count
        result = builder.shuffle(low, indices, None if is_first_only else high)
        # LLVM would merge the stages, and then split them again less well.
        floats = builder.from_bits(self._as_words(result) if unit < WORD else result, FLOAT)
        return builder.to_bits(builder.intrinsic("arithmetic.fence", floats))
