"""A matrix product whose factors go through threadgroup memory, in a loop with barriers."""

from __future__ import annotations

from dataclasses import dataclass

from .. import tree as t
from ..addresses import start_of
from ..datatypes import BFLOAT, CHAR, FLOAT, HALF, INT, UCHAR, UINT, Tile
from ..generator import Statements
from ..grid import Grid
from .rich import RichSymbols
from .shaped import ShapedGenerator

_BARRIER = t.Barrier(("threadgroup",))


class _Symbols(RichSymbols):
    def dispatch(self) -> tuple[bool, Grid]:
        simdgroups = self.choice([1, 2, 4, 4])
        group = (32, simdgroups) if self.chance(0.3) else (32 * simdgroups, 1)
        counts = self.choice([(1, 1), (2, 1), (1, 3), (2, 2), (2, 2), (3, 2), (4, 2), (2, 4)])
        threads = (counts[0] * group[0], counts[1] * group[1])
        return False, Grid(threads, group, repeatable=self.chance(0.85))


@dataclass
class Factor:
    """Either factor, seen as lines (A's rows or B's columns) that run along the depth."""

    source: t.Variable
    lines: int
    own: int  # the lines of one threadgroup
    first: t.Expression
    along_depth: bool  # how the source lies
    pitch: t.Expression
    layout: str  # of its tile: "lines", "depth" or "blocks". It is "none" if the source is read
    padding: int
    start: t.Expression | None = None  # of its tile

    def size(self, depth: int) -> int:
        return (self.own + self.padding) * (depth + self.padding)


