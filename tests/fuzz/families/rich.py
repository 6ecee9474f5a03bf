"""Programs with nested structs, casts, bfloat, matrices and function constants."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .. import datatypes as d
from .. import tree as t
from ..addresses import start_of
from ..datatypes import BFLOAT, FLOAT, HALF, INT, UINT, Array, Matrix, Scalar, Struct, Tile, Vector
from ..effects import numbers_in
from ..expressions import read
from ..generator import PREFIXES, Generator, Statements
from ..symbols import Scope, Symbols

_MOST_NUMBERS, _MOST_CONSTANTS = 8, 10
_SHARED_BYTES = 7000  # of one array
# For each float, the bits of the number from which its steps are 1, and a mask for a few of those.
_WHOLE_NUMBERS = {HALF: (0x6400, 0xFF), BFLOAT: (0x4300, 0x7F), FLOAT: (0x4700_0000, 0x7F_FF00)}


class RichSymbols(Symbols):
    def __init__(self, seed: int) -> None:
        self.structs: list[Struct] = []
        self.constant_share = (0, 0.15, 0.5)[seed // 1000 % 7 % 3]
        super().__init__(seed)

    def spelled(self, value: t.Const) -> t.Expression:
        element = d.scalar_of(value.type)
        has_room = self.counts["fc"] < _MOST_CONSTANTS and element != BFLOAT
        if not has_room or not self.chance(self.constant_share):
            return value
        count = d.size_of(value.type) // d.size_of(element)
        data = np.full(count, value.value, element.code).view(np.uint8)
        how = "unset" if self.chance(0.2) else ""
        name = self.name("fc")
        return t.Load(t.Variable(name, value.type, "constant", "constant", False, how, data=data))

    def number(self, type_: Scalar, value: int, literal: float = 0.6) -> t.Expression:
        number = super().number(type_, value, literal)
        return self.spelled(number) if isinstance(number, t.Const) else number

    def scalar(self) -> Scalar:
        return BFLOAT if self.chance(0.12) else super().scalar()

    def stored_type(self) -> d.Type:
        return self.struct() if self.chance(0.1) else super().stored_type()

    def matrix(self) -> Matrix:
        column = Vector(self.choice([FLOAT, FLOAT, HALF]), self.randint(2, 4))
        return Matrix(column, self.randint(2, 4))

    def struct(self) -> Struct:
        if self.structs and self.chance(0.5):
            return self.choice(self.structs)
        while True:
            struct = self.nested(2)
            if len(numbers_in(t.Variable("", struct))) <= _MOST_NUMBERS:
                self.structs.append(struct)
                return struct

    def nested(self, depth: int) -> Struct:
        def field() -> d.Type:
            kind = self.weighted({"number": 6, "struct": 1.2 * depth, "matrix": 0.6, "packed": 1})
            match kind:
                case "struct":
                    type_: d.Type = self.nested(depth - 1)
                case "matrix":
                    return self.matrix()
                case "packed":
                    element = self.choice([d.UCHAR, d.SHORT, HALF, FLOAT])
                    type_ = Vector(element, self.randint(2, 4), packed=True)
                case _:
                    type_ = self.number_type()
            return Array(type_, self.randint(1, 3)) if self.chance(0.25) else type_

        fields = tuple((name, field()) for name in "abcd"[: self.randint(1, 4)])
        return Struct(self.name("S"), fields)


class RichGenerator(Generator):
    symbols: type[Symbols] = RichSymbols
    s: RichSymbols

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        s = self.s
        self.budget = s.randint(6, 14)
        more = {self.records: 3, self.reinterpreted: 3, self.float_bits: 2, self.matrices: 3}
        more |= {
            self.sums: 3 * (not s.plain),
            self.rounded_sums: 2 * (not s.plain),
            self.tiles: 3 * (not s.plain),
            self.flagged: 1,
        }
        self.simple |= {draw: weight * s.choice([0.1, 1, 4]) for draw, weight in more.items()}

    def local(self, value: t.Expression, body: Statements) -> t.Variable:
        body.append(t.Declare(variable := t.Variable(self.s.name("m"), value.type), value))
        return variable

    def observed(self, place: t.Place) -> Statements:
        return [x for number in numbers_in(place) for x in self.effects.keep(read(number))]

    def own_place(self, scope: Scope, type_: d.Type, body: Statements) -> t.Place:
        """One that has a value and is this thread's alone, in any address space."""
        s = self.s
        fits = d.size_of(type_) * s.group_size <= _SHARED_BYTES
        has_shared = not s.plain and s.has_room("shared") and fits
        space = s.weighted({"thread": 1, "threadgroup": has_shared, "device": s.has_room("out")})
        if space == "device":
            return t.Element(s.buffer("out", type_, s.threads), s.id)
        seed = self.e.leaf(scope, UINT, memory=False)
        if space == "threadgroup":
            place = t.Element(self.effects.shared(type_, s.group_size), self.slot(s.group_size))
            body += self.effects.fill(place, seed)
            return place
        array = t.Variable(s.name("a"), Array(type_, s.randint(1, 3)))
        filling = self.each(
            array.type.count, lambda i: self.effects.fill(t.Element(array, i), seed + i)
        )
        body += [t.Declare(array, None), filling]
        return t.Element(
            array, t.Load(self.local(self.e.small_index(scope, array.type.count), body))
        )

    def records(self, scope: Scope) -> Statements:
        """Copy structs and their parts between address spaces, and through calls."""
        s, struct = self.s, self.s.struct()
        body: Statements = []
        places = [self.own_place(scope, struct, body) for _ in range(2)]
        places.append(self.local(t.Load(s.choice(places)), body))
        sources = list(places)
        if s.has_room("in"):
            given = s.buffer("in", struct, s.threads + 3, s.choice(["device", "constant"]))
            sources += [t.Element(given, self.offset(scope, given.type.count))] * 2
        for _ in range(s.randint(2, 5)):
            target, source = s.choice(places), s.choice(sources)
            match s.weighted({"whole": 3, "part": 3, "choice": 1, "call": 1, "change": 2}):
                case "whole":
                    step = [t.assign(target, t.Load(source))]
                case "part":
                    step = [self.part_copy(scope, target, source)]
                case "choice":
                    one, other = (t.Load(self.local(t.Load(x), body)) for x in (source, target))
                    step = [t.assign(target, t.ternary(self.e.condition(scope, 0), one, other))]
                case "call":
                    step = [t.assign(target, self.changed_copy(t.Load(source)))]
                case _:
                    step = self.effects.write(scope, target)
            body += [t.If(self.e.condition(scope, 0), tuple(step))] if s.chance(0.3) else step
        return [t.Block((*body, *self.observed(s.choice(places))))]

    def part_copy(self, scope: Scope, target: t.Place, source: t.Place) -> t.Statement:
        s = self.s
        while isinstance(target.type, Struct | Array | Matrix):
            if isinstance(target.type, Struct):
                name = s.choice(target.type.fields)[0]
                target, source = t.Field(target, name), t.Field(source, name)
            else:
                count = target.type.count
                target, source = (
                    t.Element(x, self.e.small_index(scope, count)) for x in (target, source)
                )
            if not isinstance(target.type, Array) and s.chance(0.6):
                break
        return t.assign(target, t.Load(source))

    def changed_copy(self, value: t.Expression) -> t.Call:
        s = self.s
        parameter = t.Variable(s.name("x"), value.type)
        body = self.effects.fill(self.e.part(None, parameter), t.Load(self.effects.hash))
        name, prefix = s.name("f"), s.choice(PREFIXES)
        self.functions.append(
            t.Function(name, prefix, (parameter,), tuple(body), t.Load(parameter))
        )
        return t.Call(value.type, name, (value,))

    def reinterpreted(self, scope: Scope) -> Statements:
        """Write memory as one type and read it as another."""
        s = self.s
        body: Statements = []
        element = s.choice([FLOAT, HALF, BFLOAT, UINT, UINT, d.USHORT, d.ULONG])
        whole = Vector(element, 2 if element.bits == 64 else s.choice([2, 4]))
        # Any bits make an integer, and not all make a float that is exact.
        leaves = [element] if element.is_float else d.INTEGERS
        views = [
            *leaves,
            *(Vector(x, n, x.bits < 64 and s.chance(0.3)) for x in leaves for n in (2, 4)),
        ]
        view = s.choice([x for x in views if d.size_of(x) <= d.size_of(whole) and x != whole])
        place = self.own_place(scope, whole, body)
        pointer = d.Pointer(whole, t.root_of(place).space, True)
        cast = t.Cast(replace(pointer, element=view), t.Address(pointer, place))
        start, count = t.Load(self.local(cast, body)), d.size_of(whole) // d.size_of(view)
        for _ in range(s.randint(1, 2)):
            ends = [place, t.Pointee(start, self.e.small_index(scope, count))]
            s.shuffle(ends)
            body += [*self.effects.write(scope, ends[0]), *self.observed(ends[1])]
        return [t.Block(tuple(body))]

    def float_bits(self, scope: Scope) -> Statements:
        """as_type to and from floats, and conversions that round."""
        s = self.s
        element, count = s.choice([HALF, BFLOAT, FLOAT]), s.choice([1, 2, 2, 4])
        number, bits = (
            Vector(x, count) if count > 1 else x
            for x in (element, UINT if element == FLOAT else d.USHORT)
        )
        sized = [*d.INTEGERS, *(Vector(x, n) for x in d.INTEGERS for n in (2, 4))]
        other = s.choice([x for x in sized if d.size_of(x) == d.size_of(number)])
        if s.chance(0.5):
            start, mask = _WHOLE_NUMBERS[element]
            source = t.Cast(bits, self.e.value(scope, other, 1), bitwise=True)
            return self.effects.keep(t.Cast(number, source & mask | start, bitwise=True))
        whole = (self.e.value(scope, d.shaped_like(number, INT), 1) & 0x3FFF) - 5000
        value = t.cast(d.shaped_like(number, FLOAT), whole) * 0.25
        return self.effects.keep(t.Cast(other, t.Cast(number, value, rounds=True), bitwise=True))

    def small(self, scope: Scope, type_: d.Number) -> t.Expression:
        return t.cast(type_, (self.e.leaf(scope, d.shaped_like(type_, INT)) & 3) - 1)

    def matrix(self, scope: Scope, type_: Matrix, depth: int) -> t.Expression:
        s, column = self.s, type_.element
        kinds = {"columns": 2, "load": 2 * s.has_room("in")}
        match s.weighted(kinds | dict.fromkeys(["transpose", "+", "*", "scale"], 2 * depth)):
            case "columns":
                columns = tuple(self.small(scope, column) for _ in range(type_.count))
                return t.MatrixOp(type_, "columns", columns)
            case "load":
                holder = Struct(s.name("S"), (("a", type_),))
                given = s.buffer("in", holder, s.threads, s.choice(["device", "constant"]))
                return t.Load(t.Field(t.Element(given, self.offset(scope, s.threads)), "a"))
            case "transpose":
                turned = Matrix(Vector(column.element, type_.count), column.count)
                return t.MatrixOp(type_, "transpose", (self.matrix(scope, turned, depth - 1),))
            case "+":
                sides = tuple(self.matrix(scope, type_, depth - 1) for _ in range(2))
                return t.MatrixOp(type_, s.choice("+-"), sides)
            case "*":
                inner = s.randint(2, 4)
                shapes = Matrix(column, inner), Matrix(Vector(column.element, inner), type_.count)
                return t.MatrixOp(type_, "*", tuple(self.matrix(scope, x, 0) for x in shapes))
        sides = [self.matrix(scope, type_, depth - 1), self.small(scope, column.element)]
        return t.MatrixOp(type_, "*", tuple(s.sample(sides, 2)))

    def matrices(self, scope: Scope) -> Statements:
        s, type_ = self.s, self.s.matrix()
        body: Statements = []
        matrix = self.local(self.matrix(scope, type_, 0), body)
        step = t.assign(matrix, self.matrix(scope, type_, s.randint(1, 2)))
        body.append(t.If(self.e.condition(scope, 0), (step,)) if s.chance(0.4) else step)
        if s.chance(0.5):
            body += self.effects.write(scope, matrix)
        column, row = type_.element, Vector(type_.element.element, type_.count)
        products = [
            t.MatrixOp(column, "*", (t.Load(matrix), self.small(scope, row))),
            t.MatrixOp(row, "*", (self.small(scope, column), t.Load(matrix))),
        ]
        body += self.effects.keep(s.choice(products)) if s.chance(0.6) else self.observed(matrix)
        return [t.Block(tuple(body))]

    def sums(self, scope: Scope) -> Statements:
        """Several reductions together, which a back end may join."""
        s = self.s
        body: Statements = []
        type_, name = s.choice([FLOAT, FLOAT, FLOAT, HALF, INT]), s.choice(["sum"] * 3 + ["max"])
        terms = [
            self.local(self.e.value(scope, type_, 1), body) for _ in range(s.choice([2, 3, 4, 8]))
        ]
        for number, term in enumerate(terms):
            value = t.Load(term)
            if number and s.chance(0.1):  # this one has to wait for the last
                value = t.builtin("min", value, t.Load(terms[number - 1]))
            body.append(
                t.assign(term, t.builtin(f"simd_{'min' if s.chance(0.1) else name}", value))
            )
        return [t.Block((*body, *(self.effects.observe(t.Load(term)) for term in terms)))]

    def rounded_sums(self, scope: Scope) -> Statements:
        """Joined or not, float sums keep their order."""
        body: Statements = []
        terms = []
        for _ in range(self.s.choice([1, 2, 3, 4, 5, 8])):
            noise = (t.Load(self.effects.hash) + self.e.leaf(scope, UINT)) * 2654435761
            number = t.Cast(FLOAT, noise & 0x83FF_FFFF | 0x3C00_0000, bitwise=True)
            terms.append(self.local(number, body))
        sums = [self.local(t.RoundedSum(FLOAT, "simd_sum", (t.Load(x),)), body) for x in terms]
        bits = (t.Cast(UINT, t.Load(total), bitwise=True) for total in sums)
        return [t.Block((*body, *map(self.effects.observe, bits)))]

    def tiles(self, scope: Scope) -> Statements:
        """8 x 8 products wherever whole SIMD groups happen to be."""
        s = self.s
        if not s.has_room("in"):
            return self.sums(scope)
        body: Statements = []
        element, pitch = s.choice([FLOAT, HALF, BFLOAT]), s.choice([8, 9, 16, 24])
        source = s.buffer("in", element, 12 * pitch)
        total = self.local(t.const(Tile(FLOAT), s.choice([0, 0, 2])), body)
        left, right = (self.local(t.const(Tile(element), 1), body) for _ in range(2))
        for step in range(s.randint(1, 3)):
            for tile in s.sample([left, right], s.randint(1, 2) if step else 2):
                if s.chance(0.2):
                    own = t.Element(tile, t.const(INT, s.randrange(2)))
                    body.append(t.assign(own, self.small(scope, element)))
                    continue
                start = start_of(source, self.e.uniform(scope, UINT) % pitch)
                origin = (t.const(UINT, 0), self.e.uniform(scope, UINT) & 3) * s.chance(0.3)
                stride = s.number(UINT, pitch)
                body.append(t.TileMove("load", tile, start, stride, origin, s.chance(0.3)))
            body.append(
                t.TileProduct(
                    total, left, right, total if s.chance(0.8) or element != FLOAT else None
                )
            )
        own = (t.Load(t.Element(total, t.const(INT, k))) for k in (0, 1))
        return [t.Block((*body, *map(self.effects.observe, own)))]

    def flagged(self, scope: Scope) -> Statements:
        """Code that a function constant may switch off."""
        flag, inner = self.s.spelled(t.const(d.BOOL, self.s.chance(0.6))), scope.nested(True)
        return [t.If(flag, self.block(inner, 2), self.block(inner, 1))]
