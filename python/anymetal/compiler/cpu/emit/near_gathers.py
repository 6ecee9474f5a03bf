"""Gathers words that lie close together with two loads and a permutation for each register.

A resized image has such addresses. They rise from lane to lane, and a register's worth of them
spans at most two registers. Nothing is loaded beyond the last lane's word.
"""

from __future__ import annotations

from collections.abc import Callable

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import I32
from ...ir.values import Value, constant, zero
from ..abi import LANES
from ..addresses.windows import touch
from ..lanes import Lanes, constants


def gather_near(
    lanes: Lanes, base: Value, offsets: Value, mask: Value, otherwise: Callable[[], list[Value]]
) -> list[Value]:
    """The 32-bit integer at each unsigned offset in bytes."""
    builder, width = lanes.builder, lanes.target.vector_bytes // I32.size
    offsets = builder.emit("freeze", offsets.type, offsets)
    firsts = builder.shuffle(offsets, [lane - lane % width for lane in range(LANES)])
    distances = builder.binary("sub", offsets, firsts)
    # The rotation makes a distance huge unless it is whole words.
    places = builder.intrinsic("fshr", distances, distances, constant(offsets.type, 2))
    lasts = builder.shuffle(places, [lane | width - 1 for lane in range(LANES)])
    limits = builder.intrinsic("umin", lasts, constant(offsets.type, 2 * width - 1))
    are_near = lanes.all(builder.binary("and", mask, builder.compare("ule", places, limits)))

    def permuted() -> list[Value]:
        parts = []
        for first in range(0, LANES, width):
            own = range(first, first + width)
            start = builder.gep(base, builder.extract(offsets, first))
            touch(builder, start, 2 * width * I32.size)
            low, high = [
                _load(builder, start, half * width, builder.shuffle(lasts, own)) for half in (0, 1)
            ]
            parts.append(permute(builder, low, high, builder.shuffle(places, own)))
        return [builder.concatenate(parts)]

    return lanes.either(are_near, permuted, otherwise)


def _load(builder: Builder, start: Value, first: int, last: Value) -> Value:
    """A register of words from number `first` on, as far as number `last`."""
    type_ = last.type
    wanted = builder.compare("sge", last, constants(I32, range(first, first + type_.count)))
    name = f"llvm.masked.load.{types.mangled(type_)}.p0"
    return builder.call(name, type_, builder.gep(start, first, I32.size), wanted, zero(type_))


def permute(builder: Builder, low: Value, high: Value | None, places: Value) -> Value:
    """The words at these places of one register, or of two in a row."""
    if not high:
        name = "avx512.permvar.si.512" if places.type.count == 16 else "avx2.permd"
        return builder.call(f"llvm.x86.{name}", low.type, low, places)
    if places.type.count == 16:
        return builder.call("llvm.x86.avx512.vpermi2var.d.512", low.type, low, places, high)
    low, high = (
        builder.call("llvm.x86.avx2.permd", half.type, half, places) for half in (low, high)
    )
    return builder.select(builder.compare("slt", places, places.type.count), low, high)
