"""Turns the control flow of one thread into that of a SIMD group.

Blocks are written in topological order, each inside the code of its dominator. Taking an edge only
leaves notes for its target: a scalar flag that some lane took it, the mask of those lanes, and the
values for its phis. When its turn comes, a block runs under the union of those masks, or is skipped
if no flag is set. So lanes meet again as early as they can.

    if (c) a(); else b();   ->   if (any(m & c)) a under m & c;  if (any(m & ~c)) b under m & ~c;

A uniform branch keeps its mask and sets one flag, from which LLVM makes the branch again. A loop
repeats while any lane takes its back edge. Its exits wait until it has ended.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from ...ir import effects
from ...ir.cfg import Graph, Loop
from ...ir.values import DIVISIONS, FALSE, TRUE, Block, Instr, Undef, Value, zero
from ...passes.divergence import Divergence
from ...passes.loops import dominated_in_bodies
from ..checks.bounds import Bounds
from ..lanes import EMPTY, FULL, wide
from ..streaming.loop import StreamingLoop
from .instructions import InstructionVectoriser
from .serial import SerialLoop

_MAX_UNGUARDED = 12  # instructions that cost less than a branch around them
_MAX_DUPLICATED = 200


class _Edge(NamedTuple):
    source: Block
    target: Block
    flag: Value
    mask: Value  # empty if the flag is not set


class Lineariser:
    def __init__(
        self,
        graph: Graph,
        divergence: Divergence,
        instructions: InstructionVectoriser,
        serial: set[Loop],
        streaming: dict[Loop, StreamingLoop],
        bounds: Bounds,
    ) -> None:
        self.graph = graph
        self.divergence = divergence
        self.lanes = instructions.lanes
        self.serial = serial
        self.streaming = streaming
        self.bounds = bounds
        self.builder = self.lanes.builder
        self.instructions = instructions
        # Keys: (place, "flag"), (place, "mask"), a phi or a leave. A missing note is zero.
        self.notes: dict[Hashable, Value] = {}
        self.waiting: list[Block | None] = []  # targets that have not had their turn; None returns
        self.leaves: dict[Block, list[tuple[Instr, Block]]] = {}
        self.children = dominated_in_bodies(graph)
        for block in graph.order:
            for instr in block.instrs:
                if instr.op == "leave":
                    self.leaves.setdefault(instr.blocks[0], []).append((instr, block))

    def run(self, mask: Value) -> None:
        self._subtree(self.graph.root, self.graph.entry, mask)

    # Acyclic code

    def _subtree(self, loop: Loop, node: Block, mask: Value, flag: Value = TRUE) -> None:
        """Write `node` and all that it dominates in the body of `loop`."""
        start = len(self.waiting)
        if self.graph.loop_of[node] is loop:
            self._block(loop, node, mask, flag)
        else:
            self._loop(self.graph.loop_of[node], mask)
        for child in self.children.get((loop, node), ()):
            certain = all(target is child for target in self.waiting[start:])
            self.waiting[start:] = [
                target for target in self.waiting[start:] if target is not child
            ]
            self._child(loop, node, child, mask, certain)

    def _child(self, loop: Loop, node: Block, child: Block, mask: Value, certain: bool) -> None:
        flag, own_mask = self._collect(child)
        parted_by = self.divergence.parted_by
        narrower = not certain and not parted_by[child] <= parted_by[node]
        if certain:
            self._subtree(loop, child, mask)
        elif narrower and self._is_trivial(loop, child):
            self._subtree(loop, child, own_mask, flag)
        else:
            self._guard(flag, lambda: self._subtree(loop, child, own_mask if narrower else mask))

    def _collect(self, block: Block) -> tuple[Value, Value]:
        """Take the notes for `block`: define its phis, and return its flag and its mask."""
        for phi in block.phis:
            self._define(phi)
        return self.notes.pop((block, "flag"), FALSE), self.notes.pop((block, "mask"), EMPTY)

    def _define(self, instr: Instr) -> None:
        self.lanes.values[instr] = self.notes.pop(instr, self._nothing(instr))

    def _nothing(self, instr: Instr) -> Value:
        return zero(wide(instr.type) if instr in self.lanes.varying else instr.type)

    def _is_trivial(self, loop: Loop, block: Block) -> bool:
        return (
            self.graph.loop_of[block] is loop
            and (loop, block) not in self.children
            and len(block.successors) == 1
            and len(block.instrs) <= _MAX_UNGUARDED
            and all(
                (effects.is_pure(instr) and instr.op not in DIVISIONS)
                or instr.op in ("phi", "leave")
                for instr in block.instrs[:-1]
            )
        )

    def _guard(self, flag: Value, write: Callable[[], None]) -> None:
        """Write code that is skipped unless `flag` is set. It may add and change notes."""
        builder, inside, after = self.builder, Block(), Block()
        before, outside = dict(self.notes), builder.block
        builder.branch(flag, inside, after)
        builder.start(inside)
        with self.lanes.scope():
            write()
        last = builder.block
        builder.jump(after)
        builder.start(after)
        for key, value in self.notes.items():
            if before.get(key) is not value:
                self.notes[key] = builder.phi(
                    (value, last), (before.get(key) or zero(value.type), outside)
                )

    def _block(self, loop: Loop, block: Block, mask: Value, flag: Value) -> None:
        # Very long code that runs straight through spends its time in fetching instructions.
        is_outweighed = bool(self.graph.loops) or self.lanes.is_very_large
        self.lanes.runs_seldom = loop is self.graph.root and is_outweighed
        for instr in block.instrs[:-1]:
            if instr.op not in ("phi", "leave"):
                self.builder.location = instr.location
                self.instructions.emit(instr, mask)
        self.lanes.in_memory.clear()
        edges = self._edges(block, mask, flag)
        if not edges:
            self.waiting.append(None)
        for edge in edges:
            self._take(loop, edge)

    def _edges(self, block: Block, mask: Value, flag: Value) -> list[_Edge]:
        lanes, builder, branch = self.lanes, self.builder, block.terminator
        if len(block.successors) <= 1:
            return [_Edge(block, target, flag, mask) for target in block.successors]
        value = lanes.like(branch, branch.args[0])
        if branch.op == "br":
            conditions = dict(zip(branch.blocks, (value, builder.invert(value)), strict=True))
        else:
            never: Value = EMPTY if branch in lanes.varying else FALSE
            conditions, matched = dict.fromkeys(branch.blocks, never), never
            for case, target in zip(branch.indices, branch.blocks[1:], strict=True):
                equal = builder.compare("eq", value, case)
                conditions[target] = builder.binary("or", conditions[target], equal)
                matched = builder.binary("or", matched, equal)
            default = branch.blocks[0]
            conditions[default] = builder.binary("or", conditions[default], builder.invert(matched))
        if branch not in lanes.varying:
            return [
                _Edge(block, t, c, builder.select(c, mask, EMPTY)) for t, c in conditions.items()
            ]
        masks = {t: builder.binary("and", mask, c) for t, c in conditions.items()}
        return [_Edge(block, target, lanes.any(taken), taken) for target, taken in masks.items()]

    def _take(self, loop: Loop, edge: _Edge) -> None:
        source, target = edge.source, edge.target
        self.waiting.append(target)
        place: Hashable = target
        if target in loop.blocks:
            for phi in target.phis:
                self._assign(phi, phi.incoming(source), edge, target in self.divergence.joins)
        else:
            place = (loop, source, target)
            for leave in self._leaves_by(loop, source):
                self._assign(leave, leave.args[0], edge, loop in self.divergence.loops)
        for kind, value in (("flag", edge.flag), ("mask", edge.mask)):
            old = self.notes.get((place, kind))
            self.notes[place, kind] = self.builder.binary("or", old, value) if old else value

    def _leaves_by(self, loop: Loop, source: Block) -> list[Instr]:
        """The results of `loop` that exist when it is left from `source`."""
        found = self.leaves.get(loop.header, [])
        return [leave for leave, home in found if self.graph.dominates(home, source)]

    def _assign(self, receiver: Instr, value: Value, edge: _Edge, by_lane: bool) -> None:
        if not isinstance(value, Undef):
            new, old = self.lanes.like(receiver, value), self.notes.get(receiver)
            chosen = edge.mask if by_lane else edge.flag
            self.notes[receiver] = self.builder.select(chosen, new, old) if old else new

    # Loops

    def _loop(self, loop: Loop, mask: Value) -> None:
        lanes, header, start = self.lanes, loop.header, len(self.waiting)
        self.notes |= {phi: lanes.values[phi] for phi in header.phis}
        if loop in self.serial:
            self._one_lane_at_a_time(loop, mask)
        elif loop in self.streaming:
            self._stream(loop, mask)
        elif self._lanes_mostly_agree(loop):
            self.notes[header, "flag"], self.notes[header, "mask"] = TRUE, mask
            self._guard(lanes.all(mask), lambda: self._iterate(loop, FULL, together=True))
            flag, rest = self.notes.pop((header, "flag")), self.notes.pop((header, "mask"))
            self._guard(flag, lambda: self._iterate(loop, rest))
        else:
            self._iterate(loop, mask)
        self._collect(header)
        del self.waiting[start:]

        for leave, _ in self.leaves.get(header, ()):
            self._define(leave)
        for source, target in loop.exits:
            flag = self.notes.pop(((loop, source, target), "flag"), FALSE)
            taken = self.notes.pop(((loop, source, target), "mask"), EMPTY)
            if len(loop.exits) == 1:
                flag, taken = TRUE, mask
            elif loop in self.divergence.loops:
                flag = lanes.any(taken)
            else:
                taken = self.builder.select(flag, mask, EMPTY)
            self._take(loop.parent or loop, _Edge(source, target, flag, taken))
        if not loop.exits:
            self.waiting.append(None)

    def _iterate(self, loop: Loop, mask: Value, together: bool = False) -> None:
        """Write the loop itself. If `together`, it ends as soon as one lane leaves."""
        builder, notes, header = self.builder, self.notes, loop.header
        notes.pop((header, "flag"), None)
        notes.pop((header, "mask"), None)
        carried: dict[Hashable, Value] = {phi: notes.pop(phi) for phi in header.phis}
        if loop in self.divergence.loops and not together:
            carried[header, "mask"] = mask
            carried |= {((loop, *exit_), "mask"): EMPTY for exit_ in loop.exits}
            carried |= {leave: self._nothing(leave) for leave, _ in self.leaves.get(header, ())}
        before, top, after = builder.block, Block(), Block()
        builder.jump(top)
        builder.start(top)
        phis = {key: builder.phi((notes.get(key, value), before)) for key, value in carried.items()}
        notes.update(phis)
        _, own_mask = self._collect(header)
        with self.lanes.scope():
            self._subtree(loop, header, own_mask if (header, "mask") in carried else mask)
            again = notes[header, "flag"]
            if together:
                again = self._all_stay(loop) or self.lanes.all(notes[header, "mask"])
        for key, phi in phis.items():
            phi.add_incoming(notes.setdefault(key, zero(phi.type)), builder.block)
        builder.branch(again, top, after)
        builder.start(after)

    def _stream(self, loop: Loop, mask: Value) -> None:
        """The quick version of a loop, and then a version for what that cannot do."""
        quick, notes = self.streaming[loop], self.notes
        values, more, rest = quick.run(mask, self.instructions.emit)
        notes.update(values.items())
        rest = rest if loop in self.divergence.loops else mask

        def by_lane() -> None:
            """Scalar code takes LLVM less time."""
            self.lanes.values |= {phi: values[phi] for phi in loop.header.phis}
            serial = SerialLoop(self.lanes, self.bounds, loop, [loop.header], is_rare=True)
            results, _ = serial.run(rest, [self._leaves_by(loop, loop.header)], False)
            for leave, value in results.items():
                is_vector = leave in self.lanes.varying
                notes[leave] = (
                    self.builder.select(rest, value, values[leave]) if is_vector else value
                )

        self._guard(more, by_lane if quick.hardly_fails else lambda: self._iterate(loop, rest))

    def _one_lane_at_a_time(self, loop: Loop, mask: Value) -> None:
        serial = SerialLoop(self.lanes, self.bounds, loop, self.graph.blocks_of(loop))
        leaves = [self._leaves_by(loop, source) for source, _ in loop.exits]
        divergent = loop in self.divergence.loops
        results, taken = serial.run(mask, leaves, divergent)
        self.notes.update(results.items())
        for number, exit_ in enumerate(loop.exits):
            chosen = self.builder.compare("eq", taken, number)
            if divergent:
                self.notes[(loop, *exit_), "mask"] = self.builder.binary("and", mask, chosen)
            else:
                self.notes[(loop, *exit_), "flag"] = chosen

    def _lanes_mostly_agree(self, loop: Loop) -> bool:
        """Whether a second copy for the full mask will pay: only the loop's count varies."""
        if loop not in self.divergence.loops or loop.children or len(loop.exits) != 1:
            return False
        instrs = [instr for block in loop.blocks for instr in block.instrs]
        if len(instrs) > _MAX_DUPLICATED or any(instr.calls(effects.BARRIER) for instr in instrs):
            return False
        ((source, _),) = loop.exits
        inside = set(instrs)
        work = list(source.terminator.args)
        while work:
            value = work.pop()
            if isinstance(value, Instr) and value in self.lanes.varying and value in inside:
                if not effects.is_pure(value):
                    return False
                inside.remove(value)
                work += value.args
        return source is loop.latches[0]

    def _all_stay(self, loop: Loop) -> Value | None:
        """A scalar test for the loop of one block, so that the vector one can move out of it."""
        branch = loop.header.terminator
        if len(loop.blocks) > 1 or branch.op != "br":
            return None
        return self.instructions.patterns.surely(branch.args[0], branch.blocks[0] is loop.header)
