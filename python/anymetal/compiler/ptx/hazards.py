"""Keeps the order of accesses that lanes of one warp may share with no barrier between them.

Lock step promises that order, and CUDA loses it in two ways. Its compilers reorder accesses that
differ for one thread, so those become volatile. And lanes that have parted need not wait for each
other, so where they join they get a barrier for the warp.

    if (lane == 0) s[0] = x;        if (lane == 0) s[0] = x;  (volatile)
    y = s[0];                  ->   simdgroup_barrier();
                                    y = s[0];                 (volatile)

Sets of accesses are the bits of an integer.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator

from ..ir import edit, effects
from ..ir.cfg import Graph
from ..ir.origins import UNKNOWN, Origin
from ..ir.types import VOID
from ..ir.values import Block, Function, Instr
from ..passes.divergence import Divergence
from .converge import is_partial
from .memory import Memory, is_ordered

_BARRIERS = (effects.BARRIER, effects.SIMD_BARRIER)


def keep_lock_step(
    function: Function, graph: Graph, divergence: Divergence, memory: Memory
) -> bool:
    """Returns whether it found any such accesses."""
    hazards = _Hazards(function, graph, memory)
    return hazards.join_lanes(divergence) | hazards.fix_order()


def _members(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


class _Hazards:
    def __init__(self, function: Function, graph: Graph, memory: Memory) -> None:
        self.graph = graph
        self.memory = memory
        self.homes = edit.homes(function)
        self.used = {arg for instr in function.instrs() for arg in instr.args}
        self.accesses = [i for i in function.instrs() if i in memory.targets and self._origins(i)]
        self.bit = {instr: 1 << number for number, instr in enumerate(self.accesses)}
        self.conflicts = self._relate(memory.may_overlap)
        # A compiler can tell two addresses apart only if they have one origin.
        self.movable = self._relate(lambda one, other: one == other or UNKNOWN in (one, other))

    def _origins(self, instr: Instr) -> frozenset[Origin]:
        memory = self.memory
        return frozenset(
            origin
            for origin in memory.targets[instr]
            if (origin == UNKNOWN or memory.is_buffer(origin) or memory.is_shared(origin))
            and not memory.never_changes(origin)
        )

    def _kind(self, instr: Instr) -> Hashable:
        """Accesses of one kind give the same result in any order. None is no kind."""
        commutes = instr.op == "atomicrmw" and instr.name != "xchg" and instr not in self.used
        return instr.name if commutes else "load" if instr.op == "load" else None

    def _relate(self, related: Callable[[Origin, Origin], bool]) -> dict[Instr, int]:
        classes: dict[tuple[frozenset[Origin], Hashable], int] = {}
        keys = [(self._origins(instr), self._kind(instr)) for instr in self.accesses]
        for number, key in enumerate(keys):
            classes[key] = classes.get(key, 0) | 1 << number
        found = {
            (origins, kind): sum(
                bits
                for (others, other_kind), bits in classes.items()
                if (kind is None or kind != other_kind)
                and any(related(one, other) for one in origins for other in others)
            )
            for origins, kind in classes
        }
        return {instr: found[key] for instr, key in zip(self.accesses, keys, strict=True)}

    def _flow(self, forwards: bool) -> dict[Block, int]:
        """The accesses with a way to the start of each block, or from it, that has no barrier."""
        graph, own, crossed = self.graph, {}, set()
        for block in graph.order:
            own[block] = 0
            for instr in reversed(block.instrs) if forwards else block.instrs:
                if instr.calls(_BARRIERS):
                    break
                own[block] |= self.bit.get(instr, 0)
            else:
                crossed.add(block)
        entering, leaving, changed = dict.fromkeys(own, 0), dict(own), True
        while changed:
            changed = False
            for block in graph.order if forwards else reversed(graph.order):
                bits = 0
                for other in graph.predecessors[block] if forwards else block.successors:
                    bits |= leaving[other]
                if bits != entering[block]:
                    entering[block], changed = bits, True
                    leaving[block] |= bits if block in crossed else 0
        return entering if forwards else leaving

    def join_lanes(self, divergence: Divergence) -> bool:
        graph = self.graph
        parted = sum(
            bit for i, bit in self.bit.items() if is_partial(self.homes[i], graph, divergence)
        )
        if not parted:
            return False
        before, after, found = self._flow(forwards=True), self._flow(forwards=False), False
        # The order of what comes after a loop is kept where the loop is left.
        loops = {*divergence.loops}
        for block in divergence.joins | {t for loop in divergence.loops for _, t in loop.exits}:
            loops.update(loop for loop in graph.loops if block in loop.blocks)
        inside = {
            loop: sum(bit for instr, bit in self.bit.items() if self.homes[instr] in loop.blocks)
            for loop in (graph.root, *loops)
        }
        for block in divergence.joins | {target for loop in loops for _, target in loop.exits}:
            earlier = (self.accesses[number] for number in _members(before[block] & parted))
            later = after[block] & inside.get(graph.loop_of[block], -1)
            if any(self.conflicts[instr] & later for instr in earlier):
                barrier = Instr("call", VOID, [])
                barrier.name, found = effects.SIMD_BARRIER, True
                block.instrs.insert(len(block.phis), barrier)
        return found

    def fix_order(self) -> bool:
        fixed = 0
        same_address: dict[object, int] = {}
        for instr, bit in self.bit.items():
            same_address[instr.args[0]] = same_address.get(instr.args[0], 0) | bit
        for block, earlier in self._flow(forwards=True).items():
            recent = 0
            for instr in block.instrs:
                if instr.calls(_BARRIERS):
                    earlier = recent = 0
                if instr not in self.bit:
                    continue
                # No compiler swaps two accesses to one address. In another round it is another.
                pointer = instr.args[0]
                moves = pointer in self.homes and self.graph.loop_of[self.homes[pointer]].parent
                others = (earlier | recent) & ~same_address[pointer] | (earlier if moves else 0)
                if others := others & self.movable[instr] & self.conflicts[instr]:
                    fixed |= others | self.bit[instr]
                recent |= self.bit[instr]
        for number in _members(fixed):
            if not is_ordered(instr := self.accesses[number]):
                instr.flags += ("volatile",)
        return bool(fixed)
