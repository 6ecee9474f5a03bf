"""Finds bits of an integer that are always zero: high ones bound it, and low ones align it."""

from __future__ import annotations

from ...ir.values import Const, Instr, Value

_MAX_DEPTH = 12


def possible_bits(value: Value, depth: int = _MAX_DEPTH) -> int:
    """Those that may be set, which is also the most that it can be."""
    if isinstance(value, Const):
        return value.bits
    every = (1 << value.type.bits) - 1
    if not isinstance(value, Instr) or not depth:
        return every
    return every & _of_instruction(value, depth - 1)


def _upwards(bits: int) -> int:
    """The lowest of them, and all above it."""
    return bits | -bits


def _of_instruction(instr: Instr, depth: int) -> int:
    op, args = instr.op, instr.args
    if op == "phi" and (step := _counts_by(instr)):
        return _upwards(possible_bits(step[0], depth) | possible_bits(step[1], depth))
    if op in ("zext", "trunc", "sext"):
        bits = possible_bits(args[0], depth)
        return _upwards(bits) if op == "sext" else bits
    if op in ("shl", "lshr") and isinstance(args[1], Const):
        bits, count = possible_bits(args[0], depth), args[1].bits % instr.type.bits
        return bits << count if op == "shl" else bits >> count
    if op == "lshr":
        return (1 << possible_bits(args[0], depth).bit_length()) - 1
    if op not in ("and", "or", "xor", "select", "add", "sub", "mul"):
        return -1
    first, second = (possible_bits(arg, depth) for arg in args[-2:])
    if op == "mul":
        return -((first & -first) * (second & -second))
    if op in ("add", "sub"):
        return _upwards(first | second)
    return first & second if op == "and" else first | second


def _counts_by(phi: Instr) -> tuple[Value, Value] | None:
    """A counter's start and its step."""
    for start, following in (phi.args, phi.args[::-1]) if len(phi.args) == 2 else ():
        if isinstance(following, Instr) and following.op == "add" and following.args[0] is phi:
            return start, following.args[1]
    return None


def surely_holds(check: Value) -> bool:
    if not isinstance(check, Instr) or check.op != "icmp" or check.name != "ult":
        return False
    value, limit = check.args
    return isinstance(limit, Const) and possible_bits(value) < limit.bits
