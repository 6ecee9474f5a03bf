"""Draw statements that hold no other: assignments, stores, atomics and exchanges."""

from __future__ import annotations

from . import tree as t
from .datatypes import (
    BFLOAT,
    BOOL,
    CHAR,
    FLOAT,
    INT,
    UCHAR,
    UINT,
    USHORT,
    Array,
    Matrix,
    Scalar,
    Struct,
    Type,
    Vector,
    scalar_of,
    size_of,
)
from .expressions import Expressions, digest, read
from .symbols import Scope, Symbols


def guarded(guard: t.Expression | None, statements: list[t.Statement]) -> list[t.Statement]:
    return [t.If(guard, tuple(statements))] if guard else statements


def numbers_in(place: t.Place) -> list[t.Place]:
    match place.type:
        case Struct(fields=fields):
            parts = [t.Field(place, name) for name, _ in fields]
        case Array(count=count) | Matrix(count=count):
            parts = [t.Element(place, t.const(INT, index)) for index in range(count)]
        case _:
            return [place]
    return [number for part in parts for number in numbers_in(part)]


class Effects:
    def __init__(self, symbols: Symbols) -> None:
        self.s = symbols
        self.e = Expressions(symbols)
        self.addresses = self.e.addresses
        # Whatever a thread wants seen goes into this, which it stores as it returns.
        self.hash = t.Variable("h", UINT)
        self.results = symbols.buffer("result", UINT, symbols.threads)
        self.totals: dict[t.Variable, str] = {}  # each atomic buffer's one operation
        self.slots: t.Variable | None = None

    def observe(self, value: t.Expression) -> t.Statement:
        mixed = t.binary("*", t.Load(self.hash), 33)
        return t.assign(self.hash, t.binary(self.s.choice("++^"), mixed, digest(value)))

    def publish(self) -> t.Statement:
        return t.assign(t.Element(self.results, self.s.id), t.Load(self.hash))

    def shared(self, element: Type, count: int, atomic: bool = False) -> t.Variable:
        kind = "dynamic" if not atomic and self.s.chance(0.2) else "static"
        name = self.s.name("shared")
        return t.Variable(name, Array(element, count), kind, "threadgroup", atomic=atomic)

    def fill(self, place: t.Place, seed: t.Expression) -> list[t.Statement]:
        """Give every number in a place a value that follows from `seed`."""
        statements: list[t.Statement] = []
        for offset, number in enumerate(numbers_in(place)):
            type_ = read(number).type
            value = t.binary("+", seed, offset) if offset else seed
            if isinstance(type_, Vector):
                ramp = tuple(t.const(seed.type, 3 * i) for i in range(type_.count))
                ramp = t.Construct(Vector(seed.type, type_.count), ramp)
                value = t.binary("+", t.cast(ramp.type, value), ramp)
            statements.append(t.assign(number, t.cast(number.type, self.e.converted(type_, value))))
        return statements

    def write(self, scope: Scope, place: t.Place) -> list[t.Statement]:
        """Change a place that is this thread's alone."""
        s = self.s
        if isinstance(place.type, Array | Struct):
            twins = [x for x in s.named("in") if x.type.element == place.type]
            twins += [
                x.variable for x in scope.of("array") if x.variable.type.element == place.type
            ]
            if twins and isinstance(place.type, Struct) and s.chance(0.6):
                twin = s.choice(twins)
                index = self.addresses.squeezed(
                    self.addresses.pattern(scope).value, twin.type.count
                )
                return [t.assign(place, t.Load(t.Element(twin, index)))]
            if s.chance(0.4):
                return self.fill(place, self.e.leaf(scope, UINT, memory=False))
        return [t.Do(self.change(scope, self.e.part(scope, place)))]

    def change(self, scope: Scope, place: t.Place, depth: int = 2) -> t.Expression:
        s, type_, components = self.s, read(place).type, ()
        if type_ != place.type or type_ == BOOL:
            return t.Assign(place, "", t.cast(place.type, self.e.value(scope, type_, depth)))
        if isinstance(type_, Vector) and s.chance(0.3):
            components = tuple(s.sample(range(type_.count), s.randint(1, type_.count - 1)))
            type_ = t.swizzle(t.Load(place), *components).type
        op = s.choice(["", "", "+", "-", *"+^^*|" * scalar_of(type_).is_integer])
        return t.Assign(place, op, self.e.value(scope, type_, depth), components)

    def update(self, scope: Scope, depth: int = 2) -> t.Expression:
        """Assign to a variable, in keeping with its role."""
        s = self.s
        roles = ["varying", "steady", "index", *["uniform"] * scope.converged]
        local = s.choice([local for local in scope.of(*roles) if local.assignable])
        variable, type_ = local.variable, local.variable.type
        if isinstance(type_, Scalar) and type_.is_integer and s.chance(0.15):
            return t.Step(variable, s.choice("++-"))
        if local.role == "varying":
            return self.change(scope, variable, depth)
        if local.role != "index":
            value = self.e.uniform(scope, type_, steady=local.role == "steady")
            return t.Assign(variable, s.choice(["", "+", "+", "^", "*"]), value)
        if s.chance(0.25):
            return t.Assign(variable, "", t.cast(type_, self.addresses.pattern(scope, True).value))
        step = s.number(type_, s.threads) if s.chance(0.4) else self.addresses.uniform(scope, type_)
        return t.Assign(variable, s.choice("+++-"), step)

    def assignment(self, scope: Scope) -> list[t.Statement]:
        return [t.Do(self.update(scope))]

    def trace(self, scope: Scope) -> list[t.Statement]:
        return [self.observe(self.e.value(scope, self.s.scalar()))]

    def simd(self, scope: Scope) -> list[t.Statement]:
        type_ = self.s.number_type()
        type_ = type_ if scalar_of(type_).bits < 64 and scalar_of(type_) != BFLOAT else UINT
        return self.keep(self.e.simd(scope, type_, 0))

    def load(self, scope: Scope) -> list[t.Statement]:
        s = self.s
        array = s.choice(scope.readable) if scope.readable else s.source()
        if array.atomic:
            return [self.observe(self.e.load(scope, UINT, array))]
        access = self.addresses.access(array, self.addresses.pattern(scope))
        statements = [x for part in numbers_in(access.place) for x in self.keep(read(part))]
        return guarded(access.guard, statements)

    def keep(self, value: t.Expression) -> list[t.Statement]:
        """Observe a value, and evaluate it only once."""
        if isinstance(value.type, Scalar) and value.type.bits < 64:
            return [self.observe(value)]
        copy = t.Variable(self.s.name("t"), value.type, writable=False)
        return [t.Block((t.Declare(copy, value), self.observe(t.Load(copy))))]

    def private(self, scope: Scope) -> list[t.Statement]:
        if scope.writable and self.s.chance(0.7):
            return self.write(scope, self.s.choice(scope.writable))
        moving = [local for local in scope.of("pointer") if local.step]
        if moving and self.s.chance(0.4):
            local = self.s.choice(moving)
            return [t.assign(local.variable, local.step, "+")]
        place = self.e.private(scope, writable=True)
        return self.write(scope, place) if place else self.assignment(scope)

    def output(self, count: int | None = None) -> t.Variable:
        s = self.s
        known = s.named("in")
        element = s.choice(known).type.element if known and s.chance(0.3) else s.stored_type()
        return s.buffer("out", element, count or s.length(element))

    def store(self, scope: Scope) -> list[t.Statement]:
        """A store through an address pattern, into a buffer of its own."""
        s = self.s
        if not s.has_room("out"):
            return self.load(scope)
        output = self.output()
        if s.chance(0.1):
            # One thread of each few stores, as after a reduction.
            k = s.number(UINT, s.choice([2, 3, 4, 16, 32]))
            elected = t.binary("==", t.binary("%", s.id, k), s.choice([0, 0, 1]))
            return guarded(elected, self.write(scope, t.Element(output, t.binary("/", s.id, k))))
        access = self.addresses.access(output, self.addresses.pattern(scope, one_to_one=True))
        if access.index.one_to_one:
            return guarded(access.guard, self.write(scope, access.place))
        # Threads that meet must store the same.
        seed = t.binary("*", t.cast(UINT, access.index.value), 3)
        return guarded(access.guard, self.fill(access.place, seed))

    def neighbours(self, scope: Scope) -> list[t.Statement]:
        """Accesses side by side, which a back end may join, unless the index wraps between them."""
        s = self.s
        stores = s.has_room("out") and s.chance(0.5)
        array = self.output() if stores else s.choice([*scope.readable, s.source()])
        if array.atomic:
            return self.load(scope)
        count, first = s.randint(2, 4), self.addresses.pattern(scope, one_to_one=stores).value
        if s.chance(0.4):
            first = t.cast(s.choice([UCHAR, CHAR, USHORT]), first)
        if stores or s.chance(0.6):
            first = t.binary("*", first, s.choice([count, count, 4, count + 1]))
        start = s.choice([0, 0, -1, 1, self.addresses.near_wrap(first.type)])
        offsets = s.sample(range(start, start + count), count - (count > 2 and s.chance(0.2)))
        offsets = sorted(offsets) if s.chance(0.6) else offsets
        indices = [t.binary("+", first, offset) for offset in offsets]
        places, guard = self.addresses.side_by_side(array, indices)
        loads = [x for place in places for x in self.keep(read(self.e.part(None, place)))]
        if not stores:
            return guarded(guard, loads)
        seeds = [t.cast(UINT, index) for index in indices]
        if first.type.bits > 8 and s.chance(0.7):
            seeds = [self.e.leaf(scope, UINT, memory=False) for _ in indices]
        statements = [x for pair in zip(places, seeds, strict=True) for x in self.fill(*pair)]
        if s.chance(0.3):
            for load in loads:
                statements.insert(s.randint(0, len(statements)), load)
        return guarded(guard, statements)

    def atomic(self, scope: Scope) -> list[t.Statement]:
        s = self.s
        if not self.totals or (s.has_room("total") and s.chance(0.4)):
            op = s.choice(["add", "add", "min", "max", "and", "or", "xor", "ticket", "own"])
            type_ = s.choice([UINT, UINT, INT, *[FLOAT] * (op == "add")])
            count = {"ticket": s.choice([2, 10]), "own": s.threads}.get(op, s.choice([1, 5, 64]))
            total = s.buffer("total", UINT if op == "ticket" else type_, count, atomic=True)
            self.totals[total] = op
        total, op = s.choice(list(self.totals.items()))
        if op == "ticket":
            return [t.Ticket(total, t.cast(UINT, self.e.small_index(scope, total.type.count // 2)))]
        if op != "own":
            return self.accumulate(scope, total, op)
        type_, op = total.type.element, s.choice(["add", "sub", "xor", "max", "exchange"])
        own = t.Element(total, s.id)
        old = t.Variable(s.name("t"), type_, writable=False)
        fetch = t.Fetch(type_, op, own, self.e.value(scope, type_, 1))
        return [t.Block((t.Declare(old, fetch), self.observe(t.Load(old))))]

    def accumulate(self, scope: Scope, total: t.Variable, op: str) -> list[t.Statement]:
        s, type_ = self.s, total.type.element
        if s.chance(0.3):
            index = self.addresses.squeezed(self.addresses.pattern(scope).value, total.type.count)
        else:
            index = self.e.small_index(scope, total.type.count)
        if type_.is_float:
            value = t.cast(type_, t.binary("&", self.e.leaf(scope, UINT), 3))
        else:
            value = self.e.operand(scope, type_, 1)
        op = s.choice(["add", "add", "sub"]) if op == "add" else op
        retried = op == "add" and type_.is_integer and s.chance(0.3)
        return [t.Update(op, t.Element(total, index), value, retried)]

    def exchange(self, scope: Scope) -> list[t.Statement]:
        s = self.s
        if not self.slots:
            self.slots = self.shared(s.choice([s.integer(), UINT]), s.grid.stride)
        type_ = self.slots.type.element
        got = t.Variable(s.name("t"), type_)
        value, lane = self.e.value(scope, type_, 1), self.e.lane(scope, 32, varying=True)
        exchange = t.Exchange(got, value, lane, self.slots, s.lid.place, fenced=s.chance(0.6))
        return [t.Block((t.Declare(got, t.const(type_, 0)), exchange, self.observe(t.Load(got))))]

    def tile(self) -> t.Variable:
        """A threadgroup array with room for every thread. Three of them fit in 32 KB."""
        s = self.s
        count = s.group_size * s.choice([1, 1, 2, 3]) + s.choice([0, 0, 1, 5])
        element = s.stored_type()
        if size_of(element) * count > 7000:
            element, count = UINT, s.group_size
        return self.shared(element, count)
