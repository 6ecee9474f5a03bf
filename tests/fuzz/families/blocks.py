"""A quantised matrix times a vector: lanes unpack a few narrow integers of a block each."""

from __future__ import annotations

from dataclasses import replace

from .. import datatypes as d
from .. import tree as t
from ..addresses import start_of
from ..datatypes import CHAR, FLOAT, HALF, INT, UCHAR, UINT, USHORT, Array, Pointer, Struct
from ..generator import Statements
from ..grid import Grid
from .rich import RichSymbols
from .shaped import ShapedGenerator


class _Symbols(RichSymbols):
    def dispatch(self) -> tuple[bool, Grid]:
        groups, simdgroups = self.choice([1, 2, 3, 4, 8]), self.choice([1, 2, 2, 4])
        group = (32, simdgroups) if self.chance(0.5) else (32 * simdgroups,)
        threads = (groups * group[0] - (self.randrange(32) if self.chance(0.08) else 0), *group[1:])
        return False, Grid(threads, group, repeatable=self.chance(0.8))


class BlockGenerator(ShapedGenerator):
    symbols = _Symbols

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        s = self.s
        self.index = s.choice([INT, INT, UINT, UINT, d.SHORT, d.LONG])
        self.lanes = s.choice([1, 2, 2, 4, 4, 8, 16, 32])  # that share a block
        self.unit = s.choice([UCHAR, UCHAR, CHAR, USHORT, USHORT, UINT])
        self.width = 8 if self.unit == CHAR else s.choice([2, 4, 4, 4, 8])  # of a number
        shifts = range(0, self.unit.bits, self.width)
        self.shifts = sorted(s.sample(shifts, min(len(shifts), 4)))
        self.units = s.choice([n for n in (1, 2, 3, 4, 4, 8) if n * len(self.shifts) <= 16])
        self.interleaved = s.chance(0.25)
        self.whole = s.chance(0.2)  # the products are summed as integers
        styles = {"shift": 4, "table": 1.5 * (self.width < 8), "high": 2 * (self.width < 8)}
        self.style = s.weighted(styles | {"mask": 3 * (self.unit == USHORT and not self.whole)})
        self.bias = s.choice([0, 0, 1 << self.width - 1]) * (self.unit != CHAR)
        self.table = s.buffer("table", s.choice([CHAR, FLOAT]), 16, "constant")
        self.block_type = self.draw_block()

    def draw_block(self) -> Struct:
        s, count = self.s, self.lanes * self.units
        scale = s.choice([HALF, HALF, HALF, FLOAT, d.BFLOAT, UCHAR])
        fields = {"d": scale, "q": Array(self.unit, count)}
        if self.style == "high":
            fields["h"] = Array(UCHAR, count // s.choice([1, 1, self.lanes]))
        if s.chance(0.4):
            fields["s"] = Array(s.choice([UCHAR, CHAR, USHORT]), s.choice([1, 2, 3, 4, 12]))
        block = Struct(s.name("B"), tuple(s.sample(list(fields.items()), len(fields))))
        # Real formats declare bytes, and read them through a cast.
        as_bytes = Array(UCHAR, count * d.size_of(self.unit))
        other = replace(
            block, fields=tuple((n, as_bytes if n == "q" else x) for n, x in block.fields)
        )
        is_alike = (d.offsets_of(other), d.align_of(other)) == (
            d.offsets_of(block),
            d.align_of(block),
        )
        return other if is_alike and s.chance(0.6) else block

    def kernel(self) -> Statements:
        s, index = self.s, self.index
        body: Statements = []
        step, rows = 32 // self.lanes, s.choice([1, 2, 2, 3, 4, 4])
        blocks = step * s.randint(1, 3) + (s.randrange(step) if s.chance(0.5) else 0)
        blocks = s.randint(1, step) if s.chance(0.1) else blocks
        simdgroups = s.grid.stride // 32
        all_rows = s.grid.groups[0] * simdgroups * rows - s.choice([0, 0, rows - 1])
        numbers = self.lanes * self.units * len(self.shifts)
        matrix = self.source(self.block_type, all_rows * blocks, 2)
        vector = self.source(
            CHAR if self.whole else s.choice([FLOAT, FLOAT, HALF]), blocks * numbers, 3
        )
        out = s.buffer("out", FLOAT, all_rows)

        lane = t.cast(index, s.input("thread_index_in_simdgroup"))
        group = s.input("threadgroup_position_in_grid") * simdgroups
        top = self.named(
            t.cast(index, group + s.input("simdgroup_index_in_threadgroup")) * rows, body
        )
        first, part = (
            (lane % step, lane // step)
            if s.chance(0.2)
            else (lane // self.lanes, lane % self.lanes)
        )
        first, part = self.named(first, body), self.named(part, body)
        count, limit = s.number(index, blocks, 0.2), s.number(index, all_rows, 0.2)
        sums = self.array(rows, t.const(FLOAT, 0), body)

        block = t.Variable(s.name("k"), index)
        steps: list[t.Expression] = [t.Assign(block, "+", t.const(index, step))]
        values = start_of(vector, t.cast(INT, t.Load(block)) * numbers)
        if s.chance(0.5):
            pointer = self.local(start_of(vector, t.cast(INT, first) * numbers), body)
            steps.append(t.Assign(pointer, "+", t.const(INT, step * numbers)))
            values = t.Load(pointer)
        work: Statements = []
        factors = self.factors(values, part, work)

        def add_row(r: t.Expression) -> Statements:
            row = t.builtin("min", top + r, limit - 1) if all_rows % rows else top + r
            place = t.Element(matrix, row * count + t.Load(block))
            return [t.assign(t.Element(sums, r), self.product(place, part, factors), "+")]

        work += self.repeated(rows, add_row, index)
        work += self.spoiler(t.Element(sums, t.const(INT, 0)), t.Load(block))
        loop = t.Loop(
            "for", t.Declare(block, first), t.Load(block) < count, tuple(steps), tuple(work)
        )
        if s.chance(0.15):  # some lanes, or some SIMD groups, stay out
            loop = t.If(t.binary("!=", s.choice([lane, top]) % s.choice([3, 5]), 1), (loop,))
        elif s.chance(0.1):
            loop = self.each(2, lambda _, inner=loop: [inner])

        def store_row(r: t.Expression) -> Statements:
            total = t.Variable(s.name("t"), FLOAT, writable=False)
            stores = t.Logical("&&", t.binary("==", lane, 0), top + r < limit)
            return [
                t.Declare(total, t.builtin("simd_sum", t.Load(t.Element(sums, r)))),
                t.If(stores, (t.assign(t.Element(out, top + r), t.Load(total)),)),
            ]

        return [*body, loop, *self.repeated(rows, store_row, index)]

    def position(self, part: t.Expression, unit: int) -> t.Expression:
        return part + unit * self.lanes if self.interleaved else part * self.units + unit

    def factors(
        self, values: t.Expression, part: t.Expression, body: Statements
    ) -> dict[tuple[int, int], t.Expression]:
        """The vector's number for each unit and shift."""
        found, together = {}, self.s.chance(0.3)
        for unit in range(self.units):
            for number, shift in enumerate(self.shifts):
                at = self.position(part, unit)
                at = (
                    at * len(self.shifts) + number
                    if together
                    else at + number * self.lanes * self.units
                )
                value = t.Load(t.Pointee(values, at))
                value = t.cast(INT, value) >> 5 if self.whole else t.cast(FLOAT, value)
                if self.style == "mask" and shift:
                    value = value * 2.0 ** -min(shift, 8)
                found[unit, shift] = self.named(value, body)
        return found

    def product(
        self, block: t.Place, part: t.Expression, factors: dict[tuple[int, int], t.Expression]
    ) -> t.Expression:
        s, fields = self.s, dict(self.block_type.fields)
        pointer = Pointer(fields["q"].element, t.root_of(block).space, False)
        start = t.Address(pointer, t.Element(t.Field(block, "q"), t.const(INT, 0)))
        units = t.cast(replace(pointer, element=self.unit), start)
        terms, fused = [], not self.whole and s.chance(0.2)
        for (unit, shift), factor in factors.items():
            at = self.position(part, unit)
            number = t.cast(INT, t.Load(t.Pointee(units, at)))
            if self.style == "mask":
                number = number & (1 << self.width) - 1 << shift
            elif self.unit != CHAR:
                number = (number >> shift if shift else number) & (1 << self.width) - 1
            if self.style == "high":
                high = t.Load(t.Element(t.Field(block, "h"), at % fields["h"].count))
                number = number | (t.cast(INT, high) >> shift // self.width % 8 & 1) << self.width
            if self.style == "table":
                number = t.Load(t.Element(self.table, number))
            elif self.bias and self.style != "mask":
                number = number - self.bias
            terms.append((t.cast(factor.type, number), factor))
        total = terms[0][0] * terms[0][1]
        for number, factor in terms[1:]:
            total = t.builtin("fma", number, factor, total) if fused else total + number * factor
        if "s" in fields:
            scale = t.Load(t.Element(t.Field(block, "s"), part % fields["s"].count))
            total = total * t.cast(total.type, (t.cast(INT, scale) >> s.choice([0, 4]) & 3) - 1)
        scale = t.Load(t.Field(block, "d"))
        return t.cast(FLOAT, total) * t.cast(FLOAT, scale if scale.type.is_float else scale & 3)

    def spoiler(self, total: t.Place, block: t.Expression) -> Statements:
        """Now and then, something that a loop of this shape does not usually have."""
        s, value = self.s, t.Load(total)
        if not s.chance(0.2):
            return []
        return [
            s.choice(
                [
                    t.If(value < -40, (t.Jump("break"),)),
                    t.If(block % 3 < 1, (t.assign(total, t.const(FLOAT, 1), "+"),)),
                    t.assign(total, t.builtin("simd_shuffle_xor", value, t.const(USHORT, 1))),
                    t.assign(total, t.builtin("max", value, t.cast(FLOAT, block))),
                    t.assign(total, t.cast(FLOAT, s.input("threadgroup_position_in_grid")), "+"),
                ]
            )
        ]
