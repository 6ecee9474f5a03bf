"""Vectorises atomic updates: once for the whole SIMD group where that is the same, else by lane.

One worker runs a whole threadgroup, so in threadgroup memory a plain load and store are atomic.
"""

from __future__ import annotations

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import I1, VOID
from ...ir.values import Instr, Value
from ...passes.reductions import combine
from ..access_kinds import AccessKind
from ..addresses.spaces import OWNED
from ..checks.bounds import Bounds
from ..lanes import Lanes
from . import simd
from .memory import lane_addresses
from .reductions import reduce

# For each update, how the operands of several lanes make one.
_MERGED_BY = {
    "add": "add",
    "sub": "add",
    "fadd": "add",
    "fsub": "add",
    "min": "smin",
    "max": "smax",
}
_MERGED_BY |= {name: name for name in ("and", "or", "xor", "umin", "umax")}


def vectorise_atomic(
    lanes: Lanes, bounds: Bounds, instr: Instr, mask: Value, result_is_used: bool
) -> None:
    builder, pointer = lanes.builder, instr.args[0]
    merge = (
        _MERGED_BY.get(instr.name) if pointer not in lanes.varying and instr.held is VOID else None
    )
    if merge and (not result_is_used or instr.name in ("add", "sub")):
        lanes.kinds.note([instr], AccessKind.SCALAR)
        operands = lanes.vector(instr.args[1])
        address = bounds.scalar(instr, lanes.scalar(pointer))
        old = _update(builder, instr, [address, *reduce(lanes, merge, [operands], mask)])
        if result_is_used:
            earlier = simd.exclusive_scan(builder, "add", operands, mask)
            lanes.values[instr] = builder.binary(instr.name, lanes.splat(old), earlier)
        return
    lanes.kinds.note([instr], AccessKind.SCATTERED)
    readers = [lane_addresses(lanes, pointer, 1)]
    readers += [lanes.by_lane(2 + i, lanes.like(arg, arg)) for i, arg in enumerate(instr.args[1:])]

    def update(lane: Value) -> Value:
        args = [read(lane) for read in readers]
        return _update(builder, instr, [bounds.scalar(instr, args[0]), *args[1:]])

    if result_is_used:
        lanes.values[instr] = lanes.map_lanes(mask, instr.type, update)
    else:
        lanes.for_each_lane(mask, update)


def _update(builder: Builder, instr: Instr, args: list[Value]) -> Value:
    if instr.held is not VOID:  # a half or a bfloat, which is kept as its bits
        args = [args[0], builder.from_bits(args[1], instr.held)]
        return builder.to_bits(builder.add(instr.copy(instr.held, args)))
    if instr.space in OWNED and (instr.name in (*_MERGED_BY, "xchg") or instr.op == "cmpxchg"):
        old = builder.load(instr.type, args[0], instr.number)
        builder.store(args[0], _new_value(builder, instr, old, args[1:]), instr.number)
        return old
    if instr.op == "atomicrmw":
        return builder.add(instr.copy(instr.type, args))
    pair = builder.add(instr.copy(types.struct((instr.type, I1), False), args))
    return builder.member(pair, 0)


def _new_value(builder: Builder, instr: Instr, old: Value, operands: list[Value]) -> Value:
    if instr.op == "cmpxchg":
        return builder.select(builder.compare("eq", old, operands[0]), operands[1], old)
    if instr.name == "xchg":
        return operands[0]
    if instr.name in ("sub", "fsub"):
        return builder.binary(instr.name, old, operands[0])
    return combine(builder, _MERGED_BY[instr.name], old, operands[0])
