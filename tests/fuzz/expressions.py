"""Draw expressions that have no side effects."""

from __future__ import annotations

from dataclasses import replace

from . import datatypes as d
from . import tree as t
from .addresses import Addresses, start_of
from .datatypes import (
    BOOL,
    FLOAT,
    INT,
    UINT,
    ULONG,
    USHORT,
    Array,
    Matrix,
    Number,
    Scalar,
    Struct,
    Vector,
    scalar_of,
    shaped_like,
)
from .symbols import Scope, Symbols

SHUFFLES = ("shuffle", "shuffle", "shuffle_xor", "shuffle_up", "shuffle_down", "broadcast")
FANCY_SHUFFLES = ("rotate_up", "rotate_down", "and_fill_up", "and_fill_down")


def read(place: t.Place) -> t.Expression:
    type_ = place.type
    unpacked = replace(type_, packed=False) if isinstance(type_, Vector) else type_
    return t.cast(unpacked, t.Load(place))


def digest(value: t.Expression) -> t.Expression:
    """A uint that depends on every part of a number."""
    element = scalar_of(value.type)
    if element.is_float:
        scaled = t.binary("*", t.cast(shaped_like(value.type, FLOAT), value), 4)
        value = t.cast(shaped_like(value.type, INT), scaled)
    elif element.bits == 64:
        value = t.binary("^", value, t.binary(">>", value, 32))
    value = t.cast(shaped_like(value.type, UINT), value)
    if isinstance(value.type, Scalar):
        return value
    total = t.swizzle(value, 0)
    for component in range(1, value.type.count):
        total = t.binary("+", t.binary("*", total, 5), t.swizzle(value, component))
    return total


