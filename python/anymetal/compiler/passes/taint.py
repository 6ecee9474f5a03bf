"""Follows undefined values from where they are read to where they are used.

An undefined value does no harm until it is *used*: until it reaches device memory, an address, an
atomic, or a branch that decides more than a value. `Flow` finds the values that may be undefined.
`Propagation` gives each of them a shadow that says, as the kernel runs, which of its bits are.
The sanitizer follows memory that was never written in this way, and compiler/bounds follows what
was read outside an array.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable

from ..ir import cfg, effects, types
from ..ir.builder import Builder
from ..ir.cfg import Graph
from ..ir.origins import Origin
from ..ir.types import I1, I8, I64, VOID
from ..ir.values import ACCESSES, FALSE, Block, Const, Function, Instr, Value, zero
from .provenance import Place, at_start, trace
from .shadows import Shadows, shadow_type

_MAX_REGION = 64  # blocks

_ALIGNMENT = 8  # of each variable's shadow, whatever its own is


def members(bits: int) -> list[int]:
    """Of a set that has a bit for each."""
    found = []
    while bits:
        found.append(bits.bit_length() - 1)
        bits ^= 1 << found[-1]
    return found


class Flow:
    """Which values may be undefined, and from which sources. A set of sources has a bit for each.

    `seeds` holds the instructions that are sources. `variables` gives the variables that an access
    touches, if they can all have a shadow. Without `follows_choices`, a value is not undefined only
    because an undefined condition has picked it.
    """

    def __init__(
        self,
        function: Function,
        seeds: dict[Instr, int],
        variables: Callable[[Instr], Collection[Origin]],
        follows_choices: bool = True,
    ) -> None:
        self._follows_choices = follows_choices
        self.graph = cfg.tidy(function)
        self.variables = variables
        self.sources: dict[Value, int] = {}
        self.held: dict[Origin, int] = {}  # the sources of what each variable holds
        # Branches that only choose between values, and for each block the ones that led to it.
        self.choices: set[Instr] = set()
        self.chosen_by: dict[Block, list[Value]] = {}
        is_pure = functools.cache(lambda block: all(map(self._computes, block.instrs[:-1])))
        for block in self.graph.order if seeds else ():
            if len(block.successors) > 1 and (region := _pure_region(self.graph, block, is_pure)):
                self.choices.add(block.terminator)
                for member in region:
                    self.chosen_by.setdefault(member, []).append(block.terminator.args[0])
        while seeds and self._spread(function, seeds):
            pass

    def of(self, values: Iterable[Value]) -> int:
        found = 0
        for value in values:
            found |= self.sources.get(value, 0)
        return found

    def is_shadowed(self, instr: Instr) -> bool:
        """Whether it accesses a variable that may hold undefined values."""
        return instr.op in ACCESSES and not self.held.keys().isdisjoint(self.variables(instr))

    def _computes(self, instr: Instr) -> bool:
        is_call = instr.calls((effects.PURE, effects.REACHED)) or instr.op == "extractvalue"
        return is_call or instr.op in ("phi", "load") or effects.is_pure(instr)

    def _spread(self, function: Function, seeds: dict[Instr, int]) -> bool:
        changed = False
        for instr in function.instrs():
            if instr.op == "store":
                stored = self.stored(instr)
                for variable in self.variables(instr) if stored else ():
                    changed |= bool(stored & ~self.held.get(variable, 0))
                    self.held[variable] = self.held.get(variable, 0) | stored
            elif instr.type is not VOID and (found := seeds.get(instr, 0) | self.inherited(instr)):
                changed |= found != self.sources.get(instr)
                self.sources[instr] = found
        return changed

    def stored(self, store: Instr) -> int:
        """The sources of what it puts into its variable."""
        return 0 if effects.is_atomic(store) else self.sources.get(store.args[1], 0)

    def inherited(self, instr: Instr) -> int:
        """The sources that its result takes from its operands, or from memory."""
        if instr.op in ACCESSES:
            found = self.of(instr.args) if instr.op == "load" else 0
            for variable in self.variables(instr) if self.held else ():
                found |= self.held.get(variable, 0)
            return found
        if instr.calls((effects.HOST_CALL, effects.OUTSIDE_READ)):
            return 0
        args = effects.operands(instr)
        if not self._follows_choices:
            return self.of(args[instr.op == "select" and instr.type is not I1 :])
        found = self.of(args)
        for block in instr.blocks if instr.op == "phi" else ():
            found |= self.of(self.chosen_by.get(block, ()))
        return found


def _pure_region(graph: Graph, start: Block, is_pure: Callable[[Block], bool]) -> list[Block]:
    """A branch and the blocks up to where its paths meet, if those do nothing but compute.

    Whole loops may lie inside. A branch that ends a loop has no such region.
    """
    if any(graph.loop_of[start].blocks.isdisjoint([target]) for target in start.successors):
        return []
    region, frontier = [start], set(start.successors)
    while len(frontier) > 1 and len(region) < _MAX_REGION:
        block = min(frontier, key=graph.position.__getitem__)
        if graph.position[block] <= graph.position[region[-1]] or not block.successors:
            return []
        if not is_pure(block) or not graph.dominates(start, block):
            return []
        region.append(block)
        frontier = (frontier | set(block.successors)).difference(region[1:])
    return region if len(frontier) == 1 else []


class Propagation:
    """Computes the shadows. A subclass says where they come from, and what a use does."""

    def __init__(self, function: Function, flow: Flow) -> None:
        self.function = function
        self.flow = flow
        self.shadows = Shadows()
        # For an access to a variable that has a shadow: that memory, and the offset in it.
        self.places: dict[Instr, tuple[Value, Value]] = {}

    def before(self, builder: Builder, instr: Instr) -> None:
        """Write what must precede it."""
        raise NotImplementedError

    def shadow(self, builder: Builder, instr: Instr) -> Value:
        """Write what must follow it, to get its shadow."""
        raise NotImplementedError

    def run(self) -> None:
        self._shadow_private_variables()
        phis: list[tuple[Instr, Instr]] = []
        for block in self.function.blocks:
            builder, leading = Builder(self.function, Block()), block.phis
            for phi in leading:
                if phi in self.flow.sources:
                    phis.append((phi, builder.emit("phi", shadow_type(phi))))
                    self.shadows.values[phi] = phis[-1][1]
            builder.block.instrs += leading
            for instr in block.instrs[len(leading) :]:
                builder.location = instr.location
                self.before(builder, instr)
                builder.block.instrs.append(instr)
                if instr in self.flow.sources:
                    self.shadows.values[instr] = self.shadow(builder, instr)
            block.instrs = builder.block.instrs
        for phi, shadow in phis:
            for value, block in zip(phi.args, phi.blocks, strict=True):
                builder, jump = Builder(self.function, block), block.instrs.pop()
                choices = self.flow.chosen_by.get(block, [])
                chosen = self.shadows.chosen(builder, self.shadows.of(value), choices)
                shadow.add_incoming(chosen, block)
                block.instrs.append(jump)

    def move_shadow(self, builder: Builder, access: Instr) -> Value:
        """Load or store the shadow of what an access in `places` moves."""
        address, align = builder.gep(*self.places[access]), min(access.number, _ALIGNMENT)
        if access.op == "store":
            moved = builder.store(address, self.shadows.of(access.args[1]), align)
        else:
            moved = builder.load(shadow_type(access), address, align)
        moved.space, moved.pointer_space = access.space, access.pointer_space
        return moved

    def _shadow_private_variables(self) -> None:
        """One array holds all their shadows."""
        flow = self.flow
        accesses = [
            instr
            for instr in self.function.instrs()
            if flow.is_shadowed(instr) and all(isinstance(v, Instr) for v in flow.variables(instr))
        ]
        if not accesses:
            return
        end = 0

        def root(_: Builder, variable: Value) -> Place:
            nonlocal end
            start = end
            if isinstance(variable, Instr):
                end += types.round_up(variable.held.size, _ALIGNMENT)
            return at_start(0)[0], Const(I64, start)

        found = trace(self.function, [instr.args[0] for instr in accesses], root)
        builder = Builder(self.function)
        memory = builder.emit("alloca", types.PTR)
        memory.held, memory.number = types.array(I8, end), _ALIGNMENT
        clear = builder.call("llvm.memset.p0.i64", VOID, memory, zero(I8), Const(I64, end), FALSE)
        clear.number, clear.space = _ALIGNMENT, accesses[0].space
        self.function.blocks[0].instrs[:0] = builder.block.instrs
        self.places |= {instr: (memory, found[instr.args[0]][1]) for instr in accesses}
