"""The entry point, with the loops that take a kernel's body through a run of threadgroups.

for each threadgroup:
  do:                                  # once, and again after each barrier
    for each SIMD group:
      go on where this SIMD group stopped
  while any SIMD group stopped at a barrier

A SIMD group may also yield. While any has, those at a barrier stay there.
"""

from __future__ import annotations

from ..ir import types
from ..ir.builder import Builder
from ..ir.types import I1, I32, I64, PTR, VOID, round_up
from ..ir.values import FALSE, TRUE, Argument, Block, Const, Function, Instr, Value, zero
from ..records import LaneLayout
from . import abi
from .abi import LANES
from .lanes import FULL, IOTA
from .targets import Target

_FINISHED = Const(I32, -1)
# A large frame touches each of its pages, or it could step over the one that guards the stack.
_PROBES = '"probe-stack"="inline-asm"'


class Driver:
    """Its attributes are values that the body may use anywhere, also after a barrier."""

    def __init__(self, target: Target, layout: LaneLayout) -> None:
        self.layout = layout
        aligned = f"noalias align {abi.ALIGNMENT}"
        self.dispatch = Argument(PTR, "dispatch", "noalias readonly")
        run = Argument(PTR, "run", "noalias readonly")
        self.threadgroup_memory = Argument(PTR, "threadgroup", aligned)
        scratch = Argument(PTR, "scratch", aligned)
        arguments = [self.dispatch, run, self.threadgroup_memory, scratch]
        self.function = Function(abi.ENTRY_NAME, VOID, arguments)
        self.function.exported = True
        self.function.attributes = (
            f'nounwind null_pointer_is_valid "no-builtins" {_PROBES} {target.attributes}'
        )

        self.once = Builder(self.function)  # for what is the same in the whole run
        self.once.start(Block())
        self.builder = builder = Builder(self.function)
        first = [self._field(run, abi.RUN_FIRST + 4 * axis) for axis in range(3)]
        self._end_x = self.once.binary("add", first[0], self._field(run, abi.RUN_COUNT))
        self.size = [self._size(run, abi.RUN_SIZE + 4 * axis) for axis in range(3)]
        self.thread_count = self.product(self.size)
        self.simdgroup_count = self.groups_of(self.thread_count, LANES)

        self._group_head = builder.start(Block())
        self._group_x = builder.phi((first[0], self.once.block))
        self.group = [self._group_x, *first[1:]]
        builder.jump(round_head := Block())
        self._round_head = builder.start(round_head)
        self._first_round = builder.phi((TRUE, self._group_head))
        builder.jump(head := Block())
        self._head = builder.start(head)
        self._counters = [builder.phi((zero(I32), round_head)) for _ in range(4)]
        self._waiting = builder.phi((FALSE, round_head))
        # The masks change nothing, but tell LLVM what it needs to drop checks for overflow.
        self.simdgroup = builder.binary("and", self._counters[3], LANES - 1)
        self.corner = [builder.binary("and", c, abi.MAX_THREADS - 1) for c in self._counters[:3]]
        self.corner[0] = builder.binary("and", self.corner[0], -LANES if layout.row == LANES else 0)
        self._frame_offset = builder.emit(
            "mul", I64, builder.resize(self.simdgroup, I64), zero(I64)
        )
        self.frame = builder.gep(scratch, self._frame_offset)

        self.body_start = 0  # its position in the function's blocks
        self._stops: list[tuple[Block, Block]] = []
        self._barrier_count = 0  # they come first among the stops
        self.last_block = head

    def _field(self, record: Value, offset: int, type_: types.Type = I32) -> Value:
        return self.once.load(type_, self.once.gep(record, offset), type_.size)

    def _size(self, record: Value, offset: int) -> Value:
        return self.once.binary("and", self._field(record, offset), 2 * abi.MAX_THREADS - 1)

    def dispatch_field(self, offset: int, type_: types.Type = I32) -> Value:
        return self._field(self.dispatch, offset, type_)

    def frame_address(self, offset: int) -> Value:
        """A place in the SIMD group's frame, as an integer."""
        builder = Builder(self.function, self._head)
        return builder.to_bits(builder.gep(self.frame, offset))

    def product(self, size: list[Value]) -> Value:
        return self.once.binary("mul", self.once.binary("mul", size[0], size[1]), size[2])

    def groups_of(self, count: Value, width: int) -> Value:
        return self.once.binary("udiv", self.once.binary("add", count, width - 1), width)

    def begin_body(self) -> Value:
        """Start the body's first block, and return the mask of the threads that exist."""
        builder = self.builder
        self.body_start = len(self.function.blocks)
        builder.start(Block())
        if self.layout.full:
            return FULL
        left = builder.binary(
            "sub", self.thread_count, builder.binary("mul", self.simdgroup, LANES)
        )
        return builder.compare("slt", IOTA, builder.splat(left, LANES))

    def end_body(self) -> None:
        self.last_block = self.builder.block

    def add_stop(self, before: Block, after: Block, waits: bool) -> None:
        """Let the other SIMD groups run between two blocks. `before` has no terminator."""
        self._stops.insert(self._barrier_count if waits else len(self._stops), (before, after))
        self._barrier_count += waits

    def finish(self, frame_bytes: int) -> int:
        """Close the loops, and return the size of the scratch memory."""
        builder, next_block = self.builder, Block()
        self.once.jump(self._group_head)
        builder.block = self._head
        body = self.function.blocks[self.body_start]
        ends = [(self.last_block, _FINISHED)]
        has_yields = len(self._stops) > self._barrier_count
        still_waiting: Value = self._waiting
        # Whether any SIMD group yielded in the last round, and so far in this one.
        yielded_before, yielded = Instr("phi", I1, []), Instr("phi", I1, [])
        if self._stops:
            # One line more keeps the same variable of all frames out of one cache set.
            stride = round_up(frame_bytes + I32.size, abi.ALIGNMENT) | abi.ALIGNMENT
            self._frame_offset.args[1] = Const(I64, stride)
            frame_bytes = stride * abi.MAX_THREADS // LANES
            state = builder.gep(self.frame, stride - I32.size)
            place = builder.select(self._first_round, zero(I32), builder.load(I32, state, 4))
            if has_yields:
                at_barrier = builder.compare(
                    "ult", builder.binary("sub", place, 1), self._barrier_count
                )
                is_held = builder.binary("and", at_barrier, yielded_before)
                place = builder.select(is_held, _FINISHED, place)
                still_waiting = builder.binary("or", self._waiting, is_held)
            switch = builder.emit("switch", VOID, place)
            switch.blocks = [next_block, body, *(after for _, after in self._stops)]
            switch.indices = range(len(self._stops) + 1)
            ends += [(before, Const(I32, i + 1)) for i, (before, _) in enumerate(self._stops)]
        else:
            builder.jump(body)
        waiting = Instr("phi", TRUE.type, [])
        for block, place in ends:
            builder.block = block
            if self._stops:
                builder.store(state, place, 4)
            builder.jump(next_block)
            waiting.add_incoming(self._waiting if place is _FINISHED else TRUE, block)
        if self._stops:
            waiting.add_incoming(still_waiting, self._head)
        builder.start(next_block)
        builder.add(waiting)
        if not has_yields:
            self._close_loops(waiting)
            return frame_bytes
        is_yield = [
            (block, place is not _FINISHED and place.bits > self._barrier_count)
            for block, place in ends
        ]
        now = builder.phi(
            (yielded, self._head), *((TRUE if y else yielded, b) for b, y in is_yield)
        )
        round_end = self._close_loops(waiting)
        for phi, block, start, latch in (
            (yielded, self._head, self._round_head, next_block),
            (yielded_before, self._round_head, self._group_head, round_end),
        ):
            phi.add_incoming(FALSE, start)
            phi.add_incoming(now, latch)
            block.instrs.insert(0, phi)
        return frame_bytes

    def _close_loops(self, waiting: Value) -> Block:
        """Returns the block that ends a round."""
        builder, row = self.builder, self.layout.row or LANES
        x, y, z, index = self._counters
        following: list[Value] = []
        carry: Value = TRUE
        for counter, step, size in zip((x, y), (row, LANES // row), self.size, strict=False):
            moved = builder.binary("add", counter, builder.select(carry, Const(I32, step), 0))
            carry = builder.compare("uge", moved, size)
            following.append(builder.select(carry, zero(I32), moved))
        following.append(builder.binary("add", z, builder.resize(carry, I32)))
        following.append(builder.binary("add", index, 1))
        for phi, value in zip([*self._counters, self._waiting], [*following, waiting], strict=True):
            phi.add_incoming(value, builder.block)
        more = builder.compare("ult", following[-1], self.simdgroup_count)
        builder.branch(more, self._head, round_end := Block())

        builder.start(round_end)
        self._first_round.add_incoming(FALSE, round_end)
        builder.branch(waiting if self._stops else FALSE, self._round_head, group_end := Block())

        builder.start(group_end)
        next_x = builder.binary("add", self._group_x, 1)
        self._group_x.add_incoming(next_x, group_end)
        builder.branch(
            builder.compare("ne", next_x, self._end_x), self._group_head, done := Block()
        )
        builder.start(done)
        builder.emit("ret", VOID)
        return round_end
