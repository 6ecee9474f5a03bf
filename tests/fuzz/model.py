"""What a program means: every thread of the grid runs it in lock step, under a mask.

That is structured, maximal reconvergence. A SIMD function sees the lanes that reach it in the same
iteration of every enclosing loop, and lanes join again after each `if`, `switch` and loop, and at a
label that is fallen into. Running all threadgroups at once is one legal schedule, and `memory`
makes sure that no other schedule could give another result.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from . import arithmetic, matrices, simd
from . import tree as t
from .arithmetic import UndefinedError, forbid
from .datatypes import (
    BOOL,
    UINT,
    Number,
    Pointer,
    Type,
    Vector,
    dtype_of,
    offsets_of,
    scalar_of,
    size_of,
)
from .memory import Memory

MAX_ITERATIONS = 80
MAX_CALL_DEPTH = 24
ATOMICS = {
    "add": np.add,
    "sub": np.subtract,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": np.minimum,
    "max": np.maximum,
}


@dataclass(frozen=True)
class Exits:
    """Where a jump leaves its lanes, and a helper its result."""

    broken: np.ndarray | None = None
    continued: np.ndarray | None = None
    result: np.ndarray | None = None
    in_helper: bool = False


def stand_in(type_: Number) -> t.Const:
    """What takes the place of an undefined value. It divides, indexes and ends a loop."""
    return t.const(type_, int(scalar_of(type_) != BOOL))


def expected(program: t.Program) -> dict[t.Variable, np.ndarray]:
    """The final bytes of each buffer. Raises UndefinedError if they are open."""
    model = Model(program, tolerant=False)
    model.run()
    return {v: model.memory[v].bytes for v in t.globals_of(program) if v.kind == "buffer"}


class Model:
    """A tolerant model notes undefined nodes in `rejected`, and goes on without them."""

    def __init__(self, program: t.Program, tolerant: bool) -> None:
        self.program = program
        self.tolerant = tolerant
        self.functions = t.helpers_of(program)
        self.memory = Memory(program.grid)
        self.alive = program.grid.exists.copy()
        self.rejected: dict[t.Node, str] = {}
        self.reached: set[t.Statement] = set()
        self.running: list[t.Function] = []
        self.steps = 0

    def run(self) -> None:
        with np.errstate(all="ignore"):
            self.block(self.program.body, self.alive.copy(), Exits())

    def block(self, body: t.Body, mask: np.ndarray, exits: Exits) -> np.ndarray:
        """Run statements, and return the lanes that come out at the end."""
        for statement in body:
            if not mask.any():
                break
            if statement in self.rejected:
                continue
            self.reached.add(statement)
            try:
                mask = self.execute(statement, mask, exits)
            except UndefinedError as error:
                if not self.tolerant or isinstance(statement, t.Declare):
                    raise
                self.rejected[statement] = str(error)
                mask = mask & self.alive
        return mask

    def execute(self, node: t.Statement, mask: np.ndarray, exits: Exits) -> np.ndarray:
        match node:
            case t.Do():
                self.value(node.effect, mask)
            case t.Declare(value=None):
                self.memory[node.variable].written.reshape(len(mask), -1)[mask] = False
            case t.Declare():
                self.store(node.variable, None, self.value(node.value, mask), mask)
            case t.Block():
                return self.block(node.body, mask, exits)
            case t.If():
                taken = self.value(node.condition, mask)
                yes = self.block(node.yes, mask & taken, exits)
                return yes | self.block(node.no, mask & ~taken, exits)
            case t.Loop():
                return self.loop(node, mask, exits)
            case t.Switch():
                return self.switch(node, mask, exits)
            case t.Jump():
                self.jump(node, mask, exits)
                return np.zeros_like(mask)
            case t.Barrier():
                self.barrier(node, mask)
            case t.Update():
                self.update(node, mask)
            case t.Ticket():
                self.ticket(node, mask)
            case t.Exchange():
                lane, value = self.value(node.lane, mask), self.value(node.value, mask)
                forbid(lane >= 32, mask, "no such lane")
                pointer = self.address(node.target, mask)
                self.store(node.target, pointer, simd.read_lane(value, lane, mask, 32), mask)
            case t.TileMove():
                self.move_tile(node, mask)
            case t.TileProduct():
                places = [place for place in (node.left, node.right, node.addend) if place]
                tiles = [self.load(place, self.address(place, mask), mask) for place in places]
                product = matrices.tile_product(tiles, node.target.type.element, mask)
                self.note_sources(node.target, *places)
                self.store(node.target, self.address(node.target, mask), product, mask)
        return mask

    def note_sources(self, target: t.Place, *sources: t.Place) -> None:
        """For a subclass: what the next store to an 8 x 8 matrix, or from one, is made of."""

    def move_tile(self, node: t.TileMove, mask: np.ndarray) -> None:
        element, tile = node.tile.type.element, self.address(node.tile, mask)
        operands = (self.value(x, mask) for x in (node.pointer, node.stride, *node.origin))
        pointers = matrices.tile_addresses(element, node.transposed, mask, *operands)
        cells = {t.Pointee(node.pointer, node.stride): at for at in pointers}  # only for their type
        if node.op == "load":
            pair = np.column_stack([self.load(cell, at, mask) for cell, at in cells.items()])
            self.note_sources(node.tile, *cells)
            self.store(node.tile, tile, pair, mask)
            return
        for (cell, at), value in zip(
            cells.items(), self.load(node.tile, tile, mask).T, strict=True
        ):
            self.note_sources(cell, node.tile)
            self.store(cell, at, value, mask)

    def loop(self, node: t.Loop, mask: np.ndarray, exits: Exits) -> np.ndarray:
        if node.start:
            self.execute(node.start, mask, exits)
        done, steps_before = np.zeros_like(mask), self.steps
        for iteration in range(MAX_ITERATIONS):
            if iteration or node.kind != "do":
                stays = self.value(node.condition, mask)
                done |= mask & ~stays
                mask = mask & stays
            inner = replace(exits, broken=done, continued=np.zeros_like(mask))
            mask = self.block(node.body, mask, inner) | inner.continued
            if not mask.any():
                return done
            for step in node.steps:
                self.value(step, mask)
            if self.steps - steps_before > self.program.most_steps:
                break
        raise UndefinedError("too long a loop")

    def switch(self, node: t.Switch, mask: np.ndarray, exits: Exits) -> np.ndarray:
        value = self.value(node.value, mask)
        inner = replace(exits, broken=np.zeros_like(mask))
        unnamed = ~np.isin(value, [label for case in node.cases for label in case.labels])
        running = np.zeros_like(mask)
        for case in node.cases:
            enters = np.isin(value, case.labels) if case.labels else unnamed
            running = self.block(case.body, running | mask & enters, inner)
        if all(case.labels for case in node.cases):
            running = running | mask & unnamed
        return running | inner.broken

    def jump(self, node: t.Jump, mask: np.ndarray, exits: Exits) -> None:
        if node.kind != "return":
            (exits.broken if node.kind == "break" else exits.continued)[mask] = True
        elif node.value:
            exits.result[mask] = self.value(node.value, mask)[mask]
        elif not exits.in_helper:
            self.alive[mask] = False

    def barrier(self, node: t.Barrier, mask: np.ndarray) -> None:
        stride = self.program.grid.stride
        arrives = np.repeat(mask.reshape(-1, stride).any(1), stride)
        forbid(self.alive & ~mask, arrives, "a barrier that some threads miss")
        for space in node.spaces:
            self.memory.epochs[space] += arrives

    def update(self, node: t.Update, mask: np.ndarray) -> None:
        type_, value = node.target.type, self.value(node.value, mask)
        if type_.is_float:
            forbid((value != np.rint(value)) | (abs(value) > 8), mask, "rounding")
        pointer, site = self.address(node.target, mask), t.site_of(node.target)
        for storage, lanes, at in self.memory.resolve(pointer, type_, mask, "written", site):
            self.memory.check_written(storage, at, type_)
            self.memory.claim("update", storage, lanes, at, type_)
            ATOMICS[node.op].at(storage.bytes.view(type_.code), at // 4, value[lanes])

    def ticket(self, node: t.Ticket, mask: np.ndarray) -> None:
        pairs = self.memory[node.counters].bytes.view(UINT.code).reshape(-1, 2)
        index = self.value(node.index, mask)
        forbid(index >= len(pairs), mask, "out of bounds")
        for pair, count in zip(*np.unique(index[mask], return_counts=True), strict=True):
            drawn = pairs[pair, 0] + np.arange(count, dtype=np.uint32)
            pairs[pair] += np.array([count, (drawn * drawn).sum(dtype=np.uint32)], np.uint32)

    def value(self, node: t.Expression, mask: np.ndarray) -> np.ndarray:
        self.steps += 1
        if node not in self.rejected:
            try:
                return self.evaluate(node, mask)
            except UndefinedError as error:
                if not self.tolerant or not isinstance(node.type, Number):
                    raise
                self.rejected[node] = str(error)
        return self.evaluate(stand_in(node.type), mask)

    def evaluate(self, node: t.Expression, mask: np.ndarray) -> np.ndarray:
        match node:
            case t.Const():
                value = np.empty(len(mask), dtype_of(node.type))
                value.fill(node.value)
                return value
            case t.Load():
                return self.load(node.place, self.address(node.place, mask), mask)
            case t.Binary():
                left, right = self.value(node.left, mask), self.value(node.right, mask)
                return self.operate(node.op, node.left.type, left, right, mask)
            case t.Cast():
                return self.cast(node, self.value(node.value, mask), mask)
            case t.Assign():
                return self.assign(node, mask)
            case t.Swizzle():
                columns = node.components if isinstance(node.type, Vector) else node.components[0]
                return self.value(node.value, mask)[:, columns]
            case t.RoundedSum():
                return simd.rounded_sum(self.value(node.arguments[0], mask), mask)
            case t.Builtin():
                args = [self.value(argument, mask) for argument in node.arguments]
                is_simd = node.name.startswith(("simd_", "quad_"))
                call = simd.call if is_simd else arithmetic.library
                return call(node.name, node.type, args, mask)
            case t.Step():
                pointer = self.address(node.target, mask)
                old = self.load(node.target, pointer, mask)
                new = self.operate(node.op, node.type, old, np.ones_like(old), mask)
                self.store(node.target, pointer, new, mask)
                return old
            case t.Unary():
                value = self.value(node.value, mask)
                return -value if node.op == "-" else ~value
            case t.Logical():
                left = self.value(node.left, mask)
                return self.fill_in(left, node.right, mask & (left if node.op == "&&" else ~left))
            case t.Ternary():
                taken = self.value(node.condition, mask)
                value = np.zeros(len(mask), dtype_of(node.type))
                value = self.fill_in(value, node.yes, mask & taken)
                return self.fill_in(value, node.no, mask & ~taken)
            case t.Construct():
                return np.column_stack([self.value(part, mask) for part in node.parts])
            case t.MatrixOp():
                args = [(x.type, self.value(x, mask)) for x in node.arguments]
                return matrices.operate(node.op, node.type, args, mask)
            case t.Address():
                return self.address(node.place, mask)
            case t.Call():
                return self.call(node, mask)
            case t.Fetch():
                value, pointer = self.value(node.value, mask), self.address(node.target, mask)
                if len(np.unique(pointer[mask])) < mask.sum():
                    raise UndefinedError("the order of atomic operations")
                old = self.load(node.target, pointer, mask)
                new = value if node.op == "exchange" else ATOMICS[node.op](old, value)
                self.store(node.target, pointer, new, mask)
                return old
        raise TypeError(node)

    def fill_in(self, value: np.ndarray, node: t.Expression, mask: np.ndarray) -> np.ndarray:
        if mask.any():
            value = value.copy()
            value[mask] = self.value(node, mask)[mask]
        return value

    def operate(
        self, op: str, type_: Type, left: np.ndarray, right: np.ndarray, mask: np.ndarray
    ) -> np.ndarray:
        if not isinstance(type_, Pointer):
            return arithmetic.binary(op, type_, left, right, mask)
        if op in t.COMPARISONS:
            return arithmetic.UFUNCS[op](left, right)
        forbid(abs(right.astype(float)) > 1 << 24, mask, "out of bounds")
        return arithmetic.UFUNCS[op](left, right.astype(np.int64) * size_of(type_.element))

    def cast(self, node: t.Cast, value: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if isinstance(node.type, Pointer):
            return value
        if node.rounds:
            forbid(abs(value) > 60_000, mask, "overflow")
            return value.astype(scalar_of(node.type).code)
        if not node.bitwise:
            return arithmetic.convert(value, node.type, mask)
        dtype = dtype_of(node.type)
        return value.ravel().view(dtype.base).reshape(len(mask), *dtype.shape)

    def assign(self, node: t.Assign, mask: np.ndarray) -> np.ndarray:
        value, pointer = self.value(node.value, mask), self.address(node.target, mask)
        if not node.op and not node.components:
            self.store(node.target, pointer, value, mask)
            return value
        whole = self.load(node.target, pointer, mask)
        part = (slice(None), *self.columns(node.components))
        if node.op:
            value = self.operate(node.op, node.type, whole[part], value, mask)
        whole[part] = value
        self.store(node.target, pointer, whole, mask)
        return value

    @staticmethod
    def columns(components: tuple[int, ...]) -> tuple:
        return (list(components),) if len(components) > 1 else components

    def call(self, node: t.Call, mask: np.ndarray) -> np.ndarray:
        function = self.functions[node.name]
        values = [self.value(argument, mask) for argument in node.arguments]
        with self.frame(function):
            for parameter, value in zip(function.parameters, values, strict=True):
                self.store(parameter, None, value, mask)
            result = np.zeros(len(mask), dtype_of(node.type or BOOL))
            mask = self.block(function.body, mask, Exits(result=result, in_helper=True))
            return self.fill_in(result, function.result, mask) if function.result else result

    @contextmanager
    def frame(self, function: t.Function) -> Iterator[None]:
        """If the function is running already, it gets its variables back after the call."""
        if len(self.running) > MAX_CALL_DEPTH:
            raise UndefinedError("too deep a recursion")
        saved = []
        if function in self.running:
            declared = [x.variable for x in t.walk(function) if isinstance(x, t.Declare)]
            storages = [self.memory[variable] for variable in (*function.parameters, *declared)]
            arrays = (array for own in storages for array in (own.bytes, own.written))
            saved = [(array, array.copy()) for array in arrays if array is not None]
        self.running.append(function)
        try:
            yield
        finally:
            self.running.pop()
            for array, contents in saved:
                array[:] = contents

    def address(self, place: t.Place, mask: np.ndarray) -> np.ndarray:
        match place:
            case t.Variable():
                return self.memory[place].pointer
            case t.Field():
                return self.address(place.base, mask) + offsets_of(place.base.type)[place.name]
            case t.Element(site=0):
                base, index = self.address(place.base, mask), self.value(place.index, mask)
                wide = index.astype(np.int64)
                forbid((wide < 0) | (wide >= place.base.type.count), mask, "out of bounds")
                return base + wide * size_of(place.type)
            case t.Element():
                base = self.address(place.base, mask)
            case _:
                base = self.value(place.pointer, mask)
        index = self.value(place.index, mask)
        if not place.site:
            return self.operate("+", place.pointer.type, base, index, mask)
        wide = index.astype(np.int64)
        forbid(abs(wide.astype(float)) > 1 << 33, mask, "an address that may wrap")
        return base + wide * size_of(place.type)

    def load(self, place: t.Place, pointer: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if isinstance(place, t.Variable) and place.space == "thread":
            return self.memory[place].rows.copy()
        return self.memory.load(pointer, place.type, mask, t.site_of(place))

    def store(
        self, place: t.Place, pointer: np.ndarray | None, value: np.ndarray, mask: np.ndarray
    ) -> None:
        if isinstance(place, t.Variable):
            self.memory[place].rows[mask] = value[mask]
        else:
            self.memory.store(pointer, place.type, value, mask, t.site_of(place))
