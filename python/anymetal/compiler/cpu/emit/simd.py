"""The primitives of SIMD-group functions, as operations on whole vectors."""

from __future__ import annotations

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import I32, I64
from ...ir.values import Instr, Value, constant
from ...passes.reductions import combine
from ..abi import LANES
from ..addresses.patterns import Patterns
from ..lanes import FULL, Lanes


def exclusive_scan(builder: Builder, op: str, vector: Value, mask: Value) -> Value:
    filler = constant(vector.type, 1 if op == "mul" else 0)

    def shifted(value: Value, distance: int) -> Value:
        return builder.shuffle(filler, range(LANES - distance, 2 * LANES - distance), value)

    result = shifted(builder.select(mask, vector, filler), 1)
    for step in range(LANES.bit_length() - 1):
        result = combine(builder, op, shifted(result, 1 << step), result)
    return result


def vectorise_simd_call(lanes: Lanes, patterns: Patterns, instr: Instr, mask: Value) -> Value:
    builder, (_, kind, *rest) = lanes.builder, instr.name.split(".")
    value = lanes.vector(instr.args[0])
    if kind == "ballot":
        return lanes.bits(builder.binary("and", mask, value))
    if kind == "scan":
        return exclusive_scan(builder, rest[0], value, mask)
    return _shuffle(lanes, patterns, builder.select(mask, value, 0), instr.args[1])


def _shuffle(lanes: Lanes, patterns: Patterns, value: Value, source: Value) -> Value:
    builder = lanes.builder
    if source not in lanes.varying:
        return builder.extract(value, builder.binary("and", lanes.scalar(source), LANES - 1))
    pattern = patterns.of(source)
    if pattern and pattern.numbers:
        order = [number % LANES for number in pattern.numbers]
        return lanes.either(
            lanes.every(pattern.checks),
            lambda: [builder.shuffle(value, order)],
            lambda: [_permute(lanes, value, lanes.vector(source))],
        )[0]
    return _permute(lanes, value, lanes.vector(source))


def _permute(lanes: Lanes, value: Value, sources: Value) -> Value:
    builder, half = lanes.builder, LANES // 2
    if lanes.target.mask_registers:
        low, high, *indices = (
            builder.shuffle(vector, range(start, start + half))
            for vector in (value, sources)
            for start in (0, half)
        )
        name, type_ = "llvm.x86.avx512.vpermi2var.d.512", types.vector(I32, half)
        return builder.concatenate([builder.call(name, type_, low, part, high) for part in indices])
    values = lanes.by_lane(1, value)
    indices_of = lanes.by_lane(2, builder.binary("and", sources, LANES - 1))
    return lanes.map_lanes(FULL, I32, lambda lane: values(builder.resize(indices_of(lane), I64)))
