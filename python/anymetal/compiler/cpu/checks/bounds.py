"""Keeps each access that has a `check` inside its region. compiler/bounds has chosen those.

The usual path gets one scalar test for a whole window and all its neighbours, or one vector test
for a gather. If that fails, the host goes through the scalars one by one: see exchange.py.

    fatal      if (!inside(p)) stop(p);                  load p
    any other  q = inside(p) ? p : stage(p, staging);    load q

To stage is to copy what is inside, and put zeros for the rest. So the load and its shuffles are
written once, and LLVM sees much the same code as without checks.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...ir import effects
from ...ir.builder import Builder
from ...ir.types import CONSTANT, I8, I32, I64, VOID
from ...ir.values import FALSE, TRUE, Block, Const, Instr, Value
from .. import abi
from ..abi import LANES
from ..addresses.bundles import Bundle
from ..addresses.patterns import Pattern
from ..addresses.windows import Windows
from ..frame.driver import Driver
from ..lanes import FULL, Lanes, address_of
from .exchange import Action, Exchange
from .neighbours import Neighbours, find_neighbours
from .regions import BUFFER, Regions

_pack_lane = functools.lru_cache(maxsize=4096)(abi.LANE.pack)
_ONE_LANE = abi.LANE.pack()
_BRIEF_STAGING = 4096  # at the start of the staging memory, for what is loaded at once
_ONE_PIECE = 4096  # bytes of staging memory that are worth spending on one pointer
_SMALLEST_PAGE = 4096
Members = Sequence[tuple[int, Instr]]  # with their offsets from the first


class Guarded(NamedTuple):
    plan: Windows
    checks: Sequence[Value]  # the windows may be used only where all of these hold
    is_in_place: bool = True  # they are never a copy


class Bounds:
    def __init__(self, regions: Regions, driver: Driver, lanes: Lanes) -> None:
        self.regions, self.driver, self._lanes = regions, driver, lanes
        self._builder = lanes.builder
        self.exchange = Exchange(driver, lanes)
        self._neighbours: dict[Instr, Neighbours] = {}
        self._staged: dict[Block | None, int] = {}  # the bytes that a block's neighbours have taken

    def find_neighbours(self, block: Block, bundles: dict[Instr, Bundle]) -> None:
        self._neighbours |= find_neighbours(block, bundles)

    def _group(self, members: Members) -> Neighbours:
        group = self._neighbours.get(members[0][1])
        return group if group and members[-1][1] in group.offsets else Neighbours(members)

    def _reserve(self, group: Neighbours, size: int) -> int | None:
        """A place in the staging memory, which lasts to the end of the group's block."""
        if group.block is None:
            return 0
        start = self._staged.get(group.block, _BRIEF_STAGING)
        if start + size > abi.STAGING_BYTES:
            return None
        self._staged[group.block] = start + size + -size % I64.size
        return start

    def _unless(self, usual: Value, rare: Callable[[], object]) -> None:
        def side() -> list[Value]:
            rare()
            return []

        self._lanes.either(usual, list, side)

    def _stop(self, group: Neighbours, starts: list[Value], lanes: bytes, active: Value) -> None:
        region = self.regions.of(group.first)
        starts = [self.regions.rebuild(self._builder, region, start) for start in starts]
        self.exchange.visit_windows(Action.STOP, group, region, starts, lanes, active)
        self._builder.emit("unreachable", VOID)
        self._builder.start(Block())

    # One address

    def scalar(self, access: Instr, address: Value) -> Value:
        """Where to make an access of one thread, or one that all lanes share."""
        if not access.check:
            return address
        group = self._group([(0, access)])
        if group.block and (group.are_fatal or access.op == "load"):
            start = self._lanes.remember(
                ("start", group),
                lambda: self._guard_scalars(group, self._start_of(group, access, address)),
            )
            if start:
                return self._builder.gep(start, group.offsets[access])
        return self._guard_scalars(Neighbours([(0, access)]), address) or address

    def _start_of(self, group: Neighbours, access: Instr, address: Value) -> Value:
        return self._builder.gep(address, -group.offsets[access])

    def _guard_scalars(self, group: Neighbours, start: Value) -> Value | None:
        region = self.regions.of(group.first)
        place = 0 if group.are_fatal else self._reserve(group, group.size)
        if place is None:
            return None

        active = Const(I32, 1)

        def stage() -> list[Value]:
            staging = self.exchange.staging(place)
            self.exchange.visit_windows(
                Action.STAGE, group, region, [start], _ONE_LANE, active, staging
            )
            return [staging]

        inside = self.regions.holds(self._builder, region, start, group.size)
        if not group.are_fatal:
            return self._lanes.either(inside, lambda: [start], stage)[0]
        self._unless(inside, lambda: self._stop(group, [start], _ONE_LANE, active))
        return start

    def argument(self, load: Instr, address: Value) -> Value | None:
        """What a load from a fixed place of a constant buffer gives. It is made once for the run.

        Behind a test, neither the load nor what depends on it could leave the driver's loops.
        Where the host turns the checks off, it keeps the limit of a buffer that has an unreadable
        byte within a page of its start. So no load that is made early lies further off.
        """
        if not (load.check and load.check.fatal) or load.space != CONSTANT or effects.writes(load):
            return None
        regions, once, region = self.regions, self.driver.once, self.regions.of(load)
        place = address_of(address)
        root, offset = place.root, place.fixed_offset
        is_buffer = region.kind == BUFFER and root is self.driver.buffer(region.place)
        if not is_buffer or offset is None or not 0 <= offset <= _SMALLEST_PAGE - load.type.size:
            return None
        address, group = once.gep(root, offset), self._group([(0, load)])
        group = group if group.are_fatal else Neighbours([(0, load)])

        def verify() -> None:
            start = once.gep(address, -group.offsets[load])
            inside = regions.holds(once, region, start, group.size)
            self._unless(inside, lambda: self._stop(group, [start], _ONE_LANE, Const(I32, 1)))

        self._lanes.remember(("verified", group), verify)
        inside = regions.holds(once, region, address, load.type.size)
        return once.load(load.type, once.select(inside, address, self.exchange.zeros))

    # Windows

    def windows(
        self,
        members: Members,
        pattern: Pattern,
        plan: Windows,
        checks: Sequence[Value],
        mask: Value,
    ) -> Guarded:
        """A partial mask must keep the lanes that are off from touching device memory."""
        first = members[0][1]
        if not first.check:
            return Guarded(plan, checks)

        def guard(group: Neighbours) -> Guarded | None:
            return self._guard_windows(group, group.offsets[first], pattern, plan, checks, mask)

        group = self._group(members)
        key = ("windows", group, plan.unit, plan.run)
        guarded = self._lanes.remember(key, lambda: guard(group))
        if not guarded:
            group = Neighbours(members)
            guarded = guard(group)
        assert guarded
        starts = [self._builder.gep(start, group.offsets[first]) for start in guarded.plan.starts]
        return guarded._replace(plan=guarded.plan._replace(starts=starts, verbatim=plan.verbatim))

    def _guard_windows(
        self,
        group: Neighbours,
        offset: int,
        pattern: Pattern,
        plan: Windows,
        checks: Sequence[Value],
        mask: Value,
    ) -> Guarded | None:
        """`plan` is for the member at `offset`, and the result for one at the group's start."""
        lanes, builder, region = self._lanes, self._builder, self.regions.of(group.first)
        plan = plan._replace(starts=[builder.gep(start, -offset) for start in plan.starts])
        others = list(checks)
        inside = self._windows_are_inside(group, offset, pattern, plan, mask, others)
        # Where a pattern may fail there is a slow route anyway, which a large kernel uses for both.
        if (group.first.op == "store" and not group.are_fatal) or (checks and lanes.is_large):
            return Guarded(plan, [*others, inside])
        layout = _staged_layout(pattern, plan, group.size)
        table, places, anchors = (
            layout.table,
            layout.places,
            [plan.starts[n] for n in layout.anchors],
        )
        place = 0 if group.are_fatal else self._reserve(group, places[-1])
        if place is None:
            return None

        def visit() -> None:
            where = anchors, table, lanes.bits(mask)
            if not group.are_fatal:
                staging = self.exchange.staging(place)
                self.exchange.visit_windows(Action.STAGE, group, region, *where, staging)
            elif mask is FULL:
                self._stop(group, *where)
            else:
                self.exchange.visit_windows(Action.VERIFY, group, region, *where)

        def outside() -> list[Value]:
            holds = lanes.every([check for check in checks if check not in others])
            self._unless(builder.invert(holds), visit)  # if not, the windows mean nothing
            if group.are_fatal:
                return [FALSE if mask is FULL else holds, *anchors]
            return [holds, *(self.exchange.staging(place + at) for at in places[:-1])]

        holds, *chosen = lanes.either(
            lanes.every(others),
            lambda: lanes.either(inside, lambda: [TRUE, *anchors], outside),
            lambda: [FALSE, *anchors],
        )
        starts = [builder.gep(chosen[anchor], distance) for anchor, distance in layout.windows]
        return Guarded(plan._replace(starts=starts), [holds] if checks else [], group.are_fatal)

    def _windows_are_inside(
        self,
        group: Neighbours,
        offset: int,
        pattern: Pattern,
        plan: Windows,
        mask: Value,
        checks: list[Value],
    ) -> Value:
        """True only if every active lane is inside. With a full mask, it is true if they are.

        It takes those of the pattern's `checks` that it covers out of that list.
        """
        lanes, builder, region = self._lanes, self._builder, self.regions.of(group.first)
        step = plan.firsts[1]
        if mask is not FULL and len(plan.starts) == 1 and plan.firsts == _multiples(step):
            # Lanes that are off often lie beyond a short array, so the active ones set the limits.
            spans = [
                (builder.gep(plan.starts[0], lane, step * plan.unit.size), group.size)
                for lane in (lanes.first_lane(mask), lanes.last_lane(mask))
            ]
        else:
            spans = [
                (builder.gep(base, low - offset), high - low + group.size)
                for base, (low, high) in zip(pattern.bases, pattern.ranges(), strict=True)
            ]
        return lanes.every([self.regions.holds(builder, region, *span, checks) for span in spans])

    # Any addresses

    def lanes_are_inside(self, members: Members, mask: Value) -> Value:
        """A scalar that is true only if every active lane is inside, and usually is if they are."""
        lanes, builder, first = self._lanes, self._builder, members[0][1]
        if not first.check:
            return TRUE
        group, region = self._group(members), self.regions.of(first)

        def test() -> Value:
            base, indices = lanes.indexed(first.args[0])
            if indices and not indices.scale & indices.scale - 1:
                start = self._start_of(group, first, base)
                low, count = self.regions.index_limits(builder, region, start, indices, group.size)
                places = builder.binary("sub", indices.vector, lanes.splat(low))
                if mask is FULL and not lanes.target.mask_registers:
                    return _are_all_below(builder, places, count)
                inside = builder.compare("ult", places, lanes.splat(count))
            else:
                starts = self._start_of(group, first, lanes.vector(first.args[0]))
                inside = self.regions.holds(builder, region, starts, group.size)
            return builder.invert(lanes.any(builder.binary("and", mask, builder.invert(inside))))

        return lanes.remember(("inside", group), test)

    def sweep_is_inside(self, access: Instr, ends: Callable[[], tuple[Value, Value]]) -> Value:
        """For each lane, whether an access is inside at both of two addresses, and so between."""
        group, region = self._group([(0, access)]), self.regions.of(access)

        def test() -> Value:
            starts = (self._start_of(group, access, end) for end in ends())
            first, last = (self.regions.holds(self._builder, region, s, group.size) for s in starts)
            return self._builder.binary("and", first, last)

        return self._lanes.remember(("sweep", group), test)

    def move(self, members: Members, mask: Value, data: Value) -> None:
        """Have the host make these accesses. In `data`, each lane's bytes follow the last one's."""
        first = members[0][1]
        where = self._lanes.indexed(first.args[0])
        region, active = self.regions.of(first), self._lanes.bits(mask)
        self.exchange.move(Neighbours(members), region, *where, active, data)


