"""Chooses where a tile's bytes lie, so that a warp's accesses take the fewest passes.

Threadgroup memory has 32 banks of one word, and each serves one word in a pass. Gaps move rows into
different banks. And blocks of 8 x 8 narrow numbers that a kernel writes by columns, for products
only, can lie transposed: each column is then one store, and `ldmatrix` reads either form.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ...ir.builder import Builder
from ...ir.values import Value
from ..abi import LANES, VECTOR_BYTES
from ..lanes import LaneOrder
from .tables import Table, bit_steps

_WORD = 4
_COLUMN_BITS = 0b1110  # of a narrow number's address, in a row of 8
_SHIFTS = range(7, 12)
_GAPS = (16, 32, 64)


class Layout(NamedTuple):
    swapped: int = 0  # how far above the column's bits those lie that change places with them
    gaps: tuple[tuple[int, int], ...] = ()  # after each 2^n bytes, so many more

    def place(self, offset: int) -> int:
        differing = (offset ^ offset >> self.swapped) & _COLUMN_BITS
        offset ^= differing | differing << self.swapped
        return offset + sum((offset >> shift) * gap for shift, gap in self.gaps)

    def emit_place(self, builder: Builder, offset: Value) -> Value:
        both = builder.binary("xor", offset, builder.binary("lshr", offset, self.swapped))
        differing = builder.binary("and", both, _COLUMN_BITS if self.swapped else 0)
        flipped = builder.binary("or", differing, builder.binary("shl", differing, self.swapped))
        place = offset = builder.binary("xor", offset, flipped)
        for shift, gap in self.gaps:
            skipped = builder.binary("mul", builder.binary("lshr", offset, shift), gap)
            place = builder.binary("add", place, skipped)
        return place


class Use(NamedTuple):
    """An access in a loop."""

    offsets: Table
    size: int
    run: Hashable  # equal for those that could be merged if they were neighbours
    is_store: bool
    is_factor: bool  # it loads a narrow number for a product


def choose_layout(
    uses: Sequence[Use], tables: set[Table], order: LaneOrder, is_narrow: bool
) -> Layout:
    """Each of `tables` must keep a form in which each bit of the thread's index adds a constant."""
    lanes = sorted(range(LANES), key=order.in_warp)

    def best(layouts: list[Layout]) -> Layout:
        """The first is the one to beat."""
        costs = {layout: _cost(layout, uses, lanes) for layout in layouts}
        better = [layout for layout in layouts if costs[layout] < costs[layouts[0]]]
        allowed = (
            layout
            for layout in sorted(better, key=costs.__getitem__)
            if all(bit_steps(tuple(map(layout.place, table))) for table in tables)
        )
        return next(allowed, layouts[0])

    layout = best([Layout(), *(Layout(n) for n in range(3, 9) if is_narrow and _can_swap(uses, n))])
    for _ in range(2):
        more = [(*layout.gaps, (shift, gap)) for shift in _SHIFTS[::-1] for gap in _GAPS]
        layout = best([layout, *(layout._replace(gaps=gaps) for gaps in more)])
    return layout


def _can_swap(uses: Sequence[Use], distance: int) -> bool:
    block = _COLUMN_BITS | _COLUMN_BITS << distance
    return all(
        use.is_store
        or (use.is_factor and not any((n ^ use.offsets[0]) & ~block for n in use.offsets[:LANES]))
        for use in uses
    )


def _cost(layout: Layout, uses: Sequence[Use], lanes: list[int]) -> float:
    """The passes of the first warp."""
    runs: dict[tuple[Hashable, bool, bool, Table], dict[int, Use]] = {}
    for use in uses:
        first, *others = (layout.place(use.offsets[lane]) for lane in lanes)
        pattern = (0, *(place - first for place in others))
        runs.setdefault((use.run, use.is_store, use.is_factor, pattern), {})[first] = use
    total = 0.0
    for (*_, is_factor, pattern), run in runs.items():
        for start, size in _merged(run, pattern, _WORD if is_factor else VECTOR_BYTES):
            share = size / _WORD if is_factor else 1  # `ldmatrix` reads two numbers for each lane
            total += share * _passes([start + place for place in pattern], size)
    return total


def _merged(run: dict[int, Use], pattern: Sequence[int], most: int) -> Iterator[tuple[int, int]]:
    covered = {start + n for start, use in run.items() for n in range(use.size)}
    for start in sorted(run):
        if start in covered:
            size = most
            while size > run[start].size and (
                any((start + place) % size for place in pattern)
                or not covered.issuperset(range(start, start + size))
            ):
                size //= 2
            covered.difference_update(range(start, start + size))
            yield start, size


def _passes(places: list[int], size: int) -> int:
    together, total = LANES * _WORD // max(size, _WORD), 0
    for first in range(0, LANES, together):
        words = {place // _WORD for place in places[first : first + together]}
        total += max(collections.Counter(word % LANES for word in words).values())
    return total
