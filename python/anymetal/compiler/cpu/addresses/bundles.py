"""Finds accesses of one thread that lie side by side, such as the components of a float4.

One at a time, each would be a gather, or a load of which most is thrown away. Together they are one
read per lane, or one run of vector loads, and a transposition.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable
from typing import NamedTuple

from ...ir import effects
from ...ir.effects import moved_type
from ...ir.types import PRIVATE_OR_ANY
from ...ir.values import Block, Instr, Value
from .spaces import OWNED, PRIVATE
from .sums import AddressSum, address_sum

MAX_BYTES = 32
_MAX_GAP = 4
_Member = tuple[AddressSum, Instr]


class Bundle(NamedTuple):
    """Loads happen at the place of the earliest member, stores at that of the latest."""

    members: list[tuple[int, Instr]]  # with their offsets from the first, in the order of those
    in_program_order: list[Instr]
    exact: bool  # if not, the members are side by side unless a narrow index wraps between them
    period: int  # the addresses of any two lanes differ by a multiple of this

    @property
    def place(self) -> Instr:
        return self.in_program_order[0 if self.members[0][1].op == "load" else -1]

    @property
    def size(self) -> int:
        offset, last = self.members[-1]
        return offset + moved_type(last).size


def find_bundles(block: Block, varying: set[Value]) -> dict[Instr, Bundle]:
    """Also moves the addresses of bundled loads up to the bundle's place."""
    order = {instr: i for i, instr in enumerate(block.instrs)}
    open_groups: dict[Hashable, list[_Member]] = {}
    groups = []
    for instr in block.instrs:
        if instr.op != "load" and not effects.writes(instr):
            continue
        plain = effects.is_plain_access(instr)
        wanted = plain and instr.args[0] in varying and instr.space != PRIVATE
        address = address_sum(instr.args[0]) if wanted else None
        own_key = (instr.op, address.key) if address else None
        for key, group in list(open_groups.items()):
            if key != own_key and may_conflict(instr, group[0][1]):
                del open_groups[key]
        if address:
            if own_key not in open_groups:
                groups.append(open_groups.setdefault(own_key, []))
            open_groups[own_key].append((address, instr))

    bundles = [
        bundle for group in groups if len(group) > 1 for bundle in _cut(group, order, varying)
    ]
    for bundle in bundles:
        _share_check(bundle.in_program_order)
    if loads := {bundle.place: bundle for bundle in bundles if bundle.place.op == "load"}:
        _hoist(block, loads, order)
    return {member: bundle for bundle in bundles for _, member in bundle.members}


def _share_check(members: list[Instr]) -> None:
    """Those that are known to be inside go along with the others. A block may name their array
    twice, and the second name does not exist yet where the first member is."""
    if first := next((member.check for member in members if member.check), None):
        for member in members:
            member.check = (member.check or first)._replace(origin=first.origin)


def may_conflict(instr: Instr, access: Instr) -> bool:
    if access.op == "load" and not effects.writes(instr):
        return False
    if PRIVATE_OR_ANY in (instr.space, access.space) or instr.space == access.space:
        return True
    return instr.space not in OWNED and access.space not in OWNED


def _cut(group: list[_Member], order: dict[Instr, int], varying: set[Value]) -> list[Bundle]:
    """Runs of members that do not overlap. Loads may skip a little, stores nothing."""
    is_load = group[0][1].op == "load"
    runs: list[list[_Member]] = []
    start = end = 0
    for address, instr in sorted(group, key=lambda member: member[0].offset):
        size, gap = moved_type(instr).size, address.offset - end
        if runs and gap < 0 and not is_load:
            return []
        end = address.offset + size
        fits = end - start <= MAX_BYTES and (address.offset - start) % size == 0
        if not (runs and fits and 0 <= gap <= _MAX_GAP * is_load):
            runs.append([])
            start = address.offset
        runs[-1].append((address, instr))
    period = _period(*runs[0][0], varying)
    if not is_load and period < end - runs[0][0][0].offset:
        # Lanes may store to each other's places, so one run must not overtake another.
        spans = sorted(sorted(order[instr] for _, instr in run) for run in runs)
        if any(earlier[-1] > later[0] for earlier, later in itertools.pairwise(spans)):
            return []
    return [
        Bundle(
            [(address.offset - run[0][0].offset, instr) for address, instr in run],
            sorted((instr for _, instr in run), key=order.__getitem__),
            is_exact(run),
            period,
        )
        for run in runs
        if len(run) > 1 and (is_exact(run) or one_index_counts(run))
    ]


def _period(address: AddressSum, access: Instr, varying: set[Value]) -> int:
    if address.root in varying:
        return access.number
    return max(access.number, math.gcd(*(f for term, f in address.factors if term in varying)))


def is_exact(run: list[_Member]) -> bool:
    return len({tuple(index.unsafe for index in address.indices) for address, _ in run}) == 1


def one_index_counts(run: list[_Member]) -> bool:
    """If so, all members are side by side when the first and the last are the right way apart."""
    rows = [(a.wide.constant, *(index.sum.constant for index in a.indices)) for a, _ in run]
    return sum(len(set(column)) > 1 for column in zip(*rows, strict=True)) == 1


def _hoist(block: Block, loads: dict[Instr, Bundle], order: dict[Instr, int]) -> None:
    """Before each of these places, compute the addresses of all its members."""
    later, placed = set(block.instrs), []

    def place(instr: Instr) -> None:
        if instr not in later:
            return
        needed: set[Instr] = set()
        work = [member.args[0] for _, member in loads[instr].members] if instr in loads else []
        while work:
            value = work.pop()
            if isinstance(value, Instr) and value in later and value not in needed:
                needed.add(value)
                work += value.args
        for operand in sorted(needed, key=order.__getitem__):
            place(operand)
        later.remove(instr)
        placed.append(instr)

    for instr in block.instrs:
        place(instr)
    block.instrs = placed
