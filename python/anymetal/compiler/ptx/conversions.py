"""Converts small integers to floats by addition, which a GPU does up to eight times as fast.

An integer below 2^23 in the low bits of the float 2^23 is that float plus itself, exactly.

    float(q & 15)   ->   as_type<float>(q & 15 | 0x4B000000) - 8388608.0f
"""

from __future__ import annotations

from ..ir import edit
from ..ir.builder import Builder
from ..ir.types import FLOAT, I8, I16, I32
from ..ir.values import SHIFTS, Const, Function, Instr, Value, constant

_LIMIT, _LIMIT_BITS = 1 << 23, 0x4B000000
# An instruction has room for one constant. If the assembler knew this one, it would load the other
# into a register again for each use.
_IN_A_REGISTER = (
    'asm "{ .reg .u32 few; mov.u32 few, %dynamic_smem_size; '
    f'max.u32 $0, few, {_LIMIT_BITS}; }}", "=r"'
)
_EACH_BYTE = 0x01010101
_DEEPEST = 6


def convert_by_adding(function: Function) -> None:
    limit = Builder(function).call(_IN_A_REGISTER, I32)
    edit.rewrite(function, lambda builder, instr: _convert(builder, instr, limit))
    function.blocks[0].instrs.insert(0, limit)
    edit.remove_dead_code(function)


def _convert(builder: Builder, instr: Instr, limit: Value) -> Value | None:
    if instr.op not in ("uitofp", "sitofp") or instr.type is not FLOAT:
        return None
    number, signed, bias = instr.args[0], instr.op == "sitofp", 0
    if not I8.bits <= number.type.bits <= I32.bits:
        return None
    if signed and isinstance(number, Instr) and number.op == "add":
        rest, addend = number.args
        most = min(_LIMIT, 1 << number.type.bits - 1)
        if isinstance(addend, Const) and abs(addend.signed) + _highest(rest) < most:
            number, bias = rest, -addend.signed
    while isinstance(number, Instr) and number.op in ("zext", "sext" if signed else "zext"):
        signed = number.op == "sext"
        number = number.args[0]
    width = number.type.bits
    if width < I8.bits or _highest(number) >= _LIMIT:
        return None
    flipped = 1 << width - 1 if signed and _highest(number) >> width - 1 else 0
    if byte := _byte_of_word(builder, number):
        word = builder.binary("xor", byte[0], flipped * _EACH_BYTE)
        chosen = Const(I32, 0x7650 + byte[1])
        bits: Value = builder.call("llvm.nvvm.prmt", I32, word, limit, chosen)
    elif width < I32.bits or (isinstance(number, Instr) and number.op in ("and", "or")):
        unsigned = builder.binary("xor", _widened(builder, number, limit), flipped)
        bits = builder.binary("or", unsigned, limit)
    else:
        return None  # the bits would take an instruction of their own
    # Not `fsub`. With fast maths, LLVM would add a later constant to this one, and round it away.
    excess = constant(FLOAT, -(_LIMIT + flipped + bias))
    return builder.call("llvm.nvvm.add.rn.f", FLOAT, builder.from_bits(bits, FLOAT), excess)


def _widened(builder: Builder, number: Value, limit: Value) -> Value:
    """A mask is applied in 32 bits, where the float's bits can join it in one instruction."""
    if isinstance(number, Instr) and number.op == "and":
        return builder.binary("and", *(_widened(builder, arg, limit) for arg in number.args))
    if isinstance(number, Instr) and number.op == "zext":
        return _widened(builder, number.args[0], limit)
    whole = number.args[0] if isinstance(number, Instr) and number.op == "trunc" else None
    if number.type is I16 and isinstance(whole, Instr) and whole.op == "lshr" and whole.type is I32:
        word, distance = whole.args
        if isinstance(distance, Const) and distance.bits == I16.bits:
            # LLVM would give each mask a shift of its own.
            return builder.call("llvm.nvvm.prmt", I32, word, limit, Const(I32, 0x4432))
    return builder.resize(number, I32)


def _byte_of_word(builder: Builder, number: Value) -> tuple[Value, int] | None:
    """A word, and which of its bytes the number is. Bitwise operations work on all four at once."""
    if not isinstance(number, Instr) or number.type is not I8 or not number.args:
        return None
    op, first, last = number.op, number.args[0], number.args[-1]
    if op == "trunc":
        skipped, shift = 0, first if isinstance(first, Instr) and first.op == "lshr" else None
        if shift and isinstance(distance := shift.args[1], Const):
            first, skipped = shift.args[0], distance.bits
        is_byte = not skipped % I8.bits and first.type.bits <= I32.bits
        return (builder.resize(first, I32), skipped // I8.bits) if is_byte else None
    if op not in ("and", "or", "xor", "shl", "lshr") or not (left := _byte_of_word(builder, first)):
        return None
    word, position = left
    if not isinstance(last, Const):
        right = _byte_of_word(builder, last) if op not in SHIFTS else None
        return (
            (builder.binary(op, word, right[0]), position)
            if right and right[1] == position
            else None
        )
    if op not in SHIFTS:
        return builder.binary(op, word, last.bits * _EACH_BYTE), position
    kept = (0xFF << last.bits if op == "shl" else 0xFF >> last.bits) & 0xFF
    return builder.binary("and", builder.binary(op, word, last.bits), kept * _EACH_BYTE), position


def _highest(value: Value, depth: int = 0) -> int:
    """A bound of the form 2^n - 1, as an unsigned number."""
    if isinstance(value, Const):
        return (1 << value.bits.bit_length()) - 1
    whole = (1 << value.type.bits) - 1
    if not isinstance(value, Instr) or depth == _DEEPEST:
        return whole
    op = value.op
    if op in ("shl", "lshr") and isinstance(last := value.args[1], Const):
        own = _highest(value.args[0], depth + 1)
        return own >> last.bits if op == "lshr" else min((own + 1 << last.bits % 64) - 1, whole)
    if op not in ("and", "or", "xor", "zext", "trunc", "select", "phi"):
        return whole
    bounds = [_highest(arg, depth + 1) for arg in value.args[op == "select" :]]
    return min(min(bounds) if op == "and" else max(bounds), whole)
