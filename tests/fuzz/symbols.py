"""What a program under construction can name: its grid, inputs, buffers and variables in scope."""

from __future__ import annotations

import math
import random
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from . import datatypes as d
from . import tree as t
from .datatypes import UINT, USHORT, Array, Number, Scalar, Struct, Type, Vector
from .grid import Grid

T = TypeVar("T")

FRIENDLY_GROUPS = [
    *[(32,), (32,), (64,), (64,), (96,), (128,), (256,), (32, 1), (64, 2), (32, 8), (32, 2, 2)],
    *[(16, 16), (16, 2), (16, 4), (8, 4), (8, 8), (4, 8), (2, 32), (1, 64), (1, 32)],
    *[(2, 16, 2), (8, 4, 2), (4, 4, 4), (1, 1, 32), (16, 2, 3)],
]
# Together these stay within Metal's 31 bindings.
LIMITS = {"u": 12, "in": 6, "out": 7, "total": 2, "table": 2, "shared": 3}


@dataclass(frozen=True)
class Local:
    """A variable in scope. Its role is what the generator means it to be; only the model knows.

    uniform   the same in a whole threadgroup
    steady    given only uniform values, but under any condition
    index     affine in the thread's position, and moved by uniform steps
    """

    variable: t.Variable
    role: Literal["uniform", "steady", "index", "varying", "array", "pointer"]
    assignable: bool = True
    span: int = 1  # how many elements a pointer may be indexed by
    step: t.Expression | None = None  # what a pointer may be advanced by


@dataclass(frozen=True)
class Scope:
    locals: tuple[Local, ...] = ()
    converged: bool = True  # all living threads of a threadgroup get here together
    jumps: tuple[str, ...] = ("return",)
    uniform_jumps: tuple[str, ...] = ()  # would part threads that a barrier needs together
    depth: int = 0
    trips: int = 1  # about how often a thread gets here
    helper: bool = False
    result: Number | None = None
    readable: tuple[t.Variable, ...] = ()  # threadgroup arrays that nobody writes for now
    writable: tuple[t.Place, ...] = ()  # this thread's places in those that nobody else reads

    def having(self, *locals_: Local) -> Scope:
        return replace(self, locals=self.locals + locals_)

    def nested(self, uniform: bool) -> Scope:
        inner = replace(self, depth=self.depth + 1)
        return inner if uniform else replace(inner, converged=False, uniform_jumps=())

    def of(self, *roles: str) -> list[Local]:
        return [local for local in self.locals if local.role in roles]


def draw_grid(rng: random.Random, plain: bool) -> Grid:
    kind = rng.random()
    if kind < 0.02:
        group = rng.choice([(1024,), (1, 1024), (32, 32), (512,), (1000,), (1,), (8, 8, 8)])
    elif kind < 0.65:
        group = rng.choice(FRIENDLY_GROUPS)
    else:
        limits = rng.choice([(100,), (40,), (40, 4), (12, 12), (7, 5, 4)])
        group = tuple(rng.randint(1, limit) for limit in limits)
    ragged = rng.random() < 0.45
    while True:
        counts = [rng.choice([1, 1, 2, 2, 3, 5]) for _ in group]
        threads = tuple(
            count * size - (rng.randrange(size) if ragged and rng.random() < 0.7 else 0)
            for count, size in zip(counts, group, strict=True)
        )
        grid = Grid(threads, group, default_group=plain and rng.random() < 0.5)
        if grid.lanes <= max(768, 2 * grid.stride):
            return grid


