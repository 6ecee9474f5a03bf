"""Chooses the loops that get a quick version, and works out all that does not need the new code.

Such a loop is one block that writes nothing, so its lanes cannot observe each other. It pays if
lanes read several values each, or share some: the usual code moves those for 32 lanes at once, in
more registers than there are, and for a partial mask lane by lane.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ...ir import effects, entry
from ...ir.builder import Builder
from ...ir.cfg import Graph, Loop
from ...ir.origins import Origin
from ...ir.types import CONSTANT, DEVICE, VOID
from ...ir.values import DIVISIONS, Argument, Block, Const, Function, Global, Instr, Value
from .. import abi
from ..access_kinds import hardly_fails
from ..addresses.patterns import Patterns
from ..addresses.spaces import OWNED
from ..checks.regions import Region, Regions
from ..lanes import Lanes, address_of
from ..targets import Target
from .areas import Area, find_areas
from .permutes import WORD
from .slopes import Lookahead, axes_of

_LEAST_WORK, _MOST_WORK = 16, 2500  # instructions, for which a second version pays
# With less work for a lane, the loop over parts of four would cost as much as the work.
_MUCH_WORK, _LANES_FOR_LITTLE = 100, 8
_MOST_KEPT = 48  # values of a lane


class Place(NamedTuple):
    start: Value
    region: Region | None  # None if all of the area can always be read
    ahead: Value | None  # how far to prefetch
    recurs: bool  # other threadgroups read the same


class Kept(NamedTuple):
    """What follows from one area alone, and so is the same in the next threadgroup."""

    area: Area
    work: list[Instr]
    results: list[Instr]


class Plan(NamedTuple):
    width: int  # the lanes of a part
    drafts: set[Value]  # scalar code for `checks` and `places`, which is in no block yet
    checks: list[Value]
    places: dict[Area, Place]
    uniform: list[Instr]
    condition: list[Instr]  # the loop's, which is computed for all lanes at once
    work: list[Instr]  # for each part
    inputs: list[Value]  # what `work` needs of the lanes' values from before the iteration
    results: dict[Instr, Value]  # the new value of each phi and leave that varies
    kept: Kept | None
    hardly_fails: bool  # only at an array's end, or where an index wraps


class Surroundings(NamedTuple):
    graph: Graph
    varying: set[Value]
    target: Target
    regions: Regions
    roots: Mapping[Value, Origin]
    variables: Mapping[str, Global]
    group: list[Value]  # the threadgroup's position


def plan_loop(loop: Loop, around: Surroundings) -> Plan | None:
    block, varying = loop.header, around.varying
    if len(loop.blocks) > 1 or len(loop.exits) != 1 or block.terminator.op != "br":
        return None
    body = [instr for instr in block.instrs[:-1] if instr.op not in ("phi", "leave")]
    if not _LEAST_WORK <= len(body) <= _MOST_WORK or not all(_only_reads(instr) for instr in body):
        return None
    loads = [instr for instr in body if instr.op == "load" and instr in varying]
    drafts = Builder(Function("", VOID, []))
    patterns = Patterns(Lanes(drafts, around.target, varying))
    areas, checks = find_areas(loads, patterns) or ([], [])
    if all(map(_is_plain, areas)):
        return None
    results = {
        instr: instr.incoming(block) if instr.op == "phi" else instr.args[0]
        for instr in (*block.phis, *own_leaves(block))
        if instr in varying
    }
    operands = {instr: instr.args for instr in body if instr in varying}
    operands |= {m.load: [index for index, _ in m.indices] for a in areas for m in a.members}
    work, inputs = _slice(results.values(), operands, varying)
    condition, needed = _slice(block.terminator.args, operands, varying)
    if any(value in results for value in needed) or any(i.op == "load" for i in condition):
        return None
    if len(work) < _LEAST_WORK or not all(
        map(_suits_parts, [*work, *inputs, *results, *condition])
    ):
        return None
    if not (places := _find_places(loop, areas, drafts, around)):
        return None
    kept = None
    if not all(place.recurs for place in places.values()) and _comes_first(loop, around.graph):
        kept = _choose_kept(places, work, operands, results.values())
    uniform = [instr for instr in body if instr not in varying]
    is_sure = all(map(hardly_fails, checks)) and not any(
        area.is_table and place.region for area, place in places.items()
    )
    drafted = set[Value](drafts.block.instrs)
    width = max(around.target.vector_bytes // WORD, _LANES_FOR_LITTLE * (len(work) < _MUCH_WORK))
    return Plan(
        width, drafted, checks, places, uniform, condition, work, inputs, results, kept, is_sure
    )


def own_leaves(block: Block) -> list[Instr]:
    return [instr for instr in block.instrs if instr.op == "leave" and instr.blocks[0] is block]


def _only_reads(instr: Instr) -> bool:
    if instr.op == "load":
        return not effects.writes(instr) and instr.type.bits == 8 * instr.type.size
    return effects.is_pure(instr) and not instr.calls(effects.LANE)


def _is_plain(area: Area) -> bool:
    """Whether each load is one vector as it lies in memory."""
    return all(
        member.lanes == tuple(range(0, abi.LANES * member.load.type.size, member.load.type.size))
        for member in area.members
    )


def _suits_parts(value: Value) -> bool:
    if isinstance(value, Instr) and value.op in DIVISIONS and not isinstance(value.args[1], Const):
        return False
    return value.type.kind != "pointer" and value.type.bits in (1, 8, 16, 32, 64)


def _slice(
    ends: Iterable[Value], operands: Mapping[Instr, list[Value]], varying: set[Value]
) -> tuple[list[Instr], list[Value]]:
    """The instructions that lead to these values, in order, and the other vectors that do."""
    work = list(dict.fromkeys(ends))
    seen = set(work)
    for value in work:  # it grows meanwhile
        for arg in operands.get(value, ()) if isinstance(value, Instr) else ():
            if arg not in seen:
                seen.add(arg)
                work.append(arg)
    inputs = [value for value in work if value in varying and value not in operands]
    return [instr for instr in operands if instr in seen], inputs


def _find_places(
    loop: Loop, areas: list[Area], drafts: Builder, around: Surroundings
) -> dict[Area, Place]:
    starts = {area: drafts.gep(area.base, area.low) for area in areas}
    axes = {
        area: axes_of(start, around.group[:2])
        for area, start in starts.items()
        if area.members[0].load.space in (DEVICE, CONSTANT) and not area.is_table
    }
    shared, lookahead, places = _shared_axes(axes), Lookahead(drafts, loop, around.group), {}
    for area, start in starts.items():
        region = _region(area, start, around)
        if not region and not _is_always_readable(area, start, around):
            return {}
        ahead = None
        if area in axes and 4 * area.used_bytes >= area.size:
            ahead = lookahead.distance(start, min(axes[area] - shared, default=None))
        places[area] = Place(start, region, ahead, area in axes and axes[area] <= shared)
    return places


def _shared_axes(axes: dict[Area, frozenset[int]]) -> frozenset[int]:
    """Those that the vector depends on, in a product of a matrix and a few vectors.

    Rows of the matrix may go along x or along y. A vector has the larger numbers.
    """
    vectors = [area for area in axes if any(others - axes[area] for others in axes.values())]
    largest = max(vectors, key=lambda area: (area.used_bytes, 0 not in axes[area]), default=None)
    return axes[largest] if largest else frozenset()


def _region(area: Area, start: Value, around: Surroundings) -> Region | None:
    """Lanes that are off read too, so an area needs limits even if its loads have no checks."""
    origins = {member.load.check.origin for member in area.members if member.load.check}
    root = around.roots.get(address_of(start)[0])
    if not origins and isinstance(root, Argument) and entry.slot(root).role in entry.BUFFER_ROLES:
        origins = {root}
    origin, *others = origins or [0]
    return None if others or isinstance(origin, int) else around.regions.readable(origin)


def _is_always_readable(area: Area, start: Value, around: Surroundings) -> bool:
    if any(member.load.check for member in area.members):
        return False
    if area.members[0].load.space in OWNED:
        return area.size <= abi.PADDING
    address = address_of(start)
    name, offset = around.roots.get(address.root), address.fixed_offset
    if not isinstance(name, str) or name not in around.variables or offset is None:
        return False
    return 0 <= offset <= around.variables[name].held.size - area.size


def _comes_first(loop: Loop, graph: Graph) -> bool:
    """Whether no thread writes to a buffer, or may hear of such a write, before the loop.

    All threadgroups might then have run it before any wrote, and so may read the same.
    """
    work, seen = [loop.header], {loop.header}
    for block in work:  # it grows meanwhile
        for instr in block.instrs:
            polls = effects.is_atomic(instr) or "volatile" in instr.flags
            is_own = (instr.space in OWNED and not polls) or instr.calls(effects.BARRIER)
            if effects.writes(instr) and not is_own:
                return False
        work += (new := [source for source in graph.predecessors[block] if source not in seen])
        seen.update(new)
    return True


def _choose_kept(
    places: dict[Area, Place],
    work: list[Instr],
    operands: Mapping[Instr, list[Value]],
    ends: Iterable[Value],
) -> Kept | None:
    areas = [area for area, place in places.items() if place.recurs and not _is_plain(area)]
    if not areas:
        return None
    area = max(areas, key=lambda area: area.used_bytes)
    own: set[Value] = {member.load for member in area.members}
    for instr in work:
        if instr.op != "load" and all(arg in own or isinstance(arg, Const) for arg in instr.args):
            own.add(instr)
    used = {*ends, *(arg for instr in work if instr not in own for arg in operands[instr])}
    results = [instr for instr in work if instr in own and instr in used]
    if not 0 < len(results) <= _MOST_KEPT:
        return None
    return Kept(area, [instr for instr in work if instr in own], results)
