"""Vectorises loads and stores: through windows where a pattern holds, else lane by lane."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ..ir import types
from ..ir.types import CONSTANT, DEVICE, I32, I64, PTR, VOID, Type
from ..ir.values import TRUE, Block, Instr, Value, zero
from . import windows
from .abi import LANES
from .bounds import Bounds
from .bundles import Bundle, find_bundles, find_copies, moved_type
from .forms import Form
from .lanes import FULL, Lanes, wide
from .patterns import Patterns
from .spaces import OWNED
from .windows import Windows

Route = Callable[[], list[Value]]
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
        self, lanes: Lanes, patterns: Patterns, bounds: Bounds, blocks: list[Block]
    ) -> None:
        self.lanes = lanes
        self.builder = lanes.builder
        self.patterns = patterns
        self.bounds = bounds
        self.bundles: dict[Instr, Bundle] = {}
        self._copies: dict[Instr, Instr] = {}
        for block in blocks:
            bundles = find_bundles(block, lanes.varying)
            self.bundles |= bundles
            self._copies |= find_copies(bundles)
        # What those loads got, which their stores need not transpose back.
        self._verbatim: dict[Instr, list[Value]] = {place: [] for place in self._copies.values()}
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
        lanes.forms.note([instr], Form.SCALAR)
        args = [lanes.like(arg, arg) for arg in instr.args]
        if instr.op == "store" and instr.args[1] in lanes.varying:  # the last lane wins
            skipped = builder.intrinsic("ctlz", lanes.bits(mask), TRUE)
            args[1] = builder.extract(args[1], builder.binary("xor", skipped, LANES - 1))
        if instr.op == "store":
            self.bounds.require([instr], args[0], args[1].type.size)
        result = lanes.values[instr] = builder.add(instr.copy(instr.type, args))
        if instr.space in OWNED:
            result.flags = ()
        if "atomic" not in result.flags:
            result.number = 1
        if instr.op == "load" and instr.space == CONSTANT:
            result.flags = ("invariant",)

    def _single(self, instr: Instr, mask: Value) -> None:
        if instr.space not in OWNED and {"volatile", "atomic"} & set(instr.flags):
            self.builder.emit("fence", VOID).name = "compiler"  # another worker may be waiting
        result = self._single_route(instr, mask)()
        if instr.op == "load":
            self.lanes.values[instr] = result[0]

    def _single_route(self, instr: Instr, mask: Value) -> Route:
        lanes, pattern = self.lanes, self.patterns.of(instr.args[0])
        units = [lanes.vector(instr.args[1])] if instr.op == "store" else []
        unit = units[0].type.element if units else instr.type
        plan = pattern and windows.plan(self.builder, pattern, unit, 1)

        def scattered() -> list[Value]:
            return self._scattered(instr, mask)

        if not pattern or not plan:
            return scattered
        if lanes.is_large and mask is not FULL and len(plan.starts) > _FEW_WINDOWS:
            return scattered  # such as the ragged edge of a matrix: much code, for little gain

        def by_windows() -> list[Value]:
            loaded = self._through_windows([instr], plan, pattern.checks, units, mask, scattered)
            whole = len(plan.starts) == 1 and plan.is_in_lane_order and mask is FULL
            if loaded and whole and instr.space in (DEVICE, CONSTANT) and not instr.flags:
                lanes.in_memory[loaded[0]] = (lanes.every(pattern.checks), plan.starts[0])
            return loaded

        return by_windows

    # Patterns

    def _through_windows(
        self,
        members: list[Instr],
        plan: Windows,
        checks: Sequence[Value],
        units: list[Value],
        mask: Value,
        otherwise: Route,
    ) -> list[Value]:
        """A load if there are no `units` to store."""
        lanes, builder, target = self.lanes, self.builder, self.lanes.target
        instr, owners = members[0], plan.owners
        pattern = self.patterns.of(instr.args[0])
        solid = owners is not None and -1 not in owners
        # One active lane shows that its window is inside the padding. It says nothing of others.
        padded = instr.space in OWNED and len(plan.starts) == 1
        maskable = owners is not None and plan.unit.size in target.masked_sizes

        # Where it is known which lane is at fault, a failed check need not take the other route.
        exact = solid and (mask is FULL or (len(plan.starts) == 1 and plan.is_in_lane_order))

        def move(used: Value | None) -> Route:
            def route() -> list[Value]:
                lanes.forms.note_windows(members, pattern.checks if pattern else ())
                if not units:
                    return windows.load(lanes, plan, instr.space, used)
                if exact and self.bounds.covers(members):
                    self._check_windows(members, plan, used)
                windows.store(lanes, plan, units, used, padded and not target.mask_registers)
                return []

            return route

        if units and (owners is None or not (solid or padded or target.mask_registers)):
            return otherwise()
        whole = move(FULL if units and not solid else None)
        if not exact:
            checks = [*checks, *(self.bounds.inside(members, *span) for span in plan.spans)]
        holds = lanes.every(checks)
        if mask is FULL or (padded and not units):
            return lanes.either(holds, whole, otherwise)
        simple = solid and plan.run == 1 and (not units or padded or target.mask_registers)
        if simple and (maskable or padded):
            return lanes.either(holds, move(mask), otherwise)
        if maskable or padded:
            return lanes.either(
                holds, lambda: lanes.either(lanes.all(mask), whole, move(mask)), otherwise
            )
        return lanes.either(builder.binary("and", holds, lanes.all(mask)), whole, otherwise)

    def _check_windows(self, members: list[Instr], plan: Windows, mask: Value | None) -> None:
        """The windows have no gaps. With a mask there is one, in which the lanes are in order."""
        lanes, bounds, size = self.lanes, self.bounds, plan.unit.size * plan.run
        if mask is None or mask is FULL:
            for span in plan.spans:
                bounds.require(members, *span)
            return

        def one_lane(lane: Value) -> None:
            bounds.require(members, self.builder.gep(plan.starts[0], lane, size), size)

        with lanes.scope():
            whole = bounds.inside(members, *plan.spans[0])
            bounds.unless(whole, lambda: lanes.for_each_lane(mask, one_lane))

    # Any addresses

    def _scattered(self, instr: Instr, mask: Value) -> list[Value]:
        lanes, builder, pointer = self.lanes, self.builder, instr.args[0]
        lanes.forms.note([instr], Form.SCATTERED)
        if instr.op == "store":
            values = lanes.by_lane(1, lanes.like(instr.args[1], instr.args[1]))
            addresses = lane_addresses(lanes, pointer, 2)

            def store(lane: Value) -> None:
                address, root = addresses(lane), lanes.lane_root(pointer, lane)
                self.bounds.require([instr], address, moved_type(instr).size, root)
                builder.store(address, values(lane))

            lanes.for_each_lane(mask, store)
            return []
        if lanes.target.gathers and instr.type.size >= I32.size:
            type_ = wide(instr.type)
            name = f"llvm.masked.gather.{types.mangled(type_)}.{types.mangled(wide(PTR))}"
            return [builder.call(name, type_, self._gather_pointers(pointer), mask, zero(type_))]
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
        if not last or (plan and not is_load and plan.owners is None):
            plan = None
        # Within one store, lanes that overlap in part would be written in the wrong order.
        copyable = is_load or bundle.period >= bundle.size
        if not plan and not copyable:
            return False
        units = self._verbatim[self._copies[bundle.place]] if bundle.place in self._copies else []
        verbatim = verbatim or bool(units)
        units = [] if is_load else units or self._pack(bundle, unit)
        plan = plan and plan._replace(verbatim=verbatim)
        distance = bundle.members[-1][0]

        def one_by_one() -> list[Value]:
            loaded = {m: self._scattered(m, mask) for m in bundle.in_program_order}
            found = self._pack(bundle, unit, [loaded[m][0] for m in members]) if is_load else []
            return windows.to_verbatim(builder, found) if found and verbatim else found

        def by_lanes() -> list[Value]:
            buffer = windows.packed(lanes.buffer(0, bundle.size), unit, count, verbatim)
            return self._copy_lanes(members, buffer, units, mask)

        def otherwise() -> list[Value]:
            if not copyable:
                return one_by_one()
            ends = first.args[0], members[-1].args[0]
            adjacent = TRUE if bundle.exact else self._are_apart(*ends, distance, mask)
            return lanes.either(adjacent, by_lanes, one_by_one)

        if pattern and plan and last:
            checks = list(pattern.checks)
            if not bundle.exact:
                checks.append(self.patterns.are_apart(pattern, last, distance))
            loaded = self._through_windows(members, plan, checks, units, mask, otherwise)
        else:
            loaded = otherwise()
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

    def _copy_lanes(
        self, members: list[Instr], plan: Windows, units: list[Value], mask: Value
    ) -> list[Value]:
        """Copy each lane's run between its place and a buffer in which they are packed."""
        lanes, builder = self.lanes, self.builder
        lanes.forms.note(members, Form.SCATTERED)
        unit, count, (buffer,) = plan.unit, plan.run, plan.starts
        run, addresses = types.vector(unit, count), lane_addresses(lanes, members[0].args[0], 1)
        if units:
            windows.store(lanes, plan, units)

        def copy(lane: Value) -> None:
            ends = [addresses(lane), builder.gep(buffer, lane, unit.size * count)]
            root = lanes.lane_root(members[0].args[0], lane)
            self.bounds.require(members, ends[0], unit.size * count, root)
            source, destination = ends[::-1] if units else ends
            builder.store(destination, builder.load(run, source))

        lanes.for_each_lane(mask, copy)
        loaded = [] if units else windows.load(lanes, plan, 0)
        return [builder.emit("freeze", vector.type, vector) for vector in loaded]
