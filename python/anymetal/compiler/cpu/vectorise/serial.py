"""Runs an innermost loop as scalar code, one lane after another.

prepare/strided_loops.py says when that pays.
"""

from __future__ import annotations

import functools

from ...ir import effects
from ...ir.cfg import Loop
from ...ir.types import I32, Type, integer
from ...ir.values import ACCESSES, FALSE, Block, Const, Instr, Value, zero
from ..access_kinds import AccessKind
from ..checks.bounds import Bounds
from ..checks.sweeps import Sweeps
from ..lanes import FULL, Lanes, wide
from ..operations import apply


def _in_memory(type_: Type) -> Type:
    """A vector of bools, or of the 24 bits of some bit-fields, would be stored with no gaps."""
    return integer(8 * type_.size) if type_.kind == "int" else type_


class SerialLoop:
    def __init__(
        self, lanes: Lanes, bounds: Bounds, loop: Loop, blocks: list[Block], is_rare: bool = False
    ) -> None:
        """`blocks` are those of the loop, in order. A rare loop gets less code."""
        self.is_rare = is_rare
        self.lanes = lanes
        self.bounds = bounds
        self.builder = lanes.builder
        self.loop = loop
        self.blocks = blocks

    def run(
        self, mask: Value, leaves: list[list[Instr]], exit_varies: bool
    ) -> tuple[dict[Instr, Value], Value]:
        """`leaves` lists those of each exit. Returns their values, and which exit was taken."""
        lanes, builder, header = self.lanes, self.builder, self.loop.header
        instrs = [instr for block in self.blocks for instr in block.instrs]
        starts = header.phis
        inside = set(instrs)
        operands = [
            arg
            for instr in instrs
            for arg in ([instr.incoming(self.loop.latches[0])] if instr in starts else instr.args)
        ]
        inputs = dict.fromkeys([*starts, *(arg for arg in operands if arg not in inside)])
        again = self._computed_again(inputs, starts) if self.is_rare else []
        readers = {
            v: lanes.by_lane(i, self._storable(lanes.like(v, v))) for i, v in enumerate(inputs)
        }
        taken = Instr("leave", I32, [])
        outputs = dict.fromkeys([taken, *(leave for group in leaves for leave in group)])
        varies = {
            value: value in lanes.varying or (value is taken and exit_varies) for value in outputs
        }
        buffers = {v: lanes.buffer(len(inputs) + i, v.type.size) for i, v in enumerate(outputs)}

        def one_lane(unchecked: set[Instr], lane: Value) -> None:
            values = {v: self._restored(read(lane), v) for v, read in readers.items()}
            for instr in again:
                values[instr] = self._instr(instr, [values[arg] for arg in instr.args], lane)
            after = Block()
            for number, exit_block in enumerate(self._copy(values, lane, unchecked)):
                builder.start(exit_block)
                values[taken] = Const(I32, number)
                for value in (taken, *leaves[number]):
                    slot = builder.gep(
                        buffers[value], lane if varies[value] else 0, value.type.size
                    )
                    builder.store(slot, self._storable(values[value]))
                builder.jump(after)
            builder.start(after)

        def all_lanes(unchecked: set[Instr]) -> list[Value]:
            lanes.for_each_lane(mask, functools.partial(one_lane, unchecked), unroll=False)
            return []

        with lanes.scope():
            tested = not self.is_rare and Sweeps(lanes, self.bounds, self.loop, instrs).test()
            sweeping, safe = tested or (set(), FULL)
            any_doubt = (
                lanes.any(builder.binary("and", mask, builder.invert(safe))) if sweeping else FALSE
            )
        lanes.either(
            builder.invert(any_doubt), lambda: all_lanes(sweeping), lambda: all_lanes(set())
        )
        results = {}
        for value, buffer in buffers.items():
            type_ = _in_memory(value.type)
            loaded = builder.load(wide(type_) if varies[value] else type_, buffer)
            results[value] = self._restored(builder.emit("freeze", loaded.type, loaded), value)
        return results, results.pop(taken)

    def _computed_again(self, inputs: dict[Value, None], starts: list[Instr]) -> list[Instr]:
        """Puts their operands in the place of inputs that each lane can compute, and returns those
        in order. As vectors they would be made before the loop, though they are hardly needed."""
        found: dict[Instr, None] = {}

        def expand(value: Value) -> None:
            if value in found or not isinstance(value, Instr):
                return
            if value in self.lanes.varying and effects.is_pure(value):
                del inputs[value]
                for arg in value.args:
                    if arg not in found:
                        inputs[arg] = None
                        expand(arg)
                found[value] = None

        for value in [v for v in inputs if v not in starts and v.type.kind != "float"]:
            expand(value)
        return list(found)

    def _storable(self, value: Value) -> Value:
        element = value.type.element
        return self.builder.resize(value, _in_memory(element)) if element.kind == "int" else value

    def _restored(self, stored: Value, like: Value) -> Value:
        return self.builder.resize(stored, like.type) if like.type.kind == "int" else stored

    def _copy(self, values: dict[Value, Value], lane: Value, unchecked: set[Instr]) -> list[Block]:
        """Write the loop for one thread. Returns a block for each exit, not yet started."""
        builder, before = self.builder, self.builder.block
        copies = {block: Block() for block in self.blocks}
        exits = {edge: Block() for edge in self.loop.exits}
        builder.jump(copies[self.loop.header])
        phis, ends = [], {}
        for block in self.blocks:
            builder.start(copies[block])
            for instr in block.instrs:
                if instr.op == "phi":
                    phis.append((instr, builder.emit("phi", instr.type), values.get(instr)))
                    values[instr] = phis[-1][1]
                else:
                    args = [values[arg] for arg in instr.args]
                    if instr.check and instr not in unchecked:
                        args[0] = self.bounds.scalar(instr, args[0])
                    values[instr] = self._instr(instr, args, lane)
            branch, ends[block] = builder.block.terminator, builder.block
            branch.blocks = [copies.get(target) or exits[block, target] for target in branch.blocks]
        for old, new, start in phis:
            for value, source in zip(old.args, old.blocks, strict=True):
                if source in copies:
                    new.add_incoming(values[value], ends[source])
                else:
                    new.add_incoming(start or zero(old.type), before)
        return list(exits.values())

    def _instr(self, instr: Instr, args: list[Value], lane: Value) -> Value:
        if instr.op == "leave":
            return args[0]
        if instr.calls(effects.LANE):
            return self.builder.resize(lane, I32)
        if instr.calls(effects.REGION):
            self.bounds.regions.choose(args)
            return instr
        if instr.calls(effects.STRAY):
            assert isinstance(instr.args[0], Const)
            self.bounds.exchange.report(instr.args[0].bits, *args[1:])
            return instr
        if effects.is_pure(instr):
            return apply(self.builder, instr, args)
        if instr.op in ACCESSES:
            self.lanes.kinds.note([instr], AccessKind.SERIAL)
        copy = self.builder.add(instr.copy(instr.type, args))
        copy.number = 1
        return copy
