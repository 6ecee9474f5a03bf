"""Vectorises loads and stores: through windows where a pattern holds, else lane by lane."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from ...ir import edit, effects, types
from ...ir.effects import moved_type
from ...ir.types import CONSTANT, DEVICE, I32, I64, PTR, VOID, Type
from ...ir.values import TRUE, Function, Instr, Value, zero
from ..access_kinds import AccessKind, hardly_fails
from ..addresses import windows
from ..addresses.bundles import Bundle, find_bundles
from ..addresses.copies import Copy, find_copies
from ..addresses.patterns import Pattern, Patterns
from ..addresses.spaces import OWNED
from ..addresses.windows import Windows
from ..checks.bounds import Bounds, Guarded, Members
from ..lanes import FULL, Lanes, constants, wide
from . import far_lanes
from .lane_runs import load_runs
from .near_gathers import gather_near
from .nontemporal import NontemporalStores
from .shared_copies import Shape, copy_lanes

Route = Callable[[], list[Value]]
_Fallback = Callable[[bool], list[Value]]  # its argument says that it hardly ever runs
_FEW_WINDOWS = 4


def lane_addresses(lanes: Lanes, pointer: Value, first_buffer: int) -> Callable[[Value], Value]:
    """A function from a lane to its address. An index is widened only after it is read."""
    builder = lanes.builder
    base, steps = lanes.split_address(pointer)
    if len(steps) != 1 or base.type.kind == "vector":
        return lanes.by_lane(first_buffer, lanes.like(pointer, pointer))
    ((index, scale),) = steps
    signed = isinstance(index, Instr) and index.op == "sext"
    if (
        isinstance(index, Instr)
        and index.op in ("zext", "sext")
        and index.args[0].type.bits in (8, 16, 32)
    ):
        index = index.args[0]
    indices = lanes.by_lane(first_buffer, lanes.vector(index))
    return lambda lane: builder.gep(base, builder.resize(indices(lane), I64, signed), scale)


class Memory:
    def __init__(
        self, lanes: Lanes, patterns: Patterns, bounds: Bounds, function: Function
    ) -> None:
        self.lanes = lanes
        self.builder = lanes.builder
        self.patterns = patterns
        self.bounds = bounds
        self.bundles: dict[Instr, Bundle] = {}
        self._copies: dict[Instr, Copy] = {}
        users = functools.cache(lambda: edit.users(function))
        self._nontemporal = NontemporalStores(lanes, bounds.driver, function)
        for block in function.blocks:
            bundles = find_bundles(block, lanes.varying)
            self.bundles |= bundles
            self._copies |= find_copies(bundles, lanes.varying, users)
            bounds.find_neighbours(block, bundles)
        # What those loads got, which their stores need not transpose back.
        self._verbatim: dict[Instr, list[Value]] = {
            place: [] for copy in self._copies.values() for place in copy.sources.values()
        }
        self._done: set[Instr] = set()  # loads that came with their bundle

    def access(self, instr: Instr, mask: Value) -> None:
        """At least one lane is active."""
        lanes, bundle = self.lanes, self.bundles.get(instr)
        if instr.args[0] not in lanes.varying:
            self._uniform(instr, mask)
        elif instr in self._done:
            self._done.remove(instr)
        elif not bundle or (instr is bundle.place and not self._bundle(bundle, mask)):
            for member in bundle.in_program_order if bundle and instr.op == "store" else [instr]:
                self._single(member, mask)
        elif instr.op == "load" and instr is not bundle.place:
            self._single(instr, mask)

    def _uniform(self, instr: Instr, mask: Value) -> None:
        lanes, builder = self.lanes, self.builder
        lanes.kinds.note([instr], AccessKind.SCALAR)
        winner = lanes.last_lane(mask)  # of a store
        args = [lanes.in_lane(arg, winner) for arg in instr.args]
        if instr.op == "load" and (value := self.bounds.argument(instr, args[0])):
            lanes.values[instr] = value
            return
        args[0] = self.bounds.scalar(instr, args[0])
        result = lanes.values[instr] = builder.add(instr.copy(instr.type, args))
        if instr.space in OWNED:
            result.flags = ()
        if "atomic" not in result.flags:
            result.number = 1
        if instr.op == "load" and instr.space == CONSTANT and not instr.check:
            result.flags = ("invariant",)

    def _single(self, instr: Instr, mask: Value) -> None:
        if instr.space not in OWNED and not effects.is_plain_access(instr):
            self.builder.emit("fence", VOID).name = "compiler"  # another worker may be waiting
        result = self._single_route(instr, mask)
        if instr.op == "load":
            self.lanes.values[instr] = result[0]

    def _single_route(self, instr: Instr, mask: Value) -> list[Value]:
        lanes, pattern = self.lanes, self.patterns.of(instr.args[0])
        units = [lanes.vector(instr.args[1])] if instr.op == "store" else []
        unit = units[0].type.element if units else instr.type
        plan = pattern and windows.plan(self.builder, pattern, unit, 1)

        def scattered(hardly_ever: bool) -> list[Value]:
            return self._scattered(instr, mask, hardly_ever)

        if pattern and not plan and not units and mask is FULL and not lanes.is_large:
            lanes.kinds.note([instr], AccessKind.SCATTERED)
            is_sure = all(map(hardly_fails, pattern.checks))
            return lanes.either(
                far_lanes.can_load(lanes, self.bounds, instr, pattern),
                lambda: [far_lanes.load_each_lane(lanes, instr, pattern)],
                lambda: scattered(is_sure),
            )
        if not pattern or not plan or (units and not self._can_store(instr, plan)):
            return scattered(False)
        if lanes.is_large and mask is not FULL and len(plan.starts) > _FEW_WINDOWS:
            # Such as the ragged edge of a matrix: much code, for little gain.
            return self._scattered(instr, mask, lanes.runs_seldom, is_minor=True)
        guarded = self.bounds.windows([(0, instr)], pattern, plan, pattern.checks, mask)
        loaded = self._through_windows([instr], pattern, guarded, units, mask, scattered)
        whole = len(plan.starts) == 1 and plan.is_in_lane_order and mask is FULL
        is_plain = instr.space in (DEVICE, CONSTANT) and not instr.flags
        if loaded and whole and is_plain and guarded.is_in_place:
            lanes.in_memory[loaded[0]] = (lanes.every(guarded.checks), guarded.plan.starts[0])
        return loaded

    # Patterns

    def _can_store(self, instr: Instr, plan: Windows) -> bool:
        if (owners := plan.owners) is None:
            return False
        return -1 not in owners or _is_padded(instr, plan) or self.lanes.target.mask_registers

    def _through_windows(
        self,
        members: list[Instr],
        pattern: Pattern,
        guarded: Guarded,
        units: list[Value],
        mask: Value,
        fallback: _Fallback,
    ) -> list[Value]:
        """A load if there are no `units` to store."""
        lanes, builder, target = self.lanes, self.builder, self.lanes.target
        instr, plan, owners = members[0], guarded.plan, guarded.plan.owners
        solid = owners is not None and -1 not in owners
        padded = _is_padded(instr, plan)
        maskable = owners is not None and plan.unit.size in target.masked_sizes
        # LLVM would spread a mask over runs with gaps between them a bit at a time.
        maskable &= solid or plan.run == 1 or bool(units)
        invariant = instr.space == CONSTANT and not instr.check

        def move(used: Value | None) -> Route:
            def route() -> list[Value]:
                lanes.kinds.note_windows(members, pattern.checks)
                if not units:
                    return windows.load(lanes, plan, invariant, used)
                if not used and self._nontemporal.takes(instr, plan):
                    (window,) = windows.arrange(lanes, plan, units)
                    self._nontemporal.write(instr, plan.starts[0], window)
                else:
                    windows.store(lanes, plan, units, used, padded and not target.mask_registers)
                return []

            return route

        # In threadgroup memory, an index such as `tid - step` wraps in lanes that are off.
        is_sure = all(map(hardly_fails, pattern.checks)) and (
            mask is FULL or (maskable and instr.space not in OWNED)
        )
        hardly_ever = is_sure or lanes.is_minor

        def otherwise() -> list[Value]:
            return fallback(hardly_ever)

        whole = move(FULL if units and not solid else None)
        holds = lanes.every(guarded.checks)
        if mask is FULL or (padded and not units):
            return lanes.either(holds, whole, otherwise)
        simple = solid and plan.run == 1 and (not units or padded or target.mask_registers)
        if simple and (maskable or padded):
            # AMD's processors foresee no masked access, but they do once its lines are prefetched.
            if instr.space == DEVICE and not lanes.is_large:
                for start, length in zip(plan.starts, plan.lengths, strict=True):
                    windows.touch(builder, start, length * plan.unit.size)
            return lanes.either(holds, move(mask), otherwise)
        if maskable or padded:
            return lanes.either(
                holds, lambda: lanes.either(lanes.all(mask), whole, move(mask)), otherwise
            )
        return lanes.either(builder.binary("and", holds, lanes.all(mask)), whole, otherwise)

    # Any addresses

    def _checked(
        self, members: Members, mask: Value, hardly_ever: bool, usual: Route, by_host: Route
    ) -> list[Value]:
        """The host is slower than `usual`, but needs less code, and no test."""
        if hardly_ever and members[0][1].check:
            return by_host()
        return self.lanes.either(self.bounds.lanes_are_inside(members, mask), usual, by_host)

    def _scattered(
        self, instr: Instr, mask: Value, hardly_ever: bool, is_minor: bool = False
    ) -> list[Value]:
        lanes, builder, members = self.lanes, self.builder, [(0, instr)]
        lanes.kinds.note([instr], AccessKind.SCATTERED)

        def by_host() -> list[Value]:
            buffer = lanes.buffer(0, moved_type(instr).size)
            if instr.op == "store":
                builder.store(buffer, lanes.vector(instr.args[1]), 64)
            self.bounds.move(members, mask, buffer)
            if instr.op == "store":
                return []
            loaded = builder.load(wide(instr.type), buffer, 64)
            return [builder.emit("freeze", loaded.type, loaded)]

        def anywhere() -> list[Value]:
            return self._scatter(instr, mask)

        base, steps = lanes.split_address(instr.args[0])
        if instr.type is I32 and lanes.target.gathers and base.type is PTR and len(steps) == 1:
            index, scale = steps[0]
            offset = index.args[0] if isinstance(index, Instr) and index.op == "zext" else index
            if scale == 1 and self.patterns.texels.get(offset) == I32.size and not hardly_ever:
                return gather_near(lanes, base, lanes.vector(offset), mask, anywhere)
        is_gather = instr.op == "load" and lanes.target.gathers and instr.type.size >= I32.size
        if (is_minor or lanes.is_minor) and instr.check and not hardly_ever and not is_gather:
            units = [lanes.vector(instr.args[1])] if instr.op == "store" else []
            shape = Shape(moved_type(instr), 1, is_transposed=False, is_left_to_host=False)
            return copy_lanes(lanes, self.bounds, members, shape, units, mask)
        return self._checked(members, mask, hardly_ever, anywhere, by_host)

    def _scatter(self, instr: Instr, mask: Value) -> list[Value]:
        """Or gather."""
        lanes, builder, pointer = self.lanes, self.builder, instr.args[0]
        if instr.op == "store":
            values = lanes.by_lane(1, lanes.like(instr.args[1], instr.args[1]))
            addresses = lane_addresses(lanes, pointer, 2)
            lanes.for_each_lane(mask, lambda lane: builder.store(addresses(lane), values(lane)))
            return []
        if lanes.target.gathers and instr.type.size >= I32.size:
            type_ = wide(instr.type)
            name = f"llvm.masked.gather.{types.mangled(type_)}.{types.mangled(wide(PTR))}"
            used = lanes.gather_mask if mask is FULL else mask
            return [builder.call(name, type_, self._gather_pointers(pointer), used, zero(type_))]
        addresses = lane_addresses(lanes, pointer, 1)
        return [lanes.map_lanes(mask, instr.type, lambda i: builder.load(instr.type, addresses(i)))]

    def _gather_pointers(self, pointer: Value) -> Value:
        """x86 gathers take signed 32-bit indices, so an unsigned one counts from the middle."""
        builder, (base, steps) = self.builder, self.lanes.split_address(pointer)
        index, scale = steps[0] if len(steps) == 1 and base.type is PTR else (pointer, 0)
        if not isinstance(index, Instr) or index.op != "zext":
            return self.lanes.vector(pointer)
        if index.args[0].type.bits < I32.bits:  # by way of 64 bits, LLVM would widen each alone
            words = self.lanes.opaque(builder.resize(self.lanes.vector(index.args[0]), I32))
            return builder.gep(base, builder.resize(words, I64, True), scale)
        if index.args[0].type is not I32:
            return self.lanes.vector(pointer)
        middle = 1 << 31
        signed = builder.binary("xor", self.lanes.vector(index.args[0]), middle)
        return builder.gep(
            builder.gep(base, middle, scale), builder.resize(signed, I64, True), scale
        )

    # Bundles

    def _bundle(self, bundle: Bundle, mask: Value) -> bool:
        """Move all members at once. Returns False if they do better one by one."""
        lanes, builder = self.lanes, self.builder
        members = [member for _, member in bundle.members]
        first, is_load = members[0], bundle.place.op == "load"
        if verbatim := bundle.place in self._verbatim:
            self._verbatim[bundle.place] = []
        pattern = self.patterns.of(first.args[0])
        alone = pattern and windows.plan(
            builder, pattern, types.integer(8 * moved_type(first).size), 1
        )
        if alone and sum(alone.lengths) == len(set(alone.firsts)):
            return False
        unit = types.integer(8 * math.gcd(4, bundle.size))
        count = bundle.size // unit.size
        plan = pattern and windows.plan(builder, pattern, unit, count)
        last = self.patterns.of(members[-1].args[0])
        if not last or (plan and not is_load and not self._can_store(first, plan)):
            plan = None
        # Within one store, lanes that overlap in part would be written in the wrong order.
        copyable = is_load or bundle.period >= bundle.size
        if not plan and not copyable:
            return False
        copy = self._copies.get(bundle.place)
        units = copy.units(lanes, self._verbatim, unit) if copy else []
        verbatim = verbatim or bool(units)
        units = [] if is_load else units or self._pack(bundle, unit)
        plan = plan and plan._replace(verbatim=verbatim)
        distance = bundle.members[-1][0]

        def one_by_one(hardly_ever: bool) -> list[Value]:
            loaded = {m: self._scattered(m, mask, hardly_ever) for m in bundle.in_program_order}
            found = self._pack(bundle, unit, [loaded[m][0] for m in members]) if is_load else []
            return windows.to_verbatim(builder, found) if found and verbatim else found

        def by_lanes(hardly_ever: bool) -> list[Value]:
            buffer = windows.packed(lanes.buffer(0, bundle.size), unit, count, verbatim)
            return self._copy_lanes(bundle.members, buffer, units, mask, hardly_ever)

        def otherwise(hardly_ever: bool) -> list[Value]:
            if not copyable:
                return one_by_one(hardly_ever)
            ends = first.args[0], members[-1].args[0]
            adjacent = TRUE if bundle.exact else self._are_apart(*ends, distance, mask)
            return lanes.either(adjacent, lambda: by_lanes(hardly_ever), lambda: one_by_one(True))

        if pattern and plan and last:
            checks = list(pattern.checks)
            if not bundle.exact:
                checks.append(self.patterns.are_apart(pattern, last, distance))
            if not copyable and len(pattern.bases) > 1:
                checks.append(self.patterns.classes_are_apart(pattern, bundle.size))
            guarded = self.bounds.windows(bundle.members, pattern, plan, checks, mask)
            loaded = self._through_windows(members, pattern, guarded, units, mask, otherwise)
        else:
            loaded = otherwise(False)
        if is_load and verbatim:
            self._verbatim[bundle.place] = loaded
            loaded = windows.from_verbatim(lanes, loaded)
        for offset, member in bundle.members if is_load else ():
            start, skipped = divmod(offset, unit.size)
            parts = loaded[start : start + -(-member.type.size // unit.size)]
            lanes.values[member] = builder.bit_field(
                builder.join_bits(parts), 8 * skipped, member.type
            )
        self._done.update(member for member in members if is_load and member is not bundle.place)
        return True

    def _pack(self, bundle: Bundle, unit: Type, values: list[Value] | None = None) -> list[Value]:
        """The members' values, or those that they store, as the units that hold them in memory."""
        builder = self.builder
        units: list[Value] = [zero(wide(unit))] * (bundle.size // unit.size)
        for position, (offset, member) in enumerate(bundle.members):
            bits = builder.to_bits(
                values[position] if values else self.lanes.vector(member.args[1])
            )
            for extra in range(0, moved_type(member).size, unit.size):
                number, skipped = divmod(offset + extra, unit.size)
                placed = builder.binary(
                    "shl", builder.bit_field(bits, 8 * extra, unit), 8 * skipped
                )
                units[number] = builder.binary("or", units[number], placed)
        return units

    def _are_apart(self, first: Value, last: Value, distance: int, mask: Value) -> Value:
        """Whether the second address is that far after the first, in every active lane."""
        lanes, builder = self.lanes, self.builder
        (start, steps), (end, last_steps) = map(lanes.split_address, (first, last))
        if steps == last_steps and start.type is PTR and end.type is PTR:
            return builder.compare("eq", end, builder.gep(start, distance))
        wrong = builder.compare(
            "ne", lanes.vector(last), builder.gep(lanes.vector(first), distance)
        )
        return builder.invert(lanes.any(builder.binary("and", mask, wrong)))

    def _readable(self, members: Members, plan: Windows, mask: Value) -> Value:
        """Each lane's address, or its place in the buffer if it is off or the host fills that."""
        lanes, builder, (buffer,) = self.lanes, self.builder, plan.starts
        places = builder.gep(buffer, constants(I64, plan.firsts), plan.unit.size)

        def by_host() -> list[Value]:
            self.bounds.move(members, mask, buffer)
            return [places]

        def in_place() -> list[Value]:
            return [builder.select(mask, lanes.vector(members[0][1].args[0]), places)]

        return self._checked(members, mask, False, in_place, by_host)[0]

    def _copy_lanes(
        self, members: Members, plan: Windows, units: list[Value], mask: Value, hardly_ever: bool
    ) -> list[Value]:
        """Copy each lane's run between its place and a buffer in which they are packed."""
        lanes, builder = self.lanes, self.builder
        lanes.kinds.note((member for _, member in members), AccessKind.SCATTERED)
        shape = Shape(plan.unit, plan.run, plan.run > 1 and not plan.verbatim, hardly_ever)
        if members[0][1].check and (shape.is_transposed if hardly_ever else lanes.is_minor):
            return copy_lanes(lanes, self.bounds, members, shape, units, mask)
        if not units and not hardly_ever and not lanes.runs_seldom:
            return load_runs(
                lanes, self._readable(members, plan, mask), plan.unit, plan.run, plan.verbatim
            )
        (buffer,), run = plan.starts, types.vector(plan.unit, plan.run)
        if units:
            windows.store(lanes, plan, units)

        def by_loop() -> list[Value]:
            addresses = lane_addresses(lanes, members[0][1].args[0], 1)

            def copy(lane: Value) -> None:
                ends = [addresses(lane), builder.gep(buffer, lane, plan.unit.size * plan.run)]
                source, destination = ends[::-1] if units else ends
                builder.store(destination, builder.load(run, source))

            lanes.for_each_lane(mask, copy)
            return []

        def by_host() -> list[Value]:
            self.bounds.move(members, mask, buffer)
            return []

        self._checked(members, mask, hardly_ever, by_loop, by_host)
        loaded = [] if units else windows.load(lanes, plan)
        return [builder.emit("freeze", vector.type, vector) for vector in loaded]


def _is_padded(access: Instr, plan: Windows) -> bool:
    """One active lane shows that its window is inside the padding. It says nothing of others."""
    return access.space in OWNED and len(plan.starts) == 1
