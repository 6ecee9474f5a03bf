"""Writes the quick version of a loop, which works on one register's worth of lanes at a time.

    do
      if (an area is not inside its array) go on in the usual loop
      if (the table lacks the values that follow from x[i]) compute and store them
      for each part that has an active lane: load, compute, and update the active lanes' results
    while any lane stays

Lanes that are off read and compute like the others, so a partial mask needs no code of its own.
A worker's table lasts for the dispatch. In a matvec it holds the vector, already transposed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...ir import types
from ...ir.cfg import Loop
from ...ir.types import I1, I8, I16, I32, I64, PTR, Type
from ...ir.values import FALSE, TRUE, Block, Const, Instr, Value, zero
from ..abi import LANES
from ..addresses.spaces import OWNED
from ..addresses.windows import touch
from ..checks.bounds import Bounds
from ..lanes import FULL, Lanes, constants, wide
from ..operations import apply
from .areas import Area
from .arithmetic import WholeWords, compute, held_as, stored_as
from .plan import Kept, Plan, own_leaves
from .reading import AreaReader
from .scratch import Scratch

_LINE = 64
_CHUNK = 16
_MOST_ENTRIES, _MOST_TABLE_BYTES = 128, 1 << 18


class StreamingLoop:
    def __init__(
        self, lanes: Lanes, bounds: Bounds, scratch: Scratch, loop: Loop, plan: Plan
    ) -> None:
        self._lanes, self._builder, self._bounds = lanes, lanes.builder, bounds
        self._scratch, self._block, self._plan = scratch, loop.header, plan
        self.hardly_fails = plan.hardly_fails
        self._width = plan.width
        self._buffers: dict[Value, Value] = {}
        self._drafted: dict[Value, Value] = {}
        self._way_out = Block()

    def run(
        self, mask: Value, emit: Callable[[Instr, Value], None]
    ) -> tuple[dict[Instr, Value], Value, Value]:
        """Returns the phis and leaves, whether any lane has more to do, and which lanes."""
        lanes, builder, block, plan = self._lanes, self._builder, self._block, self._plan
        self._fill_buffers()
        counters = [phi for phi in block.phis if phi not in lanes.varying]
        first, before, top, done, after = lanes.bits(mask), builder.block, Block(), Block(), Block()
        builder.jump(top)
        builder.start(top)
        bits = builder.phi((first, before))
        current = {phi: builder.phi((lanes.values[phi], before)) for phi in counters}
        lanes.values.update(current.items())
        with lanes.scope():
            for instr in plan.uniform:
                emit(instr, FULL)
            self._iteration(bits)
            for instr in plan.condition:
                emit(instr, FULL)
            staying = self._staying(bits)
        left = {v: lanes.scalar(v.args[0]) for v in own_leaves(block) if v not in lanes.varying}
        bits.add_incoming(staying if block.terminator in lanes.varying else bits, builder.block)
        for old, new in current.items():
            new.add_incoming(lanes.scalar(old.incoming(block)), builder.block)
        builder.branch(builder.compare("ne", staying, 0), top, done)
        for end in (done, self._way_out):
            builder.start(end)
            builder.jump(after)
        builder.start(after)
        more = builder.phi((FALSE, done), (TRUE, self._way_out))
        values: dict[Instr, Value] = {
            leave: builder.phi((value, done), (zero(leave.type), self._way_out))
            for leave, value in left.items()
        }
        values |= current
        values |= {instr: self._whole(instr) for instr in plan.results}
        return values, more, builder.emit("bitcast", FULL.type, bits)

    # The values of all lanes

    def _fill_buffers(self) -> None:
        """A leave of a phi's next value shares that phi's buffer."""
        lanes, builder, results = self._lanes, self._builder, self._plan.results
        for value in dict.fromkeys([*(r for r in results if r.op == "phi"), *self._plan.inputs]):
            self._buffers[value] = lanes.buffer(len(self._buffers), stored_as(value.type).size)
            vector = self._resized(lanes.vector(value), stored_as(value.type))
            builder.store(self._buffers[value], vector, _LINE)
        following = {new: self._buffers[old] for old, new in results.items() if old.op == "phi"}
        for leave, new in results.items():
            if leave.op == "leave":
                size = stored_as(leave.type).size
                self._buffers[leave] = following.get(new) or lanes.buffer(len(self._buffers), size)

    def _resized(self, vector: Value, element: Type) -> Value:
        return self._builder.resize(vector, element) if element.kind == "int" else vector

    def _whole(self, value: Value) -> Value:
        loaded = self._builder.load(wide(stored_as(value.type)), self._buffers[value], _LINE)
        return self._resized(self._builder.emit("freeze", loaded.type, loaded), value.type)

    def _staying(self, bits: Value) -> Value:
        lanes, builder, branch = self._lanes, self._builder, self._block.terminator
        condition = lanes.like(branch, branch.args[0])
        stays = condition if branch.blocks[0] is self._block else builder.invert(condition)
        if branch in lanes.varying:
            return builder.binary("and", bits, lanes.bits(stays))
        return builder.resize(stays, I32)

    # An iteration

    def _scalar(self, value: Value) -> Value:
        if not isinstance(value, Instr) or value not in self._plan.drafts:
            return self._lanes.scalar(value)
        if value not in self._drafted:
            args = [self._scalar(arg) for arg in value.args]
            self._drafted[value] = apply(self._builder, value, args)
        return self._drafted[value]

    def _require(self, condition: Value) -> None:
        self._builder.branch(condition, usual := Block(), self._way_out).flags = ("likely",)
        self._builder.start(usual)

    def _iteration(self, bits: Value) -> None:
        lanes, plan, kept = self._lanes, self._plan, self._plan.kept
        starts = {area: self._scalar(place.start) for area, place in plan.places.items()}
        ahead = {
            area: self._builder.gep(starts[area], self._scalar(place.ahead))
            for area, place in plan.places.items()
            if place.ahead and not (kept and area is kept.area)
        }
        checks = [self._scalar(check) for check in plan.checks]
        lanes.kinds.note_windows(
            (m.load for a in starts for m in a.members if not a.is_table), checks
        )
        self._require(lanes.every(checks))
        for area, start in starts.items():
            if not kept or area is not kept.area:
                starts[area] = self._readable(area, start, bits)
        entry = kept and self._entry(kept, starts.pop(kept.area), bits)
        work = [instr for instr in plan.work if not kept or instr not in kept.work]

        def one_part(part: Value, active: Value) -> None:
            for area, start in ahead.items():
                self._prefetch(area, start, part)
            places = {value: self._slot(self._buffers[value], value, part) for value in plan.inputs}
            if kept and entry:
                places |= self._table_slots(kept, entry, part)
            values = _Part(self._lanes, self._width, starts, part, places)
            values.run(work)
            new = {self._buffers[old]: (old, values.of(v)) for old, v in plan.results.items()}
            for buffer, (old, value) in new.items():
                stored = self._resized(value, stored_as(old.type))
                slot, align = self._slot(buffer, old, part), min(stored.type.size, _LINE)
                former = self._builder.load(stored.type, slot, align)
                former = self._builder.emit("freeze", former.type, former)
                self._builder.store(slot, self._builder.select(active, stored, former), align)

        self._for_each_part(bits, one_part)

    def _slot(self, buffer: Value, value: Value, part: Value) -> Value:
        return self._builder.gep(buffer, part, self._width * stored_as(value.type).size)

    def _for_each_part(self, bits: Value, body: Callable[[Value, Value], None]) -> None:
        builder, before, top, after = self._builder, self._builder.block, Block(), Block()
        builder.jump(top)
        builder.start(top)
        part, rest = builder.phi((zero(I64), before)), builder.phi((bits, before))
        if self._lanes.target.mask_registers:
            own = builder.resize(rest, types.integer(self._width))
            active: Value = builder.emit("bitcast", types.vector(I1, self._width), own)
        else:
            each = constants(I32, [1 << lane for lane in range(self._width)])
            chosen = builder.binary("and", builder.splat(rest, self._width), each)
            active = builder.compare("eq", chosen, each)
        body(part, active)
        # Of a plain counter, LLVM would make one for each address, and run out of registers.
        last = Const(I64, LANES // self._width - 1)
        part.add_incoming(
            builder.intrinsic("umin", builder.binary("add", part, 1), last), builder.block
        )
        rest.add_incoming(builder.binary("lshr", rest, self._width), builder.block)
        builder.branch(builder.compare("ne", rest.args[1], 0), top, after)
        builder.start(after)

    def _prefetch(self, area: Area, start: Value, part: Value) -> None:
        builder, share = self._builder, area.size * self._width // LANES
        touch(builder, builder.gep(start, part, share), share)

    # Bounds

    def _readable(self, area: Area, start: Value, bits: Value) -> Value:
        """Where all of the area can be read. It leaves the loop if an active lane is outside."""
        builder, place = self._builder, self._plan.places[area]
        if not place.region:
            return start
        inside = self._bounds.regions.holds(builder, place.region, start, area.size)
        if (not place.recurs and area.members[0].load.space not in OWNED) or area.is_table:
            self._require(inside)
            return start
        # The lanes that are off reach beyond a vector's end in every threadgroup.
        region = place.region

        def copied() -> list[Value]:
            room = self._bounds.regions.bytes_left(builder, region, start)
            limit = builder.splat(builder.resize(room, I16), LANES)
            beyond = builder.compare("ugt", constants(I16, area.lane_ends), limit)
            strays = builder.binary("and", builder.emit("bitcast", I32, beyond), bits)
            is_fine = [builder.compare("eq", strays, 0), builder.compare("uge", room, _CHUNK)]
            self._require(self._lanes.every(is_fine))
            return [self._copy(start, room, self._scratch.reserve(area.size))]

        return self._lanes.either(inside, lambda: [start], copied)[0]

    def _copy(self, source: Value, size: Value, destination: Value) -> Value:
        builder, before, top, after = self._builder, self._builder.block, Block(), Block()
        last = builder.binary("sub", size, _CHUNK)
        builder.jump(top)
        builder.start(top)
        done = builder.phi((zero(I64), before))
        offset = builder.intrinsic("umin", done, last)
        chunk = builder.load(types.vector(I8, _CHUNK), builder.gep(source, offset))
        builder.store(builder.gep(destination, offset), chunk)
        done.add_incoming(builder.binary("add", done, _CHUNK), top)
        builder.branch(builder.compare("ult", done, last), top, after)
        builder.start(after)
        return destination

    # The table

    def _entry(self, kept: Kept, start: Value, bits: Value) -> Value:
        """An entry is for one address and one mask, with which it has passed the bounds check."""
        builder = self._builder
        size = LANES * sum(stored_as(value.type).size for value in kept.results)
        count = min(_MOST_ENTRIES, 1 << (_MOST_TABLE_BYTES // size).bit_length() - 1)
        masks, addresses, entries = (
            self._scratch.reserve(count * n) for n in (I32.size, PTR.size, size)
        )
        self._scratch.clear_at_first(masks, count)
        address = builder.to_bits(start)
        number = builder.binary("lshr", address, kept.area.used_bytes.bit_length() - 1)
        number = builder.binary("and", number, count - 1)
        entry = builder.gep(entries, number, size)
        tags = [(builder.gep(masks, number, I32.size), bits)]
        tags.append((builder.gep(addresses, number, PTR.size), address))
        matches = [builder.compare("eq", builder.load(v.type, p, v.type.size), v) for p, v in tags]

        def fill() -> list[Value]:
            starts = {kept.area: self._readable(kept.area, start, bits)}

            def one_part(part: Value, active: Value) -> None:
                values = _Part(self._lanes, self._width, starts, part, {})
                values.run(kept.work)
                # What lies beyond a vector may look like subnormal numbers, which are slow.
                for old, slot in self._table_slots(kept, entry, part).items():
                    value = self._resized(values.of(old), stored_as(old.type))
                    builder.store(slot, builder.select(active, value, zero(value.type)))

            self._for_each_part(bits, one_part)
            for place, value in tags:
                builder.store(place, value, value.type.size)
            return []

        self._lanes.either(self._lanes.every(matches), list, fill)
        return entry

    def _table_slots(self, kept: Kept, entry: Value, part: Value) -> dict[Value, Value]:
        sizes = [self._width * stored_as(value.type).size for value in kept.results]
        start = self._builder.gep(entry, part, sum(sizes))
        return {v: self._builder.gep(start, sum(sizes[:n])) for n, v in enumerate(kept.results)}


class _Part:
    """The values of the lanes of one part."""

    def __init__(
        self,
        lanes: Lanes,
        width: int,
        starts: dict[Area, Value],
        part: Value,
        places: dict[Value, Value],
    ) -> None:
        self._lanes, self._builder, self._places = lanes, lanes.builder, places
        self._width = width
        self._values: dict[Value, Value] = {}
        self._readers: dict[Value, AreaReader] = {}
        for area, start in starts.items():
            reader = AreaReader(lanes.builder, lanes.target, width, area, start, part, self.of)
            self._readers |= {member.load: reader for member in area.members}

    def run(self, work: Sequence[Instr]) -> None:
        words = WholeWords(self._builder)
        for instr in work:
            self._builder.location = instr.location
            if instr.op == "load":
                self._values[instr] = self._readers[instr].read(instr)
            else:
                args = list(map(self.of, instr.args))
                result = words.compute(instr, args)
                self._values[instr] = result or compute(
                    self._builder, self._lanes.target, instr, args
                )

    def of(self, value: Value) -> Value:
        if value not in self._values:
            builder, held = self._builder, held_as(value.type)
            if value in self._places:
                stored = types.vector(stored_as(value.type), self._width)
                found: Value = builder.load(stored, self._places[value])
            else:
                found = self._lanes.scalar(value)
            found = builder.resize(found, held) if held.kind == "int" else found
            is_vector = found.type.kind == "vector"
            self._values[value] = found if is_vector else builder.splat(found, self._width)
        return self._values[value]
