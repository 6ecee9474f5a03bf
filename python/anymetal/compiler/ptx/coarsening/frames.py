"""Puts the coarsened kernel together.

  the head, for all the block's threadgroups at once
  for (each of them) { fill its threadgroup memory from the tiles, if the tail reads it;  the tail }
  return

restart:
  for (each of them) the whole kernel, with its checks
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from ...ir import cfg, edit, entry, types
from ...ir.builder import Builder
from ...ir.threadgroup import threadgroup_barrier
from ...ir.types import I1, I32, PTR, VOID
from ...ir.values import FALSE, TRUE, Argument, Block, Const, Function, Instr, Module, Symbol, Value
from ..checks.spans import Region
from ..checks.versions import choose_version
from ..warp import ANY_IN_BLOCK
from .assumptions import ASSUME, VOTE
from .cloning import clone, jump_to
from .copies import Copier, Positions, Shape, members
from .heads import Head
from .sharing import Sharing
from .tiles import Tile

_Member = tuple[Value, Value]


class Frame:
    def __init__(
        self, module: Module, head: Head, sharing: Sharing, tiles: list[Tile], shape: Shape
    ) -> None:
        self._module, self._head, self._sharing, self._tiles = module, head, sharing, tiles
        self._shape, self._size = shape, tuple(head.variant.group_size)
        self._kernel = module.functions[entry.NAME]
        self._builder = Builder(self._kernel)

    def build(self) -> None:
        kernel, builder, head, restart = self._kernel, self._builder, self._head, Block()
        usual, kernel.blocks, kernel.arguments = kernel.blocks, [], head.function.arguments
        for tile in self._tiles:
            count = len(members(self._shape, self._sharing.of(tile.name)))
            self._module.globals[tile.name] = tile.declare(count)
        builder.start(Block())
        sizes = {tile.name: tile.size for tile in self._tiles}
        copier = Copier(builder, self._sharing, self._shape, self._size, sizes, restart)
        copier.run()

        def tail(member: _Member, handed: Sequence[Value]) -> None:
            if head.tail_accesses:
                threadgroup_barrier(builder)
            if "load" in head.tail_accesses:
                for tile in self._tiles:
                    self._copy_back(tile, member)
                threadgroup_barrier(builder)
            self._inline(
                head.tail.blocks, member, dict(zip(head.tail.arguments, handed, strict=True))
            )

        def whole(member: _Member, _: Sequence[Value]) -> None:
            threadgroup_barrier(builder)
            self._inline(usual, member, {})

        self._for_each_member(copier.handed, tail)
        builder.start(restart)
        self._for_each_member([[] for _ in copier.handed], whole)
        _lower_votes(kernel, restart)
        cfg.tidy(kernel)
        edit.remove_dead_code(kernel)

    def _for_each_member(
        self, given: list[list[Value]], write: Callable[[_Member, Sequence[Value]], None]
    ) -> None:
        """In each round, every member's values move to the one before it. Then the kernel ends."""
        builder, front, top, after = self._builder, self._builder.block, Block(), Block()
        if len(given) == 1:
            write((Const(I32, 0), Const(I32, 0)), given[0])
            builder.emit("ret", VOID)
            return
        builder.jump(top)
        builder.start(top)
        number = builder.phi((Const(I32, 0), front))
        queue = [[builder.phi((value, front)) for value in own] for own in given]
        x, y = (builder.binary(op, number, self._shape[0]) for op in ("urem", "udiv"))
        write((x, y), queue[0])
        for own, following in zip(queue, [*queue[1:], queue[-1]], strict=True):
            for phi, value in zip(own, following, strict=True):
                phi.add_incoming(value, builder.block)
        number.add_incoming(builder.binary("add", number, 1), builder.block)
        goes_on = builder.compare("ult", number.args[1], len(given))
        builder.branch(goes_on, top, after).flags = ("rolled",)
        builder.start(after)
        builder.emit("ret", VOID)

    def _inline(self, blocks: list[Block], member: _Member, values: dict[Value, Value]) -> None:
        builder, after = self._builder, Block()
        positions = Positions(builder, self._shape, self._size)

        @functools.cache
        def outer(value: Value) -> Value:
            return positions.of(value, member) if isinstance(value, Argument) else value

        for instr in (i for block in blocks for i in block.instrs if i.op == "alloca"):
            values[instr] = builder.alloca(instr.held, instr.number)
        copies = list(clone(blocks, values, outer).values())
        builder.jump(copies[0])
        self._kernel.blocks += copies
        for block in copies:
            if block.terminator.op == "ret":
                block.instrs[-1] = jump_to(after)
        builder.start(after)

    def _copy_back(self, tile: Tile, member: _Member) -> None:
        builder, axes, length = self._builder, self._sharing.of(tile.name), tile.end - tile.start
        unit = types.integer(8 * math.gcd(length, 2 if tile.layout.swapped else 8))
        x, y = (builder.binary("mul", own, axes >> axis & 1) for axis, own in enumerate(member))
        rows = builder.binary("mul", y, self._shape[0] if axes & 1 else 1)
        source = builder.gep(Symbol(PTR, tile.name), builder.binary("add", x, rows), tile.size)
        slot = entry.Slot("thread_index_in_threadgroup", 0, -1)
        first = builder.binary("mul", entry.argument(self._kernel, slot, I32), unit.size)
        end = self._bytes_in_variable(tile)
        front, body, after = builder.block, Block(), Block()
        builder.branch(builder.compare("ult", first, end), body, after)
        builder.start(body)
        offset = builder.phi((first, front))
        place = builder.gep(source, tile.layout.emit_place(builder, offset))
        target = builder.gep(builder.gep(tile.variable, tile.start), offset)
        builder.store(target, builder.load(unit, place, unit.size), unit.size)
        offset.add_incoming(builder.binary("add", offset, math.prod(self._size) * unit.size), body)
        builder.branch(builder.compare("ult", offset.args[1], end), body, after)
        builder.start(after)

    def _bytes_in_variable(self, tile: Tile) -> Value:
        """A tile also has the addresses of threads that skip an access, which may be outside."""
        builder, length = self._builder, Const(I32, tile.end - tile.start)
        if not isinstance(tile.variable, Argument) or self._head.shared_size(tile.variable):
            return length
        given = builder.resize(Region.of(self._module, tile.variable).after, I32)
        left = builder.intrinsic("usub.sat", given, Const(I32, tile.start))
        return builder.intrinsic("umin", left, length)


def _lower_votes(function: Function, restart: Block) -> None:
    setup = Builder(function)
    failed = setup.alloca(I1)
    setup.store(failed, FALSE)
    function.blocks[0].instrs[-1:-1] = setup.block.instrs

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if instr.calls(ASSUME):
            builder.store(failed, builder.select(instr.args[0], builder.load(I1, failed), TRUE))
        elif instr.calls(VOTE):
            anyone, after = builder.call(ANY_IN_BLOCK, I1, builder.load(I1, failed)), Block()
            choose_version(builder, builder.invert(anyone), after, restart)
            builder.start(after)
        else:
            return None
        return instr

    edit.rewrite(function, rule)
