"""Computes with bytes and shorts in lanes of 32 bits, whose upper bits hold anything.

They come out of words, and most end as floats. To narrow them in between would cost two shuffles.
Where the bytes of a word all get the same operation, it is made once, on the word.
"""

from __future__ import annotations

from collections.abc import Hashable

from ...ir import types
from ...ir.builder import Builder
from ...ir.types import FLOAT, HALF, I1, I8, I16, I32, Type
from ...ir.values import SHIFTS, Const, Instr, Value, constant, to_signed, uniform_bits
from ..operations import apply
from ..targets import Target

_NARROW = (I8, I16)
_BY_BYTE, _IN_EACH_BYTE = ("and", "or", "xor", "add", "sub", "shl", "lshr"), 0x01010101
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


def _byte_of(held: Value) -> tuple[Value, int]:
    """The word that a byte comes from, and its lowest bit there."""
    if isinstance(held, Instr) and held.op == "lshr" and (shift := uniform_bits(held.args[1])):
        return (held, 0) if shift % I8.bits else (held.args[0], shift)
    return held, 0


class WholeWords:
    """Operations on part of a word, each of which is made for its other parts too."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._known: dict[Hashable, Value] = {}

    def compute(self, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op == "bitcast" and instr.type is HALF:
            return self._half(args[0])
        if instr.type is not I8 or instr.op not in _BY_BYTE:
            return None
        (word, place), (other, other_place) = map(_byte_of, args)
        number = instr.args[1].bits if isinstance(instr.args[1], Const) else None
        if number is None and (place != other_place or instr.op in SHIFTS):
            return None
        key = instr.op, word, other if number is None else number
        if key not in self._known:
            self._known[key] = self._on_word(instr.op, word, other, number)
        return self._builder.binary("lshr", self._known[key], place)

    def _half(self, held: Value) -> Value:
        """Conversions want halves side by side. One shuffle sorts both of each word."""
        builder, count, (word, place) = self._builder, held.type.count, _byte_of(held)
        word, is_high = (word, True) if place == HALF.bits else (held, False)
        if word not in self._known:
            halves = builder.cast("bitcast", word, types.vector(I16, 2 * count))
            both = builder.shuffle(halves, [*range(0, 2 * count, 2), *range(1, 2 * count, 2)])
            floats = builder.cast("bitcast", both, types.vector(FLOAT, count))
            floats = builder.intrinsic("arithmetic.fence", floats)  # or LLVM makes two of it
            self._known[word] = builder.cast("bitcast", floats, types.vector(HALF, 2 * count))
        return builder.shuffle(self._known[word], range(is_high * count, (is_high + 1) * count))

    def _on_word(self, op: str, word: Value, other: Value, number: int | None) -> Value:
        builder = self._builder
        if number is not None and op in SHIFTS:
            count = number % I8.bits
            kept = 0xFF << count & 0xFF if op == "shl" else 0xFF >> count
            return builder.binary("and", builder.binary(op, word, count), kept * _IN_EACH_BYTE)
        other = other if number is None else constant(word.type, number * _IN_EACH_BYTE)
        if op not in ("add", "sub"):
            return builder.binary(op, word, other)
        as_bytes = types.vector(I8, word.type.bits // I8.bits)
        operands = (builder.cast("bitcast", value, as_bytes) for value in (word, other))
        return builder.cast("bitcast", builder.binary(op, *operands), word.type)


def _byte_as_float(builder: Builder, held: Value, flipped: int, added: int) -> Value:
    """`(byte ^ flipped) + added`. The byte goes into a mantissa, where its lowest bit is worth 1.

    With AVX-512 that is one instruction for any unit, in the place of shifts.
    """
    word, place = _byte_of(held)
    word, place = builder.binary("lshr", word, place & 16), place & 8
    power = constant(FLOAT, 2 ** (23 - place))
    assert isinstance(power, Const)
    byte = builder.binary("and", word, 0xFF << place)
    bits = builder.binary("xor", byte, power.bits | flipped << place)
    number = builder.binary("fsub", builder.from_bits(bits, FLOAT), 2 ** (23 - place) - added)
    # With fast maths, LLVM would add a later constant to this large one, and round it away.
    return builder.intrinsic("arithmetic.fence", number)


def _converted_byte(builder: Builder, source: Type, held: Value) -> Value | None:
    """A signed byte as a float, or an unsigned one to which a small constant was added."""
    if source is I8:
        return None if _byte_of(held)[1] == 24 else _byte_as_float(builder, held, 0x80, -0x80)
    if source is not I32 or not isinstance(held, Instr) or held.op != "add":
        return None
    byte, added = held.args[0], to_signed(uniform_bits(held.args[1]) or 0, I32.bits)
    is_byte = isinstance(byte, Instr) and byte.op == "and" and uniform_bits(byte.args[1]) == 0xFF
    if not is_byte or not 0 < abs(added) <= 0x100:
        return None
    assert isinstance(byte, Instr)
    return _byte_as_float(builder, byte.args[0], 0, added)


def compute(builder: Builder, target: Target, instr: Instr, args: list[Value]) -> Value:
    """A pure instruction, on vectors whose elements are `held_as` their types."""
    op, source, result = instr.op, instr.args[-1].type, held_as(instr.type)
    may_be_byte = op == "sitofp" and result is FLOAT and target.mask_registers
    if may_be_byte and (number := _converted_byte(builder, source, args[0])):
        return number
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
