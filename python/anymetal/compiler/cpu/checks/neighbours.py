"""Finds checked accesses at constant distances from each other, so that one test serves them all.

    tile[0][x] + tile[1][x] + ... + tile[15][x]   ->   is tile[0][x] to tile[15][x] inside?

Neighbours are in one block, so a thread that makes one of them makes all.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from ...ir import effects
from ...ir.effects import moved_type
from ...ir.values import Block, Instr
from ..addresses.bundles import Bundle, may_conflict
from ..addresses.sums import address_sum

_MAX_BYTES = 16384


class Neighbours:
    """All are loads or all are stores, and they have one origin."""

    def __init__(self, members: Iterable[tuple[int, Instr]], block: Block | None = None) -> None:
        given = list(members)
        lowest = min(offset for offset, _ in given)
        self.offsets = {member: offset - lowest for offset, member in given}
        self.size = max(at + moved_type(member).size for member, at in self.offsets.items())
        self.first = given[0][1]
        self.are_fatal = all(member.check and member.check.fatal for member in self.offsets)
        self.block = block


def find_neighbours(block: Block, bundles: dict[Instr, Bundle]) -> dict[Instr, Neighbours]:
    """The members of a bundle stay together."""
    groups: list[dict[Instr, int]] = []
    open_groups: dict[Hashable, dict[Instr, int]] = {}
    taken: set[Instr] = set()
    for instr in block.instrs:
        if effects.writes(instr):
            open_groups = {
                key: group for key, group in open_groups.items() if not _ends(instr, group)
            }
        bundle = bundles.get(instr)
        if not instr.check or not effects.is_plain_access(instr) or instr in taken:
            continue
        if bundle and not bundle.exact:
            continue
        members = [member for _, member in bundle.members] if bundle else [instr]
        taken.update(members)
        address = address_sum(members[0].args[0])
        distances = [offset for offset, _ in bundle.members] if bundle else [0]
        added = {m: address.offset + d for m, d in zip(members, distances, strict=True)}
        wraps = tuple(index.unsafe for index in address.indices)
        key = (instr.op, instr.check.origin, address.key, wraps)
        offsets = [*open_groups.get(key, {}).values(), *added.values()]
        if key not in open_groups or max(offsets) - min(offsets) > _MAX_BYTES:
            groups.append({})
            open_groups[key] = groups[-1]
        open_groups[key] |= added
    found = [Neighbours(((at, m) for m, at in g.items()), block) for g in groups if len(g) > 1]
    return {member: neighbours for neighbours in found for member in neighbours.offsets}


def _ends(write: Instr, group: dict[Instr, int]) -> bool:
    """Loads may be served from a copy, which a write would make stale."""
    member = next(iter(group))
    return write.op != "store" or (member.op == "load" and may_conflict(write, member))
