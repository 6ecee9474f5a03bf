"""Lets a SIMD group call the host once for all its lanes. The sanitizer's code does that.

    %r = anymetal.host.call(block, simdgroup, site, condition, operands...)
    %s = anymetal.host.result(block, slot, %r)

`block` starts with a slot of 32 lanes for each operand, and then the function to call. It gets the
mask of the lanes for which `condition` holds. If no operand varies, only lane 0 of each slot is
filled, and the results are uniform too. The first result is in slot 1. The host also hears if the
offsets in slot 0 are known to lie in rows of neighbours, for values as large as those of slot 1.

    %r = anymetal.host.call.load(..., operands..., variable, alignment, kind)

is a load at the offset in its first operand. It needs no call if its lanes follow a pattern, the
host's table allows their range, and none of the bits is undefined. Its kind is a DirectLoad.
csrc/backends/cpu/sanitizer/tables.h has the same layout.
"""

from __future__ import annotations

import functools

from ...ir import effects
from ...ir.types import I16, I32, I64, PTR, VOID
from ...ir.values import FALSE, TRUE, Const, Instr, Undef, Value, uniform_bits, zero
from ..abi import LANES
from ..addresses import windows
from ..addresses.patterns import Pattern, Patterns
from ..lanes import Lanes, constants, wide

_SLOT_BYTES, _SLOTS, _ALIGNMENT = LANES * I64.size, 4, 64
_VALUE, _UNDEFINED = 1, 2  # the slots of a load's results
_FUNCTION, _TABLE = (_SLOTS * _SLOT_BYTES + n * PTR.size for n in range(2))
_TABLE_FIELDS = (PTR, I64, I64, I64, PTR, PTR)  # of DirectLoads
_ROW_WIDTHS = (32, 16, 8)
_QUEUED_BYTES, _SITE_SHIFT, _READS = 88, 10, 1  # of LocalShadow::Waiting


def call_host(lanes: Lanes, patterns: Patterns, instr: Instr, mask: Value) -> Value:
    if instr.calls(effects.HOST_RESULT):
        slot = uniform_bits(instr.args[1]) or 0
        return lanes.remember((slot, instr.args[2]), lambda: _result(lanes, instr, slot))

    def by_call() -> list[Value]:
        _call(lanes, patterns, instr, mask)
        return [_result(lanes, instr, slot) for slot in (_VALUE, _UNDEFINED)]

    if instr.calls(effects.HOST_LOAD) and (direct := _load(lanes, patterns, instr, mask)):
        is_done, loaded = direct
        value, undefined = lanes.either(is_done, lambda: [loaded, zero(loaded.type)], by_call)
        lanes.remember((_UNDEFINED, instr), lambda: undefined)
        return value
    _call(lanes, patterns, instr, mask)
    return zero(I32) if instr.type is VOID else _result(lanes, instr, _VALUE)


def _result(lanes: Lanes, instr: Instr, slot: int) -> Value:
    builder, block = lanes.builder, lanes.scalar(instr.args[0])
    type_ = wide(instr.type) if instr in lanes.varying else instr.type
    return builder.load(type_, builder.gep(block, slot * _SLOT_BYTES), _ALIGNMENT)


def _shape(lanes: Lanes, patterns: Patterns, instr: Instr) -> Value:
    """0 if nothing varies. Otherwise the width of the rows, or 1."""
    offset, value = instr.args[4:6]
    if instr not in lanes.varying or isinstance(value, Undef) or isinstance(offset, Undef):
        return Const(I32, instr in lanes.varying)
    if pattern := patterns.of(offset):
        starts = [
            (class_, place - lane * value.type.size)
            for lane, (class_, place) in enumerate(
                zip(pattern.classes, pattern.offsets, strict=True)
            )
        ]
        for width in _ROW_WIDTHS:
            if all(start == starts[lane - lane % width] for lane, start in enumerate(starts)):
                return lanes.builder.select(lanes.every(pattern.checks), Const(I32, width), 1)
    return Const(I32, 1)


def _call(lanes: Lanes, patterns: Patterns, instr: Instr, mask: Value) -> None:
    builder, block = lanes.builder, lanes.scalar(instr.args[0])
    simdgroup, site, condition, *operands = instr.args[1:]
    shape = _shape(lanes, patterns, instr)

    def call() -> list[Value]:
        for slot, operand in enumerate(operands[:_SLOTS]):
            if not isinstance(operand, Undef):
                address = builder.gep(block, slot * _SLOT_BYTES)
                builder.store(address, lanes.like(instr, operand), _ALIGNMENT)
        function = builder.load(PTR, builder.gep(block, _FUNCTION), PTR.size)
        builder.call(
            "", VOID, block, site, lanes.scalar(simdgroup), lanes.bits(mask), shape, function
        )
        return []

    if condition in lanes.varying:
        mask = builder.binary("and", mask, lanes.vector(condition))
        wanted = lanes.any(mask)
    else:
        wanted = lanes.scalar(condition)
    lanes.either(wanted, call, list)


