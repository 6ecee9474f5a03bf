"""Computes with bytes and shorts in lanes of 32 bits, whose upper bits hold anything.

They come out of words, and most end as floats. To narrow them in between would cost two shuffles.
"""

from __future__ import annotations

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import FLOAT, I1, I8, I16, I32, Type
from ...ir.values import SHIFTS, Const, Instr, Value, constant, uniform_bits
from ..operations import apply
from ..targets import Target

_NARROW = (I8, I16)
_LOW_BITS_ONLY = ("add", "sub", "mul", "and", "or", "xor")


def held_as(type_: Type) -> Type:
    return I32 if type_ in _NARROW else type_


def stored_as(type_: Type) -> Type:
    return I32 if type_ is I1 else held_as(type_)


def extended(builder: Builder, held: Value, type_: Type, signed: bool = False) -> Value:
    """With the upper bits that a value of `type_` has when it is widened."""
    if type_ not in _NARROW:
        return held
    if not signed:
        return builder.binary("and", held, (1 << type_.bits) - 1)
    spare = I32.bits - type_.bits
    return builder.binary("ashr", builder.binary("shl", held, spare), spare)


def _signed_byte_as_float(builder: Builder, held: Value) -> Value | None:
    """The byte goes into a mantissa, where its lowest bit is worth 1. With AVX-512 that is one
    instruction for any unit, and to extend the sign takes two shifts."""
    is_shifted = isinstance(held, Instr) and held.op == "lshr"
    shift = uniform_bits(held.args[1]) if isinstance(held, Instr) and is_shifted else 0
    if shift == 24:
        return None
    word, place = (held.args[0], 8) if isinstance(held, Instr) and shift == 8 else (held, 0)
    bias = constant(FLOAT, 2 ** (23 - place) + 128)
    assert isinstance(bias, Const)
    bits = builder.binary("xor", builder.binary("and", word, 0xFF << place), bias.bits)
    return builder.binary(
        "fsub", builder.from_bits(bits, FLOAT), builder.splat(bias, held.type.count)
    )


def compute(builder: Builder, target: Target, instr: Instr, args: list[Value]) -> Value:
    """A pure instruction, on vectors whose elements are `held_as` their types."""
    op, source, result = instr.op, instr.args[-1].type, held_as(instr.type)
    if source in _NARROW:
        if op in _LOW_BITS_ONLY:
            return builder.binary(op, *args)
        if op == "select":
            return builder.select(*args)
        if op == "freeze":
            return builder.emit(op, args[0].type, *args)
        if op in SHIFTS:
            value = args[0] if op == "shl" else extended(builder, args[0], source, op == "ashr")
            return builder.binary(op, value, builder.binary("and", args[1], source.bits - 1))
        if op == "icmp":
            left, right = (extended(builder, a, source, instr.name[0] == "s") for a in args)
            return builder.compare(instr.name, left, right)
        if op in ("zext", "sext"):
            signed = op == "sext"
            return builder.resize(extended(builder, args[0], source, signed), result, signed)
        is_plain_byte = (op, source, result) == ("sitofp", I8, FLOAT) and target.mask_registers
        if is_plain_byte and (number := _signed_byte_as_float(builder, args[0])):
            return number
        if op in ("uitofp", "sitofp"):
            whole = extended(builder, args[0], source, op == "sitofp")
            return builder.cast("sitofp", whole, types.like(whole.type, result))
    if op == "trunc":
        return builder.resize(args[0], result)
    exact = [
        builder.resize(arg, old.type) if old.type in _NARROW else arg
        for arg, old in zip(args, instr.args, strict=True)
    ]
    value = apply(builder, instr, exact)
    return builder.resize(value, I32) if instr.type in _NARROW else value