class Expressions:
    def __init__(self, symbols: Symbols) -> None:
        self.s = symbols
        self.addresses = Addresses(symbols)
        self.simd_weight = 0 if symbols.plain else symbols.choice([0, 1, 3, 6])

    def literal(self, type_: Number) -> t.Expression:
        return self.s.spelled(self.number(type_))

    def number(self, type_: Number) -> t.Const:
        s, element = self.s, scalar_of(type_)
        if element.is_float:
            return t.const(type_, s.choice([-3, -1, 0.5, 1, 2, 2, 5]))
        if s.chance(0.7):
            return t.const(type_, s.randint(-2, 9))
        return t.const(type_, s.choice([element.lowest, element.highest, s.getrandbits(64)]))

    def converted(self, type_: Number, value: t.Expression) -> t.Expression:
        """Any number as any other, in a way that is likely to be exact."""
        s, have = self.s, value.type
        if have == type_:
            return value
        if isinstance(have, Vector):
            count = type_.count if isinstance(type_, Vector) else 1
            if count != have.count or s.chance(0.3):
                value = t.swizzle(value, *s.choices(range(have.count), k=count))
        source, target = scalar_of(value.type), scalar_of(type_)
        if target.is_float and source.is_integer:
            value = t.binary(*s.choice([("&", value, 15), ("%", value, 9)]))
        elif source.is_float and target.is_integer:
            value = t.cast(shaped_like(value.type, INT), value)
        return t.cast(type_, t.cast(shaped_like(value.type, target), value))

    def uniform(self, scope: Scope, type_: Scalar, steady: bool = False) -> t.Expression:
        """An integer that a threadgroup agrees on, or would if no branch had parted it."""
        s = self.s
        known = scope.of("uniform", "steady") if steady else scope.of("uniform")

        def leaf() -> t.Expression:
            if known and s.chance(0.6):
                return t.cast(type_, t.Load(s.choice(known).variable))
            if s.chance(0.15):
                array = s.source()
                index = self.addresses.squeezed(t.cast(UINT, leaf()), array.type.count)
                return self.converted(type_, read(self.part(None, t.Element(array, index))))
            if not s.plain and s.chance(0.4):
                return t.cast(type_, s.choice([s.group, s.group, self.group_input()]))
            return s.number(type_, s.randint(0, 12))

        return t.binary(s.choice("++-*^"), leaf(), leaf()) if s.chance(0.5) else leaf()

    def group_input(self) -> t.Expression:
        sizes = ["threads_per_threadgroup", "dispatch_threads_per_threadgroup"]
        names = [*sizes, "threadgroups_per_grid", "simdgroups_per_threadgroup"]
        return self.s.input(self.s.choice(names), self.s.randrange(self.s.dimensions))

    def uniform_condition(self, scope: Scope, steady: bool = False) -> t.Expression:
        s = self.s
        value = t.binary("&", self.uniform(scope, s.choice([UINT, INT]), steady), 3)
        return t.binary(s.choice(["!=", "!=", "<=", ">=", "=="]), value, s.randint(1, 2))

    def condition(self, scope: Scope, depth: int = 1) -> t.Expression:
        s = self.s
        flags = [local for local in scope.of("varying") if local.variable.type == BOOL]
        weights = {"bits": 5, "index": 4, "compare": 2, "uniform": 1, "flag": 2 * bool(flags)}
        weights |= {"row": 1.5, "logic": 2 * depth, "vote": self.simd_weight / 2, "vector": 0.5}
        match s.weighted(weights):
            case "bits":
                value = t.binary("&", self.value(scope, s.integer(), depth), s.choice([3, 6, 7]))
                return t.binary(s.choice(["==", "!=", "<=", ">"]), value, 2)
            case "index":
                return self.addresses.comparison(scope)
            case "compare":
                type_ = s.scalar()
                sides = self.value(scope, type_, depth), self.value(scope, type_, 0)
                return t.binary(s.choice(t.COMPARISONS), *sides)
            case "uniform":
                return self.uniform_condition(scope, steady=True)
            case "flag":
                return t.Load(s.choice(flags).variable)
            case "row":
                return t.binary(s.choice(["==", "!="]), t.binary("&", self.row(), 1), 0)
            case "logic" if s.chance(0.15):
                return t.Unary(BOOL, "!", self.condition(scope, depth - 1))
            case "logic":
                sides = self.condition(scope, depth - 1), self.condition(scope, depth - 1)
                if s.chance(0.25):
                    return t.binary(s.choice(["&", "|", "^", "=="]), *sides)
                return t.Logical(s.choice(["&&", "||"]), *sides)
            case "vote":
                name = s.choice(["simd_", "simd_", "quad_"]) + s.choice(["any", "all", "is_first"])
                return t.Builtin(BOOL, name, () if "first" in name else (self.condition(scope, 0),))
        type_ = Vector(s.choice([INT, d.UCHAR, FLOAT]), s.randint(2, 4))
        less = t.binary("<", self.value(scope, type_, 0), self.value(scope, type_, 0))
        return t.Builtin(BOOL, s.choice(["any", "all"]), (less,))

    def row(self) -> t.Expression:
        """A value that whole SIMD groups agree on in some layouts, and not in others."""
        s = self.s
        options = [t.binary("/", s.id, s.choice([16, 32, 64]))]
        options += [s.input("thread_position_in_grid", axis) for axis in range(1, s.dimensions)]
        if not s.plain:
            options += [s.input("simdgroup_index_in_threadgroup"), t.binary(">>", s.lid, 5)]
            options += [
                s.input("quadgroup_index_in_threadgroup"),
                s.input("thread_index_in_quadgroup"),
            ]
        return s.choice(options)

    def part(self, scope: Scope | None, place: t.Place) -> t.Place:
        """Descend into an aggregate, down to a number. With no scope, indices are literals."""
        while isinstance(place.type, Array | Matrix | Struct):
            if isinstance(place.type, Struct):
                place = t.Field(place, self.s.choice(place.type.fields)[0])
            else:
                place = t.Element(place, self.small_index(scope, place.type.count))
        if isinstance(place.type, Vector) and self.s.chance(0.25):
            return t.Element(place, self.small_index(scope, place.type.count))
        return place

    def small_index(self, scope: Scope | None, count: int) -> t.Expression:
        s = self.s
        if scope is None or count == 1 or s.chance(0.2):
            return t.const(INT, s.randrange(count))
        if s.chance(0.4):
            return self.addresses.squeezed(self.uniform(scope, UINT, steady=True), count)
        return self.addresses.squeezed(self.leaf(scope, s.integer(), memory=False), count)

    def private(self, scope: Scope, writable: bool) -> t.Place | None:
        """An element of a private array, or what a pointer in scope points at."""
        s = self.s
        pointers = [x for x in scope.of("pointer") if x.variable.type.writable or not writable]
        if pointers and s.chance(0.7):
            local = s.choice(pointers)
            return t.Pointee(t.Load(local.variable), self.small_index(scope, local.span))
        if not (arrays := scope.of("array")):
            return None
        array = s.choice(arrays).variable
        return t.Element(array, self.small_index(scope, array.type.count))

    def load(self, scope: Scope, type_: Number, array: t.Variable | None = None) -> t.Expression:
        """A load from shared memory through one of the address patterns."""
        s = self.s
        array = array or (s.choice(scope.readable) if scope.readable and s.chance(0.7) else None)
        array = array or s.source()
        guard = None
        if array.atomic or s.chance(0.12):
            index = self.leaf(scope, s.integer(), memory=False)
            place = t.Element(array, self.addresses.squeezed(index, array.type.count))
        elif array.name.startswith("in") and s.chance(0.1):
            place = self.punned(scope, array)
        else:
            access = self.addresses.access(array, self.addresses.pattern(scope))
            place, guard = access.place, access.guard
        value = read(self.part(scope if s.chance(0.3) else None, place))
        if isinstance(value.type, Vector) and type_ == UINT and s.chance(0.5):
            value = digest(value)
        value = self.converted(type_, value)
        return t.ternary(guard, value, self.literal(type_)) if guard else value

    def punned(self, scope: Scope, array: t.Variable) -> t.Place:
        """An input buffer seen as integers of another size."""
        start = start_of(array)
        types = [d.UCHAR, USHORT, UINT, ULONG, Vector(UINT, 4), Vector(d.UCHAR, 4)]
        element = self.s.choice([x for x in types if d.size_of(x) <= d.align_of(array.type)])
        count = d.size_of(array.type) // d.size_of(element)
        index = self.addresses.squeezed(self.addresses.pattern(scope).value, count)
        return t.Pointee(t.cast(replace(start.type, element=element), start), index)

    def leaf(self, scope: Scope, type_: Number, memory: bool = True) -> t.Expression:
        s = self.s
        known = scope.of("varying", "steady", "uniform", "index")
        weights = {"variable": 8 * bool(known), "term": 2, "load": 1.2 * memory}
        match s.weighted(weights | {"private": 2 * memory}):
            case "variable":
                alike = [local for local in known if local.variable.type == type_]
                pool = alike if alike and s.chance(0.6) else scope.of("varying") + known
                return self.converted(type_, t.Load(s.choice(pool).variable))
            case "load":
                return self.load(scope, type_)
            case "private" if place := self.private(scope, writable=False):
                return self.converted(type_, read(self.part(scope, place)))
        return self.converted(type_, self.addresses.term(scope).value)

    def value(self, scope: Scope, type_: Number, depth: int = 2) -> t.Expression:
        s, element = self.s, scalar_of(type_)
        if type_ == BOOL:
            return self.condition(scope, min(depth, 1))
        if depth == 0:
            return self.leaf(scope, type_)
        weights = {"leaf": 2, "operator": 7, "library": 2, "cast": 1.5, "ternary": 1.2}
        weights |= {"simd": self.simd_weight * (element.bits < 64)}
        weights |= {"construct": 3 * isinstance(type_, Vector)}
        if element == d.BFLOAT:  # Metal has only operators for it
            weights |= {"library": 0, "simd": 0}
        match s.weighted(weights):
            case "leaf":
                return self.leaf(scope, type_)
            case "operator":
                return self.operator(scope, type_, depth - 1)
            case "library":
                return self.library(scope, type_, depth - 1)
            case "cast":
                return self.cast(scope, type_, depth - 1)
            case "ternary":
                sides = [self.value(scope, type_, depth - 1), self.operand(scope, type_, 0)]
                s.shuffle(sides)
                return t.ternary(self.condition(scope, 0), *sides)
            case "simd":
                return self.simd(scope, type_, depth - 1)
        counts = s.choice([[1] * type_.count, [1, type_.count - 1], [type_.count - 1, 1]])
        parts = (self.leaf(scope, Vector(element, n) if n > 1 else element) for n in counts)
        return t.Construct(type_, tuple(parts))

    def operand(self, scope: Scope, type_: Number, depth: int) -> t.Expression:
        return self.literal(type_) if self.s.chance(0.4) else self.value(scope, type_, depth)

    def operator(self, scope: Scope, type_: Number, depth: int) -> t.Expression:
        s, element = self.s, scalar_of(type_)
        left = self.value(scope, type_, depth)
        if s.chance(0.08):
            return t.Unary(type_, "-" if element.is_float else s.choice("-~"), left)
        if element.is_float:
            return t.binary(s.choice("++-*"), left, self.operand(scope, type_, depth))
        op = s.choice([*"+++--**&|^^/%", "<<", ">>"])
        if op in ("<<", ">>"):
            # Only a count that the compiler cannot fold may exceed the width.
            count = t.const(type_, s.randrange(element.bits))
            return t.binary(op, left, self.leaf(scope, type_) if s.chance(0.4) else count)
        if op not in "/%":
            return t.binary(op, left, self.operand(scope, type_, depth))
        if s.chance(0.4):
            return t.binary(op, left, s.choice([2, 3, 7, 8, 10, 100, -5]))
        divisor = self.leaf(scope, type_)
        if isinstance(type_, Vector) or s.chance(0.5):
            return t.binary(op, left, t.binary("|", divisor, 2))
        # The lanes that this switches off would divide by zero.
        divisor = t.binary("&", divisor, 3)
        return t.ternary(t.binary("!=", divisor, 0), t.binary(op, left, divisor), divisor)

    def library(self, scope: Scope, type_: Number, depth: int) -> t.Expression:
        s, element = self.s, scalar_of(type_)
        names = ["min", "max", "clamp", "select"]
        if element.is_float:
            names += ["abs", "floor", "rint", "trunc", "fma", *["dot"] * (type_ == element)]
        else:
            names += ["popcount", "clz", "ctz", "rotate", *["abs"] * element.is_signed]
            names += ["mulhi", "addsat", "subsat"] * (element.bits < 64)
        name = s.choice(names)
        if name == "dot":
            vector = Vector(element, s.randint(2, 4))
            return t.Builtin(type_, name, (self.leaf(scope, vector), self.leaf(scope, vector)))
        x = self.value(scope, type_, depth)
        match name:
            case "min" | "max" | "rotate" | "mulhi" | "addsat" | "subsat":
                return t.builtin(name, x, self.operand(scope, type_, 0))
            case "clamp":
                return t.builtin(name, x, t.const(type_, 2), t.const(type_, s.randint(2, 100)))
            case "fma":
                return t.builtin(name, x, self.literal(type_), self.leaf(scope, type_))
            case "select":
                other = self.leaf(scope, type_)
                return t.builtin(name, x, self.literal(type_), t.binary(">", other, 3))
        return t.builtin(name, x)

    def cast(self, scope: Scope, type_: Number, depth: int) -> t.Expression:
        s, size = self.s, d.size_of(type_)
        if type_ in d.INTEGERS and size > 1 and s.chance(0.25):
            pieces = [x for x in d.INTEGERS if size // d.size_of(x) in (2, 4)]
            piece = s.choice(pieces)
            vector = Vector(piece, size // d.size_of(piece))
            return t.Cast(type_, self.value(scope, vector, depth), bitwise=True)
        source = BOOL if s.chance(0.15) else s.number_type()
        return self.converted(type_, self.value(scope, source, depth))

    def simd(self, scope: Scope, type_: Number, depth: int) -> t.Expression:
        s, element = self.s, scalar_of(type_)
        family, width = ("quad", 4) if s.chance(0.25) else ("simd", 32)
        kind = s.weighted({"reduce": 5, "shuffle": 5, "fancy": 1, "first": 1, "vote": 2})
        if kind == "vote":
            votes = (self.condition(scope, 0),) if s.chance(0.5) else ()
            name = f"{family}_{'ballot' if votes else 'active_threads_mask'}"
            return self.converted(type_, t.Builtin(UINT, name, votes))
        # A uniform operand tempts a compiler to forget which lanes are active.
        x = self.value(scope, type_, depth)
        if s.chance(0.2):
            x = self.converted(type_, self.uniform(scope, UINT, steady=True))
        if kind == "first":
            return t.builtin(f"{family}_broadcast_first", x)
        if kind == "reduce":
            names = ["sum", "sum", "min", "max", "prefix_inclusive_sum", "prefix_exclusive_sum"]
            if element.is_integer:
                names += ["and", "or", "xor", "product"]
                names.append(f"prefix_{s.choice(['in', 'ex'])}clusive_product")
            return t.builtin(f"{family}_{s.choice(names)}", x)
        name = s.choice(SHUFFLES) if kind == "shuffle" else f"shuffle_{s.choice(FANCY_SHUFFLES)}"
        filling = [self.leaf(scope, type_)] if "fill" in name else []
        return t.builtin(
            f"{family}_{name}", x, *filling, self.lane(scope, width, name == "shuffle")
        )

    def lane(self, scope: Scope, width: int, varying: bool) -> t.Expression:
        s = self.s
        if varying and s.chance(0.8):
            value = self.addresses.pattern(scope).value if s.chance(0.5) else self.leaf(scope, UINT)
        elif s.chance(0.4):
            value = self.uniform(scope, UINT)
        else:
            return t.const(USHORT, s.choice([1, 2, width // 2, s.randrange(width)]))
        return t.binary("&", t.cast(USHORT, value), width - 1)
