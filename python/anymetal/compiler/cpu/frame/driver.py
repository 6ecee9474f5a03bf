"""The entry point, with the loops that take a kernel's body through a run of threadgroups.

for each row of the grid, and each threadgroup in it:
  for each SIMD group:
    the body

A body with barriers gets such an inner loop for each of its parts: see phases.py.
"""

from __future__ import annotations

from ...ir import effects, types
from ...ir.builder import Builder
from ...ir.types import I16, I32, I64, PTR, VOID, round_up
from ...ir.values import TRUE, Argument, Block, Const, Function, Instr, Value, zero
from ...records import LaneLayout
from .. import abi
from ..abi import LANES
from ..lanes import FULL, IOTA
from ..targets import Target
from .phases import MOST_SIMDGROUPS, Body, Stop, run_in_phases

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
        self.scratch = scratch = Argument(PTR, "scratch", aligned)
        self.exchange = Argument(PTR, "exchange", aligned)
        arguments = [self.dispatch, run, self.threadgroup_memory, scratch, self.exchange]
        self.function = Function(abi.ENTRY_NAME, VOID, arguments)
        self.function.exported = True
        self.function.attributes = (
            f'nounwind null_pointer_is_valid "no-builtins" {_PROBES} {target.attributes}'
        )

        self.once = Builder(self.function)  # for what is the same in the whole run
        self.once.start(Block())
        self._fields: dict[tuple[str, int], Value] = {}
        self._threadgroup_pointers: dict[Value | int, Value] = {}
        self.builder = builder = Builder(self.function)
        first = [self._field(run, abi.RUN, "first", axis) for axis in range(3)]
        self._count = self._field(run, abi.RUN, "count")
        self._end_x = self.once.binary("add", first[0], self._count)
        self._more_rows = self._field(run, abi.RUN, "moreRows")
        taken = self.once.gep(self.exchange, abi.EXCHANGE.offset("moreRows"))
        self.once.store(taken, self._more_rows, I32.size)
        self.size = [self._size(run, axis) for axis in range(3)]
        self.thread_count = self.product(self.size)
        self.simdgroup_count = self.groups_of(self.thread_count, LANES)

        self._row_head = builder.start(Block())
        # The row's position along y and z, and how many rows came before it.
        self._row = [builder.phi((start, self.once.block)) for start in (*first[1:], zero(I32))]
        builder.jump(group_head := Block())
        self._group_head = builder.start(group_head)
        self._group_x = builder.phi((first[0], self._row_head))
        self.group: list[Value] = [self._group_x, *self._row[:2]]
        builder.jump(head := Block())
        self._head = builder.start(head)
        # The position of the SIMD group's first thread, and the SIMD group's index.
        self._counters = [builder.phi((zero(I32), self._group_head)) for _ in range(4)]
        # The masks change nothing, but tell LLVM what it needs to drop checks for overflow.
        self.simdgroup = builder.binary("and", self._counters[3], LANES - 1)
        self.corner = [builder.binary("and", c, abi.MAX_THREADS - 1) for c in self._counters[:3]]
        self.corner[0] = builder.binary("and", self.corner[0], -LANES if layout.row == LANES else 0)
        self._frame_offset = builder.emit(
            "mul", I64, builder.resize(self.simdgroup, I64), zero(I64)
        )
        self.frame = builder.gep(scratch, self._frame_offset)

        self.body_start = 0  # its position in the function's blocks
        self._stops: list[Stop] = []
        self.last_block = head
        self.has_nontemporal_stores = False

    def _field(
        self, record: Value, struct: abi.Struct, name: str, index: int = 0, is_pointer: bool = False
    ) -> Value:
        type_ = PTR if is_pointer else types.integer(struct.bits(name))
        return self.once.load(type_, self.once.gep(record, struct.offset(name, index)), type_.size)

    def _size(self, run: Value, axis: int) -> Value:
        size = self._field(run, abi.RUN, "size", axis)
        return self.once.binary("and", size, 2 * abi.MAX_THREADS - 1)

    def dispatch_field(self, name: str, index: int = 0, is_pointer: bool = False) -> Value:
        if (name, index) not in self._fields:
            field = self._field(self.dispatch, abi.DISPATCH, name, index, is_pointer)
            self._fields[name, index] = field
        return self._fields[name, index]

    def buffer(self, index: int) -> Value:
        return self.dispatch_field("buffers", index, is_pointer=True)

    def texture_field(self, offset: int, type_: types.Type) -> Value:
        table = self.dispatch_field("textures", is_pointer=True)
        return self.once.load(type_, self.once.gep(table, offset), type_.size)

    def log(self) -> Value:
        status = self.dispatch_field("status", is_pointer=True)
        return self._field(status, abi.STATUS, "log", is_pointer=True)

    def threadgroup_pointer(self, index: int) -> Value:
        return self._in_threadgroup_memory(self.dispatch_field("threadgroupOffsets", index))

    def threadgroup_variable(self, offset: int) -> Value:
        return self._in_threadgroup_memory(offset)

    def _in_threadgroup_memory(self, offset: Value | int) -> Value:
        """Always the same value, so that an address can be traced back to it."""
        if offset not in self._threadgroup_pointers:
            self._threadgroup_pointers[offset] = self.once.gep(self.threadgroup_memory, offset)
        return self._threadgroup_pointers[offset]

    def opaque_full_mask(self) -> Value:
        """All lanes, but LLVM cannot tell."""
        negated = self.once.binary("sub", zero(I32), self.dispatch_field("version"))
        return self.once.emit("bitcast", FULL.type, self.once.binary("ashr", negated, 31))

    def threadgroup_length(self, index: int) -> Value:
        return self.once.resize(self.dispatch_field("threadgroupLengths", index), I64)

    def publish_group(self) -> None:
        """Tell the host which threadgroup is running."""
        builder = Builder(self.function)
        earlier = builder.binary("mul", self._row[2], self._count)
        place = builder.gep(self.exchange, abi.EXCHANGE.offset("group"))
        builder.store(place, builder.binary("add", earlier, self._group_x), I32.size)
        self._group_head.instrs[-1:-1] = builder.block.instrs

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
        self._stops.append(Stop(before, after, waits))

    def finish(self, frame_bytes: int) -> int:
        """Close the loops, and return the size of the scratch memory."""
        builder, blocks = self.builder, self.function.blocks[self.body_start :]
        rows = self.dispatch_field("groups", 1)
        if self._stops:
            # One line more keeps the same variable of all frames out of one cache set.
            stride = round_up(frame_bytes, abi.ALIGNMENT) | abi.ALIGNMENT
            self._frame_offset.args[1] = Const(I64, stride)
            frame_bytes = stride * MOST_SIMDGROUPS
            self._close_phases(blocks)
        else:
            self.once.jump(self._row_head)
            builder.block = self._head
            builder.jump(blocks[0])
            builder.block = self.last_block
            self._count_simdgroups(self._counters, self._head)

        next_x = builder.binary("add", self._group_x, 1)
        self._group_x.add_incoming(next_x, builder.block)
        more = builder.compare("ne", next_x, self._end_x)
        builder.branch(more, self._group_head, row_end := Block())
        builder.start(row_end)
        self._count_rows(rows)
        if self.has_nontemporal_stores:
            builder.call(effects.STORE_FENCE, VOID)
        builder.emit("ret", VOID)
        return frame_bytes

    def _count_rows(self, rows: Value) -> None:
        """Close the loop over them, and go on after it. The grid has that many along y."""
        builder, (y, z, done) = self.builder, self._row
        below = builder.binary("add", y, 1)
        wraps = builder.compare("eq", below, rows)
        following = (
            builder.select(wraps, zero(I32), below),
            builder.binary("add", z, builder.resize(wraps, I32)),
            builder.binary("add", done, 1),
        )
        for phi, value in zip(self._row, following, strict=True):
            phi.add_incoming(value, builder.block)
        builder.branch(builder.compare("ne", done, self._more_rows), self._row_head, end := Block())
        builder.start(end)

    def _close_phases(self, blocks: list[Block]) -> None:
        """A phase may start at any SIMD group, so their positions are first put into a table."""
        builder, axes = self.builder, range(3)
        table = builder.alloca(types.array(I16, 4 * MOST_SIMDGROUPS))

        def place(index: Value, axis: int) -> Value:
            return builder.gep(builder.gep(table, index, 4 * I16.size), axis, I16.size)

        def bind(builder: Builder, index: Value) -> dict[Value, Value]:
            corner = [
                builder.resize(builder.load(I16, place(index, a), I16.size), I32) for a in axes
            ]
            own: dict[Value, Value] = dict(zip(self._counters, [*corner, index], strict=True))
            for instr in self._head.instrs[len(own) :]:
                own[instr] = builder.add(
                    instr.copy(instr.type, [own.get(a, a) for a in instr.args])
                )
            return own

        fill = builder.start(Block())
        counters = [builder.phi((zero(I32), self.once.block)) for _ in self._counters]
        for axis in axes:
            builder.store(place(counters[3], axis), builder.resize(counters[axis], I16), I16.size)
        self._count_simdgroups(counters, fill)
        builder.jump(self._row_head)
        for phi in self._row:
            phi.blocks[0] = builder.block

        builder.block = self._group_head
        self._group_head.instrs.pop()
        self.function.blocks.remove(self._head)
        body = Body(blocks, self.last_block, self._stops, bind)
        run_in_phases(builder, self.once, body, self.simdgroup_count)
        self.once.jump(fill)

    def _count_simdgroups(self, counters: list[Instr], head: Block) -> None:
        """Close a loop over them, and go on after it."""
        builder, row = self.builder, self.layout.row or LANES
        x, y, z, index = counters
        following: list[Value] = []
        carry: Value = TRUE
        for counter, step, size in zip((x, y), (row, LANES // row), self.size, strict=False):
            moved = builder.binary("add", counter, builder.select(carry, Const(I32, step), 0))
            carry = builder.compare("uge", moved, size)
            following.append(builder.select(carry, zero(I32), moved))
        following.append(builder.binary("add", z, builder.resize(carry, I32)))
        following.append(builder.binary("add", index, 1))
        for phi, value in zip(counters, following, strict=True):
            phi.add_incoming(value, builder.block)
        more = builder.compare("ult", following[-1], self.simdgroup_count)
        builder.branch(more, head, after := Block())
        builder.start(after)
