"""Groups a loop's loads by the stretch of memory that they read in one iteration.

    block[i].scale, block[i].bytes[4 * (lane % 2) + 0...3], with i = lane / 2 + k

All lanes' loads lie at constant offsets from one scalar address, so that is one area, with one
bounds check. A table that is read at an index with few bits is an area too.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from ...ir.types import I8, I16, I32, I64
from ...ir.values import Const, Instr, Value
from ..abi import LANES
from ..addresses.bundles import is_exact, one_index_counts
from ..addresses.patterns import Patterns
from ..addresses.sums import AddressSum, address_sum
from ..lanes import address_of
from .bits import possible_bits, surely_holds

_MAX_GAP = 64
_MAX_BYTES, _MAX_TABLE_BYTES = 8192, 32768
LANE_BITS = range(LANES.bit_length() - 1)


class Member(NamedTuple):
    load: Instr
    offset: int  # of lane 0
    lanes: tuple[int, ...]  # how far each lane is from lane 0
    indices: tuple[tuple[Value, int], ...] = ()  # in a table, these times their scales are added

    @property
    def end(self) -> int:
        reach = sum(possible_bits(index) * scale for index, scale in self.indices)
        return self.offset + max(self.lanes) + reach + self.load.type.size


class Area:
    def __init__(self, base: Value, members: list[Member]) -> None:
        """The members' offsets count from `base`, and afterwards from the lowest byte."""
        self.base, self.low = base, min(m.offset + min(m.lanes) for m in members)
        self.members = [m._replace(offset=m.offset - self.low) for m in members]
        self.size = max(member.end for member in self.members)
        self.is_table = bool(members[0].indices)

    @property
    def lane_ends(self) -> list[int]:
        return [
            max(m.offset + m.lanes[lane] + m.load.type.size for m in self.members)
            for lane in range(LANES)
        ]

    @property
    def used_bytes(self) -> int:
        cells = {(m.offset + lane, m.load.type.size) for m in self.members for lane in m.lanes}
        return sum(size for _, size in cells)


def find_areas(loads: Iterable[Instr], patterns: Patterns) -> tuple[list[Area], list[Value]] | None:
    """The areas, and the scalar checks under which they are right. None if a load fits in none."""
    alike: dict[Hashable, list[tuple[AddressSum, Instr]]] = {}
    for load in loads:
        address = address_sum(load.args[0])
        alike.setdefault(address.key, []).append((address, load))
    found = _Found(patterns)
    if not all(found.add(sorted(run, key=lambda m: m[0].offset)) for run in alike.values()):
        return None
    areas = [area for base, members in found.near.values() for area in _cut(base, members)]
    if any(area.size > (_MAX_TABLE_BYTES if area.is_table else _MAX_BYTES) for area in areas):
        return None
    return areas, [check for check in dict.fromkeys(found.checks) if not surely_holds(check)]


class _Found:
    def __init__(self, patterns: Patterns) -> None:
        self._patterns, self._builder = patterns, patterns.builder
        self.near: dict[Hashable, tuple[Value, list[Member]]] = {}
        self.checks: list[Value] = []

    def add(self, run: list[tuple[AddressSum, Instr]]) -> bool:
        """These loads differ only in their constants, which rise."""
        (start, first), (end, last) = run[0], run[-1]
        pattern = self._patterns.of(first.args[0])
        if not pattern:
            return all(self._add_lookup(load) for _, load in run)
        lanes = tuple(offset - pattern.offsets[0] for offset in pattern.offsets)
        if len(pattern.bases) > 1 or not _repeats(lanes):
            return False
        self.checks += pattern.checks
        if not is_exact(run):
            other = self._patterns.of(last.args[0])
            if not other or not one_index_counts(run):
                return False
            self.checks += other.checks
            self.checks.append(self._patterns.are_apart(pattern, other, end.offset - start.offset))
        base = address_sum(pattern.bases[0])
        key = (base.key, tuple(index.unsafe for index in base.indices))
        origin = self._builder.gep(pattern.bases[0], -base.offset)
        shift = base.offset + pattern.offsets[0] - start.offset
        members = self.near.setdefault(key, (origin, []))[1]
        members += [Member(load, address.offset + shift, lanes) for address, load in run]
        return True

    def _add_lookup(self, load: Instr) -> bool:
        base, steps = address_of(load.args[0])
        varying = self._patterns.lanes.varying
        if base in varying:
            return False
        fixed = [(i, scale) for i, scale in steps if i not in varying and not isinstance(i, Const)]
        offset = sum(index.signed * scale for index, scale in steps if isinstance(index, Const))
        indices = tuple((_narrowest(index), scale) for index, scale in steps if index in varying)
        if any(scale <= 0 or index.type not in (I8, I16, I32, I64) for index, scale in indices):
            return False
        key = ("table", base, *fixed)
        for index, scale in fixed:
            base = self._builder.gep(base, index, scale)
        self.near.setdefault(key, (base, []))[1].append(Member(load, offset, (0,), indices))
        return True


def _narrowest(index: Value) -> Value:
    return index.args[0] if isinstance(index, Instr) and index.op == "zext" else index


def _repeats(lanes: tuple[int, ...]) -> bool:
    """Whether each bit of a lane's number adds its own distance, from the second four lanes on.

    One piece of code then serves all parts of the SIMD group.
    """
    return all(
        offset == lanes[lane % 4] + sum(lanes[1 << bit] for bit in LANE_BITS[2:] if lane >> bit & 1)
        for lane, offset in enumerate(lanes)
    )


def _cut(base: Value, members: list[Member]) -> list[Area]:
    groups: list[list[Member]] = []
    end = 0
    for member in sorted(members, key=lambda member: member.offset + min(member.lanes)):
        if not groups or member.offset + min(member.lanes) > end + _MAX_GAP:
            groups.append([])
            end = member.end
        groups[-1].append(member)
        end = max(end, member.end)
    return [Area(base, group) for group in groups]
