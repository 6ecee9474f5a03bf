"""Loads whose lanes follow a pattern but lie far apart, such as a column of a tile.

Each lane is one scalar load at a constant distance from a base, so they need no vector of indices,
and one scalar test of the bounds. AMD's processors do that several times as quickly as a gather.
"""

from __future__ import annotations

from ...ir.types import I32
from ...ir.values import Const, Instr, Undef, Value
from ..addresses.patterns import Pattern
from ..checks.bounds import Bounds
from ..lanes import Lanes, wide


def can_load(lanes: Lanes, bounds: Bounds, load: Instr, pattern: Pattern) -> Value:
    """Whether the pattern holds, and all lanes are inside, also those that are off."""
    checks = list(pattern.checks)
    for base, (low, high) in (
        zip(pattern.bases, pattern.ranges(), strict=True) if load.check else ()
    ):
        start, size = lanes.builder.gep(base, low), high - low + load.type.size
        checks.append(bounds.regions.holds(lanes.builder, bounds.regions.of(load), start, size))
    return lanes.every(checks)


def load_each_lane(lanes: Lanes, load: Instr, pattern: Pattern) -> Value:
    builder = lanes.builder
    vector: Value = Undef(wide(load.type))
    for lane, (class_, offset) in enumerate(zip(pattern.classes, pattern.offsets, strict=True)):
        element = builder.load(load.type, builder.gep(pattern.bases[class_], offset))
        vector = builder.emit("insertelement", vector.type, vector, element, Const(I32, lane))
    return vector