class Symbols(random.Random):
    """Also the source of every random choice, so that a seed gives one program."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        # A plain kernel cannot observe its group, which frees the back end to choose any shape.
        self.plain, self.grid = self.dispatch()
        self.threads = math.prod(self.grid.threads)
        self.group_size = math.prod(self.grid.group)
        self.dimensions = (
            3 if self.chance(0.2) and not self.grid.repeatable else len(self.grid.threads)
        )
        self.position_type = USHORT if self.chance(0.1) else UINT
        self.counts: Counter[str] = Counter()
        self.inputs: dict[str, t.Variable] = {}
        self.buffers: list[t.Variable] = []
        self.prologue: list[t.Statement] = []

        self.id = self.linear("id", "thread_position_in_grid", "threads_per_grid")
        self.lid = self.linear("lid", "thread_position_in_threadgroup", "threads_per_threadgroup")
        if self.chance(0.5):
            self.lid = self.define("index", self.input("thread_index_in_threadgroup"))
        self.group = self.linear("group", "threadgroup_position_in_grid", "threadgroups_per_grid")
        size = self.input("threads_per_threadgroup")
        for axis in range(1, self.dimensions):
            size = t.binary("*", size, self.input("threads_per_threadgroup", axis))
        self.size = self.define("size", size)

    def dispatch(self) -> tuple[bool, Grid]:
        plain = self.chance(0.25)
        return plain, draw_grid(self, plain)

    def spelled(self, value: t.Const) -> t.Expression:
        """A value that is known when the kernel is compiled."""
        return value

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def weighted(self, weights: dict[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def name(self, prefix: str) -> str:
        self.counts[prefix] += 1
        return f"{prefix}{self.counts[prefix]}"

    def has_room(self, prefix: str) -> bool:
        return self.counts[prefix] < LIMITS[prefix]

    def input(self, attribute: str, axis: int = 0) -> t.Expression:
        """A built-in input, or one axis of it, as a uint."""
        if attribute not in self.inputs:
            type_ = self.position_type
            if self.grid.inputs[attribute].ndim == 2 and self.dimensions > 1:
                type_ = Vector(type_, self.dimensions)
            words = attribute.split("_")
            name = "_".join(word for word in words if word not in ("in", "position"))
            self.inputs[attribute] = t.Variable(
                name, type_, "input", writable=False, attribute=attribute
            )
        value = t.Load(self.inputs[attribute])
        return t.cast(UINT, t.swizzle(value, axis) if isinstance(value.type, Vector) else value)

    def linear(self, name: str, position: str, size: str) -> t.Load:
        value = self.input(position, self.dimensions - 1)
        for axis in reversed(range(self.dimensions - 1)):
            extent = self.input(size, axis)
            if size == "threads_per_grid" and self.chance(0.6):
                extent = self.number(UINT, (*self.grid.threads, 1)[axis])
            value = t.binary("+", t.binary("*", value, extent), self.input(position, axis))
        return self.define(name, value)

    def define(self, name: str, value: t.Expression) -> t.Load:
        variable = t.Variable(name, value.type, writable=False)
        self.prologue.append(t.Declare(variable, value))
        return t.Load(variable)

    def number(self, type_: Scalar, value: int, literal: float = 0.6) -> t.Expression:
        """A literal, or an argument with that value, which the compiler cannot see."""
        if not self.has_room("u") or self.chance(literal):
            return t.const(type_, value)
        data = np.array([type_.wrap(value)], type_.code).view(np.uint8)
        return t.Load(t.Variable(self.name("u"), type_, "buffer", "constant", False, data=data))

    def integer(self) -> Scalar:
        return self.choices(d.INTEGERS, [1, 2, 1, 2, 4, 6, 1.5, 1.5])[0]

    def scalar(self) -> Scalar:
        return self.choice([d.FLOAT, d.FLOAT, d.HALF]) if self.chance(0.2) else self.integer()

    def number_type(self) -> Number:
        element = self.scalar()
        if self.chance(0.75):
            return element
        return Vector(element, 2 if element.bits == 64 else self.choice([2, 3, 4, 4]))

    def stored_type(self) -> Type:
        """The element of an array."""
        if self.chance(0.15):
            return self.struct()
        type_ = self.number_type()
        if isinstance(type_, Vector) and type_.element.bits < 64 and self.chance(0.25):
            return replace(type_, packed=True)
        return type_

    def struct(self) -> Struct:
        def field() -> Type:
            if self.chance(0.2):
                return Array(self.integer(), self.randint(2, 3))
            return self.number_type() if self.chance(0.4) else self.scalar()

        return Struct(
            self.name("S"), tuple((name, field()) for name in "abc"[: self.randint(2, 3)])
        )

    def contents(self, type_: Array) -> np.ndarray:
        rng = np.random.default_rng(self.getrandbits(32))
        data = rng.integers(0, 256, (type_.count, d.size_of(type_.element)), np.uint8)
        for offset, leaf in d.leaves_of(type_.element):
            if leaf.is_float:
                values = rng.integers(-8, 9, (type_.count, 1)).astype(leaf.code)
                data[:, offset : offset + d.size_of(leaf)] = values.view(np.uint8)
        return data.ravel()

    def buffer(
        self, prefix: str, element: Type, count: int, space: str = "device", atomic: bool = False
    ) -> t.Variable:
        """A buffer of random contents, so that a stray store of any value shows."""
        type_, writable = Array(element, count), prefix not in ("in", "table")
        kind = "table" if prefix == "table" else "buffer"
        data = self.contents(type_)
        self.buffers.append(
            t.Variable(self.name(prefix), type_, kind, space, writable, atomic=atomic, data=data)
        )
        return self.buffers[-1]

    def named(self, prefix: str) -> list[t.Variable]:
        return [buffer for buffer in self.buffers if buffer.name.startswith(prefix)]

    def length(self, element: Type) -> int:
        if d.size_of(element) <= 4 and self.chance(0.12):
            return 65536 + 64  # all that a 16-bit index reaches
        usual = self.threads * self.choice([1, 2, 4, 8, 8]) + self.choice([0, 3, 64, 300, 300])
        return max(usual, 4)

    def source(self) -> t.Variable:
        """A buffer or a table that nobody writes."""
        if self.has_room("table") and self.chance(0.1):
            return self.buffer("table", self.scalar(), self.choice([4, 7, 16, 33]), "constant")
        known = self.named("in") + self.named("table")
        if known and (not self.has_room("in") or self.chance(0.5)):
            return self.choice(known)
        # Equal elements let a pointer be selected between two buffers.
        element = self.choice(known).type.element if known and self.chance(0.3) else None
        element = element or self.stored_type()
        space = "constant" if self.chance(0.15) else "device"
        return self.buffer("in", element, self.length(element), space)