def _load(
    lanes: Lanes, patterns: Patterns, instr: Instr, mask: Value
) -> tuple[Value, Value] | None:
    """Whether the kernel could read it by itself, and if so the value."""
    builder, varies, unit = lanes.builder, instr in lanes.varying, instr.type
    offset = instr.args[4]
    variable, alignment, bits = (uniform_bits(arg) or 0 for arg in instr.args[-3:])
    kind = effects.DirectLoad(bits)
    if kind & kind.QUEUED:
        alignment = max(alignment, unit.size)
    pattern = patterns.of(offset)
    if not pattern or unit.bits % 8 or any(step % alignment for step in pattern.offsets):
        return None
    table = builder.load(PTR, builder.gep(lanes.scalar(instr.args[0]), _TABLE), PTR.size)
    start, before, *limits, undefined, queue = (
        builder.load(type_, builder.gep(table, variable * len(_TABLE_FIELDS) + n, 8), 8)
        for n, type_ in enumerate(_TABLE_FIELDS)
    )

    def plan_from(origin: Value, lanes_pattern: Pattern) -> windows.Windows | None:
        bases = tuple(builder.gep(origin, base) for base in lanes_pattern.bases)
        return windows.plan(builder, lanes_pattern._replace(bases=bases), unit, 1)

    plans = [plan_from(origin, pattern) for origin in (start, undefined)]
    if not plans[0]:
        return None
    checks = list(pattern.checks)
    for base, (low, high) in zip(pattern.bases, pattern.ranges(), strict=True):
        first = builder.binary("add", builder.binary("add", base, low), before)
        room = builder.intrinsic(
            "usub.sat", limits[bool(kind & kind.PRECEDES_STORE)], Const(I64, high - low + unit.size)
        )
        checks.append(builder.compare("ult", first, room))
        if alignment > 1:
            address = builder.binary("add", builder.to_bits(start), base)
            checks.append(builder.compare("eq", builder.binary("and", address, alignment - 1), 0))

    if kind & kind.QUEUED:
        entry, end = (builder.load(PTR, builder.gep(queue, n, 8), 8) for n in range(2))
        checks.append(builder.compare("ne", entry, end))

    def read(plan: windows.Windows | None) -> Value:
        assert plan
        return windows.load(lanes, plan)[0] if varies else builder.load(unit, plan.starts[0])

    def inside() -> list[Value]:
        if not kind & kind.IN_BLOCK:
            return [TRUE, read(plans[0])]
        is_set = builder.compare("ne", read(plans[1]), 0)
        is_set = lanes.any(builder.binary("and", is_set, mask)) if varies else is_set
        if kind & kind.QUEUED:
            _describe(lanes, instr, pattern, mask, entry)
            following = builder.select(is_set, entry, builder.gep(entry, _QUEUED_BYTES))
            builder.store(queue, following, 8)
        return [builder.invert(is_set), read(plans[0])]

    nothing = zero(wide(unit) if varies else unit)
    is_done, loaded = lanes.either(lanes.every(checks), inside, lambda: [FALSE, nothing])
    return is_done, loaded


def _describe(lanes: Lanes, instr: Instr, pattern: Pattern, mask: Value, entry: Value) -> None:
    """Fill in a read's entry in its queue."""
    builder, size, varies = lanes.builder, instr.type.size, instr in lanes.varying
    simdgroup, site = lanes.scalar(instr.args[1]), instr.args[2]
    thread = builder.binary("mul", simdgroup, LANES)
    thread = thread if varies else builder.binary("add", thread, lanes.first_lane(mask))
    stamp = builder.binary("shl", builder.resize(site, I64), _SITE_SHIFT)
    bases = [builder.resize(base, I32) for base in pattern.bases]
    starts: Value = Undef(wide(I16))
    for number, base in enumerate(bases):
        short = builder.resize(base, I16)
        starts = builder.emit("insertelement", starts.type, starts, short, Const(I32, number))
    ranges = list(zip(bases, pattern.ranges(), strict=True))
    lows = [builder.binary("add", base, low) for base, (low, _) in ranges]
    highs = [builder.binary("add", base, high + size) for base, (_, high) in ranges]
    fields = [
        builder.binary("add", stamp, builder.resize(thread, I64)),
        lanes.bits(mask) if varies else Const(I32, 1),
        Const(I32, size | _READS << 8),
        builder.binary(
            "add", builder.shuffle(starts, pattern.classes), constants(I16, pattern.offsets)
        ),
        functools.reduce(functools.partial(builder.intrinsic, "umin"), lows),
        functools.reduce(functools.partial(builder.intrinsic, "umax"), highs),
    ]
    place = 0
    for field in fields:
        builder.store(builder.gep(entry, place), field)
        place += field.type.size
