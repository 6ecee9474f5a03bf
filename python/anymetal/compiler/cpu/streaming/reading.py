"""Makes the loads of one area, for one part of a SIMD group. Each lane reads whole words."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import I8, I32, I64, PTR
from ...ir.values import Const, Instr, Value, constant, zero
from ..emit.near_gathers import permute
from ..lanes import constants
from ..targets import Target
from .areas import LANE_BITS, Area, Member
from .arithmetic import extended
from .permutes import WORD, Cell, Planner, Reader, Source

_BLOCK = 4  # lanes in 16 bytes
_NEON_TABLE_WORDS = 16


class _Word(NamedTuple):
    first: Member
    offset: int
    size: int


class _Field(NamedTuple):
    words: list[_Word]  # two for a value of 64 bits
    skipped: int  # bytes


def _find_fields(area: Area, target: Target) -> dict[Instr, _Field]:
    groups: dict[Hashable, list[list[Member]]] = {}
    for member in sorted(area.members, key=lambda member: member.offset):
        words = groups.setdefault((member.lanes, member.indices), [])
        room = WORD - _is_uneven(member, target)
        if not words or member.offset + member.load.type.size > words[-1][0].offset + room:
            words.append([])
        words[-1].append(member)
    fields = {}
    for members in (members for words in groups.values() for members in words):
        first = members[0]
        end = max(member.offset + member.load.type.size for member in members)
        parts = [_Word(first, at, min(WORD, end - at)) for at in range(first.offset, end, WORD)]
        for member in members:
            size, own = member.load.type.size, _Word(first, member.offset, member.load.type.size)
            if area.is_table and parts[0].size == WORD - 1:  # nothing gathers three bytes
                fields[member.load] = _Field([own], 0)
            else:
                fields[member.load] = _Field(
                    parts[: -(-size // WORD)], member.offset - first.offset
                )
    return fields


def _is_uneven(member: Member, target: Target) -> bool:
    """AVX-512 moves pairs of bytes across a register, so such lanes read early, and shift."""
    return target.mask_registers and any(
        offset % 2 for offset in member.lanes[: target.vector_bytes // WORD]
    )


class AreaReader:
    def __init__(
        self,
        builder: Builder,
        target: Target,
        width: int,
        area: Area,
        start: Value,
        part: Value,
        value_of: Callable[[Value], Value],
    ) -> None:
        """`value_of` gives a table's indices."""
        self._builder, self._target, self._area = builder, target, area
        self._start, self._value_of = start, value_of
        self._width = width
        self._fields = _find_fields(area, target)
        self._sources: dict[_Word, tuple[Reader, Source, list[int]]] = {}
        self._words: dict[_Word, Value] = {}
        planned = self._width if target.mask_registers else _BLOCK
        alike: dict[tuple[int, ...], list[_Word]] = {}
        for word in dict.fromkeys(w for f in self._fields.values() for w in f.words):
            if not area.is_table:
                steps = (word.first.lanes[1 << bit] for bit in LANE_BITS if 1 << bit >= planned)
                alike.setdefault(tuple(steps), []).append(word)
        for distances, words in alike.items():
            self._plan(words, planned, list(distances), part)

    def _plan(self, words: list[_Word], planned: int, steps: list[int], part: Value) -> None:
        """`steps` are the distances that each further bit of a lane's number adds."""
        builder, lanes = self._builder, words[0].first.lanes
        distances = lanes[::planned]
        readable = range(-min(distances), self._area.size - max(distances))
        start, steps = self._start, steps[(self._width // planned).bit_length() - 1 :]
        if all(step == steps[0] << bit for bit, step in enumerate(steps)):
            start = builder.gep(start, builder.binary("mul", part, steps[0]))
        else:
            for bit, step in enumerate(steps):
                is_set = builder.binary("and", builder.binary("lshr", part, bit), 1)
                start = builder.gep(start, builder.binary("mul", is_set, step))
        blocks = list(distances[: self._width // planned])
        reader = Reader(builder, lambda offset: builder.gep(start, offset), planned, blocks)
        wanted, early = [], []
        for word in words:
            offsets = [word.offset + lane for lane in word.first.lanes[:planned]]
            shifts = word.size < WORD and _is_uneven(word.first, self._target)
            early.append([(offset - readable.start) % 2 * shifts for offset in offsets])
            wanted.append(
                [Cell(o - e, word.size + e) for o, e in zip(offsets, early[-1], strict=True)]
            )
        sources = Planner(planned, readable).shuffles(wanted)
        for word, source, shifts_by_lane in zip(words, sources, early, strict=True):
            self._sources[word] = reader, source, shifts_by_lane

    def read(self, load: Instr) -> Value:
        builder, (words, skipped) = self._builder, self._fields[load]
        for word in words:
            if word not in self._words:
                self._words[word] = self._look_up(word) if word.first.indices else self._word(word)
        bits = builder.join_bits([self._words[word] for word in words])
        bits = builder.binary("lshr", bits, 8 * skipped)
        return builder.from_bits(bits, load.type) if load.type.size >= WORD else bits

    def _word(self, word: _Word) -> Value:
        reader, source, early = self._sources[word]
        value = reader.words(source)
        if not any(early):
            return value
        return self._builder.binary("lshr", value, constants(I32, [8 * count for count in early]))

    def _look_up(self, word: _Word) -> Value:
        builder, member = self._builder, word.first
        start, unit = builder.gep(self._start, word.offset), types.integer(8 * word.size)
        indices = [
            (builder.resize(extended(builder, self._value_of(index), index.type), I32), scale)
            for index, scale in member.indices
        ]
        (index, scale), *others = indices
        count = (member.end - member.offset - member.load.type.size) // scale + 1
        is_dense = not others and scale == word.size == unit.size
        if is_dense and self._target.gathers and count <= 2 * self._width:
            table = builder.resize(builder.load(types.vector(unit, count), start), I32)
            low, high = (
                builder.shuffle(table, [n % count for n in range(first, first + self._width)])
                for first in (0, self._width)
            )
            return permute(builder, low, high if count > self._width else None, index)
        if is_dense and self._target.architecture == "aarch64" and count <= _NEON_TABLE_WORDS:
            table = builder.resize(builder.load(types.vector(unit, count), start), I32)
            return _look_up_with_neon(builder, table, index)
        offsets: Value = zero(index.type)
        for index, scale in indices:
            offsets = builder.binary("add", offsets, builder.binary("mul", index, scale))
        type_, addresses = types.vector(unit, self._width), types.vector(PTR, self._width)
        name = f"llvm.masked.gather.{types.mangled(type_)}.{types.mangled(addresses)}"
        places = builder.gep(start, builder.resize(offsets, I64, signed=True))
        every = constant(types.vector(types.I1, self._width), 1)
        return builder.resize(builder.call(name, type_, places, every, Const(type_, 0)), I32)


def _look_up_with_neon(builder: Builder, table: Value, index: Value) -> Value:
    """Its instruction picks bytes from four registers."""
    block, count = types.vector(I8, _BLOCK * WORD), table.type.count

    def registers(words: Value, firsts: range, count: int) -> list[Value]:
        parts = (builder.shuffle(words, [(n + k) % count for k in range(_BLOCK)]) for n in firsts)
        return [builder.cast("bitcast", part, block) for part in parts]

    tables, width = registers(table, range(0, _NEON_TABLE_WORDS, _BLOCK), count), index.type.count
    places = builder.binary("add", builder.binary("mul", index, 0x04040404), 0x03020100)
    found = [
        builder.call("llvm.aarch64.neon.tbl4.v16i8", block, *tables, part)
        for part in registers(places, range(0, width, _BLOCK), width)
    ]
    return builder.cast("bitcast", builder.concatenate(found), index.type)
