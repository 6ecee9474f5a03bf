"""Writes the head for several threadgroups at once. What they share is computed only once.

Each instruction is followed by its copies, so their products can be fused, and their loads overlap.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

from ...ir import edit, effects, entry
from ...ir.builder import Builder
from ...ir.types import I32
from ...ir.values import TRUE, Argument, Block, Const, Instr, Symbol, Undef, Value
from ..checks.versions import choose_version
from .cloning import clone, rename_source
from .heads import FINISH, instrs_of
from .sharing import POSITIONS, Region, Sharing

Shape = tuple[int, int]  # how many threadgroups a block runs along x and y
Member = tuple[int, int]  # one of them
_Source = Callable[[Instr, Member], Value]  # what a phi gets by one edge


def members(shape: Shape, axes: int = 3) -> list[Member]:
    """Those that differ along the axes. The first axis counts fastest."""
    across, down = (range(count if axes >> axis & 1 else 1) for axis, count in enumerate(shape))
    return [(x, y) for y, x in itertools.product(down, across)]


def _along(member: Member, axes: int) -> Member:
    return member[0] * (axes & 1), member[1] * (axes >> 1)


class Positions:
    """The kernel's arguments are the block's position, and say nothing else of the grid."""

    def __init__(self, builder: Builder, shape: Shape, group_size: tuple[int, ...]) -> None:
        self._builder, self._shape, self._size = builder, shape, group_size

    def of(self, argument: Argument, member: tuple[Value, Value]) -> Value:
        builder, (role, axis, *_) = self._builder, entry.slot(argument)
        if role not in POSITIONS or axis > 1:
            return argument
        corner = builder.binary("mul", self._input(POSITIONS[0], axis), self._shape[axis])
        group = builder.binary("add", corner, member[axis])
        if role == POSITIONS[0]:
            return group
        local = self._input("thread_position_in_threadgroup", axis)
        return builder.binary("add", builder.binary("mul", group, self._size[axis]), local)

    def _input(self, role: str, axis: int) -> Value:
        return entry.argument(self._builder.function, entry.Slot(role, axis, -1), I32)


class Copier:
    """After `run`, the builder is where the head has finished, and `handed` has what it gave."""

    def __init__(
        self,
        builder: Builder,
        sharing: Sharing,
        shape: Shape,
        group_size: tuple[int, ...],
        tile_sizes: dict[str, int],
        restart: Block,
    ) -> None:
        self._builder, self._sharing, self._shape = builder, sharing, shape
        self._tile_sizes, self._restart = tile_sizes, restart
        self._setup = Builder(builder.function)
        self._positions = Positions(self._setup, shape, group_size)
        self._values: dict[tuple[Value | str, Member], Value] = {}
        self._starts = {block: Block() for block in sharing.graph.order}
        self._edges: dict[Block, list[tuple[Block, _Source]]] = {}
        self.handed: list[list[Value]] = []  # for each member

    def run(self) -> None:
        builder, sharing, first = self._builder, self._sharing, self._builder.block
        builder.jump(self._starts[sharing.graph.entry])
        written, finished = [], first
        for block in sharing.graph.order:
            if block is sharing.graph.entry or block in self._edges:
                written.append(block)
                builder.start(self._starts[block])
                if self._write(block):
                    finished = builder.block
        for phi, block in [(phi, home) for home in written for phi in home.phis]:
            for member in members(self._shape, sharing.of(phi)):
                copy = self._value(phi, member)
                assert isinstance(copy, Instr)
                for source, incoming in self._edges[block]:
                    copy.add_incoming(incoming(phi, member), source)
        first.instrs[-1:-1] = self._setup.block.instrs
        builder.block = finished

    def _value(self, value: Value, member: Member) -> Value:
        if not isinstance(value, Instr | Argument | Symbol):
            return value
        axes = self._sharing.of(value)
        member = _along(member, axes)
        key = value.name if isinstance(value, Symbol) else value, member
        if isinstance(value, Argument) and key not in self._values:
            x, y = (Const(I32, number) for number in member)
            self._values[key] = self._positions.of(value, (x, y))
        elif isinstance(value, Symbol) and key not in self._values:
            number = members(self._shape, axes).index(member)
            self._values[key] = self._setup.gep(value, number * self._tile_sizes.get(value.name, 0))
        return self._values[key]

    def _write(self, block: Block) -> bool:
        """Returns whether the head finishes in it."""
        builder, sharing = self._builder, self._sharing
        for instr in block.instrs[:-1]:
            if instr.calls(FINISH):
                everyone = members(self._shape)
                self.handed = [[self._value(arg, m) for arg in instr.args] for m in everyone]
                return True
            for member in members(self._shape, sharing.of(instr)):
                args = [] if instr.op == "phi" else [self._value(a, member) for a in instr.args]
                copy = self._values[instr, member] = builder.add(instr.copy(instr.type, args))
                copy.blocks = []
        branch, region = block.terminator, sharing.regions.get(block)
        if branch.op == "ret":
            builder.jump(self._restart)
        elif region and not region.may_join:
            self._in_turn(block, region)
        else:
            if sharing.of(branch):
                together, apart = Block(), Block() if region else self._restart
                choose_version(builder, self._agree(branch), together, apart)
                if region:
                    builder.start(apart)
                    self._in_a_loop(block, region)
                builder.start(together)
            copy = builder.add(
                branch.copy(branch.type, [self._value(a, (0, 0)) for a in branch.args])
            )
            copy.blocks = [self._starts[target] for target in branch.blocks]
            for target in block.successors:
                edge = builder.block, lambda phi, member: self._value(phi.incoming(block), member)
                self._edges.setdefault(target, []).append(edge)
        return False

    def _agree(self, branch: Instr) -> Value:
        builder, everyone = self._builder, members(self._shape, self._sharing.of(branch))
        first, *others = (self._value(branch.args[0], member) for member in everyone)
        agree: Value = TRUE
        for other in others:
            agree = builder.binary("and", agree, builder.compare("eq", first, other))
        return agree

    def _in_turn(self, start: Block, region: Region) -> None:
        axes = self._sharing.region_axes[start]
        results: dict[tuple[Instr, Member], Value] = {}
        for member in members(self._shape, axes):
            values: dict[Value, Value] = {}
            given = self._region(
                start, region, functools.partial(self._value, member=member), values
            )
            results.update(((phi, member), value) for phi, value in given.items())
            # Later code may use what all paths compute.
            self._values.update(((i, member), values[i]) for i in instrs_of(region.blocks))
        self._leave(region, axes, results)

    def _in_a_loop(self, start: Block, region: Region) -> None:
        """The same in less code, for a region that seldom runs in turn."""
        builder, sharing, axes = self._builder, self._sharing, self._sharing.region_axes[start]
        everyone, front, top = members(self._shape, axes), builder.block, Block()
        builder.jump(top)
        builder.start(top)
        number, inputs = builder.phi((Const(I32, 0), front)), Builder(builder.function, top)
        earlier = {
            (p, m): builder.phi((Undef(p.type), front)) for p in region.end.phis for m in everyone
        }
        turns = [builder.compare("eq", number, n) for n in range(len(everyone))]
        builder.jump(body := Block())
        jump = top.instrs.pop()

        @functools.cache
        def outer(value: Value) -> Value:
            if isinstance(value, Instr) and sharing.of(value) and effects.is_pure(value):
                return inputs.add(value.copy(value.type, list(map(outer, value.args))))
            if isinstance(value, Symbol) and sharing.of(value) == axes:
                return inputs.gep(value, number, self._tile_sizes[value.name])
            chosen = self._value(value, everyone[0])
            for member, turn in zip(everyone[1:], turns[1:], strict=True):
                chosen = inputs.select(turn, self._value(value, member), chosen)
            return chosen

        builder.start(body)
        given = self._region(start, region, outer, {})
        top.instrs.append(jump)
        results: dict[tuple[Instr, Member], Value] = {}
        for (phi, member), old in earlier.items():
            results[phi, member] = builder.select(turns[everyone.index(member)], given[phi], old)
            old.add_incoming(results[phi, member], builder.block)
        number.add_incoming(builder.binary("add", number, 1), builder.block)
        builder.branch(turns[-1], after := Block(), top).flags = ("rolled",)
        builder.start(after)
        self._leave(region, axes, results)

    def _region(
        self,
        start: Block,
        region: Region,
        outer: Callable[[Value], Value],
        values: dict[Value, Value],
    ) -> dict[Instr, Value]:
        """Writes one copy from the start's branch on, and returns what the phis at its end get."""
        builder, branch, end = self._builder, Block(), Block()
        branch.instrs = start.instrs[-1:]
        copies = clone([branch, *region.blocks], values, outer)
        rename_source(copies.values(), start, copies[branch])
        builder.jump(copies[branch])
        builder.function.blocks += copies.values()
        copies[start] = copies.pop(branch)
        leaving = [block for block in copies if region.end in block.successors]
        for block in leaving:
            edit.redirect(copies[block], region.end, end)
        builder.start(end)
        results: dict[Instr, Value] = {}
        for phi in region.end.phis:
            given = ((phi.incoming(block), copies[block]) for block in leaving)
            results[phi] = builder.phi(
                *((values.get(v) or outer(v), source) for v, source in given)
            )
        return results

    def _leave(self, region: Region, axes: int, results: dict[tuple[Instr, Member], Value]) -> None:
        builder = self._builder
        builder.jump(self._starts[region.end])
        edge = builder.block, lambda phi, member: results[phi, _along(member, axes)]
        self._edges.setdefault(region.end, []).append(edge)
