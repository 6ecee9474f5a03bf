"""The memory that a checked access may touch, and the tests of whether it stays inside."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...bounds.guards import fits, guard, load_inside_part
from ...ir import edit, effects, entry
from ...ir.builder import Builder
from ...ir.threadgroup import threadgroup_layout
from ...ir.types import I1, I32, I64, VOID
from ...ir.values import Argument, Const, Function, Instr, Module, Value, uniform_bits, zero
from .. import abi
from ..abi import LANES
from ..frame.driver import Driver
from ..lanes import Indices

_WORD = I32.size
_EXTENSIONS = {"ule": "zext", "sle": "sext"}
# To turn off the checks of precompiled code, the host sets a bit above these in each length.
_BUFFER_BITS, _THREADGROUP_BITS = (1 << 60) - 1, (1 << 31) - 1
_MODEST = 1 << 30  # times any 32-bit index, it cannot overflow
BUFFER, THREADGROUP_PARAMETER, THREADGROUP_VARIABLE, CHOSEN = (
    abi.enumerator("RegionKind", name)
    for name in ("kBuffer", "kThreadgroupParameter", "kThreadgroupVariable", "kChosen")
)


class Region(NamedTuple):
    """An abi::Region."""

    kind: int
    place: int  # a binding index, or a variable's offset
    size: int  # of a variable
    whole_words: bool
    chosen: tuple[Value, ...] = ()  # the fields of an abi::Chosen
    is_actual: bool = False  # its limits hold also where the host has turned the checks off


class _Step(NamedTuple):
    by: Value
    scale: int
    offset: int


class Regions:
    """The limits of a parameter or a variable are worked out once for a run of threadgroups."""

    def __init__(self, module: Module, driver: Driver) -> None:
        """This must be made while `module` has its threadgroup variables."""
        self._driver = driver
        offsets, _ = threadgroup_layout(module)
        self._variables = {n: (at, module.globals[n].held.size) for n, at in offsets.items()}
        self._extents: dict[Region, tuple[Value, Value]] = {}
        self._rooms: dict[tuple[Region, int], Value] = {}
        self._chosen: dict[int, tuple[Value, ...]] = {}

    def choose(self, operands: Sequence[Value]) -> None:
        """Lower a call of effects.REGION, whose operands have become these scalars."""
        number, *fields = operands
        assert isinstance(number, Const)
        self._chosen[number.bits] = tuple(fields)

    def of(self, access: Instr) -> Region:
        assert access.check
        origin = access.check.origin
        if isinstance(origin, int):
            return Region(CHOSEN, 0, 0, effects.is_atomic(access), self._chosen[origin])
        return self._around(origin, effects.is_atomic(access))

    def readable(self, origin: Argument | str) -> Region:
        """What can be read with no fault, though the kernel does not ask for it."""
        return self._around(origin, False)._replace(is_actual=True)

    def _around(self, origin: Argument | str, whole_words: bool) -> Region:
        if isinstance(origin, str):
            return Region(THREADGROUP_VARIABLE, *self._variables[origin], False)
        role, number, *_ = entry.slot(origin)
        if role == "threadgroup":
            return Region(THREADGROUP_PARAMETER, number, 0, False)
        return Region(BUFFER, number, 0, whole_words)

    def bytes_left(self, builder: Builder, region: Region, address: Value) -> Value:
        """How many there are from this address on: none if it is outside."""
        start, length = self.limits(builder, region, 1)
        offset = builder.binary("sub", builder.to_bits(address), start)
        return builder.intrinsic("usub.sat", length, offset)

    def holds(
        self,
        builder: Builder,
        region: Region,
        address: Value,
        size: int,
        checks: list[Value] | None = None,
    ) -> Value:
        """Whether `size` bytes from this address on are inside. It may be a vector of addresses.

        If one of the `checks` only limits the address's index, the result takes its place there.
        """
        if step := self._single_step(region, address):
            inside = self._holds_step(builder, region, step, size, checks or [])
            # Code after an access that is sure to end the kernel needs a way in, for its barriers.
            return builder.emit("freeze", I1, inside) if uniform_bits(inside) == 0 else inside
        start, room = self.limits(builder, region, size)
        if address.type.kind == "vector":
            start, room = builder.splat(start, LANES), builder.splat(room, LANES)
        return builder.compare("ult", builder.binary("sub", builder.to_bits(address), start), room)

    def _holds_step(
        self, builder: Builder, region: Region, step: _Step, size: int, checks: list[Value]
    ) -> Value:
        """For `x[i]` the test needs no address, and with an unsigned index no arithmetic."""
        once, (index, scale, offset) = self._driver.once, step
        _, before, after = self._memory(region)
        if isinstance(index, Const) and offset >= 0:
            return builder.compare("uge", after, offset + size)
        limit = _take_limit(index, checks)
        if _is_narrow(index, "zext") and offset >= 0:
            room = _room(once, after, offset + size)
            count = once.binary("udiv", once.binary("add", room, scale - 1), scale)
            if limit:
                count = once.intrinsic("umin", count, Const(I64, limit))
            return builder.compare("ult", index, count)
        first, room = once.binary("add", before, offset), self.limits(once, region, size)[1]
        if limit:
            room = once.intrinsic("umin", room, once.binary("add", first, limit * scale))
        place = builder.binary("add", builder.binary("mul", index, scale), first)
        return builder.compare("ult", place, room)

    def rebuild(self, builder: Builder, region: Region, address: Value) -> Value:
        """The same bits, for a rare path. If that shared the address, no load could fold it."""
        if not (step := self._single_step(region, address)):
            return address
        start = builder.binary("add", builder.to_bits(self._memory(region)[0]), step.offset)
        return builder.binary("add", start, builder.binary("mul", step.by, step.scale))

    def _single_step(self, region: Region, address: Value) -> _Step | None:
        """If the address is the region's pointer plus a constant and at most one index."""
        if region.chosen or region.whole_words or address.type.kind == "vector":
            return None
        pointer, steps, offset = self._memory(region)[0], [], 0
        while address is not pointer:
            if not isinstance(address, Instr) or address.op != "gep":
                return None
            index = address.args[1]
            if isinstance(index, Const):
                offset += index.signed * address.number
            else:
                steps.append((index, address.number))
            address = address.args[0]
        steps = steps or [(zero(I64), 1)]
        if len(steps) != 1 or not 0 < steps[0][1] < _MODEST or abs(offset) >= _MODEST:
            return None
        return _Step(*steps[0], offset)

    def index_limits(
        self, builder: Builder, region: Region, base: Value, indices: Indices, size: int
    ) -> tuple[Value, Value]:
        """The first index at which `size` bytes are inside, and how many there are.

        With these, a gather's test stays 32 bits wide. The scale must be a power of two. The
        greatest index that the type has always counts as outside.
        """
        lowest = -(1 << 31) if indices.signed else 0

        def first_index_from(offset: Value) -> Value:
            rounded = builder.binary("add", offset, indices.scale - 1)
            index = builder.binary("ashr", rounded, indices.scale.bit_length() - 1)
            index = builder.intrinsic("smax", index, Const(I64, lowest))
            return builder.intrinsic("smin", index, Const(I64, lowest + (1 << 32) - 1))

        start, room = self.limits(builder, region, size)
        offset = builder.binary("sub", start, builder.to_bits(base))
        first = first_index_from(offset)
        end = first_index_from(builder.binary("add", offset, room))
        count = builder.intrinsic("smax", builder.binary("sub", end, first), Const(I64, 0))
        return builder.resize(first, I32), builder.resize(count, I32)

    def limits(self, builder: Builder, region: Region, size: int) -> tuple[Value, Value]:
        """Its start as an integer, and at how many offsets from there `size` bytes fit."""
        if region.chosen:
            start, length = _extent(builder, region, *region.chosen[:3])
            return start, _room(builder, length, size)
        if region not in self._extents:
            self._extents[region] = _extent(self._driver.once, region, *self._memory(region))
        start, length = self._extents[region]
        if (region, size) not in self._rooms:
            self._rooms[region, size] = _room(self._driver.once, length, size)
        return start, self._rooms[region, size]

    def _memory(self, region: Region) -> tuple[Value, Value, Value]:
        """The pointer, and the bytes before and after it."""
        driver, place, none = self._driver, region.place, zero(I64)
        if region.kind == THREADGROUP_VARIABLE:
            return driver.threadgroup_variable(place), none, Const(I64, region.size)
        if region.kind == THREADGROUP_PARAMETER:
            bits = _THREADGROUP_BITS if region.is_actual else -1
            length = driver.once.binary("and", driver.threadgroup_length(place), bits)
            return driver.threadgroup_pointer(place), none, length
        bits = _BUFFER_BITS if region.is_actual else -1
        before, after = (
            driver.once.binary("and", driver.dispatch_field(name, place), bits)
            for name in ("before", "lengths")
        )
        return driver.buffer(place), before, after


