"""What the parts of the vectoriser share: the new code, and what each old value has become."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ..ir import types
from ..ir.builder import Builder
from ..ir.types import I1, I8, I32, I64, PTR, Type
from ..ir.values import (
    ACCESSES,
    FALSE,
    TRUE,
    Aggregate,
    Block,
    Const,
    Function,
    Instr,
    Undef,
    Value,
    constant,
    zero,
)
from .abi import LANES
from .access_kinds import AccessKinds
from .targets import Target

T = TypeVar("T")


def wide(type_: Type) -> Type:
    return types.vector(type_, LANES)


def constants(type_: Type, numbers: Sequence[int]) -> Value:
    return Aggregate(
        types.vector(type_, len(numbers)), [Const(type_, number) for number in numbers]
    )


FULL, EMPTY = constant(wide(I1), 1), zero(wide(I1))
IOTA = constants(I32, range(LANES))
_UNROLL = 4
_MANY_ACCESSES, _VERY_MANY_ACCESSES = 100, 500


class Address(NamedTuple):
    """A pointer of the old program: `root` plus each index times its scale."""

    root: Value
    steps: list[tuple[Value, int]]

    @property
    def fixed_offset(self) -> int | None:
        """The bytes from the root, if all indices are constants."""
        known = [index.signed * scale for index, scale in self.steps if isinstance(index, Const)]
        return sum(known) if len(known) == len(self.steps) else None


def address_of(pointer: Value) -> Address:
    steps = []
    while isinstance(pointer, Instr) and pointer.op == "gep":
        steps.append((pointer.args[1], pointer.number))
        pointer = pointer.args[0]
    return Address(pointer, steps[::-1])


class Indices(NamedTuple):
    """Lane l is at a scalar base plus `vector[l] * scale`."""

    vector: Value  # of 32-bit integers
    signed: bool
    scale: int


class Lanes:
    def __init__(self, builder: Builder, target: Target, varying: set[Value]) -> None:
        self.builder = builder
        self.target = target
        self.varying = varying
        # A uniform value becomes a scalar, any other a vector. Lanes that are off hold garbage.
        self.values: dict[Value, Value] = {}
        self.helpers: dict[str, Function] = {}  # what the new code calls
        # Vectors that still lie in device memory as they are: a condition for that, and where.
        self.in_memory: dict[Value, tuple[Value, Value]] = {}
        self.kinds = AccessKinds()
        self.gather_mask: Value = FULL  # for all lanes
        # Most of a large kernel is code that seldom runs. Keeping it short saves LLVM time.
        accesses = [value for value in varying if isinstance(value, Instr) and value.op in ACCESSES]
        self.is_large = len(accesses) > _MANY_ACCESSES
        self.is_very_large = len(accesses) > _VERY_MANY_ACCESSES
        self.runs_seldom = False  # of the code that is being written
        self._remembered: dict[Hashable, Any] = {}
        self._conditions: dict[Value, Value] = {}  # the scalars of masks that are splats
        self._buffers: dict[tuple[int, int], Value] = {}

    @property
    def is_minor(self) -> bool:
        """Whether the code that is being written had better be short than quick."""
        return self.is_large and self.runs_seldom

    # Values

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        """Build something once, for all the code that this place dominates."""
        if key not in self._remembered:
            self._remembered[key] = make()
        result: T = self._remembered[key]
        return result

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Around code that may be skipped: what is remembered there is forgotten after it."""
        count = len(self._remembered)
        yield
        while len(self._remembered) > count:
            self._remembered.popitem()

    def scalar(self, value: Value) -> Value:
        if isinstance(value, Undef):
            return zero(value.type)
        return self.values.get(value, value)

    def vector(self, value: Value) -> Value:
        if value not in self.varying:
            return self.splat(self.scalar(value))
        if isinstance(value, Instr) and value.op == "gep":
            return self.remember(("pointers", value), lambda: self._pointers(value))
        return self.values[value]

    def like(self, user: Value, value: Value) -> Value:
        """`value` in the shape that `user` has."""
        return self.vector(value) if user in self.varying else self.scalar(value)

    def splat(self, scalar: Value) -> Value:
        vector = self.remember(("splat", scalar), lambda: self.builder.splat(scalar, LANES))
        if scalar.type is I1:
            self._conditions[vector] = scalar
        return vector

    def opaque(self, words: Value) -> Value:
        """The same vector of 32-bit integers, but LLVM cannot merge what comes before and after."""
        floats = self.builder.from_bits(words, types.FLOAT)
        return self.builder.to_bits(self.builder.intrinsic("arithmetic.fence", floats))

    def _pointers(self, pointer: Value) -> Value:
        """Vectors of pointers are dear and seldom needed, so they are built where they are used."""
        result, steps = self.split_address(pointer)
        if steps and result.type is PTR and isinstance(result, Instr) and result.op == "gep":
            # To compare two such vectors, LLVM 22 would make a vector of this scalar for all its
            # users, and then crash. The call does nothing, but hides what the scalar is made of.
            result = self.builder.intrinsic("strip.invariant.group", result)
        for index, scale in steps:
            result = self.builder.gep(result, self.vector(index), scale)
        return result

    def split_address(self, pointer: Value) -> tuple[Value, list[tuple[Value, int]]]:
        """The new value of the root plus all uniform steps, and the old steps that are left."""
        root, steps = address_of(pointer)
        result = self.like(root, root)
        for index, scale in steps:
            if index not in self.varying:
                result = self.builder.gep(result, self.scalar(index), scale)
        return result, [step for step in steps if step[0] in self.varying]

    def indexed(self, pointer: Value) -> tuple[Value, Indices | None]:
        """An old pointer as a scalar and narrow indices if it can be, else as a vector."""
        base, steps = self.split_address(pointer)
        index, scale = steps[0] if len(steps) == 1 and base.type is PTR else (pointer, 0)
        if isinstance(index, Instr) and index.op in ("zext", "sext") and 0 < scale < 1 << 31:
            narrow, signed = index.args[0], index.op == "sext"
            if narrow.type.bits <= I32.bits:
                vector = self.builder.resize(self.vector(narrow), I32, signed)
                return base, Indices(vector, signed, scale)
        return self.vector(pointer), None

    # Masks

    def bits(self, mask: Value) -> Value:
        if mask is FULL:
            return Const(I32, -1)
        return self.remember(("bits", mask), lambda: self._bits(mask))

    def _bits(self, mask: Value) -> Value:
        """A uniform part of a mask stays a scalar, so that LLVM sees what a branch depends on."""
        builder = self.builder
        if isinstance(mask, Instr) and mask.op == "and":
            for part, rest in (mask.args, mask.args[::-1]):
                if condition := self._conditions.get(part):
                    return builder.select(condition, self.bits(rest), 0)
        return builder.emit("bitcast", I32, mask)

    def any(self, mask: Value) -> Value:
        return FALSE if mask is EMPTY else self.builder.compare("ne", self.bits(mask), 0)

    def all(self, mask: Value) -> Value:
        return self.builder.compare("eq", self.bits(mask), -1)

    def first_lane(self, mask: Value) -> Value:
        return self.builder.intrinsic("cttz", self.bits(mask), TRUE)

    def last_lane(self, mask: Value) -> Value:
        skipped = self.builder.intrinsic("ctlz", self.bits(mask), TRUE)
        return self.builder.binary("xor", skipped, LANES - 1)

    def in_lane(self, value: Value, lane: Value) -> Value:
        """An old value, as one lane has it."""
        if value not in self.varying:
            return self.scalar(value)
        return self.builder.extract(self.vector(value), lane)

    def every(self, conditions: Sequence[Value]) -> Value:
        result: Value = TRUE
        for condition in dict.fromkeys(conditions):
            result = self.builder.binary("and", result, condition)
        return result

    # Small control flow

    def either(
        self, condition: Value, usual: Callable[[], list[Value]], rare: Callable[[], list[Value]]
    ) -> list[Value]:
        """Branch on a scalar, and merge what the two sides return."""
        if isinstance(condition, Const):
            return usual() if condition.bits else rare()
        builder, first, second, after = self.builder, Block(), Block(), Block()
        builder.branch(condition, first, second).flags = ("likely",)
        sides, seldom = [], self.runs_seldom
        for block, side in ((first, usual), (second, rare)):
            builder.start(block)
            self.runs_seldom = seldom or block is second
            with self.scope():
                sides.append([(value, builder.block) for value in side()])
            builder.jump(after)
        self.runs_seldom = seldom
        builder.start(after)
        return [a[0] if a[0] is b[0] else builder.phi(a, b) for a, b in zip(*sides, strict=True)]

    def for_each_lane(
        self, mask: Value, body: Callable[[Value], object], unroll: bool = True
    ) -> None:
        """A scalar loop over the active lanes, in order. At least one must be active."""
        builder, loop, after = self.builder, Block(), Block()
        counted = unroll and mask is FULL and not self.is_minor
        start = (zero(I64) if counted else self.bits(mask), builder.block)
        builder.jump(loop)
        builder.start(loop)
        state = builder.phi(start)
        with self.scope():
            if counted:
                for step in range(_UNROLL):
                    body(builder.binary("add", state, step))
                following = builder.binary("add", state, _UNROLL)
            else:
                body(builder.resize(builder.intrinsic("cttz", state, TRUE), I64))
                following = builder.binary("and", state, builder.binary("sub", state, 1))
        state.add_incoming(following, builder.block)
        builder.branch(builder.compare("ne", following, LANES if counted else 0), loop, after)
        builder.start(after)

    # Single lanes, through the stack

    def buffer(self, number: int, lane_bytes: int) -> Value:
        """Room for one operation's temporaries. Operations never overlap, so they all share it."""
        if (number, lane_bytes) not in self._buffers:
            held = types.array(I8, lane_bytes * LANES)
            self._buffers[number, lane_bytes] = self.builder.alloca(held, 64)
        return self._buffers[number, lane_bytes]

    def by_lane(self, number: int, vector: Value) -> Callable[[Value], Value]:
        """Put `vector` into buffer `number`, and return a function that reads a lane of it."""
        if vector.type.kind != "vector":
            return lambda _: vector
        builder, element = self.builder, vector.type.element
        buffer = self.buffer(number, element.size)
        builder.store(buffer, vector, 64)
        if vector in self.in_memory:  # reading what was just stored is slower
            buffer = builder.select(*self.in_memory[vector], buffer)
        return lambda lane: builder.load(element, builder.gep(buffer, lane, element.size))

    def map_lanes(self, mask: Value, type_: Type, compute: Callable[[Value], Value]) -> Value:
        """The vector of what `compute` gives for each active lane. It takes buffer 0."""
        builder, buffer = self.builder, self.buffer(0, type_.size)
        self.for_each_lane(
            mask, lambda lane: builder.store(builder.gep(buffer, lane, type_.size), compute(lane))
        )
        return builder.emit("freeze", wide(type_), builder.load(wide(type_), buffer, 64))
