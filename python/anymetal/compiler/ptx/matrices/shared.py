"""Loads a factor's fragments from threadgroup memory with `ldmatrix`, up to four at once.

That can stand for the kernel's own loads if each row of a fragment, or each column, is 16 aligned
bytes, and if nothing may have changed them since. It reads just the bytes that the warp has read,
so it needs no check where those needed none.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from ...ir import effects, products, types
from ...ir.builder import Builder
from ...ir.types import I16, I32
from ...ir.values import Const, Function, Instr, Value, to_signed
from ..abi import VECTOR_BYTES
from ..lanes import FOR_TENSOR_CORES
from ..memory import Memory, is_ordered
from ..warp import LOAD_MATRICES
from .lane_sums import LaneSum, LaneSums

_SIDE = 8
# Two addresses in one of the kernel's variables are less than 64 KB apart, so these bits give their
# distance. Coarsened tiles may be larger once they have gaps, but all bits of those are known.
_ADDRESS_BITS = 17


class Source(NamedTuple):
    """Where each lane has read a number."""

    pointer: Value
    address: LaneSum  # of that pointer
    skipped: int  # bytes


_Numbers = list[list[tuple[Source | None, int]]]  # by line and step, with the lane that read it


class _Rows(NamedTuple):
    """A fragment in memory."""

    kind: Hashable  # the same for those that one instruction can load
    source: Source
    starts: list[int]
    is_transposed: bool
    bits: int  # in which the starts hold


class SharedLoads:
    def __init__(self, function: Function, memory: Memory, varying: set[Value]) -> None:
        self._memory = memory
        self._sums = LaneSums(function, memory, varying)
        self._fresh: set[Value] = set()  # the loads that would still give the same
        self._anchors: dict[Hashable, Source] = {}
        self._pointers: dict[Hashable, Value] = {}

    def forget(self) -> None:
        self._fresh, self._anchors, self._pointers = set(), {}, {}

    def notice(self, instr: Instr) -> None:
        """Of each instruction of a block, in order."""
        memory, targets = self._memory, self._memory.targets.get(instr)
        if instr.op == "load" and not is_ordered(instr):
            if targets and all(map(memory.is_shared, targets)) and not instr.check:
                self._fresh.add(instr)
        elif effects.writes(instr) and not instr.calls(effects.SIMD_BARRIER):
            is_elsewhere = targets and all(
                memory.is_buffer(target) or memory.is_private(target) for target in targets
            )
            if instr.op != "store" or not is_elsewhere:
                self._fresh.clear()

    def source(self, value: Value) -> Source | None:
        """For 16 bits that are all or a part of what a load gave."""
        skipped = 0
        if value.type.bits != I16.bits:
            return None
        while isinstance(value, Instr) and value.op != "load":
            last = value.args[-1] if value.args else None
            if value.op == "lshr" and isinstance(last, Const) and not last.bits % I16.bits:
                skipped += last.bits // 8
            elif value.op == "extractelement" and isinstance(last, Const):
                skipped += last.bits * value.type.size
            elif value.op not in ("bitcast", "trunc"):
                return None
            if value.op == "lshr" and skipped + I16.size > value.type.size:
                return None
            value = value.args[0]
        if not isinstance(value, Instr) or value not in self._fresh:
            return None
        address = self._sums.of(value.args[0])
        if not address or address.bits < _ADDRESS_BITS or 1 << address.zeros < VECTOR_BYTES:
            return None
        return Source(value.args[0], address, skipped)

    def fragments(self, builder: Builder, wanted: list[_Numbers]) -> list[Value | None]:
        found = [_in_memory(numbers) for numbers in wanted]
        results: list[Value | None] = []
        while len(results) < len(found):
            groups = (found[len(results) :][:count] for count in (4, 2, 1))
            loaded = (self._load(builder, group) for group in groups)
            results += next(filter(None, loaded), [None])
        return results

    def _load(self, builder: Builder, group: list[_Rows | None]) -> list[Value] | None:
        known = [rows for rows in group if rows]
        if len(known) != len(group) or len(known) == 3 or len({r.kind for r in known}) != 1:
            return None
        # Each lane of the warp names a row, by its distance from an address that the lane has.
        starts = [start for rows in known for start in rows.starts]
        anchor = self._anchors.setdefault(known[0].source.address.terms, known[0].source)
        bits = min(anchor.address.bits, *(rows.bits for rows in known))
        distances = [
            to_signed(starts[FOR_TENSOR_CORES.in_warp(lane) % len(starts)] - offset, bits)
            for lane, offset in enumerate(anchor.address.offsets)
        ]
        key = anchor.pointer, tuple(distance - distances[0] for distance in distances)
        if key not in self._pointers:
            distance = products.by_lane(builder, key[1])
            if distance is None:
                return None
            wide = builder.resize(distance, types.I64, signed=True)
            self._pointers[key] = builder.gep(anchor.pointer, wide)
        pointer, count = builder.gep(self._pointers[key], distances[0]), len(known)
        name = f"{LOAD_MATRICES}x{count}{'.trans' * known[0].is_transposed}"
        if count == 1:
            return [builder.call(name, I32, pointer)]
        loaded = builder.call(name, types.struct((I32,) * count, False), pointer)
        return [builder.member(loaded, number) for number in range(count)]


def _in_memory(numbers: _Numbers) -> _Rows | None:
    first = numbers[0][0][0]
    offsets = [
        [
            source.address.offsets[lane] + source.skipped
            for source, lane in line
            if source and first and source.address.terms == first.address.terms
        ]
        for line in numbers
    ]
    if not first or any(len(line) < _SIDE for line in offsets):
        return None
    for is_transposed, rows in enumerate((offsets, list(map(list, zip(*offsets, strict=True))))):
        if all(
            not row[0] % VECTOR_BYTES and row == list(range(row[0], row[0] + VECTOR_BYTES, 2))
            for row in rows
        ):
            kind = first.address.terms, is_transposed
            bits = min(source.address.bits for line in numbers for source, _ in line if source)
            return _Rows(kind, first, [row[0] for row in rows], bool(is_transposed), bits)
    return None