def _is_narrow(index: Value, extension: str) -> bool:
    return isinstance(index, Instr) and index.op == extension and index.args[0].type is I32


def _take_limit(index: Value, checks: list[Value]) -> int:
    """Take out the check that only keeps a 32-bit index under a large number, and return that."""
    for check in checks:
        if not isinstance(check, Instr) or check.op != "icmp" or not isinstance(index, Instr):
            continue
        (limited, most), extension = check.args, _EXTENSIONS.get(check.name, "")
        is_on_index = _is_narrow(index, extension) and limited is index.args[0]
        if is_on_index and isinstance(most, Const):
            limit = most.bits if extension == "zext" else most.signed
            if limit >= _MODEST:
                checks.remove(check)
                return limit + 1
    return 0


def _extent(
    builder: Builder, region: Region, pointer: Value, before: Value, after: Value
) -> tuple[Value, Value]:
    start = builder.binary("sub", builder.to_bits(pointer), before)
    length = builder.binary("add", before, after)
    if not region.whole_words:
        return start, length
    end = builder.binary("add", builder.binary("add", start, length), _WORD - 1)
    start = builder.binary("and", start, -_WORD)
    return start, builder.binary("sub", builder.binary("and", end, -_WORD), start)


def _room(builder: Builder, length: Value, size: int) -> Value:
    if isinstance(length, Const):
        return Const(I64, max(length.bits - size + 1, 0))
    return builder.intrinsic("usub.sat", length, Const(I64, size - 1))


def guard_varying_regions(function: Function, varying: set[Value]) -> bool:
    """Put a branch around each access whose array differs by lane. Returns whether any does."""
    if not any(instr.calls(effects.REGION) and instr in varying for instr in function.instrs()):
        return False
    chosen: dict[object, Instr] = {}

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if instr.calls(effects.REGION):
            chosen[uniform_bits(instr.args[0])] = instr
            return zero(VOID) if instr in varying else None
        check = instr.check
        if not check or chosen.get(check.origin) not in varying:
            return None
        _, pointer, before, after, reported = chosen[check.origin].args
        offset = builder.binary("sub", builder.to_bits(instr.args[0]), builder.to_bits(pointer))
        place, length = builder.binary("add", offset, before), builder.binary("add", before, after)

        def report() -> Value | None:
            callee = effects.FATAL_STRAY if check.fatal else effects.STRAY
            builder.call(callee, VOID, Const(I32, check.site), offset, reported)
            return None if check.fatal else load_inside_part(builder, instr, offset, after)

        instr.check = None
        return guard(builder, instr, fits(builder, instr, place, length), report)

    edit.rewrite(function, rule)
    return True