def _are_all_below(builder: Builder, vector: Value, limit: Value) -> Value:
    """Taking the greatest first saves the packing of comparisons that have no mask registers."""
    while (half := vector.type.count // 2) >= I8.bits:
        halves = (builder.shuffle(vector, range(start, start + half)) for start in (0, half))
        vector = builder.intrinsic("umax", *halves)
    below = builder.compare("ult", vector, builder.splat(limit, I8.bits))
    return builder.compare("eq", builder.emit("bitcast", I8, below), -1)


def _multiples(step: int) -> list[int]:
    return [lane * step for lane in range(LANES)]


class _Layout(NamedTuple):
    """Windows at fixed distances may be staged in one piece, and then need only one pointer."""

    anchors: list[int]  # the first window of each piece
    windows: list[tuple[int, int]]  # each one's piece, and its offset there
    places: list[int]  # where the pieces start in the staging memory, and then end
    table: bytes  # the abi::Lanes


def _staged_layout(pattern: Pattern, plan: Windows, size: int) -> _Layout:
    """For lanes of `size` bytes."""
    apart = [(length - plan.run) * plan.unit.size + size for length in plan.lengths]
    ranges, in_windows = pattern.ranges(), plan.lane_offsets
    sizes = [high - low + size for low, high in ranges]
    windows = [(number, 0) for number in range(len(apart))]
    if sum(sizes) > min(max(sum(apart), _ONE_PIECE), abi.STAGING_BYTES):
        sizes = apart
    else:
        for class_, at, (window, offset) in zip(
            pattern.classes, pattern.offsets, in_windows, strict=True
        ):
            windows[window] = class_, at - offset - ranges[class_][0]
    places = [0, *itertools.accumulate(sizes)]
    table = []
    for window, offset in in_windows:
        piece, start = windows[window]
        staged_at = (places[piece] + start + offset) % abi.STAGING_BYTES  # or they are never staged
        table.append(_pack_lane(window=piece, offset=start + offset, stagedAt=staged_at))
    anchors = [windows.index((piece, 0)) for piece in range(len(sizes))]
    return _Layout(anchors, windows, places, b"".join(table))
