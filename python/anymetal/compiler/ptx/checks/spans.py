"""Accesses that lie constant distances apart, and the quick test of whether all are inside."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from ...bounds.guards import moved_bytes
from ...ir import effects, entry
from ...ir.addresses import split_pointer
from ...ir.builder import Builder
from ...ir.types import I32, I64, PTR
from ...ir.values import Argument, Const, Instr, Module, Symbol, Value, zero
from ..addresses import Address, Addresses, Zeros

FARTHEST = 1 << 30  # from one end of a span to the other


class Region(NamedTuple):
    """The memory that an access is meant for."""

    pointer: Value
    before: Value
    after: Value
    reported: Value  # what the host is told in place of `after`
    is_shared: bool

    @classmethod
    def of(cls, module: Module, origin: Argument | str) -> Region:
        if not isinstance(origin, Argument):
            size = Const(I64, module.globals[origin].held.size)
            return cls(Symbol(PTR, origin), zero(I64), size, size, True)
        slot = entry.slot(origin)

        def length(role: str) -> Value:
            function = module.functions[entry.NAME]
            return entry.argument(function, entry.Slot(role, slot.number, -1), I64)

        if slot.role == "threadgroup":
            given = length(entry.THREADGROUP_LENGTH)
            return cls(origin, zero(I64), given, given, True)
        after = length(entry.BYTES_AFTER)
        return cls(origin, length(entry.BYTES_BEFORE), after, after, False)

    @property
    def values(self) -> tuple[Value, Value, Value, Value]:
        return self.pointer, self.before, self.after, self.reported

    def offset(self, builder: Builder, pointer: Value) -> Value:
        root, terms, constant = split_pointer(pointer)
        offset: Value = Const(I64, constant)
        if not self.starts_at(root):
            distance = builder.binary("sub", builder.to_bits(root), builder.to_bits(self.pointer))
            offset = builder.binary("add", distance, offset)
        for index, scale in terms:
            term = builder.binary("mul", builder.resize(index, I64, signed=True), scale)
            offset = builder.binary("add", term, offset)
        return offset

    def starts_at(self, pointer: Value) -> bool:
        if isinstance(pointer, Symbol) and isinstance(self.pointer, Symbol):
            return pointer.name == self.pointer.name
        return pointer is self.pointer

    def places(self, builder: Builder, size: int) -> Value:
        """At how many offsets, from 0 on, so many bytes fit."""
        if isinstance(self.after, Const):
            return Const(I64, max(self.after.bits - size + 1, 0))
        if size == 1:
            return self.after
        return builder.intrinsic("usub.sat", self.after, Const(I64, size - 1))


def narrowed(index: Value) -> tuple[Value, bool]:
    """An index before it was widened, and whether it is signed."""
    if isinstance(index, Instr) and index.op in ("zext", "sext"):
        return index.args[0], index.op == "sext"
    return index, True


class Element(NamedTuple):
    """A span that lies in element `number` of an array, and may reach into the next ones."""

    number: Value  # of at most 32 bits
    signed: bool
    scale: int
    start: int  # in the element
    end: int

    def limit(self, builder: Builder, region: Region) -> Value:
        """The indices below this are inside. A negative one is never below it."""
        room = builder.binary("add", region.after, max(self.scale - self.end, 0))
        if self.end > self.scale:
            room = region.places(builder, self.end - self.scale + 1)
        count = builder.binary("udiv", room, self.scale)
        most = (1 << I32.bits - self.signed) - 1
        if isinstance(count, Const):
            return Const(I32, min(count.bits, most))
        return builder.resize(builder.intrinsic("umin", count, Const(I64, most)), I32)


class Span(NamedTuple):
    region: Region
    pointer: Value  # of one of the accesses
    accesses: dict[Instr, int]  # each with its distance from the pointer
    start: int  # also from the pointer
    end: int

    def element(self, pointer: Value) -> Element | None:
        """If it has that form, the test is one comparison of 32 bits."""
        root, terms, constant = split_pointer(pointer)
        if not self.region.starts_at(root) or len(terms) != 1 or constant + self.start < 0:
            return None
        (index, signed), scale = narrowed(terms[0][0]), terms[0][1]
        if index.type.bits > I32.bits or not 0 < scale < FARTHEST:
            return None
        return Element(index, signed, scale, constant + self.start, constant + self.end)

    @property
    def aligned_start(self) -> int:
        """The first offset in its memory at which all its accesses would be aligned."""
        places = [(at - self.start, alignment_of(access)) for access, at in self.accesses.items()]
        starts = range(max(alignment for _, alignment in places))
        return next((n for n in starts if not any((n + at) % each for at, each in places)), 0)

    def first_byte(self, builder: Builder, pointer: Value) -> Value:
        return builder.binary("add", self.region.offset(builder, pointer), self.start)

    def fits_at(self, builder: Builder, offset: Value) -> Value:
        return builder.binary(
            "and", builder.compare("sge", offset, 0), self.ends_inside(builder, offset)
        )

    def ends_inside(self, builder: Builder, offset: Value) -> Value:
        highest = builder.binary("sub", self.region.after, self.end - self.start)
        return builder.compare("sle", offset, highest)

    def is_inside(self, builder: Builder) -> Value:
        if element := self.element(self.pointer):
            index = builder.resize(element.number, I32, element.signed)
            return builder.compare("ult", index, element.limit(builder, self.region))
        return self.fits_at(builder, self.first_byte(builder, self.pointer))


def alignment_of(access: Instr) -> int:
    """What CUDA demands of its address, unless it is merged with others."""
    return max(min(access.number, moved_bytes(access)), 1)


def needed_bytes(access: Instr) -> int:
    """Small atomics work on the word around them, which need only overlap the memory."""
    size = moved_bytes(access)
    return 1 if effects.is_atomic(access) and size == I32.size else size


def number_of(naming: Instr) -> int:
    assert isinstance(naming.args[0], Const)
    return naming.args[0].bits


class Spans:
    def __init__(self, module: Module, is_plain: bool = False) -> None:
        """`is_plain` says that each buffer starts at its pointer, and has less than 2 GiB."""
        self._module, self._is_plain = module, is_plain
        self._addresses = Addresses(Zeros(module.functions[entry.NAME], lambda _: 0))
        # For an access to an array that is chosen as the kernel runs, the call that names it.
        self.naming: dict[Instr, Instr] = {}
        calls: dict[object, Instr] = {}
        for instr in module.functions[entry.NAME].instrs():
            if instr.calls(effects.REGION):
                calls[number_of(instr)] = instr
            elif instr.check and isinstance(instr.check.origin, int):
                self.naming[instr] = calls[instr.check.origin]

    def region(self, access: Instr) -> Region:
        assert access.check
        if isinstance(access.check.origin, int):
            _, pointer, before, after, reported = self.naming[access].args
            return Region(pointer, before, after, reported, False)
        return Region.of(self._module, access.check.origin)

    def is_tested_exactly(self, span: Span) -> bool:
        """Whether `is_inside` fails only for a stray."""
        region, element = span.region, span.element(span.pointer)
        if not (region.is_shared or (self._is_plain and isinstance(region.after, Argument))):
            return False
        if not element:  # an atomic's word may also start just before its memory
            return not any(map(effects.is_atomic, span.accesses))
        # Otherwise a negative index could be inside.
        return not (element.signed and element.start)

    def address(self, access: Instr) -> Address:
        return self._addresses.of(access.args[0])

    def base(self, access: Instr) -> Hashable:
        return self._addresses.of(access.args[0]).base

    def of(self, accesses: Iterable[Instr], lowest: bool = False) -> list[Span]:
        """Each span has the pointer of its first access, or else that of its lowest."""
        groups: dict[Hashable, dict[Instr, int]] = {}
        for access in accesses:
            assert access.check
            base, offset = self._addresses.of(access.args[0])
            key = access.check.origin, base, (offset + FARTHEST // 2) // FARTHEST
            groups.setdefault(key, {})[access] = offset
        return [self._span(offsets, lowest) for offsets in groups.values()]

    def _span(self, offsets: dict[Instr, int], lowest: bool) -> Span:
        leader = min(offsets, key=offsets.__getitem__) if lowest else next(iter(offsets))
        distances = {access: offset - offsets[leader] for access, offset in offsets.items()}
        end = max(distance + needed_bytes(access) for access, distance in distances.items())
        region = self.region(next(iter(offsets)))
        return Span(region, leader.args[0], distances, min(distances.values()), end)