class TileGenerator(ShapedGenerator):
    symbols = _Symbols

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        s = self.s
        self.element = s.choice([HALF, HALF, HALF, FLOAT, FLOAT, BFLOAT])
        self.total = HALF if self.element == HALF and s.chance(0.15) else FLOAT
        self.by_matrices = s.chance(0.75)
        simdgroups = s.grid.stride // 32
        down = s.choice([n for n in (1, 2, 4) if n <= simdgroups])
        self.split = (down, simdgroups // down)
        options = [(1, 1), (2, 1), (1, 2), (2, 2), (2, 2), (4, 2)][: 6 if self.by_matrices else 3]
        self.counts = s.choice([x for x in options if x[0] * down <= 8])  # of 8 x 8 blocks
        self.step = s.choice([8, 16, 16, 32] if self.by_matrices else [8, 16])
        self.is_ragged = s.chance(0.35)
        self.rounds = s.randint(1, 2 if self.total == HALF else 4)
        self.depth = self.rounds * self.step - s.randrange(8) * (self.is_ragged and s.chance(0.5))
        self.depth_limit = s.number(UINT, self.depth, 0.2)

    def factor(self, side: int, body: Statements) -> Factor:
        s, own = self.s, 8 * self.split[side] * self.counts[side]
        lines = own * s.grid.groups[1 - side] - s.randrange(8) * self.is_ragged
        is_direct = not self.is_ragged and s.chance(0.15)
        others = [FLOAT, HALF, CHAR, UCHAR] * (self.total == FLOAT and not is_direct)
        element = s.choice([self.element] * 5 + others)
        along_depth = s.chance(0.7 if side == 0 else 0.4)
        outer, inner = (lines, self.depth) if along_depth else (self.depth, lines)
        pitch = inner + s.choice([0, 0, 0, 1, 8])
        source = self.source(element, (outer - 1) * pitch + inner, 1 if self.total == HALF else 4)
        is_direct &= source.space == "device"
        first = self.named(s.input("threadgroup_position_in_grid", 1 - side) * own, body)
        layout = "none" if is_direct else s.choice(["lines", "depth", "blocks"])
        padding = s.choice([0, 0, 1, 4, 8]) * (layout != "blocks" and own <= 32)
        return Factor(
            source, lines, own, first, along_depth, s.number(UINT, pitch, 0.3), layout, padding
        )

    def in_source(self, factor: Factor, line: t.Expression, k: t.Expression) -> t.Expression:
        return line * factor.pitch + k if factor.along_depth else k * factor.pitch + line

    def in_tile(self, factor: Factor, line: t.Expression, k: t.Expression) -> t.Expression:
        if factor.layout == "blocks":
            return (k // 8 * (factor.own // 8) + line // 8) * 64 + line % 8 * 8 + k % 8
        if factor.layout == "lines":
            return line * (self.step + factor.padding) + k
        return k * (factor.own + factor.padding) + line

    def number(self, factor: Factor, line: t.Expression, k: t.Expression) -> t.Expression:
        """An element of the source, as the tile holds it."""
        s, inside = self.s, None
        if self.is_ragged:
            limit, inside = s.number(UINT, factor.lines, 0.5), k < self.depth_limit
            if s.chance(0.5):
                line = t.builtin("min", line, limit - 1)
            else:
                inside = t.Logical("&&", line < limit, inside)
        value: t.Expression = t.Load(t.Element(factor.source, self.in_source(factor, line, k)))
        if value.type.is_integer:
            value = (t.cast(INT, value) >> s.choice([0, 4]) & 15) - s.choice([0, 8])
        value = t.cast(self.element, value)
        return t.ternary(inside, value, t.const(self.element, 0)) if inside else value

    def staged(self, factor: Factor, start: t.Expression, depth: t.Expression) -> Statements:
        s, count = self.s, factor.own * self.step
        inner = self.step if factor.along_depth else factor.own

        def copy(outer: t.Expression, within: t.Expression) -> Statements:
            line, k = (outer, within) if factor.along_depth else (within, outer)
            value = self.number(factor, factor.first + line, depth + k)
            return [t.assign(t.Pointee(start, self.in_tile(factor, line, k)), value)]

        each = count // s.group_size
        if not 1 <= each <= 16 or s.chance(0.3):
            return [self.each(count, lambda i: copy(i // inner, i % inner), shared=True)]
        run = min(each, inner, s.choice([1, 4, 8, 16]))  # of neighbours that a thread copies
        first = s.lid * run

        def copy_run(i: t.Expression) -> Statements:
            at = first + i * (run * s.group_size)
            return [self.each(run, lambda j: copy(at // inner, at % inner + j))]

        return [self.each(each // run, copy_run)]

    def kernel(self) -> Statements:
        s = self.s
        body: Statements = []
        factors = [self.factor(side, body) for side in (0, 1)]
        staged = [factor for factor in factors if factor.layout != "none"]
        sizes = [factor.size(self.step) for factor in staged]
        is_double = sum(sizes) <= 1500 and s.chance(0.2)  # rounds take turns in two sets of tiles
        if staged and s.chance(0.5):
            shared = self.effects.shared(self.element, sum(sizes) * (1 + is_double))
            starts = [start_of(shared, sum(sizes[:n]) * (1 + is_double)) for n in range(len(sizes))]
        else:
            starts = [
                start_of(self.effects.shared(self.element, n * (1 + is_double))) for n in sizes
            ]

        simd = s.input("simdgroup_index_in_threadgroup")
        places = (simd % self.split[0], simd // self.split[0])
        corner = [self.named(places[side] * (8 * self.counts[side]), body) for side in (0, 1)]
        blocks = self.counts[0] * self.counts[1]
        first = t.const(Tile(self.total) if self.by_matrices else self.total, s.choice([0, 0, 1]))
        sums = self.array(blocks * (1 if self.by_matrices else 2), first, body)

        counter = t.Variable(s.name("k"), UINT)
        depth, copies = t.Load(counter), []
        for factor, start, size in zip(staged, starts, sizes, strict=True):
            factor.start = start + depth // self.step % 2 * size if is_double else start
            copies += self.staged(factor, factor.start, depth)
        multiply = self.by_tiles if self.by_matrices else self.by_numbers
        work = multiply(factors, corner, depth, sums)
        if s.chance(0.1):
            work = [t.If(simd < s.number(UINT, s.randint(1, 3)), tuple(work))]
        if is_double or not staged:
            work = [*copies, *[_BARRIER] * bool(staged), *work]
        else:
            work = (
                [_BARRIER, *copies, _BARRIER, *work]
                if s.chance(0.6)
                else [*copies, _BARRIER, *work, _BARRIER]
            )
        if not is_double and s.has_room("in") and s.chance(0.15):  # as attention skips masked keys
            flags = self.source(UCHAR, 4 * self.rounds, 0)
            group = s.input("threadgroup_position_in_grid", s.randrange(2))
            flag = t.Load(t.Element(flags, group * self.rounds + depth // self.step))
            work.insert(0, t.If(flag < 80, (t.Jump("continue"),)))
        start, step = (
            t.Declare(counter, t.const(UINT, 0)),
            t.Assign(counter, "+", t.const(UINT, self.step)),
        )
        body.append(t.Loop("for", start, depth < self.depth_limit, (step,), tuple(work)))
        return body + self.stored(factors, corner, sums)

    def by_tiles(
        self,
        factors: list[Factor],
        corner: list[t.Expression],
        depth: t.Expression,
        sums: t.Variable,
    ) -> Statements:
        s = self.s
        body: Statements = []
        tiles = [self.array(count, t.const(Tile(self.element), 0), body) for count in self.counts]

        def load(side: int, i: t.Expression, k: t.Expression) -> Statements:
            factor, line = factors[side], corner[side] + i * 8
            if factor.start is None:
                start, stride, along = start_of(factor.source), factor.pitch, factor.along_depth
                line, k = factor.first + line, depth + k
                at = self.in_source(factor, line, k)
            else:
                pitches = {"lines": self.step, "depth": factor.own, "blocks": 8}
                start, stride = factor.start, t.const(UINT, pitches[factor.layout] + factor.padding)
                along, at = factor.layout != "depth", self.in_tile(factor, line, k)
            tile, transposed = t.Element(tiles[side], i), along == (side == 1)
            if factor.layout != "blocks" and s.chance(0.25):
                origin = (k, line) if along else (line, k)
                return [t.TileMove("load", tile, start, stride, origin, transposed)]
            return [t.TileMove("load", tile, start + at, stride, (), transposed)]

        def multiply(i: t.Expression) -> Statements:
            total, across = t.Element(sums, i), self.counts[1]
            left, right = t.Element(tiles[0], i // across), t.Element(tiles[1], i % across)
            return [t.TileProduct(total, left, right, total)]

        def eight_deep(k: t.Expression) -> Statements:
            loads = [
                self.repeated(n, lambda i, side=side: load(side, i, k * 8))
                for side, n in enumerate(self.counts)
            ]
            return [*loads[0], *loads[1], *self.repeated(sums.type.count, multiply)]

        body.append(self.each(self.step // 8, eight_deep))
        if s.chance(0.15):  # as attention rescales its sums
            own = t.Element(t.Element(sums, t.const(INT, 0)), t.const(INT, s.randrange(2)))
            body.append(t.assign(own, t.cast(self.total, s.lid & 3) - t.Load(own)))
        return body

    def cell(self, corner: list[t.Expression], i: t.Expression) -> list[t.Expression]:
        """The row and column of a thread's number i, in the layout of thread_elements()."""
        lane, block = self.s.input("thread_index_in_simdgroup"), i // 2
        row = block // self.counts[1] * 8 + (lane // 4 & 4) + lane // 2 % 4
        column = block % self.counts[1] * 8 + (lane // 4 & 2) * 2 + lane % 2 * 2 + i % 2
        return [corner[0] + row, corner[1] + column]

    def by_numbers(
        self,
        factors: list[Factor],
        corner: list[t.Expression],
        depth: t.Expression,
        sums: t.Variable,
    ) -> Statements:
        def add(i: t.Expression, k: t.Expression) -> Statements:
            left, right = (
                t.cast(self.total, t.Load(t.Pointee(factor.start, self.in_tile(factor, line, k))))
                if factor.start
                else t.cast(self.total, self.number(factor, factor.first + line, depth + k))
                for factor, line in zip(factors, self.cell(corner, i), strict=True)
            )
            return [t.assign(t.Element(sums, i), left * right, "+")]

        return [self.each(self.step, lambda k: self.repeated(sums.type.count, lambda i: add(i, k)))]

    def stored(
        self, factors: list[Factor], corner: list[t.Expression], sums: t.Variable
    ) -> Statements:
        s, (rows, columns) = self.s, factors
        out = s.buffer("out", self.total, rows.lines * columns.lines)
        limits = [s.number(UINT, factor.lines, 0.3) for factor in factors]

        def put(row: t.Expression, column: t.Expression, value: t.Expression) -> Statements:
            row, column = rows.first + row, columns.first + column
            store = t.assign(t.Element(out, row * limits[1] + column), value)
            inside = t.Logical("&&", row < limits[0], column < limits[1])
            return [t.If(inside, (store,))] if self.is_ragged else [store]

        def put_tiles(start: t.Expression, stride: t.Expression, transposed: bool) -> Statements:
            def put_tile(i: t.Expression) -> Statements:
                row, column = (
                    corner[0] + i // self.counts[1] * 8,
                    corner[1] + i % self.counts[1] * 8,
                )
                at = column * stride + row if transposed else row * stride + column
                return [t.TileMove("store", t.Element(sums, i), start + at, stride, (), transposed)]

            return self.repeated(sums.type.count, put_tile)

        if not self.by_matrices:
            return self.repeated(
                sums.type.count, lambda i: put(*self.cell(corner, i), t.Load(t.Element(sums, i)))
            )
        if not self.is_ragged and s.chance(0.6):
            if s.chance(0.25):
                return put_tiles(
                    start_of(out, columns.first * limits[0] + rows.first), limits[0], True
                )
            return put_tiles(
                start_of(out, rows.first * limits[1] + columns.first), limits[1], False
            )
        count = rows.own * columns.own
        if count > 2048 or s.chance(0.5):

            def put_own(i: t.Expression) -> Statements:
                return put(*self.cell(corner, i), t.Load(t.Element(t.Element(sums, i // 2), i % 2)))

            return [self.each(2 * sums.type.count, put_own)]
        shared = self.effects.shared(self.total, count)
        copy = self.each(
            count,
            lambda i: put(i // columns.own, i % columns.own, t.Load(t.Element(shared, i))),
            True,
        )
        return [*put_tiles(start_of(shared), t.const(UINT, columns.own), False), _BARRIER, copy]
