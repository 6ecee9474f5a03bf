"""Draw a whole program: its control flow, its helpers and its barriers."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace

from . import tree as t
from .addresses import start_of
from .arithmetic import UndefinedError
from .datatypes import BOOL, INT, UINT, Array, Number, Pointer, Scalar, Vector, round_up
from .effects import Effects, guarded, numbers_in
from .expressions import read
from .repair import repair
from .symbols import Local, Scope, Symbols

Statements = list[t.Statement]
PREFIXES = ("", "", "inline ", "static inline ", "__attribute__((noinline)) ")


def generate(seed: int, kind: type[Generator] | None = None) -> t.Program:
    """The program of a seed. It is free of races, and exactly one result is right."""
    for attempt in itertools.count():
        try:
            return repair((kind or Generator)(seed * 1000 + attempt).program())
        except UndefinedError:
            continue
    raise AssertionError


class Generator:
    symbols = Symbols

    def __init__(self, seed: int) -> None:
        self.s = s = self.symbols(seed)
        self.effects = effects = Effects(s)
        self.e, self.addresses = effects.e, effects.addresses
        self.functions: list[t.Function] = []
        self.reusable: list[t.Function] = []
        self.budget = s.randint(8, 22)
        self.setup: Statements = []  # gives threadgroup memory its first contents
        self.idle: list[t.Variable] = []  # threadgroup arrays that no enclosing phase uses

        grouped = not s.plain
        self.barriers = grouped and s.chance(0.5)
        simple = {effects.assignment: 5, effects.trace: 2, effects.load: 3, effects.store: 3}
        simple |= {effects.private: 3, effects.atomic: 1, self.effectful: 1.5}
        simple |= {effects.simd: self.e.simd_weight, effects.exchange: 0.5 * grouped}
        simple |= {effects.neighbours: 2.5, self.copy: 0.7, self.pointer_table: 0.4}
        compound = {self.branch: 5, self.loop: 5, self.switch: 1.5, self.jump: 4, self.call: 1.5}
        compound |= {self.walk: 1.5, self.selection: 1, self.row: 1.5}
        # Each program favours a few features, which takes it deeper than an even mix would.
        self.simple, self.compound = (
            {draw: weight * s.choice([0.1, 1, 1, 3]) for draw, weight in weights.items()}
            for weights in (simple, compound)
        )

    def program(self) -> t.Program:
        s, hash_ = self.s, self.effects.hash
        body: Statements = [t.Declare(hash_, t.binary("*", s.id, 2654435761))]
        noise = t.binary(">>", t.Load(hash_), s.randint(7, 15))
        body.append(t.assign(hash_, noise, "^"))
        scope = Scope((Local(hash_, "varying", assignable=False),))
        roles = [
            "varying",
            *s.choices(["varying", "uniform", "steady", "index"], k=s.randint(2, 5)),
        ]
        for role in roles + ["array"] * s.choice([0, 0, 1, 2, 2]):
            scope = self.declare(scope, role, body)
        while self.budget > 0:
            body += self.statement(scope)
        body += [*self.summary(scope.locals[1:]), self.effects.publish()]
        return t.Program(s.grid, tuple(self.functions), (*s.prologue, *self.setup, *body))

    def declare(self, scope: Scope, role: str, body: Statements) -> Scope:
        s = self.s
        if role == "array":
            return self.declare_array(scope, body)
        if role == "varying":
            type_ = BOOL if s.chance(0.1) else s.number_type()
            value = self.e.value(scope, type_, 1)
        elif role == "index":
            value = self.addresses.pattern(scope, one_to_one=True).value
        else:
            value = self.e.uniform(scope, s.integer())
        variable = t.Variable(s.name(role[0] if role != "uniform" else "c"), value.type)
        body.append(t.Declare(variable, value))
        return scope.having(Local(variable, role))

    def declare_array(self, scope: Scope, body: Statements) -> Scope:
        s = self.s
        known = [x.variable.type.element for x in scope.of("array")]
        known += [x.type.element for x in s.named("in")[:1]]
        element = s.choice(known) if known and s.chance(0.6) else s.stored_type()
        if isinstance(element, Scalar) and s.chance(0.2):
            element = s.choice([BOOL, Array(element, s.randint(2, 3))])
        array = t.Variable(s.name("a"), Array(element, s.choice([1, 2, 3, 4, 4, 5, 8, 11])))
        seed = self.e.leaf(scope, UINT, memory=False) if s.chance(0.8) else s.number(UINT, 5)

        def fill(i: t.Expression) -> Statements:
            return self.effects.fill(t.Element(array, i), t.binary("+", seed, t.binary("*", i, 7)))

        body += [t.Declare(array, None), self.each(array.type.count, fill)]
        return scope.having(Local(array, "array"))

    def each(
        self, count: int, body: Callable[[t.Expression], Statements], shared: bool = False
    ) -> t.Loop:
        """A loop over 0 to count - 1, by each thread or shared among a threadgroup."""
        s, i = self.s, t.Variable(self.s.name("k"), UINT)
        start = t.Declare(i, s.lid if shared else t.const(UINT, 0))
        step = t.Assign(i, "+", s.size) if shared else t.Step(i, "+")
        return t.Loop(
            "for", start, t.binary("<", t.Load(i), count), (step,), tuple(body(t.Load(i)))
        )

    def summary(self, locals_: tuple[Local, ...]) -> Statements:
        """Observe variables, so that no assignment to them is dead."""

        def observe(place: t.Place) -> Statements:
            return [self.effects.observe(read(number)) for number in numbers_in(place)]

        body: Statements = []
        for local in locals_:
            variable = local.variable
            if local.role == "array":
                count = variable.type.count
                body.append(self.each(count, lambda i, a=variable: observe(t.Element(a, i))))
            else:
                body += observe(variable)
        return body

    def statement(self, scope: Scope) -> Statements:
        self.budget -= 1
        nests = self.budget > 0 and self.s.chance([0.6, 0.5, 0.4, 0.25, 0][min(scope.depth, 4)])
        if not nests:
            return self.s.weighted(self.simple)(scope)
        # Few scopes allow these, so they are favoured in those that do.
        special = {self.phases: 10 * (self.barriers and scope.converged)}
        special[self.jump] = self.compound[self.jump] + 7 * ("continue" in scope.jumps)
        return self.s.weighted(self.compound | special)(scope)

    def block(self, scope: Scope, most: int = 3) -> t.Body:
        count = self.s.randint(1, most) if self.budget > 0 else 1
        return tuple(x for _ in range(count) for x in self.statement(scope))

    def test(self, scope: Scope) -> t.Expression:
        return self.effect(scope) if self.s.chance(0.12) else self.e.condition(scope)

    def effect(self, scope: Scope, depth: int = 1) -> t.Expression:
        """A condition with side effects, in operands that only some threads evaluate."""
        s, inner = self.s, scope.nested(uniform=False)

        def operand() -> t.Expression:
            if depth and s.chance(0.25):
                return self.effect(inner, depth - 1)
            if self.budget > 0 and scope.depth < 3 and s.chance(0.2):
                value = self.invoke(inner, s.integer())
            else:
                value = self.effects.update(inner, depth=1)
            if value.type == BOOL:
                return value
            if isinstance(value.type, Vector):
                return self.e.condition(scope, 0)
            return t.binary("!=", t.binary("&", self.e.converted(INT, value), 3), 1)

        first = operand() if s.chance(0.3) else self.e.condition(scope, 0)
        if s.chance(0.35):
            return t.ternary(first, operand(), operand())
        return t.Logical(s.choice(["&&", "||"]), first, operand())

    def effectful(self, scope: Scope) -> Statements:
        flag = t.Variable(self.s.name("t"), BOOL, writable=False)
        return [t.Block((t.Declare(flag, self.effect(scope)), self.effects.observe(t.Load(flag))))]

    def branch(self, scope: Scope) -> Statements:
        s = self.s
        uniform = s.chance(0.5 if scope.converged and self.barriers else 0.3)
        condition = self.e.uniform_condition(scope) if uniform else self.test(scope)
        inner = scope.nested(uniform)
        return [t.If(condition, self.block(inner), self.block(inner, 2) if s.chance(0.5) else ())]

    def leave(self, scope: Scope, kind: str) -> Statements:
        if kind != "return":
            return [t.Jump(kind)]
        if scope.helper:
            return [t.Jump(kind, scope.result and self.e.value(scope, scope.result, 1))]
        return [self.effects.publish(), t.Jump(kind)]

    def jump(self, scope: Scope) -> Statements:
        s, kinds = self.s, scope.jumps + scope.uniform_jumps
        if not kinds:
            return self.branch(scope)
        kind = s.weighted({kind: 1 if kind == "return" else 2 for kind in kinds})
        ends_thread = kind == "return" and not scope.helper
        uniform = kind in scope.uniform_jumps or (not ends_thread and s.chance(0.2))
        if uniform:
            condition = self.e.uniform_condition(scope, steady=kind not in scope.uniform_jumps)
        elif ends_thread:
            condition = self.few(scope)
        else:
            condition = self.test(scope)
        inner = scope.nested(uniform)
        before = self.block(inner, 2) if s.chance(0.5) else ()
        if not s.plain and self.e.simd_weight and s.chance(0.4):
            # The optimiser moves such a block out of its loop, where more lanes would meet in it.
            before += tuple(self.effects.simd(inner))
        leaving = (*before, *self.leave(inner, kind))
        if s.chance(0.15):
            return [t.If(t.Unary(BOOL, "!", condition), self.block(inner, 2), leaving)]
        return [t.If(condition, leaving)]

    def few(self, scope: Scope) -> t.Expression:
        """A condition that most threads fail, so that the rest of the kernel still runs."""
        s = self.s
        options = [
            t.binary("==", t.binary("%", t.Load(self.effects.hash), 5), 1),
            t.binary(">=", s.id, s.number(UINT, s.threads - s.randint(0, s.threads // 3))),
            t.binary("==", t.binary("%", self.e.row(), 3), 1),
        ]
        if not s.plain:
            options.append(t.binary("<", s.lid, s.randint(1, s.group_size // 2 + 1)))
        condition = s.choice(options)
        return t.Logical("&&", condition, self.test(scope)) if s.chance(0.3) else condition

    def switch(self, scope: Scope) -> Statements:
        s = self.s
        uniform = s.chance(0.25)
        type_ = s.integer()
        value = self.e.uniform(scope, type_) if uniform else self.e.value(scope, type_, 1)
        inner = self.breakable(scope, uniform, ("break",))
        labels = s.sample(range(8), 7)
        groups = [tuple(labels.pop() for _ in range(s.choice([1, 1, 2]))) for _ in range(3)]
        groups = groups[: s.randint(2, 3)] + [()] * s.chance(0.7)
        s.shuffle(groups)
        cases = []
        for group in groups:
            ending = s.weighted({"break": 5, "": 4, "continue": "continue" in inner.jumps})
            body = self.block(inner, 2) if s.chance(0.9) else ()
            cases.append(t.Case(group, body + (t.Jump(ending),) * bool(ending)))
        return [t.Switch(t.binary("&", value, 7), tuple(cases))]

    def breakable(self, scope: Scope, uniform: bool, kinds: tuple[str, ...]) -> Scope:
        """The scope inside a construct that catches these jumps."""
        together = uniform and scope.converged and self.s.chance(0.8 if self.barriers else 0.3)
        inner = scope.nested(together)
        jumps = tuple(kind for kind in inner.jumps if kind not in kinds)
        uniform_jumps = tuple(kind for kind in inner.uniform_jumps if kind not in kinds)
        if together:
            return replace(inner, jumps=jumps, uniform_jumps=uniform_jumps + kinds)
        return replace(inner, jumps=jumps + kinds)

    def loop_scope(self, scope: Scope, uniform: bool, counter: Local) -> Scope:
        inner = self.breakable(scope, uniform, ("break", "continue"))
        return replace(inner, trips=scope.trips * 4).having(counter)

    def loop(self, scope: Scope) -> Statements:
        s = self.s
        if scope.trips > 20:
            return self.branch(scope)
        if s.chance(0.25):
            return self.strided_loop(scope)
        uniform = s.chance(0.6 if scope.converged and self.barriers else 0.4)
        type_, most = s.choice([UINT, INT, s.integer()]), 5 if scope.trips == 1 else 3
        if uniform:
            bound = s.number(type_, s.randint(1, most))
            if s.chance(0.3):
                bound = t.binary("&", self.e.uniform(scope, type_), 3)
        else:
            bound = t.binary("&", self.e.value(scope, type_, 1), s.choice([3, most]))
        i = t.Variable(s.name("k"), type_)
        inner = self.loop_scope(scope, uniform, Local(i, "uniform", assignable=False))
        # A bound that the body changes makes the loop run differently, not for ever.
        start, more = t.Declare(i, t.const(type_, 0)), t.binary("<", t.Load(i), bound)
        step, body = t.Step(i, "+"), self.block(inner, 4)
        if not inner.converged and s.chance(0.3):
            more = t.Logical("&&", more, self.test(inner))
        # What is the same for all lanes in each iteration is not once they have left.
        after = [self.effects.observe(t.Load(i))]
        match s.weighted({"for": 5, "down": 1.5, "outlives": 2, "while": 2, "do": 2, "ever": 1}):
            case "for":
                return [t.Loop("for", start, more, (step,), body)]
            case "down":
                if not uniform:
                    inner = self.loop_scope(scope, uniform, Local(i, "varying", assignable=False))
                    body = self.block(inner, 2)
                more = t.binary(">", t.Load(i), 0)
                return [t.Loop("for", t.Declare(i, bound), more, (t.Step(i, "-"),), body)]
            case "outlives":
                loop = t.Loop("for", None, more, (step,), body)
            case "ever":
                leave = t.If(t.Unary(BOOL, "!", more), (t.Jump("break"),))
                loop = t.Loop("while", None, t.const(BOOL, 1), (), (leave, t.Do(step), *body))
            case kind:
                loop = t.Loop(kind, None, more, (), (t.Do(step), *body))
        if type_.bits >= 32 and s.chance(0.3):
            after = self.effects.load(scope.having(Local(i, "steady", assignable=False)))
        return [t.Block((start, loop, *after))]

    def strided_loop(self, scope: Scope) -> Statements:
        """`for (i = thread; i < n; i += threads)`, and its mirror image."""
        s = self.s
        first, stride, span = s.id, s.number(UINT, s.threads), s.threads
        if not s.plain and s.chance(0.5):
            first, stride, span = s.lid, s.size, min(s.group_size, s.threads)
        end = s.randint(span // 2, span * 3) + s.choice([0, 1])
        end = round_up(end, span) if s.chance(0.3) else end
        type_ = s.choice([UINT, UINT, INT, s.integer()])
        type_ = type_ if end + span < type_.highest else UINT
        first, stride = t.cast(type_, first), t.cast(type_, stride)
        i = t.Variable(s.name("k"), type_)
        body = self.block(self.loop_scope(scope, False, Local(i, "index", assignable=False)))
        limit = s.number(type_, end)
        more, step = t.binary("<", t.Load(i), limit), t.Assign(i, "+", stride)
        if s.chance(0.25):
            # Unsigned, this ends by wrapping around.
            first, step = t.binary("-", t.binary("-", limit, 1), first), t.Assign(i, "-", stride)
            more = t.binary(">=", t.Load(i), 0) if type_.is_signed else more
        return [t.Loop("for", t.Declare(i, first), more, (step,), body)]

    def walk(self, scope: Scope) -> Statements:
        """A pointer that a loop advances, and that is used after it."""
        s = self.s
        if scope.trips > 20:
            return self.selection(scope)
        room, span = 10, s.choice([1, 1, 2])
        count = s.threads * room * span
        if s.has_room("out") and s.chance(0.5):
            array = self.effects.output(count)
        elif s.has_room("in"):
            array = s.buffer("in", s.stored_type(), count)
        else:
            return self.selection(scope)
        # Threads start side by side and take long steps, or far apart and take short ones.
        apart, step = s.choice([(span, s.threads * span)] * 2 + [(room * span, span)])
        offset = t.binary("*", s.id, s.number(UINT, apart)) if apart > 1 else s.id
        start = start_of(array, offset)
        if s.chance(0.25):
            start, step = t.binary("+", start, t.const(INT, step * (room - 1))), -step
        p = t.Variable(s.name("p"), start.type)
        local = Local(p, "pointer", span=span, step=s.number(INT, step))
        i, uniform = t.Variable(s.name("k"), UINT), s.chance(0.5)
        inner = self.loop_scope(scope.having(local), uniform, Local(i, "uniform", assignable=False))
        bound = s.number(UINT, 3) if uniform else t.binary("&", self.e.leaf(scope, UINT), 3)
        more = t.binary("<", t.Load(i), bound)
        if not uniform and step > 0 and s.chance(0.4):
            more = t.binary("<", t.Load(p), start_of(array, s.randint(1, count // 3)))
            more = t.Logical("&&", more, t.binary("<", t.Load(i), 4))
        steps = (t.Step(i, "+"), t.Assign(p, "+", local.step))
        body = (*self.touch(inner, local), *self.block(inner, 2))
        loop = t.Loop("for", t.Declare(i, t.const(UINT, 0)), more, steps, body)
        return [t.Block((t.Declare(p, start), loop, *self.touch(scope, local)))]

    def row(self, scope: Scope) -> Statements:
        """A short loop along each thread's own row, which a back end may unroll or run by lane."""
        s = self.s
        if scope.trips > 3 or not s.has_room("in"):
            return self.walk(scope)
        length, stride = s.randint(5, 21), s.choice([1, 1, 1, 2])
        pitch = length * stride + s.choice([0, 1, 5])
        array = s.buffer("in", s.number_type() if s.chance(0.3) else s.scalar(), s.threads * pitch)
        if s.has_room("out") and s.chance(0.3):
            array = self.effects.output(s.threads * pitch)
        i, bound = t.Variable(s.name("k"), s.choice([UINT, INT])), s.number(UINT, length, 0.2)
        if s.chance(0.4):
            bound = t.binary("%", self.e.leaf(scope, UINT), length + 1)
        column = t.cast(UINT, t.Load(i))
        column = t.binary("-", t.const(UINT, length - 1), column) if s.chance(0.2) else column
        index = t.binary("+", t.binary("*", s.id, pitch), t.binary("*", column, stride))
        place = self.e.part(None, t.Element(array, index))
        body = self.effects.keep(read(place))
        if array.writable:
            body += self.effects.fill(place, t.Load(self.effects.hash))
        if s.chance(0.3):
            stop = t.binary("==", t.binary("&", t.Load(self.effects.hash), 15), 0)
            body.append(t.If(stop, (t.Jump(s.choice(["break", "continue"])),)))
        limit = t.Variable(s.name("end"), i.type)
        more = t.binary("<", t.Load(i), t.Load(limit))
        loop = t.Loop("for", None, more, (t.Step(i, "+"),), tuple(body))
        start = (t.Declare(limit, t.cast(i.type, bound)), t.Declare(i, t.const(i.type, 0)))
        return [t.Block((*start, loop, self.effects.observe(t.Load(i))))]

    def touch(self, scope: Scope, pointer: Local) -> Statements:
        place = t.Pointee(t.Load(pointer.variable), self.e.small_index(scope, pointer.span))
        if pointer.variable.type.writable and self.s.chance(0.7):
            return self.effects.write(scope, place)
        return self.effects.keep(read(self.e.part(scope, place)))

    def pointer(self, scope: Scope) -> tuple[t.Expression, int]:
        """A pointer that depends on the thread, and how many elements follow it."""
        s = self.s
        arrays = [local.variable for local in scope.of("array")]
        arrays = [array for array in arrays if not isinstance(array.type.element, Array)]
        scalars = [local.variable for local in scope.of("varying") if local.assignable]
        kind = s.weighted({"array": 4 * bool(arrays), "scalar": 2 * bool(scalars), "input": 2})
        if kind == "scalar":
            first = s.choice(scalars)
            second = s.choice([x for x in scalars if x.type == first.type])
            type_ = Pointer(first.type, "thread", True)
            ends, span = [t.Address(type_, first), t.Address(type_, second)], 1
        else:
            first = s.choice(arrays) if kind == "array" else s.source()
            others = arrays if kind == "array" else s.named("in")
            alike = [x for x in others if start_of(x).type == start_of(first).type and x != first]
            pair = [first, s.choice(alike or [first])]
            span = s.randint(1, min(4, *(array.type.count for array in pair)))
            ends = [start_of(x, self.offset(scope, x.type.count - span + 1)) for x in pair]
        choice = self.e.condition(scope, 0)
        return t.ternary(choice, *ends) if s.chance(0.8) else ends[0], span

    def offset(self, scope: Scope, count: int) -> t.Expression:
        if count < 16:
            return self.e.small_index(scope, count)
        return self.addresses.squeezed(self.addresses.pattern(scope).value, count)

    def selection(self, scope: Scope) -> Statements:
        value, span = self.pointer(scope)
        local = Local(t.Variable(self.s.name("p"), value.type), "pointer", span=span)
        inner = scope.nested(uniform=True).having(local)
        body = (*self.touch(inner, local), *self.block(inner, 2))
        return [t.Block((t.Declare(local.variable, value), *body))]

    def pointer_table(self, scope: Scope) -> Statements:
        """Pointers that are themselves kept in memory."""
        s = self.s
        first, span = self.pointer(scope)
        table = t.Variable(s.name("q"), Array(first.type, 2))
        last = t.binary("+", first, t.const(INT, span - 1))
        body = [t.Declare(table, None)]
        body += [
            t.assign(t.Element(table, t.const(INT, i)), x) for i, x in enumerate((first, last))
        ]
        chosen = Local(t.Variable(s.name("p"), first.type), "pointer")
        body.append(t.Declare(chosen.variable, t.Load(t.Element(table, self.offset(scope, 2)))))
        return [t.Block((*body, *self.touch(scope, chosen)))]

    def copy(self, scope: Scope) -> Statements:
        """A loop that the optimiser may turn into memcpy or memset, of a length that varies."""
        s = self.s
        arrays = [x.variable for x in scope.of("array")]
        arrays = [array for array in arrays if not isinstance(array.type.element, Array)]
        if not arrays:
            return self.effects.neighbours(scope)
        target = s.choice(arrays)
        element, count = target.type.element, target.type.count
        sources = [x for x in arrays + s.named("in") if x.type.element == element and x != target]
        i = t.Variable(s.name("k"), UINT)
        if sources and s.chance(0.8):
            source = s.choice(sources)
            count = min(count, source.type.count)
            start = start_of(source, self.offset(scope, source.type.count - count + 1))
            body = [t.assign(t.Element(target, t.Load(i)), t.Load(t.Pointee(start, t.Load(i))))]
        else:
            numbers = numbers_in(t.Element(target, t.Load(i)))
            body = [t.assign(number, t.const(number.type, 0)) for number in numbers]
        more = t.binary("<", t.Load(i), t.cast(UINT, self.offset(scope, count + 1)))
        return [t.Loop("for", t.Declare(i, t.const(UINT, 0)), more, (t.Step(i, "+"),), tuple(body))]

    def call(self, scope: Scope) -> Statements:
        if self.s.chance(0.3):
            return [t.Do(self.invoke(scope, None))]
        # The helper may change the hash, so its result is taken first.
        result = t.Variable(self.s.name("t"), self.s.number_type(), writable=False)
        call = self.invoke(scope, result.type)
        result = replace(result, type=call.type)
        return [t.Block((t.Declare(result, call), self.effects.observe(t.Load(result))))]

    def invoke(self, scope: Scope, result: Number | None) -> t.Call:
        """Call a new helper, or again one that needs nothing but what is in scope here."""
        s = self.s
        helpers = {function.name: function for function in self.functions}
        known = {local.variable for local in scope.locals}
        for function in self.reusable:
            needs = t.free_variables(function, helpers)
            fits = all(v in known or v.kind != "local" or v.name.isalpha() for v in needs)
            if fits and function.result and isinstance(result, Scalar) and s.chance(0.6):
                values = tuple(self.e.value(scope, v.type, 1) for v in function.parameters)
                return t.Call(function.result.type, function.name, values)
        arguments, parameters = [], []
        for _ in range(s.randint(1, 2)):
            if s.chance(0.5):
                value, role, span = self.e.value(scope, s.scalar(), 1), "varying", 1
            else:
                (value, span), role = self.pointer(scope), "pointer"
                if s.chance(0.5):
                    target = t.Pointee(value, t.const(INT, 0))
                    value, span = t.Address(replace(value.type, reference=True), target), 1
            variable = t.Variable(s.name("x"), value.type, writable=role == "varying")
            arguments.append(value)
            parameters.append(Local(variable, role, span=span))
        return t.Call(result, self.helper(scope, parameters, result).name, tuple(arguments))

    def helper(self, scope: Scope, parameters: list[Local], result: Number | None) -> t.Function:
        s = self.s
        inner = replace(scope, helper=True, result=result, jumps=(), uniform_jumps=())
        inner = self.breakable(inner, True, ("return",)).having(*parameters)
        body: Statements = []
        if s.chance(0.4):
            inner = self.declare(inner, s.choice(["varying", "steady", "array"]), body)
        for parameter in inner.of("pointer")[len(scope.of("pointer")) :]:
            body += self.touch(inner, parameter)
        body += self.loop(inner) if s.chance(0.6) else self.jump(inner)
        body += self.block(inner, 2)
        body += self.summary(inner.locals[len(scope.locals) + len(parameters) :])
        value = result and self.e.value(inner, result, 1)
        variables = tuple(parameter.variable for parameter in parameters)
        function = t.Function(s.name("f"), s.choice(PREFIXES), variables, tuple(body), value)
        self.functions.append(function)
        by_value = all(parameter.role == "varying" for parameter in parameters)
        if by_value and isinstance(result, Scalar) and not inner.converged:
            self.reusable.append(function)
        return function

    def phases(self, scope: Scope) -> Statements:
        """Threads write shared memory, meet at a barrier, read it, and meet again."""
        s = self.s
        if s.has_room("out") and s.chance(0.12):
            return self.device_phases(scope)
        if not self.idle or s.chance(0.3):
            if not s.has_room("shared"):
                return [t.Barrier(("threadgroup",))]
            self.idle.append(self.new_shared())
        array = self.idle.pop()
        barrier = t.Barrier(s.choice([("threadgroup",)] * 3 + [("device", "threadgroup")]))
        inner = replace(scope.nested(uniform=True), uniform_jumps=())
        if array.atomic:
            op = s.choice(["add", "add", "min", "max", "or", "xor"])
            writing = self.effects.accumulate(inner, array, op)
            if s.chance(0.5):
                writing = [self.each(3, lambda _: self.effects.accumulate(inner, array, op), True)]
                writing += self.effects.accumulate(inner, array, op)
        else:
            own = t.Element(array, self.slot(array.type.count))
            inner_writing = replace(inner, writable=(own,))
            writing = self.effects.write(inner, own)
            writing += self.block(inner_writing, 2) if s.chance(0.5) else ()
        if s.chance(0.3) and not any(isinstance(x, t.Barrier) for y in writing for x in t.walk(y)):
            writing = guarded(self.e.condition(scope), writing)
        inner = replace(inner, readable=(array,))
        reading = [*self.effects.load(inner), *self.block(inner, 2)]
        self.idle.append(array)
        return [*writing, barrier, *reading, barrier]

    def slot(self, count: int) -> t.Expression:
        """An index below `count` that no other thread of the group has."""
        s = self.s
        options = [s.lid, s.lid, t.binary("-", t.binary("-", s.size, 1), s.lid)]
        options.append(t.binary("%", t.binary("+", s.lid, s.randint(1, 40)), s.size))
        options.append(t.binary("+", s.lid, count - s.group_size))
        options.append(t.binary("*", s.lid, s.number(UINT, count // s.group_size)))
        if len(s.grid.group) == 2:
            inner = s.randrange(2)
            x, y = (s.input("thread_position_in_threadgroup", axis) for axis in (inner, 1 - inner))
            options += [t.binary("+", t.binary("*", y, s.grid.group[inner]), x)] * 3
        return s.choice(options)

    def new_shared(self) -> t.Variable:
        s = self.s
        if s.chance(0.3):
            array = self.effects.shared(s.choice([UINT, INT]), s.choice([1, 4, 19]), atomic=True)
        else:
            array = self.effects.tile()

        def fill(i: t.Expression) -> Statements:
            return self.effects.fill(t.Element(array, i), t.binary("+", i, s.group))

        self.setup += [self.each(array.type.count, fill, True), t.Barrier(("threadgroup",))]
        return array

    def device_phases(self, scope: Scope) -> Statements:
        s = self.s
        array = self.effects.output(s.grid.lanes)
        first = t.binary("*", s.group, s.number(UINT, s.grid.stride))
        mine, theirs = (
            t.Element(array, t.binary("+", first, self.slot(s.group_size))) for _ in "ab"
        )
        barrier = t.Barrier(("device",))
        reading = self.effects.keep(read(self.e.part(None, theirs)))
        return [*self.effects.write(scope, mine), barrier, *reading, barrier]
