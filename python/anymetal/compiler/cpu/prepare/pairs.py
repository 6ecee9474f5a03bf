"""Takes apart the 64-bit integers in which the optimiser has packed two values, such as a float2.

    %p = load i64                      %low  = load i32
    %low = trunc %p               ->   %high = load i32, 4 bytes on
    %high = trunc (lshr %p, 32)

Packing and unpacking are free for one thread, but are shuffles for a vector of lanes.
"""

from __future__ import annotations

import math

from ...ir import edit, effects
from ...ir.builder import Builder
from ...ir.types import I32, I64, VOID
from ...ir.values import Argument, Const, Function, Instr, Undef, Value

_HALF = I32.bits


def _is_shift(value: Value, op: str) -> bool:
    if not isinstance(value, Instr) or value.op != op:
        return False
    return isinstance(value.args[1], Const) and value.args[1].bits == _HALF


def _has_halves(instr: Instr) -> bool:
    """Whether it works on the halves of its operands separately, at no extra cost."""
    if any(isinstance(arg, Argument) and arg.type is I64 for arg in instr.args):
        return False
    if effects.is_plain_access(instr):
        return True
    if instr.op == "zext":
        return instr.args[0].type is I32
    moves = instr.op in ("phi", "select", "freeze", "or", "and")
    return moves or _is_shift(instr, "shl") or _is_shift(instr, "lshr")


def _find_pairs(function: Function) -> set[Value]:
    """The webs of 64-bit values in which something is packed or unpacked, and nothing computed."""
    users = edit.users(function)
    pairs: set[Value] = set()
    seen: set[Value] = set()
    for start in function.instrs():
        if start in seen or start.type is not I64:
            continue
        web, work = {start}, [start]
        while work:
            instr = work.pop()
            near = [*instr.args, *users.get(instr, ())]
            new = {v for v in near if isinstance(v, Instr) and v.type is I64} - web
            web |= new
            work += new
        seen |= web
        outside = [user for instr in web for user in users.get(instr, ()) if user not in web]
        narrow = all(u.op == "trunc" and u.type.bits <= _HALF for u in outside if u.op != "store")
        simple = all(map(_has_halves, [*web, *(user for user in outside if user.op == "store")]))
        if narrow and simple and any(_is_shift(i, "shl") or _is_shift(i, "lshr") for i in web):
            pairs |= web
    return pairs


def split_pairs(function: Function) -> None:
    pairs = _find_pairs(function)
    if not pairs:
        return
    halves: dict[Value, list[Value]] = {}
    phis: list[tuple[Instr, list[Instr]]] = []
    nothing = Const(I32, 0)

    def parts(value: Value) -> list[Value]:
        if isinstance(value, Const) and value.type is I64:
            return [Const(I32, value.bits), Const(I32, value.bits >> _HALF)]
        return [Undef(I32)] * 2 if isinstance(value, Undef) else halves.get(value, [value] * 2)

    def access(builder: Builder, instr: Instr, half: int) -> Instr:
        stored = [parts(arg)[half] for arg in instr.args[1:]]
        address = builder.gep(instr.args[0], I32.size * half)
        piece = builder.add(instr.copy(VOID if stored else I32, [address, *stored]))
        piece.number = math.gcd(instr.number, I32.size)
        return piece

    def split(builder: Builder, instr: Instr) -> list[Value]:
        if instr.op == "phi":
            phis.append((instr, [builder.add(instr.copy(I32, [])) for _ in range(2)]))
            return list(phis[-1][1])
        if instr.op == "load":
            return [access(builder, instr, half) for half in range(2)]
        low, high = parts(instr.args[0])
        moved = {"zext": [low, nothing], "shl": [nothing, low], "lshr": [high, nothing]}
        if instr.op in moved:
            return moved[instr.op]
        columns = zip(*map(parts, instr.args), strict=True)
        if instr.op in ("or", "and"):
            return [builder.binary(instr.op, *column) for column in columns]
        return [builder.add(instr.copy(I32, list(column))) for column in columns]

    def rule(builder: Builder, instr: Instr) -> Value | None:
        if instr in pairs:
            halves[instr] = split(builder, instr)
        elif instr.op == "trunc" and instr.args[0] in pairs:
            return builder.resize(halves[instr.args[0]][0], instr.type)
        elif instr.op == "store" and instr.args[1] in pairs:
            access(builder, instr, 0)
            return access(builder, instr, 1)
        return None

    edit.rewrite(function, rule)
    for old, new in phis:
        for half, phi in enumerate(new):
            phi.args = [parts(arg)[half] for arg in old.args]
