"""Gives a result to the integer operations that Metal defines and LLVM does not.

It must run before the optimiser, which would otherwise assume that they never happen.

    x << n   ->   x << (n & 31)
    x / d    ->   x / (d == 0 ? 1 : d)
"""

from __future__ import annotations

from ..ir import edit
from ..ir.builder import Builder
from ..ir.values import DIVISIONS, SHIFTS, Function, Instr, constant


def define_arithmetic(function: Function) -> None:
    if any(instr.op in SHIFTS or instr.op in DIVISIONS for instr in function.instrs()):
        edit.rewrite(function, _guard)


def _guard(builder: Builder, instr: Instr) -> None:
    if instr.op in SHIFTS:
        instr.args[1] = builder.shift_count(instr.args[1])
    elif instr.op in DIVISIONS:
        divisor = instr.args[1]
        is_zero = builder.compare("eq", divisor, 0)
        instr.args[1] = builder.select(is_zero, constant(divisor.type, 1), divisor)
