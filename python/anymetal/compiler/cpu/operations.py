"""Arithmetic on scalars and on vectors of lanes. None of it traps, whatever its operands are."""

from __future__ import annotations

from ..ir import types
from ..ir.builder import Builder
from ..ir.types import DOUBLE, FLOAT, I32, I64
from ..ir.values import (
    BINARY,
    CASTS,
    DIVISIONS,
    FALSE,
    SHIFTS,
    Const,
    Instr,
    Value,
    constant,
    uniform_bits,
)
from ..passes.intrinsics import WITH_FLAG_ARGUMENT, base_name
from .lanes import Lanes, wide

# These promise something about the operands, which lanes that are off need not keep.
_PROMISES = ("nuw", "nsw", "disjoint")


def apply(builder: Builder, instr: Instr, args: list[Value]) -> Value:
    """What the pure instruction `instr` gives for `args`, which are all scalars or all vectors."""
    op, type_ = instr.op, types.like(args[-1].type, instr.type)
    if op == "gep":
        return builder.gep(args[0], args[1], instr.number)
    if op == "icmp":
        return builder.compare(instr.name, *args)
    if op in DIVISIONS:
        return _divide(builder, op, *args)
    if op in SHIFTS:
        return builder.binary(op, args[0], builder.shift_count(args[1]))
    if op in BINARY and instr.type.kind == "int":
        return builder.binary(op, *args)
    if op in ("fptosi", "fptoui"):
        return builder.emit("freeze", type_, builder.cast(op, args[0], type_))
    if op in CASTS:
        return builder.cast(op, args[0], type_)
    flags = tuple(flag for flag in instr.flags if flag not in _PROMISES)
    if op != "call":
        result = builder.add(instr.copy(type_, args))
    elif base_name(instr) in WITH_FLAG_ARGUMENT:
        result = builder.intrinsic(base_name(instr), args[0], FALSE)
    else:
        result = builder.intrinsic(base_name(instr), *args)
    result.flags = flags
    return result


def _divide(builder: Builder, op: str, left: Value, right: Value) -> Value:
    """Dividing by zero gives what dividing by one does."""
    known, one = uniform_bits(right), constant(right.type, 1)
    if known and (op[0] == "u" or known != (1 << right.type.element.bits) - 1):
        return builder.binary(op, left, right)
    if op[0] == "u":
        return builder.binary(op, left, builder.select(builder.compare("eq", right, 0), one, right))
    usual = builder.compare("ugt", builder.binary("add", right, 1), 1)  # neither 0 nor -1
    result = builder.binary(op, left, builder.select(usual, right, one))
    if op == "srem":
        return result
    negated = builder.binary("sub", constant(left.type, 0), result)
    return builder.select(builder.compare("eq", right, -1), negated, result)


def vectorise_operation(lanes: Lanes, instr: Instr, mask: Value) -> Value:
    if instr.op == "select" and instr.args[0] not in lanes.varying:
        condition, *choices = instr.args
        return lanes.builder.select(lanes.scalar(condition), *map(lanes.vector, choices))
    if instr.op in DIVISIONS and not isinstance(instr.args[1], Const):
        return _divide_lanes(lanes, instr, mask)
    return apply(lanes.builder, instr, [lanes.vector(arg) for arg in instr.args])


def _divide_lanes(lanes: Lanes, instr: Instr, mask: Value) -> Value:
    """No target divides vectors of integers. Floats do it exactly, if they are wide enough."""
    builder, signed = lanes.builder, instr.op[0] == "s"
    left, right = lanes.vector(instr.args[0]), lanes.like(instr.args[1], instr.args[1])
    whole_right = lanes.vector(instr.args[1])

    def by_floats() -> list[Value]:
        narrow = instr.type.bits <= I32.bits
        x, y = (builder.resize(value, I32, signed) for value in (left, right))
        real = FLOAT if instr.type.bits <= 16 else DOUBLE
        as_signed = signed or not narrow or instr.type.bits < I32.bits
        quotient = _float_quotient(lanes, x, y, real, as_signed)
        return [builder.resize(quotient, instr.type, signed)]

    def one_by_one() -> list[Value]:
        dividends, divisors = lanes.by_lane(1, left), lanes.by_lane(2, right)
        op = "sdiv" if signed else "udiv"
        return [
            lanes.map_lanes(mask, I64, lambda i: _divide(builder, op, dividends(i), divisors(i)))
        ]

    def quotient() -> Value:
        if instr.type.bits <= I32.bits:
            return by_floats()[0]
        if instr.type is not I64:
            return _divide(builder, instr.op[0] + "div", left, whole_right)
        large = builder.compare("uge", builder.binary("or", left, whole_right), 1 << 31)
        all_small = builder.invert(lanes.any(builder.binary("and", mask, large)))
        return lanes.either(all_small, by_floats, one_by_one)[0]

    result = lanes.remember(("quotient", signed, left, right, mask), quotient)
    if instr.op.endswith("div"):
        return result
    divisor = builder.select(builder.compare("ne", whole_right, 0), whole_right, 1)
    return builder.binary("sub", left, builder.binary("mul", result, divisor))


def _float_quotient(
    lanes: Lanes, left: Value, right: Value, real: types.Type, signed: bool
) -> Value:
    builder, convert = lanes.builder, "sitofp" if signed else "uitofp"
    right = builder.select(builder.compare("ne", right, 0), right, 1)
    x = builder.cast(convert, left, wide(real))
    y = builder.cast(convert, right, types.like(right.type, real))
    if y.type.kind == "vector":
        quotient = builder.binary("fdiv", x, y)
    else:
        # The added half keeps the product further from a whole number than its rounding error.
        half = builder.intrinsic("copysign", constant(x.type, 0.5), x)
        reciprocal = lanes.splat(builder.binary("fdiv", constant(real, 1), y))
        quotient = builder.binary("fmul", builder.binary("fadd", x, half), reciprocal)
    result = builder.cast("fptosi" if signed else "fptoui", quotient, wide(I32))
    return builder.emit("freeze", wide(I32), result)
