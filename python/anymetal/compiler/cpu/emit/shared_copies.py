"""Makes accesses lane by lane in a function that all those of one shape share.

In place, such an access takes a test, a loop, a call of the host and perhaps a transposition. A
large kernel has hundreds, which seldom run and would take most of LLVM's time. Here each is a few
stores and a call, which keeps the caller's registers:

    copy(exchange, access, active, data, start, room):
        if every active lane is inside: for each, copy between its address and data
        else: call the host

The addresses are in the exchange, where the host would want them.
"""

from __future__ import annotations

from typing import NamedTuple

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import I32, I64, PTR, VOID, Type
from ...ir.values import Argument, Block, Function, Value
from .. import abi
from ..abi import LANES
from ..addresses import windows
from ..checks.bounds import Bounds, Members
from ..checks.exchange import CALL_HOST, keeping_registers
from ..checks.neighbours import Neighbours
from ..lanes import FULL, Lanes, wide
from ..targets import Target

_ALIGNMENT = 64


class Shape(NamedTuple):
    """Each lane moves `run` units, which lie side by side in memory."""

    unit: Type
    run: int
    is_transposed: bool  # a vector holds one unit of each lane, and not the lanes end to end
    is_left_to_host: bool


class _Addresses(NamedTuple):
    scale: int  # of 32-bit indices, or 0 if each lane has a whole address
    signed: bool
    is_full: bool  # all lanes are active


def copy_lanes(
    lanes: Lanes, bounds: Bounds, members: Members, shape: Shape, units: list[Value], mask: Value
) -> list[Value]:
    """A load if there are no `units` to store. The members must have checks."""
    builder, group = lanes.builder, Neighbours(members)
    data = lanes.buffer(0, shape.unit.size * shape.run)
    _store_all(builder, data, units)
    region = bounds.regions.of(group.first)
    base, indices = lanes.indexed(group.first.args[0])
    addresses = _Addresses(0, False, False)
    limits: tuple[Value, ...] = ()
    if not shape.is_left_to_host:
        scale, signed = (indices.scale, indices.signed) if indices else (0, False)
        addresses = _Addresses(scale, signed, mask is FULL)
        limits = bounds.regions.limits(builder, region, group.size)
    words = ["anymetal.scatter" if units else "anymetal.gather", *shape, *addresses]
    name = ".".join(map(str, words))
    if name not in lanes.helpers:
        lanes.helpers[name] = _Copier(name, lanes.target, shape, addresses).write(bool(units))
    bounds.exchange.move(group, region, base, indices, lanes.bits(mask), data, name, limits)
    loaded = [] if units else _load_all(builder, data, shape)
    return [builder.emit("freeze", vector.type, vector) for vector in loaded]


def _store_all(builder: Builder, data: Value, vectors: list[Value]) -> None:
    for number, vector in enumerate(vectors):
        size = vector.type.size
        builder.store(builder.gep(data, number, size), vector, min(size, _ALIGNMENT))


def _load_all(builder: Builder, data: Value, shape: Shape) -> list[Value]:
    type_ = wide(shape.unit)
    places = (builder.gep(data, number, type_.size) for number in range(shape.run))
    return [builder.load(type_, place, min(type_.size, _ALIGNMENT)) for place in places]


class _Copier:
    def __init__(self, name: str, target: Target, shape: Shape, addresses: _Addresses) -> None:
        self.shape, self.addresses = shape, addresses
        limits = [] if shape.is_left_to_host else [Argument(I64, "start"), Argument(I64, "room")]
        self.function = keeping_registers(name, target, limits)
        self.exchange, _, self.active, self.data = self.function.arguments[:4]
        self.limits: list[Value] = [*limits]
        self.builder = Builder(self.function)
        self.builder.start(Block())
        self.lanes = Lanes(self.builder, target, set())

    def write(self, is_store: bool) -> Function:
        builder, shape, lanes = self.builder, self.shape, self.lanes
        packed = windows.packed(self.data, shape.unit, shape.run)
        if is_store and shape.is_transposed:
            windows.store(lanes, packed, _load_all(builder, self.data, shape))
        if shape.is_left_to_host:
            self._call_host()
        else:
            mask = FULL
            if not self.addresses.is_full:
                mask = builder.emit("bitcast", FULL.type, builder.resize(self.active, I32))
            lanes.either(
                self._are_inside(mask), lambda: self._copy(mask, is_store), self._call_host
            )
        if not is_store and shape.is_transposed:
            _store_all(builder, self.data, windows.load(lanes, packed))
        builder.emit("ret", VOID)
        return self.function

    def _call_host(self) -> list[Value]:
        self.builder.call(CALL_HOST, VOID, *self.function.arguments[:4])
        return []

    def _field(self, name: str) -> Value:
        return self.builder.gep(self.exchange, abi.EXCHANGE.offset(name))

    def _are_inside(self, mask: Value) -> Value:
        builder, lanes, (scale, signed, _) = self.builder, self.lanes, self.addresses
        start, room = self.limits
        if scale:
            indices = builder.load(wide(I32), self._field("indices"))
            places = builder.binary("mul", builder.resize(indices, I64, signed), scale)
            start = builder.binary("sub", start, builder.load(I64, self._field("starts")))
        else:
            places = builder.load(wide(I64), self._field("indices"))
        offsets = builder.binary("sub", places, builder.splat(start, LANES))
        outside = builder.compare("uge", offsets, builder.splat(room, LANES))
        return builder.invert(lanes.any(builder.binary("and", mask, outside)))

    def _copy(self, mask: Value, is_store: bool) -> list[Value]:
        builder, (scale, signed, _) = self.builder, self.addresses
        run = types.vector(types.integer(self.shape.unit.bits), self.shape.run)
        indices = self._field("indices")
        base = builder.load(PTR, self._field("starts"))

        def copy(lane: Value) -> None:
            if scale:
                index = builder.load(I32, builder.gep(indices, lane, I32.size))
                address = builder.gep(base, builder.resize(index, I64, signed), scale)
            else:
                address = builder.load(PTR, builder.gep(indices, lane, PTR.size))
            own = builder.gep(self.data, lane, self.shape.unit.size * self.shape.run)
            source, destination = (own, address) if is_store else (address, own)
            builder.store(destination, builder.load(run, source))

        self.lanes.for_each_lane(mask, copy)
        return []
