"""Calls a pure function for a SIMD group, with the arguments and the results in memory.

    r = f(a, b)   ->   lanes.f(mask, &a, &b, &r)

A result that is only handed to further calls never leaves its slot, so a call is a few scalar
instructions however wide the vectors are. A call whose arguments are uniform stays scalar.
"""

from __future__ import annotations

import collections

from ...ir import effects, types
from ...ir.types import I8, VOID
from ...ir.values import Function, Instr, Value
from ..abi import LANES
from ..lanes import Lanes, wide
from ..vectorise.functions import ALIGNMENT, PureFunctions


class Calls:
    def __init__(self, lanes: Lanes, function: Function, callees: PureFunctions) -> None:
        self._lanes, self._callees = lanes, callees
        self._slots: dict[Value, Value] = {}
        self._free: dict[int, list[Value]] = collections.defaultdict(list)  # by element size
        self._taken: dict[Instr, dict[int, Instr]] = collections.defaultdict(dict)
        # Slots last to the end of a block, or to a barrier, where other SIMD groups take them.
        self._last_call: dict[tuple[Instr, Value], bool] = {}
        for block in function.blocks if callees.originals else ():
            later: set[Value] = set()
            for instr in reversed(block.instrs):
                if instr.calls(effects.BARRIER):
                    later.clear()
                elif call := effects.pure_call_of(instr):
                    self._last_call[call, instr] = instr not in later
                    self._taken[call][instr.indices[0]] = instr
                elif instr.calls(effects.PURE) and instr in lanes.varying:
                    self._last_call |= {(instr, arg): arg not in later for arg in instr.args}
                    later.update(instr.args)

    def call(self, instr: Instr, mask: Value) -> Value:
        lanes, builder = self._lanes, self._lanes.builder
        if instr not in lanes.varying:
            callee = self._callees.for_one(instr.name)
            return builder.call(callee, instr.type, *map(lanes.scalar, instr.args))
        for arg in instr.args:
            if arg not in self._slots:
                self._slots[arg] = self._take_slot(arg.type.size)
                builder.store(self._slots[arg], lanes.vector(arg), ALIGNMENT)
        results = [self._take_slot(t.size) for t in instr.type.fields]
        given = (self._slots[arg] for arg in instr.args)
        call = builder.call(
            self._callees.for_all(instr.name), VOID, lanes.bits(mask), *given, *results
        )
        for arg in dict.fromkeys(instr.args):
            if self._last_call[instr, arg]:
                self._free[arg.type.size].append(self._slots.pop(arg))
        for index, (slot, type_) in enumerate(zip(results, instr.type.fields, strict=True)):
            # Other passes may have put another call, which takes the slot, before the result.
            if result := self._taken[instr].get(index):
                lanes.values[result] = builder.load(wide(type_), slot, ALIGNMENT)
            if result and not self._last_call[instr, result]:
                self._slots[result] = slot
            else:
                self._free[type_.size].append(slot)
        return call

    def result(self, instr: Instr, call: Instr) -> Value:
        lanes, (index,) = self._lanes, instr.indices
        if call in lanes.varying:
            return lanes.values[instr]
        return lanes.builder.member(lanes.values[call], index)

    def _take_slot(self, size: int) -> Value:
        if self._free[size]:
            return self._free[size].pop()
        return self._lanes.builder.alloca(types.array(I8, size * LANES), ALIGNMENT)
